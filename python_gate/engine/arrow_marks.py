"""Marks for a batch that lies in Arrow's memory: each test gives the positions of its rows, and nothing is copied."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from python_gate import sql
from python_gate.batch import MALFORMED, PLACE_BY_NUMBER, ROW, only
from python_gate.database import LocalDb
from python_gate.engine import kernels
from python_gate.engine.arrow_searches import NO_POSITIONS, ArrowFinder, Picked, Positions, positions_of
from python_gate.engine.kernels import Unsupported
from python_gate.engine.marks import Record, Rows, Tally, records_of
from python_gate.engine.outcome import SAMPLE, Raised
from python_gate.engine.plan import PlannedTest
from python_gate.engine.searches import Search
from python_gate.rules import MeasureRule
from python_gate.sql import Relation


@dataclass(frozen=True)
class ArrowMarks:
    db: LocalDb
    rows: Rows
    table: kernels.Table
    found: Mapping[PlannedTest, Positions | Raised]

    @cached_property
    def tallies(self) -> Mapping[PlannedTest, Tally | Raised]:
        return {test: at if isinstance(at, Raised) else self._tally(test, at) for test, at in self.found.items()}

    def also(self, more: Sequence[tuple[PlannedTest, Relation | Raised]]) -> ArrowMarks:
        found = dict(self.found)
        for test, numbers in more:
            found[test] = _joined([found[test], positions_of(self.db, numbers)])
        return replace(self, found=found)

    def count(self, tests: Sequence[PlannedTest]) -> int:
        return len(self.positions(tests))

    def numbers(self, tests: Sequence[PlannedTest]) -> Relation | None:
        at = self.positions(tests)
        return self.db.row_numbers(at + 1) if len(at) else None

    def flagged(self, tests: Sequence[PlannedTest]) -> Relation:
        at = self.positions(tests)
        picked = Picked(self.table.arrays, at)
        columns = {name: picked[name] for name in self.table.arrays}
        flags = {test.flag: np.isin(at, self.positions([test]), assume_unique=True) for test in tests}
        return self.db.register(pa.table(columns | flags))

    def rest(self, tests: Sequence[PlannedTest]) -> Relation:
        """A flag beside the columns costs DuckDB far less than a join with the numbers."""
        at = self.positions(tests)
        if not len(at):
            return self.rows.relation
        stays = np.ones(len(self.rows.arrow), bool)
        if MALFORMED in self.table.arrays:
            stays &= self.table.arrays[MALFORMED].is_null().to_numpy()
        stays[at] = False
        flagged = self.db.register(self.rows.arrow.append_column("_dq_stays", pa.array(stays)))
        return sql.subquery(f"select {', '.join(['*', *self.rows.padding])} from {flagged} where _dq_stays")

    def failing(self, test: PlannedTest) -> Relation:
        numbers = self.numbers([test])
        return only(self.rows.relation, numbers) if numbers else sql.where(self.rows.relation, sql.FALSE)

    def records(self, numbers: Sequence[int], columns: Sequence[str], place: str) -> dict[int, Record]:
        picked = Picked(self.table.arrays, np.array(numbers) - 1)
        if place == PLACE_BY_NUMBER:
            try:
                texts = [pc.cast(picked[name], pa.string()).to_pylist() for name in columns]
            except (KeyError, pa.ArrowException):  # the batch lacks the column, or Arrow has no text for its type
                pass
            else:
                return {number: Record(f"row {number}", own) for number, *own in zip(numbers, *texts, strict=True)}
        if not self.table.arrays.keys() >= set(columns):
            return records_of(self.db, self.rows.relation, numbers, columns, place)
        needed = [name for name in self.table.arrays if name == ROW or name in columns or name in place]
        few = self.db.register(pa.table({name: picked[name] for name in needed}))
        return records_of(self.db, few, numbers, columns, place)

    def positions(self, tests: Sequence[PlannedTest]) -> Positions:
        return _union([at for test in tests if not isinstance(at := self.found[test], Raised)])

    def _tally(self, test: PlannedTest, at: Positions) -> Tally:
        assert not isinstance(test.rule, MeasureRule)
        failures = len(at)
        if test.rule.per and not test.is_indirect and len(at) > 1:
            try:
                picked = Picked(self.table.columns, at)
                values = [picked[name] for name in self.table.exact_columns(test.rule.per)]
                failures = int(kernels.groups(values).max()) + 1
            except Unsupported:
                distinct = f"count(distinct {self.db.dialect.together(test.rule.per)})"
                failures = int(self.db.rows(f"select {distinct} from {self.failing(test)} {self.rows.alias}")[0][0])
        return Tally(len(at), failures, tuple((at[:SAMPLE] + 1).tolist()))


def mark(db: LocalDb, rows: Rows, searches: Mapping[PlannedTest, Sequence[Search]]) -> ArrowMarks:
    table = kernels.Table(db, rows.arrow)
    with ArrowFinder(db, rows, table) as finder:
        started = {test: [finder.start(search) for search in own] for test, own in searches.items()}
        found = {
            test: _joined([finish() for finishers in own for finish in finishers]) for test, own in started.items()
        }
    return ArrowMarks(db, rows, table, found)


def _joined(parts: Sequence[Positions | Raised]) -> Positions | Raised:
    return next((part for part in parts if isinstance(part, Raised)), None) or _union(parts)


def _union(parts: Sequence[Any]) -> Positions:
    """Sorted, and each once."""
    filled = [part for part in parts if len(part)]
    if len(filled) < 2:
        return filled[0] if filled else NO_POSITIONS
    joined = np.sort(np.concatenate(filled), kind="stable")
    return joined[np.diff(joined, prepend=-1) > 0]
