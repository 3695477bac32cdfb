"""List, export, replay, discard and prune, and the files under `quarantine_uri`."""

import csv
import datetime as dt
import json
import shutil
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import make_project, query, table

from python_gate import ContractError, Gate
from python_gate.cli import main

MONDAY = dt.datetime(2026, 3, 2, 8, tzinfo=dt.timezone.utc)
KEEP = {"row_failures": "quarantine", "max_quarantine_rate": 1, "min_rows": 0}
CHILD = {"relationships": {"arguments": {"to": "source('s', 'parents')", "field": "id"}}}
POSITIVE = {"dq.accepted_range": {"arguments": {"min_value": 0}, "config": {"meta": {"owner": "payments"}}}}
COLUMNS = {
    "id": {"data_type": "integer", "data_tests": ["unique"]},
    "parent": {"data_type": "integer", "data_tests": [CHILD]},
    "amount": {"data_type": "decimal(20,2)", "data_tests": [POSITIVE]},
    "note": {"data_type": "varchar", "config": {"meta": {"dq": {"optional": True}}}},
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    fresh = [{"dq.freshness": {"arguments": {"column": "seen", "max_lag_hours": 2}}}]
    tables = [
        table("parents"),
        table("items", COLUMNS, KEEP),
        table("merged", COLUMNS, {**KEEP, "load": "merge", "key": "id"}),
        table("timely", {**COLUMNS, "seen": "timestamp"}, {**KEEP, "min_rows": 2}, fresh),
        table("filed", COLUMNS, {**KEEP, "quarantine_uri": "rejects/day={run_date}"}),
    ]
    return make_project(tmp_path_factory.mktemp("quarantine"), tables)


def emptied(folder):
    (folder / "warehouse.duckdb").unlink(missing_ok=True)
    shutil.rmtree(folder / "rejects", ignore_errors=True)
    query(folder, "create schema raw; create table raw.parents as select 1 as id")
    return Gate(folder)


@pytest.fixture
def gate(made, monkeypatch):
    monkeypatch.chdir(made)
    return emptied(made)


def row(number, parent=1, amount=1, **more):
    return {"id": number, "parent": parent, "amount": amount, **more}


def dq(capsys, *words):
    return main(["quarantine", *map(str, words)]), "".join(capsys.readouterr())


def test_rejected_rows_keep_raw_values_and_every_reason(gate):
    gate.load("s.items", [row(1), row(2, 9, -1), row("x"), row(None, 9)])
    rejected = gate.quarantined("s.items")
    assert rejected[["id", "reject_reason", "_place"]].to_numpy().tolist() == [
        [2, "relationships(parent); accepted_range(amount)", "row 2"],
        ["x", "type(id)", "row 3"],
        [None, "relationships(parent)", "row 4"],
    ]


def test_list_counts_by_table_reason_and_owner(gate, capsys):
    assert dq(capsys, "list") == (0, "No open rows.\n")
    gate.load("s.items", [row(1, 9), row(2, 9), row(3, amount=-1)], as_of=MONDAY)
    listed = json.loads(dq(capsys, "list", "s.items", "--json")[1])
    assert [(g["reason"], g["owner"], g["rows"]) for g in listed] == [
        ("relationships(parent)", "stock", 2),
        ("accepted_range(amount)", "payments", 1),
    ]
    assert f"{(dt.datetime.now(dt.timezone.utc) - MONDAY).days:,} days" in dq(capsys, "list")[1]
    assert dq(capsys, "list", "s.item")[0] == 2


def test_an_orphan_is_released_once_its_parent_has_arrived(gate, made, capsys):
    gate.load("s.timely", [row(n, parent, seen=MONDAY) for n, parent in enumerate([1, 1, 2, 3])], as_of=MONDAY)
    query(made, "insert into raw.parents values (2)")
    for loaded in (1, 0):
        code, said = dq(capsys, "replay", "s.timely", "--json")
        assert (code, json.loads(said)["loaded"], json.loads(said)["quarantined"]) == (0, loaded, 1)
    assert query(made, "select id from raw.timely order by 1") == [(0,), (1,), (2,)]
    assert query(made, "select status from dq.rejected_rows order by place") == [("replayed",), ("open",)]


def test_a_batch_whose_rows_were_replayed_can_be_retried_and_loaded_again(gate, made):
    rows = [row(1), row(2, 2), row(3, 9)]
    gate.load("s.items", rows)
    query(made, "insert into raw.parents values (2)")
    gate.quarantine.replay("s.items")
    retry = gate.load("s.items", rows)
    assert (retry.status, [c.test for c in retry.checks if c.status != "pass"]) == ("already_loaded", ["relationships"])
    for deleted in ("id = 1", "true"):
        query(made, f"delete from raw.items where {deleted}")
        gate.load("s.items", rows)
        assert query(made, "select id from raw.items order by 1") == [(1,), (2,)]
        assert list(gate.quarantined("s.items")["id"]) == [3]


def test_a_replay_reads_values_as_their_batch_was_read(gate, made):
    (made / "comma.csv").write_text("id;parent;amount\n1;1;1.234,50\n2;2;1.500\n")
    gate.load("s.items", made / "comma.csv")
    gate.load("s.items", [row(3, 2, 0.1 + 0.2), row(4, 2, Decimal("123456789012345678.91"))])
    query(made, "insert into raw.parents values (2)")
    assert gate.quarantine.replay("s.items").loaded == 3
    assert query(made, "select amount::varchar from raw.items order by id") == [
        ("1234.50",),
        ("1500.00",),
        ("0.30",),
        ("123456789012345678.91",),
    ]


def test_a_replay_never_overwrites_a_later_version(gate, made):
    gate.load("s.merged", [row(1, 2, 10), row(2, 2, 10), row(3, 1, 10, note="kept")], as_of=MONDAY)
    gate.load("s.merged", [row(1, 1, 20), row(3, 2, 20)], as_of=MONDAY + dt.timedelta(days=1))
    query(made, "insert into raw.parents values (2)")
    gate.quarantine.replay("s.merged")
    assert query(made, "select id, amount, note from raw.merged order by 1") == [
        (1, 20, None),
        (2, 10, None),
        (3, 20, "kept"),
    ]
    assert gate.quarantined("s.merged").empty


def test_a_functions_rejects_wait_for_that_function(gate):
    def is_odd(frame):
        return frame["id"] % 2 == 1

    gate.load("s.items", [row(1), row(2)], extra=[is_odd])
    assert gate.quarantine.replay("s.items").loaded == 0
    assert gate.quarantine.replay("s.items", extra=[is_odd]).loaded == 0
    assert gate.quarantine.replay("s.items", extra=[lambda frame: True]).loaded == 1


def edit(path, changes):
    """Change cells as an owner would: {(row, heading): value}."""
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        headings = [cell.value for cell in book.active[1]]
        for (number, heading), value in changes.items():
            book.active.cell(number + 2, headings.index(heading) + 1, value)
        book.save(path)
        return
    frame = pd.read_csv(path, dtype=str, keep_default_na=False) if path.suffix == ".csv" else pd.read_parquet(path)
    for place, value in changes.items():
        frame.loc[place] = str(value)
    getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_fixed_export_lands_once(gate, made, tmp_path, capsys, suffix):
    (tmp_path / "in.csv").write_text("id,parent,amount,note\n1,1,-5,=1+1\n2,1,-6,b\n3,1,7,too,wide\n")
    gate.load("s.items", tmp_path / "in.csv")
    path = tmp_path / f"fix.{suffix}"
    assert "3 rows" in dq(capsys, "export", "s.items", path)[1]
    edit(path, {(0, "amount"): 5.5, (2, "id"): 3, (2, "amount"): 7, (2, "note"): "too,wide"})
    for _ in range(2):
        assert dq(capsys, "replay", "s.items", path)[0] == 0
        assert query(made, "select id, amount, note from raw.items order by 1") == [
            (1, Decimal("5.5"), "=1+1"),
            (3, 7, "too,wide"),
        ]
        assert list(gate.quarantined("s.items")["note"]) == ["b"]


def test_an_export_holds_no_formula(gate, tmp_path):
    gate.load("s.items", [row(1, amount=-5, note="=1+1", **{"@risk": "-2+3"})])
    for name in ("fix.csv", "fix.xlsx"):
        gate.quarantine.export("s.items", tmp_path / name)
    [cells] = csv.DictReader((tmp_path / "fix.csv").read_text("utf-8-sig").splitlines())
    assert (cells["amount"], cells["note"], cells["'@risk"]) == ("-5", "'=1+1", "'-2+3")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "fix.xlsx").active[2] if cell.value} == {"s"}


