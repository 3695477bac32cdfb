"""Values that Arrow, Parquet or DuckDB would change on the way in. Each lands whole, or blocks the batch."""

import datetime as dt
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batches import read

NANOS = 36_000_123_456_789
TIMES = [pa.duration("ns"), pa.timestamp("ns"), pa.timestamp("ns", "UTC"), pa.time64("ns")]
NESTINGS = {
    "plain": lambda leaf, value: pa.array([value], leaf),
    "list": lambda leaf, value: pa.array([[value, None]], pa.list_(leaf)),
    "array": lambda leaf, value: pa.array([[value]], pa.list_(leaf, 1)),
    "struct": lambda leaf, value: pa.array([{"a": [value]}], pa.struct({"a": pa.large_list(leaf)})),
    "map": lambda leaf, value: pa.array([[("a", value)]], pa.map_(pa.string(), leaf)),
}


def whole_or_refused(data):
    found = read(data)
    if found.batch.relation is None:
        return "Round" in found.fault("format")
    return "123456789" in found.columns["v"][0]


@pytest.mark.parametrize("leaf", TIMES, ids=str)
@pytest.mark.parametrize("nesting", NESTINGS)
def test_nanoseconds_are_never_cut(tmp_path, leaf, nesting):
    table = pa.table({"v": NESTINGS[nesting](leaf, NANOS)})
    pq.write_table(table, tmp_path / "a.parquet")
    pq.write_table(table, tmp_path / "b.parquet", use_deprecated_int96_timestamps=True)
    pl.from_arrow(table).write_parquet(tmp_path / "c.parquet")
    for data in (table, pl.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype), *tmp_path.iterdir()):
        assert whole_or_refused(data), data


@pytest.mark.parametrize("leaf", TIMES, ids=str)
@pytest.mark.parametrize("nesting", NESTINGS)
def test_whole_microseconds_load(leaf, nesting):
    both = pa.concat_arrays([NESTINGS[nesting](leaf, value) for value in (NANOS, NANOS - 789)])
    assert "123456" in read(pa.table({"v": both.slice(1)})).columns["v"][0]


def test_far_dates_in_int96_load(tmp_path):
    table = pa.table({"v": [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1), None]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert read(tmp_path / "a.parquet").columns["v"] == ["9999-12-31 00:00:00", "0001-01-01 00:00:00", None]


@pytest.mark.parametrize("value", [pd.Timedelta(NANOS), np.timedelta64(NANOS, "ns"), pd.Timestamp(NANOS, tz="UTC")])
def test_nanoseconds_in_python_values_are_never_cut(value):
    for cell in (value, [value], {"a": value}):
        assert whole_or_refused([{"v": cell}])
        assert whole_or_refused(pd.DataFrame({"v": [cell]}))


def test_polars_objects_are_read_as_python_values():
    key = uuid.UUID(int=7)
    frame = pl.DataFrame({"n": [1, 2], "v": pl.Series([key, None], dtype=pl.Object)})
    assert read(frame, {"v": "uuid"}).columns == {"n": ["1", "2"], "v": [str(key), None]}


@pytest.mark.parametrize("value", [object(), [object()], iter([1]), lambda: 1])
def test_an_object_whose_text_is_its_address_blocks(value):
    for data in ([{"v": value}], pl.DataFrame({"v": pl.Series([value], dtype=pl.Object)})):
        assert "Convert" in read(data).fault("format")
