"""Where tables are. Only these packages import a warehouse's driver or know its dialect."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from python_gate.contract import Contract, Target
from python_gate.database import Destination
from python_gate.destinations.duckdb.db import DuckDb
from python_gate.destinations.duckdb.warehouse import Warehouse, warehouse
from python_gate.errors import ContractError

__all__ = ["DuckDb", "Warehouse", "local", "of_source"]


def of_source(target: Target, contract: Contract | None, cache_dir: Path, data: Any = None) -> Destination:
    """On Spark it is the session of the data or, with none, the active one."""
    if target.adapter == "spark":
        from python_gate.destinations.spark.db import Lake

        return Lake(data, cache_dir)
    if type(data).__module__.startswith("pyspark.sql"):  # as an Arrow stream, all of it would come to the driver
        raise ContractError(
            "A Spark DataFrame needs a Spark target. Name one with `target=`, or pass `frame.toArrow()`."
        )
    return local(target, contract.database if contract and not contract.is_external else None)


def local(target: Target, database: str | None = None) -> Warehouse:
    """For the commands that only DuckDB serves. With no `database`, it is the one in which dbt builds."""
    if target.adapter != "duckdb":
        raise ContractError(
            f"The target {target.name} is {target.adapter}, and this needs DuckDB. "
            "Name another with --target, or `target=`."
        )
    name = database or target.database
    found = target.find(name)
    if found is None:
        raise ContractError(
            f"The target {target.name} has no database {name}. "
            "Add its file to the profile's `attach`, or correct the source's `database`."
        )
    if found.unserved:
        raise ContractError(
            f"In the target {target.name}, the database {name} is {found.unserved}, which the gate doesn't serve. "
            "Give it the `path` of a local DuckDB file, or name another target with --target or `target=`."
        )
    return warehouse(target, found)
