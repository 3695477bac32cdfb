"""Write runs and their checks to the schema `dq`."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from python_gate import sql
from python_gate.errors import ContractError
from python_gate.result import Check, Result
from python_gate.store.warehouse import Connection

VERSION = 1
UNFINISHED = "export_uri is not null and exported_at is null"
Ddl = Callable[[str], Sequence[str]]  # the statements that create the schema, from the macro that dbt uses too


class History:
    def __init__(self, con: Connection, database: str) -> None:
        self.con, self.database, self.schema = con, database, sql.name(database, "dq")
        self.runs, self.checks, self.rejected = (
            f"{self.schema}.{t}" for t in ("runs", "check_results", "rejected_rows")
        )
        try:
            version = con.execute(f"select max(version) from {self.schema}.format").fetchall()[0][0]
        except (duckdb.CatalogException, duckdb.BinderException):
            version = None
        self.exists = accepts(version)

    def ensure(self, ddl: Ddl) -> None:
        if not self.exists:
            self.con.execute(";\n".join(ddl(self.schema)))
            self.exists = True

    @contextmanager
    def in_scope(self, ddl: Ddl) -> Iterator[None]:
        """Let the tables be named without their schema. Where there are none, empty ones stand in."""
        if self.exists:
            self.con.execute(f"use {self.schema}")
            yield
            return
        self.con.execute(";\n".join(["attach ':memory:' as _dq_empty", *ddl("_dq_empty.dq"), "use _dq_empty.dq"]))
        try:
            yield
        finally:
            self.con.execute(f"use {sql.name(self.database)}; detach _dq_empty")

    def has_unfinished_exports(self) -> bool:
        return bool(self.con.execute(f"select 1 from {self.runs} where {UNFINISHED} limit 1").fetchall())

    def insert(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        """Rows go as one JSON value, which DuckDB reads many times faster than a list of literals."""
        if rows:
            shape = json.dumps([dict.fromkeys(rows[0], "VARCHAR")])
            query = f"insert into {table} by name select unnest(from_json($1, {sql.literal(shape)}), recursive := true)"
            self.con.execute(query, [json.dumps(rows, default=str)])

    def record(self, results: Sequence[Result], **details: Any) -> None:
        runs, checks = rows_of(results, **details)
        self.insert(self.runs, runs)
        self.insert(self.checks, checks)


def accepts(version: int | None) -> bool:
    """Whether there is a history. One that a later release wrote is refused."""
    if version is not None and version > VERSION:
        raise ContractError(
            f"The schema dq has format version {version}, and this release knows up to {VERSION}. "
            "Nothing was changed. Upgrade dq-gate."
        )
    return version is not None


def rows_of(results: Sequence[Result], **details: Any) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Rows for `runs` and for `check_results`. `details` are more columns of `runs`."""
    runs, checks, now = [], [], dt.datetime.now(dt.timezone.utc)
    for result in results:
        stored = result.command == "test"
        run = {"run_id": result.run_id, "table_name": result.table, "run_at": result.as_of}
        run["layer"] = "warehouse" if stored else "gate"
        counts = {"arrived": result.rows, "loaded": result.loaded, "quarantined": result.quarantined}
        status = "failed" if stored and result.status == "blocked" else result.status
        about = {"command": result.command, "owner": result.owner, "status": status, "recorded_at": now}
        runs.append({**run, **about, **({} if stored else counts), "batch_id": result.batch_id, **details})
        checks += [run | _row_of(check) for check in result.checks]
    return runs, checks


def _row_of(check: Check) -> dict[str, Any]:
    same = ("test", "severity", "status", "failures", "failing_rows", "owner", "expected", "found")
    sample = [{name: value and value[:200] for name, value in row.items()} for row in check.sample]
    named = {"check_id": check.id, "check_name": check.name, "column_names": ", ".join(check.columns)}
    return {key: getattr(check, key) for key in same} | named | {"sample": json.dumps(sample) if sample else None}
