"""A stand-in for the warehouse, on which real dbt tests a batch."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from python_gate import sql
from python_gate.contract import Contract, Project, Test
from python_gate.database import Db
from python_gate.errors import SqlError
from python_gate.project.commands import verdicts_on_copy
from python_gate.result import Verdict
from python_gate.sql import Relation
from python_gate.temporary import TemporaryFolder

_REAL = "_dq_warehouse"  # the name under which dbt attaches the warehouse
_COPY = "_dq_copy"


def verdicts(db: Db, project: Project, contract: Contract, rows: Relation, tests: Sequence[Test]) -> dict[str, Verdict]:
    target = project.target
    attach = {_REAL: str(target.path)} if target.path and target.path.exists() else {}
    with TemporaryFolder() as folder:
        copy = folder / f"{target.database}.duckdb"
        _write(db, contract, rows, copy)
        return verdicts_on_copy(tests, project, copy, attach | dict(target.attach))


def _write(db: Db, contract: Contract, rows: Relation, copy: Path) -> None:
    """The rows take the source table's place, and every other table is a view of the real one."""
    listed = "select table_schema, table_name from information_schema.tables where table_catalog = current_database()"
    others = [(schema, table) for schema, table in db.rows(listed) if schema != "dq"]
    try:
        db.rows(f"attach {sql.literal(copy)} as {_COPY}; attach ':memory:' as {_REAL}")
        for schema in {contract.schema, *(schema for schema, _ in others)}:
            for catalog in (_COPY, _REAL):
                db.rows(f"create schema if not exists {sql.name(catalog, schema)}")
        names = sql.names(name for name in db.columns(rows) if not name.startswith("_dq_"))
        db.rows(f"create table {sql.name(_COPY, contract.schema, contract.identifier)} as select {names} from {rows}")
        for parts in others:
            # A view is bound when it is made, so an empty twin stands under the real one's name until dbt attaches it.
            twin = sql.name(_REAL, *parts)
            with suppress(SqlError):  # the source itself, or a broken view
                db.rows(f"create table {twin} as from {sql.name(contract.database, *parts)} limit 0")
                db.rows(f"create view {sql.name(_COPY, *parts)} as from {twin}")
    finally:
        db.rows(f"detach database if exists {_COPY}; detach database if exists {_REAL}")
