"""A batch's identity is that of its values, from any kind of source and under any contract."""

import csv
import datetime as dt
import json
from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batches import DATABASE, contract
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from python_gate.inputs import stage
from python_gate.inputs.fingerprint import fingerprint

TIMES = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1))
VALUES = {
    "whole": st.integers(-(2**63), 2**63 - 1) | st.sampled_from([10**15, 10**15 - 1, -(10**14), 1 - 10**14]),
    "float": st.floats(-1e15, 1e15).filter(lambda value: value == 0 or abs(value) > 1e-90) | st.just(1.5e20),
    "price": st.decimals(-(10**6), 10**6, places=2),
    "long": st.decimals(-(10**20), 10**20, places=4),
    "flag": st.booleans(),
    "day": st.dates(dt.date(1900, 1, 1)),
    "naive": TIMES,
    "aware": TIMES.map(lambda time: time.replace(tzinfo=dt.timezone(dt.timedelta(hours=5, minutes=30)))),
    "text": st.text("aN-T0.1é", min_size=1, max_size=4) | st.sampled_from(["NA", "True", "2026-03-01", "plain"]),
}
ROWS = st.lists(
    st.fixed_dictionaries({name: st.none() | values for name, values in VALUES.items()}), min_size=1, max_size=4
)


def identity(data, columns=None, **dq):
    with DATABASE.cursor() as con, closing(stage(data, contract(columns, **dq), con)) as staged:
        return fingerprint(con, staged.typed({}, {}))


@settings(max_examples=25, phases=[Phase.generate])  # shrinking would take minutes
@given(ROWS)
def test_the_same_rows_from_any_source_under_any_contract(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("sources")
    rows = [{"n": number, **row} for number, row in enumerate(rows)]
    with (folder / "a.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, [*rows[0]][::-1])
        writer.writeheader()
        writer.writerows(rows[::-1])
    sparse = [{name: value for name, value in row.items() if value is not None} for row in rows]
    (folder / "a.jsonl").write_text("\n".join(json.dumps(row, default=str) for row in sparse))
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, folder / "a.parquet")
    expected = identity(rows).digest
    for source in (sparse, table, folder / "a.csv", folder / "a.jsonl", folder / "a.parquet"):
        assert identity(source).digest == expected, source
    strict = {"whole": "tinyint", "float": "integer", "day": "varchar", "text": "double"}
    assert identity(folder / "a.csv", strict, null_values=("a", "0"), extra_columns="ignore").digest == expected


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([{"a": 1, "b": 2}], [{"a": 2, "b": 1}]),
        ([{"a": 1, "b": None}], [{"a": None, "b": 1}]),
        ([{"a": 1, "b": 1}, {"a": 2, "b": 2}], [{"a": 1, "b": 2}, {"a": 2, "b": 1}]),
        ([{"a": 1}, {"a": 1}], [{"a": 2}, {"a": 2}]),
        ([{"a": 1}], [{"b": 1}]),
        ([{"a": 1}], [{"a": True}]),
        ([{"a": "7"}], [{"a": "007"}]),
        ([{"a": "7"}], [{"a": "7.0"}]),
        ([{"a": "true"}], [{"a": "TRUE"}]),
        ([{"a": "1.0"}, {"a": "1.00"}, {"a": "x"}], [{"a": "1.0"}, {"a": "1.0"}, {"a": "x"}]),
        ([{"a": "1.0", "n": 1}, {"a": "1.00", "n": 2}], [{"a": "1.00", "n": 1}, {"a": "1.0", "n": 2}]),
        ([{"a": 0.1 + 0.2}], [{"a": 0.3}]),
        ([{"a": Decimal("0.1234567890123456789")}], [{"a": Decimal("0.1234567890123456788")}]),
        ([{"a": {"x": 1}}], [{"a": {"x": 2}}]),
        ([{"a": 1}, 5], [{"a": 1}, 6]),
    ],
)
def test_other_rows_are_another_batch(one, other):
    assert identity(one).matches(identity(one[::-1]))
    assert not identity(one).matches(identity(other))


@pytest.mark.parametrize("text", ["", "NA"])
def test_how_a_null_is_written_is_kept_apart(text):
    written = identity([{"a": text, "n": 1}])
    for other in (identity([{"a": None, "n": 1}]), identity([{"n": 1}])):
        assert written.matches(other)
        assert not written.spells_nulls_like(other)


def test_a_large_batch_is_hashed_as_a_small_one_is(monkeypatch):
    texts = ("1.50", "NA", "True", "2026-03-01", "2026-02-30", "plain", None)
    rows = [dict.fromkeys("abcdefghijklmnopqrstuvwxyz", text) | {"s": "1"} for text in texts]
    small = identity(rows)
    monkeypatch.setattr("python_gate.inputs.fingerprint._PLANNING_COUNTS_BELOW", 0)
    assert identity(rows) == small


def test_a_slice_of_an_arrow_column_is_looked_at_where_it_lies():
    sliced = pa.table({"a": ["plain", "words", "1.50", None]}).slice(2)
    assert identity(sliced).digest == identity([{"a": 1.5}, {"a": None}]).digest
