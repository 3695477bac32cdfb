"""Where the typed values are kept: beside an Arrow table's own, in a temporary table, or nowhere, behind a view."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from operator import or_
from typing import Any

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import MALFORMED, ROW
from python_gate.inputs.fit import MISFIT, Fit, Reading, among, layered, whole_below
from python_gate.inputs.kinds import Type
from python_gate.inputs.source import FILE, Source, slot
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
    _thorough: set[int] = field(default_factory=set)  # columns for which a hasty fit won't do
    _done: dict[int, tuple[Reading, bool]] = field(default_factory=dict)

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

    def column(self, index: int) -> str:
        """A relation with the extras, and this column's raw values and bits. A wide one is slow to plan."""
        if self._arrays:
            from python_gate.inputs import frames

            wanted = (*self.extras, slot(index), bits(index))
            self.con.register("_dq_column", frames.table({k: self._arrays[k] for k in wanted if k in self._arrays}))
            return "_dq_column"
        return f"(select {self._shown[-1]}, {self._shown[index]} from {self._table})" if self._table else self._typed

    def convert(self, readings: Mapping[int, Reading]) -> None:
        busy = {index: reading for index, reading in readings.items() if not reading.idle}
        fits = self._convert(busy)
        if unsure := {index for index, fit in fits.items() if fit.partial and self.seen[index] & MISFIT}:
            self._thorough |= unsure
            self._convert(busy)

    def _convert(self, readings: Mapping[int, Reading]) -> dict[int, Fit]:
        source = self.source
        if source.arrow is not None and not self._table and all(_survives_arrow(r.target) for r in readings.values()):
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

    def _fits(self, readings: Mapping[int, Reading], hasty: bool) -> dict[int, Fit]:
        hasty = hasty or len(readings) > 50
        return {n: Fit(slot(n), reading, hasty and n not in self._thorough) for n, reading in readings.items()}

    def _planned(self, fits: int) -> AbstractContextManager[None]:
        return unoptimized(self.con) if fits > 20 or self.source.small else nullcontext()

    def publish(self, columns: Mapping[str, str], misfits: Mapping[str, int]) -> tuple[str, Any]:
        """Names the final relation. `columns` gives each name its source; `misfits` each name its column's index."""
        name = _name()
        columns = {extra: extra for extra in self.extras if extra != MALFORMED or self.malformed} | dict(columns)
        if self._arrays:
            import pyarrow.compute as pc

            from python_gate.inputs import frames

            arrays = {label: self._arrays[column] for label, column in columns.items()}
            for label, index in misfits.items():
                arrays[label] = pc.equal(pc.bit_wise_and(self._arrays[bits(index)], MISFIT), MISFIT)
            self.con.register(name, table := frames.table(arrays))
            return name, table
        values = [f"{column} as {sql.name(label)}" for label, column in columns.items()]
        values += [f"{misfit(index)} as {sql.name(label)}" for label, index in misfits.items()]
        where = " where not _dq_empty" if self.empty else ""
        self.con.execute(f"create temp view {name} as select {', '.join(values)} from {self._typed}{where}")
        return name, None

    def _in_arrow(self, readings: Mapping[int, Reading]) -> dict[int, Fit]:
        """Adds the typed columns to the table's own."""
        import pyarrow.compute as pc

        from python_gate.inputs import frames

        table, waiting = self.source.arrow, dict[int, Reading]()
        self._arrays = self._arrays or dict(zip(table.column_names, table.columns, strict=True))
        self.seen = {index: found for index, found in self.seen.items() if index in readings}
        for index, reading in readings.items():
            if self._done.get(index) != (state := (reading, index in self._thorough)):
                self._done[index] = state
                simple = not (reading.stored or reading.zone or reading.cells or reading.null_numbers)
                simple = simple and not _may_have_lost_digits(self._arrays[slot(index)], reading)
                array = frames.recast(self._arrays[slot(index)], reading.source, reading.target) if simple else None
                self._arrays[value(index)] = array
                waiting |= {index: reading} if array is None else {}
        if fits := self._fits(waiting, self.source.small):
            values = ", ".join(f"{fit.value} as {value(n)}, {fit.seen} as {bits(n)}" for n, fit in fits.items())
            self.con.register("_dq_unfit", table.select([ROW, *map(slot, fits)]))
            with self._planned(len(fits)):
                made = self.con.sql(
                    f"select {ROW}, {values} from {layered('_dq_unfit', list(fits.values()))}"
                ).to_arrow_table()
            if not made[ROW].equals(table[ROW]):  # only some plans keep the order of the rows
                made = made.sort_by(ROW)
            self._arrays |= dict(zip(made.column_names, made.columns, strict=True))
            self.seen |= {index: reduce(or_, pc.unique(made[bits(index)]).to_pylist(), 0) for index in fits}
        self.counts = [len(table)]
        self.malformed = len(table) - table[MALFORMED].null_count if MALFORMED in self._arrays else 0
        return fits

    def _in_table(self, fits: Mapping[int, Fit]) -> None:
        """Of text that is just its typed value printed, only the value is kept."""
        source, table = self.source, _name()
        numbered = bool(self._table) or ROW in source.extras
        kept = self.extras if numbered else list(source.extras)
        extras = [name if numbered or name != ROW else f"rowid + 1 as {ROW}" for name in self.extras]
        shown = []
        for index, column in enumerate(source.columns):
            raw, fit = slot(index), fits.get(index)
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
        with self._planned(len(fits)):
            self.con.execute(f"create temp table {table} as select {', '.join(kept)} from {rows}")
        if self._table:
            self.con.execute(f"drop table {self._table}")
        self._table, self._typed = table, f"(select {', '.join(self._shown)} from {table})"
        self._raw = f"(select {', '.join([*self.extras, *map(slot, range(len(source.columns)))])} from {self._typed})"

    def _skips(self) -> str | None:
        """SQL for a row of a text file with nothing in it."""
        source = self.source
        files = [number for number, part in enumerate(source.parts or [source], 1) if not part.keeps_empty_rows]
        if not files:
            return None
        blank = [f"coalesce(trim(cast({slot(n)} as varchar)), '') = ''" for n in range(len(source.columns))]
        blank += [f"{MALFORMED} is null"] * (MALFORMED in source.extras)
        blank += [among(FILE, files)] * bool(source.parts)
        return "case " + " ".join(f"when not ({each}) then false" for each in blank) + " else true end"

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
        self.malformed, self.empty, self.seen = found[0], found[1], dict(zip(converted, found[3:], strict=True))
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


def _may_have_lost_digits(array: Any, reading: Reading) -> bool:
    """Arrow's cast takes any float that is whole for an integer."""
    if (reading.source.kind, reading.target.kind) != ("float", "integer"):
        return False
    import pyarrow.compute as pc

    return any(abs(end or 0) >= whole_below(reading.source) for end in pc.min_max(array).as_py().values())


def _survives_arrow(target: Type) -> bool:
    from python_gate.inputs.frames import ARROW

    return target.sql in ARROW or target.kind == "decimal"


def _name() -> str:
    return f"_dq_input_{next(_numbers)}"
