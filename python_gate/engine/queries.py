"""Judge a test by the SQL that dbt compiled, on the table as it will be."""

from __future__ import annotations

from typing import NamedTuple

from python_gate import sql
from python_gate.batch import ROW, either, without
from python_gate.engine import dbts_view
from python_gate.engine.measure import sampled
from python_gate.engine.outcome import OLD_FAULT, Found, Outcome, Raised, errored, judged, raised_by, verdict_query
from python_gate.engine.plan import PlannedTest
from python_gate.engine.table_after import TableAfter
from python_gate.errors import SqlError
from python_gate.rules import MODEL, ROWS, QueryRule, Template
from python_gate.sql import Relation

_SEVERITY = {"pass": 0, "warn": 1, "fail": 2}


def find(test: PlannedTest, after: TableAfter) -> Found:
    assert isinstance(test.rule, QueryRule)
    return _Query(test, test.rule, after.typed()).find()


class _Query(NamedTuple):
    test: PlannedTest
    rule: QueryRule
    after: TableAfter

    def find(self) -> Found:
        """The verdict is that of the untouched SQL. A trace only says which rows to try without."""
        db = self.after.load.db.as_dbt
        query = self._on_table(self.after)
        try:
            outcome = self._verdict(query)
            if outcome.status == "pass":
                return Found(outcome)
            if blamed := self._proved_trace(outcome):
                return blamed
            if self._is_old(query, outcome):
                return Found(outcome._replace(status="warn", found=OLD_FAULT))
            may_show = self.test.may_show_values(self.after.load.contract.sensitive)
            return Found(sampled(db, query, outcome) if may_show else outcome)
        except SqlError as error:
            raised = raised_by(db, error, verdict_query(self.test.test, query))
            return Found(Outcome("warn", found=OLD_FAULT) if self._raises_already(raised) else errored(raised))

    def _verdict(self, query: str) -> Outcome:
        return judged(self.after.load.db.as_dbt, self.test.test, query, found=self.rule.found)[0]

    def _bound(self, template: Template, table: Relation) -> str:
        load = self.after.load
        return (
            template.bind({**dbts_view.stand_ins(load, table), MODEL: table}, repr(load.call.clock.timestamp())) + "\n"
        )

    def _on_table(self, after: TableAfter) -> str:
        table = dbts_view.of_batch(after.load, after.landing) if self.rule.row_by_row else dbts_view.of_table(after)
        return self._bound(self.rule.query, table)

    def _proved_trace(self, outcome: Outcome) -> Found | None:
        """The traced rows are to blame if the table is better without them."""
        if self.rule.trace is None or self.test.test.kind == "freshness":
            return None
        after = self.after
        db = after.load.db.as_dbt
        own, none = (f"cast({number} as {db.dialect.text_type}) as {ROWS}" for number in (ROW, "null"))
        if self.rule.row_by_row:
            table = dbts_view.of_batch(after.load, after.landing, own)
        else:
            table = dbts_view.of_table(after, own, none)
        numbers = f"select {db.dialect.split(ROWS)} as number from ({self._bound(self.rule.trace, table)})"
        try:
            blamed = db.keep(f"select distinct cast(number as bigint) as {ROW} from ({numbers})")
            if not blamed.size:
                return None
            rejected = either(after.rejected, blamed.relation)
            cured = TableAfter(after.arrival, without(after.accepted, blamed.relation), rejected)
            if not self.rule.row_by_row and not db.rows(f"select 1 from {dbts_view.of_table(cured)} limit 1"):
                return None  # an empty table passes most tests, which proves nothing
            query = self._on_table(cured)
            rest = self._verdict(query)
            is_cured = _SEVERITY[rest.status] < _SEVERITY[outcome.status] or self._is_old(query, rest)
        except SqlError:
            return None
        return Found(outcome._replace(failing_rows=blamed.size), blamed.relation) if is_cured else None

    def _before(self) -> str | None:
        """The query of the stored table, if its faults can be old. Stale data never is."""
        if self.rule.row_by_row or self.test.test.kind == "freshness":
            return None
        load = self.after.load
        if self.test.test.asks_columns and dbts_view.columns(load).keys() != load.stored_types.keys():
            return None  # the SQL was written for columns that the stored table doesn't have
        table = dbts_view.before(load)
        return self._bound(self.rule.query, table) if table else None

    def _is_old(self, query: str, outcome: Outcome) -> bool:
        before = self._before()
        if before is None:
            return False
        db = self.after.load.db.as_dbt
        old = self._verdict(before)
        if old.status != outcome.status or old.failures < outcome.failures:
            return False
        # One verdict on the whole table stays the same fault, though the numbers in it move.
        if self.rule.trace is None and db.rows(f"select count(*) from ({query})") == [(1,)]:
            return True
        return not db.rows(
            f"select 1 from {sql.subquery(f'select * from ({query}) except all select * from ({before})')} limit 1"
        )

    def _raises_already(self, raised: Raised) -> bool:
        """Whether the stored rows raise the error, and the batch alone is fine."""
        before = None if raised.on_any_data else self._before()
        if before is None:
            return False
        try:
            alone = self._verdict(self._bound(self.rule.query, dbts_view.of_batch(self.after.load, self.after.landing)))
        except SqlError:
            return False
        try:
            self._verdict(before)
        except SqlError:
            return alone.status != "fail"
        return False
