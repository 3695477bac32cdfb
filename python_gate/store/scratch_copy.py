"""A stand-in for the warehouse, on which real dbt tests a batch."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import duckdb

from python_gate import sql
from python_gate.contract import Contract
from python_gate.landing import Landing
from python_gate.store.warehouse import Connection, columns

REAL = "_dq_warehouse"  # the name under which dbt has to attach the warehouse


def write(con: Connection, contract: Contract, landing: Landing, copy: Path) -> None:
    """The landing rows take the source table's place, and every other table is a view of the real one."""
    listed = "select table_schema, table_name from information_schema.tables where table_catalog = current_database()"
    others = [parts for parts in con.execute(listed).fetchall() if parts[0] != "dq"]
    con.execute(f"attach {sql.literal(copy)} as _dq_copy; attach ':memory:' as {REAL}")
    try:
        for schema in {contract.schema, *(schema for schema, _ in others)}:
            for catalog in ("_dq_copy", REAL):
                con.execute(f"create schema if not exists {sql.name(catalog, schema)}")
        names = sql.names(name for name in columns(con, landing.rows) if not name.startswith("_dq_"))
        rows = f"select {names} from {landing.rows}"
        con.execute(f"create table _dq_copy.{sql.name(contract.schema, contract.identifier)} as {rows}")
        for parts in others:
            # A view is bound when it is made, so an empty twin stands under the real one's name until dbt attaches it.
            name = sql.name(*parts)
            with suppress(duckdb.CatalogException, duckdb.BinderException):  # the source itself, or a broken view
                con.execute(f"create table {REAL}.{name} as from {sql.name(contract.database, *parts)} limit 0")
                con.execute(f"create view _dq_copy.{name} as from {REAL}.{name}")
    finally:
        con.execute(f"detach _dq_copy; detach {REAL}")
