"""The gate in a scheduler or another loader. `dagster`, `airflow` and `dlt` each need the extra of their name."""

from __future__ import annotations

from importlib.util import find_spec


def require(extra: str) -> None:
    if find_spec(extra) is None:
        raise ModuleNotFoundError(
            f'This needs the extra {extra}. In your clone of DQ Gate, run: pip install ".[{extra}]"', name=extra
        )
