"""What a batch does to the quarantine: the rows that it sets aside, and the earlier ones that it closes."""

from __future__ import annotations

from dataclasses import replace

from python_gate import sql
from python_gate.batch import MALFORMED, REJECT_ID, ROW, only
from python_gate.change import RejectChange
from python_gate.database import Kept
from python_gate.engine import recency
from python_gate.engine.arrival import Arrival
from python_gate.engine.hidden_names import shown_name
from python_gate.engine.loading import Loading
from python_gate.engine.plan import PlannedTest
from python_gate.engine.repeats import FUNCTION_REASON
from python_gate.engine.row_tests import Marked
from python_gate.engine.versions import Versions
from python_gate.sql import Relation


def set_aside(arrival: Arrival, marked: Marked, versions: Versions, not_open_yet: bool = False) -> Relation | None:
    """The batch's rows that go to the quarantine, in the shape of `RejectChange.added`."""
    load = arrival.load
    literal = load.dialect.literal
    owner = literal(load.contract.owner)
    queries = []
    if marked.quarantining:
        owners = " ".join(f"when {test.flag} then {literal(test.test.owner)}" for test in marked.quarantining)
        rejected = marked.marks.flagged(marked.quarantining)
        if not_open_yet and (latest := _latest_open(load)):
            is_new = f"{load.batch.raw_values(load.dialect)} not in (select raw_values from {latest})"
            rejected = sql.where(rejected, is_new)
        queries.append(_rejects(load, rejected, _reasons(load, marked), f"case {owners} end", "open"))
    if load.batch.malformed:
        queries.append(_rejects(load, _new_malformed_lines(arrival), "'format'", owner, "open", are_lines=True))
    if versions.superseded and not load.state.repeat:  # a repeat's are accounted for by its first landing
        older = only(arrival.everything, versions.superseded)
        queries.append(_rejects(load, older, "'superseded'", owner, "superseded"))
    return sql.union(queries) if queries else None


def superseded_earlier(arrival: Arrival, landing: Relation) -> Kept | None:
    """The `reject_id`s of earlier batches' open rejects that are out of date once these rows land."""
    load = arrival.load
    open_rejects = load.state.open_rejects
    if not open_rejects or (load.mode == "append" and not load.groups):
        return None
    if load.replaces_table:
        conditions = [f"batch_number < {load.state.batch_number}"]
        if arrival.has_unreadable_keys:  # it deletes no stored row that it lacks, so an unknown one may still be fixed
            conditions.append("row_key is not null")
        return load.db.keep(f"select reject_id from {open_rejects} where {sql.all_of(conditions)}")
    is_older = f"r.batch_number < {load.batch_number('b')}"
    if load.newer_by:
        theirs = recency.recorded_version(load, "r")
        mine = load.dialect.name("b", load.newer_by)
        is_older = f"({recency.is_newer(load, mine, theirs)} or ({theirs} = {mine} and {is_older}))"
    if load.job.is_replay:  # its own rows get their fates from their tests
        open_rejects = sql.where(open_rejects, f"reject_id not in (select {REJECT_ID} from {load.batch.relation})")
    matches = [f"r.row_key = {load.key_text('b')}"]
    if load.groups:
        matches.append(f"r.row_group = {load.group_text('b')}")
    queries = (f"select r.reject_id from {open_rejects} r join {landing} b on {on} and {is_older}" for on in matches)
    return load.db.keep(f"select distinct reject_id from {sql.union(queries)}")


def change(arrival: Arrival, marked: Marked, versions: Versions, earlier: Kept | None) -> RejectChange:
    """`earlier` are the rejects of other batches that this one supersedes."""
    load = arrival.load
    no_key = f"cast(null as {load.dialect.text_type})"
    closed = []
    if earlier and earlier.size:
        closed.append(f"select reject_id, 'superseded' as status, {no_key} as row_key from {earlier.relation}")
    if not load.job.is_replay:
        added = set_aside(arrival, marked, versions, not_open_yet=True)
        return RejectChange(added, sql.union(closed) if closed else None, repeated=_repeated(load, marked))
    fate = f"select {REJECT_ID} as reject_id"
    closed.append(f"{fate}, 'replayed' as status, {load.key_text('b')} as row_key from {marked.accepted.relation} b")
    if versions.superseded:
        closed.append(f"{fate}, 'superseded', {no_key} from {only(arrival.everything, versions.superseded)}")
    still_open = None
    if marked.quarantining:
        rejected = marked.marks.flagged(marked.quarantining)
        still_open = sql.subquery(f"{fate}, {_reasons(load, marked)} as reject_reason from {rejected}")
    return RejectChange(closed=sql.union(closed), still_open=still_open)


def _latest_open(load: Loading) -> Relation | None:
    """A bad row that comes in every lookback stays one reject, as long as that is its key's latest."""
    if load.mode != "merge" or not load.state.open_rejects:
        return None
    age = "row_number() over (partition by row_key order by batch_number desc) as age"
    aged = f"select reject_id, raw_values, {age} from {load.state.open_rejects} where row_key is not null"
    return sql.where(f"({aged})", "age = 1")


def _repeated(load: Loading, marked: Marked) -> Relation | None:
    latest = _latest_open(load)
    if not latest or not marked.quarantining:
        return None
    again = f"select {load.batch.raw_values(load.dialect)} from {marked.marks.flagged(marked.quarantining)}"
    return load.db.keep(f"select reject_id from {latest} where raw_values in ({again})").if_any


def _rejects(load: Loading, rows: Relation, reason: str, owner: str, status: str, are_lines: bool = False) -> str:
    text = load.dialect.text_type
    values = {
        "number": ROW,
        "place": load.batch.place,
        "raw_values": f"cast(null as {text})" if are_lines else load.batch.raw_values(load.dialect),
        "malformed_line": MALFORMED if are_lines else f"cast(null as {text})",
        "reject_reason": reason,
        "owner": owner,
        "status": f"'{status}'",
        "row_key": load.key_text("b"),
        "row_version": load.version_text("b"),
        "row_group": load.group_text("b"),
    }
    return f"select {', '.join(f'{value} as {name}' for name, value in values.items())} from {rows} b"


def _reasons(load: Loading, marked: Marked) -> str:
    """SQL over the flagged rows: every test that rejects the row."""
    literal = load.dialect.literal
    reasons = [f"case when {test.flag} then {literal(_reason(load, test))} end" for test in marked.quarantining]
    return load.dialect.joined("; ", reasons)


def _reason(load: Loading, planned: PlannedTest) -> str:
    test = planned.test
    if test.kind == "function":
        return f"{FUNCTION_REASON}{test.name})"
    if test.kind == "gate":  # a type's test, of a column that may be undeclared
        test = replace(test, columns=tuple(shown_name(load, column) for column in test.columns))
    return replace(test, rule=planned.rule).reject_reason


def _new_malformed_lines(arrival: Arrival) -> Relation:
    """When a batch lands again, the quarantine has its malformed lines already."""
    conditions = [f"{MALFORMED} is not null"]
    repeat = arrival.load.state.repeat
    if repeat and repeat.rejects:
        known = f"select malformed_line from {repeat.rejects} where malformed_line is not null"
        conditions.append(f"{MALFORMED} not in ({known})")
    return sql.where(arrival.everything, sql.all_of(conditions))
