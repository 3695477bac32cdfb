"""Getting at the DuckDB file.

A process keeps one in-memory database, where batches are read and tested. The file is attached to it only while it
is needed, which takes a fraction of the time of opening it. DuckDB's own lock on the file keeps writers apart.
"""

from __future__ import annotations

import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import duckdb

from python_gate import sql
from python_gate.contract import Target
from python_gate.destinations.duckdb.db import DuckDb
from python_gate.errors import ContractError, WarehouseError
from python_gate.inputs import ctrl_c
from python_gate.inputs.workbench import Connection, Workbench, failures_worded
from python_gate.job import TableShape
from python_gate.sql import Relation

_LOCK_TIMEOUT = 300.0
# DuckDB says who holds a file only in the words of its error.
_HELD = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\))|already open in\s+(.*?\(PID \d+\))")
_HELD_HERE = "Unique file handle conflict"
_WAREHOUSES: weakref.WeakValueDictionary[tuple[int, Target], Warehouse] = weakref.WeakValueDictionary()
_FINDING = threading.Lock()


def warehouse(target: Target) -> Warehouse:
    """This process's one way to a file: DuckDB refuses a second."""
    place = Target(path=target.path, database=target.database, attach=target.attach)
    with _FINDING:
        found = _WAREHOUSES.get((os.getpid(), place)) or Warehouse(place)
        _WAREHOUSES[os.getpid(), place] = found
        return found


@cache
def no_warehouse(pid: int) -> Warehouse:
    """An empty one, for checks that have no database."""
    return Warehouse(Target(database="warehouse"))


def lock_timeout() -> float:
    text = os.environ.get("DQ_LOCK_TIMEOUT") or str(_LOCK_TIMEOUT)
    if not re.fullmatch(r"\d+(\.\d*)?", text):
        raise ContractError(f"DQ_LOCK_TIMEOUT is {text!r}. Set it to a number of seconds.")
    return float(text)


