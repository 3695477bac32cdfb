"""Frames, Arrow streams and records, and how their columns are matched."""

import datetime as dt
import io
import sys
import uuid
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from batches import DATABASE, MISFIT, contract, read, unpack

from python_gate.errors import ContractError
from python_gate.inputs import progress, records, stage


@pytest.mark.parametrize(
    ("values", "data_type", "expected"),
    [
        (pd.array([1, None], "Int16"), "SMALLINT", ["1", None]),
        (pd.array([True, None], "boolean"), "BOOLEAN", ["true", None]),
        (pd.array(["a", None], "string"), "VARCHAR", ["a", None]),
        (pd.array([1.5, None], "double[pyarrow]"), "DOUBLE", ["1.5", None]),
        (pd.Categorical(["a", None]), "VARCHAR", ["a", None]),
        (pd.Categorical([3, None]), "BIGINT", ["3", None]),
        (pd.Categorical([None, None]), "VARCHAR", [None, None]),
        (pd.Categorical([1, "a"]), "VARCHAR", ["1", "a"]),
        (pd.Series(["a", np.nan, pd.NA, pd.NaT], dtype=object), "VARCHAR", ["a", None, None, None]),
        (pd.Series([np.int32(1), 2, np.nan], dtype=object), "BIGINT", ["1", "2", None]),
        (np.array([np.nan, np.nan]), "VARCHAR", [None, None]),
        (np.array([1.5], "float16"), "FLOAT", ["1.5"]),
        (np.array([2**64 - 1], "uint64"), "UBIGINT", [str(2**64 - 1)]),
        (pd.to_datetime(["2026-03-01", None]), "TIMESTAMP", ["2026-03-01 00:00:00", None]),
        (
            pd.to_datetime(["2026-03-01"]).tz_localize("Europe/Oslo"),
            "TIMESTAMP WITH TIME ZONE",
            ["2026-02-28 23:00:00+00"],
        ),
        (pd.to_timedelta(["1h"]), "INTERVAL", ["01:00:00"]),
        (pd.period_range("2026-03", periods=1, freq="M"), "VARCHAR", ["2026-03"]),
        (pd.cut([1], [0, 5]), "VARCHAR", ["(0, 5]"]),
        (pd.arrays.SparseArray([1, 0]), "BIGINT", ["1", "0"]),
        ([uuid.UUID(int=1)], "VARCHAR", [str(uuid.UUID(int=1))]),
        ([dt.time(10, 30)], "TIME", ["10:30:00"]),
        (
            [np.array([1, 2]), {"a": np.nan, "b": {dt.date(2026, 3, 1)}}],
            "JSON",
            ["[1,2]", '{"a":null,"b":["2026-03-01"]}'],
        ),
    ],
)
def test_any_dtype(values, data_type, expected):
    frame = pd.DataFrame({"v": values})
    before = frame.copy(deep=True)
    found = read(frame)
    assert (found.types["v"], found.columns["v"]) == (data_type, expected)
    pd.testing.assert_frame_equal(frame, before)


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"a": [1], "b": ["x"], "c": [2]})
    assert read(frame.set_index(["a", "b"])).columns == {"a": ["1"], "b": ["x"], "c": ["2"]}
    assert read(frame.set_index("a", drop=False)).batch.faults == ()
    assert read(frame.rename_axis("a")).fault("schema")
    assert list(read(pa.Table.from_pandas(frame.set_axis(["row"]))).columns) == ["a", "b", "c"]
    assert list(read(pd.DataFrame([[1, 2]])).columns) == ["0", "1"]


def test_arrow_streams():
    frame = pl.DataFrame({"s": ["a"], "c": pl.Series(["x"], dtype=pl.Categorical), "n": [{"k": [1]}], "e": [None]})
    expected = {"s": ["a"], "c": ["x"], "n": ['{"k":[1]}'], "e": [None]}
    for data in (frame, frame.to_arrow().to_reader(), frame.to_arrow().to_batches()[0]):
        assert read(data).columns == expected
    huge = pa.table({"v": pa.array([Decimal(5), Decimal(10) ** 50], pa.decimal256(60, 0))})
    assert read(huge, {"v": "bigint"}).columns["v"] == ["5", MISFIT]


def test_rows_keep_their_numbers_across_chunks():
    with DATABASE.cursor() as con:
        frame = pd.DataFrame({"v": np.arange(1, 300_001) / 4, "t": "1"}).astype({"t": object})
        frame.loc[250_000, "t"] = "x"
        batch = stage(frame, contract({"v": "decimal(12,2)", "t": "int"}), con).typed({}, {})
        wrong = f"select _dq_row from {batch.relation} where v * 4 != _dq_row or {batch.fields[1].misfit}"
        assert con.execute(wrong).fetchall() == [(250_001,)]


def test_a_generator_is_read_once_and_can_be_typed_twice(monkeypatch):
    monkeypatch.setattr(records, "CHUNK", 2)
    rows = [{"a": 1}, {"a": 2}, {"a": 3}, {"a": 4}, {"a": 5.5, "b": None}, "junk", {"a": "6", "b": [1]}]
    with DATABASE.cursor() as con, closing(stage(iter(rows), contract(), con)) as staged:
        first, second = (unpack(staged.typed(stored, {}), con) for stored in ({}, {"a": "INTEGER", "b": "JSON"}))
    assert first.columns == {"a": ["1", "2", "3", "4", "5.5", None, "6"], "b": [None] * 6 + ["[1]"]}
    assert second.columns["a"] == ["1", "2", "3", "4", MISFIT, None, "6"]
    assert (second.places[-1], second.malformed) == ("row 7", ["'junk'"])


