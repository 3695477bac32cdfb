"""The parts of a profile that may be secret. No cache holds them: they are read from `profiles.yml` when needed.

Starting dbt for that would take seconds, so they are rendered here. Each parse checks that dbt reads them the same way.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from python_gate.contract import Project
from python_gate.errors import ContractError


def password(project: Project) -> str:
    return password_in(of(project, "password", "pass"))


def password_in(output: Mapping[str, Any]) -> str:
    return str(output.get("password", output.get("pass", "")))


def of(project: Project, *keys: str) -> dict[str, Any]:
    """Those of these keys that the target has."""
    return read(project.profiles_dir, project.target.profile, project.target.name, project.vars, keys)


def read(
    folder: Path, profile: str, target: str, variables: Mapping[str, Any], keys: tuple[str, ...]
) -> dict[str, Any]:
    import yaml

    try:
        output = yaml.safe_load((folder / "profiles.yml").read_bytes())[profile]["outputs"][target]
        return {key: _rendered(output[key], variables) for key in keys if key in output}
    except Exception:  # Jinja's text may quote a secret
        raise ContractError(
            f"The gate can't read {' or '.join(f'`{key}`' for key in keys)} of the target {target}. "
            "Write each value as plain text, or with `env_var` or `var`, and set those variables."
        ) from None


def _rendered(value: Any, variables: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _rendered(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_rendered(item, variables) for item in value]
    if not isinstance(value, str) or ("{{" not in value and "{%" not in value):
        return value
    import jinja2

    def env_var(var: str, default: Any = None) -> Any:
        return os.environ[var] if default is None else os.environ.get(var, default)

    def var(var_name: str, default: Any = None) -> Any:
        return variables[var_name] if default is None else variables.get(var_name, default)

    environment = jinja2.Environment(undefined=jinja2.StrictUndefined)
    environment.filters |= dict.fromkeys(("as_text", "as_number", "as_bool", "as_native"), lambda given: given)
    return environment.from_string(value).render(env_var=env_var, var=var)
