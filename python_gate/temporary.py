"""Temporary folders, which may hold copies of the data. One whose process was killed is removed by the next run.

A process keeps a lock on each of its folders, which the system releases however the process dies. Windows has no lock
on a folder, so there an abandoned one stays.
"""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_PREFIX = "dq-gate-"
_CAN_LOCK = sys.platform != "win32"


class TemporaryFolder:
    def __init__(self) -> None:
        draft = Path(tempfile.mkdtemp(prefix="dq-"))
        lock = None
        if _CAN_LOCK:
            with suppress(OSError):  # on a network drive without locks, no other run can take it for abandoned either
                lock = _lock(draft)
        # It gets the name that other runs look for only once it is locked.
        self.path = draft.rename(draft.with_name(_PREFIX + os.urandom(8).hex()))
        self.close = weakref.finalize(self, _remove, self.path, lock, os.getpid())

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *error: object) -> None:
        self.close()


def remove_abandoned() -> None:
    root = tempfile.gettempdir()
    for name in os.listdir(root) if _CAN_LOCK else ():
        if name.startswith(_PREFIX):
            folder = Path(root, name)
            with suppress(OSError):  # it is in use, or is another user's
                _remove(folder, _lock(folder), os.getpid())


def _lock(folder: Path) -> int:
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(handle)
        raise
    return handle


def _remove(folder: Path, lock: int | None, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's folder alone
        shutil.rmtree(folder, ignore_errors=True)
    if lock is not None:
        os.close(lock)
