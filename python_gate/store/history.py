"""The schema `dq`: its format, and the rows of runs and their checks."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from python_gate import sql
from python_gate.database import Db
from python_gate.errors import ContractError, SqlError
from python_gate.project.macros import macros
from python_gate.result import Check, Result
from python_gate.sql import Relation

VERSION = 2
_SAMPLE_VALUE = 200  # characters


class History(NamedTuple):
    db: Db
    version: int | None  # None if there is no history yet

    @classmethod
    def of(cls, db: Db) -> History:
        """A history that a later release wrote is refused."""
        try:
            [(version,)] = db.rows(f"select max(version) from {db.history_schema}.format")
        except SqlError as error:
            if error.kind != "mismatch":
                raise
            version = None
        if version is not None and version > VERSION:
            raise ContractError(
                f"The schema dq has format version {version}, and this release knows up to {VERSION}. "
                "Nothing was changed. Upgrade dq-gate."
            )
        return cls(db, version)

    @property
    def exists(self) -> bool:
        return self.version is not None

    def table(self, name: str) -> Relation:
        return Relation(f"{self.db.history_schema}.{name}")

    def readable(self, name: str) -> Relation:
        """A table with every column of today's format, also where a call that writes nothing finds an older one."""
        if self.version == VERSION:
            return self.table(name)
        nulls = [f"cast(null as {kind}) as {column}" for column, kind in self._missing_columns(name).items()]
        return sql.subquery(f"select {', '.join(['*', *nulls])} from {self.table(name)}")

    def created(self) -> History:
        """With its tables, from the macro that dbt uses too. The caller holds the transaction."""
        if self.exists:
            return self
        self._create()
        return self._replace(version=VERSION)

    def upgraded(self) -> History:
        """In today's format. Each has only added tables, and columns that stay null in the older rows."""
        if self.version in (None, VERSION):
            return self
        db = self.db
        tables = [name for name in macros(db.dialect.adapter).history_tables() if db.columns(self.table(name))]
        missing = {name: self._missing_columns(name) for name in tables}
        with db.transaction():
            for name, columns in missing.items():
                for statement in db.dialect.add_columns(self.table(name), columns):
                    db.rows(statement)
            self._create()
            if db.has_transactions:
                db.rows(f"delete from {self.table('format')}")
            db.insert(self.table("format"), [{"version": VERSION}])
        return self._replace(version=VERSION)

    def record(self, results: Sequence[Result], details: Sequence[Mapping[str, Any]] = ()) -> None:
        """`details` are more columns of each result's run."""
        runs = [_run_row(result) for result in results]
        for run, more in zip(runs, details, strict=False):
            run.update(more)
        checks = [_shared(result) | _check_row(check) for result in results for check in result.checks]
        # The runs go last, so that without a transaction no run is seen before its checks.
        self.db.insert(self.table("check_results"), checks)
        self.db.insert(self.table("runs"), runs)

    def _create(self) -> None:
        """The macro's first statement creates the schema, which a role that was only given it may not run."""
        self.db.claim("the history's definition", wait=True)
        self.db.create_schema(self.db.history_schema)
        _, *statements = macros(self.db.dialect.adapter).history_ddl(self.db.history_schema)
        for statement in statements:
            self.db.rows(statement)

    def _missing_columns(self, name: str) -> dict[str, str]:
        package = macros(self.db.dialect.adapter)
        types = package.history_types()
        present = self.db.columns(self.table(name))
        return {column: types[kind] for column, kind in package.history_tables()[name].items() if column not in present}


def time(microseconds: int) -> dt.datetime:
    return dt.datetime.fromtimestamp(0, dt.timezone.utc) + dt.timedelta(microseconds=microseconds)


def _shared(result: Result) -> dict[str, Any]:
    layer = "warehouse" if result.command == "test" else "gate"
    return {"run_id": result.run_id, "table_name": result.table, "run_at": result.as_of, "layer": layer}


def _run_row(result: Result) -> dict[str, Any]:
    row = _shared(result) | {
        "command": result.command,
        "owner": result.owner,
        "status": result.status,
        "recorded_at": dt.datetime.now(dt.timezone.utc),
        "batch_id": result.batch_id,
    }
    if result.command != "test":
        row |= {"arrived": result.rows, "loaded": result.loaded, "quarantined": result.quarantined}
        row["deleted"] = result.deleted
    elif result.status == "blocked":
        row["status"] = "failed"  # the rows are in the table, so nothing was stopped
    return row


def _check_row(check: Check) -> dict[str, Any]:
    sample = [{name: value and value[:_SAMPLE_VALUE] for name, value in record.items()} for record in check.sample]
    return {
        "check_id": check.id,
        "check_name": check.name,
        "test": check.test,
        "column_names": ", ".join(check.columns),
        "severity": check.severity,
        "status": check.status,
        "failures": check.failures,
        "failing_rows": check.failing_rows,
        "owner": check.owner,
        "expected": check.expected,
        "found": check.found,
        "via": check.via,
        "sample": json.dumps(sample) if sample else None,
    }
