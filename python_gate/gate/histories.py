"""`gate.history()`: the history in DuckDB: of one file, of several as one, or a copy of a server's."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from python_gate import sql
from python_gate.contract import Project
from python_gate.database import Destination
from python_gate.destinations import DuckDb, Warehouse, local_db
from python_gate.errors import ContractError
from python_gate.gate.jobs import statements_worded
from python_gate.inputs.workbench import Connection, scratch
from python_gate.project.macros import macros
from python_gate.store import crashes
from python_gate.store.history import VERSION, History

_TABLES = ("runs", "check_results", "rejected_rows")
_VALUES = ("raw_values", "malformed_line", "row_key", "row_version", "row_group")  # of rejected rows


@contextmanager
def opened(project: Project, places: Sequence[Destination], write: bool) -> Iterator[Connection]:
    """A reader finds every column of today's format."""
    for place in places:
        _record_crashes(place)
    warehouses = [place for place in places if isinstance(place, Warehouse)]
    if not warehouses:
        with _copied(places[0]) as con:
            yield con
        return
    first, *others = warehouses
    with first.connect(bool(others)) as db, statements_worded(db), db.hold(write and first.exists):
        version = History.of(db).version
        if version and not others and (write or version == VERSION):
            using = db.using_history()
        else:
            using = db.using_scratch(partial(_together, db, project, warehouses))
        with using as con:
            yield con


@contextmanager
def _copied(server: Destination) -> Iterator[Connection]:
    package = macros()
    types = package.history_types()
    with scratch() as con:
        local = local_db(con)
        with server.connect() as db, statements_worded(db), db.hold(write=False):
            history = History.of(db)
            for table in _TABLES:
                columns = package.history_tables()[table]
                local.rows(
                    f"create temp table {table} ({', '.join(f'{n} {types[kind]}' for n, kind in columns.items())})"
                )
                if history.exists:
                    wanted = ", ".join(name for name in columns if name not in _VALUES)
                    rows = db.arrow(f"select {wanted} from {history.readable(table)} stored")
                    local.rows(f"insert into {table} by name from {local.register(rows)}")
        yield con


def prune(places: Sequence[Destination], before: dt.datetime) -> dict[str, int]:
    deleted: Counter[str] = Counter(runs=0, check_results=0)
    for place in places:
        with place.connect() as db, statements_worded(db), db.hold(write=place.exists):
            if not db.has_transactions:
                raise ContractError(f"On {db.name}, prune with `dbt run-operation dq.prune_history`.")
            if History.of(db).upgraded().exists:
                with db.transaction():
                    for table, statement in (
                        macros(db.dialect.adapter).prune_statements(f"{db.history_schema}.", before).items()
                    ):
                        deleted[table] += db.rows(statement)[0][0]
    del deleted["mark"]  # that statement adds a run, and deletes nothing
    return dict(deleted)


def _record_crashes(warehouse: Destination) -> None:
    if crashed := crashes.abandoned(warehouse.crash_dir):
        with warehouse.connect() as db, statements_worded(db), db.hold(write=True):
            history = History.of(db)
            with db.transaction():
                history = history.created()
            crashes.record(history, crashed)


def _together(db: DuckDb, project: Project, warehouses: Sequence[Warehouse], schema: str) -> list[str]:
    """The statements for an empty history, whose tables become views of the stored ones if there are any."""
    first, *others = (warehouse.database.name for warehouse in warehouses)
    # Another project may build in a source's file, and keep its own history there.
    is_ours = f"table_name in ({', '.join(map(sql.literal, project.tables))})"
    wanted = {first: "true", **dict.fromkeys(others, is_ours)}
    stored = {name: rows for name, rows in wanted.items() if History.of(db.with_history_in(name)).exists}
    statements: list[str] = macros().history_ddl(schema)
    for table in _TABLES if stored else ():
        parts = [f"from {sql.name(name, 'dq', table)} where {rows}" for name, rows in stored.items()]
        every_column = f"from {schema}.no_{table}"
        statements.append(f"alter table {schema}.{table} rename to no_{table}")
        statements.append(f"create view {schema}.{table} as {' union all by name '.join([every_column, *parts])}")
    return statements
