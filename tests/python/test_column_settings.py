"""Where a column's values are, and how they are written."""

import datetime as dt
import json
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batches import MISFIT, column_file, read, write
from hypothesis import given
from hypothesis import strategies as st

from python_gate import ContractError


def typed(folder, values, data_type, **settings):
    return read(column_file(folder, values), {"v": {"data_type": data_type, **settings}})


@pytest.mark.parametrize("data_type", ["double", "integer", "decimal(9,2)", "varchar", None])
def test_a_number_that_stands_for_null_is_null_from_every_source(data_type, tmp_path):
    frame = pd.DataFrame({"v": [-999.0, 4.0]})
    frame.to_parquet(tmp_path / "a.parquet")
    sources = [frame, frame.astype(int), tmp_path / "a.parquet", [{"v": Decimal("-999.0")}, {"v": Decimal(4)}]]
    if data_type != "varchar":
        sources += [[{"v": -999.0}, {"v": 4}], column_file(tmp_path, ["-999.0", "4"])]
    for data in sources:
        found = read(data, {"v": data_type}, null_values=("-999",))
        assert [value and float(value) for value in found.columns["v"]] == [None, 4]
        assert float(found.raw[0]["v"]) == -999


def test_a_float_that_may_have_lost_digits_is_no_id():
    frame = pd.DataFrame({"v": [2.0**53, 7.0]})
    for data_type in ("bigint", "decimal(38,0)", "varchar"):
        found = read(frame, {"v": data_type})
        assert found.columns["v"] == [MISFIT, "7"]
    assert "lost digits" in read(frame, {"v": "bigint"}).batch.fields[0].expects


@pytest.mark.parametrize(
    ("settings", "cases"),
    [
        ({"unit": "$"}, {"$5.10": "5.10", "-$1,000.00": "-1000.00", "$-2": "-2.00", "3 $": "3.00", "4": "4.00"}),
        ({"unit": "$"}, {"$": MISFIT, "£3": MISFIT, "1$2": MISFIT, "($2)": MISFIT, "$2-": MISFIT, "": None}),
        ({"unit": "EUR", "decimal_mark": ","}, {"1.234,50\u00a0EUR": "1234.50", "EUR -2": "-2.00", "2 USD": MISFIT}),
        ({"unit": "R$", "negative": "parentheses"}, {"(R$2)": "-2.00", "R$ (3)": "-3.00", "(-4)": MISFIT, "(": MISFIT}),
        ({"unit": "€", "negative": "trailing"}, {"2- €": "-2.00", "3 €-": "-3.00", "-4-": MISFIT, "-": MISFIT}),
    ],
)
def test_a_unit_and_a_sign_are_read_only_as_stated(settings, cases, tmp_path):
    found = typed(tmp_path, list(cases), "decimal(9,2)", **settings)
    assert found.columns["v"] == list(cases.values())
    assert [row["v"] for row in found.raw] == [text or None for text in cases]


@given(cents=st.integers(-(10**9), 10**9), unit=st.sampled_from(["$", "kr.", "%", "(US)"]), before=st.booleans())
def test_any_amount_survives_its_unit_and_its_brackets(cents, unit, before):
    amount = Decimal(cents) / 100
    text = f"{unit}{abs(amount):,.2f}" if before else f"{abs(amount):,.2f} {unit}"
    settings = {"data_type": "decimal(12,2)", "unit": unit, "negative": "parentheses", "decimal_mark": "."}
    assert read([{"v": f"({text})" if cents < 0 else text}], {"v": settings}).columns["v"] == [f"{amount:.2f}"]


@pytest.mark.parametrize(
    ("value", "data_type", "setting"),
    [
        ("5 €", "double", "`unit`"),
        ("n/a", "double", "`null_values`"),
        ("Grand Total", "bigint", "`skip_lines`"),
        ("46094", "date", "format its cells as dates"),
        ("(5.00)", "double", "`negative: parentheses`"),
        ("5.00-", "double", "`negative: trailing`"),
        ("1772445600", "timestamp", "`format: unix_seconds`"),
        ("1772445600000", "timestamp", "`format: unix_milliseconds`"),
        ("2026-03-03 14:59:33.1234567", "timestamp", "`finer_digits: cut`"),
        ("2026-03-03 14:59:33 BST", "timestamptz", "`timezone`"),
    ],
)
def test_a_value_that_a_setting_would_read_names_it(value, data_type, setting, tmp_path):
    found = typed(tmp_path, [value], data_type)
    assert found.columns["v"] == [MISFIT] and setting in found.batch.fields[1].expects


