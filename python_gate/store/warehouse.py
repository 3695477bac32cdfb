"""Getting at the DuckDB file.

A process keeps one in-memory database, where batches are read and tested. The file is attached to it only while it
is needed, which takes a fraction of the time of opening it. DuckDB's own lock on the file keeps writers apart.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import duckdb

from python_gate import sql
from python_gate.contract import Target
from python_gate.errors import ContractError, WarehouseError
from python_gate.landing import Standing

Connection = duckdb.DuckDBPyConnection
_LOCK_TIMEOUT = 300.0
_HELD = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\))|already open in\s+(.*?\(PID \d+\))")
# Letting go of the file makes a checkpoint anyway. With this, a commit goes straight there, not by way of the log.
_SETTINGS = {"checkpoint_threshold": "1KB"}
_HELD_HERE = "Unique file handle conflict"
_WAREHOUSES: weakref.WeakValueDictionary[tuple[int, Target], Warehouse] = weakref.WeakValueDictionary()
_FINDING = threading.Lock()


def warehouse(target: Target) -> Warehouse:
    """This process's one way to a file: DuckDB refuses a second."""
    with _FINDING:
        key = (os.getpid(), Target(path=target.path, database=target.database, attach=target.attach))
        return _WAREHOUSES.setdefault(key, _WAREHOUSES.get(key) or Warehouse(key[1]))


@cache
def no_warehouse(pid: int) -> Warehouse:
    return Warehouse(Target(database="warehouse"))


@contextmanager
def scratch() -> Iterator[Connection]:
    """A connection with no file behind it."""
    with no_warehouse(os.getpid()).session() as con:
        yield con


def lock_timeout() -> float:
    text = os.environ.get("DQ_LOCK_TIMEOUT") or str(_LOCK_TIMEOUT)
    if not re.fullmatch(r"\d+(\.\d*)?", text):
        raise ContractError(f"DQ_LOCK_TIMEOUT is {text!r}. Set it to a number of seconds.")
    return float(text)


