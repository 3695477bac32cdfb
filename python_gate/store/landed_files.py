"""The files that batches came in. `dq.runs.files` has the name and size of each and, under `append`, its digest."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Sequence
from typing import NamedTuple

from python_gate.batch import File
from python_gate.sql import Predicate
from python_gate.store import loads
from python_gate.store.history import History, time


class Landing(NamedTuple):
    """The run in which a file landed."""

    batch_id: str
    clock: dt.datetime
    file_count: int


def described(files: Sequence[File], with_digests: bool) -> str | None:
    listed = [
        {"name": file.name, "size": file.size, "digest": file.digest() if with_digests else None} for file in files
    ]
    return json.dumps(listed) if listed else None


def names(files: str | None) -> list[str]:
    return [file["name"] for file in json.loads(files or "[]")]


def digests(files: str | None) -> list[str]:
    return [file["digest"] for file in json.loads(files or "[]") if file["digest"]]


def has_one_as_large(file: File) -> Predicate:
    """Holds of the runs that may have had this file."""
    return Predicate(f"""files like '%"size": {file.size},%'""")


def landings(history: History, table: str, files: Sequence[File]) -> dict[File, Landing]:
    """For those of the files that have landed. Only one that is as large as a landed file is read."""
    if not history.exists:
        return {}
    known: dict[int, dict[str, Landing]] = {}
    listed = f"batch_id, {history.db.dialect.microseconds('run_at')}, files"
    may_have_one = has_one_as_large(files[0]) if len(files) == 1 else "files is not null"
    query = f"select {listed} from {loads.not_undone(history, table)} runs where {may_have_one} order by recorded_at"
    for batch_id, clock, text in history.db.rows(query):
        theirs = json.loads(text)
        for file in theirs:
            known.setdefault(file["size"], {}).setdefault(file["digest"], Landing(batch_id, time(clock), len(theirs)))
    alike = (file for file in files if file.size in known)
    return {file: landing for file in alike if (landing := known[file.size].get(file.digest()))}


def has_lone_batches(history: History, table: str, with_digests: bool) -> bool:
    """Whether a batch landed that one file may repeat by its values. Those of format 1 and frames have no digests."""
    if not history.exists:
        return False
    is_lone = "(files is null or files not like '%}, {%')" if with_digests else "files is null"
    lone = f"{loads.not_undone(history, table)} runs where {is_lone} and arrived > 0 and not {loads.IS_SCREENED}"
    return bool(history.db.rows(f"select 1 from {lone} limit 1"))
