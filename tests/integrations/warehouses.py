"""A real DuckDB, Postgres and Spark behind one small interface. Their sessions' zone is not UTC, on purpose."""

import os
import re
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
from pyspark.sql import SparkSession

from python_gate.project.macros import macros

ZONE = "America/Los_Angeles"
# Where a type is not called what DuckDB calls it.
TYPES = {
    "postgres": {"double": "float8", "float": "float4"},
    "spark": {"varchar": "string", "timestamp": "timestamp_ntz", "timestamptz": "timestamp"},
}
BARE_NAMES = ("name", "combination_of_columns")


@dataclass
class Warehouse:
    adapter: str
    output: dict  # of a dbt profile
    rows: Callable[[str], list[tuple]]

    def spelled(self, value):
        """A test's arguments, with this engine's quotes around names and in text."""
        if isinstance(value, dict):
            return {key: item if key in BARE_NAMES else self.spelled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.spelled(item) for item in value]
        if isinstance(value, str) and self.adapter == "spark":
            return re.sub('"?(état)"?', r"`\1`", value).replace('"', "`").replace("''", "\\'")
        return value

    def select(self, columns, rows):
        """A query that gives these rows. `columns` maps a name to its DuckDB type."""
        literal, types = macros(self.adapter).literal, TYPES.get(self.adapter, {})
        cells = [", ".join("null" if value is None else literal(str(value)) for value in row) for row in rows]
        values = "), (".join(cells or [", ".join(["null"] * len(columns))])
        names = [self.spelled(f'"{name}"') for name in columns]
        typed = [
            f"cast({n} as {types.get(kind, kind)}) as {n}" for n, kind in zip(names, columns.values(), strict=True)
        ]
        return f"select {', '.join(typed)} from (values ({values})) t({', '.join(names)}) where {bool(rows)}"

    def create(self, table, columns, rows):
        self.rows(f"create schema if not exists {table.split('.')[0]}")
        self.rows(f"create table {table} as {self.select(columns, rows)}")


@contextmanager
def on_duckdb(folder):
    path = str(folder / "warehouse.duckdb")

    def rows(query):
        with duckdb.connect(path) as con:
            return con.execute(f"set TimeZone = '{ZONE}'").execute(query).fetchall()

    output = {"type": "duckdb", "path": path, "keep_open": False, "settings": {"TimeZone": ZONE}}
    yield Warehouse("duckdb", output, rows)


@contextmanager
def on_postgres(_):
    from servers import Postgres  # scripts that only start Spark import this file without tests/python

    server = Postgres("fsync=off", f"timezone={ZONE}", "statement_timeout=60s").start()
    try:
        output = {"type": "postgres", **server.login, "dbname": "postgres", "schema": "main", "threads": 2}
        yield Warehouse("postgres", output, server.rows)
    finally:
        server.remove()


@contextmanager
def on_spark(folder):
    """dbt-spark's session method finds this session, if dbt runs in this process."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(folder),
        "spark.sql.catalogImplementation": "in-memory",
        "spark.sql.session.timeZone": ZONE,
        # With a few rows, planning is all the cost.
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as spark:
        output = {"type": "spark", "method": "session", "host": "127.0.0.1", "schema": "main"}
        yield Warehouse("spark", output, lambda query: [tuple(row) for row in spark.sql(query).collect()])