class Warehouse:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.catalog = sql.name(target.database)
        self.known_shapes: dict[Relation, TableShape] = {}
        self._turn = threading.Lock()  # threads take turns at the file, as processes do
        # Letting go of the file makes a checkpoint anyway. With this, a commit goes straight there, not by the log.
        self._workbench = Workbench(checkpoint_threshold="1KB")

    @property
    def state_dir(self) -> Path | None:
        return self.target.path and self.target.path.with_name(f"{self.target.path.name}.dq")

    @property
    def exists(self) -> bool:
        return bool(self.target.path and self.target.path.exists())

    @contextmanager
    def connect(self) -> Iterator[DuckDb]:
        """A connection for one call."""
        try:
            with failures_worded():
                borrowed = self._borrow()
                with closing(borrowed or self._workbench.cursor()) as con, ctrl_c.interrupts(con):
                    con.execute(f"set enable_progress_bar = {sys.stdout.isatty() and sys.stderr.isatty()}")
                    yield DuckDb(con, self, is_borrowed=borrowed is not None)
        except WarehouseError as error:
            if isinstance(error.__cause__, duckdb.FatalException):
                self._workbench.close()
            raise

    @contextmanager
    def held(self, con: Connection, write: bool, is_borrowed: bool) -> Iterator[None]:
        """Hold the file, as the default catalog. To a reader, a missing file is an empty database."""
        deadline = time.monotonic() + lock_timeout()
        with self._my_turn():
            if is_borrowed:
                if write and con.execute("select current_setting('access_mode')").fetchall() == [("read_only",)]:
                    raise self._held_here("a read-only connection of this process", "Close it")
                yield
                return
            with self._detaching(con):
                self._attach(con, write, deadline)
                for alias, path in self.target.attach:
                    with suppress(duckdb.Error):  # a test that needs it then reports a missing reference
                        con.execute(f"attach {sql.literal(path)} as {sql.name(alias)} (read_only)")
                yield

    @contextmanager
    def _my_turn(self) -> Iterator[None]:
        if not self._turn.acquire(timeout=min(lock_timeout(), threading.TIMEOUT_MAX)):
            raise self._locked("another thread of this process")
        try:
            yield
        finally:
            self._turn.release()

    def _borrow(self) -> Connection | None:
        """If the caller's own code has the file open, a second connection to its database is the only way in."""
        if self.target.path is None or not self.exists:
            return None
        with self._my_turn(), closing(self._workbench.cursor()) as con:
            if not self._is_open_in_this_process(con):
                return None
        for read_only in (False, True):
            with suppress(duckdb.Error):
                return duckdb.connect(self.target.path, read_only).execute("set TimeZone = 'UTC'")
        # DuckDB shares a database only with a connection that gives the same `config=`, and doesn't tell what it is.
        raise self._held_here(
            "a connection of this process that was opened with `config=`, or has attached the file",
            "Close it, or open the file with a plain `duckdb.connect(path)` and give its settings with SET",
        )

    def _is_open_in_this_process(self, con: Connection) -> bool:
        attach = f"attach {sql.literal(self.target.path)} as {self.catalog} (read_only)"
        try:
            con.execute(f"{attach}; detach {self.catalog}")
        except duckdb.Error as error:
            return _HELD_HERE in str(error)
        except BaseException:  # Ctrl-C, perhaps between the two
            self._detach(con)
            raise
        return False

    def _attach(self, con: Connection, write: bool, deadline: float) -> None:
        path = self.target.path
        if write and path is None:
            raise ContractError("The profile's target has no local DuckDB file to write to. Give it a `path`.")
        if path is None or not (write or path.exists()):
            con.execute(f"attach ':memory:' as {self.catalog}; use {self.catalog}")
            return
        if not path.exists():
            self._create(con, path)
        options = "type duckdb" if write else "type duckdb, read_only"
        attach = f"attach {sql.literal(path)} as {self.catalog} ({options}); use {self.catalog}"
        pause = 0.005
        while holder := self._try_to_attach(con, attach):
            if time.monotonic() >= deadline:
                raise self._locked(holder)
            time.sleep(pause)
            pause = min(pause * 1.5, 0.05)

    def _try_to_attach(self, con: Connection, statement: str) -> str | None:
        """Gives who holds the file, if another process does."""
        try:
            con.execute(statement)
        except duckdb.Error as error:
            if _HELD_HERE in str(error):  # waiting for the caller would be in vain
                holder = "a read-only connection of this process, or one that it opened during this call"
                raise self._held_here(holder, "Close it") from None
            if held := _HELD.search(str(error)):
                return held[1] or held[2]
            if "set lock" in str(error):
                return "another connection"
            raise WarehouseError(f"Can't open {self.target.path}: {error}\nCheck the profile's `path`.") from None
        return None

    def _create(self, con: Connection, path: Path) -> None:
        """The file appears whole or not at all: DuckDB refuses one whose header is still being written."""
        draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            con.execute(f"attach {sql.literal(draft)} as {self.catalog}; detach {self.catalog}")
            with suppress(FileExistsError):
                os.link(draft, path)
        except OSError as error:
            raise WarehouseError(f"Can't create {path}: {error.strerror}. Check the profile's `path`.") from None
        finally:
            with suppress(OSError):
                draft.unlink()

    @contextmanager
    def _detaching(self, con: Connection) -> Iterator[None]:
        """However the block ends, the file is let go, or no other process could open it while this one lives."""
        try:
            yield
        finally:
            try:
                self._detach(con)
            except (KeyboardInterrupt, RuntimeError, duckdb.InterruptException):  # Ctrl-C came just then
                self._detach(con)
                raise

    def _detach(self, con: Connection) -> None:
        catalogs = [self.catalog, *(sql.name(alias) for alias, _ in self.target.attach)]
        try:
            con.execute("; ".join(["use memory", *(f"detach database if exists {name}" for name in catalogs)]))
        except duckdb.InterruptException:
            raise
        except duckdb.Error:
            # A checkpoint failed, on a full disk perhaps. What was committed is safe in the write-ahead log.
            self._workbench.close()

    def _locked(self, holder: str) -> WarehouseError:
        return WarehouseError(
            f"{self.target.path} is held by {holder}. Nothing was written.\n"
            f"Close that, or wait longer than {lock_timeout():g} s with DQ_LOCK_TIMEOUT, then run this again."
        )

    def _held_here(self, holder: str, advice: str) -> WarehouseError:
        return WarehouseError(
            f"{self.target.path} is held by {holder}. Nothing was written.\n{advice}, then run this again."
        )
