"""Files as people save them."""

import datetime as dt
import gzip
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import closing

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batches import DATABASE, MISFIT, contract, read, write
from workbooks import workbook

from python_gate.errors import ContractError
from python_gate.inputs import documents, stage
from python_gate.inputs.source import MAX_LINE

STOCK = {"sku": "varchar", "qty": "integer"}
CLEAN = {"sku": ["A", "B, b"], "qty": ["1", None]}


@pytest.mark.parametrize("columns", [STOCK, {}])
@pytest.mark.parametrize(
    "text",
    [
        'sku,qty\nA,1\n"B, b",\n',
        'sku,qty\r\nA,1\r\n"B, b",',
        'sku,qty\rA,1\r"B, b",\r',
        'sku,qty\nA,1\r\n"B, b",\r',
        '\ufeff"sku","qty"\n"A","1"\n"B, b",""\n',
        "sku;qty\nA;1\nB, b;\n",
        'sku, qty\nA, 1\n"B, b", \n',
        'sku, qty\nA,1\n"B, b",\n',
        "sku\tqty\nA\t1\nB, b\t\n",
        "sku|qty\nA|1\nB, b|\n",
        "sep=;\nsku;qty\nA;1\nB, b;\n",
        'Stock "list\n\n sku , qty\nA,1\n"B, b",NA\n',
        '"Stock\nlist",\n,\nsku,qty\nA,1\n,\n\n  \n"B, b",\n\n\n',
        'sku,qty,,\nA,1,,\n"B, b",,,\n',
        'sku,qty,\nA,1\n"B, b",\n',
        'sku,qty\nA,1,\n"B, b",,\n',
        ',sku,qty\n,A,1\n,"B, b",\n',
    ],
)
def test_csv_forms(tmp_path, text, columns):
    found = read(write(tmp_path, "a.csv", text), columns)
    assert (found.columns, found.batch.faults, found.malformed) == (CLEAN, (), [])


@pytest.mark.parametrize("line", ["C,3,x", "C", '"C"x,3', "Smith, John,", '"a" "b",3', '"two\nlines",3,x'])
def test_a_malformed_line_keeps_its_text(tmp_path, line):
    found = read(write(tmp_path, "a.csv", f"sku,qty\nA,1\n{line}\nB,2\n"), STOCK)
    assert (found.malformed, found.rows) == ([line], [("A", "1"), (None, None), ("B", "2")])


@pytest.mark.parametrize("rest", ['"B,2\nC,3\n', '"B,2\nC,3\n"D",4\n', '"B,2\nC,3\n5",4,x\n'])
def test_an_unclosed_quote_blocks(tmp_path, rest):
    assert "quote on line 3" in read(write(tmp_path, "a.csv", "sku,qty\nA,1\n" + rest), STOCK).fault("format")


def test_cells_arrive_as_written(tmp_path):
    found = read(write(tmp_path, "a.csv", 'a,b\n#1, x \n5" nail,"say ""hi""\r\nnow"\n"",\n'))
    assert found.rows == [("#1", " x "), ('5" nail', 'say "hi"\r\nnow')]
    assert read(write(tmp_path, "a.csv", 'a, b\nx, y\nz, " w"\n')).rows == [("x", "y"), ("z", " w")]
    assert read(write(tmp_path, "a.csv", 'a, b, c\n," x, y", z\n')).rows == [(None, " x, y", "z")]
    assert read(write(tmp_path, "a.csv", 'a,b,c\n1,"",\n')).rows == [("1", "", None)]


def test_places_are_lines(tmp_path):
    file = write(tmp_path, "a.csv", 'Title\nsku,qty\n"A\na",1\n\nB,2\n')
    assert read(file, STOCK).places == ["a.csv line 3", "a.csv line 6"]


def test_a_column_without_a_name_is_kept_if_it_has_values(tmp_path):
    assert read(write(tmp_path, "a.csv", ",v\n0,x\n1,y\n")).columns == {"column_1": ["0", "1"], "v": ["x", "y"]}


def test_gaps_in_a_one_column_file_are_nulls(tmp_path):
    assert read(write(tmp_path, "a.csv", 'v\n\n1\n\n""\n2\n\n')).columns == {"v": ["1", None, None, "2"]}


