"""A column in one other spelling is read that way; where two readings fit, nothing is guessed."""

import datetime as dt

import pytest
from batches import MISFIT, column_file, read

X = MISFIT
MONEY, COMMA, DAY_FIRST, MONTH_FIRST = "decimal(12,2)", "1.234,5", "%d/%m/%Y", "%m/%d/%Y"


@pytest.mark.parametrize(
    ("data_type", "texts", "expected", "spelling"),
    [
        (MONEY, ["1.234,50", "3,1", "1.500", "7", "x"], ["1234.50", "3.10", "1500.00", "7.00", X], COMMA),
        (MONEY, ["1\u00a0234,50", "\u22122,5"], ["1234.50", "-2.50"], COMMA),
        (MONEY, ["1,234.50", "1,500", "1,23,456.00"], ["1234.50", "1500.00", "123456.00"], "1,234.5"),
        (MONEY, ["1'234.50"], ["1234.50"], "1,234.5"),
        (MONEY, ["1.25", "2.50", "1,50"], ["1.25", "2.50", X], "plain"),
        (MONEY, ["1.239", "1.500"], [X, "1.50"], "plain"),
        (MONEY, ["1.500"] * 30 + ["1,5"], ["1.50"] * 30 + [X], None),
        ("integer", ["1.234.567", "1.500"], ["1234567", "1500"], COMMA),
        ("integer", ["1.500", "2.5", "3.0"], [X, X, "3"], "plain"),
        ("integer", ["1 500"], ["1500"], "?1,234.5"),
        ("date", ["13/02/2026", "1/3/2026", "31/02/2026"], ["2026-02-13", "2026-03-01", X], DAY_FIRST),
        ("date", ["02/13/2026", "01/03/2026"], ["2026-02-13", "2026-01-03"], MONTH_FIRST),
        ("date", ["01/01/2026"], ["2026-01-01"], "?" + DAY_FIRST),
        ("date", ["2 Mar 2026", "3 march 2026"], ["2026-03-02", "2026-03-03"], "%d %b %Y"),
        ("date", ["Mar 2, 2026"], ["2026-03-02"], "%b %d, %Y"),
        ("date", ["2026/03/02"], ["2026-03-02"], "%Y/%m/%d"),
        ("date", ["2026-03-10", "2026-3-1", "2026-02-31"], ["2026-03-10", "2026-03-01", X], "%Y-%m-%d"),
        ("date", ["20260302"], ["2026-03-02"], "%Y%m%d"),
        ("date", ["2026-03-01", "13/02/2026"], ["2026-03-01", X], None),
        ("date", ["13/02/2026 10:00", "13/02/2026 0:00"], [X, "2026-02-13"], DAY_FIRST),
        ("timestamp", ["2/13/2026 10:00 PM", "2/13/2026"], ["2026-02-13 22:00:00", "2026-02-13 00:00:00"], MONTH_FIRST),
        ("timestamp", ["2026-02-13 12:00:00 AM"], ["2026-02-13 00:00:00"], "%Y-%m-%d"),
        ("time", ["10:00 PM", "12:30:05 am"], ["22:00:00", "00:30:05"], "%I:%M %p"),
    ],
)
def test_one_reading(tmp_path, data_type, texts, expected, spelling):
    found = read(column_file(tmp_path, texts), {"v": data_type})
    assert (found.columns["v"], found.batch.faults) == (expected, ())
    assert found.batch.spellings.get("v") == spelling
    for row, value in list(zip(found.raw, expected, strict=True))[-3:]:
        assert read([row], {"v": data_type}, remembered=found.batch.spellings, replay=True).columns["v"] == [value]


