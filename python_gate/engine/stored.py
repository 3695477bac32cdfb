"""Judge a table where it is stored, as `dbt test` would: plan, mark, measure and explain."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from python_gate import sql
from python_gate.batch import ROW
from python_gate.contract import Contract, Test
from python_gate.database import Db, Kept
from python_gate.engine.examples import Label, Labels, illustrated
from python_gate.engine.explain import check_of
from python_gate.engine.marks import Rows
from python_gate.engine.measure import Measuring, sampled
from python_gate.engine.outcome import Raised, can_plan, errored, judged
from python_gate.engine.plan import PlannedTest, flag
from python_gate.engine.row_tests import Marked, mark
from python_gate.engine.searches import searches_of
from python_gate.errors import SqlError
from python_gate.result import Check
from python_gate.rules import MODEL, MeasureRule, QueryRule


def run_tests(
    db: Db, contract: Contract, tests: Sequence[Test], columns: Sequence[str], clock: dt.datetime
) -> dict[str, Check]:
    """The checks by unique id. A test that is left out has to go to real dbt."""
    compiled = {
        test.unique_id: _by_query(db, contract, test, clock) for test in tests if isinstance(test.rule, QueryRule)
    }
    tests = [test for test in tests if test.rule and test.unique_id not in compiled]
    if not tests or not columns:
        return compiled
    named = {name.lower(): Label(name, name) for name in columns}
    key = [column.lower() for column in contract.settings.key if column.lower() in named]
    labels = Labels(named, contract.sensitive, key)
    try:
        rows = Rows(*_numbered(db, contract, has_own_rowid="rowid" in named), db.dialect.name(contract.identifier))
    except SqlError:
        return compiled
    planned = [
        PlannedTest(test, test.rule, flag(position), test.rule.reads.among(named))
        for position, test in enumerate(tests)
        if test.rule
    ]
    searches = {test: searches_of(test, {}) for test in planned if not isinstance(test.rule, MeasureRule)}
    outcomes = illustrated(Marked(db, rows, mark(db, rows, searches)), labels)
    measuring = Measuring(db, clock, labels.sensitive)
    outcomes |= {test: measuring.outcome(test, rows) for test in planned if test not in searches}
    return compiled | {test.test.unique_id: check_of(test, outcomes[test], labels.sensitive) for test in planned}


def _by_query(db: Db, contract: Contract, test: Test, clock: dt.datetime) -> Check:
    """dbt's own SQL, on the tables as they are."""
    rule = test.rule
    assert isinstance(rule, QueryRule)
    planned = PlannedTest(test, rule, flag(0))
    query = rule.query.bind({MODEL: contract.relation}, repr(clock.timestamp())) + "\n"
    try:
        outcome, _ = judged(db, test, query)
        if outcome.status != "pass" and planned.may_show_values(contract.sensitive):
            outcome = sampled(db, query, outcome)
    except SqlError as error:
        outcome = errored(Raised(str(error)))
    return check_of(planned, outcome, contract.sensitive)


def _numbered(db: Db, contract: Contract, has_own_rowid: bool) -> Kept:
    """A table has row ids. A view is computed once, for all of its tests."""
    query = f"select *, rowid as {ROW} from {contract.relation}"
    if not has_own_rowid and can_plan(db, query):
        return Kept(sql.subquery(query), db.rows(f"select count(*) from {contract.relation}")[0][0])
    return db.keep(f"select *, row_number() over () as {ROW} from {contract.relation}")
