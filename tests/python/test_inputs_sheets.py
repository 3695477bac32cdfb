"""Which sheets and rows of a workbook are the table, and the values of their cells."""

import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest
import xlsxwriter
from batches import read
from workbooks import workbook

SALES = {"id": "integer", "amount": "integer", "note": {"data_type": "varchar", "optional": True}}
JAN = [["id", "amount"], [1, 10], [2, 20]]
FEB = [["id", "amount", "note"], [3, 30, "x"]]


@pytest.fixture
def book(tmp_path):
    return partial(workbook, tmp_path / "a.xlsx")


@pytest.mark.parametrize("other", [JAN, [["id", "amt", "note"], [1, 10, "x"]], [[1, 10, "x"], [2, 20, "y"]]])
def test_a_second_sheet_of_the_table_blocks(book, other):
    found = read(book(Notes=[["Read me"]], Jan=other, Feb=FEB), SALES)
    assert "Set `sheet` to one of: Jan, Feb" in found.fault("format")
    assert found.batch.faults[0].hints[0] == ("sheet", ("Jan", "Feb"))


@pytest.mark.parametrize(
    "other",
    [
        [["Sales"], [], ["Printed", "today"]],
        [["field", "meaning"], ["id", "The key"], ["amount", "In euros"]],
        [["month", "amount"], ["Jan", 30]],
        [["id", "amount"]],
    ],
)
def test_other_sheets_are_passed_over(book, other):
    assert read(book(Other=other, Feb=FEB), SALES).rows == [("3", "30", "x")]


def test_a_list_of_sheets_is_one_batch(book):
    found = read(book(Jan=[["Sales"], *JAN], Feb=FEB), SALES, sheet=["Feb", "Jan"])
    assert (found.columns["id"], found.batch.skipped) == (["3", "1", "2"], 1)
    assert found.places == ["a.xlsx sheet Feb row 2", "a.xlsx sheet Jan row 3", "a.xlsx sheet Jan row 4"]


@pytest.mark.parametrize("cover", [[["Sales"]], [["Sales"], ["Made for you"]], [["By:", "Ann"], ["On:", "Monday"]]])
def test_without_a_contract_a_cover_is_passed_over(book, cover):
    assert read(book(Cover=cover, Feb=FEB)).rows == [("3", "30", "x")]


def test_without_a_contract_two_tables_block(book):
    found = read(book(Totals=[["month", "sum"], ["Jan", 30]], Feb=FEB))
    assert "`sheet`" in found.fault("format")
    assert found.batch.faults[0].hints == (("sheet", ("Feb",)), ("sheet", ("Totals",)))
    assert "`header_rows: 0`" in read(book(S=JAN[1:])).fault("format")


def test_rows_that_are_no_records(book):
    file = book(S=[["Sales"], *JAN, ["ID", "Amount"], [3, 30], ["Total", "=SUM(B3:B6)"], ["Total", 60, None]])
    found = read(file, SALES, skip_lines="Total(,60)?")
    assert (found.columns["id"], found.batch.skipped) == (["1", "2", "3"], 4)
    assert "row 1, above it" in read(book(S=[[0, 5], *JAN]), SALES).fault("format")
    assert "second header at row 4" in read(book(S=[*JAN, ["amount", "id"], [30, 3]]), SALES).fault("format")


def test_header_rows(book):
    assert read(book(S=JAN[1:]), SALES, header_rows=0).rows == [("1", "10"), ("2", "20")]
    rows = [["shop", "plan", None, None], [None, "units", "value", "note"], ["a", 1, 10, "x"]]
    file = book(S=rows, merged=["A1:A2", "B1:C1"])
    assert "`header_rows: 2`" in read(file, {"shop": "varchar"}).fault("format")
    assert list(read(file, header_rows=2).columns) == ["shop", "plan_units", "plan_value", "note"]


def test_a_merged_heading_above_the_header(book):
    file = book(S=[[None, "plan", None], ["shop", "units", "value"], ["a", 1, 10]], merged=["B1:C1"])
    assert "`header_rows: 2`" in read(file, {"shop": "varchar"}).fault("format")
    assert read(file, {"shop": "varchar", "units": "integer"}).rows == [("a", "1", "10")]


