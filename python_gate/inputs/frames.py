"""pandas frames and Arrow streams, read where they lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection, Error, __version__

from python_gate.batch import ROW
from python_gate.inputs import kinds, nanoseconds, objects, vectors
from python_gate.inputs.kinds import Type
from python_gate.inputs.source import Arrived, Source, Unreadable, counted_index, is_pandas_index, limit_columns, slot
from python_gate.inputs.vectors import CHUNK, JSON_TYPE, TYPES

_types = {arrow: kinds.named(name) for name, arrow in TYPES.items()} | {pa.string(): kinds.TEXT, JSON_TYPE: kinds.JSON}
_types[pa.null()] = kinds.NULL  # which DuckDB 1.5 calls integer


def from_pandas(frame: Any, con: DuckDBPyConnection) -> Source:
    limit_columns(frame.shape[1], "The frame")
    series = [(_label(name), values) for name, values in frame.items()]
    for level, name in reversed(list(enumerate(frame.index.names))):
        if name is not None:
            values = frame.index.get_level_values(level)
            # `set_index(drop=False)` leaves one column in two places.
            if not any(label == _label(name) and other.array.equals(values.array) for label, other in series):
                series.insert(0, (_label(name), values))
    columns = [(name, *_array(values, name)) for name, values in series]
    return from_arrays(columns, len(frame), con)


def from_stream(data: Any, con: DuckDBPyConnection) -> Source:
    try:
        table = data if isinstance(data, pa.Table) else pa.RecordBatchReader.from_stream(data).read_all()
    except pa.ArrowInvalid as error:
        if "format string" not in str(error):
            raise
        raise Unreadable(f"A column has a type outside Arrow, such as polars' Int128 ({error}). Cast it.") from None
    limit_columns(table.num_columns, "The table")
    pairs = zip(table.column_names, table.columns, strict=True)
    columns = [(name, *_streamed(data, name, array)) for name, array in pairs if not is_pandas_index(name)]
    if index := counted_index((table.schema.metadata or {}).get(b"pandas"), table.column_names, len(table)):
        columns.insert(0, (index[0], pa.array(index[1], pa.int64()), False))
    return from_arrays(columns, len(table), con)


def from_arrays(columns: Sequence[tuple[str, Any, bool]], rows: int, con: DuckDBPyConnection) -> Source:
    """Each column is a name, an array, and whether `objects.column` made it."""
    arrays = {ROW: vectors.counting(rows)}
    arrived = []
    for index, (name, array, loose) in enumerate(columns):
        arrays[slot(index)] = array = _readable(array, name)
        found = _type(array.type, name, con)
        own = kinds.named(f"DECIMAL(38,{found.scale})") if loose and found.kind == "decimal" else None
        if array.null_count == rows and found.kind in ("float", "text"):
            own = kinds.TEXT  # pandas calls an empty column float
        arrived.append(Arrived(name, found, loose and array.type == JSON_TYPE, own))
    return Source("", arrived, rows, arrow=vectors.table(arrays), small=rows <= CHUNK)


def recast(array: Any, source: Type, target: Type) -> Any:
    """The array as `target`, if that is quick and leaves every value as it is; else None, and SQL decides."""
    if source.kind == "null":
        return pa.nulls(len(array), TYPES[target.sql]) if target.sql in TYPES else None
    if source.kind in ("integer", "float") and target.kind == "decimal" and target.precision <= 18:
        return _as_decimal(array, target) if source.sql != "FLOAT" else None
    whole = source.kind in ("integer", "float") and target.kind == "integer"
    wider = source.kind == "integer" and target.sql == "DOUBLE"
    if source == kinds.TIMESTAMP and target.kind == "date":
        days = array.cast(pa.date32(), safe=False)
        return days if days.cast(array.type).equals(array) else None
    if target.sql in TYPES and (whole or wider or source.kind == target.kind == "timestamp"):
        try:
            return array.cast(TYPES[target.sql], safe=True)
        except pa.ArrowException:
            return None
    return None


def _as_decimal(array: Any, target: Type) -> Any:
    unit = 10.0**target.scale
    chunks = []
    for start in range(0, len(array), CHUNK):  # in pieces that stay in the processor's cache
        values = array.slice(start, CHUNK).to_numpy()
        missing = np.isnan(values) if array.null_count else None
        values = values if missing is None else np.where(missing, 0, values)
        if np.abs(values, dtype=np.float64).max() >= min(10.0 ** (min(target.precision, 15) - target.scale), 1e13):
            return None
        scaled = np.rint(values * unit)
        near = scaled / unit
        # A float this close to a decimal is that decimal at 15 digits.
        if not np.array_equal(near, values) and (np.abs(near - values) > np.abs(near) * 3.5e-16).any():
            return None
        if np.abs(scaled).max() >= 10.0**target.precision:
            return None
        valid = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
        chunks.append(vectors.wrap(scaled.astype(np.int64), pa.decimal64(target.precision, target.scale), valid))
    return pa.chunked_array(chunks, pa.decimal64(target.precision, target.scale))


def _label(name: object) -> str:
    return "_".join(str(part) for part in name if part != "") if isinstance(name, tuple) else str(name)


def _streamed(data: Any, name: str, array: Any) -> tuple[Any, bool]:
    """polars streams an `Object` column as the objects' addresses, so its values are taken from the frame."""
    is_polars = any(cls.__module__.split(".")[0] == "polars" for cls in type(data).__mro__)
    if is_polars and data[name].dtype.is_object():
        return objects.column(data[name].to_list(), name), True
    return array, False


