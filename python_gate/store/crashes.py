"""A load leaves a note beside the database while it runs. A note whose process is gone is a crashed run."""

from __future__ import annotations

import datetime as dt
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from python_gate.errors import ContractError, WarehouseError
from python_gate.job import Call, Job
from python_gate.store.history import History


@contextmanager
def noted(folder: Path, jobs: Sequence[Job], call: Call) -> Iterator[None]:
    """The system releases the note's lock when the process dies, however it dies."""
    from filelock import FileLock  # a check is spared its import

    note = folder / f"{call.run_id}.json"
    lock = note.with_suffix(".lock")
    shared: dict[str, str | None] = {"run_id": call.run_id, "command": call.command, "run_at": str(call.clock)}
    runs = [
        shared | {"table_name": job.contract.name, "owner": job.contract.owner, "batch_id": job.batch_id}
        for job in jobs
    ]
    with ExitStack() as stack:
        with suppress(OSError):  # a full disk is reported by the write that matters
            note.parent.mkdir(parents=True, exist_ok=True)
            stack.callback(lock.unlink, missing_ok=True)
            stack.enter_context(FileLock(lock))
            note.write_text("\n".join(map(json.dumps, runs)))
        try:
            yield
        except (ContractError, WarehouseError) as error:
            if error.__cause__ is None:  # it was refused, and did not break down
                note.unlink(missing_ok=True)
            raise
        note.unlink(missing_ok=True)


def abandoned(folder: Path | None, but: str = "") -> list[Path]:
    """The notes of dead processes. `but` is the id of this run."""
    if folder is None or not folder.is_dir():
        return []
    notes = [folder / name for name in os.listdir(folder) if name.endswith(".json") and name != f"{but}.json"]
    return [note for note in notes if _is_free(note.with_suffix(".lock"))]


def _is_free(lock: Path) -> bool:
    from filelock import FileLock

    try:
        with FileLock(lock, timeout=0):
            pass
        lock.unlink(missing_ok=True)
    except OSError:  # Timeout is one
        return False
    return True


def record(history: History, notes: Sequence[Path]) -> None:
    """Call it outside a transaction."""
    db = history.db
    table = history.table("runs")
    for note in notes:
        with suppress(FileNotFoundError, json.JSONDecodeError):  # it has just finished, or died writing the note
            written = dt.datetime.fromtimestamp(note.stat().st_mtime, dt.timezone.utc)
            crashed = {"layer": "gate", "status": "crashed", "recorded_at": written}
            runs = [json.loads(line) | crashed for line in note.read_text().splitlines()]
            # A run that died after its commit has its rows already.
            if not db.rows(f"select 1 from {table} where run_id = {db.dialect.literal(note.stem)}"):
                db.insert(table, runs)
        note.unlink(missing_ok=True)
