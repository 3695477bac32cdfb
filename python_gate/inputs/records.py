"""An iterable of dicts, read once and in chunks. JSON files and sheets come this way too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from python_gate.batch import MALFORMED, ROW
from python_gate.errors import ContractError
from python_gate.inputs import frames, objects, presence, progress, vectors
from python_gate.inputs.memory import Allowance
from python_gate.inputs.source import (
    FILE,
    KEYS,
    LINE,
    MAX_CELLS,
    MAX_SPARSENESS,
    Source,
    Unreadable,
    limit_columns,
)
from python_gate.inputs.stacking import keep, stack

CHUNK = 50_000


@dataclass(frozen=True)
class Malformed:
    text: str


class Chunk(NamedTuple):
    items: list[Any]  # an item that is no dict is a malformed row
    lines: Sequence[int] = ()  # where each is in its file
    columns: Mapping[str, Any] = {}  # in place of `items`, if all have the same keys: what `objects.column` would make


def from_records(data: Iterable[Any], con: DuckDBPyConnection, decimals: bool, notes_keys: bool = False) -> Source:
    def chunks() -> Iterator[Chunk]:
        items = iter(data)
        first = True
        while (chunk := list(islice(items, CHUNK))) or first:
            if first and chunk and not any(isinstance(item, Mapping) for item in chunk):
                raise ContractError(
                    f"The data's items are of type {type(chunk[0]).__name__}. Give each row as a dict, by column name."
                )
            yield Chunk(chunk)
            first = False

    return from_chunks(chunks(), con, decimals, "records", notes_keys, Allowance(con))


def from_chunks(
    chunks: Iterable[Chunk], con: DuckDBPyConnection, decimals: bool, what: str, notes_keys: bool, allowance: Allowance
) -> Source:
    """There must be a chunk, if only an empty one. `what` names the data in the progress counter."""
    return _gather(_converted(chunks, con, decimals, notes_keys), con, what, allowance)


def _converted(chunks: Iterable[Chunk], con: DuckDBPyConnection, decimals: bool, notes_keys: bool) -> Iterator[Source]:
    """Each key costs a cell in every row, so the cells are counted before any is made."""
    all_keys: set[Any] = set()
    rows = 0
    given = 0
    for items, lines, ready in chunks:
        size = len(lines) if ready else len(items)
        if not size and rows:
            continue
        extras = {LINE: _as_array(lines)} if lines else {}
        if set(map(type, items)) - {dict}:
            texts = [None if isinstance(item, Mapping) else _text(item) for item in items]
            items = [dict(item) if isinstance(item, Mapping) else {} for item in items]
            if any(texts):
                extras[MALFORMED] = pa.array(texts, pa.large_string())
        shared = list(ready) or _shared_keys(items)
        keys = shared or list(dict.fromkeys(chain.from_iterable(items)))
        all_keys.update(keys)
        rows += size
        given += size * len(keys) if shared else sum(map(len, items))
        limit_columns(len(all_keys), "The batch")
        _limit_sparseness(rows, len(all_keys), given)
        if notes_keys:
            noted = presence.keys_of([ready]) * size if ready else presence.keys_of(items)
            extras[KEYS] = pa.array(noted, pa.large_string())
        if ready:
            yield _from_arrays(list(ready.items()), size, con, extras)
            continue
        step = MAX_CELLS // max(len(keys), 1)
        for start in range(0, size or 1, step):
            piece = items[start : start + step]
            piece_extras = {name: array.slice(start, step) for name, array in extras.items()}
            yield from_lists(_by_key(piece, keys, bool(shared)), len(piece), con, decimals, piece_extras)


def _as_array(lines: Sequence[int]) -> Any:
    return vectors.counting(len(lines), lines[0]) if isinstance(lines, range) else pa.array(lines, pa.int64())


def _shared_keys(items: list[dict[Any, Any]]) -> list[Any]:
    """The keys that every record has, in the same order and with no others. Else none."""
    if len(set(map(len, items))) != 1:
        return []
    keys = list(items[0])
    return keys if list(chain.from_iterable(items)) == keys * len(items) else []


def _by_key(items: list[dict[Any, Any]], keys: list[Any], are_shared: bool) -> list[tuple[str, list[Any]]]:
    if are_shared:  # one pass over the records is several times quicker than one for each key
        cells = list(chain.from_iterable(map(dict.values, items)))
        return [(str(key), cells[at :: len(keys)]) for at, key in enumerate(keys)]
    return [(str(key), [item.get(key) for item in items]) for key in keys]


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
    return _from_arrays([(name, objects.column(cells, name, decimals)) for name, cells in columns], rows, con, extras)


def _from_arrays(columns: list[tuple[str, Any]], rows: int, con: DuckDBPyConnection, extras: dict[str, Any]) -> Source:
    source = frames.from_arrays([(name, array, True) for name, array in columns], rows, con)
    table = source.arrow
    for name, array in extras.items():
        table = table.append_column(name, array)
    # A chunk that is all NaN says nothing about the type of the next.
    arrived = [column._replace(own=None) if column.type.kind != "decimal" else column for column in source.columns]
    return source._replace(columns=arrived, arrow=table, extras=(ROW, *extras), typed_cells=True)


def _gather(chunks: Iterator[Source], con: DuckDBPyConnection, what: str, allowance: Allowance) -> Source:
    """Chunks stay in Arrow while there is room. The others go to temporary tables, which DuckDB spills to disk."""
    parts: list[Source] = []
    rows = 0
    with progress.counter(what) as show:
        for chunk in chunks:
            last = parts[-1] if parts else None
            if last and last.arrow is None and (last.columns, last.extras) == (chunk.columns, chunk.extras):
                parts[-1] = keep(chunk, con, last)
            else:
                parts.append(chunk if allowance.takes(chunk.arrow) else keep(chunk, con))
            rows += chunk.rows or 0
            show(rows)
    if len(parts) == 1 and parts[0].arrow is not None:
        return parts[0]
    whole = stack(parts, str, con)
    if whole.arrow is not None:
        whole = whole._replace(arrow=whole.arrow.drop_columns(FILE))
    return whole._replace(parts=(), extras=tuple(name for name in whole.extras if name != FILE))


def _text(item: object) -> str:
    return item.text if isinstance(item, Malformed) else repr(item)
