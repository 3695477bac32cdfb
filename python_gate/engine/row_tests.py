"""Step 2: mark the rows that each row test blames, and judge the test by them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from python_gate import sql
from python_gate.database import Db, LocalDb
from python_gate.engine import sql_marks
from python_gate.engine.marks import Marks, Rows, Tally
from python_gate.engine.outcome import Outcome, Raised, errored, judged, raised_by, status_of, verdict_query
from python_gate.engine.plan import PlannedTest
from python_gate.engine.searches import Search
from python_gate.errors import SqlError
from python_gate.rules import MeasureRule, QueryRule, RowRule
from python_gate.sql import Relation


@dataclass(frozen=True)
class Marked:
    """Rows, with the verdicts of some row tests on them."""

    db: Db
    rows: Rows
    marks: Marks
    given: Mapping[PlannedTest, Outcome] = field(default_factory=dict)  # verdicts that no mark decides
    failed_before: Collection[PlannedTest] = ()  # tests that stay failed, whatever their thresholds say now
    tables: Mapping[Relation, Relation] = field(default_factory=dict)  # stand-ins, for counting the rows of a rate

    @cached_property
    def outcomes(self) -> dict[PlannedTest, Outcome]:
        outcomes = {}
        for test, tally in self.marks.tallies.items():
            outcome = errored(tally) if isinstance(tally, Raised) else self._judge(test, tally)
            if test in self.failed_before and not outcome.raised:
                outcome = outcome._replace(status="fail", failures=outcome.failures or outcome.failing_rows)
            if outcome.status == "fail" and outcome.failing_rows and test.quarantines and not test.judges_batch:
                outcome = outcome._replace(status="quarantine")
            outcomes[test] = outcome
        return outcomes

    @cached_property
    def quarantining(self) -> list[PlannedTest]:
        """The failed tests whose rows are rejected."""
        return [test for test, outcome in self.outcomes.items() if outcome.status == "quarantine"]

    @cached_property
    def rejected(self) -> Relation | None:
        """The numbers of the rejected rows."""
        return self.marks.numbers(self.quarantining)

    @cached_property
    def accepted(self) -> Rows:
        """The rows that would land."""
        size = self.rows.size - self.marks.count(self.quarantining)
        return self.rows.part(self.marks.rest(self.quarantining), size)

    def _judge(self, test: PlannedTest, tally: Tally) -> Outcome:
        if given := self.given.get(test):
            is_of_batch = not given.failing_rows and (given.status != "pass" or test not in self.failed_before)
            return (
                given if is_of_batch else given._replace(failing_rows=tally.failing_rows, first_rows=tally.first_rows)
            )
        rule = test.rule
        assert not isinstance(rule, MeasureRule | QueryRule)
        counts = True
        found = ""
        if isinstance(rule, RowRule) and rule.counts_when and tally.failing_rows:
            totals = f"select {tally.failing_rows} as dq_failing, count(*) as dq_rows"
            totals += f" from {self.rows.judged(test.applies(self.tables))}"
            [(counts, total)] = self.db.rows(f"select {rule.counts_when}, dq_rows from ({totals})")
            found = f"found {tally.failing_rows:,} of {total:,} rows bad"
        if test.test.has_default_thresholds:
            failures = tally.failures if counts else 0
            outcome = Outcome(status_of(test.test, failures > 0, failures > 0), failures)
        else:
            query = (
                f"select {rule.select} from {self.marks.failing(test)} {self.rows.alias} where {sql.literal(counts)}"
            )
            if rule.per:
                query += f" group by {', '.join(rule.per)}"
            try:
                outcome, _ = judged(self.db, test.test, query)
            except SqlError as error:
                return errored(raised_by(self.db, error, verdict_query(test.test, query)))
        return outcome._replace(failing_rows=tally.failing_rows, first_rows=tally.first_rows, found=found)


def mark(db: Db, rows: Rows, searches: Mapping[PlannedTest, Sequence[Search]]) -> Marks:
    if rows.arrow is None or not searches:
        return sql_marks.mark(db, rows, searches)
    from python_gate.engine import arrow_marks  # importing pyarrow would double the time of a small file's check

    return arrow_marks.mark(cast(LocalDb, db), rows, searches)
