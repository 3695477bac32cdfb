"""An iterable of dicts, read once and in chunks. JSON files and sheets come this way too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from python_gate.batch import MALFORMED, ROW
from python_gate.errors import ContractError
from python_gate.inputs import frames, objects, presence, progress
from python_gate.inputs.kinds import NULL
from python_gate.inputs.source import (
    FILE,
    KEYS,
    LINE,
    MAX_CELLS,
    MAX_SPARSENESS,
    Source,
    Unreadable,
    limit_columns,
    slot,
    stack,
)

CHUNK = 50_000
_numbers = count()


@dataclass(frozen=True)
class Malformed:
    text: str


class Chunk(NamedTuple):
    items: list[Any]  # an item that is no dict is a malformed row
    lines: Sequence[int] = ()  # where each is in its file


def from_records(data: Iterable[Any], con: DuckDBPyConnection, decimals: bool, notes_keys: bool = False) -> Source:
    def chunks() -> Iterator[Chunk]:
        items, first = iter(data), True
        while (chunk := list(islice(items, CHUNK))) or first:
            if first and chunk and not any(isinstance(item, Mapping) for item in chunk):
                raise ContractError(
                    f"The data's items are of type {type(chunk[0]).__name__}. Give each row as a dict, by column name."
                )
            yield Chunk(chunk)
            first = False

    return from_chunks(chunks(), con, decimals, "records", notes_keys)


def from_chunks(
    chunks: Iterable[Chunk], con: DuckDBPyConnection, decimals: bool, what: str, notes_keys: bool
) -> Source:
    """There must be a chunk, if only an empty one. `what` names the data in the progress counter."""
    return _gather(_converted(chunks, con, decimals, notes_keys), con, what)


def _converted(chunks: Iterable[Chunk], con: DuckDBPyConnection, decimals: bool, notes_keys: bool) -> Iterator[Source]:
    """Each key costs a cell in every row, so the cells are counted before any is made."""
    all_keys: set[Any] = set()
    rows = 0
    given = 0
    for items, lines in chunks:
        extras = {LINE: pa.array(lines, pa.int64())} if lines else {}
        if set(map(type, items)) - {dict}:
            texts = [None if isinstance(item, Mapping) else _text(item) for item in items]
            items = [item if isinstance(item, Mapping) else {} for item in items]
            extras |= {MALFORMED: pa.array(texts, pa.large_string())} if any(texts) else {}
        keys = dict.fromkeys(chain.from_iterable(items))
        all_keys.update(keys)
        rows += len(items)
        given += sum(map(len, items))
        limit_columns(len(all_keys), "The batch")
        _limit_sparseness(rows, len(all_keys), given)
        if notes_keys:
            extras[KEYS] = pa.array(presence.keys_of(items), pa.large_string())
        step = MAX_CELLS // max(len(keys), 1)
        for start in range(0, len(items) or 1, step):
            piece = items[start : start + step]
            columns = [(str(key), [item.get(key) for item in piece]) for key in keys]
            piece_extras = {name: array.slice(start, step) for name, array in extras.items()}
            converted = from_lists(columns, len(piece), con, decimals, piece_extras)
            del columns  # or the lists stay in memory beside the next piece's
            yield converted


def _limit_sparseness(rows: int, keys: int, given: int) -> None:
    if rows * keys > max(MAX_CELLS, given * MAX_SPARSENESS):
        raise Unreadable(
            f"The first {rows:,} records have {keys:,} different keys, and each has few of them. Beyond "
            f"{MAX_CELLS:,} cells, the limit is that records fill 1 in {MAX_SPARSENESS}. "
            "Nest the keys that vary under one key, which lands as JSON."
        )


def from_lists(
    columns: list[tuple[str, list[Any]]], rows: int, con: DuckDBPyConnection, decimals: bool, extras: dict[str, Any]
) -> Source:
    source = frames.from_arrays(
        [(name, objects.column(cells, name, decimals), True) for name, cells in columns], rows, con
    )
    table = source.arrow
    for name, array in extras.items():
        table = table.append_column(name, array)
    # A chunk that is all NaN says nothing about the type of the next.
    arrived = [column._replace(own=None) if column.type.kind != "decimal" else column for column in source.columns]
    return source._replace(columns=arrived, arrow=table, extras=(ROW, *extras), typed_cells=True)


def _gather(chunks: Iterator[Source], con: DuckDBPyConnection, what: str) -> Source:
    """One chunk stays in Arrow. More go to temporary tables, which DuckDB spills to disk."""
    first, second = next(chunks), next(chunks, None)
    if second is None:
        return first
    parts: list[Source] = []
    rows = 0
    with progress.counter(what) as show:
        for chunk in chain([first, second], chunks):
            last = parts[-1] if parts else None
            if last and (last.columns, last.extras) == (chunk.columns, chunk.extras):
                parts[-1] = keep(chunk, con, last)
            else:
                parts.append(keep(chunk, con))
            rows += chunk.rows or 0
            show(rows)
    whole = stack(parts, str)
    return whole._replace(parts=(), extras=tuple(name for name in whole.extras if name != FILE))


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


def _text(item: object) -> str:
    return item.text if isinstance(item, Malformed) else repr(item)
