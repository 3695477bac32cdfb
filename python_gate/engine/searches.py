"""The ways in which SQL finds bad rows. A rule comes to one or more of them.

Each has a query of its own, which gives the rows' numbers. Some also have a predicate for the scan that tests share.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from python_gate import sql
from python_gate.batch import ROW
from python_gate.database import Db
from python_gate.engine.marks import Rows
from python_gate.engine.outcome import SAMPLE, Raised, can_plan
from python_gate.engine.plan import PlannedTest
from python_gate.errors import SqlError
from python_gate.rules import ReferenceRule, RowRule, Template, UniqueRule
from python_gate.sql import Predicate, Relation


class Failing(NamedTuple):
    """The rows for which a predicate holds."""

    applies: Predicate
    predicate: Predicate
    has_window: bool = False
    has_subquery: bool = False

    def query(self, db: Db, rows: Rows) -> str | None:
        marked = f"select {ROW}, ({self.predicate}) as _dq_fails from {rows.judged(self.applies)} {rows.alias}"
        return f"select {ROW} from ({marked}) where _dq_fails"

    def in_shared_scan(self, db: Db, rows: Rows) -> Predicate | None:
        if self.has_window and self.applies != sql.TRUE:  # the window must see only the rows that the test judges
            return None
        if (self.has_window or self.has_subquery) and not db.dialect.scans_once:  # these plan best alone
            return None
        return _guarded(self.applies, self.predicate)


class Repeated(NamedTuple):
    """Every copy of a key that the rows have more than once."""

    applies: Predicate
    key: tuple[str, ...]
    among: Predicate

    def query(self, db: Db, rows: Rows) -> str | None:
        suspects = db.suspects(f"{rows.relation} {rows.alias}", rows.size, self.key)
        if suspects is None:
            return None
        copies = f"count(*) over (partition by {', '.join(self.key)}) as _dq_copies"
        judged = f"{rows.judged(self.applies)} {rows.alias} where {sql.all_of([suspects, self.among])}"
        return f"select {ROW} from (select {ROW}, {copies} from {judged}) where _dq_copies > 1"

    def in_shared_scan(self, db: Db, rows: Rows) -> Predicate | None:
        if not db.dialect.scans_once:
            return None
        judged = _guarded(self.applies, self.among)
        return Predicate(f"{judged} and count(*) over (partition by {judged}, {', '.join(self.key)}) > 1")


class Taken(NamedTuple):
    """The rows whose key a stored row has."""

    applies: Predicate
    key: tuple[str, ...]
    among: Predicate
    stored: Relation
    stored_applies: Predicate

    def query(self, db: Db, rows: Rows) -> str | None:
        mine = f"select {ROW}, {self._key_items()} from {rows.judged(self.applies)} {rows.alias} where {self.among}"
        parts = [f"_dq_k{at}" for at in range(len(self.key))]

        def taken(operator: str, among: Predicate) -> str:
            equal = " and ".join(f"b.{part} {operator} s.{part}" for part in parts)
            has_rival = f"exists (select 1 from {sql.where(self._stored_keys(rows), among)} s where {equal})"
            return f"select {ROW} from ({mine}) b where {among} and {has_rival}"

        if db.dialect.joins_nulls:
            return taken("is not distinct from", sql.TRUE)
        has_null = sql.any_of(f"{part} is null" for part in parts)
        return f"{taken('=', sql.TRUE)} union all {taken('is not distinct from', has_null)}"

    def in_shared_scan(self, db: Db, rows: Rows) -> Predicate | None:
        if not db.dialect.scans_once:
            return None
        equal = " and ".join(f"_dq_k{at} is not distinct from ({part})" for at, part in enumerate(self.key))
        return _guarded(
            self.applies, f"{self.among} and exists (select 1 from {self._stored_keys(rows)} where {equal})"
        )

    def _key_items(self) -> str:
        return ", ".join(f"{part} as _dq_k{at}" for at, part in enumerate(self.key))

    def _stored_keys(self, rows: Rows) -> Relation:
        judged = sql.all_of([self.stored_applies, self.among])
        return sql.subquery(f"select {self._key_items()} from {self.stored} {rows.alias} where {judged}")


class Orphaned(NamedTuple):
    """The rows whose value no parent has."""

    applies: Predicate
    child: str
    among: Predicate
    parents: Relation  # has the column dq_parent

    def query(self, db: Db, rows: Rows) -> str | None:
        has_parent = f"exists (select 1 from {self.parents} where dq_parent = _dq_child)"
        return f"select {ROW} from {self.children(rows)} where not {has_parent}"

    def in_shared_scan(self, db: Db, rows: Rows) -> Predicate | None:
        # Inside the scan, a misspelt field of the parents could name a column of the batch.
        if not db.dialect.scans_once or not can_plan(db, f"select * from {self.parents}"):
            return None
        has_parent = f"exists (select 1 from {self.parents} where dq_parent = {self.child})"
        return _guarded(self.applies, f"{self.among} and not {has_parent}")

    def children(self, rows: Rows) -> Relation:
        judged = f"{rows.judged(self.applies)} {rows.alias} where {self.among}"
        return sql.subquery(f"select {ROW}, {self.child} as _dq_child from {judged}")


class Listed(NamedTuple):
    """Rows that are known to be bad."""

    numbers: Relation
    positions: Any = None  # the numbers less one, rising, if they are at hand without a query

    def in_shared_scan(self, db: Db, rows: Rows) -> Predicate | None:
        """A few numbers are quicker to plan as a list than as a join."""
        if self.positions is None or not 0 < len(self.positions) <= SAMPLE:
            return None
        return Predicate(f"{ROW} in ({', '.join(str(at + 1) for at in self.positions)})")


Search = Failing | Repeated | Taken | Orphaned | Listed


def searches_of(test: PlannedTest, tables: Mapping[Relation, Relation], stored: Relation | None = None) -> list[Search]:
    """`tables` stand in for those that the test names. `stored` are the rows whose keys are taken."""
    rule = test.rule
    applies = test.applies(tables)

    def bound(template: Template | None) -> Predicate:
        return sql.all_of([template.bind(tables)]) if template else sql.TRUE

    searches: list[Search] = []
    if isinstance(rule, ReferenceRule):
        searches.append(Orphaned(applies, rule.child, bound(rule.among), sql.subquery(rule.parents.bind(tables))))
    if isinstance(rule, UniqueRule):
        searches.append(Repeated(applies, rule.key, bound(rule.among)))
        if stored:
            searches.append(Taken(applies, rule.key, bound(rule.among), stored, test.filter(tables)))
    if isinstance(rule, RowRule | UniqueRule) and rule.fails:
        searches.append(Failing(applies, bound(rule.fails), rule.reads.has_window, rule.reads.has_subquery))
    return searches


class Finder:
    """Runs searches as queries of their own. One that two tests have in common runs once."""

    def __init__(self, db: Db, rows: Rows) -> None:
        self._db = db
        self._rows = rows
        self._found: dict[Search, Relation | Raised | None] = {}

    def find(self, search: Search) -> Relation | Raised | None:
        """The numbers of the bad rows, if there are any."""
        if isinstance(search, Listed):
            return search.numbers
        if search not in self._found:
            query = search.query(self._db, self._rows)
            try:
                self._found[search] = self._db.keep(query).if_any if query else None
            except SqlError as error:
                self._found[search] = self._diagnosed(search, str(query), error)
        return self._found[search]

    def _diagnosed(self, search: Search, query: str, error: SqlError) -> Raised:
        db = self._db
        if not can_plan(db, query):
            return Raised(str(error), on_any_data=True, is_foreign=error.is_foreign)
        if isinstance(search, Failing) and not search.has_window and not search.has_subquery:
            # Some faults of a test, such as a bad pattern, show only when it runs, and then on any row.
            no_rows = f"(select * from {self._rows.relation} limit 0)"
            try:
                nulls = db.keep(f"select r.* from (select 1) left join {no_rows} r on true")
                db.rows(str(search.query(db, self._rows._replace(relation=nulls.relation))))
            except SqlError as on_nulls:
                return Raised(str(on_nulls), on_any_data=True)
        return Raised(str(error))


def _guarded(applies: Predicate, predicate: str) -> Predicate:
    """The predicate, evaluated only for the rows that the test judges."""
    return Predicate(predicate if applies == sql.TRUE else f"case when {applies} then {predicate} else false end")