def _array(values: Any, name: str) -> tuple[Any, bool]:
    dtype = values.dtype
    if dtype.name == "category":
        labels, loose = _array(dtype.categories, name)
        codes = np.asarray(values.array.codes)
        return labels.take(pa.array(codes, mask=codes < 0)), loose
    if dtype.name == "object":
        from pandas.api.types import infer_dtype

        if infer_dtype(values, skipna=True) == "string":
            try:
                return pa.array(values, pa.large_string(), from_pandas=True), False
            except (UnicodeError, pa.ArrowException):
                pass  # `objects.column` knows more ways of being missing, and words the error
    elif not dtype.name.startswith(("period", "interval", "Sparse", "complex", "float128")):
        try:
            plain = isinstance(dtype, np.dtype)
            return pa.array(values.values if plain else values.array, from_pandas=True), False
        except (TypeError, UnicodeError, pa.ArrowException):
            pass  # a dtype that Arrow doesn't know
    return objects.column(values.tolist(), name), True


def _readable(array: Any, name: str) -> Any:
    """The array with NaN as null, in a type that DuckDB reads whole."""
    array = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if array.num_chunks > 64 and len(array) < array.num_chunks * 2048:
        array = pa.chunked_array([array.combine_chunks()])
    arrow = array.type
    if pa.types.is_dictionary(arrow):
        plain = pa.large_string() if arrow.value_type == pa.string_view() else arrow.value_type
        return _readable(array.cast(pa.dictionary(arrow.index_type, plain)).cast(plain), name)
    if arrow == pa.string_view():  # polars' text, for which Arrow has few kernels
        return array.cast(pa.large_string())
    if pa.types.is_floating(arrow):
        array = array.cast(pa.float32()) if arrow == pa.float16() else array
        nan = pc.is_nan(array)
        return pc.if_else(nan, None, array) if pc.any(nan).as_py() else array
    if pa.types.is_decimal128(arrow) and arrow.precision == arrow.scale < 38 and __version__ < "2":
        return array.cast(pa.decimal128(arrow.precision + 1, arrow.scale))  # DuckDB 1.5 would write .5 into JSON
    if pa.types.is_decimal256(arrow):
        return array.cast(pa.decimal128(arrow.precision, arrow.scale) if arrow.precision <= 38 else pa.large_string())
    if pa.types.is_timestamp(arrow) and arrow.unit != "us":
        micro = recast(array, kinds.TIMESTAMP, kinds.TIMESTAMPTZ if arrow.tz else kinds.TIMESTAMP)
        if micro is None and arrow.tz and __version__ < "2":  # DuckDB 1.5 would cut the nanoseconds
            return array.cast(pa.large_string())
        return array if micro is None else micro
    nanoseconds.refuse_in_array(array, name)
    if arrow == pa.duration("ns"):
        return array.cast(pa.duration("us"))
    return array


def _type(arrow: Any, name: str, con: DuckDBPyConnection) -> Type:
    if isinstance(arrow, pa.ExtensionType) or arrow not in _types:
        try:
            found = kinds.named(str(con.from_arrow(pa.table([pa.nulls(0, arrow)], ["value"])).types[0]))
        except (Error, pa.ArrowException):
            raise Unreadable.in_column(name, f"has the type {arrow}, which DuckDB can't read. Cast it.") from None
        if isinstance(arrow, pa.ExtensionType):  # not hashable
            return found
        _types[arrow] = found
    return _types[arrow]
