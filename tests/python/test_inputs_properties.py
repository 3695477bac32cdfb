"""Any table, in any form, reads back equal; and our own splitting of lines agrees with two other parsers."""

import csv
import datetime as dt
import gzip
import io
import json
from decimal import Decimal, localcontext

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from batches import DATABASE, MISFIT, read, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from python_gate.contract import Settings
from python_gate.inputs import delimited, lines
from python_gate.inputs.header import Header
from python_gate.inputs.skips import Repeats
from python_gate.inputs.splitter import Splitter

TEXT = st.text("ab1 ,;\t\"'\n\r#\\é😀", min_size=1, max_size=6)
MOMENTS = st.datetimes(dt.datetime(1700, 1, 1), dt.datetime(2200, 1, 1))
VALUES = {
    "varchar": TEXT,
    "bigint": st.integers(-(2**63), 2**63 - 1),
    "double": st.floats(allow_nan=False, allow_infinity=False).map(lambda value: value + 0.0),
    "decimal(9,2)": st.integers(-(10**9) + 1, 10**9 - 1).map(lambda n: Decimal(f"{n}e-2")),
    "decimal(38,10)": st.integers(-(10**37), 10**37).map(lambda n: Decimal(f"{n}e-10")),
    "boolean": st.booleans(),
    "date": st.dates(),
    "timestamp": MOMENTS,
    "timestamptz": MOMENTS.map(lambda value: value.replace(tzinfo=dt.timezone(dt.timedelta(minutes=-210)))),
}


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@st.composite
def tables(draw, kinds=VALUES):
    types = draw(st.lists(st.sampled_from(list(kinds)), min_size=1, max_size=3))
    columns = {f"c{index}": data_type for index, data_type in enumerate(types)}
    row = st.fixed_dictionaries({name: st.none() | kinds[data_type] for name, data_type in columns.items()})
    rows = draw(st.lists(row, min_size=1, max_size=5))
    return {"id": "integer", **columns}, [{"id": index} | dict(sorted(row.items())) for index, row in enumerate(rows)]


def as_duckdb_prints(columns, rows):
    values = ", ".join(f"cast(cast(? as {data_type}) as varchar)" for data_type in columns.values())
    texts = (
        [format(v, "f") if isinstance(v, Decimal) else v if v is None else str(v) for v in r.values()] for r in rows
    )
    return [DATABASE.execute(f"select {values}", row).fetchall()[0] for row in texts]


