"""Small things to do with Arrow's arrays, without copying them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from python_gate.batch import ROW
from python_gate.inputs import startup
from python_gate.inputs.kinds import JSON, Type

startup.spare_pandas()  # every reader that uses Arrow imports this module first

CHUNK = 122_880  # DuckDB gives each thread one Arrow batch at a time
_FEW = 4_096  # values; chunks of fewer cost more to go through than to join
JSON_TYPE = pa.json_(pa.large_string())
TYPES = {
    **{"TINYINT": pa.int8(), "SMALLINT": pa.int16(), "INTEGER": pa.int32(), "BIGINT": pa.int64()},
    **{"UTINYINT": pa.uint8(), "USMALLINT": pa.uint16(), "UINTEGER": pa.uint32(), "UBIGINT": pa.uint64()},
    **{"DOUBLE": pa.float64(), "FLOAT": pa.float32(), "BOOLEAN": pa.bool_(), "VARCHAR": pa.large_string()},
    **{"DATE": pa.date32(), "TIMESTAMP": pa.timestamp("us"), "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC")},
}


def storage_type(kind: Type) -> Any:
    """How Arrow holds values of this type. None if they wouldn't come back as they went in."""
    if kind.kind == "decimal":
        return pa.decimal128(kind.precision, kind.scale)
    return pa.large_string() if kind == JSON else TYPES.get(kind.sql)


def storage(array: Any) -> Any:
    """A column of JSON as its text, and any other as it is."""
    if not isinstance(array.type, pa.BaseExtensionType):
        return array
    if not isinstance(array, pa.ChunkedArray):
        return array.storage
    return pa.chunked_array([chunk.storage for chunk in array.chunks], array.type.storage_type)


def as_json(texts: Any) -> Any:
    return JSON_TYPE.wrap_array(storage(texts).cast(pa.large_string()))


def wrap(values: Any, kind: Any, valid: Any = None) -> Any:
    """NumPy's values as an array."""
    return pa.Array.from_buffers(kind, len(values), [valid, pa.py_buffer(values)])


def counting(length: int, start: int = 1) -> Any:
    return wrap(np.arange(start, start + length, dtype=np.int64), pa.int64())


def table(arrays: dict[str, Any]) -> Any:
    """In batches that DuckDB's threads can share."""
    whole = pa.Table.from_arrays(list(arrays.values()), list(arrays))
    return pa.Table.from_batches(whole.to_batches(CHUNK)) if len(whole) > CHUNK else whole


def in_order(rows: Any) -> Any:
    """Rows that are numbered from 1, as a query gave them. Only some plans keep their order."""
    return rows if rows[ROW].equals(pa.chunked_array([counting(len(rows))])) else rows.sort_by(ROW)


def is_match(block: bytes, pattern: str) -> bool:
    """Whether RE2 matches the whole block, byte by byte. It is many times faster than Python's `re`."""
    bounds = pa.py_buffer(np.array([0, len(block)], np.int64))
    value = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, pa.py_buffer(block)])
    return bool(pc.match_substring_regex(value, rf"\A(?:{pattern})\z").true_count)


def bounds(texts: Any) -> Any:
    """Where each value of one chunk of text starts in its bytes, and where the last one ends."""
    offsets = np.frombuffer(texts.buffers()[1], "int32" if texts.type == pa.string() else "int64")
    return offsets[texts.offset : texts.offset + len(texts) + 1]


def first_bytes(texts: Any) -> Any:
    """For each byte, whether a value of this column starts with it. An empty value counts as starting with 0."""
    is_first = np.zeros(256, bool)
    for chunk in texts.chunks:
        if len(chunk) == chunk.null_count:
            continue
        at = bounds(chunk)
        starts = at[:-1]
        is_empty = starts == at[1:]
        if chunk.null_count:
            is_valid = chunk.is_valid().to_numpy(zero_copy_only=False)
            is_first[0] |= (is_empty & is_valid).any()
            starts = starts[is_valid & ~is_empty]
        elif is_empty.any():
            is_first[0] = True
            starts = starts[~is_empty]
        if len(starts):
            is_first[np.frombuffer(chunk.buffers()[2], "uint8").take(starts)] = True
    return is_first


def joined(arrays: Sequence[Any], sizes: Sequence[int]) -> Any:
    """One column of several, where None stands for nulls. None if their types differ in more than their offsets."""
    kinds = [array.type for array in arrays if array is not None] or [pa.null()]
    if all(kind in (pa.string(), pa.large_string()) for kind in kinds):
        kinds = [pa.large_string() if pa.large_string() in kinds else pa.string()]
    if any(kind != kinds[0] for kind in kinds):
        return None
    chunks = []
    for array, size in zip(arrays, sizes, strict=True):
        if array is None:
            chunks.append(pa.nulls(size, kinds[0]))
        else:
            chunks += array.chunks if array.type == kinds[0] else array.cast(kinds[0]).chunks
    whole = pa.chunked_array(chunks, kinds[0])
    if len(chunks) > 1 and len(whole) < len(chunks) * _FEW and whole.get_total_buffer_size() < 2**30:
        return pa.chunked_array([pa.concat_arrays(chunks)])
    return whole
