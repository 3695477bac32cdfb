"""What dbt's nodes say of themselves, and where they are written."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from python_gate.project import lines

_read = cache(lines.read)


def meta_of(*nodes: Any) -> dict[str, Any]:
    """The `meta` of nodes, under `config` or not. Later ones win, key by key of `meta.dq` too."""
    merged: dict[str, Any] = {}
    for node in nodes:
        parts: Any = [node]
        if not isinstance(node, dict):
            parts = [getattr(node, "meta", None), getattr(node.config, "meta", None)]
        for meta in filter(None, parts):
            old = merged.get("dq")
            new = meta.get("dq")
            merged |= meta
            if isinstance(old, dict) and isinstance(new, dict):
                merged["dq"] = old | new
    return merged


def owner_in(meta: dict[str, Any]) -> str | None:
    owner = meta.get("owner")
    if isinstance(owner, dict):
        owner = owner.get("name") or owner.get("email")
    if isinstance(owner, list):
        return ", ".join(map(str, owner))
    return str(owner) if owner else None


def has_setting(source: Any, name: str) -> bool:
    """Whether a source has one of dbt-duckdb's settings."""
    return source.resource_type == "source" and (name in source.meta or name in source.config.extra)


def file_of(node: Any, config: Any) -> lines.Spot:
    """The YAML file that describes a node, or else its own."""
    package, _, path = (getattr(node, "patch_path", None) or node.file_id).partition("://")
    root = Path(config.load_dependencies()[package].project_root)
    return _read(root / path, path if package == config.project_name else f"{package}/{path}")


def spot_of_test(node: Any, table: lines.Spot) -> lines.Spot:
    if not hasattr(node, "test_metadata"):
        return lines.Spot(node.original_file_path)
    metadata = node.test_metadata
    column = table["columns"].named((node.column_name or "").strip('"`'))
    given = [*metadata.kwargs.values(), *node.unrendered_config.values(), node.name]
    values = {str(item) for value in given for item in (value if isinstance(value, list) else [value])}
    name = ".".join(filter(None, [metadata.namespace, metadata.name]))
    return (column if column.node else table).test(name, values)