def test_a_row_that_holds_a_columns_name_is_not_the_header(tmp_path):
    assert "lacks status" in read(write(tmp_path, "a.csv", "id,state\n1,a\n2,status\n"), {"status": None}).fault(
        "schema"
    )


def test_a_file_without_a_header_shows_no_value(tmp_path):
    found = read(write(tmp_path, "a.csv", "secret,1\nB,2\n"), STOCK, extra_columns="fail")
    assert "lacks sku, qty" in found.fault("schema") and "secret" not in repr(found.batch.faults)


def test_encodings(tmp_path):
    for encoding in ("cp1252", "utf-16"):
        file = write(tmp_path, "a.csv", "sku,qty\n" + "A,1\n" * 5000 + "café €,1\n", encoding)
        assert "`encoding`" in read(file, STOCK).fault("format")
        assert read(file, STOCK, encoding=encoding).columns["sku"][-1] == "café €"
    assert read(write(tmp_path, "a.csv", "\ufeffsku\né\n"), encoding="cp1252").columns == {"sku": ["é"]}
    with pytest.raises(ContractError, match="is no encoding"):
        read(file, encoding="klingon")


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b'"sku,qty\n', "quote in its header"),
        ("a.csv", "sku,qty".encode("utf-16-le"), "NUL bytes"),
        ("a.csv", b"," * 5000 + b"a\n", "5,001 columns"),
        ("a.csv.gz", gzip.compress(b"sku,qty\n" * 99)[:-9], "gzip"),
        ("a.parquet", b"PAR1....", "not a whole Parquet file"),
        ("a.xlsx", b"PK\x03\x04....", "not an xlsx workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "old or encrypted Excel"),
        ("a.json", b'[{"sku": "A"},', "not valid JSON"),
        ("a.json", b'[{"sku": "A", "sku": "B"}]', "same key twice"),
        ("a.json", b"5", "a single value"),
        ("a.json", b"[" * 100_000, "deeper than the limit"),
        ("a.json", b'{"data": [{"sku": "A"}]}', "`records_at`"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_unreadable_files(tmp_path, name, content, says):
    found = read(write(tmp_path, name, content), STOCK)
    assert found.batch.relation is None
    assert name in found.fault("format") and says in found.fault("format")


def test_limits(tmp_path, monkeypatch):
    for name, start in (("a.csv", "sku,qty\n"), ("b.csv", "sku,qty\n" + "A,1\n" * 200), ("a.jsonl", "{}\n")):
        assert "limit of 16 MiB" in read(write(tmp_path, name, start + "x" * (MAX_LINE + 9)), STOCK).fault("format")
    assert len(read(write(tmp_path, "a.csv", "sku,qty\n" + "x" * 3_000_000 + ",1\n"), STOCK).rows[0][0]) == 3_000_000
    monkeypatch.setattr(documents, "MAX_DOCUMENT", 1)
    assert "JSON Lines" in read(write(tmp_path, "a.json", "[]")).fault("format")


def test_a_path_is_only_a_path(tmp_path):
    assert "gone.csv can't be read" in read(tmp_path / "gone.csv").fault("format")
    assert "can't be read" in read(tmp_path).fault("format")
    write(tmp_path, "qty=5/o1.csv", "sku,qty\nwrong,0\n")
    for name in ("o[1].csv", "o?.csv", "*", "it's.zst", "o\\[1].csv"):
        assert read(str(write(tmp_path, f"qty=5/{name}", "sku,qty\nright,1\n")), STOCK).rows == [("right", "1")]


def test_a_pipe_is_read_once_and_the_spool_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(write(tmp_path, "spool/keep", "").parent))
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(b"sku,qty\nA,1\nbad\n")], daemon=True).start()
    assert read(pipe, STOCK).malformed == ["bad"]
    assert os.listdir(tmp_path / "spool") == ["keep"]


def test_a_rewritten_file_is_noticed(tmp_path):
    file = write(tmp_path, "a.csv", "sku,qty\nA,1\n")
    with DATABASE.cursor() as con, closing(stage(file, contract(), con)) as staged:
        batch = staged.typed({}, {})
        assert batch.changed() is None
        file.write_text("sku,qty\nA,12\n")
        assert batch.changed() == "a.csv"


