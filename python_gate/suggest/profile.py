"""Measure the columns of some files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from python_gate import sql
from python_gate.contract import Column
from python_gate.errors import ContractError
from python_gate.suggest.layout import Layout
from python_gate.suggest.reading import NUMBER, TIME, WHOLE, Arrival, Misfits, common_type, read_file, words

if TYPE_CHECKING:
    from python_gate.inputs.workbench import Connection

_ROWS = "_dq_suggest"
_FILE = "_dq_file"
_FEW = 12  # distinct values that may be a set


@dataclass
class Seen:
    """One column, in all the files."""

    name: str
    sql: str  # its name, in quotes where it needs them
    type: str
    why: str  # for the type
    settings: dict[str, Any]
    values: int = 0
    distinct: int = 0
    repeats_in_a_file: bool = False
    null_rate: float = 0  # in the file where it is highest
    low: float | None = None
    high: float | None = None
    newest: list[float | None] = field(default_factory=list)  # of each file, in seconds since 1970
    counts: dict[str, int] = field(default_factory=dict)  # by value, where there are few

    @property
    def words(self) -> list[str]:
        return words(self.name)

    @property
    def is_label(self) -> bool:
        return self.type in ("varchar", "uuid") or bool(WHOLE.fullmatch(self.type))


@dataclass
class Profile:
    con: Connection
    sizes: list[int]
    columns: list[Seen]
    layout: Layout

    @property
    def rows(self) -> int:
        return sum(self.sizes)

    def unique(self, columns: Sequence[Seen]) -> bool:
        keys = f"select distinct {sql.names(column.name for column in columns)} from {_ROWS}"
        return self.con.execute(f"select count(*) from ({keys})").fetchall() == [(self.rows,)]


def profile(con: Connection, files: Sequence[Path], layout: Layout) -> Profile:
    read = [read_file(con, file, layout.contract(), f"{_ROWS}{n}") for n, file in enumerate(files)]
    repeated = {name.lower(): name for each in read for name in each.repeated}
    by_name: dict[str, list[Arrival]] = {}
    for arrival in (arrival for each in read for arrival in each.columns if arrival.name.lower() not in repeated):
        by_name.setdefault(arrival.name.lower(), []).append(arrival)
    query = "select keyword_name from duckdb_keywords() where keyword_category <> 'unreserved'"
    keywords = {word for (word,) in con.execute(query).fetchall()}
    columns = []
    for key, copies in by_name.items():
        name = copies[0].name
        is_plain = re.fullmatch(r"[a-z_][a-z0-9_]*", key) and key not in keywords
        kind, why, settings = common_type(copies)
        if len(copies) < len(files) or any(copy.may_lack for copy in copies):
            settings |= {"optional": True}
        columns.append(Seen(name, name if is_plain else sql.name(name), kind, why, settings))
    if repeated:
        layout = layout._replace(settings={**layout.settings, "extra_columns": "ignore"})
        layout.reasons["extra_columns"] = f"{', '.join(repeated.values())}: in the header twice, and so not loaded."
    _read_as_suggested(con, files, layout, columns, [each.rows for each in read])
    parts = (f"select *, {n} as {_FILE} from {_ROWS}{n}" for n in range(len(files)))
    con.execute(f"create or replace temp view {_ROWS} as {' union all by name '.join(parts)}")
    for seen in columns:
        _measure(con, seen)
    return Profile(con, [each.rows for each in read], columns, layout)


def _read_as_suggested(
    con: Connection, files: Sequence[Path], layout: Layout, columns: list[Seen], sizes: list[int]
) -> None:
    """So the files are known to pass, and values are measured as the contract types them. What doesn't fit is text."""
    while True:
        contract = layout.contract([_declared(seen) for seen in columns])
        try:
            found = [read_file(con, file, contract, f"{_ROWS}{n}").rows for n, file in enumerate(files)]
            break
        except Misfits as misfits:
            for seen in (seen for seen in columns if seen.name in misfits.names):
                seen.type = "varchar"
                seen.why = "not all of them are written alike"
                seen.settings = {name: value for name, value in seen.settings.items() if name == "optional"}
    if found != sizes:
        raise ContractError("Can't tell where the table starts in these files. Give --header-rows or --skip-lines.")


def _measure(con: Connection, seen: Seen) -> None:
    name = sql.name(seen.name)
    number = name if NUMBER.fullmatch(seen.type) else "null::int"
    time = f"epoch({name})" if TIME.fullmatch(seen.type) else "null::int"
    measures = f"count(*), count({name}), count(distinct {name}), min({number}), max({number}), max({time})"
    rows, values, distinct, lows, highs, newest = zip(
        *con.execute(f"select {measures} from {_ROWS} group by {_FILE}").fetchall(), strict=True
    )
    seen.values = sum(values)
    seen.distinct = distinct[0]
    seen.repeats_in_a_file = values != distinct
    seen.newest = [*newest]
    seen.null_rate = max(1 - filled / size for filled, size in zip(values, rows, strict=True))
    seen.low = min((low for low in lows if low is not None), default=None)
    seen.high = max((high for high in highs if high is not None), default=None)
    if len(rows) > 1:
        [(seen.distinct,)] = con.execute(f"select count(distinct {name}) from {_ROWS}").fetchall()
    if seen.type == "varchar" and seen.distinct <= _FEW:
        counts = f"select {name}, count(*) from {_ROWS} where {name} is not null group by 1 order by 1"
        seen.counts = dict(con.execute(counts).fetchall())


def _declared(seen: Seen) -> Column:
    formats = (seen.settings["format"],) if "format" in seen.settings else ()
    return Column(seen.name, seen.type, **{**seen.settings, "format": formats})
