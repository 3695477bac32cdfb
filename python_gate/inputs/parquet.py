"""Parquet files, which DuckDB reads: where they lie, or into Arrow's memory."""

from __future__ import annotations

import glob
from pathlib import Path

import duckdb

from python_gate import sql
from python_gate.batch import ROW
from python_gate.inputs import kinds
from python_gate.inputs.memory import Allowance
from python_gate.inputs.source import Arrived, Source, Unreadable, counted_index, is_pandas_index, limit_columns, slot

_FEW_ROWS = 100_000
_CELL = 8  # bytes that a value is likely to take in Arrow, at least


def read(path: Path, name: str, con: duckdb.DuckDBPyConnection) -> Source:
    file = sql.literal(glob.escape(str(path)))
    scan = f"read_parquet({file}, hive_partitioning=false)"
    try:
        types = con.sql(f"from {scan}").types
        schema = con.execute(f"select name, num_children, type from parquet_schema({file})").fetchall()
        rows = con.execute(f"select count(*) from {scan}").fetchall()[0][0]
        notes = con.execute(f"select any_value(value) from parquet_kv_metadata({file}) where key = 'pandas'").fetchall()
        if rows < _FEW_ROWS:  # a damaged page shows only when it is read
            con.execute(f"select max(hash(columns(*))) from {scan}").fetchall()
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error:
        raise _damaged(name) from None
    limit_columns(len(types), name)
    has_int96 = any(stored_as == "INT96" for _, _, stored_as in schema)
    has_zones = any(kinds.TIMESTAMPTZ.sql in str(found) for found in types)
    if has_int96 or (has_zones and duckdb.__version__ < "2"):
        _refuse_nanoseconds(path, name)
    # The scan renames columns that differ only in case; the schema doesn't.
    names = []
    inside = 0
    for label, children, _ in schema[1:]:
        if not inside:
            names.append(label)
        inside += (children or 0) - bool(inside)
    columns: list[Arrived] = []
    values = [f"file_row_number + 1 as {ROW}"]
    if counted := counted_index(notes[0][0], names, rows):
        values.append(f"cast({counted[1].start} + file_row_number * {counted[1].step} as bigint) as {slot(0)}")
        columns.append(Arrived(counted[0], kinds.BIGINT))
    for index, (label, found) in enumerate(zip(names, types, strict=True)):
        if not is_pandas_index(label):
            column = Arrived(label, kinds.named(str(found)))
            value = f"case when not isnan(c{index}) then c{index} end" if column.type.kind == "float" else f"c{index}"
            if duckdb.__version__ < "2" and 0 < column.type.scale == column.type.precision < 38:  # as for frames
                column = Arrived(label, kinds.named(f"DECIMAL({column.type.scale + 1},{column.type.scale})"))
                value = f"cast({value} as {column.type.sql})"
            values.append(f"{value} as {slot(len(columns))}")
            columns.append(column)
    aliases = ", ".join(f"c{index}" for index in range(len(types)))
    return Source(
        f"(select {', '.join(values)} from {scan} as file({aliases}))", columns, rows, name=name, small=rows < _FEW_ROWS
    )


def in_arrow(source: Source, con: duckdb.DuckDBPyConnection, allowance: Allowance) -> Source:
    """Decoded once, and not at each scan, if there is room and Arrow gives all its types back."""
    rows = source.rows or 0
    if source.small or not allowance.has(rows * _CELL * (1 + len(source.columns))):
        return source
    import pyarrow as pa

    from python_gate.inputs import vectors

    if any(vectors.storage_type(column.type) is None or column.type == kinds.JSON for column in source.columns):
        return source
    batches = []
    query = con.sql(f"from {source.relation}")
    reader = query.to_arrow_reader(vectors.CHUNK)
    try:
        for batch in reader:
            if not allowance.takes(batch):
                return source
            batches.append(batch)
    except (OSError, pa.ArrowException):  # DuckDB's own scan will say what is wrong
        return source
    finally:
        reader.close()
    return source._replace(arrow=vectors.in_order(pa.Table.from_batches(batches)))


def _refuse_nanoseconds(path: Path, name: str) -> None:
    import pyarrow as pa

    from python_gate.inputs import nanoseconds

    try:
        nanoseconds.refuse_in_parquet(path, name)
    except (pa.ArrowInvalid, OSError):
        raise _damaged(name) from None


def _damaged(name: str) -> Unreadable:
    return Unreadable(f"{name} is not a whole Parquet file. Fetch it again.")
