"""Give a source's columns the names that the contract or the table has for them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import ROW
from python_gate.contract import Column
from python_gate.inputs.kinds import JSON
from python_gate.inputs.source import Arrived, Source, fold, loose, slot

_PAST_RANGE = "[eE][+-]?0*(?:[0-9]{4,}|[3-9][0-9][0-9])"  # an exponent at which a double may lose digits


def named(
    source: Source, declared: Sequence[Column], stored: Sequence[str], con: DuckDBPyConnection, replay: bool = False
) -> Source:
    """A heading is taken by `from`, by its name, or else by a `loose` name that only it and one column have."""
    present = {fold(column.name) for column in source.columns}
    undeclared = present - {fold(each.name) for each in declared}
    sought = [each for each in declared if each.from_]
    if replay:  # the quarantine keeps a value under its column's own name; under the heading, only if `from` is new
        sought = [each for each in sought if fold(each.name) not in present or fold(str(each.from_)) in undeclared]
    headings = {each.name: str(each.from_) for each in sought}
    names = _matched(source, headings, {}, fold)
    spelled = {fold(name): name for name in (*stored, *(each.name for each in declared))}
    own = {name: name for name in spelled.values()}
    for wanted, key in ((own, fold), (headings, loose), (own, loose)):
        names |= _matched(source, wanted, names, key)
    columns = list(source.columns)
    for at, name in names.items():
        columns[at] = columns[at]._replace(name=name, heading=columns[at].name.strip())
    renamed = source._replace(columns=columns)
    for column in sought:
        if column.name not in names.values() or fold(column.name) in present:
            renamed = _with_path(renamed, source, column, con)
    return renamed


def _matched(
    source: Source, wanted: Mapping[str, str], done: Mapping[int, str], key: Callable[[str], str]
) -> dict[int, str]:
    """`wanted` has the heading of each column. Gives the column of each position that just one of them fits."""
    taken = set(map(fold, done.values()))
    columns = defaultdict(list)
    for name, heading in wanted.items():
        if fold(name) not in taken:
            columns[key(heading)].append(name)
    positions = defaultdict(list)
    for at, arrived in enumerate(source.columns):
        if at not in done and not arrived.unnamed:
            positions[key(arrived.name)].append(at)
    alone = (each for each in columns if each and len(columns[each]) == len(positions[each]) == 1)
    return {positions[each][0]: columns[each][0] for each in alone}


def _with_path(source: Source, arrived: Source, column: Column, con: DuckDBPyConnection) -> Source:
    """With one more column, if `from` is a path that some nested value has. `arrived` has the headings."""
    first, *keys = str(column.from_).split(".")
    nested = (at for at, each in enumerate(arrived.columns) if each.type.kind in ("json", "nested"))
    at = next((at for at in nested if loose(arrived.columns[at].name) == loose(first)), None)
    if at is None or not keys:
        return source
    document = slot(at) if source.columns[at].type.kind == "json" else f"to_json({slot(at)})"
    pointer = sql.literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys))
    rows = source.relation
    if source.arrow is not None:
        con.register(rows := "_dq_nested", source.arrow.select([ROW, slot(at)]))
    if not con.execute(f"select 1 from {rows} where json_exists({document}, {pointer}) limit 1").fetchall():
        return source
    name = slot(len(source.columns))
    rows = f"(select *, json_extract({document}, {pointer}) as {name}_found from {rows})"
    value = _exact(document, f"{name}_found", keys[-1])
    taken_out = Arrived(column.name, JSON, cells=True, heading="")
    source = source._replace(columns=[*source.columns, taken_out], typed_cells=True)
    if source.arrow is None:
        return source._replace(relation=f"(select *, {value} as {name} from {rows})")
    from python_gate.inputs import vectors

    found = con.sql(f"select {ROW}, cast({value} as varchar) as text from {rows}").to_arrow_table()
    cells = vectors.as_json(vectors.in_order(found)["text"])
    return source._replace(arrow=source.arrow.append_column(name, cells))


def _exact(document: str, value: str, key: str) -> str:
    """DuckDB rounds a fraction as it extracts it, so a long one is taken from the text, as a string."""
    pattern = sql.literal(f'"{re.escape(key)}": ?(-?[0-9][0-9.eE+-]{{16,}}|-?[0-9.]+{_PAST_RANGE})')
    written = f"regexp_extract_all(cast({document} as varchar), {pattern}, 1)"
    same = f"list_filter({written}, lambda text: try_cast(text as double) = try_cast({value} as double))[1]"
    has_long_number = f"regexp_matches(cast({document} as varchar), '[0-9.eE+-]{{17}}|{_PAST_RANGE}')"
    return f"""case
        when json_type({value}) != 'DOUBLE' then case when json_type({value}) != 'NULL' then {value} end
        when not {has_long_number} then {value}
        when {same} != cast({value} as varchar) then to_json({same})
        else {value}
    end"""
