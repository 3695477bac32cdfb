"""A batch that has landed before: which of its rows are in the table, and which are in the quarantine."""

from __future__ import annotations

from python_gate import sql
from python_gate.batch import BATCH_ID, ROW
from python_gate.database import Kept
from python_gate.engine.loading import Loading
from python_gate.sql import Predicate, Relation

FUNCTION_REASON = "extra("  # how a `reject_reason` names a function of `extra=`


def own_rows(load: Loading) -> Predicate | None:
    """Holds of the stored rows that an appended repeat brought the first time. It isn't compared with those."""
    repeat = load.state.repeat
    if not repeat or load.mode != "append" or not load.stored_types:
        return None
    if load.call.screens:
        return _equal_rows(load)
    if BATCH_ID not in load.stored_types:
        return None
    own = Predicate(f"({BATCH_ID} is not distinct from {load.dialect.literal(repeat.batch_id)})")
    replayed = replayed_rows(load)
    # If it is done, nothing will be written, so the replayed rows are not deleted.
    return sql.any_of([own, replayed]) if repeat.is_done and replayed else own


def _equal_rows(load: Loading) -> Predicate:
    """Another loader leaves no `_batch_id`, so they are known by their values."""
    names = [field.name for lower, field in load.fields.items() if lower in load.stored_types]
    theirs = load.dialect.json({name: load.dialect.name(name) for name in names})
    mine = load.dialect.json({name: load.as_stored(name) for name in names})
    return Predicate(f"({theirs} in (select {mine} from {load.batch.relation}))")


def replayed_rows(load: Loading) -> Predicate | None:
    """Holds of the stored rows that replays of this repeat's rejects landed."""
    repeat = load.state.repeat
    if not repeat or not repeat.replays or BATCH_ID not in load.stored_types:
        return None
    return Predicate(f"coalesce({BATCH_ID} in (select batch_id from {repeat.replays}), false)")


def held_rows(load: Loading, rows: Relation) -> Kept | None:
    """When a batch lands again, the numbers of the rows that its first landing left in the quarantine."""
    repeat = load.state.repeat
    if not repeat or repeat.is_done or not repeat.rejects:
        return None
    identity = f"{_identity(load)} as identity"
    raw = f"select {ROW}, {load.batch.raw_values(load.dialect)} as raw_values from {rows}"
    arrived = f"select {ROW}, {identity} from ({raw})"
    rejected = f"select {identity} from {repeat.rejects} where raw_values is not null"
    # Of equal rows, some may have landed, so only as many are held as were rejected.
    counted = f"select identity, count(*) as copies from ({rejected}) group by 1"
    nth = f"row_number() over (partition by identity order by {ROW} desc) as nth"
    matched = f"select {ROW}, copies, {nth} from ({arrived}) join ({counted}) using (identity)"
    held = load.db.keep(f"select {ROW} from ({matched}) where nth <= copies")
    return held if held.size else None


def replayable(load: Loading, rejected_now: Relation | None) -> int:
    """How many open rejects of this repeat's first landing pass today's contract."""
    repeat = load.state.repeat
    if not repeat or not repeat.rejects:
        return 0
    identity = _identity(load)
    conditions = ["status = 'open'", "raw_values is not null"]
    if not load.job.functions:  # nothing can say that a function would now let its row through
        conditions.append(f"reject_reason not like '%{FUNCTION_REASON}%'")
    if rejected_now:
        conditions.append(f"{identity} not in (select {identity} from {rejected_now} where raw_values is not null)")
    return int(load.db.rows(f"select count(*) from {repeat.rejects} where {sql.all_of(conditions)}")[0][0])


def _identity(load: Loading) -> str:
    return load.dialect.row_identity("raw_values", [field.name for field in load.batch.fields])