@pytest.mark.parametrize(
    ("settings", "cases"),
    [
        ({"format": "unix_seconds"}, {"1772445600.5": "2026-03-02 10:00:00.5", "1772445600000": MISFIT, "1e9": MISFIT}),
        ({"format": "unix_milliseconds"}, {"-1": "1969-12-31 23:59:59.999", "1.0001": MISFIT}),
        ({"format": ["%d/%m/%Y", "%m/%d/%Y"]}, {"13/02/2026": "2026-02-13 00:00:00", "01/02/2026": MISFIT}),
        (
            {"format": ["iso", "unix_seconds"]},
            {"2026-03-02T10:00+01": "2026-03-02 09:00:00", "0": "1970-01-01 00:00:00"},
        ),
        ({"finer_digits": "cut"}, {"9999-12-31 23:59:59.9999999": "9999-12-31 23:59:59.999999"}),
        (
            {"finer_digits": "cut", "format": "%d.%m.%Y %H:%M:%S.%f"},
            {"02.03.2026 10:00:00.1234567": "2026-03-02 10:00:00.123456"},
        ),
        (
            {"format": "%Y-%m-%d %H:%M %Z"},
            {"2026-07-01 12:00 UTC": "2026-07-01 12:00:00", "2026-07-01 12:00 Europe/London": "2026-07-01 11:00:00"},
        ),
        ({"format": "%Y-%m-%d %H:%M %Z"}, {"2026-07-01 12:00 BST": MISFIT, "2026-07-01 12:00 IST": MISFIT}),
    ],
)
def test_times_are_read_only_as_stated(settings, cases, tmp_path):
    assert typed(tmp_path, list(cases), "timestamp", **settings).columns["v"] == list(cases.values())


def test_a_frames_numbers_and_nanoseconds_take_the_same_settings():
    frame = pd.DataFrame({"a": [1772445600.0, None], "b": pd.to_datetime(["2026-03-02 10:00:00.123456789", None])})
    found = read(frame, {"a": {"format": "unix_seconds"}, "b": {"data_type": "timestamp", "finer_digits": "cut"}})
    assert found.rows == [("2026-03-02 10:00:00+00", "2026-03-02 10:00:00.123456"), (None, None)]


@pytest.mark.parametrize("zone", ["BST", "est", "CET"])
def test_a_zones_abbreviation_is_no_timezone(zone):
    with pytest.raises(ContractError, match="may mean several"):
        read([{"v": "2026-07-01"}], {"v": {"data_type": "timestamptz", "timezone": zone}})


def test_a_date_is_the_day_that_was_written(tmp_path):
    moments = ["2026-03-01T00:00:00-05:00", "2026-02-28T19:00:00-05:00"]
    frame = pd.DataFrame({"v": pd.to_datetime(moments).tz_convert("America/New_York")})
    for data in (frame, [{"v": dt.datetime.fromisoformat(each)} for each in moments]):
        assert read(data, {"v": "date"}).columns["v"] == ["2026-03-01", MISFIT]
    found = typed(tmp_path, ["01.03.2026 +0100"], "date", format="%d.%m.%Y %z")
    assert found.columns["v"] == ["2026-03-01"]


def test_a_stray_among_values_that_prove_the_decimal_mark_fails_alone(tmp_path):
    found = typed(tmp_path, ["1.659", "1.66", *["2,5"] * 20], "double", decimal_mark=",")
    assert (found.batch.faults, found.columns["v"][:2]) == ((), ["1659.0", MISFIT])
    assert "decimal_mark" in typed(tmp_path, ["1,659", "1,66"], "double", decimal_mark=".").fault("type")


