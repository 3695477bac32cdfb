"""Carry out changes: rows, quarantine and history, all in one transaction.

Where there are no transactions, each write adds only what an interrupted run left out, and the history comes last.
"""

from __future__ import annotations

import json
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from python_gate.batch import Fault, refused_by_table
from python_gate.change import Change
from python_gate.errors import SqlError
from python_gate.job import Call
from python_gate.store import displaced, exports, landed_files, quarantine, table
from python_gate.store.displaced import Displaced
from python_gate.store.history import History

_TRIES = 20  # of a transaction that another writer, such as dbt, got in the way of


class Refused(Exception):
    """A batch passed its checks, but can't be written. The transaction has been rolled back."""

    def __init__(self, change: Change, fault: Fault) -> None:
        self.change = change
        self.fault = fault


def commit(history: History, call: Call, changes: Sequence[Change], project_folder: Path) -> History:
    """A change that doesn't land is only recorded. Gives the history, which exists by then."""
    tries = 0
    while True:
        try:
            return _commit(history, call, changes, project_folder)
        except SqlError as error:
            landing = [change for change in changes if change.result.lands]
            if error.kind == "constraint" and landing:  # one that is deferred until the commit
                raise Refused(landing[-1], _refusal(landing[-1], error)) from None
            tries += 1
            if error.kind != "conflict" or tries == _TRIES:
                raise
            time.sleep(random.uniform(0.05, 0.5))


def _commit(history: History, call: Call, changes: Sequence[Change], project_folder: Path) -> History:
    with history.db.transaction():
        history = history.created()
        details = []
        for change in changes:
            kept = Displaced()
            if change.result.lands:
                quarantine.write(history, change)
                if not call.screens:
                    kept = _write_rows(history, change)
                table.note_removals(history, change)  # last, as the rows to write may depend on the earlier ones
            details.append(_details(call, change, kept, project_folder))
        history.record([change.result for change in changes], details)
        if history.db.has_transactions:
            displaced.expire(history, call, changes)
    return history


def _write_rows(history: History, change: Change) -> Displaced:
    try:
        kept = table.write(history, change)
    except SqlError as error:
        if error.kind not in ("constraint", "mismatch") or not history.db.has_transactions:
            raise
        raise Refused(change, _refusal(change, error)) from None
    if file := change.batch.changed():
        found = f"{file} changed while it was read; load it again"
        raise Refused(change, Fault("format", "a file that is finished", found))
    return kept


def _refusal(change: Change, error: SqlError) -> Fault:
    examples = () if change.contract.sensitive else (str(error).splitlines()[0],)
    return refused_by_table(error.kind == "constraint", examples)


def _details(call: Call, change: Change, kept: Displaced, project_folder: Path) -> dict[str, Any]:
    """The columns of the change's run that its result doesn't give."""
    result = change.result
    batch = change.batch
    landed = {
        "batch_number": change.state.batch_number if result.command == "load" else None,
        "load_mode": change.table and change.table.mode,
        "fingerprint": batch.fingerprint and str(batch.fingerprint),
        "text_digests": batch.fingerprint and json.dumps(batch.fingerprint.texts),
        "displaced": kept.size,
        "displaced_table": kept.table,
        "undo_days": float(change.contract.settings.undo_days),
        "old_columns": json.dumps(table.old_columns(change)),
        "spellings": json.dumps({**change.state.shape.spellings, **batch.spellings}),
        "export_uri": exports.file_uri(change, project_folder),
    }
    low, high = change.band
    is_appended = result.lands and not call.screens and change.contract.settings.load == "append"
    files = landed_files.described(batch.files, with_digests=is_appended)
    loader = "caller" if call.screens else "gate"
    return {"volume_low": low, "volume_high": high, "files": files, "loader": loader} | (
        landed if result.lands else dict.fromkeys(landed)
    )