def test_several_files_are_one_batch(tmp_path):
    pq.write_table(pa.table({"QTY": [3.0, 3.5], "sku": ["C", "D"]}), tmp_path / "c.parquet")
    files = [
        write(tmp_path, "a.csv", "sku,qty\nA,1\n,\n"),
        write(tmp_path, "b.tsv.gz", gzip.compress(b"Title\nQty\tsku\tnote\n2\tB\tnew\n")),
        tmp_path / "c.parquet",
        write(tmp_path, "d.jsonl", '\n{"sku": "E", "qty": 5}\n'),
    ]
    found = read(files, STOCK)
    assert found.columns == {
        "sku": list("ABCDE"),
        "qty": ["1", "2", "3", MISFIT, "5"],
        "note": [None, "new", None, None, None],
    }
    assert found.places == ["a.csv line 2", "b.tsv.gz line 3", "c.parquet row 1", "c.parquet row 2", "d.jsonl line 2"]
    assert read([tmp_path / "c.parquet"] * 2, STOCK).places == [f"{tmp_path}/c.parquet row {n}" for n in (1, 2, 1, 2)]
    assert "e.csv lacks qty" in read([files[0], write(tmp_path, "e.csv", "sku\nA\n")], STOCK).fault("schema")


def test_parquet(tmp_path):
    file = tmp_path / "a.parquet"
    table = pa.table(
        {"n": [{"a": [1]}], "file_row_number": [9], "x": [float("nan")], "e": [None], "__index_level_0__": [4]}
    )
    pq.write_table(table, file)
    found = read(file)
    assert found.columns == {"n": ['{"a":[1]}'], "file_row_number": ["9"], "x": [None], "e": [None]}
    assert found.places == ["a.parquet row 1"]
    pq.write_table(pa.table({"id": [1], "ID": [2]}), file)
    assert "'id' and 'ID'" in read(file).fault("schema")


@pytest.mark.parametrize(
    ("name", "text", "records_at"),
    [
        ("a.json", '[{"sku": "A", "qty": 1},\n {"sku": "B, b"}]', None),
        ("a.json", '\ufeff{"sku": "A", "qty": 1}\r\n\r\n{"sku": "B, b", "qty": null}', None),
        ("a.jsonl", '[{"sku": "A", "qty": 1.0}, {"sku": "B, b", "qty": NaN}]', None),
        ("a.txt", '{"sku": "A", "qty": "1"}\n{"sku": "B, b"}\n', None),
        ("a.json", '{"page": {"rows": [{"sku": "A", "qty": 1}, {"sku": "B, b"}]}}', "page.rows"),
        ("a.jsonl", '{"rows": [{"sku": "A", "qty": 1}]}\n{"rows": [{"sku": "B, b"}]}', "rows"),
    ],
)
def test_json_forms(tmp_path, name, text, records_at):
    assert read(write(tmp_path, name, text), STOCK, records_at=records_at).columns == CLEAN


def test_json_lines_that_are_no_records(tmp_path):
    bad = ["[0]", '{"a": ', '{"a": 1,}', '{"a": 1, "a": 2}', '{"a": "\\ud83d"}', "null"]
    found = read(write(tmp_path, "a.jsonl", "\n".join([*bad, '{"a": "\\ud83d\\ude00"}'])))
    assert (found.malformed, found.columns["a"][-1]) == (bad, "😀")


def test_json_numbers_keep_their_digits(tmp_path):
    text = '{"v": 0.12345678901234567891}\n{"v": 1.2345678901234567}\n{"v": 1e400}\n'
    found = read(write(tmp_path, "a.jsonl", text), {"v": "decimal(38,20)"})
    assert found.columns["v"] == ["0.12345678901234567891", "1.23456789012345670000", MISFIT]
    assert read(found.raw, {"v": "decimal(38,20)"}, replay=True).columns == found.columns
    noisy = write(tmp_path, "a.json", '{"v": 0.30000000000000004, "on": "2026-03-01", "zip": "420"}')
    assert read(noisy, {"v": "decimal(9,2)"}).types == {"v": "DECIMAL(9,2)", "on": "DATE", "zip": "VARCHAR"}
    assert read(noisy, {"v": "decimal(9,2)"}).columns["v"] == ["0.30"]
    assert "no list at 'rows'" in read(noisy, records_at="rows").fault("format")


