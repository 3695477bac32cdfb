"""A rejected row is as old as the batch that it came in, and a replay is one transaction."""

import csv

import pytest
from projects import make_project, query, table, write

from python_gate import DataQualityError, Gate, WarehouseError

KEEP = {"row_failures": "quarantine", "max_quarantine_rate": 1, "min_rows": 0}
MERGE = {**KEEP, "load": "merge", "key": "id"}
CHILD = {"relationships": {"arguments": {"to": "source('s', 'parents')", "field": "id"}}}
OPTIONAL = {"data_type": "varchar", "config": {"meta": {"dq": {"optional": True}}}}
COLUMNS = {
    "id": "integer",
    "parent": {"data_type": "integer", "data_tests": [CHILD]},
    "day": "varchar",
    "note": OPTIONAL,
}
UNIQUE_ID = {"id": {"data_type": "integer", "data_tests": ["unique"]}}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    tables = [
        table("parents"),
        table("merged", COLUMNS, MERGE),
        table("versioned", {**COLUMNS, "version": "integer"}, {**MERGE, "newer_by": "version"}),
        table("snapshot", COLUMNS, {**KEEP, "load": "replace"}),
        table("unique_ids", COLUMNS | UNIQUE_ID, KEEP),
        table("few", COLUMNS, KEEP, [{"dq.row_count": {"arguments": {"max_rows": 1}}}]),
    ]
    return make_project(tmp_path_factory.mktemp("replay"), tables)


@pytest.fixture
def gate(made):
    (made / "warehouse.duckdb").unlink(missing_ok=True)
    query(made, "create schema raw; create table raw.parents as select 0 as id")
    return Gate(made)


def row(key, parent, day, **more):
    return {"id": key, "parent": parent, "day": day, **more}


def add_parents(made, *ids):
    query(made, f"insert into raw.parents select unnest({list(ids)})")


def days(made, name):
    return query(made, f"select id, day from raw.{name} order by all")


def fates(made):
    return query(made, "select raw_values ->> 'day', status from dq.rejected_rows order by all")


def fix(gate, name, path, day, **cells):
    """Export the open rows, and keep only that day's, with these edits."""
    gate.quarantine.export(name, path)
    rows = [*csv.DictReader(path.read_text("utf-8-sig").splitlines())]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(each | cells for each in rows if each["day"] == day)
    return path


@pytest.mark.parametrize("key", [1, "unreadable"])
def test_mondays_fix_does_not_overwrite_tuesdays(gate, made, tmp_path, key):
    gate.load("s.merged", [row(key, 9, "mon")])
    gate.load("s.merged", [row(1, 9, "tue")])
    monday = fix(gate, "s.merged", tmp_path / "mon.csv", "mon", id=1, parent=0)
    tuesday = fix(gate, "s.merged", tmp_path / "tue.csv", "tue", parent=0)
    assert gate.quarantine.replay("s.merged", tuesday).loaded == 1
    result = gate.quarantine.replay("s.merged", monday)
    assert result.loaded == 0
    assert "superseded" in str(result)
    assert days(made, "merged") == [(1, "tue")]
    assert fates(made) == [("mon", "superseded"), ("tue", "replayed")]


def test_a_row_keeps_its_own_age_when_it_lands_beside_newer_ones(gate, made, tmp_path):
    gate.load("s.merged", [row(1, 1, "mon")])
    gate.load("s.merged", [row("unreadable", 0, "tue")])
    gate.load("s.merged", [row(2, 1, "wed")])
    add_parents(made, 1)
    assert gate.quarantine.replay("s.merged").loaded == 2
    assert gate.quarantine.replay("s.merged", fix(gate, "s.merged", tmp_path / "a.csv", "tue", id=1)).loaded == 1
    assert days(made, "merged") == [(1, "tue"), (2, "wed")]


def test_one_replay_of_batches_with_other_columns(gate, made):
    gate.load("s.merged", [row(2, 0, "sun", note="kept"), row(3, 0, "sun", note="erased")])
    gate.load("s.merged", [row(9, 1, "sun")])
    gate.load("s.merged", [row(1, 1, "mon", note="a"), row(3, 1, "mon", note=None)])
    gate.load("s.merged", [row(1, 1, "tue"), row(2, 1, "tue")])
    add_parents(made, 1)
    result = gate.quarantine.replay("s.merged")
    assert (result.loaded, result.superseded) == (4, 1)
    stored = query(made, "select id, day, note from raw.merged order by 1")
    assert stored == [(1, "tue", None), (2, "tue", "kept"), (3, "mon", None), (9, "sun", None)]


@pytest.mark.parametrize("ids", [("replay-1", "replay-2"), ("daily", "daily")])
def test_a_batch_id_says_nothing_of_age(gate, made, tmp_path, ids):
    gate.load("s.merged", [row("unreadable", 0, "mon"), row(2, 0, "mon")], batch_id=ids[0])
    gate.load("s.merged", [row("unreadable", 0, "tue")])
    gate.load("s.merged", [row(1, 0, "wed")], batch_id=ids[1])
    gate.quarantine.replay("s.merged", fix(gate, "s.merged", tmp_path / "a.csv", "mon", id=1))
    gate.quarantine.replay("s.merged", fix(gate, "s.merged", tmp_path / "a.csv", "tue", id=2))
    assert days(made, "merged") == [(1, "wed"), (2, "tue")]


