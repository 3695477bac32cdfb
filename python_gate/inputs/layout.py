"""Where the typed values are kept: beside an Arrow table's own, in a temporary table, or nowhere, behind a view."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import MALFORMED, ROW
from python_gate.inputs.fit import MISFIT, Fit, Reading, layered
from python_gate.inputs.source import FILE, Source, slot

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

    @property
    def typed(self) -> str:
        if not self._typed:
            from python_gate.inputs import frames

            self.con.register(name := _name(), frames.table(self._arrays))
            self._typed = name
        return self._typed

    def convert(self, readings: Mapping[int, Reading]) -> None:
        busy = {index: reading for index, reading in readings.items() if not reading.idle}
        if self.source.arrow is not None and not self._table and self._in_arrow(busy):
            return
        fits = {index: Fit(slot(index), reading) for index, reading in busy.items()}
        self._arrays = {}
        if self.source.rows is None or self.source.arrow is not None or any(each.cells for each in busy.values()):
            self._in_table(fits)
        else:
            values = "".join(f", {fit.value} as {value(n)}, {fit.seen} as {bits(n)}" for n, fit in fits.items())
            columns = ", ".join([*self.extras, *map(slot, range(len(self.source.columns)))])
            self._typed = f"(select {columns}{values} from {layered(self.raw, list(fits.values()))})"
        self._measure(list(fits))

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
        self.con.execute(f"create temp view {name} as select {', '.join(values)} from {self.typed}{where}")
        return name, None

    def _in_arrow(self, readings: Mapping[int, Reading]) -> bool:
        """Adds the typed columns to the table's own, unless a type wouldn't come back from Arrow as it went."""
        import pyarrow.compute as pc

        from python_gate.inputs import frames

        if not all(each.target.sql in frames.ARROW or each.target.kind == "decimal" for each in readings.values()):
            return False
        table = self.source.arrow
        self._arrays, self._typed = dict(zip(table.column_names, table.columns, strict=True)), ""
        self.seen, fits = {}, {}
        for index, reading in readings.items():
            simple = not (reading.stored or reading.zone or reading.cells)
            array = frames.recast(self._arrays[slot(index)], reading.source, reading.target) if simple else None
            if array is None:
                fits[index] = Fit(slot(index), reading)
            else:
                self._arrays[value(index)] = array
        if fits:
            values = ", ".join(f"{fit.value} as {value(n)}, {fit.seen} as {bits(n)}" for n, fit in fits.items())
            made = self.con.sql(f"select {values} from {layered(self.raw, list(fits.values()))}").to_arrow_table()
            self._arrays |= dict(zip(made.column_names, made.columns, strict=True))
            for index in fits:
                self.seen[index] = 0
                for found in pc.unique(made[bits(index)]).to_pylist():
                    self.seen[index] |= found
        self.counts = [len(table)]
        self.malformed = len(table) - table[MALFORMED].null_count if MALFORMED in self._arrays else 0
        return True

    def _in_table(self, fits: Mapping[int, Fit]) -> None:
        """Of text that is just its typed value printed, only the value is kept."""
        source, table = self.source, _name()
        numbered = bool(self._table) or ROW in source.extras
        kept = self.extras if numbered else list(source.extras)
        shown = (
            [*source.extras] if ROW in source.extras else [ROW if numbered else f"rowid + 1 as {ROW}", *kept[numbered:]]
        )
        for index, column in enumerate(source.columns):
            raw, fit = slot(index), fits.get(index)
            kept.append(
                f"{fit.odd} as {raw}" if fit else f"null::varchar as {raw}" if column.type.kind == "null" else raw
            )
            shown.append(
                f"coalesce({raw}, cast({value(index)} as varchar)) as {raw}" if fit and fit.odd != raw else raw
            )
            if fit:
                kept += [f"{fit.value} as {value(index)}", f"{fit.seen} as {bits(index)}"]
                shown += [value(index), bits(index)]
        if skips := self._skips():
            kept.append(f"{skips} as _dq_empty")
            shown.append("_dq_empty")
        self.con.execute(
            f"create temp table {table} as select {', '.join(kept)} from {layered(self.raw, list(fits.values()))}"
        )
        if self._table:
            self.con.execute(f"drop table {self._table}")
        self._table, self._typed = table, f"(select {', '.join(shown)} from {table})"
        self._raw = f"(select {', '.join([*self.extras, *map(slot, range(len(source.columns)))])} from {self._typed})"

    def _skips(self) -> str | None:
        """SQL for a row of a text file with nothing in it."""
        source = self.source
        files = [number for number, part in enumerate(source.parts or [source], 1) if not part.keeps_empty_rows]
        if not files:
            return None
        blank = [f"coalesce(trim(cast({slot(n)} as varchar)), '') = ''" for n in range(len(source.columns))]
        blank += [f"{MALFORMED} is null"] * (MALFORMED in source.extras)
        blank += [f"list_contains({files}, {FILE})"] * bool(source.parts)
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
        found = self.con.execute(f"select {', '.join(measures)} from {self.typed}").fetchall()[0]
        self.malformed, self.empty, self.seen = found[0], found[1], dict(zip(converted, found[3:], strict=True))
        if source.rows is None:
            per_file = f"select {FILE}, count(*) from {self.typed} group by 1"
            rows = dict(self.con.execute(per_file).fetchall()) if source.parts else {1: found[2]}
            self.counts = [rows.get(number, 0) for number in range(1, len(parts) + 1)]


def value(index: int) -> str:
    return f"_dq_value_{index}"


def bits(index: int) -> str:
    return f"_dq_seen_{index}"


def misfit(index: int) -> str:
    return f"({bits(index)} & {MISFIT} = {MISFIT})"


def _name() -> str:
    return f"_dq_input_{next(_numbers)}"
