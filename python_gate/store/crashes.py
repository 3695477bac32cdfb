"""A load leaves a note beside the database while it runs. A note whose process is gone is a crashed run."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from python_gate import sql
from python_gate.contract import Contract
from python_gate.errors import ContractError, WarehouseError
from python_gate.landing import Call
from python_gate.store.history import History


@contextmanager
def noted(state_dir: Path | None, contract: Contract, call: Call) -> Iterator[None]:
    """The system releases the note's lock when the process dies, however it dies."""
    from filelock import FileLock

    if state_dir is None:
        yield
        return
    note = state_dir / "running" / f"{call.run_id}.json"
    run = {"run_id": call.run_id, "command": call.command, "table_name": contract.name, "owner": contract.owner}
    run |= {"run_at": str(call.clock), "batch_id": call.batch_id}
    with ExitStack() as stack:
        with suppress(OSError):  # a full disk is reported by the write that matters
            note.parent.mkdir(parents=True, exist_ok=True)
            stack.callback(note.with_suffix(".lock").unlink, missing_ok=True)
            stack.enter_context(FileLock(note.with_suffix(".lock")))
            note.write_text(json.dumps(run))
        try:
            yield
        except (ContractError, WarehouseError) as error:
            if error.__cause__ is None:  # it was refused, and did not break down
                note.unlink(missing_ok=True)
            raise
        note.unlink(missing_ok=True)


def abandoned(state_dir: Path | None, but: str = "") -> list[Path]:
    folder = state_dir / "running" if state_dir else None
    names = os.listdir(folder) if folder and folder.is_dir() else []
    notes = [folder / name for name in names if folder and name.endswith(".json") and name != f"{but}.json"]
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


def record(history: History, notes: list[Path]) -> None:
    """A run that died after its commit has its row already. Call it outside a transaction."""
    for note in notes:
        with suppress(FileNotFoundError, json.JSONDecodeError):  # it has just finished, or died writing the note
            run, written = json.loads(note.read_bytes()), note.stat().st_mtime
            values = ", ".join(f"{sql.literal(value)} as {sql.name(name)}" for name, value in run.items())
            history.con.execute(f"""
                insert into {history.runs} by name
                select {values}, 'gate' as layer, 'crashed' as status, to_timestamp({written!r}) as recorded_at
                where not exists (from {history.runs} r where r.run_id = {sql.literal(run["run_id"])})
            """)
        note.unlink(missing_ok=True)