@settings(max_examples=12)
@given(
    st.lists(
        st.none() | st.text("=+-@' \t\r\n\",;_x0Aé", max_size=8) | st.sampled_from(["NA", "007", "_x000D_"]),
        min_size=1,
        max_size=20,
    ),
    st.sampled_from(["csv", "xlsx", "parquet"]),
)
def test_any_text_comes_back_unchanged(made, notes, suffix):
    gate = emptied(made)
    gate.load("s.items", [row(number, 2, note=note) for number, note in enumerate(notes)])
    gate.quarantine.export("s.items", made / f"fix.{suffix}")
    query(made, "insert into raw.parents values (2)")
    gate.quarantine.replay("s.items", made / f"fix.{suffix}")
    assert [note for (note,) in query(made, "select note from raw.items order by id")] == notes


def test_what_is_no_export_is_refused(gate, tmp_path):
    gate.load("s.items", [row(1, 9)])
    texts = {
        "id\n1\n": "dq quarantine export",
        "_reject_id,id\n,1\n": "needs its own",
        "_reject_id\nother\n": "No row of",
    }
    for text, words in texts.items():
        (tmp_path / "fix.csv").write_text(text)
        with pytest.raises(ContractError, match=words):
            gate.quarantine.replay("s.items", tmp_path / "fix.csv")
    for name, words in {"fix.txt": "ends in .csv", "fix.csv/a.csv": "Name another file"}.items():
        with pytest.raises(ContractError, match=words):
            gate.quarantine.export("s.items", tmp_path / name)