@pytest.mark.parametrize(
    ("data_type", "texts", "separator", "remembered", "setting"),
    [
        ("date", ["01/02/2026"], ",", None, "format"),
        ("date", ["01/02/2026"], ",", "plain", "format"),
        ("date", ["01/02/2026"], ",", "?" + DAY_FIRST, "format"),
        ("date", ["13/02/2026", "02/13/2026", "01/02/2026"], ",", None, "format"),
        ("date", ["13/02/26"], ",", None, "format"),
        ("date", ["03/04/2026"] * 30 + ["13/04/2026"], ",", MONTH_FIRST, "format"),
        (None, ["01/02/2026"], ",", None, "format"),
        (MONEY, ["1,500"], ",", None, "decimal_mark"),
        (MONEY, ["1.500"], ";", None, "decimal_mark"),
        (MONEY, ["1.239", "1.250", "1,50"], ",", None, "decimal_mark"),
        (MONEY, ["1,500"] * 30 + ["1,5", "1.5"], ";", None, "decimal_mark"),
        ("integer", ["4.000", "5"], ",", None, "decimal_mark"),
    ],
)
def test_two_readings_block(tmp_path, data_type, texts, separator, remembered, setting):
    found = read(
        column_file(tmp_path, texts, separator), {"v": data_type}, remembered={"v": remembered} if remembered else {}
    )
    assert setting in found.fault("type")
    assert found.batch.faults[0].examples[0] == f"{texts[0]!r} (a.csv line 2)"
    assert "v" not in found.batch.spellings


@pytest.mark.parametrize(
    ("data_type", "text", "remembered", "expected"),
    [
        ("date", "01/02/2026", DAY_FIRST, "2026-02-01"),
        ("date", "01.02.2026", MONTH_FIRST, "2026-01-02"),
        ("date", "02/13/2026", DAY_FIRST, "2026-02-13"),
        (MONEY, "1.500", COMMA, "1500.00"),
        (MONEY, "1,500", COMMA, "1.50"),
        (MONEY, "1,500", "plain", "1500.00"),
        (MONEY, "2.5", COMMA, "2.50"),
    ],
)
def test_the_remembered_spelling_decides_only_between_two_readings(tmp_path, data_type, text, remembered, expected):
    found = read(column_file(tmp_path, [text]), {"v": data_type}, remembered={"V": remembered})
    assert (found.columns["v"], found.batch.faults) == ([expected], ())


def test_decimal_commas_in_one_column_cast_doubt_on_another():
    assert "decimal_mark" in read([{"b": "1.500", "a": "2,5"}], {"a": MONEY, "b": MONEY}).fault("type")


def test_a_declared_spelling_is_taken_to_the_letter(tmp_path):
    dates = {"v": {"data_type": "date", "format": DAY_FIRST}}
    texts = ["01/02/2026", "02/13/2026", "01/02/26", "epoch", "2026-02-01"]
    assert read(column_file(tmp_path, texts), dates).columns["v"] == ["2026-02-01", X, X, X, X]
    assert read([{"v": dt.date(2026, 2, 1)}, {"v": "01/02/2026"}], dates).columns["v"] == ["2026-02-01"] * 2
    commas = {"v": {"data_type": MONEY, "decimal_mark": ","}}
    assert read([{"v": "1.500"}, {"v": "2.5"}, {"v": 2.5}], commas).columns["v"] == ["1500.00", X, "2.50"]
    zoned = {"v": {"format": "%d/%m/%Y %H:%M %z"}}
    assert read([{"v": "01/02/2026 10:00 +0200"}], zoned).columns["v"] == ["2026-02-01 08:00:00+00"]
    assert read([{"v": 20260201}], {"v": {"format": "%Y%m%d"}}).columns["v"] == ["2026-02-01"]


def test_an_undeclared_column_with_two_readings_stays_text(tmp_path):
    found = read(column_file(tmp_path, ["01/02/2026"]))
    assert "stays text" in found.fault("type", blocks=False)
    assert found.columns["v"] == ["01/02/2026"]


def test_a_sensitive_value_is_no_example(tmp_path):
    found = read(column_file(tmp_path, ["01/02/1980"]), {"v": {"data_type": "date", "sensitive": True}})
    assert found.fault("type") and "1980" not in repr(found.batch.faults)
