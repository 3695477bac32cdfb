"""Under `append`, a list loses its copies and the files that have landed, so loading a folder doubles nothing."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from python_gate.batch import Batch, File
from python_gate.database import Db
from python_gate.engine.checks import RETRY_WINDOW
from python_gate.errors import WarehouseError
from python_gate.inputs.files import identities
from python_gate.job import Call, Job
from python_gate.store import landed_files, ledger
from python_gate.store.history import History

_FEW = 50  # new files; each is also read alone, in case it is one that landed and was saved again


def before_reading(db: Db, call: Call, job: Job, read: Callable[[Job], Batch]) -> Job:
    """The job with only its new files. `read` is for a file that must be recognised by its values."""
    if not _applies(call, job):
        return job
    job = job._replace(data=_listed(job.data))
    paths = job.data if isinstance(job.data, list | tuple) else ()
    if len(paths) < 2 or not all(isinstance(path, str | os.PathLike) for path in paths):
        return job
    files = identities(paths)
    with db.hold(write=False):
        history = History.of(db)
        old = set(_landed(history, call, job, files))
        goes_by_values = landed_files.has_lone_batches(history, job.contract.name, len(files) - len(old) <= _FEW)
    path_of = dict(zip(files, paths, strict=False))
    if goes_by_values:
        old |= {
            file for file in files if file not in old and _is_repeat(db, call, job._replace(data=path_of[file]), read)
        }
    old.update(_copies([file for file in files if file not in old]))
    if not old:
        return job
    new = [path for file, path in path_of.items() if file not in old]
    return job._replace(data=new, left_out=tuple(file.name for file in files if file in old))


def under_lock(history: History, call: Call, job: Job, batch: Batch) -> Job:
    """For a lone file that landed among others, and for files that another run has landed meanwhile."""
    old = _landed(history, call, job, batch.files) if _applies(call, job) else []
    if not old:
        return job
    if len(old) < len(batch.files):
        raise WarehouseError("Another run loaded some of these files meanwhile. Nothing was loaded; run this again.")
    return job._replace(data=[], left_out=(*job.left_out, *(file.name for file in old)))


def _applies(call: Call, job: Job) -> bool:
    """With a `batch_id`, the caller says what is a new batch."""
    is_landed_here = not call.screens and not job.contract.is_external
    return is_landed_here and job.contract.settings.load == "append" and not job.batch_id


def _listed(data: Any) -> Any:
    """Paths that come one by one, as from `glob`, as a list."""
    if not isinstance(data, Iterator) or hasattr(data, "__arrow_c_stream__") or hasattr(data, "read"):
        return data
    first = list(islice(data, 1))
    return [*first, *data] if first and isinstance(first[0], str | os.PathLike) else chain(first, data)


def _landed(history: History, call: Call, job: Job, files: Sequence[File]) -> list[File]:
    """None if they are just the files of one batch: whether that is a retry, or an old file, is then judged."""
    if not files:
        return []
    landings = landed_files.landings(history, job.contract.name, files)
    if len(landings) == len(files) and len(set(landings.values())) == 1:
        [landing] = set(landings.values())
        is_judged = len(files) == 1 or call.clock - landing.clock <= RETRY_WINDOW
        if is_judged and landing.file_count == len(files) and not job.left_out:
            return []
    return list(landings)


def _copies(files: Sequence[File]) -> list[File]:
    """Those that equal an earlier one. Only a file that is as large as another is read."""
    sizes = Counter(file.size for file in files)
    alike = [file for file in files if sizes[file.size] > 1]
    firsts = {file.digest(): file for file in reversed(alike)}
    return [file for file in alike if firsts[file.digest()] is not file]


def _is_repeat(db: Db, call: Call, job: Job, read: Callable[[Job], Batch]) -> bool:
    batch = read(job)
    with db.hold(write=False):
        history = History.of(db)
        return (
            ledger.state(history, call, job, batch, ledger.shape(history, job.contract), call.clock).repeat is not None
        )
