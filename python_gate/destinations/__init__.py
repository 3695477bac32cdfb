"""Where tables are. Only these packages import a warehouse's driver or know its dialect."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from python_gate.contract import Target
from python_gate.database import Destination
from python_gate.destinations.duckdb.warehouse import Warehouse, warehouse
from python_gate.errors import ContractError


def of_target(target: Target, cache_dir: Path, data: Any = None) -> Destination:
    """On Spark it is the session of the data or, with none, the active one."""
    if target.adapter == "spark":
        from python_gate.destinations.spark.db import Lake

        return Lake(data, cache_dir)
    if type(data).__module__.startswith("pyspark.sql"):  # as an Arrow stream, all of it would come to the driver
        raise ContractError(
            "A Spark DataFrame needs a Spark target. Name one with `target=`, or pass `frame.toArrow()`."
        )
    return local(target)


def local(target: Target) -> Warehouse:
    """For the commands that only DuckDB serves."""
    if target.adapter != "duckdb":
        raise ContractError(
            f"The target {target.name} is {target.adapter}, and this needs DuckDB. "
            "Name another with --target, or `target=`."
        )
    return warehouse(target)