def as_csv(folder, rows, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return write(folder, "a.csv", text.getvalue())


def as_parquet(folder, rows):
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet")
    return folder / "a.parquet"


FORMS = {
    "csv": as_csv,
    "quoted": lambda folder, rows: as_csv(folder, rows, delimiter=";", quoting=csv.QUOTE_ALL, lineterminator="\n"),
    "gzip": lambda folder, rows: write(folder, "a.gz", gzip.compress(b"Title\n" + as_csv(folder, rows).read_bytes())),
    "json": lambda folder, rows: write(folder, "a.json", json.dumps(rows, default=str, indent=1)),
    "jsonl": lambda folder, rows: write(folder, "a.jsonl", "\n".join(json.dumps(row, default=str) for row in rows)),
    "parquet": as_parquet,
    "frame": lambda folder, rows: pd.DataFrame(rows, dtype=object),
    "records": lambda folder, rows: iter(rows),
}


@pytest.mark.parametrize("form", FORMS)
@examples(15)
@given(table=tables())
def test_a_table_reads_back_equal_and_so_do_its_raw_values(tmp_path, form, table):
    columns, rows = table
    found = read(FORMS[form](tmp_path, rows), columns)
    if found.batch.faults:
        assert form == "quoted" and "decimal_mark" in found.fault("type")  # 1.125 in a semicolon file
        return
    assert found.rows == as_duckdb_prints(columns, rows)
    assert read(found.raw, columns, remembered=found.batch.spellings, replay=True).rows == found.rows


CELLS = {
    "varchar": st.text('ab1,"é', min_size=1, max_size=5),
    "integer": st.integers(-(2**31), 2**31 - 1),
    "decimal(9,2)": VALUES["decimal(9,2)"],
    "boolean": st.booleans(),
    "date": st.dates(dt.date(1901, 1, 1), dt.date(2200, 1, 1)),
    "timestamp": st.datetimes(dt.datetime(1901, 1, 1), dt.datetime(2200, 1, 1)).map(lambda v: v.replace(microsecond=0)),
}


@examples(20)
@given(table=tables(CELLS))
def test_a_sheet_reads_back_equal(tmp_path, table):
    columns, rows = table
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([list(columns), *(list(row.values()) for row in rows)]):
            sheet.write_row(number, 0, row)
    assert read(tmp_path / "a.xlsx", columns).rows == as_duckdb_prints(columns, rows)


@examples(10)
@given(st.lists(st.binary(max_size=4) | st.none(), min_size=1, max_size=5))
def test_blobs_survive_the_quarantine(values):
    found = read([{"v": value} for value in values], {"v": "blob"})
    assert read(found.raw, {"v": "blob"}, replay=True).rows == found.rows


@examples(30)
@given(st.lists(st.from_regex(r"[+-]?[0-9]{0,9}\.?[0-9]{1,6}([eE][+-]?[0-9]{1,2})?", fullmatch=True), min_size=1))
def test_a_number_fits_just_when_it_is_exact(texts):
    columns = {"v": "decimal(12,4)", "w": {"data_type": "integer", "decimal_mark": "."}}
    for text, (decimal, integer) in zip(texts, read(pa.table({"v": texts, "w": texts}), columns).rows, strict=True):
        with localcontext() as context:
            context.prec, number = 200, Decimal(text)
            assert (decimal != MISFIT and Decimal(decimal) == number) == (
                abs(number) < 10**8 and number * 10**4 % 1 == 0
            )
            assert (integer != MISFIT and int(integer) == number) == (-(2**31) <= number < 2**31 and number % 1 == 0)
            assert decimal == MISFIT or Decimal(decimal) == number
            assert integer == MISFIT or int(integer) == number


@examples(60)
@given(st.integers(-(10**13), 10**13), st.integers(-8, 8))
def test_a_float_becomes_a_decimal_at_15_digits(cents, noise):
    value = cents / 100 * (1 + noise * 2**-52)
    digits = Decimal(f"{value:.15g}")
    expected = digits if digits * 100 % 1 == 0 else MISFIT
    for values in ([value], [value, 0.001]):  # the second goes through SQL
        found = read(pa.table({"v": values}), {"v": "decimal(15,2)"}).columns["v"][0]
        assert (found if found == MISFIT else Decimal(found)) == expected


PIECES = st.sampled_from(["a", "b", ",", ",", '"', '""', '"q"', " ", "\n", "\n", "\r\n", "\r", "x,y\n", "\\", "#"])


@examples(100)
@given(body=st.lists(PIECES, max_size=12).map("".join))
def test_any_text_is_split_the_same_with_and_without_care(tmp_path, body):
    file, columns = write(tmp_path, "a.csv", "h,i\nx,y\n" + body), {"h": "varchar", "i": "varchar"}
    quick = read(file, columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_count", lambda *_: None)
        careful = read(file, columns)
    assert (quick.rows, quick.places, quick.malformed) == (careful.rows, careful.places, careful.malformed)
    assert quick.batch.faults == careful.batch.faults
    if not quick.batch.faults:  # no letter is lost
        kept = "".join([*(cell or "" for row in quick.rows for cell in row), *quick.malformed])
        assert sorted(filter(str.isalpha, kept)) == sorted(filter(str.isalpha, "xy" + body))


@examples(300)
@given(st.lists(st.lists(TEXT, min_size=3, max_size=3), max_size=4))
def test_records_end_where_the_csv_module_ends_them(rows):
    rows = [["x", *row] for row in rows]
    csv.writer(text := io.StringIO(newline="")).writerows(rows)
    text.seek(0)
    splitter = Splitter(",")
    repeats = Repeats([], Header(["first", "second", "third", "fourth"], 0, 0))
    runs = list(lines.Records("a.csv", splitter, 4, range(0), repeats, Settings()).numbered(text, 0))
    assert [splitter.cells(record) for _, texts, sound in runs if sound for record in texts] == rows


NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,19})(\.[0-9]{1,20})?(e-?[0-9]{1,3})?", fullmatch=True)


@pytest.mark.parametrize("leaf", ["bigint", "decimal(18,2)", "decimal(38,18)"])
@settings(max_examples=5)
@given(st.lists(NUMBERS, min_size=40, max_size=40))
def test_a_nested_number_lands_exactly_or_fails(leaf, numbers):
    found = read([{"v": f"[{number}]"} for number in numbers], {"v": f"{leaf}[]"}).columns["v"]
    alone = read([{"v": number} for number in numbers], {"v": leaf}).columns["v"]
    for number, value, flat in zip(numbers, found, alone, strict=True):
        assert value == MISFIT or Decimal(value[1:-1]) == Decimal(number)
        assert value != MISFIT or flat == MISFIT or leaf == "bigint"