def test_xlsx(tmp_path):
    day = dt.datetime(2026, 3, 1)
    rows = [["Stock"], [], [None, "SKU", "qty", "day"], [None, 1001, 1, day], [], [None, "007", "#DIV/0!", day]]
    found = read(workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Data=rows), STOCK)
    assert found.columns == {"sku": ["1001", "007"], "qty": ["1", MISFIT], "day": ["2026-03-01"] * 2}
    assert (found.places, found.raw[1]["qty"]) == (["a.xlsx row 4", "a.xlsx row 6"], "#DIV/0!")


def test_xlsx_that_cannot_be_taken_as_it_is(tmp_path):
    file = workbook(tmp_path / "a.xlsx", Jan=[["sku", "qty"], ["A", "=1+1"]], Feb=[["sku", "qty"], ["B", 2]], Mar=[])
    assert "Set `sheet` to one of: Jan, Feb" in read(file, STOCK).fault("format")
    assert read(file, STOCK, sheet="Feb").rows == [("B", "2")]
    assert "formula without a result in cell B2" in read(file, STOCK, sheet="Jan").fault("format")
    assert "is empty" in read(file, STOCK, sheet="Mar").fault("format")
    assert "no sheet 'Apr'" in read(file, STOCK, sheet="Apr").fault("format")


def test_csv_and_parquet_need_only_duckdb(tmp_path):
    pq.write_table(pa.table({"qty": [1.0]}), tmp_path / "a.parquet")
    write(tmp_path, "a.csv", "qty;day\n1,5;13.02.2026\nbad\n")
    script = """
import sys, duckdb
from python_gate.contract import Column, Contract
from python_gate.inputs import stage
for name in ("a.csv", "a.parquet"):
    stage(name, Contract("t", columns=(Column("qty", "decimal(9,2)"),)), duckdb.connect()).typed({}, {})
print({"pandas", "numpy", "pyarrow"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


def test_line_numbers_hold_when_threads_share_a_file(tmp_path):
    rows = "select i + 2 as n, '2026-03-01 10:00+01' as t, i / 8 as d, md5(i::varchar) as m from range(400000) r(i)"
    DATABASE.execute(f"copy ({rows}) to '{tmp_path}/a.csv'")
    declared = contract({"n": "integer", "t": "timestamptz", "d": "decimal(9,3)"}, null_values=tuple("abcdefgh"))
    with DATABASE.cursor() as con, closing(stage(tmp_path / "a.csv", declared, con)) as staged:
        batch = staged.typed({}, {})
        right = f"select count(*) from {batch.relation} where {batch.place} = 'a.csv line ' || n"
        assert con.execute(right).fetchall() == [(400_000,)]


@pytest.mark.parametrize("rows", [1_000, 200_000])
def test_a_damaged_parquet_page(tmp_path, rows):
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"qty": pa.array(range(rows), pa.float64())}), file)
    whole = file.read_bytes()
    file.write_bytes(whole[:4] + b"\xff" * 2000 + whole[2004:])
    assert "Fetch it again" in read(file, {"qty": "integer"}).fault("format")


def test_decimal_commas_are_not_taken_for_separators_without_a_contract(tmp_path):
    (tmp_path / "a.csv").write_text("Tag;Preis;Nr\n13/03/2020;1,50;0\n14/03/2020;2,50;1\n")
    assert list(read(tmp_path / "a.csv").columns) == ["Tag", "Preis", "Nr"]


def test_nanoseconds_with_a_zone_are_not_cut_from_parquet(tmp_path):
    pq.write_table(pa.table({"v": pa.array([1], pa.timestamp("ns", "UTC"))}), tmp_path / "a.parquet")
    found = read(tmp_path / "a.parquet", {"v": "timestamptz"})
    if duckdb.__version__ < "2":
        assert "has nanoseconds in v" in found.fault("format")
    else:
        assert found.columns["v"] == [MISFIT]
