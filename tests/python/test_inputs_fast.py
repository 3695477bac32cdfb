"""Each fast reader gives just what the careful one gives, on seeded files, and keeps within the memory limit."""

import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from random import Random

import duckdb
import pyarrow as pa
import pytest
import random_files
from batches import DATABASE, contract, unpack, write

from python_gate.inputs import (
    attempts,
    blocks,
    casts,
    decoding,
    delimited,
    documents,
    kinds,
    memory,
    objects,
    parquet,
    records,
    stage,
    typer,
    uniform,
    vectors,
)
from python_gate.inputs.fingerprint import fingerprint
from python_gate.inputs.fit import Fit, Reading, layered
from python_gate.inputs.spellings import COMMA_MARK, DOT_MARK, PLAIN

SEED = int(os.environ.get("DQ_TEST_SEED", 1))


@contextmanager
def fast(block=2**20):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attempts, "SMALL", 0)
        patch.setattr(parquet, "_FEW_ROWS", 0)
        patch.setattr(blocks, "BLOCK", block)
        patch.setattr(casts, "_PIECE", 4)
        yield


@contextmanager
def careful():
    """Python parses each line, and SQL types each value."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory.Allowance, "has", lambda *_: False)
        patch.setattr(delimited, "_count", lambda *_: None)
        patch.setattr(uniform, "columns", lambda _: None)
        patch.setattr(decoding, "_quickly", lambda _: None)
        patch.setattr(objects, "_numbers", lambda _: None)
        patch.setattr(records, "_shared_keys", lambda _: [])
        yield


def outcome(data, columns, **settings):
    """All that a batch shows, and whether it lies in Arrow."""
    with DATABASE.cursor() as con, closing(stage(data, contract(columns, **settings), con)) as staged:
        batch = staged.typed({}, {})
        read = unpack(batch, con)
        shown = {
            "values": read.columns,
            "raw": repr(read.raw),
            "places": read.places,
            "malformed": read.malformed,
            "batch": (batch.rows, batch.fields, batch.faults, batch.spellings, batch.skipped),
            "fingerprint": batch.relation and fingerprint(con, batch),
        }
        return shown, batch.arrow is not None


def is_fast_and_equal(data, columns, block=2**20, **settings):
    with fast(block):
        found, is_in_arrow = outcome(data, columns, **settings)
    with careful():
        expected, _ = outcome(data, columns, **settings)
    assert found == expected
    return is_in_arrow


def readings():
    """Each way to read text that has usual values, with texts to try."""
    for usual, odd, declarations in random_files.COLUMNS:
        for declared in (each for each in declarations if isinstance(each, str)):
            target = kinds.named(str(DATABASE.sqltype(declared)))._replace(length=3 if "(3)" in declared else None)
            plain = Reading(kinds.TEXT, target, nulls=("n/a", usual[1] if not target.number else "1,5"))
            others = [DOT_MARK, COMMA_MARK] if target.number else ["%d.%m.%Y", "%m.%d.%Y"] if target.temporal else []
            for spelling in (PLAIN, *others):
                yield plain._replace(spelling=spelling, declared=False), usual, odd
            quoted = [json.dumps(text, ensure_ascii=False) for text in odd]
            cells = [text for text in random_files.NUMBERS if target.number] or list(map(json.dumps, usual))
            yield plain._replace(source=kinds.JSON, cells=True, typed_cells=True), cells, [*quoted, "null", "1e3", "[]"]


def test_a_value_that_arrow_casts_is_what_sql_makes_of_it():
    """Each odd text is cast alone and after a usual one, since a cast takes all of its values or none."""
    taken = 0
    for reading, usual, odd in readings():
        if casts.usual(pa.chunked_array([usual]), reading) is None:
            continue
        fit = Fit("raw", reading)
        texts = pa.table({"raw": [*usual, *odd]})
        rows = layered(f"(select raw::{reading.source.sql} as raw from texts)", [fit])
        with DATABASE.cursor() as con:
            con.register("texts", texts)
            con.execute("pragma disable_optimizer")
            made = con.sql(f"select raw::varchar, {fit.value}, {fit.seen} from {rows}").to_arrow_table()
        in_sql = {raw.as_py(): (value, seen.as_py()) for raw, value, seen in zip(*made.columns, strict=True)}
        for piece in [usual, *([text] for text in odd), *([usual[0], None, text] for text in odd)]:
            values, seen = casts.usual(pa.chunked_array([piece]), reading)
            sure = [(text, value) for text, value in zip(piece, values, strict=True) if value.is_valid]
            taken += len(sure)
            expected = 0
            for text, value in sure:
                assert str(value.cast(pa.string())) == str(in_sql[text][0].cast(pa.string())), (text, reading)
                expected |= in_sql[text][1]
            for text in set(piece) - {None}:  # what SQL sees in the others may be told early
                seen &= expected | ~in_sql[text][1]
            assert seen == expected, (piece, reading)
    assert taken > 1000


@pytest.mark.parametrize(
    "setting", [{"stored": kinds.BIGINT}, {"nulls": ("-999",)}, {"unit": "0"}, {"zone": "Europe/Oslo"}]
)
def test_some_settings_leave_every_value_to_sql(setting):
    assert casts.usual(pa.chunked_array([["10.5"]]), Reading(kinds.TEXT, kinds.DOUBLE, **setting)) is None


def test_bytes_under_a_null_are_no_value():
    texts = pa.array(["1", "0.125", "2"])
    hidden = pa.Array.from_buffers(pa.string(), 3, [pa.py_buffer(b"\x05"), *texts.buffers()[1:]])
    plain = pa.chunked_array([["1", None, "2"]])
    reading = Reading(kinds.TEXT, kinds.DOUBLE)
    assert casts.usual(pa.chunked_array([hidden]), reading) == casts.usual(plain, reading)


@pytest.mark.parametrize("case", range(8))
def test_a_csv_file_is_typed_the_same_in_arrow(tmp_path, case):
    random = Random(f"{SEED}-{case}")
    columns = {}
    cells = []
    for index, (usual, odd, declarations) in enumerate(random.sample(random_files.COLUMNS, 4)):
        columns[f"c{index}"] = random.choice(declarations)
        cells.append(random.choices([*usual, ""], k=24))
        for text in random.sample(odd, random.randrange(3)):
            cells[-1][random.randrange(2, 24)] = text.replace('"', "")
    rows = [";".join(row) + "\n" for row in [columns, *zip(*cells, strict=True)]]
    files = [write(tmp_path, "a.csv", "".join(rows[:15])), write(tmp_path, "b.csv", "".join(rows[:1] + rows[15:]))]
    assert is_fast_and_equal(files, columns, block=200, null_values=random_files.NULL_VALUES[case % 4], header_rows=1)


@pytest.mark.parametrize(
    ("separator", "top", "rest"),
    [
        (";", "1,5;13.02.2026;1,5", "2,5;14.02.2026;1.500"),
        (";", "1,5;13.02.2026;x", "2.5;2026-02-14;1"),
        ("|", "1|2026/02/13|1,5", "2,5|14.02.2026|1.500"),
    ],
)
def test_a_look_at_the_top_of_a_large_file_changes_no_spelling(tmp_path, monkeypatch, separator, top, rest):
    monkeypatch.setattr(vectors, "CHUNK", 8)
    monkeypatch.setattr(typer, "_TOP", 2 if separator == "|" else 5)
    monkeypatch.setattr(typer, "_SAMPLE", 5)
    tops = [top] * typer._TOP
    file = write(tmp_path, "a.csv", "\n".join([separator.join("abc"), *tops, *[rest] * 30]))
    assert is_fast_and_equal(file, {"a": "double", "b": "date", "c": "double"})


def test_the_year_zero_keeps_its_raw_value(tmp_path):
    assert is_fast_and_equal(write(tmp_path, "a.csv", "n,t\n1,0000-01-01 10:00:00\n"), {"t": "timestamp"})


def test_any_lines_are_split_the_same_by_arrow(tmp_path):
    random = Random(SEED)
    in_arrow = 0
    for _ in range(25):
        file = write(tmp_path, "a.csv", random_files.lines(random))
        in_arrow += is_fast_and_equal(file, {"id": "varchar", "name": "varchar"}, random.choice([1, 20, 2**20]))
    assert in_arrow > 15


@pytest.mark.parametrize(
    "odd",
    [
        *["id,name", "\ufeff1,a", '1, "a"', '1,"a"b', '1,""', "1,a,b", ",", "", "\u00a0, "],
        *['1,"a\nb"', '1,12"\n2,"a\nb"', "Title,x\nid,name", "Title,x\n2,b", '1,"a'],
    ],
)
def test_a_line_that_arrow_would_bend_is_sorted_with_care(tmp_path, odd):
    file = write(tmp_path, "a.csv", f"\ufeffTitle,x\n\nid,name\n1,a\n2,b\n{odd}\n3,c\n")
    is_fast_and_equal(file, {"id": "varchar", "name": "varchar"}, block=1)


def test_a_cell_across_the_end_of_a_block_is_whole(tmp_path):
    """The inch mark upsets the count of quote marks."""
    file = write(tmp_path, "a.csv", 'id,name\n12","a\nb"\n3,c\n')
    assert not is_fast_and_equal(file, {"id": "varchar", "name": "varchar"}, block=1, quote="double")


def test_a_long_line_is_not_cut_and_keeps_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_LONGEST", 8)
    is_fast_and_equal(write(tmp_path, "a.csv", "id,name\n1,a long name,or two\n"), {"id": "varchar"}, block=1)
    monkeypatch.setattr(uniform, "MAX_LINE", 12)
    assert uniform.columns(b'{"a":1}\n{"a":"a long name"}\n') is None


def test_bytes_that_are_not_utf_8_block_a_large_file(tmp_path):
    for name, head, line in [("a.csv", b"a,b\n", b"1,%b\n"), ("a.jsonl", b"", b'{"a":"%b"}\n')]:
        file = write(tmp_path, name, head + line % b"x" * 30_000 + line % b"\xe9")
        with fast():
            [fault] = outcome(file, {})[0]["batch"][2]
        assert "is not utf-8 text" in fault.found


def test_files_with_other_columns_and_formats_are_one_batch(tmp_path):
    first = write(tmp_path, "a.csv", "id,name\n1,a\nbad\n")
    second = write(tmp_path, "b.csv", "more,name,id\nx,b,2\n")
    third = write(tmp_path, "c.jsonl", '{"id":3,"name":"c"}\n')
    assert is_fast_and_equal([first, second], {"id": "integer"})
    assert not is_fast_and_equal([first, second, third], {"id": "integer"})


def test_parquet_is_typed_the_same_in_arrow(tmp_path):
    values = "1::int as i, n::double as x, 1.5::decimal(9, 2) as d, n as s, timestamptz '2026-03-01' as t"
    rows = f"select {values} from unnest(['1.5', 'nan', '2', null]) texts(n)"
    columns = {"i": "bigint", "x": "integer", "d": "double", "s": "integer", "t": "date"}
    for more, is_in_arrow in [("1", True), ("[1]", False)]:
        DATABASE.execute(f"copy (select *, {more} as more from ({rows})) to '{tmp_path}/a.parquet'")
        assert is_fast_and_equal(tmp_path / "a.parquet", columns) == is_in_arrow


def test_texts_that_arrow_parses_have_the_fingerprint_that_sql_gives():
    """A column takes the short cut only if all its values are usual, so each text is a column."""
    texts = {
        "double": [*random_files.NUMBERS, "-0", "007", "0.30000000000000004", "1234567890123456", "1e3"],
        "date": [*random_files.DAYS, "0000-01-01"],
        "timestamptz": [f"2026-03-01 10:00:00{end}" for end in ("", ".5", "Z", "+00", "+0530", "-01:00", ".1234560")],
    }
    typed = [(text, kind) for kind, own in texts.items() for text in own]
    record = {f"c{at}": text for at, (text, _) in enumerate(typed)}
    assert is_fast_and_equal([record], {f"c{at}": kind for at, (_, kind) in enumerate(typed)})


def test_whole_numbers_beside_floats_are_written_the_same():
    columns = {"a": [1, 1e-7, None, 1e22], "b": [1, float("nan"), float("inf"), 0.5], "c": [10**400, 0.5, 1, 2]}
    assert is_fast_and_equal([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)], {})


def test_uniform_lines_are_cut_into_what_python_parses():
    random = Random(SEED)
    cut = 0
    for odd in random_files.ODD_JSON * 12:
        text, _ = random_files.json_lines(random, odd)
        lines = text.splitlines()
        items = list(map(decoding.record, lines))
        assert repr(decoding.records(lines)) == repr(items)
        if columns := uniform.columns(text.encode()):
            cut += 1
            assert None not in items
            assert [list(item) for item in items] == [list(columns)] * len(items)
            for key, found in columns.items():
                expected = objects.column([item[key] for item in items], key, decimals=False)
                assert (found.type, repr(found.to_pylist())) == (expected.type, repr(expected.to_pylist())), text
    assert cut > 100


@pytest.mark.parametrize("case", range(8))
def test_json_lines_are_typed_the_same(tmp_path, monkeypatch, case):
    random = Random(f"{SEED}-{case}")
    monkeypatch.setattr(records, "CHUNK", random.choice([3, 100]))
    monkeypatch.setattr(documents, "_PIECE", random.choice([7, 2**20]))
    text, columns = random_files.json_lines(random, random.choice(random_files.ODD_JSON))
    is_fast_and_equal(write(tmp_path, "a.jsonl", text), columns, load="merge", key=("a",))


def test_json_lines_keep_their_numbers_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "CHUNK", 2)
    monkeypatch.setattr(documents, "_PIECE", 5)
    file = write(tmp_path, "a.jsonl", '\ufeff{"a":1}\n{"a":2}\n\n{"a":4}\r{"a":5}\n{"a":6}\n{"a":7}\n{"a":8}')
    found, _ = outcome(file, {})
    assert found["places"] == [f"a.jsonl line {number}" for number in found["values"]["a"]]
    assert len(found["places"]) == 7


def test_records_with_their_keys_in_another_order_keep_their_values():
    assert is_fast_and_equal([{"a": 1, "b": 2}, {"b": 3, "a": 4}], {})
    assert is_fast_and_equal([{"a": 1, "b": 2}, {"a": 3}, {"b": 4}, {"a": 5, "b": 6}], {})


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_batch_beyond_its_share_of_memory_is_left_to_duckdb(tmp_path, monkeypatch, form):
    """The CSV and Parquet files are smaller than their share of 1 MB, but not as Arrow holds them."""
    monkeypatch.setattr(memory, "_ALWAYS", 0)
    monkeypatch.setattr(memory, "_SHARE", 0.001)
    file = tmp_path / f"a.{form}"
    DATABASE.execute(f"copy (select 1 as n, repeat('x', 30) as word from range(28_000)) to '{file}'")
    for limit, is_in_arrow in [("10GB", True), ("1GB", False)]:
        with fast(), duckdb.connect(config={"memory_limit": limit}) as con:
            batch = stage(file, contract({"n": "integer", "word": "varchar"}), con).typed({}, {})
            assert (batch.rows, batch.arrow is not None) == (28_000, is_in_arrow)


def test_a_command_reads_into_arrow_without_pandas_and_can_still_import_it(tmp_path):
    write(tmp_path, "a.jsonl", '{"a":1}\n{"a":null}\n')
    script = """
import sys, duckdb
from python_gate.contract import Contract
from python_gate.inputs import stage, startup
startup.as_command()
table = stage("a.jsonl", Contract("t"), duckdb.connect()).typed({}, {}).arrow
print("pandas" in sys.modules, len(table.to_pandas()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "False 2\n"
