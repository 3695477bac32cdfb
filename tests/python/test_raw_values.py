"""The SQL that takes raw values apart and writes exports, held against Python's own JSON and CSV."""

import csv
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batches import as_json
from hypothesis import example, given, settings
from hypothesis import strategies as st

from python_gate.inputs import export_writer, raw_values
from python_gate.inputs.fixes import Fixes
from python_gate.inputs.workbench import scratch
from python_gate.store.quarantine import decoded

LONG = Decimal("123456789012345678.91")
TEXTS = st.text('"\\:,[{ 1.e-é\n\x01', max_size=24) | st.just('":12345678901234567890.5')
NUMBERS = st.integers(-(10**30), 10**30) | st.floats() | st.decimals(-(10**18), 10**18, places=9)
VALUES = st.none() | st.booleans() | TEXTS | NUMBERS


def download(folder, *documents):
    """As `store.quarantine.download` writes it."""
    about = {"reason": "r", "place": "p", "rejected_at": 0, "batch_id": "b", "batch_number": 1, "was_screened": False}
    table = pa.Table.from_pylist([{"id": str(n), "raw_values": each, **about} for n, each in enumerate(documents)])
    for name in ("malformed_line", "spellings"):
        table = table.append_column(name, pa.nulls(len(table), pa.string()))
    pq.write_table(table, folder / "rows.parquet", row_group_size=4096)
    return folder / "rows.parquet"


def exported(file):
    export_writer.write([file], file.with_name("fix.csv"))
    with file.with_name("fix.csv").open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def fixed(file, rows):
    """Each row's raw values and whether they changed, once the export has these rows."""
    with file.with_name("fix.csv").open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows([rows[0], *map(dict.values, rows)])
    with scratch() as con:
        fixes = Fixes(con, file.with_name("fix.csv"), raw_values.rows_in([file]))
        query = fixes.applied({name: name for name in fixes.columns})
        found = con.execute(f"select raw_values, is_changed from ({query})").fetchall()
    return [(decoded(document), is_changed) for document, is_changed in found]


@settings(max_examples=15)
@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=30))
@example([(LONG, "x"), (1e-05, 1), (1e16, 1), (-float("inf"), 1), (Decimal("1e-400"), None), (0.1 + 0.2, -0.0)])
def test_a_value_is_shown_as_python_shows_it(pairs):
    keys = ['a/"~', "*"]
    documents = [as_json(dict(zip(keys, pair, strict=True))) for pair in pairs]
    with scratch() as con:
        query = f"select {raw_values.texts(keys)} from (select unnest($1) as raw_values)"
        found = con.execute(query, [documents]).fetchall()
    for document, (texts,) in zip(documents, found, strict=True):
        for value, text in zip(decoded(document).values(), texts, strict=True):
            if isinstance(value, Decimal):
                assert Decimal(text) == value
            elif isinstance(value, bool):
                assert text == json.dumps(value)
            else:
                assert text == (None if value is None else str(value))


def test_an_edit_leaves_the_other_cells_exact_and_absent_keys_absent(tmp_path):
    first = {"n": 1, "long": LONG, "nested": {"a, b": [LONG, 1e-07]}, "empty": "", "big": float("inf")}
    file = download(tmp_path, as_json(first), '{"N":2}', '{"n":1.5}')
    rows = exported(file)
    assert [row["n"] for row in rows] == ["1", "2", "1.5"]
    assert rows[0]["nested"] == f'{{"a, b": [{LONG}, 1e-7]}}'
    assert rows[0]["_rejected_at"] == "1970-01-01 00:00:00+00:00"
    for row, edit in zip(rows, ["7", "8", "1.50"], strict=True):
        row["n"] = edit
    assert fixed(file, rows) == [(first | {"n": "7"}, True), ({"n": "8"}, True), ({"n": 1.5}, False)]


@pytest.mark.parametrize(("digits", "is_changed"), [(LONG, False), (LONG + Decimal("0.01"), True)])
def test_a_nested_value_as_the_first_release_wrote_it_is_no_edit(tmp_path, digits, is_changed):
    file = download(tmp_path, as_json({"v": [LONG, 1e-07]}))
    [row] = exported(file)
    row["v"] = json.dumps([digits, 1e-07], default=str)
    assert fixed(file, [row])[0][1] == is_changed


def test_an_export_keeps_the_order_of_many_rows(tmp_path):
    numbers = [str(number) for number in range(40_000)]
    file = download(tmp_path, *(f'{{"n":{number}}}' for number in numbers))
    assert [row["n"] for row in exported(file)] == numbers


def test_an_export_of_no_rows_is_its_header(tmp_path):
    export_writer.write([], tmp_path / "fix.csv")
    header = "_reject_id,reject_reason,_place,_rejected_at,_batch,_malformed_line\r\n"
    assert (tmp_path / "fix.csv").read_bytes() == header.encode("utf-8-sig")
