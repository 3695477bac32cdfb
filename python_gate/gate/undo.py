"""`dq undo`: find the batch, refuse if the table can't become what it would be without it, and say what to rebuild."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from python_gate import sql
from python_gate.batch import BATCH_ID
from python_gate.contract import Contract, Project
from python_gate.database import Destination
from python_gate.engine import undone
from python_gate.errors import ContractError, GateError, SqlError
from python_gate.gate.jobs import statements_worded
from python_gate.job import Call, Job, TableShape
from python_gate.result import plural
from python_gate.store import batches, dependents, quarantine, undo
from python_gate.store.batches import Landed
from python_gate.store.history import History
from python_gate.store.undo import Counts, Undoing


@dataclass(frozen=True)
class Undone(Counts):
    table: str
    batch_id: str
    landed_with: tuple[str, ...]  # the other tables of its `load_all`, which still have their batch
    rebuild: str | None  # the dbt command that refreshes what is built from the table
    replay: str | None  # the command to run, if later batches have open rejects
    snapshots: tuple[str, ...]  # built from it; no command takes rows out of those

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        counts = [f"{plural(self.removed, 'row')} removed", f"{self.restored:,} restored"]
        if self.closed:
            counts.append(f"{plural(self.closed, 'rejected row')} closed")
        if self.reopened:
            counts.append(f"{plural(self.reopened, 'earlier rejected row')} open again")
        lines = [f"UNDONE {self.table}: batch {self.batch_id}", f"{', '.join(counts)}."]
        if self.columns:
            lines.append(f"Its change of the columns is taken back: {', '.join(self.columns)}.")
        if self.landed_with:
            lines.append(f"It landed together with {', '.join(self.landed_with)}. Undo that too, or run `dq test`.")
        if self.replay:
            lines.append(f"Rejected rows of later batches may pass without it: `{self.replay}`")
        if self.snapshots:
            lines.append(
                f"A snapshot keeps what it recorded of the batch. Correct by hand: {', '.join(self.snapshots)}."
            )
        if self.rebuild:
            lines.append(f"Next: `{self.rebuild}`")
        return "\n".join(lines)


def run(destination: Destination, project: Project, contract: Contract, batch_id: str, reason: str) -> Undone:
    if not str(reason or "").strip():
        raise ContractError("An undo needs a reason. Say what was wrong with the batch.")
    with destination.connect(contract.reads_other_tables) as db, statements_worded(db, [Job(contract, None)]):
        if not db.has_transactions:
            raise ContractError(f"On {db.name} the gate can't undo a batch. Rewrite the table without its _batch_id.")
        with db.hold(destination.exists, [contract.name]):
            history = History.of(db).upgraded()
            undoing = _find(history, contract, batch_id)
            _refuse_if_impossible(undoing, project.named_target)
            others = batches.landed_with(history, contract.name, undoing.run_ids)
            has_later_rejects = quarantine.any_open(history, contract.name, [run.run_id for run in undoing.later])
            try:
                counts = undo.carry_out(undoing, Call.new("undo"), reason)
            except SqlError as error:
                if error.kind != "constraint":
                    raise
                cause = "" if contract.sensitive else f"\n{error}"
                raise GateError(
                    f"A constraint on {contract.relation} refuses the undo, so nothing was changed. "
                    f"Undo or delete the rows that rely on this batch first.{cause}"
                ) from None
    downstream = [project.tables[name] for name in contract.downstream]
    snapshots = tuple(table.name for table in downstream if table.kind == "snapshot")
    shown = tuple(map(contract.shown_name, counts.columns))
    return Undone(
        **asdict(replace(counts, columns=shown)),
        table=contract.name,
        batch_id=batch_id,
        landed_with=others,
        rebuild=_rebuild(project, contract, downstream),
        replay=_command(project.named_target, "quarantine", "replay", contract.name) if has_later_rejects else None,
        snapshots=snapshots,
    )


def _find(history: History, contract: Contract, batch_id: str) -> Undoing:
    """Of several batches with one id, the newest."""
    runs = batches.landed(history, contract)
    named = [run for run in runs if run.batch_id == batch_id]
    if not named:
        statuses = [
            batch["status"] for batch in batches.listed(history, contract.name) if batch["batch_id"] == batch_id
        ]
        state = f"was {statuses[0]}, so none of its rows is in {contract.name}" if statuses else None
        raise GateError(
            f"The batch {batch_id} {state or f'has not landed in {contract.name}'}. "
            f"`dq batches {shlex.quote(contract.name)}` lists the batches, with the status of each."
        )
    own = [run for run in named if run.is_of_batch(named[-1])]
    later = [run for run in runs[runs.index(own[0]) :] if run not in own]
    if own[0].was_screened and own[0].command == "load":
        raise GateError(f"The batch {batch_id} was only screened. Take its rows out with the loader that landed them.")
    shape = TableShape() if own[0].was_screened else history.db.shape(contract)
    if shape.columns and BATCH_ID not in shape.columns:
        raise GateError(f"{contract.relation} has lost its column {BATCH_ID}, by which an undo finds the batch's rows.")
    return Undoing(history, contract, shape, own, later)


def _refuse_if_impossible(undoing: Undoing, target: str | None) -> None:
    name = undoing.contract.name
    start = f"The batch {undoing.runs[0].batch_id} of {name} can't be undone"
    gone = None
    if any(map(undoing.has_lost_rows, undoing.runs)):
        gone = "the rows that it overwrote or deleted are no longer kept (see `undo_days`)"
    later_ids = {run.run_id for run in undoing.later}
    reasons = {run_id: reason for run_id, reason in dependents.of(undoing).items() if run_id in later_ids}
    reasons = reasons or _broken_tests(undoing)
    if first := next((run for run in reversed(undoing.later) if run.run_id in reasons), None):
        cause = f"the later batch {first.batch_id} {reasons[first.run_id]}"
        if not gone and undoing.has_lost_rows(first):
            gone = "that one can't be undone, as the rows that it overwrote or deleted are no longer kept"
        command = _command(target, "undo", name, first.batch_id, "--reason", "TEXT")
        advice = f"Also, {gone}. Load corrected data instead." if gone else f"Undo that one first: `{command}`"
        raise GateError(f"{start}: {cause}. Nothing was changed.\n{advice}")
    _refuse_cascade(undoing, start)
    if unfitting := undoing.unfitting_columns:
        gone = f"the rows that would return don't fit the type that {undoing.contract.shown_name(unfitting[0])} has now"
    if gone:
        raise GateError(f"{start}: {gone}. Nothing was changed.\nLoad corrected data instead.")


def _command(target: str | None, *words: str) -> str:
    return shlex.join(["dq", *words, *(["--target", target] if target else [])])


def _refuse_cascade(undoing: Undoing, start: str) -> None:
    """Any other foreign key refuses by itself."""
    definition = undoing.shape.definition
    if not definition.cascades:
        return
    for constraint, in_use in definition.in_use.items():
        if undoing.db.rows(f"select 1 from {undoing.contract.relation} where {undoing.is_own} and {in_use} limit 1"):
            raise GateError(f"{start}: its rows are referred to by {constraint}. Undo or delete the rows there first.")


def _broken_tests(undoing: Undoing) -> dict[str, str]:
    """The newest later run whose rows would fail a test, with the reason."""
    if not undoing.later or not undoing.shape.columns or undoing.unfitting_columns:
        return {}
    db = undoing.db.as_dbt
    table = undoing.contract.relation
    returning = undoing.returning
    parts = (sql.where(table, f"not {undoing.is_own}"), returning)
    after = sql.union(f"select * from {part}" for part in parts if part)

    def broken_by(runs: Sequence[Landed]) -> str | None:
        rows = sql.where(table, db.dialect.is_one_of(BATCH_ID, {run.batch_id for run in runs}))
        test = undone.broken_test(db, undoing.contract, rows, returning, after)
        return f"has rows that would fail {test.name} without it" if test else None

    if not broken_by(undoing.later):
        return {}
    reasons = ((run.run_id, reason) for run in reversed(undoing.later) if (reason := broken_by([run])))
    return dict([next(reasons, (undoing.later[-1].run_id, "has rows that would fail a test without it"))])


def _rebuild(project: Project, contract: Contract, downstream: Sequence[Contract]) -> str | None:
    """An incremental model would keep the batch's rows."""
    if not downstream:
        return None
    words = ["dbt", "build", "--select", f"source:{contract.name}+"]
    if any(table.materialized == "incremental" for table in downstream):
        words.append("--full-refresh")
    return shlex.join([*words, "--target", project.target.name])
