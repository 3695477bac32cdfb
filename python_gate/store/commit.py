"""Carry out changes: rows, quarantine and history, all in one transaction.

Where there are no transactions, each write adds only what an interrupted run left out, and the history comes last.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from python_gate.batch import Fault, refused_by_table
from python_gate.change import Change
from python_gate.errors import SqlError
from python_gate.store import exports, quarantine, table
from python_gate.store.history import History


class Refused(Exception):
    """A batch passed its checks, but can't be written. The transaction has been rolled back."""

    def __init__(self, change: Change, fault: Fault) -> None:
        self.change = change
        self.fault = fault


def commit(history: History, changes: Sequence[Change], project_folder: Path) -> History:
    """A change that doesn't land is only recorded. Gives the history, which exists by then."""
    with history.db.transaction():
        history = history.created()
        for change in changes:
            if change.result.lands:
                quarantine.write(history, change)
                _write_rows(history, change)
        history.record([change.result for change in changes], [_details(change, project_folder) for change in changes])
    return history


def _write_rows(history: History, change: Change) -> None:
    try:
        table.write(history.db, change)
    except SqlError as error:
        if error.kind not in ("constraint", "mismatch") or not history.db.has_transactions:
            raise
        raise Refused(change, _refusal(change, error)) from None
    if file := change.batch.changed():
        found = f"{file} changed while it was read; load it again"
        raise Refused(change, Fault("format", "a file that is finished", found))


def _refusal(change: Change, error: SqlError) -> Fault:
    examples = () if change.contract.sensitive else (str(error).splitlines()[0],)
    return refused_by_table(error.kind == "constraint", examples)


def _details(change: Change, project_folder: Path) -> dict[str, Any]:
    """The columns of the change's run that its result doesn't give."""
    result = change.result
    batch = change.batch
    landed = {
        "batch_number": change.state.batch_number if result.command == "load" else None,
        "load_mode": change.table and change.table.mode,
        "fingerprint": batch.fingerprint and str(batch.fingerprint),
        "text_digests": batch.fingerprint and json.dumps(batch.fingerprint.texts),
        "file_digest": str(batch.file_bytes) if batch.file_bytes and result.lands else None,
        "spellings": json.dumps({**change.state.shape.spellings, **batch.spellings}),
        "export_uri": exports.file_uri(change, project_folder),
    }
    low, high = change.band
    return {"volume_low": low, "volume_high": high} | (landed if result.lands else dict.fromkeys(landed))