def test_discarding_one_copy_frees_the_other(gate, made, capsys):
    gate.load("s.items", [row(1, amount=1), row(1, amount=2), row(2, 9)])
    first = gate.quarantined("s.items")["_reject_id"][0]
    assert dq(capsys, "discard", "s.items", "--id", first, "--reason", " ")[0] == 2
    assert dq(capsys, "discard", "s.items", "--id", first, "--reason", "it's a copy") == (0, "Discarded 1 row.\n")
    assert gate.quarantine.replay("s.items").loaded == 1
    assert query(made, "select note from dq.rejected_rows where status = 'discarded'") == [("it's a copy",)]


def test_prune_removes_closed_rows_and_their_files(gate, made, capsys):
    gate.load("s.filed", [row(1, 9), row(2, amount=-1)], as_of=MONDAY)
    [file] = made.glob("rejects/day=2026-03-02/*")
    gate.quarantine.discard("s.filed", "refunds", matching="amount")
    assert dq(capsys, "prune", "--older-than", "1d")[1] == "Removed 0 rows.\n"
    assert dq(capsys, "prune", "--older-than", "0h")[1] == "Removed 1 row.\n"
    assert list(pd.read_parquet(file)["id"]) == ["1"]
    assert dq(capsys, "prune", "--older-than", "1d", "--include-open")[1] == "Removed 1 row.\n"
    assert not file.exists()


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_an_edited_number_is_not_read_in_another_batchs_spelling(gate, made, tmp_path, suffix):
    (tmp_path / "in.csv").write_text("id;parent;amount\n1;1;1,5\n")
    gate.load("s.items", tmp_path / "in.csv")
    gate.load("s.items", [row(2, amount=1.239), row(3, amount=-2)])
    gate.quarantine.export("s.items", path := tmp_path / f"fix.{suffix}")
    edit(path, {(0, "amount"): "1.240", (1, "amount"): "2.5"})
    assert gate.quarantine.replay("s.items", path).loaded == 2
    assert query(made, "select amount::varchar from raw.items order by id") == [("1.50",), ("1.24",), ("2.50",)]


def test_a_sheets_number_is_in_no_spelling(gate, made, tmp_path):
    (tmp_path / "in.csv").write_text("id;parent;amount\n1;1;-1,5\n2;1;-2,5\n3;1;-3,5\n")
    gate.load("s.items", tmp_path / "in.csv")
    gate.quarantine.export("s.items", path := tmp_path / "fix.xlsx")
    edit(path, {(0, "amount"): 1.5, (1, "amount"): 1.125, (2, "amount"): "3,5"})
    assert "in.csv line 3: amount='1.125'" in str(gate.quarantine.replay("s.items", path))
    assert query(made, "select amount::varchar from raw.items order by id") == [("1.50",), ("3.50",)]


def test_an_owners_notes_stay_out_of_the_table(gate, made, tmp_path, caplog):
    gate.load("s.items", [row(1, amount=-1)])
    gate.quarantine.export("s.items", path := tmp_path / "fix.csv")
    edit(path, {(0, "amount"): 1, (0, "checked by"): "payments", (0, "note"): "declared"})
    assert gate.quarantine.replay("s.items", path).status == "passed"
    assert query(made, "select * exclude (_batch_id, _loaded_at) from raw.items") == [(1, 1, 1, "declared")]
    assert "left out: checked by" in caplog.text


def test_malformed_lines_alone_get_cells_to_fill_in(gate, made, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"id": 1, "parent": 1, "amount": 1}\n{"id": 2,\n')
    gate.load("s.items", tmp_path / "in.jsonl")
    gate.quarantine.export("s.items", path := tmp_path / "fix.xlsx")
    assert "1 row not sent: malformed" in str(gate.quarantine.replay("s.items", path))
    edit(path, {(0, "id"): 2, (0, "amount"): 0})
    assert gate.quarantine.replay("s.items", path).loaded == 1
    assert query(made, "select id, amount from raw.items order by 1") == [(1, 1), (2, 0)]


def test_an_export_frees_only_the_edited_rejects_of_a_function(gate, made, tmp_path):
    gate.load("s.items", [row(1), row(2)], extra=[lambda frame: frame["id"] > 0])
    gate.quarantine.export("s.items", path := tmp_path / "fix.csv")
    edit(path, {(0, "id"): 0})
    assert "1 row not sent: unchanged" in str(gate.quarantine.replay("s.items", path))
    assert query(made, "select id from raw.items") == [(0,)]


def test_an_export_saved_in_another_encoding_is_refused(gate, tmp_path):
    gate.load("s.items", [row(1, 9, note="é")])
    gate.quarantine.export("s.items", path := tmp_path / "fix.csv")
    path.write_text(path.read_text("utf-8-sig"), "cp1252")
    with pytest.raises(ContractError, match="Save it as CSV UTF-8"):
        gate.quarantine.replay("s.items", path)
