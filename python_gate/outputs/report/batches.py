"""A table's listed batches, each with its verdict, its evidence and the command that undoes it."""

from __future__ import annotations

import json

from python_gate.contract import Contract, Project
from python_gate.outputs.problem import command
from python_gate.outputs.report.evidence import evidence
from python_gate.outputs.report.queries import Past
from python_gate.outputs.timeline import Row

_NAMED_FILES = 5


def batches(project: Project, table: Contract, past: Past) -> list[Row]:
    return [_batch(project, table, run, past) for run in past.batches]


def _batch(project: Project, table: Contract, run: Row, past: Past) -> Row:
    files = [file["name"] for file in json.loads(run["files"] or "[]")]
    return {
        "id": run["batch_id"],
        "at": int(run["happened"]),
        "verdict": run["verdict"],
        "isReplay": run["command"] == "replay",
        "files": files[:_NAMED_FILES],
        "fileCount": len(files),
        "counts": {name: run[name] for name in ("arrived", "loaded", "quarantined", "deleted") if run[name]},
        "reasons": [evidence(project, row) for row in past.batch_faults if row["run_id"] == run["run_id"]],
        **_undo(project, table, run),
    }


def _undo(project: Project, table: Contract, run: Row) -> Row:
    """The command as `undo`, or a `note` on why there is none."""
    if run["verdict"] == "undone":
        return {"note": f"Undone: {run['undo_reason']}"}
    if run["verdict"] == "blocked":
        return {"note": "Nothing was loaded."}
    if run["verdict"] == "crashed":
        return {"note": "The load died before it finished. A retry is safe."}
    if project.target.adapter == "spark":
        return {"note": "On Spark, a batch can't be undone."}
    if not run["is_named_by_its_id"]:
        return {"note": "A later batch has the same id, and `dq undo` takes that one."}
    only_added = run["displaced"] == 0 or (run["load_mode"] or table.settings.load) == "append"
    if not only_added and not run["displaced_table"]:
        return {"note": "It can't be undone: the rows that it overwrote are no longer kept."}
    return {"undo": command(project, "dq", "undo", table.name, run["batch_id"], "--reason", "WHY")}
