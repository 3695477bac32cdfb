"""Writes the warehouse and the exports in this folder. Run it with the Python of an install of commit 97c9657."""

import datetime as dt
import gzip
import shutil
import tempfile
from pathlib import Path

import duckdb

from python_gate import Gate

HERE = Path(__file__).resolve().parent
MONDAY = dt.datetime(2026, 3, 2, 8, tzinfo=dt.timezone.utc)


def day(number):
    return MONDAY + dt.timedelta(days=number)


def sql(project, statement):
    # In a storage format that DuckDB 1.5 opens too.
    with duckdb.connect(project / "warehouse.duckdb", config={"storage_compatibility_version": "v1.4.0"}) as con:
        con.execute(statement)


def write(project):
    sql(project, "create schema raw; create table raw.parents as select 0 as id")
    gate = Gate(project)
    for number in range(5):
        gate.load("s.appended", project / f"day{number}.csv", as_of=day(number))
    gate.load("s.merged", project / "monday.csv", batch_id="mon", as_of=day(0))
    gate.load("s.merged", project / "tuesday.csv", batch_id="tue", as_of=day(1))
    for number, name in enumerate(["monday", "tuesday"]):
        gate.load("s.snapshot", project / f"{name}.csv", as_of=day(number))
    sql(project, "insert into raw.parents values (2)")
    gate.quarantine.replay("s.merged", as_of=day(2))
    for suffix in ("csv", "xlsx", "parquet"):
        gate.quarantine.export("s.appended", HERE / f"export.{suffix}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(HERE / "project", Path(scratch, "project"))
        write(folder)
        (HERE / "warehouse.duckdb.gz").write_bytes(gzip.compress((folder / "warehouse.duckdb").read_bytes(), mtime=0))
