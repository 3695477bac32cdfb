"""Whether later rows would fail a test if a batch were undone: they may refer to its rows, or take a value it freed."""

from __future__ import annotations

from python_gate import sql
from python_gate.batch import ROW, without
from python_gate.contract import Contract, Test
from python_gate.database import Db
from python_gate.engine.marks import Rows
from python_gate.engine.plan import PlannedTest, flag
from python_gate.engine.row_tests import mark
from python_gate.engine.searches import searches_of
from python_gate.errors import SqlError
from python_gate.rules import MODEL, BlamingRule, UniqueRule
from python_gate.sql import Relation


def broken_test(db: Db, contract: Contract, rows: Relation, returning: Relation | None, after: Relation) -> Test | None:
    """`rows` are the later ones, `returning` those that the undo brings back, and `after` is the table then."""
    for test in contract.tests:
        if not isinstance(test.rule, BlamingRule) or test.severity != "error" or test.tolerates_failures:
            continue
        may_clash = returning and isinstance(test.rule, UniqueRule)
        if not may_clash and contract.relation not in test.rule.reads.tables:
            continue
        try:
            if _fails_anew(db, contract, PlannedTest(test, test.rule, flag(0)), rows, returning, after):
                return test
        except SqlError:  # its model can't run on the stored rows, with or without the batch
            continue
    return None


def _fails_anew(
    db: Db, contract: Contract, test: PlannedTest, rows: Relation, returning: Relation | None, after: Relation
) -> bool:
    alias = contract.identifier
    for model in contract.models:
        if model.name == test.test.via:
            rows = sql.subquery(model.query.bind({MODEL: rows}) + "\n")
            returning = sql.subquery(model.query.bind({MODEL: returning}) + "\n") if returning else None
            alias = model.place[2]
    tested = Rows(*db.keep(f"select *, row_number() over () as {ROW} from {rows}"), db.dialect.name(alias))
    then = mark(db, tested, {test: searches_of(test, {contract.relation: after}, returning)}).numbers([test])
    if then is None:
        return False
    now = mark(db, tested, {test: searches_of(test, {})}).numbers([test])
    return bool(db.rows(f"select 1 from {without(then, now)} limit 1"))
