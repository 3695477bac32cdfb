"""Temporary folders, which may hold copies of the data. One whose process was killed is removed by the next run."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

_PREFIX = "dq-gate-"
_LOCK = ".lock"


class TemporaryFolder:
    """A lock file beside it shows that it is in use. The system releases the lock however the process dies."""

    def __init__(self) -> None:
        self.path = Path(tempfile.gettempdir(), _PREFIX + os.urandom(8).hex())
        lock = _lock_of(self.path)
        lock.acquire()
        self.close = weakref.finalize(self, _remove_own, self.path, lock, os.getpid())
        self.path.mkdir(mode=0o700)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *error: object) -> None:
        self.close()


def remove_abandoned() -> None:
    root = tempfile.gettempdir()
    names = {name.removesuffix(_LOCK) for name in os.listdir(root) if name.startswith(_PREFIX)}
    for name in names:
        with suppress(OSError):  # it is in use, or is another user's
            lock = _lock_of(Path(root, name))
            lock.acquire(timeout=0)
            _remove(Path(root, name), lock)


def _lock_of(folder: Path) -> BaseFileLock:
    return FileLock(f"{folder}{_LOCK}", mode=0o600, thread_local=False)


def _remove_own(folder: Path, lock: BaseFileLock, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's folder alone
        _remove(folder, lock)


def _remove(folder: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        os.unlink(lock.lock_file)
