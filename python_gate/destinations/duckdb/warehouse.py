"""Getting at a DuckDB file, with the others that the profile attaches.

A process keeps one in-memory database, where batches are read and tested. Files are attached to it only while they
are needed, which takes a fraction of the time of opening them.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import duckdb

from python_gate import sql
from python_gate.contract import Database, Project, Target
from python_gate.destinations.duckdb import files, lake
from python_gate.destinations.duckdb.db import DuckDb
from python_gate.destinations.duckdb.extras import Extras
from python_gate.destinations.duckdb.session import Session
from python_gate.errors import ContractError, WarehouseError
from python_gate.inputs import ctrl_c
from python_gate.inputs.workbench import Connection, Workbench, failures_worded
from python_gate.job import TableShape
from python_gate.sql import Relation

_WAREHOUSES: weakref.WeakValueDictionary[tuple[int, Target, Database], Warehouse] = weakref.WeakValueDictionary()
_FINDING = threading.Lock()


def warehouse(project: Project, database: Database) -> Warehouse:
    """Calls that go to the same file share one, as starting DuckDB takes longer than a small check."""
    key = (os.getpid(), project.target, database)
    with _FINDING:
        _WAREHOUSES[key] = found = _WAREHOUSES.get(key) or Warehouse(project, database)
        found.project = project
        return found


@cache
def no_warehouse(pid: int) -> Warehouse:
    """An empty one, for checks that have no database."""
    nowhere = Database("warehouse")
    return Warehouse(Project.bare(Target(database=nowhere.name, databases=(nowhere,))), nowhere)


def _default_catalog(databases: Sequence[Database]) -> Database:
    """Where a name without a database is looked for. For dbt, that is never an attached lake."""
    first = databases[0]
    return Database("memory") if first.lake and first.lake.position else first


class Warehouse:
    def __init__(self, project: Project, database: Database) -> None:
        self.project = project
        self.target = project.target
        self.database = database  # the one that is written to
        self.known_shapes: dict[Relation, TableShape] = {}
        # Letting go of the file makes a checkpoint anyway. With this, a commit goes straight there, not by the log.
        self._workbench = Workbench(checkpoint_threshold="1KB")
        self._extras = Extras()

    @property
    def state_dir(self) -> Path | None:
        return self._state_dir_of(self.target.find(self.target.database)) or self._state_dir_of(self.database)

    @property
    def crash_dir(self) -> Path | None:
        folder = self._state_dir_of(self.database)
        return folder and folder / "running"

    def _state_dir_of(self, database: Database | None) -> Path | None:
        if database and database.file:
            return files.state_dir(database.file)
        return self.project.state_dir(database.name) if database and database.lake else None

    @property
    def exists(self) -> bool:
        return self.database.file.exists() if self.database.file else bool(self.database.lake)

    @contextmanager
    def connect(self, reads_other_tables: bool = False) -> Iterator[DuckDb]:
        """A connection for one call."""
        databases = self._within_reach(reads_other_tables)
        try:
            with failures_worded():
                borrowed = self._borrow()
                with closing(borrowed or self._workbench.cursor()) as con, ctrl_c.interrupts(con):
                    con.execute(f"set enable_progress_bar = {sys.stdout.isatty() and sys.stderr.isatty()}")

                    def hold(write: bool) -> ExitStack:
                        return self._hold(con, databases, write, is_borrowed=borrowed is not None)

                    yield DuckDb(con, self._session(con, databases), self.database, hold)
        except WarehouseError as error:
            if isinstance(error.__cause__, duckdb.FatalException):
                self._start_anew()
            raise

    def _within_reach(self, reads_other_tables: bool) -> list[Database]:
        """The first is the default catalog, which has the macros and types that a test may name."""
        served = [each for each in self.target.databases if each.path or each.lake or each == self.database]
        if reads_other_tables or any(name.lower() in ("search_path", "schema") for name, _ in self.target.settings):
            # A lake's load doesn't wait for a file that dbt holds, unless that has tables of the project.
            in_use = {table.database.lower() for table in self.project.tables.values()}
            return [each for each in served if not self.database.lake or each.name.lower() in in_use] or [self.database]
        default = [each for each in self.target.databases[:1] if each.path and not self.database.lake]
        return list(dict.fromkeys([*default, self.database]))

    def _session(self, con: Connection, databases: Sequence[Database]) -> Session:
        session = Session.of(self.target, _default_catalog(databases))
        if self.target.has_extras:
            self._extras.load(con, self.project)
            missing = (f"the extension {name} ({reason})" for name, reason in self._extras.missing.items())
            session = session._replace(unloaded=(*session.unloaded, *missing))
        return session._replace(guard=lake.guarded) if any(each.lake for each in databases) else session

    def _start_anew(self) -> None:
        self._workbench.close()
        self._extras = Extras()

    def _hold(self, con: Connection, databases: Sequence[Database], write: bool, is_borrowed: bool) -> ExitStack:
        """Attach the files. Closing the answer lets go of them."""
        deadline = time.monotonic() + files.lock_timeout()
        if write and self.database.read_only:
            raise ContractError(
                f"The target {self.target.name} attaches {self.database.name} as `read_only`, so nothing was written. "
                "Name a target that may write to it, with --target or `target=`."
            )
        # All calls take files in the same order, so that no two wait for each other.
        wanted = sorted(databases, key=lambda each: str(each.path))
        with ExitStack() as stack:
            for path in dict.fromkeys(each.path for each in wanted):
                stack.enter_context(files.turn_at(path))
            if is_borrowed:
                wanted = self._not_yet_attached(con, wanted, write)
            stack.enter_context(self._detaching(con, wanted, self.database.name if is_borrowed else "memory"))
            for each in wanted:
                if each.lake:
                    stack.enter_context(lake.held(con, self.project, each, write and each == self.database, deadline))
                else:
                    files.attach(con, each, write and each == self.database, deadline)
            con.execute(f"use {sql.name(_default_catalog(databases).name)}")
            return stack.pop_all()

    def _not_yet_attached(self, con: Connection, databases: Sequence[Database], write: bool) -> list[Database]:
        """Of the caller's own connection."""
        if write and con.execute("select current_setting('access_mode')").fetchall() == [("read_only",)]:
            raise files.held_here(self.database.path, "a read-only connection of this process", "Close it")
        present = {name.lower() for (name,) in con.execute("select database_name from duckdb_databases()").fetchall()}
        if self.database.name.lower() not in present:
            raise files.held_here(self.database.path, "a connection of this process, under another name", "Close it")
        return [each for each in databases if each.name.lower() not in present]

    def _borrow(self) -> Connection | None:
        """If the caller's own code has the file open, a second connection to its database is the only way in."""
        path = self.database.path
        if path is None or not self.exists or not files.may_be_open_here(path):
            return None
        with files.turn_at(path), closing(self._workbench.cursor()) as con:
            if not self._is_open_in_this_process(con):
                return None
        for read_only in (False, True):
            with suppress(duckdb.Error):
                return duckdb.connect(path, read_only).execute("set TimeZone = 'UTC'")
        # DuckDB shares a database only with a connection that gives the same `config=`, and doesn't tell what it is.
        raise files.held_here(
            path,
            "a connection of this process that was opened with `config=`, or has attached the file",
            "Close it, or open the file with a plain `duckdb.connect(path)` and give its settings with SET",
        )

    def _is_open_in_this_process(self, con: Connection) -> bool:
        catalog = sql.name(self.database.name)
        try:
            con.execute(f"attach {sql.literal(self.database.path)} as {catalog} (read_only); detach {catalog}")
        except duckdb.Error as error:
            return files.HELD_HERE in str(error)
        except BaseException:  # Ctrl-C, perhaps between the two
            self._detach(con, [self.database], "memory")
            raise
        return False

    @contextmanager
    def _detaching(self, con: Connection, databases: Sequence[Database], staying: str) -> Iterator[None]:
        """However the block ends, the files are let go, or no other process could open them while this one lives."""
        try:
            yield
        finally:
            try:
                self._detach(con, databases, staying)
            except (KeyboardInterrupt, RuntimeError, duckdb.InterruptException):  # Ctrl-C came just then
                self._detach(con, databases, staying)
                raise

    def _detach(self, con: Connection, databases: Sequence[Database], staying: str) -> None:
        detaches = [f"detach database if exists {sql.name(each.name)}" for each in databases]
        try:
            con.execute("; ".join([f"use {sql.name(staying)}", *detaches]))
        except duckdb.InterruptException:
            raise
        except duckdb.Error:
            # A checkpoint failed, on a full disk perhaps. What was committed is safe in the write-ahead log.
            self._start_anew()
