"""A DuckLake: attached as the profile says, with a lock that keeps loads apart. Readers and dbt take none."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import duckdb

from python_gate import sql
from python_gate.contract import Database, Project
from python_gate.destinations.duckdb import extras, files
from python_gate.errors import ContractError, SqlError, WarehouseError
from python_gate.inputs.workbench import Connection
from python_gate.project import credentials

_LOCK = 0x64712D67617465  # "dq-gate", as the key of an advisory lock
_PASSWORD = re.compile(r"""(?i)(?<=password=)\s*('(?:[^'\\]|\\.)*'|[^\s"&]+)|(?<=://)[^/@\s]+(?=@)""")
# DuckLake and its catalogs tell these only in the words of their errors.
_CONFLICT = re.compile("Transaction conflict|Failed to commit DuckLake|database is locked|could not serialize|deadlock")
_BUSY = re.compile("database is locked|already exists|duplicate key|Conflicting lock|set lock")
_REMOTE = re.compile(r"\w\w+://")
_PAUSE = 0.05  # seconds


@contextmanager
def guarded() -> Iterator[None]:
    """An error of a Postgres catalog quotes the connection string."""
    try:
        yield
    except duckdb.Error as error:
        text = _PASSWORD.sub("***", str(error))
        if _CONFLICT.search(text):
            raise SqlError(text, type(error).__name__, "conflict") from None
        error.args = (text,)
        raise


@contextmanager
def held(con: Connection, project: Project, database: Database, write: bool, deadline: float) -> Iterator[None]:
    """Attach the lake and, for a writer, lock it. The caller detaches it."""
    assert database.lake
    catalog = database.lake.catalog
    with ExitStack() as stack:
        if write and catalog:  # first, so that one load alone creates it
            stack.enter_context(_file_lock(database, deadline))
        if catalog and not write and not catalog.exists():
            con.execute(f"attach ':memory:' as {sql.name(database.name)}")
        else:
            _attach(con, project, database, deadline)
        if write and not catalog:
            stack.enter_context(_advisory_lock(con, database, deadline))
        yield


def _attach(con: Connection, project: Project, database: Database, deadline: float) -> None:
    path, options = _path_and_options(project, database)
    kind = path.split(":")[1]
    for extension in ("ducklake", *([kind] if kind in ("sqlite", "postgres") else [])):
        if reason := extras.unavailable(con, extension):
            raise ContractError(
                f"The target {project.target.name} needs DuckDB's extension {extension}, which is missing for DuckDB "
                f"{duckdb.__version__}: {reason}\nInstall it, or name the folder that has it in `extension_directory`."
            )
    name = sql.name(database.name)
    _attach_patiently(con, database, path, options, deadline)
    [(data_path,)] = con.execute(f"select data_path from ducklake_settings({sql.literal(database.name)})").fetchall()
    if not _REMOTE.match(data_path) and not os.path.isabs(data_path):  # dbt runs in the project's folder
        con.execute(f"detach {name}")
        in_project = {"data_path": f"{project.folder / data_path}/", "override_data_path": True}
        _attach_patiently(con, database, path, options | in_project, deadline)


def _path_and_options(project: Project, database: Database) -> tuple[str, dict[str, Any]]:
    assert database.lake
    given = credentials.of(project, "path", "attach")
    entry = given["attach"][database.lake.position - 1] if database.lake.position else {"path": given["path"]}
    options = {name.lower(): value for name, value in (entry.get("options") or {}).items() if name.lower() != "type"}
    if entry.get("secret"):
        options["secret"] = entry.get("secret")
    if database.read_only:
        options["read_only"] = True
    path = re.sub("(?i)^ducklake:", "", entry["path"])
    if catalog := database.lake.catalog:
        path = f"{'sqlite:' if path.startswith('sqlite:') else ''}{catalog}"
    return f"ducklake:{path}", options


def _attach_patiently(con: Connection, database: Database, path: str, options: dict[str, Any], deadline: float) -> None:
    listed = ", ".join(f"{name} {_option(value)}" for name, value in options.items() if value is not None)
    statement = f"attach {sql.literal(path)} as {sql.name(database.name)}" + (f" ({listed})" if listed else "")
    while True:
        try:
            con.execute(statement)
            return
        except duckdb.InterruptException:
            raise
        except duckdb.Error as error:
            cause = _PASSWORD.sub("***", str(error)).partition("\n")[0]
        if not _BUSY.search(cause) or time.monotonic() >= deadline:
            raise WarehouseError(
                f"Can't attach the DuckLake {database.name}: {cause}\nCheck its catalog and the profile."
            )
        time.sleep(_PAUSE)


def _option(value: Any) -> str:
    """As in dbt, a text that has its own quotes keeps them."""
    is_quoted = isinstance(value, str) and re.fullmatch(r"""(['"]).*\1""", value.strip(), re.DOTALL)
    return str(value) if is_quoted else sql.literal(value)


@contextmanager
def _file_lock(database: Database, deadline: float) -> Iterator[None]:
    from filelock import FileLock, Timeout

    assert database.lake and database.lake.catalog
    lock = FileLock(files.state_dir(database.lake.catalog) / "loading.lock")
    try:
        lock.acquire(timeout=max(deadline - time.monotonic(), 0))
    except Timeout:
        raise _locked(database) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _advisory_lock(con: Connection, database: Database, deadline: float) -> Iterator[None]:
    """It lasts as long as a transaction on the catalog, which a cursor of its own keeps open."""
    with con.cursor() as cursor, guarded():
        [(kind,)] = cursor.execute(
            f"select catalog_type from ducklake_settings({sql.literal(database.name)})"
        ).fetchall()
        if kind != "postgres":
            raise ContractError(
                f"The gate can't lock the DuckLake {database.name}, so nothing was written. "
                "Give it a Postgres catalog, or name its SQLite file in the `path`."
            )
        catalog = sql.literal(f"__ducklake_metadata_{database.name}")
        query = f"from postgres_query({catalog}, 'select pg_try_advisory_xact_lock({_LOCK})')"
        while cursor.execute(f"begin; {query}").fetchall() != [(True,)]:
            cursor.execute("rollback")
            if time.monotonic() >= deadline:
                raise _locked(database)
            time.sleep(_PAUSE)
        yield


def _locked(database: Database) -> WarehouseError:
    return WarehouseError(
        f"Another run has held the DuckLake {database.name} for {files.lock_timeout():g} s. Nothing was written.\n"
        "Wait for it, or longer with DQ_LOCK_TIMEOUT, then run this again."
    )
