"""A value becomes its column's type unchanged, or it is a misfit: by one rule, whatever the source."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batches import MISFIT, column_file, read

from python_gate.errors import ContractError

X = MISFIT
TEXTS = {
    "integer": {
        **{"4": "4", "4.0": "4", " +7 ": "7", "007": "7", "1e3": "1000", "1.5e1": "15", "\u22123": "-3", "NA": None},
        **{"1.5": X, "12_34": X, "0x1F": X, "2147483648": X, "1e-1": X, "true": X, "n/a": X, "$5": X, "1e999": X},
    },
    "bigint": {"9007199254740993": "9007199254740993", "9007199254740993.0": "9007199254740993", "9" * 19: X},
    "decimal(9,2)": {
        **{"1.20": "1.20", "1.2": "1.20", ".5": "0.50", "5.": "5.00", "1.23000": "1.23", "125e-2": "1.25"},
        **{"1.239": X, "1239e-3": X, "12345678": X, "0.30000000000000004": X, "inf": X, "5%": X, "\\N": None},
    },
    "double": {
        **{"0.1": "0.1", "0.10000000000000001": "0.1", "0.30000000000000004": "0.30000000000000004", "1e-5": "1e-05"},
        **{"-inf": "-inf", "nan": None, "NaN": None, "9007199254740993": X, "1e400": X, "1e-400": X, "1_0": X},
    },
    "float": {"0.1": "0.1", "16777216": "16777216.0", "16777217": X, "0.123456789012": X},
    "boolean": {"true": "true", "FALSE": "false", "1": "true", "0.0": "false", "Yes": "true", "2": X, "maybe": X},
    "date": {
        **{"2026-03-01": "2026-03-01", "2026-03-01 00:00:00": "2026-03-01", "2026-03-01T00:00Z": "2026-03-01"},
        **{"2026-03-01 10:30:00": X, "epoch": X, "infinity": X, "2026-02-30": X, "26-03-01": X, "45000": X},
    },
    "timestamp": {
        **{"2026-03-01": "2026-03-01 00:00:00", "2026-03-01T10:00": "2026-03-01 10:00:00"},
        **{"2026-03-01 10:00:00+05:30": "2026-03-01 04:30:00", "2026-03-01 10:00:00 -0100": "2026-03-01 11:00:00"},
        **{"2026-03-01 10:00:00.1234560": "2026-03-01 10:00:00.123456", "2026-03-01 10:00:00.1234567": X},
        **{"2026-03-01 24:00:00": X, "2026-03-01 10:00:00 EST": X, "now": X},
    },
    "timestamptz": {"2026-03-01T10:00:00Z": "2026-03-01 10:00:00+00", "2026-03-01 10:00-02": "2026-03-01 12:00:00+00"},
    "timestamp_ns": {"2026-03-01 10:00:00.123456789+01": "2026-03-01 09:00:00.123456789", "3026-03-01": X},
    "timestamp_s": {"2026-03-01 10:00:00": "2026-03-01 10:00:00", "2026-03-01 10:00:00.5": X},
    "time": {"10:00": "10:00:00", "9:05:01.5": "09:05:01.5", "25:00": X, "10:00+02": X, "2026-03-01 10:00": X},
    "varchar(3)": {"abc": "abc", "äöü": "äöü", "NA": "NA", " a": " a", "abcd": X},
    "uuid": {str(uuid.UUID(int=1)): str(uuid.UUID(int=1)), "1": X},
    "enum('a', 'NA')": {"a": "a", "NA": "NA", "b": X},
    "interval": {"2 days": "2 days", "0.0000001 seconds": X, "soon": X},
    "integer[]": {"[1, 2.0]": "[1, 2]", "[1.5]": X, '["a"]': X, "1": X},
    "struct(a int)": {'{"a": 1}': "{'a': 1}", '{"a": 1, "b": 2}': X},
    "bigint[]": {
        **{"[9007199254740993, 1e3]": "[9007199254740993, 1000]", "[12345678901234567.89]": X, "[1e-400, 0, 1]": X},
        **{"[9007199254740993.0]": X, "[1.0000000000000000001, 1]": X, "[1e3, -0.0, null]": "[1000, 0, NULL]"},
    },
    "double[]": {
        **{"[0.30000000000000004, 2]": "[0.30000000000000004, 2.0]", "[0.10000000000000001, 1E-5]": "[0.1, 1e-05]"},
        **{"[12345678901234567.89]": X, "[9007199254740993]": X, "[1e-400]": X, "[1e400]": X},
    },
    "decimal(38,18)[]": {
        **{"[1.1, 100]": "[1.100000000000000000, 100.000000000000000000]", "[0.1234567890123456789]": X},
        **{"[12345678901234567.89]": "[12345678901234567.890000000000000000]", "[1e-400]": X, "[1.1": X},
    },
    "struct(n decimal(18,2), t varchar)": {
        **{'{"n": 100}': "{'n': 100.00, 't': NULL}", '{"t": "1.50", "n": 1.5}': "{'n': 1.50, 't': 1.50}"},
        **{'{"n": 1.239}': X, '{"n": 1, "t": "1e-400 \\" 1.5"}': """{'n': 1.00, 't': '1e-400 " 1.5'}"""},
    },
    "struct(n decimal(18,2), j json)": {'{"n": 2, "j": 1.5}': "{'n': 2.00, 'j': 1.5}", '{"j": 1e-400}': X},
}


@pytest.mark.parametrize("form", ["csv", "frame", "records", "parquet"])
@pytest.mark.parametrize("data_type", TEXTS)
def test_text(tmp_path, data_type, form):
    texts = list(TEXTS[data_type])
    pq.write_table(pa.table({"v": texts}), tmp_path / "a.parquet")
    data = {
        "csv": column_file(tmp_path, texts),
        "frame": pd.DataFrame({"v": texts}),
        "records": [{"v": text} for text in texts],
        "parquet": tmp_path / "a.parquet",
    }
    found = read(data[form], {"v": data_type})
    assert dict(zip(texts, found.columns["v"], strict=True)) == TEXTS[data_type]
    assert [row["v"] for row in found.raw] == texts


NOON = dt.datetime(2026, 3, 1, 12)
OSLO = dt.timezone(dt.timedelta(hours=1))
VALUES = [
    ("integer", [4.0, 1.5, 3e9, float("inf"), float("nan")], ["4", X, X, X, None]),
    ("tinyint", [1, 128, None], ["1", X, None]),
    ("integer", [Decimal("4.00"), Decimal("4.50")], ["4", X]),
    ("integer", [True, False], ["1", "0"]),
    ("boolean", [0, 1, 2], ["false", "true", X]),
    ("boolean", [1.0, 0.5], ["true", X]),
    ("decimal(9,2)", [0.1 + 0.2, 1.005, 1e7, 1e-9, -19.99, 9999999.999999999], ["0.30", X, X, X, "-19.99", X]),
    ("decimal(38,18)", [0.1, 1e-5], ["0.100000000000000000", "0.000010000000000000"]),
    ("decimal(18,2)", [12345678901234.56], ["12345678901234.56"]),
    ("decimal(4,1)", [Decimal("1.50"), Decimal("1.55"), Decimal("1000.00")], ["1.5", X, X]),
    ("decimal(4,1)", [999, 1000], ["999.0", X]),
    ("double", [2**53, 2**53 + 1], ["9007199254740992.0", X]),
    ("double", [Decimal("0.1"), Decimal("0.12345678901234567890")], ["0.1", X]),
    ("float", [0.1, 0.1234567890123], ["0.1", X]),
    ("date", [NOON, NOON.replace(hour=0)], [X, "2026-03-01"]),
    ("timestamp", [NOON.date()], ["2026-03-01 00:00:00"]),
    ("timestamp", [NOON.replace(tzinfo=OSLO)], ["2026-03-01 11:00:00"]),
    ("timestamptz", [NOON], ["2026-03-01 12:00:00+00"]),
    ("timestamp", [20260301], [X]),
    ("varchar", [7, None], ["7", None]),
    ("varchar", [b"ok", b"\xff"], ["ok", X]),
    ("json", [1, 2], ["1", "2"]),
    ("bigint[]", [[1.0], [1.5]], ["[1]", X]),
]


@pytest.mark.parametrize(("data_type", "values", "expected"), VALUES)
def test_typed_values(tmp_path, data_type, values, expected):
    pq.write_table(table := pa.table({"v": values}), tmp_path / "a.parquet")
    for data in (table, tmp_path / "a.parquet", [{"v": value} for value in values]):
        assert read(data, {"v": data_type}).columns["v"] == expected
    # Alone, a value may take a short cut that its neighbours ruled out.
    assert [read(table.slice(at, 1), {"v": data_type}).columns["v"][0] for at in range(len(values))] == expected


def test_a_column_of_the_right_type_is_left_alone():
    (field,) = read(pd.DataFrame({"v": [1, 2]}), {"v": "int8"}).batch.fields
    assert (field.type, field.raw, field.misfit) == ("BIGINT", "v", None)


def test_nanoseconds_are_not_cut():
    frame = pd.DataFrame({"v": pd.to_datetime(["2026-03-01 10:00:00.000000001", "2026-03-01 10:00:00.000001000"])})
    assert read(frame, {"v": "timestamp"}).columns["v"] == [X, "2026-03-01 10:00:00.000001"]
    assert read(frame).types == {"v": "TIMESTAMP_NS"}
    assert read(frame.tail(1)).types == {"v": "TIMESTAMP"}
    aware = frame.assign(v=frame.v.dt.tz_localize("Europe/Oslo"))
    assert read(aware, {"v": "timestamptz"}).columns["v"] == [X, "2026-03-01 09:00:00.000001+00"]


def test_a_float32_is_read_by_its_own_digits():
    assert read(pd.DataFrame({"v": np.array([0.1], "float32")}), {"v": "decimal(9,2)"}).columns["v"] == ["0.10"]


def test_naive_times_are_in_the_declared_zone():
    texts = ["2026-07-01 12:00", "2026-07-01 12:00Z", "2026-03-29 02:30", "2026-10-25 02:30"]
    oslo = {"v": {"data_type": "timestamptz", "timezone": "Europe/Oslo"}}
    assert read(pa.table({"v": texts}), oslo).columns["v"] == ["2026-07-01 10:00:00+00", "2026-07-01 12:00:00+00", X, X]
    assert read([{"v": NOON}, {"v": NOON.replace(tzinfo=dt.timezone.utc)}], oslo).columns["v"] == [
        "2026-03-01 11:00:00+00",
        "2026-03-01 12:00:00+00",
    ]
    assert read(pd.DataFrame({"v": [NOON]}), oslo).columns["v"] == ["2026-03-01 11:00:00+00"]


def test_a_value_must_fit_the_stored_column_too(tmp_path):
    found = read(
        column_file(tmp_path, ["1.239", "1.230"]), {"v": "decimal(12,3)"}, stored={"n": "BIGINT", "V": "DECIMAL(9,2)"}
    )
    assert found.columns["v"] == [X, "1.230"]
    assert "decimal(9,2)" in found.batch.fields[1].expects
    assert read([{"v": "7"}, {"v": "007"}], {"v": "varchar"}, stored={"v": "BIGINT"}).columns["v"] == ["7", X]
    assert read([{"v": 7}], {"v": "integer"}, stored={"v": "VARCHAR"}).columns["v"] == ["7"]


def test_leading_zeros_fit_only_a_declared_number(tmp_path):
    assert read(column_file(tmp_path, ["007", "7", "0.0"]), stored={"v": "BIGINT"}).columns["v"] == [X, "7", "0"]


def test_null_values_count_in_every_column(tmp_path):
    file = column_file(tmp_path, ["-999", "5", "?"])
    for data_type in ("integer", "varchar", None):
        assert read(file, {"v": data_type}, null_values=("-999", "?")).columns["v"] == [None, "5", None]


def test_json_columns(tmp_path):
    found = read(column_file(tmp_path, ['{"a": 1}', "5", "word"]), {"v": "json"})
    assert found.columns["v"] == ['{"a": 1}', "5", X]
    assert read(found.raw, {"v": "json"}, remembered=found.batch.spellings, replay=True).columns == found.columns
    records = [{"v": "word"}, {"v": "5"}, {"v": '{"a":1}'}, {"v": {"a": Decimal("0.12345678901234567890")}}]
    assert read(records, {"v": "json"}).columns["v"] == ['"word"', '"5"', '{"a":1}', '{"a":0.12345678901234567890}']


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1", "-2", "NA", ""], "BIGINT"),
        (["1,234,567", "2"], "BIGINT"),
        (["1", "2.5", "1e-05"], "DOUBLE"),
        (["1,5", "2"], "DOUBLE"),
        (["1.5", "0.12345678901234567890"], "DECIMAL(38,20)"),
        (["true", "False"], "BOOLEAN"),
        (["2026-03-01"], "DATE"),
        (["13/02/2026", "01/03/2026"], "DATE"),
        (["2026-03-01", "2026-03-01 10:00:00"], "TIMESTAMP"),
        (["2026-03-01T10:00:00+01:00"], "TIMESTAMP WITH TIME ZONE"),
        (["2026-03-01 10:00:00"] * 300 + ["2026-03-01T10:00:00+02:00"], "TIMESTAMP WITH TIME ZONE"),
        (["2026-03-01 10:00:00"] * 300 + ["2026-03-01T10:00:00Z"], "TIMESTAMP WITH TIME ZONE"),
        (["10:00:00"], "TIME"),
        (["1"] * 300 + ["2.5"], "DOUBLE"),
        ([""] * 300 + ["2"], "BIGINT"),
        (["2026-03-01"] * 300 + ["2026-03-01 10:00"], "TIMESTAMP"),
        *(
            (texts, "VARCHAR")
            for texts in (
                ["007", "7"],
                ["", ""],
                ["NA"],
                ["+4712345678"],
                ["12E3"],
                ["192.168.100.200"],
                ["1" * 20],
                ["3:45"],
                ["1.2.10"],
                ["2026-02-30"],
                ["1", "true"],
                ["1"] * 300 + ["x"],
                ["1"] * 300 + ["007"],
                ["1"] * 300 + ["+4712345678"],
                ["1"] * 300 + ["12E3"],
                ["true"] * 300 + ["1"],
            )
        ),
    ],
)
def test_an_undeclared_column_holds_every_value(tmp_path, texts, expected):
    found = read(column_file(tmp_path, texts))
    assert (found.types["v"], found.batch.faults) == (expected, ())
    assert X not in found.columns["v"]
    if expected == "VARCHAR":
        assert found.columns["v"] == [text or None for text in texts]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.5], "DOUBLE"),
        (["1", "2"], "VARCHAR"),
        ([1, "x"], "VARCHAR"),
        ([2**53 + 1, 0.5], "DECIMAL(38,1)"),
        ([2**70], "VARCHAR"),
        ([Decimal("4.5"), Decimal("4.125")], "DECIMAL(38,3)"),
        ([{"a": 1}, None], "JSON"),
        ([1, "x"] * 150 + [[1]], "JSON"),
        ([NOON, NOON.replace(tzinfo=OSLO)], "TIMESTAMP WITH TIME ZONE"),
        ([None], "VARCHAR"),
    ],
)
def test_the_type_of_python_values(values, expected):
    found = read([{"v": value} for value in values])
    assert found.types["v"] == expected
    assert X not in found.columns["v"]


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({"data_type": "numbr"}, "numbr"),
        ({"data_type": "int); drop table t; --"}, "doesn't know"),
        ({"timezone": "Mars/Base"}, "Mars/Base"),
        ({"format": "%Q"}, "%Q"),
        ({"format": "dd/mm/yyyy"}, "%d/%m/%Y"),
        ({"decimal_mark": ";"}, "decimal_mark"),
    ],
)
def test_a_bad_setting_is_the_contracts_fault(spec, says):
    with pytest.raises(ContractError, match=r"sources\.yml:7: column v") as error:
        read([], {"v": spec})
    assert says in str(error.value)
