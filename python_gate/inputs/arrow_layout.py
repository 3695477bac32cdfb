"""Typed values for a source in Arrow's memory. Arrow takes the usual values, and `fit` each other one once."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from python_gate.batch import ROW
from python_gate.inputs import casts, frames, vectors
from python_gate.inputs.fit import MISFIT, Reading, whole_below
from python_gate.inputs.kinds import JSON


class Converted(NamedTuple):
    values: Any
    seen: int = 0  # the bits of `fit`, over all rows
    bits: Any = None  # and for each row, if some row is a misfit


class _Begun(NamedTuple):
    """A column as far as Arrow could type it."""

    usual: Converted | None
    others: Any = None  # the raw values that are left for `fit`
    is_other: Any = None  # for each row, whether it has one of those; None if all do
    which: Any = None  # for each such row, the position of its value in `others`; None if they are in step


# Given raw values of equal length by column, the typed values and bits by column.
InSql = Callable[[Any, Mapping[int, Reading]], Mapping[int, tuple[Any, Any]]]


def convert(
    arrays: Mapping[int, Any], readings: Mapping[int, Reading], in_sql: InSql, is_small: bool
) -> dict[int, Converted]:
    def begin(index: int) -> _Begun:
        return _begin(arrays[index], readings[index])

    if is_small:
        begun = {index: begin(index) for index in readings}
    else:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            begun = dict(zip(readings, pool.map(begin, readings), strict=True))
    others = {index: each.others for index, each in begun.items() if each.others is not None}
    fitted = in_sql(_side_by_side(others), {index: readings[index] for index in others}) if others else {}
    done = {}
    for index, each in begun.items():
        column = _finished(each, *fitted[index]) if index in fitted else each.usual
        assert column
        is_json = readings[index].target == JSON
        done[index] = column._replace(values=vectors.as_json(column.values)) if is_json else column
    return done


def _begin(array: Any, reading: Reading) -> _Begun:
    if not reading.textual:
        is_simple = not (reading.stored or reading.zone or reading.null_numbers)
        is_simple = is_simple and not _may_have_lost_digits(array, reading)
        values = frames.recast(array, reading.source, reading.target) if is_simple else None
        return _Begun(None, array) if values is None else _Begun(Converted(values))
    cast = casts.usual(array, reading)
    usual = Converted(*cast) if cast else None
    if usual and usual.values.null_count == array.null_count:
        return _Begun(usual)
    texts = vectors.storage(array)
    is_other = None
    if usual and usual.values.null_count < len(array):
        is_other = pc.and_(usual.values.is_null(), texts.is_valid())
        texts = texts.filter(is_other)
    texts = texts.cast(pa.large_string())  # so that the distinct ones may pass 2 GB
    encoded = texts.dictionary_encode()
    distinct = pa.chunked_array([chunk.dictionary for chunk in encoded.chunks[-1:]], texts.type)
    which = pa.chunked_array([chunk.indices for chunk in encoded.chunks], pa.int32())
    return _Begun(usual, vectors.as_json(distinct) if reading.cells else distinct, is_other, which)


def _may_have_lost_digits(array: Any, reading: Reading) -> bool:
    """Arrow's cast takes any float that is whole for an integer."""
    if (reading.source.kind, reading.target.kind) != ("float", "integer"):
        return False
    return any(abs(end or 0) >= whole_below(reading.source) for end in pc.min_max(array).as_py().values())


def _side_by_side(arrays: Mapping[int, Any]) -> dict[Any, Any]:
    """Filled up with nulls to one length, and numbered, so that one query types them all."""
    length = max(map(len, arrays.values()))
    filled: dict[Any, Any] = {ROW: vectors.counting(length)}
    for index, array in arrays.items():
        padding = [pa.nulls(length - len(array), array.type)] if len(array) < length else []
        filled[index] = pa.chunked_array([*array.chunks, *padding], array.type)
    return filled


def _finished(begun: _Begun, values: Any, bits: Any) -> Converted:
    values = vectors.storage(values).slice(0, len(begun.others))
    bits = bits.slice(0, len(begun.others))
    seen = reduce(or_, pc.unique(bits).to_pylist(), 0)
    if begun.which is not None:
        values = values.take(begun.which)
        bits = bits.take(begun.which).fill_null(0) if seen & MISFIT else None
    if begun.usual and begun.is_other is not None:
        seen |= begun.usual.seen
        values = _among(begun.usual.values, begun.is_other, values)
        if seen & MISFIT:
            bits = _among(pa.chunked_array([np.zeros(len(values), "uint8")]), begun.is_other, bits)
    return Converted(values, seen, bits if seen & MISFIT else None)


def _among(usual: Any, is_other: Any, others: Any) -> Any:
    others = others.cast(usual.type).combine_chunks()
    return pc.replace_with_mask(usual, is_other.combine_chunks(), others)
