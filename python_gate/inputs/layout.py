"""Where the typed values are kept: beside an Arrow table's own, in a temporary table, or nowhere, behind a view."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import MALFORMED, ROW
from python_gate.inputs.fit import MISFIT, Fit, Reading, among, layered
from python_gate.inputs.source import FILE, Source, empty_row, slot
from python_gate.inputs.workbench import unoptimized

_VIEW_STEPS = 60  # past this, a view costs more to plan at every scan than a table does to fill
_numbers = count()


@dataclass
class Layout:
    """A source's rows under one set of readings. `convert` may be called again, with better ones."""

    con: DuckDBPyConnection
    source: Source
    seen: dict[int, int] = field(default_factory=dict)  # by column, the bits of `fit` over all rows
    counts: list[int] = field(default_factory=list)  # rows of each file
    malformed: int = 0
    empty: int = 0  # rows to skip
    _typed: str = ""  # has the extras, the raw columns, and a value and bits for each column that was converted
    _table: str | None = None
    _arrays: dict[str, Any] = field(default_factory=dict)
    _raw: str = ""
    _shown: list[str] = field(default_factory=list)  # of `_table`: what to select for each column, and then the extras
    _thorough: set[int] = field(default_factory=set)  # columns with more than the usual spellings
    _done: dict[int, tuple[Reading, bool]] = field(default_factory=dict)  # how each column of `_arrays` was read

    @property
    def extras(self) -> list[str]:
        return list(dict.fromkeys([ROW, *self.source.extras]))

    @property
    def raw(self) -> str:
        """A relation with the values as they arrived."""
        if not self._raw and self.source.arrow is not None:
            self.con.register(name := _name(), self.source.arrow)
            self._raw = name
        return self._raw or self.source.relation

    def column(self, index: int, rows: int | None = None) -> str:
        """A relation with the extras, and this column's raw values and bits. A wide one is slow to plan.

        With `rows`, it has only the first so many.
        """
        if self._arrays:
            from python_gate.inputs import vectors

            wanted = (*self.extras, slot(index), bits(index))
            table = vectors.table({each: self._arrays[each] for each in wanted if each in self._arrays})
            self.con.register(name := _name(), table.slice(0, rows))
            return name
        whole = f"(select {self._shown[-1]}, {self._shown[index]} from {self._table})" if self._table else self._typed
        return whole if rows is None else f"(from {whole} where {ROW} <= {rows})"

    def texts(self, index: int, text: str, where: str = "true") -> str:
        """A relation with the `text` of each distinct raw value of a column, and the number `n` of its rows."""
        counted = f"select {slot(index)}, count(*) as n from {self.column(index)} where {where} group by 1"
        return f"(select {text} as text, n from ({counted}))"

    def convert(self, readings: Mapping[int, Reading]) -> None:
        busy = {index: reading for index, reading in readings.items() if not reading.idle}
        fits = self._convert(busy)
        if unsure := {index for index, fit in fits.items() if fit.partial and self.seen[index] & MISFIT}:
            self._thorough |= unsure
            self._convert(busy)

    def _convert(self, readings: Mapping[int, Reading]) -> dict[int, Fit]:
        source = self.source
        if source.arrow is not None and not self._table and all(map(_survives_arrow, readings.values())):
            return self._in_arrow(readings)
        self._arrays = {}
        lazy = source.rows is not None and source.arrow is None and not self._table
        fits = self._fits(readings, lazy or source.small)
        if lazy and sum(len(fit.steps) for fit in fits.values()) <= _VIEW_STEPS:
            values = "".join(f", {fit.value} as {value(n)}, {fit.seen} as {bits(n)}" for n, fit in fits.items())
            columns = ", ".join([*self.extras, *map(slot, range(len(source.columns)))])
            self._typed = f"(select {columns}{values} from {layered(self.raw, list(fits.values()))})"
        else:
            self._in_table(fits)
        self._measure(list(fits))
        return fits

    def _fits(self, readings: Mapping[int, Reading], usual_only: bool) -> dict[int, Fit]:
        usual_only = usual_only or len(readings) > 50
        return {n: Fit(slot(n), reading, usual_only and n not in self._thorough) for n, reading in readings.items()}

    def _planned(self, fits: int, is_small: bool) -> AbstractContextManager[None]:
        return unoptimized(self.con) if fits > 20 or is_small else nullcontext()

    def publish(self, columns: Mapping[str, str], misfits: Mapping[str, int]) -> tuple[str, Any]:
        """Names the final relation. `columns` gives each name its source; `misfits` each name its column's index."""
        name = _name()
        columns = {extra: extra for extra in self.extras if extra != MALFORMED or self.malformed} | dict(columns)
        if self._arrays:
            import pyarrow.compute as pc

            from python_gate.inputs import vectors

            arrays = {label: self._arrays[column] for label, column in columns.items()}
            for label, index in misfits.items():
                arrays[label] = pc.equal(pc.bit_wise_and(self._arrays[bits(index)], MISFIT), MISFIT)
            self.con.register(name, table := vectors.table(arrays))
            return name, table
        values = [f"{column} as {sql.name(label)}" for label, column in columns.items()]
        values += [f"{misfit(index)} as {sql.name(label)}" for label, index in misfits.items()]
        where = " where not _dq_empty" if self.empty else ""
        self.con.execute(f"create temp view {name} as select {', '.join(values)} from {self._typed}{where}")
        return name, None

    def _in_arrow(self, readings: Mapping[int, Reading]) -> dict[int, Fit]:
        """Adds the typed columns to the table's own."""
        from python_gate.inputs import arrow_layout

        source = self.source
        table = source.arrow
        self._arrays = self._arrays or dict(zip(table.column_names, table.columns, strict=True))
        self.seen = {index: found for index, found in self.seen.items() if index in readings}
        states = {index: (reading, index in self._thorough) for index, reading in readings.items()}
        due = {index: readings[index] for index, state in states.items() if self._done.get(index) != state}
        self._done = states
        fits: dict[int, Fit] = {}

        def in_sql(arrays: Any, unfit: Mapping[int, Reading]) -> dict[int, tuple[Any, Any]]:
            for index, reading in unfit.items():  # of text, Arrow has taken the usual spellings
                usual_only = source.small and not reading.textual and index not in self._thorough
                fits[index] = Fit(slot(index), reading, usual_only)
            return self._fitted(arrays, fits)

        raw = {index: self._arrays[slot(index)] for index in due}
        for index, column in arrow_layout.convert(raw, due, in_sql, source.small).items():
            self.seen[index] = column.seen
            self._arrays[value(index)] = column.values
            self._arrays.pop(bits(index), None)
            if column.bits is not None:
                self._arrays[bits(index)] = column.bits
        self.counts = [part.rows or 0 for part in source.parts] or [len(table)]
        self.malformed = len(table) - table[MALFORMED].null_count if MALFORMED in self._arrays else 0
        return fits

    def _fitted(self, arrays: Mapping[Any, Any], fits: Mapping[int, Fit]) -> dict[int, tuple[Any, Any]]:
        """The typed values and the bits of raw arrays, which are given by their column's index, beside ROW."""
        from python_gate.inputs import vectors

        table = vectors.table({ROW: arrays[ROW]} | {slot(index): arrays[index] for index in fits})
        values = ", ".join(f"{fit.value} as {value(n)}, {fit.seen} as {bits(n)}" for n, fit in fits.items())
        self.con.register("_dq_unfit", table)
        with self._planned(len(fits), is_small=len(table) <= vectors.CHUNK):
            rows = layered("_dq_unfit", list(fits.values()))
            made = vectors.in_order(self.con.sql(f"select {ROW}, {values} from {rows}").to_arrow_table())
        return {index: (made[value(index)], made[bits(index)]) for index in fits}

    def _in_table(self, fits: Mapping[int, Fit]) -> None:
        """Of text that is just its typed value printed, only the value is kept."""
        source = self.source
        table = _name()
        numbered = bool(self._table) or ROW in source.extras
        kept = self.extras if numbered else list(source.extras)
        extras = [name if numbered or name != ROW else f"rowid + 1 as {ROW}" for name in self.extras]
        shown = []
        for index, column in enumerate(source.columns):
            raw = slot(index)
            fit = fits.get(index)
            if fit:
                kept += [f"{fit.odd} as {raw}", f"{fit.value} as {value(index)}", f"{fit.seen} as {bits(index)}"]
                whole = raw if fit.odd == raw else f"coalesce({raw}, cast({value(index)} as varchar)) as {raw}"
                shown.append(f"{whole}, {value(index)}, {bits(index)}")
            else:
                kept.append(f"null::varchar as {raw}" if column.type.kind == "null" else raw)
                shown.append(raw)
        if skips := self._skips():
            kept.append(f"{skips} as _dq_empty")
            extras.append("_dq_empty")
        self._shown = [*shown, ", ".join(extras)]
        rows = layered(self.raw, list(fits.values()))
        with self._planned(len(fits), source.small):
            self.con.execute(f"create temp table {table} as select {', '.join(kept)} from {rows}")
        if self._table:
            self.con.execute(f"drop table {self._table}")
        self._table = table
        self._typed = f"(select {', '.join(self._shown)} from {table})"
        self._raw = f"(select {', '.join([*self.extras, *map(slot, range(len(source.columns)))])} from {self._typed})"

    def _skips(self) -> str | None:
        """SQL for a row of a text file with nothing in it."""
        source = self.source
        files = [number for number, part in enumerate(source.parts or [source], 1) if not part.keeps_empty_rows]
        if not files:
            return None
        is_empty = empty_row(len(source.columns), MALFORMED in source.extras)
        return f"case when {among(FILE, files)} then {is_empty} else false end" if source.parts else is_empty

    def _measure(self, converted: list[int]) -> None:
        source = self.source
        parts = source.parts or [source]
        self.counts = [part.rows or 0 for part in parts]
        if not converted and source.rows is not None and MALFORMED not in source.extras:
            self.seen = {}
            return
        measures = [f"count({MALFORMED})" if MALFORMED in source.extras else "0"]
        measures += ["count(*) filter (_dq_empty)" if self._skips() else "0", "count(*)"]
        measures += [f"coalesce(bit_or({bits(index)}), 0)" for index in converted]
        found = self.con.execute(f"select {', '.join(measures)} from {self._typed}").fetchall()[0]
        self.malformed = found[0]
        self.empty = found[1]
        self.seen = dict(zip(converted, found[3:], strict=True))
        if source.rows is None:
            per_file = f"select {FILE}, count(*) from {self._typed} group by 1"
            rows = dict(self.con.execute(per_file).fetchall()) if source.parts else {1: found[2]}
            self.counts = [rows.get(number, 0) for number in range(1, len(parts) + 1)]
            for part, found_rows in zip(parts, self.counts, strict=True):
                part.confirm(found_rows)


def value(index: int) -> str:
    return f"_dq_value_{index}"


def bits(index: int) -> str:
    return f"_dq_seen_{index}"


def misfit(index: int) -> str:
    return f"({bits(index)} & {MISFIT} = {MISFIT})"


def _survives_arrow(reading: Reading) -> bool:
    from python_gate.inputs import vectors

    return vectors.storage_type(reading.target) is not None


def _name() -> str:
    return f"_dq_input_{next(_numbers)}"
