"""A stand-in for the warehouse, on which real dbt tests a batch. Nothing outside it can be written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from python_gate import sql
from python_gate.contract import Contract, Database, Place, Project, Target, Test
from python_gate.database import Db
from python_gate.inputs.workbench import Connection
from python_gate.project import commands
from python_gate.result import Verdict
from python_gate.sql import Relation
from python_gate.temporary import TemporaryFolder

_REAL = "_dq_real_"  # before the name of a file that has a stand-in
_COPY = "_dq_copy"


class StandIn(NamedTuple):
    target: Target
    source_id: str
    databases: frozenset[str]  # those that have a scratch file
    folder: Path

    def file(self, database: str) -> Path:
        return self.folder / f"{database}.duckdb"


def verdicts(
    db: Db, project: Project, contract: Contract, tables: Mapping[Place, Relation], tests: Sequence[Test]
) -> dict[str, Verdict]:
    target = project.target
    names = {given: (target.find(given) or Database(given)).name for given, _, _ in tables}
    with TemporaryFolder() as folder:
        stand_in = StandIn(target, contract.unique_id, frozenset([target.databases[0].name, *names.values()]), folder)
        for (database, schema, identifier), rows in tables.items():
            _write(db, stand_in.file(names[database]), schema, identifier, rows)
        return commands.verdicts(project, tests, f"{__name__}:run_tests", stand_in)


def _write(db: Db, file: Path, schema: str, identifier: str, rows: Relation) -> None:
    try:
        db.rows(f"attach {sql.literal(file)} as {_COPY}")
        db.rows(f"create schema if not exists {sql.name(_COPY, schema)}")
        db.rows(f"create table {sql.name(_COPY, schema, identifier)} as select * from {rows}")
    finally:
        db.rows(f"detach database if exists {_COPY}")


def run_tests(options: list[str], unique_ids: Sequence[str], stand_in: StandIn) -> dict[str, Verdict] | str:
    """Runs in dbt's process. dbt keeps the real profile, and only its connection is changed."""
    from dbt.adapters.duckdb.environments import Environment

    from python_gate.project import dbt_tests

    connect = Environment.initialize_db

    def connect_to_stand_in(credentials: Any, plugins: Any = None) -> Connection:
        con: Connection = connect(_redirected(credentials, stand_in), plugins)
        for database in stand_in.databases:
            _mirror(con, database)
        return con

    Environment.initialize_db = staticmethod(connect_to_stand_in)  # type: ignore[method-assign,assignment]
    return dbt_tests.run(options, unique_ids, batch_for=stand_in.source_id)


def _redirected(credentials: Any, stand_in: StandIn) -> Any:
    """The default catalog and those that the batch changes are scratch files. The real ones are attached read-only."""
    from copy import copy
    from dataclasses import replace

    from dbt.adapters.duckdb.credentials import Attachment

    default, *others = stand_in.target.databases
    attach = []
    for database, given in zip(
        [default, *others], [Attachment(credentials.path), *(credentials.attach or ())], strict=True
    ):
        if database.lake and database.file and not database.file.exists():
            continue
        if database.lake or (database.unserved and database is not default and given.path != ":memory:"):
            options = {key: value for key, value in (given.options or {}).items() if key != "read_only"}
            alias = sql.name(_REAL + database.name if database.name in stand_in.databases else database.name)
            attach.append(
                replace(given, alias=alias if database.lake else given.alias, read_only=True, options=options)
            )
    for database in stand_in.target.databases:
        if database.path and database.path.exists():
            alias = _REAL + database.name if database.name in stand_in.databases else database.name
            attach.append(Attachment(str(database.path), alias=sql.name(alias), read_only=True))
    attach += [
        Attachment(str(stand_in.file(name)), alias=sql.name(name)) for name in stand_in.databases - {default.name}
    ]
    redirected = copy(credentials)
    redirected.path = str(stand_in.file(default.name))
    redirected.attach = attach
    return redirected


def _mirror(con: Connection, database: str) -> None:
    """Give a stand-in the macros of the real file, and a view of each table and view that it lacks."""
    real = _REAL + database
    listed = "select table_schema, table_name from information_schema.tables where table_catalog = $1"
    waiting = {
        f"create view {sql.name(database, schema, table)} as from {sql.name(real, schema, table)}": schema
        for schema, table in con.execute(listed, [real]).fetchall()
    }
    listed = "select schema_name, function_name, parameters from duckdb_functions() where database_name = $1"
    for schema, macro, parameters in con.execute(listed, [real]).fetchall():
        call = f"{sql.name(schema, macro)}({sql.names(parameters)})"
        waiting[f"create macro {sql.name(database)}.{call} as {sql.name(real)}.{call}"] = schema
    for schema in set(waiting.values()):
        con.execute(f"create schema if not exists {sql.name(database, schema)}")
    # A view is bound when it is made, so one that reads another needs a later round.
    while any([_created(con, statement, waiting) for statement in list(waiting)]):  # noqa: C419
        pass


def _created(con: Connection, statement: str, waiting: dict[str, str]) -> bool:
    with suppress(duckdb.Error):  # the source itself, or a broken view
        con.execute(statement)
        del waiting[statement]
    return statement not in waiting
