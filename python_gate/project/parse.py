"""Have dbt parse a project. It runs in dbt's process: see `commands.py`."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter_by_type
from dbt.cli.main import dbtRunner
from dbt.exceptions import DbtProfileError
from dbt_common.context import set_invocation_context
from dbt_common.dataclass_schema import ValidationError
from dbt_common.exceptions import env_secrets, scrub_secrets

from python_gate.contract import Contract, Project, Target
from python_gate.errors import ContractError
from python_gate.project import inputs, profile
from python_gate.project.by_columns import Compiled
from python_gate.project.cache import Parsed
from python_gate.project.compiler import Columns
from python_gate.project.manifest import Reader


def manifest_of(options: list[str]) -> Any:
    """dbt's manifest, or its complaint as text."""
    outcome = dbtRunner().invoke(["parse", "--no-write-json", "--log-level", "none", *options])
    return outcome.result if outcome.success else complaint(outcome.exception)


def complaint(error: object) -> str:
    return _about_profile(error) or str(scrub_secrets(str(error), env_secrets()))


def _about_profile(error: object) -> str | None:
    """dbt would quote the faulty lines or the faulty value, which may hold a password."""
    if line := re.search(r"(?s)read your profiles\.yml.*Syntax error near (line \d+)", str(error)):
        return f"profiles.yml is not valid YAML near {line[1]}. A value that starts with a symbol needs quotes."
    cause = error.__cause__ if isinstance(error, DbtProfileError) else None
    if isinstance(cause, ValidationError) and cause.validator not in ("required", "additionalProperties"):
        key = ".".join(map(str, cause.absolute_path)) or "the target"
        return f"In profiles.yml, `{key}` has no valid value. Put text in quotes, and set any variable that it names."
    return None


def _read(manifest: Any, columns: Columns) -> tuple[Any, Target, dict[str, Contract]]:
    set_invocation_context(os.environ)
    config: Any = get_adapter_by_type(manifest.metadata.adapter_type).config
    target = profile.target(config)
    return config, target, Reader(config, manifest, target, columns).contracts()


def with_columns(options: list[str], columns: Columns, wanted: Collection[tuple[str, str]]) -> Compiled | str:
    """The tests that ask for columns, by the table's name and their id, compiled for these."""
    manifest = manifest_of(options)
    if isinstance(manifest, str):
        return manifest
    *_, tables = _read(manifest, columns)
    return {(name, test.id): test for name in tables for test in tables[name].tests if (name, test.id) in wanted}


def parse(options: list[str], profiles_dir: Path) -> Parsed | str:
    observed = inputs.Observed()
    manifest = manifest_of(options)
    if isinstance(manifest, str):
        return manifest
    config, target, tables = _read(manifest, {})
    if any(table.is_external or table.materialized == "external" for table in tables.values()):
        target = profile.reading_files(target, Path(config.project_root))
    selector = config.get_default_selector_name()
    project = Project(
        str(config.project_name),
        Path(config.project_root),
        profiles_dir,
        target,
        tables,
        default_selector=selector and str(config.manifest_selectors),
    )
    try:
        profile.check_secrets(config, project)
    except ContractError as error:
        return str(error)
    paths = [*map(str, inputs.files(config, profiles_dir))]
    # What a partial parse didn't render again is in the manifest.
    return Parsed(project, paths, sorted({*observed.variables, *manifest.env_vars}), observed.reads_clock)
