"""An in-memory DuckDB, in which data is read and typed whatever its destination."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import duckdb

from python_gate import sql, temporary
from python_gate.errors import ContractError, WarehouseError
from python_gate.inputs import ctrl_c

Connection = duckdb.DuckDBPyConnection
# These say that the machine failed, not the statement.
MACHINE_ERRORS = (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException, duckdb.OutOfMemoryException)
_MACHINE_ZONE: list[str] = []


class Workbench:
    """It starts at its first use. Threads may share it, each with a cursor of its own."""

    def __init__(self, **settings: str) -> None:
        self._settings = settings
        self._starting = threading.Lock()
        self._database: Connection | None = None
        self._spill: temporary.TemporaryFolder | None = None
        self._memory_limit: str | None = None

    def cursor(self) -> Connection:
        """What it creates as temporary goes when it is closed."""
        with self._starting:
            database = self._database or self._start()
            limit = os.environ.get("DQ_MEMORY_LIMIT")
            if limit != self._memory_limit:
                try:
                    database.execute(f"set memory_limit = {sql.literal(limit)}" if limit else "reset memory_limit")
                except duckdb.Error:
                    raise ContractError(f"DQ_MEMORY_LIMIT is {limit!r}. Set it to a size such as 2GB.") from None
                self._memory_limit = limit
            return database.cursor()

    def close(self) -> None:
        """The next cursor starts it anew."""
        with self._starting:
            if self._database:
                self._database.close()
            self._database = None

    def _start(self) -> Connection:
        temporary.remove_abandoned()
        self._spill = temporary.TemporaryFolder()
        database = duckdb.connect(config={"temp_directory": str(self._spill.path), **self._settings})
        if not _MACHINE_ZONE:
            _MACHINE_ZONE.extend(database.execute("select current_setting('TimeZone')").fetchall()[0])
        database.execute("set global TimeZone = 'UTC'; set global python_enable_replacements = false")
        self._database = database
        self._memory_limit = None
        return database


def machine_zone() -> str:
    """The time zone that a new connection has. Call it once a workbench has started."""
    return _MACHINE_ZONE[0]


@contextmanager
def failures_worded() -> Iterator[None]:
    """A failure of the machine becomes a WarehouseError, and Ctrl-C the KeyboardInterrupt that DuckDB swallowed."""
    try:
        yield
    except MACHINE_ERRORS as error:
        advice = "Raise DQ_MEMORY_LIMIT" if isinstance(error, duckdb.OutOfMemoryException) else "Check the disk"
        cause = str(error).splitlines()[0]
        raise WarehouseError(
            f"DuckDB could not go on: {cause}\nNothing was lost. {advice}, then run this again."
        ) from error
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except RuntimeError as error:
        if error.args == ("Query interrupted",):  # DuckDB gives it neither a type nor a cause
            raise KeyboardInterrupt from None
        raise


@contextmanager
def unoptimized(con: Connection) -> Iterator[None]:
    """The optimizer gains little on a query that computes each column, and its time grows with their square."""
    con.execute("pragma disable_optimizer")
    try:
        yield
    finally:
        con.execute("pragma enable_optimizer")


@contextmanager
def scratch() -> Iterator[Connection]:
    """A connection with no file behind it."""
    with failures_worded(), _of_process(os.getpid()).cursor() as con, ctrl_c.interrupts(con):
        yield con


@cache
def _of_process(pid: int) -> Workbench:
    return Workbench()