def test_a_table_without_a_header_may_start_anywhere(book):
    assert read(book(S=[[], [None, 1, 10, "x"]]), SALES, header_rows=0).rows == [("1", "10", "x")]


def test_merged_cells_fill_their_range(book):
    rows = [["Shops"], ["region", "shop", "town"], ["North", "a", "x"], [None, "b"], ["South", "c", "y"]]
    found = read(book(S=rows, merged=["A1:C1", "A3:A4", "B4:C4", "A5:A900"]), {"region": "varchar", "shop": "varchar"})
    assert found.rows == [("North", "a", "x"), ("North", "b", "b"), ("South", "c", "y")]


def with_formula(path, formula, result=0):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_formula("A1", "=TODAY()")
        sheet.write_row("A2", ["id", "amount"])
        sheet.write("A3", 1)
        sheet.write_formula("B3", formula, None, result)
    return path


def test_a_formula_needs_a_result(tmp_path, book):
    assert "cell B3" in read(with_formula(tmp_path / "a.xlsx", "=A3*3"), SALES).fault("format")
    assert read(with_formula(tmp_path / "a.xlsx", "=A3*3", 3), SALES).rows == [("1", "3")]
    assert "cell A4" in read(book(S=[*JAN, ["=A3+1", "=B3"]]), SALES).fault("format")


def test_a_calculated_zero_is_a_value(tmp_path):
    with (
        zipfile.ZipFile(with_formula(tmp_path / "a.xlsx", "=A3-1")) as old,
        zipfile.ZipFile(tmp_path / "b", "w") as new,
    ):
        for member in old.namelist():
            new.writestr(member, old.read(member).replace(b' fullCalcOnLoad="1"', b""))
    assert read((tmp_path / "b").rename(tmp_path / "b.xlsx"), SALES).rows == [("1", "0")]


@pytest.mark.parametrize(
    ("number_format", "shown"),
    [("00000", "00501"), (r"000\-00", "005-01"), ("00000;@", "00501"), ("00", "501"), ("0.00", "501")],
)
def test_padded_numbers(book, number_format, shown):
    file = book(S=[["zip", "n"], [501, 1], [7, 2]], formats={"A2": number_format})
    assert read(file, {"zip": "varchar"}).columns["zip"] == [shown, "7"]
    assert read(file, {"zip": "integer"}).columns["zip"] == ["501", "7"]
    assert read(file, {"zip": "decimal(9,1)"}).columns["zip"] == ["501.0", "7.0"]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize("cell", ["A1048576", "XFD1048576", "XFD9000", "XFD3"])
def test_a_far_note_is_refused_in_little_memory(book, cell):
    script = """
import resource, sys
from batches import read
from python_gate.inputs import sheets
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, used + 2**28))
print(read(sys.argv[1], {"id": "integer"}).fault("format"))
"""
    file = book(S=[["id"], [1]], cells={cell: "note"})
    said = subprocess.check_output([sys.executable, "-c", script, file], cwd=Path(__file__).parent, text=True)
    assert cell in said or "16,384 columns" in said


def test_a_far_cell_with_only_a_style_is_nothing(book):
    assert read(book(S=JAN, formats={"XFD1048576": "0.0"}), SALES).batch.rows == 2


def test_a_title_is_skipped_again_only_above_a_header(book):
    rows = [["Acme"], ["name", "amount"], ["Beta", 1], ["Acme"], ["Gamma", 2], ["Acme"], ["name", "amount"], ["Acme"]]
    found = read(book(Sheet=rows), {"name": "varchar", "amount": "integer"})
    assert (found.columns["name"], found.batch.skipped) == (["Beta", "Acme", "Gamma", "Acme"], 3)


def test_a_percentage_is_what_the_sheet_shows_under_that_unit(book):
    path = book(Sheet=[["a", "b"], [0.07, 0.07], [0.125, 1], [8, 1]], formats={"A2": "0%", "A3": "0.0%", "B2": "0%"})
    found = read(path, {"a": {"data_type": "double", "unit": "%"}, "b": "double"})
    assert found.columns == {"a": ["7.0", "12.5", "8.0"], "b": ["0.07", "1.0", "1.0"]}