class Warehouse:
    def __init__(self, target: Target) -> None:
        self.target, self.catalog = target, sql.name(target.database)
        self.last_seen: dict[str, Standing] = {}  # by relation: a guess that spares a look at the file
        self._turn = threading.Lock()  # threads take turns at the file, as processes do
        self._starting = threading.Lock()
        self._memory: Connection | None = None
        self._limit: str | None = None
        self._borrowed: weakref.WeakSet[Connection] = weakref.WeakSet()

    @property
    def state_dir(self) -> Path | None:
        return self.target.path and self.target.path.with_name(f"{self.target.path.name}.dq")

    @property
    def exists(self) -> bool:
        return bool(self.target.path and self.target.path.exists())

    def _cursor(self) -> Connection:
        with self._starting:
            if self._memory is None:
                spill = Path(tempfile.gettempdir(), f"dq-spill-{os.urandom(8).hex()}")
                self._memory, self._limit = duckdb.connect(config={"temp_directory": str(spill), **_SETTINGS}), None
                self._memory.execute("set global TimeZone = 'UTC'; set global python_enable_replacements = false")
            if (limit := os.environ.get("DQ_MEMORY_LIMIT")) != self._limit:
                try:
                    self._memory.execute(f"set memory_limit = {sql.literal(limit)}" if limit else "reset memory_limit")
                except duckdb.Error:
                    raise ContractError(f"DQ_MEMORY_LIMIT is {limit!r}. Set it to a size such as 2GB.") from None
                self._limit = limit
            return self._memory.cursor()

    @contextmanager
    def session(self) -> Iterator[Connection]:
        """A connection for one call. What it creates is temporary, and goes with it."""
        con = self._cursor()
        try:
            con = self._borrow(con) or con
            con.execute(f"set enable_progress_bar = {sys.stdout.isatty() and sys.stderr.isatty()}")
            yield con
        except (
            duckdb.IOException,
            duckdb.TransactionException,
            duckdb.FatalException,
            duckdb.OutOfMemoryException,
        ) as error:
            if isinstance(error, duckdb.FatalException):
                self._memory = None
            advice = "Raise DQ_MEMORY_LIMIT" if isinstance(error, duckdb.OutOfMemoryException) else "Check the disk"
            cause = str(error).splitlines()[0]
            raise WarehouseError(
                f"DuckDB could not go on: {cause}\nNothing was lost. {advice}, then run this again."
            ) from error
        finally:
            con.close()

    def _borrow(self, con: Connection) -> Connection | None:
        """If the caller's own code has the file open, a second connection to its database is the only way in."""
        path = self.target.path
        if path is None or not path.exists() or not self._turn.acquire(blocking=False):
            return None
        try:
            con.execute(f"attach {sql.literal(path)} as {self.catalog} (read_only); detach {self.catalog}")
        except duckdb.Error as error:
            for read_only in (False, True) if _HELD_HERE in str(error) else ():
                with suppress(duckdb.Error):
                    borrowed = duckdb.connect(path, read_only).execute("set TimeZone = 'UTC'")
                    self._borrowed.add(borrowed)
                    con.close()
                    return borrowed
        finally:
            self._turn.release()
        return None

    @contextmanager
    def attached(self, con: Connection, write: bool = False) -> Iterator[None]:
        """Hold the file, as the default catalog. To a reader, a missing file is an empty database."""
        deadline = time.monotonic() + lock_timeout()
        if not self._turn.acquire(timeout=min(lock_timeout(), threading.TIMEOUT_MAX)):
            raise self._locked("another thread of this process")
        try:
            if con in self._borrowed:
                if write and con.execute("select current_setting('access_mode')").fetchall() == [("read_only",)]:
                    raise self._locked("a read-only connection of this process")
                yield
                return
            self._attach(con, write, deadline)
            try:
                con.execute(f"use {self.catalog}")
                for alias, path in self.target.attach:
                    with suppress(duckdb.Error):  # a test that needs it then reports a missing reference
                        con.execute(f"attach {sql.literal(path)} as {sql.name(alias)} (read_only)")
                yield
            finally:
                self._detach(con)
        finally:
            self._turn.release()

    def _attach(self, con: Connection, write: bool, deadline: float) -> None:
        path = self.target.path
        if write and path is None:
            raise ContractError("The profile's target has no local DuckDB file to write to. Give it a `path`.")
        if path is None or not (write or path.exists()):
            con.execute(f"attach ':memory:' as {self.catalog}")
            return
        if not path.exists():
            self._create(con, path)
        pause = 0.005
        while True:
            try:
                con.execute(
                    f"attach {sql.literal(path)} as {self.catalog} (type duckdb{'' if write else ', read_only'})"
                )
                return
            except duckdb.Error as error:
                if _HELD_HERE in str(error):  # waiting for the caller would be in vain
                    raise self._locked("a read-only connection of this process") from None
                held = _HELD.search(str(error))
                if not held and "set lock" not in str(error):
                    raise WarehouseError(f"Can't open {path}: {error}\nCheck the profile's `path`.") from None
                if time.monotonic() >= deadline:
                    raise self._locked(held[1] or held[2] if held else "another connection") from None
            time.sleep(pause)
            pause = min(pause * 1.5, 0.05)

    def _create(self, con: Connection, path: Path) -> None:
        """The file appears whole or not at all: DuckDB refuses one whose header is still being written."""
        draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            con.execute(f"attach {sql.literal(draft)} as _dq_draft; detach _dq_draft")
            with suppress(FileExistsError):
                os.link(draft, path)
        except OSError as error:
            raise WarehouseError(f"Can't create {path}: {error.strerror}. Check the profile's `path`.") from None
        finally:
            with suppress(OSError):
                draft.unlink()

    def _detach(self, con: Connection) -> None:
        others = "".join(f"; detach database if exists {sql.name(alias)}" for alias, _ in self.target.attach)
        try:
            con.execute(f"use memory; detach {self.catalog}{others}")
        except duckdb.Error:
            # A checkpoint failed, on a full disk perhaps. What was committed is safe in the write-ahead log.
            memory, self._memory = self._memory, None
            if memory:
                memory.close()

    def _locked(self, holder: str) -> WarehouseError:
        return WarehouseError(
            f"{self.target.path} is held by {holder}. Nothing was written.\n"
            f"Close that, or wait longer than {lock_timeout():g} s with DQ_LOCK_TIMEOUT, then run this again."
        )


@contextmanager
def transaction(con: Connection) -> Iterator[None]:
    con.begin()
    try:
        yield
    except BaseException:
        with suppress(duckdb.Error):  # the first error is the cause
            con.rollback()
        raise
    con.commit()


def columns(con: Connection, relation: str) -> dict[str, str]:
    """Name and type of a table's columns; none if there is no such table."""
    try:
        return {column[0]: str(column[1]) for column in con.execute(f"select * from {relation} limit 0").description}
    except (duckdb.CatalogException, duckdb.BinderException):
        return {}
