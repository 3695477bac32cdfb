"""A test that reads a table of this call can fail a stored row: a batch may take that row's parent away."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from python_gate import sql
from python_gate.batch import ROW, without
from python_gate.engine import dbts_view
from python_gate.engine.marks import Rows
from python_gate.engine.outcome import Outcome, can_plan, status_of
from python_gate.engine.plan import PlannedTest
from python_gate.engine.row_tests import mark
from python_gate.engine.searches import searches_of
from python_gate.engine.table_after import TableAfter
from python_gate.errors import SqlError
from python_gate.result import plural
from python_gate.rules import MODEL, QueryRule, ReferenceRule
from python_gate.sql import Relation


def newly_failing(tests: Iterable[PlannedTest], after: TableAfter) -> dict[PlannedTest, Outcome]:
    """The verdicts of the tests that fail stored rows which passed before. No row of the batch can be blamed."""
    outcomes = {}
    for test in tests:
        if count := _may_fail(test, after) and _count(test, after):
            found = f"with this batch, {plural(count, 'stored row')} that passed would fail"
            outcomes[test] = Outcome(status_of(test.test, warns=True, errs=True), count, found=found)
    return outcomes


def _may_fail(test: PlannedTest, after: TableAfter) -> bool:
    """A compiled test has judged the whole table already. An append takes no parent away."""
    load = after.load
    if isinstance(test.rule, QueryRule) or test.test.tolerates_failures:
        return False
    if shrinking := load.shrinking.intersection(test.rule.reads.tables):  # a model may not have been built yet
        return all(can_plan(load.db.as_dbt, f"select * from {table}") for table in shrinking)
    only_adds = load.mode == "append" and not load.groups
    reads_itself = load.contract.relation in test.rule.reads.tables
    return reads_itself and not (only_adds and isinstance(test.rule, ReferenceRule))


def _count(test: PlannedTest, after: TableAfter) -> int:
    load = after.load
    db = load.db.as_dbt
    staying = dbts_view.of_stored(load, after.leaving())
    if staying is None:
        return 0
    alias = load.contract.identifier
    for model in load.contract.models:
        if model.name == test.test.via:
            staying = sql.subquery(model.query.bind({MODEL: staying}) + "\n")
            alias = model.place[2]
    plain = replace(test, misfits=(), is_indirect=False)
    needed = "*"
    if isinstance(test.rule, ReferenceRule) and not test.test.via and not test.rule.reads.any_column:
        needed = load.dialect.names(load.columns[lower].name for lower in test.columns)
    try:
        rows = Rows(
            *db.keep(f"select {needed}, row_number() over () as {ROW} from {staying}"), load.dialect.name(alias)
        )
    except SqlError:  # the stored rows break the model already
        return 0

    def failing(tables: dict[Relation, Relation]) -> Relation | None:
        return mark(db, rows, {plain: searches_of(plain, tables)}).numbers([plain])

    now = failing(dbts_view.stand_ins(load, dbts_view.of_table(after)))
    if now is None:
        return 0
    before = failing({load.contract.relation: load.stored})
    return int(db.rows(f"select count(*) from {without(now, before)}")[0][0])