def test_an_older_fix_lands_while_the_newer_version_is_still_bad(gate, made):
    gate.load("s.merged", [row(1, 1, "mon")])
    gate.load("s.merged", [row(1, 2, "tue")])
    for parent, day in [(1, "mon"), (2, "tue")]:
        add_parents(made, parent)
        assert gate.quarantine.replay("s.merged").loaded == 1
        assert days(made, "merged") == [(1, day)]


def test_the_version_decides_and_then_the_batch(gate, made, tmp_path):
    gate.load("s.versioned", [row(1, 1, "mon", version=5), row("unreadable", 0, "sun", version=3)])
    gate.load("s.versioned", [row(1, 0, "tue", version=4), row(2, 0, "tue", version=3)])
    add_parents(made, 1)
    gate.quarantine.replay("s.versioned")
    gate.quarantine.replay("s.versioned", fix(gate, "s.versioned", tmp_path / "a.csv", "sun", id=2))
    assert days(made, "versioned") == [(1, "mon"), (2, "tue")]


def test_a_replay_brings_back_nothing_from_older_snapshots(gate, made):
    for night in ("mon", "tue", "wed"):
        gate.load("s.snapshot", [row(1, 0, night), row(2, 1, night), row(3, 2, night)])
    add_parents(made, 1)
    gate.load("s.snapshot", [row(1, 0, "thu"), row(2, 1, "thu"), row(4, 2, "thu")])
    add_parents(made, 2)
    assert gate.quarantine.replay("s.snapshot").loaded == 1
    assert days(made, "snapshot") == [(1, "thu"), (2, "thu"), (4, "thu")]


def test_a_blocked_replay_lands_nothing(gate, made):
    gate.load("s.few", [row(1, 1, "mon")])
    gate.load("s.few", [row(2, 1, "tue", note="other columns")])
    add_parents(made, 1)
    with pytest.raises(DataQualityError, match="nothing was loaded"):
        gate.quarantine.replay("s.few")
    assert days(made, "few") == []
    assert fates(made) == [("mon", "open"), ("tue", "open")]


def test_copies_of_a_key_from_different_batches_are_judged_together(gate, made):
    gate.load("s.unique_ids", [row(1, 1, "mon")])
    gate.load("s.unique_ids", [row(1, 1, "tue", note="other columns")])
    add_parents(made, 1)
    assert gate.quarantine.replay("s.unique_ids").loaded == 0
    assert set(gate.quarantined("s.unique_ids")["reject_reason"]) == {"unique(id)"}


def test_rows_that_another_run_closed_meanwhile_do_not_land(gate, made, tmp_path, monkeypatch):
    gate.load("s.merged", [row(1, 1, "mon")])
    add_parents(made, 1)
    quarantine = gate.quarantine
    open_rows = quarantine._replayable(gate.project.source("s.merged"), tmp_path)
    monkeypatch.setattr(quarantine, "_replayable", lambda contract, folder: open_rows)
    quarantine.discard("s.merged", "no use")
    with pytest.raises(WarehouseError, match="replay again"):
        quarantine.replay("s.merged")
    assert days(made, "merged") == []


def test_a_repeat_is_known_whatever_the_contract_says_now(tmp_path):
    def edit(amount, **settings):
        contract = table("t", {"id": "integer", "amount": amount}, KEEP | settings)
        write(tmp_path, {"models/sources.yml": {"sources": [{"name": "s", "schema": "raw", "tables": [contract]}]}})

    gate = Gate(make_project(tmp_path, files={"a.csv": "id,amount,tag\n1,5,-\n2,-,x\n3,many,x\n"}, package=False))
    edit("integer")
    assert gate.load("s.t", tmp_path / "a.csv").loaded == 1
    assert "replay" not in str(gate.load("s.t", tmp_path / "a.csv"))
    edit("double", null_values=["-"], extra_columns="ignore")
    result = gate.load("s.t", tmp_path / "a.csv")
    assert result.status == "already_loaded"
    assert "1 of its rejected rows would pass now" in str(result)
    assert result.next_step == "`dq quarantine replay s.t`"
    assert gate.quarantine.replay("s.t").loaded == 1
    assert "replay" not in str(gate.load("s.t", tmp_path / "a.csv"))
    assert query(tmp_path, "select id, amount from raw.t order by 1") == [(1, 5), (2, None)]


def test_a_snapshot_that_lands_again_keeps_its_replayed_rows(gate, made):
    rows = [row(1, 0, "mon"), row(2, 1, "mon")]
    gate.load("s.snapshot", rows)
    add_parents(made, 1)
    gate.quarantine.replay("s.snapshot")
    query(made, "delete from raw.snapshot where id = 1")
    gate.load("s.snapshot", rows)
    assert days(made, "snapshot") == [(1, "mon"), (2, "mon")]
