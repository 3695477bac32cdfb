"""Step 4: run the tests that judge rows together: freshness, rates, counts, aggregates and changes."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from python_gate import sql
from python_gate.contract import Sensitive
from python_gate.database import Db
from python_gate.engine.examples import Labels, illustrated, shown
from python_gate.engine.marks import Rows
from python_gate.engine.outcome import EXAMPLES, SAMPLE, Outcome, errored, judged, raised_by, verdict_query
from python_gate.engine.plan import PlannedTest
from python_gate.engine.row_tests import Marked, mark
from python_gate.engine.searches import searches_of
from python_gate.engine.table_after import TableAfter, table_before
from python_gate.errors import SqlError
from python_gate.rules import MODEL, MeasureRule
from python_gate.sql import Relation


class Measuring(NamedTuple):
    """What every measure of one table needs."""

    db: Db
    clock: dt.datetime
    sensitive: Sensitive
    tables: Mapping[Relation, Relation] = {}  # stand-ins for those that a test names

    def outcome(self, test: PlannedTest, rows: Rows, before: Rows | None = None) -> Outcome:
        """Judge the rows. Failures that the rows `before` have as well are old faults, and don't count."""
        rule = test.rule
        assert isinstance(rule, MeasureRule)
        db = self.db
        query = self._query(test, rule, rows)
        try:
            if test.test.has_default_thresholds and not db.rows(f"select 1 from ({query}) limit 1"):
                return Outcome()  # the usual case, and much quicker to plan
            outcome, failures = judged(db, test.test, query, rule.rows, rule.found)
            if failures and before and db.rows(f"select 1 from {before.relation} limit 1"):
                query = f"select * from ({query}) except all select * from ({self._query(test, rule, before)})"
                outcome, failures = judged(db, test.test, query, rule.rows, rule.found)
            if not failures or not test.may_show_values(self.sensitive):
                return outcome
            return sampled(db, query, outcome)
        except SqlError as error:
            return errored(raised_by(db, error, verdict_query(test.test, query)))

    def _query(self, test: PlannedTest, rule: MeasureRule, rows: Rows) -> str:
        return rule.query.bind(
            {**self.tables, MODEL: rows.judged(test.applies(self.tables))}, repr(self.clock.timestamp())
        )


def sampled(db: Db, failures: str, outcome: Outcome) -> Outcome:
    """With a few rows of the query of failures."""
    sample = tuple(db.records(db.dialect.in_order(sql.subquery(failures)) + f" limit {SAMPLE}"))
    return outcome._replace(sample=sample, examples=tuple(map(shown, sample[:EXAMPLES])))


def measure_batch(
    tests: Sequence[PlannedTest], landing: Rows, after: TableAfter, labels: Labels
) -> dict[PlannedTest, Outcome]:
    """Judge the rows that would land or, for a test of the whole table, the table as it will be."""
    if not tests:
        return {}
    load = after.load
    db = load.db.as_dbt
    measuring = Measuring(db, load.call.clock, labels.sensitive, after.tables())
    whole_table = landing._replace(relation=measuring.tables[load.contract.relation], arrow=None)
    stored = table_before(load)
    before = whole_table._replace(relation=stored) if stored else None
    has_no_values = not load.batch.rows or (after.arrival.deletions is not None and not landing.size)
    outcomes = {}
    rates = {}
    for test in tests:
        if not isinstance(test.rule, MeasureRule):
            rates[test] = searches_of(test, measuring.tables)
        elif test.rule.whole_table:
            outcomes[test] = measuring.outcome(test, whole_table, before)
        elif test.test.kind == "freshness" and has_no_values:  # a poll that found nothing new
            outcomes[test] = measuring.outcome(test, whole_table)
        else:
            outcomes[test] = measuring.outcome(test, landing)
    return outcomes | illustrated(Marked(db, landing, mark(db, landing, rates), tables=measuring.tables), labels)
