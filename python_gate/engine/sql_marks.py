"""Marks in SQL. One scan copies the rows that fail any test, with a flag for each; all else derives from that copy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from python_gate import sql
from python_gate.batch import ROW, either, without
from python_gate.database import Db
from python_gate.engine.marks import Record, Rows, Tally, records_of
from python_gate.engine.outcome import SAMPLE, Raised
from python_gate.engine.plan import PlannedTest
from python_gate.engine.searches import Finder, Search
from python_gate.errors import SqlError
from python_gate.rules import MeasureRule
from python_gate.sql import Predicate, Relation


class _Blame(NamedTuple):
    """How the scan knows one test's bad rows."""

    predicates: tuple[Predicate, ...] = ()
    numbers: Relation | None = None
    raised: Raised | None = None

    def plus(self, found: Relation | Raised | None) -> _Blame:
        if self.raised or found is None:
            return self
        if isinstance(found, Raised):
            return _Blame(raised=found)
        return self._replace(numbers=either(self.numbers, found))

    def flag(self) -> Predicate | None:
        parts: list[str] = [*self.predicates]
        if self.numbers:
            parts.append(f"{ROW} in (select {ROW} from {self.numbers})")
        return sql.any_of(parts) if parts else None


@dataclass(frozen=True)
class SqlMarks:
    db: Db
    rows: Rows
    blames: Mapping[PlannedTest, _Blame]
    copy: Relation  # of the rows that any test blames
    tallies: Mapping[PlannedTest, Tally | Raised]

    def also(self, more: Sequence[tuple[PlannedTest, Relation | Raised]]) -> SqlMarks:
        blames = dict(self.blames)
        for test, found in more:
            blames[test] = blames[test].plus(found)
        return _scan(self.db, self.rows, blames)

    def count(self, tests: Sequence[PlannedTest]) -> int:
        numbers = self.numbers(tests)
        return int(self.db.rows(f"select count(*) from {numbers}")[0][0]) if numbers else 0

    def numbers(self, tests: Sequence[PlannedTest]) -> Relation | None:
        blaming = [test for test in tests if self._blames_any(test)]
        return sql.subquery(f"select {ROW} from {self.flagged(blaming)}") if blaming else None

    def positions(self, tests: Sequence[PlannedTest]) -> list[int] | None:
        tallies = [tally for test in tests if isinstance(tally := self.tallies[test], Tally)]
        if any(tally.failing_rows > len(tally.first_rows) for tally in tallies):
            return None
        return sorted({number - 1 for tally in tallies for number in tally.first_rows})

    def flagged(self, tests: Sequence[PlannedTest]) -> Relation:
        return sql.where(self.copy, sql.any_of(test.flag for test in tests))

    def rest(self, tests: Sequence[PlannedTest]) -> Relation:
        return without(self.rows.relation, self.numbers(tests))

    def failing(self, test: PlannedTest) -> Relation:
        return sql.where(self.copy, test.flag if self._blames_any(test) else sql.FALSE)

    def records(self, numbers: Sequence[int], columns: Sequence[str], place: str) -> dict[int, Record]:
        return records_of(self.db, self.copy, numbers, columns, place)

    def _blames_any(self, test: PlannedTest) -> bool:
        tally = self.tallies[test]
        return isinstance(tally, Tally) and tally.failing_rows > 0


def mark(db: Db, rows: Rows, searches: Mapping[PlannedTest, Sequence[Search]]) -> SqlMarks:
    finder = Finder(db, rows)

    def blame(own: Sequence[Search], shares_scan: bool) -> _Blame:
        found = _Blame()
        for search in own:
            if found.raised:
                break
            if shares_scan and (predicate := search.in_shared_scan(db, rows)):
                found = found._replace(predicates=(*found.predicates, predicate))
            else:
                found = found.plus(finder.find(search))
        return found

    try:
        return _scan(db, rows, {test: blame(own, shares_scan=True) for test, own in searches.items()})
    except SqlError:  # each test runs alone, to find which one raised
        return _scan(db, rows, {test: blame(own, shares_scan=False) for test, own in searches.items()})


def _scan(db: Db, rows: Rows, blames: Mapping[PlannedTest, _Blame]) -> SqlMarks:
    tallies: dict[PlannedTest, Tally | Raised] = {test: blame.raised or Tally() for test, blame in blames.items()}
    flags = {test: flag for test, blame in blames.items() if (flag := blame.flag())}
    if not flags:
        return SqlMarks(db, rows, blames, rows.relation, tallies)
    items = ", ".join(f"{flag} as {test.flag}" for test, flag in flags.items())
    marked = f"select *, {items} from {rows.relation} {rows.alias}"
    copy = db.keep(f"select * from ({marked}) where {' or '.join(test.flag for test in flags)}")
    if copy.size:
        tallies |= _tallies(db, f"{copy.relation} {rows.alias}", list(flags))
    return SqlMarks(db, rows, blames, copy.relation, tallies)


def _tallies(db: Db, copy: str, tests: Sequence[PlannedTest]) -> dict[PlannedTest, Tally]:
    values = []
    for test in tests:
        assert not isinstance(test.rule, MeasureRule)
        failing_rows = f"count(case when {test.flag} then 1 end)"
        failures = failing_rows
        if test.rule.per and not test.is_indirect:
            failures = f"count(distinct case when {test.flag} then {db.dialect.together(test.rule.per)} end)"
        values += [failing_rows, failures, db.dialect.lowest(ROW, Predicate(test.flag), SAMPLE)]
    counts = iter(db.rows(f"select {', '.join(values)} from {copy}")[0])
    return {test: Tally(next(counts), next(counts), tuple(next(counts) or ())) for test in tests}
