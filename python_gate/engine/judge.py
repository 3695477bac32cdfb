"""Judge one batch: plan, mark the rows, cascade, measure, explain, decide. Each step returns a frozen value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from python_gate.batch import without
from python_gate.change import Change
from python_gate.engine import (
    checks,
    constraints,
    dbts_view,
    decide,
    deletions,
    functions,
    indirect,
    rejects,
    repeats,
    stored_rows,
    versions,
)
from python_gate.engine.arrival import Arrival, arrive
from python_gate.engine.cascade import after_rejections, cascade, searches_on
from python_gate.engine.examples import Labels, illustrated
from python_gate.engine.explain import explain
from python_gate.engine.loading import Loading
from python_gate.engine.measure import measure_batch
from python_gate.engine.outcome import Outcome
from python_gate.engine.plan import PlannedTest, plan_tests, quarantines
from python_gate.engine.row_tests import Marked, mark
from python_gate.engine.searches import Listed
from python_gate.engine.table_after import TableAfter, may_share_key
from python_gate.engine.versions import Versions
from python_gate.result import Status, Verdict
from python_gate.rules import UniqueRule

_NOTHING_NEW = Outcome("skipped", found="no row is new, so there is nothing to judge")
_NOT_COMPARED = Outcome("skipped", found="the batch was screened before, so the table's keys may be its own")


def judge(load: Loading, verdicts: Mapping[str, Verdict]) -> Change:
    """`verdicts` are real dbt's, on the tests that only it can run."""
    if load.job.left_out and not load.job.data:
        return _unjudged(load, "already_loaded", "no file is new")
    if load.batch.relation is None:
        return _unjudged(load, "blocked", "the batch could not be read")
    arrival = arrive(load, load.batch.relation)
    load = arrival.load
    plan = deletions.exempted(load, plan_tests(load, verdicts), arrival.deletions)
    marked, chosen = _test_rows(arrival, plan.row_tests)
    after = after_rejections(arrival, marked)
    landing = arrival.without_deletions(marked.accepted)
    counts = _counts(arrival, marked, chosen, landing.size)

    labels = Labels.of_batch(load)
    outcomes = illustrated(marked, labels)
    if _brings_nothing_new(load, counts):
        outcomes |= dict.fromkeys(plan.batch_tests, _NOTHING_NEW)
    else:
        passed = [test for test in plan.row_tests if outcomes[test].status in ("pass", "warn", "quarantine")]
        outcomes |= stored_rows.newly_failing(passed, after)
        outcomes |= measure_batch(plan.batch_tests, landing, after, labels)
    outcomes |= dict.fromkeys(_not_compared(load, outcomes), _NOT_COMPARED)

    repeat = load.state.repeat
    is_stored = False
    if repeat and not load.call.screens:
        is_stored = repeat.is_done or versions.is_all_stored(load, after.landing)
    result = decide.decide(load, explain(arrival, plan, outcomes), counts, is_stored)
    change = Change(load.contract, load.batch, load.state, result, after.change(), band=decide.volume_band(load))
    if load.call.screens:
        change = change._replace(accepted=after.accepted, handed_back=after.staying_in_place())
    if load.has_company:
        change = change._replace(table_after=dbts_view.of_table(after.typed()))
    if load.contract.tests_for_dbt:
        change = change._replace(dbts_view=dbts_view.for_dbt(after))
    table_answers = load.call.writes and not load.definition.cascades  # by refusing the rows as they are written
    if result.lands and not table_answers and not load.call.screens and (refusal := constraints.refusal(after)):
        return decide.blocked(change, refusal)
    return _with_quarantine(change, arrival, marked, chosen)


def _test_rows(arrival: Arrival, tests: Sequence[PlannedTest]) -> tuple[Marked, Versions]:
    """Where a key's newest version is rejected, an older one gets its turn."""
    chosen = versions.newest(arrival)
    while True:
        marked = cascade(arrival, _mark_rows(arrival, tests, chosen))
        older = versions.next_try(arrival, chosen, marked)
        if older is None:
            return marked, chosen
        chosen = older


def _mark_rows(arrival: Arrival, tests: Sequence[PlannedTest], chosen: Versions) -> Marked:
    load = arrival.load
    rows = chosen.tested(arrival.rows)
    current = without(rows.relation, chosen.passed_over)
    after = TableAfter(arrival, current)
    answers = functions.run(load, tests, after.landing)
    unmarked = rows._replace(relation=current, arrow=None) if chosen.passed_over else rows
    found = indirect.find([test for test in tests if test.is_indirect], after, unmarked)
    given = {test: each.outcome for test, each in found.items()}
    given |= {test: answer for test, answer in answers.items() if isinstance(answer, Outcome)}
    listed = {test: Listed(each.numbers, each.positions) for test, each in found.items() if each.numbers}
    listed |= {test: answer for test, answer in answers.items() if isinstance(answer, Listed)}
    searches = {
        test: chosen.adjust(test, [listed[test]] if test in listed else searches_on(test, after)) for test in tests
    }
    db = load.db.as_dbt
    return Marked(db, rows, mark(db, rows, searches), given, failed_before=chosen.blamed.keys())


def _counts(arrival: Arrival, marked: Marked, chosen: Versions, landing: int) -> decide.Counts:
    rejected = marked.rows.size - marked.accepted.size
    if quarantines(arrival.load):
        rejected += arrival.load.batch.malformed
    deleted = marked.accepted.size - landing
    return decide.Counts(landing, rejected, chosen.superseded_count, arrival.held_count, deleted)


def _brings_nothing_new(load: Loading, counts: decide.Counts) -> bool:
    if counts.landing or counts.deleted or not load.batch.rows:
        return False
    return load.job.is_replay or counts.superseded + counts.held == load.batch.rows


def _not_compared(load: Loading, outcomes: Mapping[PlannedTest, Outcome]) -> list[PlannedTest]:
    """The tests of keys that passed within a repeated batch, and could not look at the stored rows."""
    if not load.screens_again or not load.stored_types or load.replaces_table:
        return []
    passed = (test for test, outcome in outcomes.items() if outcome.status == "pass")
    return [test for test in passed if isinstance(test.rule, UniqueRule) and may_share_key(load, test.rule)]


def _with_quarantine(change: Change, arrival: Arrival, marked: Marked, chosen: Versions) -> Change:
    load = arrival.load
    result = change.result
    if result.status == "blocked":
        return change
    if result.status == "already_loaded":
        # Held rows were not tested, so nothing is known of them.
        count = 0 if arrival.held else repeats.replayable(load, rejects.set_aside(arrival, marked, chosen))
        return change._replace(result=replace(result, replayable=count))
    earlier = rejects.superseded_earlier(arrival, marked.accepted.relation)
    change = change._replace(result=replace(result, closed=earlier.size if earlier else 0))
    if not load.call.writes:
        return change
    return change._replace(rejects=rejects.change(arrival, marked, chosen, earlier))


def _unjudged(load: Loading, status: Status, reason: str) -> Change:
    contract = load.contract
    found = [checks.of_fault(contract, fault) for fault in load.batch.faults]
    for test in (*contract.key_tests, *contract.tests):
        found.append(checks.of_test(test, "skipped", found=reason))
    return Change(contract, load.batch, load.state, decide.result_of(load, status, found))
