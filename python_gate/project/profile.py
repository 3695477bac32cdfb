"""dbt's credentials -> a Target. What may be a secret stays behind."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from python_gate.contract import Database, Target

# DuckDB's settings that can change the result of a query. The rest are about speed, storage and remote access.
MEANINGFUL = frozenset(
    {
        *("timezone", "calendar", "disable_timestamptz_casts"),
        *("default_collation", "default_order", "default_null_order", "null_order", "order_by_non_integer_literal"),
        *("integer_division", "ieee_floating_point_ops", "old_implicit_casting", "binary_as_string"),
        *("scalar_subquery_error_on_multiple_rows", "preserve_identifier_case", "pivot_limit", "max_expression_depth"),
        *("lambda_syntax", "deprecated_using_key_syntax", "dialect_compatibility_mode", "current_dialect"),
        *("schema", "search_path", "file_search_path", "home_directory"),
    }
)
_SCHEME = re.compile(r":memory:|\w\w+:")  # one letter is a drive
_MAGIC = slice(8, 12)  # where a DuckDB file says "DUCK"


def target(config: Any) -> Target:
    credentials = config.credentials
    found = Target(
        credentials.type, credentials.database or "", credentials.schema, config.profile_name, config.target_name
    )
    if credentials.type != "duckdb":
        return found
    folder = Path(config.project_root)
    given = {**(credentials.config_options or {}), **(credentials.settings or {})}
    lower = {name.lower(): value for name, value in given.items()}
    settings = {name: str(value) for name, value in given.items() if name.lower() in MEANINGFUL}
    version = lower.get("storage_compatibility_version")
    read_only = str(lower.get("access_mode")).lower() == "read_only"
    options = {"type": "duckdb", "storage_version": version, "read_only": read_only}
    main = _database(folder, credentials.path, None, options)
    if getattr(credentials, "is_ducklake", None):
        main = Database(main.name, unserved="a DuckLake")
    attached = [_attached(folder, attachment, version) for attachment in credentials.attach or ()]
    if main.unserved and credentials.path != ":memory:":  # it is dbt's default catalog, whatever a source names
        attached = [Database(each.name, unserved=f"attached to {main.unserved}") for each in attached]
    if not main.path and credentials.database not in (each.name for each in attached):
        main = main._replace(name=credentials.database)
    return found._replace(
        databases=(main, *attached),
        settings=tuple(settings.items()),
        unloaded=tuple(key for key in ("extensions", "plugins", "filesystems") if getattr(credentials, key, None)),
    )


def reading_files(target: Target, folder: Path) -> Target:
    """dbt runs in the project's folder, and finds relative paths there."""
    if any(name.lower() == "file_search_path" for name, _ in target.settings):
        return target
    return target._replace(settings=(*target.settings, ("file_search_path", str(folder))))


def _attached(folder: Path, attachment: Any, storage_version: str | None) -> Database:
    options = {name.lower(): value for name, value in (attachment.options or {}).items()}
    options["type"] = attachment.type or options.get("type")
    options["read_only"] = attachment.read_only or options.get("read_only")
    options.setdefault("storage_version", storage_version)
    alias = attachment.alias and re.sub(r'^"(.*)"$', r"\1", attachment.alias).replace('""', '"')
    return _database(folder, attachment.path, alias, options)


def _database(folder: Path, path: str, alias: str | None, options: dict[str, Any]) -> Database:
    """A remote database's path may hold a password, so only its scheme is kept."""
    path = re.sub("(?i)^duckdb:", "", path)
    scheme = _SCHEME.match(path)
    if scheme and scheme[0] == ":memory:":
        return Database(alias or "memory", unserved="`:memory:`")
    if scheme or str(options.get("type") or "duckdb").lower() != "duckdb":
        kind = f"at a `{scheme[0]}` path" if scheme else f"of the type `{options['type']}`"
        return Database(alias or _name(re.split("[:?]", path)[1 if scheme else 0]), unserved=kind)
    name = alias or _name(path)
    file = (folder / Path(path).expanduser()).resolve()
    if options.get("encryption_key"):
        return Database(name, unserved="a file with an `encryption_key`")
    if name.lower() in ("memory", "system", "temp"):
        return Database(name, unserved="a file under a name that DuckDB keeps for itself")
    if not options.get("type") and _is_another_format(file):
        return Database(name, unserved="a file that is not DuckDB's")
    version = options.get("storage_version")
    return Database(name, file, bool(options.get("read_only")), version and str(version).strip("'\""))


def _name(path: str) -> str:
    """As DuckDB names a file that has no alias."""
    return Path(path).name.lstrip(".").split(".")[0].split("=")[0]


def _is_another_format(file: Path) -> bool:
    """With no `type`, DuckDB goes by a file's first bytes, and so takes SQLite's or Parquet too."""
    try:
        with file.open("rb") as opened:
            return opened.read(_MAGIC.stop)[_MAGIC] not in (b"DUCK", b"")
    except OSError:
        return False
