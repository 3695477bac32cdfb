"""The history notes each key that a batch deletes and each group that it replaces, so that older rows stay out."""

from __future__ import annotations

from python_gate import sql
from python_gate.batch import BATCH_NUMBER, REJECT_ID, ROW, only
from python_gate.engine import recency
from python_gate.engine.arrival import Arrival
from python_gate.engine.loading import Loading
from python_gate.sql import Predicate, Relation


def made_by(arrival: Arrival, accepted: Relation) -> Relation | None:
    """In the shape of `RowChange.removals`."""
    load = arrival.load
    if load.groups:
        key = load.group_text("b")
    elif arrival.deletions:
        key = load.key_text("b")
        accepted = only(accepted, arrival.deletions.relation)
    else:
        return None
    values = f"{key} as row_key, {load.version_text('b')} as row_version, {load.batch_number('b')} as batch_number"
    return sql.subquery(f"select distinct {values} from {accepted} b")


def outdated(load: Loading, rows: Relation) -> list[str]:
    """Queries of the numbers of the rows whose key was deleted, or whose group was replaced, by something newer."""
    queries = []
    if load.groups and load.job.is_replay:
        newest = f"max({BATCH_NUMBER}) over (partition by {load.group_text('b')}) as _dq_newest"
        numbered = f"select {ROW}, {BATCH_NUMBER}, {newest} from {rows} b"
        queries.append(f"select {ROW} from ({numbered}) where {BATCH_NUMBER} < _dq_newest")
    if load.state.removals and (load.newer_by or load.may_be_old):
        key = load.group_text("b") if load.groups else load.key_text("b")
        pairs = f"{rows} b join {load.state.removals} r on r.row_key = {key}"
        queries.append(f"select {ROW} from {pairs} where {_is_newer(load)}")
    return queries


def _is_newer(load: Loading) -> str:
    came_later = f"r.batch_number > {load.batch_number('b')}"
    if not load.newer_by:
        return came_later
    theirs = recency.recorded_version(load, "r")
    mine = load.dialect.name("b", load.newer_by)
    return sql.any_of([recency.is_newer(load, theirs, mine), f"{theirs} = {mine} and {came_later}"])


def replaced_by_replay(load: Loading, landing: Relation) -> Predicate:
    """Holds of a stored row in a group that the replayed rows' batch would have replaced, had any of them landed.

    A row whose group was edited since only joins that group: its batch didn't have it.
    """
    group = load.group_text("b")
    conditions = [sql.has_match([f"b.{REJECT_ID}", group], f"{load.state.open_rejects} r", ["reject_id", "row_group"])]
    if load.state.removals:
        done = f"r.row_key = {group} and r.batch_number >= {load.batch_number('b')}"
        conditions.append(Predicate(f"not exists (select 1 from {load.state.removals} r where {done})"))
    return load.has_group_of(load.db.keep(f"select * from {landing} b where {sql.all_of(conditions)}").relation)
