"""Create and attach DuckDB files. DuckDB's own lock on a file keeps writers apart, and this waits for it."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from python_gate import sql
from python_gate.contract import Database
from python_gate.errors import ContractError, WarehouseError
from python_gate.inputs.workbench import Connection

_LOCK_TIMEOUT = 300.0
_STORAGE_VERSION = "v1.5.0"  # most tools that read a warehouse can't open a newer one
# DuckDB says who holds a file only in the words of its error.
_HELD = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\))|already open in\s+(.*?\(PID \d+\))")
HELD_HERE = "Unique file handle conflict"
_OPEN_FILES = "/proc/self/fd"  # on Linux
_TURNS: dict[tuple[int, Path | None], threading.Lock] = {}


def lock_timeout() -> float:
    text = os.environ.get("DQ_LOCK_TIMEOUT") or str(_LOCK_TIMEOUT)
    if not re.fullmatch(r"\d+(\.\d*)?", text):
        raise ContractError(f"DQ_LOCK_TIMEOUT is {text!r}. Set it to a number of seconds.")
    return float(text)


def state_dir(path: Path) -> Path:
    return path.with_name(f"{path.name}.dq")


@contextmanager
def turn_at(path: Path | None) -> Iterator[None]:
    """Threads take turns at a file, as processes do."""
    turn = _TURNS.setdefault((os.getpid(), path), threading.Lock())
    if not turn.acquire(timeout=min(lock_timeout(), threading.TIMEOUT_MAX)):
        raise _locked(path, "another thread of this process")
    try:
        yield
    finally:
        turn.release()


def may_be_open_here(path: Path) -> bool:
    """False only if the system lists this process's open files, and this is none of them. Attaching takes longer."""
    try:
        wanted = path.stat()
        handles = os.listdir(_OPEN_FILES)
    except OSError:
        return True
    for handle in handles:
        with suppress(OSError):  # it has been closed since
            if os.path.samestat(os.fstat(int(handle)), wanted):
                return True
    return False


def attach(con: Connection, database: Database, write: bool, deadline: float) -> None:
    """To a reader, a missing file is an empty database."""
    path = database.path
    name = sql.name(database.name)
    if path is None or not (write or path.exists()):
        con.execute(f"attach ':memory:' as {name}")
        return
    if not path.exists():
        _create(con, database, path)
    options = "type duckdb" if write else "type duckdb, read_only"
    pause = 0.005
    while holder := _try_to_attach(con, path, f"attach {sql.literal(path)} as {name} ({options})"):
        if time.monotonic() >= deadline:
            raise _locked(path, holder)
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)


def _try_to_attach(con: Connection, path: Path, statement: str) -> str | None:
    """Gives who holds the file, if another process does."""
    try:
        con.execute(statement)
    except duckdb.Error as error:
        if HELD_HERE in str(error):  # waiting for the caller would be in vain
            raise held_here(path, "a connection of this process", "Close it") from None
        if held := _HELD.search(str(error)):
            return held[1] or held[2]
        if "set lock" in str(error):
            return "another connection"
        raise WarehouseError(f"Can't open {path}: {error}\nCheck the profile's `path`.") from None
    return None


def _create(con: Connection, database: Database, path: Path) -> None:
    """The file appears whole or not at all: DuckDB refuses one whose header is still being written."""
    from filelock import FileLock

    draft = state_dir(path) / f"{os.urandom(8).hex()}.duckdb"
    version = sql.literal(database.storage_version or _STORAGE_VERSION)
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        con.execute(f"attach {sql.literal(draft)} as _dq_draft (storage_version {version}); detach _dq_draft")
        with FileLock(state_dir(path) / "creating.lock"):
            if not path.exists():
                draft.rename(path)
    except OSError as error:
        raise WarehouseError(f"Can't create {path}: {error.strerror}. Check the profile's `path`.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def held_here(path: Path | None, holder: str, advice: str) -> WarehouseError:
    return WarehouseError(f"{path} is held by {holder}. Nothing was written.\n{advice}, then run this again.")


def _locked(path: Path | None, holder: str) -> WarehouseError:
    return held_here(path, holder, f"Close that, or wait longer than {lock_timeout():g} s with DQ_LOCK_TIMEOUT")
