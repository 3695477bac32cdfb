"""Where tables are. Only these packages import a warehouse's driver or know its dialect."""

from __future__ import annotations

from typing import Any

from python_gate.contract import Project
from python_gate.database import Destination
from python_gate.destinations.duckdb.db import DuckDb, local_db
from python_gate.destinations.duckdb.warehouse import Warehouse, warehouse
from python_gate.errors import ContractError

__all__ = ["DuckDb", "Warehouse", "local_db", "of"]


def of(project: Project, database: str | None = None, data: Any = None) -> Destination:
    """With no `database`, the one in which dbt builds. On Spark it is the session of the data, if there is any."""
    target = project.target
    if target.adapter == "spark":
        from python_gate.destinations.spark.db import Lake

        return Lake(project, data)
    if type(data).__module__.startswith("pyspark.sql"):  # as an Arrow stream, all of it would come to the driver
        raise ContractError(
            "A Spark DataFrame needs a Spark target. Name one with `target=`, or pass `frame.toArrow()`."
        )
    if target.adapter == "duckdb":
        return _of_duckdb(project, database or target.database)
    if target.adapter != "postgres":
        raise ContractError(
            f"The target {target.name} is {target.adapter}, and the gate serves DuckDB, DuckLake, Postgres and Spark. "
            "Name another with --target, or `target=`."
        )
    if database and database != target.database:
        raise ContractError(
            f"The target {target.name} connects to {target.database}, and Postgres can't reach {database} from there. "
            "Remove the source's `database`."
        )
    from python_gate.destinations.postgres.server import Server

    return Server(project)


def _of_duckdb(project: Project, name: str) -> Warehouse:
    target = project.target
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
    return warehouse(project, found)