def test_a_heading_for_people_is_matched_where_nothing_else_fits(tmp_path):
    first = write(tmp_path, "a.csv", "Order ID,Unit-Price\n1,2\n")
    second = write(tmp_path, "b.csv", "orderId,unit price\n3,4\n")
    found = read([first, second], {"order_id": "integer"}, stored={"unit_price": "BIGINT"})
    assert (found.columns, found.batch.faults) == ({"order_id": ["1", "3"], "unit_price": ["2", "4"]}, ())
    assert [*read([{"Order ID": 1, "order_id": 2}], {"order_id": "integer"}).columns] == ["Order ID", "order_id"]
    for optional in (False, True):
        both = read([{"Order ID": 1, "OrderID": 2}], {"order_id": {"optional": optional}})
        assert "`from`" in both.fault("schema")


def test_from_takes_a_heading_before_the_columns_own_name():
    assert read([{"b": 1, "a": 2}], {"a": {"from_": "b"}, "b": {"from_": "a"}}).columns == {"a": ["1"], "b": ["2"]}
    assert read([{"Amount (EUR)": 1, "total": 2}], {"total": {"from_": "Amount (EUR)"}}).fault("schema")
    assert read([{"total": 2}], {"total": {"from_": "Amount (EUR)"}}).columns == {"total": ["2"]}


def test_from_takes_a_path_into_any_nested_value(tmp_path):
    rows = [{"shop": {"place": {"id": 7}}}, {"shop": {"place": None}}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    lines = write(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows)))
    column = {"place_id": {"data_type": "integer", "from_": "shop.place.id"}}
    for data in (rows, pd.DataFrame(rows), pa.Table.from_pylist(rows), tmp_path / "a.parquet", lines):
        assert read(data, column).columns["place_id"] == ["7", None]
    assert read([lines, tmp_path / "a.parquet"], column).columns["place_id"] == ["7", None] * 2
    assert "place_id" in read([{"shop": {"id": 7}}], column).fault("schema")
    fixed = [{"shop": {"place": {"id": "x"}}, "place_id": 8}]
    assert read(fixed, column, replay=True).columns["place_id"] == ["8"]


def test_a_long_number_keeps_its_digits_on_the_way_out_of_an_object(tmp_path):
    file = write(tmp_path, "a.json", '[{"price": {"net": 0.12345678901234567891}}, {"price": {"net": 1.5}}]')
    found = read(file, {"net": {"data_type": "decimal(38,20)", "from_": "price.net"}})
    assert found.columns["net"] == ["0.12345678901234567891", "1.50000000000000000000"]


def test_a_number_past_a_doubles_range_is_not_bent_on_the_way_out_of_an_object(tmp_path):
    file = write(
        tmp_path, "a.jsonl", "".join(f'{{"a": {{"n": {n}}}}}\n' for n in ("1e-400", "2.5e-324", "1e400", "1e3"))
    )
    assert read(file, {"n": {"data_type": "double", "from_": "a.n"}}).columns["n"] == [MISFIT] * 3 + ["1000.0"]
    texts = read(file, {"n": {"data_type": "varchar", "from_": "a.n"}}).columns["n"]
    assert list(map(Decimal, texts)) == list(map(Decimal, ["1e-400", "2.5e-324", "1e400", "1e3"]))


def test_a_repeated_name_among_ignored_columns_is_harmless(tmp_path):
    file = write(tmp_path, "a.csv", "id,note,note\n1,a,b\n")
    assert read(file, {"id": "integer"}, extra_columns="ignore").batch.faults == ()
    assert "`extra_columns: ignore`" in read(file, {"id": "integer"}).fault("schema")
    assert read(file, {"note": "varchar"}, extra_columns="ignore").fault("schema")


def test_one_files_decimal_comma_says_nothing_of_a_file_of_another_dialect(tmp_path):
    (tmp_path / "us.csv").write_text("id,v\n1,1.500\n")
    (tmp_path / "de.csv").write_text("id;v\n2;1.234,5\n3;1.234,5\n")
    found = read([tmp_path / "us.csv", tmp_path / "de.csv"], {"id": "integer", "v": "decimal(12,3)"})
    assert "decimal_mark" in found.fault("type")


def test_a_setting_that_is_set_is_not_advised(tmp_path):
    [field] = [each for each in typed(tmp_path, ["£3"], "double", unit="$").batch.fields if each.misfit]
    assert "`unit`" not in field.expects
