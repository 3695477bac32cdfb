"""DQ Gate: your dbt tests, run before the data lands."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from python_gate.errors import ContractError, DataQualityError, GateError, WarehouseError
from python_gate.result import Check, Result

if TYPE_CHECKING:
    from python_gate.checks import (
        CheckConfig,
        assert_schema,
        check_null_rate,
        check_range,
        check_referential,
        check_row_count,
        guarded_load,
        notify,
        run_checks,
    )
    from python_gate.gate import Gate

__all__ = [
    "Check",
    "CheckConfig",
    "ContractError",
    "DataQualityError",
    "Gate",
    "GateError",
    "Result",
    "WarehouseError",
    "assert_schema",
    "check_null_rate",
    "check_range",
    "check_referential",
    "check_row_count",
    "guarded_load",
    "notify",
    "run_checks",
]


def __getattr__(name: str) -> Any:
    """DuckDB is imported when it is first needed, which keeps `dq --help` and a scheduler's DAG parsing quick."""
    if name not in __all__:
        raise AttributeError(f"module 'python_gate' has no attribute {name!r}")
    return getattr(import_module("python_gate.gate" if name == "Gate" else "python_gate.checks"), name)
