"""`gate.history()`: the history of one DuckDB file, or those of several as one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from python_gate import sql
from python_gate.contract import Project
from python_gate.destinations import DuckDb, Warehouse
from python_gate.gate.jobs import statements_worded
from python_gate.inputs.workbench import Connection
from python_gate.project.macros import macros
from python_gate.store import crashes
from python_gate.store.history import History


@contextmanager
def opened(project: Project, warehouses: Sequence[Warehouse], write: bool) -> Iterator[Connection]:
    for warehouse in warehouses:
        _record_crashes(warehouse)
    first, *others = warehouses
    with first.connect(bool(others)) as db, statements_worded(db), db.hold(write and first.exists):
        if History.of(db).exists and not others:
            using = db.using_history()
        else:
            using = db.using_scratch(partial(_together, db, project, warehouses))
        with using as con:
            yield con


def _record_crashes(warehouse: Warehouse) -> None:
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
    for table in ("runs", "check_results", "rejected_rows") if stored else ():
        parts = [f"from {sql.name(name, 'dq', table)} where {rows}" for name, rows in stored.items()]
        every_column = f"from {schema}.no_{table}"
        statements.append(f"alter table {schema}.{table} rename to no_{table}")
        statements.append(f"create view {schema}.{table} as {' union all by name '.join([every_column, *parts])}")
    return statements
