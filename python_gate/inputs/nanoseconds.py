"""Finds the nanoseconds that DuckDB would cut without a word, at any depth of a value."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from python_gate.inputs.source import Unreadable


def refuse_in_array(array: Any, name: str) -> None:
    if "[ns" not in str(getattr(array.type, "storage_type", array.type)):
        return
    for chunk in array.chunks:
        for leaf in _leaves(chunk):
            if _is_cut(leaf.type) and _has_nanoseconds(leaf):
                what = "durations" if pa.types.is_duration(leaf.type) else "times"
                raise Unreadable.in_column(name, f"has {what} finer than DuckDB's microsecond. Round them.")


def refuse_in_parquet(path: Path, name: str) -> None:
    """DuckDB cuts them from INT96, the timestamp of Hive and Spark, and 1.5 from any timestamp with a zone."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file, pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as coarse_file:
        for field, coarse_field in zip(file.schema_arrow, coarse_file.schema_arrow, strict=True):
            if "timestamp[ns" not in str(field.type) or (field == coarse_field and duckdb.__version__ >= "2"):
                continue
            batches = (each.iter_batches(columns=[field.name]) for each in (file, coarse_file))
            for fine, coarse in zip(*batches, strict=True):
                if any(map(_loses_digits, _leaves(fine[0]), _leaves(coarse[0]))):
                    start = f"{name} has nanoseconds in"
                    end = "which DuckDB would cut. Round them."
                    raise Unreadable(f"{start} {field.name}, {end}", without_names=f"{start} a column, {end}")


def _loses_digits(fine: Any, coarse: Any) -> bool:
    """For the same values, read with INT96 as nanoseconds and as microseconds."""
    if not pa.types.is_timestamp(fine.type):
        return False
    if fine.type == coarse.type:
        return _is_cut(fine.type) and _has_nanoseconds(fine)
    # A far date overflows as nanoseconds, and this product overflows in the same way.
    return not pc.multiply(coarse.cast(pa.int64()), 1000).equals(fine.cast(pa.int64()))


def _is_cut(arrow: Any) -> bool:
    if pa.types.is_timestamp(arrow):
        return arrow.unit == "ns" and arrow.tz is not None and duckdb.__version__ < "2"
    return bool(arrow == pa.duration("ns"))


def _has_nanoseconds(array: Any) -> bool:
    counts = array.cast(pa.int64())
    return not pc.multiply(pc.divide(counts, 1000), 1000).equals(counts)


def _leaves(array: Any) -> Iterator[Any]:
    """The arrays of plain values inside an array."""
    arrow = array.type
    if isinstance(array, pa.ExtensionArray):
        children = [array.storage]
    elif pa.types.is_dictionary(arrow):
        children = [array.dictionary_decode()]
    elif pa.types.is_run_end_encoded(arrow):
        children = [array.values]
    elif pa.types.is_map(arrow):
        children = [array.cast(pa.list_(arrow.field(0)))]
    elif pa.types.is_struct(arrow):
        children = array.flatten()
    elif pa.types.is_union(arrow):
        children = [array.field(index) for index in range(arrow.num_fields)]
    elif pa.types.is_nested(arrow):
        children = [array.flatten()]
    else:
        yield array
        return
    for child in children:
        yield from _leaves(child)
