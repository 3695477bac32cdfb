"""How the sources of several files, or of several chunks of records, become one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

from duckdb import DuckDBPyConnection

from python_gate.batch import MALFORMED, ROW
from python_gate.inputs.kinds import BIGINT, JSON, NULL, named
from python_gate.inputs.source import FILE, KEYS, LINE, Arrived, Source, limit_columns, slot

_numbers = count()

Positions = Sequence[int | None]  # for each column of the whole, where one part has it


def stack(parts: Sequence[Source], key: Callable[[str], str], con: DuckDBPyConnection) -> Source:
    """One source with the rows of all, and columns matched by the `key` of their names."""
    places = [{name: at for at, name in enumerate(_numbered(key(c.name) for c in part.columns))} for part in parts]
    keys = list(dict.fromkeys(name for place in places for name in place))
    limit_columns(len(keys), "The batch")
    pairs = list(zip(parts, places, strict=True))
    columns = [_common([part.columns[place[name]] for part, place in pairs if name in place]) for name in keys]
    positions = [[_filled(part, place.get(name)) for name in keys] for part, place in pairs]
    is_counted = all(part.rows is not None for part in parts)
    extras = [name for name in (LINE, MALFORMED, KEYS) if any(name in part.extras for part in parts)]
    whole = Source(
        "",
        columns,
        sum(part.rows or 0 for part in parts) if is_counted else None,
        (FILE, ROW, *extras) if is_counted else (FILE, *extras),
        infers=max((part.infers for part in parts), key=("nothing", "times", "anything").index),
        typed_cells=any(part.typed_cells for part in parts) or any(column.cells for column in columns),
        semicolons=any(part.semicolons for part in parts),
        small=all(part.small for part in parts),
        skipped=sum(part.skipped for part in parts),
        parts=parts,
    )
    if all(part.arrow is not None for part in parts) and (table := _in_arrow(whole, positions)) is not None:
        from python_gate.inputs.vectors import CHUNK

        emptied = [part._replace(arrow=None) for part in parts]
        return whole._replace(arrow=table, small=len(table) <= CHUNK, parts=emptied)
    whole = whole._replace(parts=[keep(part, con) for part in parts])
    return whole._replace(relation=_in_sql(whole, positions))


def keep(source: Source, con: DuckDBPyConnection, after: Source | None = None) -> Source:
    """Moves rows from Arrow to a temporary table: a new one, or that of `after`."""
    if source.arrow is None:
        return source
    table, before = (after.relation, after.rows or 0) if after else (f"_dq_chunk_{next(_numbers)}", 0)
    values = [f"{ROW} + {before} as {ROW}", *(name for name in source.extras if name != ROW)]
    for index, column in enumerate(source.columns):
        values.append(f"null::varchar as {slot(index)}" if column.type == NULL else slot(index))
    con.register("_dq_chunk", source.arrow)
    start = f"insert into {table}" if after else f"create temp table {table} as"
    con.execute(f"{start} select {', '.join(values)} from _dq_chunk")
    con.unregister("_dq_chunk")
    return source._replace(
        relation=table, arrow=None, small=source.small and not after, rows=before + (source.rows or 0)
    )


def _filled(part: Source, at: int | None) -> int | None:
    """A column of nulls counts as none."""
    return None if at is None or part.columns[at].type == NULL else at


def _in_arrow(whole: Source, positions: Sequence[Positions]) -> Any:
    """None if the parts differ in a column's type, which takes SQL to settle."""
    import numpy as np
    import pyarrow as pa

    from python_gate.inputs import vectors

    sizes = [part.rows or 0 for part in whole.parts]
    pieces = {name: [_column(part, name) for part in whole.parts] for name in whole.extras if name not in (FILE, ROW)}
    for index, column in enumerate(whole.columns):
        pieces[slot(index)] = []
        for part, own in zip(whole.parts, positions, strict=True):
            at = own[index]
            if at is not None and (part.columns[at].type, part.columns[at].cells) != (column.type, column.cells):
                return None
            pieces[slot(index)].append(None if at is None else part.arrow[slot(at)])
    files = np.repeat(np.arange(1, len(sizes) + 1, dtype=np.int32), sizes)
    arrays = {FILE: vectors.wrap(files, pa.int32()), ROW: vectors.counting(sum(sizes))}
    for name, own in pieces.items():
        arrays[name] = vectors.joined(own, sizes)
        if arrays[name] is None:
            return None
    return vectors.table(arrays)


def _column(part: Source, extra: str) -> Any:
    return part.arrow[extra] if extra in part.extras else None


def _in_sql(whole: Source, positions: Sequence[Positions]) -> str:
    selects = []
    before = 0
    for number, (part, own) in enumerate(zip(whole.parts, positions, strict=True), 1):
        made = {FILE: str(number), ROW: f"{ROW} + {before}"}
        values = [f"{made.get(name, name if name in part.extras else 'null')} as {name}" for name in whole.extras]
        for index, (column, at) in enumerate(zip(whole.columns, own, strict=True)):
            value = "null" if at is None else slot(at)
            if at is not None and column.cells and not part.columns[at].cells:
                value = f"to_json({value})"
            values.append(f"{value if column.type == NULL else f'cast({value} as {column.type.sql})'} as {slot(index)}")
        selects.append(f"(select {', '.join(values)} from {part.relation})")
        before += part.rows or 0
    while len(selects) > 1:  # a balanced tree: DuckDB limits the depth of a query
        selects = ["(" + " union all ".join(selects[at : at + 8]) + ")" for at in range(0, len(selects), 8)]
    return selects[0]


def _numbered(names: Iterable[str]) -> Iterable[tuple[str, int]]:
    """Repeats stay apart, so that they are reported as names that collide."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name, seen[name]


def _common(columns: list[Arrived]) -> Arrived:
    """The column that holds the values of all these unchanged."""
    heading = min((column.heading for column in columns if column.heading is not None), default=None)
    common = Arrived(columns[0].name, JSON, heading=heading, unnamed=all(column.unnamed for column in columns))
    filled = [column for column in columns if column.type != NULL] or columns
    types = {column.type for column in filled}
    if len({(column.type, column.cells) for column in filled}) == 1:
        return common._replace(type=filled[0].type, cells=filled[0].cells, own=filled[0].own)
    if {each.sql for each in types} <= {"TINYINT", "SMALLINT", "INTEGER", "BIGINT"}:
        return common._replace(type=BIGINT)
    scale = max(each.scale for each in types)
    if all(each.kind == "decimal" and each.precision - each.scale + scale <= 38 for each in types):
        return common._replace(type=named(f"DECIMAL(38,{scale})"))
    return common._replace(cells=True)