def test_the_generators_own_error_propagates():
    def rows():
        yield {"a": 1}
        raise ValueError("the API is down")

    with pytest.raises(ValueError, match="the API is down"):
        read(rows())


@pytest.mark.parametrize(
    "data", [5, None, {"a": [1]}, b"a,b", [(1, 2)], ["a.csv", {}], pd.Series([1]), io.StringIO("a")]
)
def test_other_objects_are_the_callers_fault(data):
    with pytest.raises(ContractError, match="Give "):
        read(data)


def test_no_rows():
    for data in ([], pd.DataFrame()):
        found = read(data, {"a": "integer"})
        assert (found.batch.rows, found.batch.faults) == (0, ())
    assert read(pd.DataFrame({"a": []}), {"a": "decimal(9,2)"}).types == {"a": "DECIMAL(9,2)"}


def test_columns_are_matched_without_case_or_outer_spaces():
    found = read([{" ID ": 1, "note": "a", 'x"; --': 2}], {"id": "integer", 'x"; --': None}, stored={"Note": "VARCHAR"})
    assert (found.columns, found.batch.faults) == ({"id": ["1"], "Note": ["a"], 'x"; --': ["2"]}, ())


def test_a_missing_column_leaves_the_rest_to_be_checked():
    columns = {"customer": "varchar", "note": {"optional": True}, "_batch_id": "varchar"}
    found = read([{"client": "c"}], columns, key=("id",))
    assert "lacks customer, id and has client" in found.fault("schema")
    assert found.columns == {"client": ["c"]}


@pytest.mark.parametrize("names", [["id", "ID"], ["id", "id"], ["_batch_id"], ["_Loaded_At"], ["_dq_row"]])
def test_names_that_cannot_land(names):
    assert names[-1] in read(pd.DataFrame([range(len(names))], columns=names)).fault("schema")


def test_extra_columns():
    rows, columns = [{"a": 1, "b": 2}], {"a": "integer"}
    assert read(rows, columns).batch.faults == ()
    assert "gains b" in read(rows, columns, stored={"a": "INTEGER"}).fault("schema", blocks=False)
    assert "found b" in read(rows, columns, extra_columns="fail").fault("schema")
    ignored = read(rows, columns, stored={"a": "INTEGER"}, extra_columns="ignore").batch
    assert ([field.lands for field in ignored.fields], ignored.faults) == ([True, False], ())


def test_what_cannot_be_stored_is_refused():
    deep = []
    for _ in range(300):
        deep = [deep]
    assert "deeper than the limit" in read([{"v": deep}]).fault("format")
    assert "surrogate" in read([{"v": "\ud83d"}]).fault("format")
    assert "surrogate" in read(pd.DataFrame({"v": pd.Series(["\ud83d"], dtype=object)})).fault("format")
    assert "5,001 columns" in read([dict.fromkeys(range(5001))]).fault("format")
    assert "microsecond" in read(pd.DataFrame({"v": pd.to_timedelta([1], "ns")})).fault("format")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(records, "CHUNK", 1)
    read([{"a": 1}, {"a": 2}])
    assert ("Reading records" in stream.getvalue()) == terminal == bool(stream.getvalue())
    with progress.counter("a\x1b[2J.csv") as show:
        show(1)
    assert "\x1b[2J" not in stream.getvalue()


def test_a_generator_may_reuse_its_dict():
    def rows():
        row = {}
        for row["n"] in range(3):
            yield row

    assert read(rows()).columns == {"n": ["0", "1", "2"]}


def test_a_type_outside_arrow_is_refused():
    assert "Cast it" in read(pl.DataFrame({"n": pl.Series([1], dtype=pl.Int128)})).fault("format")


def test_whole_floats_are_text_without_a_point():
    frame = pd.DataFrame({"id": [70, None, 2.05]})
    for data in (frame, frame.to_dict("records"), [{"id": 70.0}, {}, {"id": "2.05"}]):
        assert read(data, {"id": "varchar"}).columns == {"id": ["70", None, "2.05"]}
    assert read(frame, {"id": "double"}, stored={"id": "VARCHAR"}).columns == {"id": ["70.0", None, "2.05"]}


def test_a_named_range_index_is_a_column_in_arrow_and_parquet(tmp_path):
    frame = pd.DataFrame({"v": ["a", "b"]}, index=pd.RangeIndex(10, 4, -3, name="id"))
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (tmp_path / "a.parquet", pa.Table.from_pandas(frame)):
        assert read(data).columns == {"id": ["10", "7"], "v": ["a", "b"]}
    assert read(pa.Table.from_pandas(frame).slice(1)).columns == {"v": ["b"]}


def test_a_merge_of_files_that_differ_erases_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("id,email\n1,a\n")
    (tmp_path / "b.csv").write_text("id,state\n2,open\n")
    paths, stored = [tmp_path / "a.csv", tmp_path / "b.csv"], {"id": "BIGINT", "email": "VARCHAR"}
    found = read(paths, stored=stored, load="merge", key=("id",), extra_columns="ignore").fault("schema")
    assert "b.csv lacks email" in found
    assert not read(paths, stored=stored, extra_columns="ignore").batch.faults
