"""Step 3: a rejection changes the table as it will be, and so can fail more rows. Follow that until nothing changes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import replace
from typing import cast

from python_gate import sql
from python_gate.batch import ROW, without
from python_gate.engine import indirect
from python_gate.engine.arrival import Arrival
from python_gate.engine.loading import Loading
from python_gate.engine.marks import Rows
from python_gate.engine.outcome import Found, Outcome, Raised
from python_gate.engine.plan import PlannedTest
from python_gate.engine.row_tests import Marked
from python_gate.engine.searches import Finder, Orphaned, Repeated, Search, searches_of
from python_gate.engine.table_after import TableAfter, can_clash, table_before
from python_gate.result import BLOCKING
from python_gate.rules import QueryRule, ReferenceRule, UniqueRule
from python_gate.sql import Relation

_ROUNDS = 3  # after these, a chain of self-references is followed to its end at once


def after_rejections(arrival: Arrival, marked: Marked) -> TableAfter:
    rejected = marked.rejected if arrival.load.mode == "replace" else None
    return TableAfter(arrival, marked.accepted.relation, rejected)


def searches_on(test: PlannedTest, after: TableAfter) -> list[Search]:
    """A test's searches, against the table as it will be."""
    load = after.load
    if test.is_indirect or test.function:
        return []
    tables = after.tables() if load.contract.relation in test.rule.reads.tables else load.tables
    stored = after.staying_rivals(test.rule) if isinstance(test.rule, UniqueRule) else None
    return searches_of(test, tables, stored)


def cascade(arrival: Arrival, marked: Marked) -> Marked:
    load = arrival.load
    affected = [test for test in marked.marks.tallies if _feels_rejections(load, test) or _may_recover(marked, test)]
    for round_ in itertools.count(1):
        if not affected or not marked.quarantining:
            break
        more = [(test, found) for test in affected for found in _newly_failing(arrival, marked, test, round_)]
        retested = _retested(arrival, marked, [test for test in affected if test.is_indirect])
        more += [(test, found.numbers) for test, found in retested.items() if found.numbers]
        given = {**marked.given, **{test: found.outcome for test, found in retested.items()}}
        landing = marked.accepted.size
        marked = replace(marked, marks=marked.marks.also(more) if more else marked.marks, given=given)
        if marked.accepted.size >= landing and all(test.is_indirect for test, _ in more):
            break
        if marked.accepted.size > landing:  # a test's verdict is now on the whole batch, which is blocked
            break
    return marked


def _retested(arrival: Arrival, marked: Marked, tests: list[PlannedTest]) -> dict[PlannedTest, Found]:
    """The new verdicts on the rows that are left. One that has blamed rows stands, unless more rows fail."""
    retested = {}
    for test, found in indirect.find(tests, after_rejections(arrival, marked), marked.accepted).items():
        old = marked.outcomes[test]
        if not old.failing_rows or test.is_model:
            retested[test] = found
        elif old.status == "quarantine" and found.outcome.status in BLOCKING:
            retested[test] = found._replace(
                outcome=found.outcome._replace(failures=old.failures + found.outcome.failures)
            )
    return retested


def _may_recover(marked: Marked, test: PlannedTest) -> bool:
    """A model or a query may have raised on a row that another test rejects."""
    outcome = marked.outcomes[test] if test.is_indirect else Outcome()
    return outcome.status != "pass" and (test.is_model or not outcome.failing_rows)


def _feels_rejections(load: Loading, test: PlannedTest) -> bool:
    if isinstance(test.rule, QueryRule):
        return not test.rule.row_by_row
    if load.contract.relation in test.rule.reads.tables:
        return True
    # Under `merge` and `replace`, a rejected row's stored version stays, and may hold a value that is unique.
    keeps_versions = (load.mode != "append" or bool(load.groups)) and bool(load.stored_types)
    return keeps_versions and isinstance(test.rule, UniqueRule) and can_clash(load, test.rule)


def _newly_failing(arrival: Arrival, marked: Marked, test: PlannedTest, round_: int) -> list[Relation | Raised]:
    if marked.outcomes[test].raised:
        return []
    db = marked.db
    finder = Finder(db, marked.accepted)
    more: list[Relation | Raised] = []
    for search in searches_on(test, after_rejections(arrival, marked)):
        if isinstance(search, Repeated) and not test.rule.reads.tables:  # fewer rows have no more copies
            continue
        found = finder.find(search)
        if isinstance(found, Raised):
            return [found]
        new = found and db.keep(f"select {ROW} from {without(found, marked.marks.numbers([test]))}").if_any
        if not new:
            continue
        more.append(new)
        is_long_chain = round_ >= _ROUNDS and isinstance(search, Orphaned) and test in marked.quarantining
        if is_long_chain and not db.is_distributed:
            more.append(_descendants(arrival.load, test, cast(Orphaned, search), marked.accepted, new))
    return more


def _descendants(load: Loading, test: PlannedTest, search: Orphaned, rows: Rows, orphans: Relation) -> Relation:
    """Every row below the orphans, through parents that no other row and no stored row can stand in for."""
    assert isinstance(test.rule, ReferenceRule)
    db = load.db
    value = f"{test.rule.parent} as _dq_child"
    parents = (
        f"select {value}, min({ROW}) as _dq_above from {rows.relation} {rows.alias} group by 1 having count(*) = 1"
    )
    if stored := table_before(load):
        is_stored = sql.has_match(["_dq_child"], f"{stored} {rows.alias}", [test.rule.parent])
        parents = f"select * from ({parents}) where not {is_stored}"
    below = defaultdict(list)
    for parent, child in db.rows(
        f"select _dq_above, {ROW} from {search.children(rows)} join ({parents}) using (_dq_child)"
    ):
        below[parent].append(child)
    lost = [number for (number,) in db.rows(f"select {ROW} from {orphans}")]
    for number in lost:
        lost.extend(below.pop(number, ()))
    return db.row_numbers(lost)
