"""`dq batches` and `dq undo`."""

import datetime as dt
import json
import os

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from projects import empty_warehouse, make_project, query, table, write

from python_gate import Gate, GateError
from python_gate.cli import main

KEEP = {"row_failures": "quarantine", "max_quarantine_rate": 1, "min_rows": 0}
MERGE = {"load": "merge", "key": "id"}
MODES = {
    "append": {},
    "merge": MERGE,
    "newest": MERGE | {"newer_by": "version", "deleted_when": "gone"},
    "deleting": MERGE | {"deleted_when": "gone"},
    "groups": {"load": "replace", "replace_by": "day"},
    "keyed_groups": {"load": "replace", "replace_by": "day", "key": "id"},
    "replace": {"load": "replace", "key": "id"},
}
OPTIONAL = {"config": {"meta": {"dq": {"optional": True}}}}
COLUMNS = {
    "id": "integer",
    **{name: {"data_type": "integer", **OPTIONAL} for name in ("day", "version", "serial")},
    "gone": {"data_type": "boolean", **OPTIONAL},
    "amount": {"data_type": "integer", "data_tests": [{"accepted_values": {"arguments": {"values": [1, 2, 100]}}}]},
}
BOSS = {"relationships": {"arguments": {"to": "source('s', 'staff')", "field": "id"}}}
STAFF = {"id": "int", "badge": {"data_type": "int", "data_tests": ["unique"]}, "boss": {"data_tests": [BOSS]}}
MODELS = {
    "models/totals.sql": "{{ config(materialized='incremental') }} select * from {{ source('s', 'merge') }}",
    "models/listed.sql": "select * from {{ source('s', 'append') }}",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    tables = [table(name + twin, COLUMNS, KEEP | dq) for name, dq in MODES.items() for twin in ("", "_twin")]
    tables += [table("forgetful", COLUMNS, MERGE | {"undo_days": 0}), table("staff", STAFF, MERGE), table("bare")]
    tables.append(table("keyed", COLUMNS, KEEP | {"key": "id"}))
    folder = make_project(tmp_path_factory.mktemp("undo"), tables, MODELS, package=False)
    return folder, Gate(folder)


@pytest.fixture
def project(made):
    empty_warehouse(made[0])
    return made[0]


@pytest.fixture
def gate(made, project):
    return made[1]


def rows(**amounts):
    return [{"id": int(key[1:]), "amount": amount} for key, amount in amounts.items()]


def stored(project, name):
    return query(project, f"select id, amount, _batch_id from raw.{name} order by all")


def kept_tables(project):
    return query(project, "select table_name from information_schema.tables where table_name like 'displaced%'")


def test_a_bad_merge_from_the_command_line(project, gate, capsys):
    write(project, {"monday.csv": "id,amount\n1,1\n2,2\n", "cents.csv": "id,amount\n2,100\n3,100\n4,7\n"})
    options = ["--project-dir", str(project)]
    for name in ("monday", "cents"):
        main(["load", "s.merge", str(project / f"{name}.csv"), "--batch-id", name, *options])
    capsys.readouterr()
    assert main(["undo", "s.merge", "cents", "--reason", "it's in cents", *options]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == [
        "2 rows removed, 1 restored, 1 rejected row closed.",
        "Next: `dbt build --select source:s.merge+ --full-refresh --target dev`",
    ]
    assert stored(project, "merge") == [(1, 1, "monday"), (2, 2, "monday")]
    assert gate.quarantined("s.merge").empty and not kept_tables(project)
    assert query(project, "select batch_id, note from dq.runs where command = 'undo'") == [("cents", "it's in cents")]
    main(["batches", "s.merge", "--json", *options])
    listed = [(each["batch_id"], each["files"], each["status"]) for each in json.loads(capsys.readouterr().out)]
    assert listed == [("cents", ["cents.csv"], "undone"), ("monday", ["monday.csv"], "passed")]
    assert main(["undo", "s.merge", "cents", "--reason", "again", *options]) == 2
    assert gate.load("s.merge", project / "cents.csv", batch_id="cents").loaded == 2


def test_an_appended_batch_may_be_loaded_anew(project, gate):
    first = gate.load("s.append", rows(k1=1, k2=7))
    gate.load("s.append", rows(k3=1), batch_id="later")
    assert "--full-refresh" not in gate.undo("s.append", first.batch_id, "wrong file").rebuild
    assert stored(project, "append") == [(3, 1, "later")]
    again = gate.load("s.append", rows(k1=1, k2=7), as_of=first.as_of + dt.timedelta(days=2))
    assert (again.loaded, len(gate.quarantined("s.append"))) == (1, 1)


def test_the_columns_return_too(project, gate):
    gate.load("s.bare", [{"n": 1}])
    before = query(project, "describe raw.bare")
    gate.undo("s.bare", gate.load("s.bare", [{"n": 1.5, "new": "x"}]).batch_id, "wrong table")
    assert query(project, "describe raw.bare") == before


def test_a_replay_is_undone_before_its_batch(project, gate, tmp_path):
    gate.load("s.merge", rows(k1=1), batch_id="a")
    gate.load("s.merge", rows(k1=7, k2=1), batch_id="b")
    gate.quarantine.export("s.merge", fix := tmp_path / "fix.csv")
    fix.write_text(fix.read_text().replace("1,7,", "1,2,"))
    replay = gate.quarantine.replay("s.merge", fix)
    with pytest.raises(GateError, match=f"dq undo s.merge {replay.batch_id}"):
        gate.undo("s.merge", "b", "bad")
    assert gate.undo("s.merge", replay.batch_id, "bad").reopened == 1
    gate.undo("s.merge", "b", "bad")
    assert stored(project, "merge") == [(1, 1, "a")]


def test_a_replay_replaces_a_group_that_was_all_rejected(project, gate, tmp_path):
    gate.load("s.groups", [{"id": 1, "day": 1, "amount": 1}, {"id": 2, "day": 2, "amount": 1}])
    gate.load("s.groups", [{"id": n, "day": day, "amount": a} for n, day, a in [(3, 1, 7), (4, 2, 7), (5, 2, 1)]])
    gate.quarantine.export("s.groups", fix := tmp_path / "fix.csv")
    fix.write_text(fix.read_text().replace(",7,", ",2,"))
    gate.quarantine.replay("s.groups", fix)
    assert query(project, "select id from raw.groups order by 1") == [(3,), (4,), (5,)]


def test_a_row_whose_group_was_fixed_only_joins_that_group(project, gate, tmp_path):
    gate.load("s.groups", [{"id": 1, "day": 2, "amount": 1}])
    gate.load("s.groups", [{"id": 2, "day": "bad", "amount": 1}, {"id": 3, "day": 1, "amount": 1}])
    gate.quarantine.export("s.groups", fix := tmp_path / "fix.csv")
    fix.write_text(fix.read_text().replace(",bad,", ",2,"))
    gate.quarantine.replay("s.groups", fix)
    assert query(project, "select id from raw.groups order by 1") == [(1,), (2,), (3,)]


def test_an_undo_names_the_tables_that_landed_with_it(gate):
    gate.load_all({"s.merge": rows(k1=1), "s.append": rows(k1=1)}, batch_id="both")
    assert "together with s.append" in str(gate.undo("s.merge", "both", "bad"))


def test_a_bad_row_that_a_later_batch_brought_again_stays_open(gate):
    gate.load("s.merge", rows(k1=7, k2=1), batch_id="a")
    gate.load("s.merge", rows(k1=7, k3=1), batch_id="b")
    gate.undo("s.merge", "a", "bad")
    assert list(gate.quarantined("s.merge")["_batch"]) == ["b"]


@pytest.mark.parametrize("later", [{"id": 3, "badge": 5, "boss": None}, {"id": 3, "badge": 7, "boss": 2}])
def test_a_later_row_that_would_fail_a_test(gate, later):
    gate.load("s.staff", [{"id": 1, "badge": 5, "boss": 1}])
    gate.load("s.staff", [{"id": 1, "badge": 6, "boss": 1}, {"id": 2, "badge": 8, "boss": 1}], batch_id="b")
    gate.load("s.staff", [later], batch_id="c")
    gate.load("s.staff", [{"id": 4, "badge": 9, "boss": 1}], batch_id="d")
    with pytest.raises(GateError, match="the later batch c has rows that would fail"):
        gate.undo("s.staff", "b", "bad")


def test_displaced_rows_go_without_a_command(project, gate):
    for name in "ab":
        gate.load("s.merge", rows(k1=1 if name == "a" else 2), batch_id=name)
    query(project, "update dq.runs set recorded_at = recorded_at - interval 167 hours")
    gate.load("s.append", rows(k1=1))
    assert kept_tables(project)
    query(project, "update dq.runs set recorded_at = recorded_at - interval 2 hours")
    gate.load("s.append", rows(k2=1))
    assert not kept_tables(project)
    with pytest.raises(GateError, match="no longer kept"):
        gate.undo("s.merge", "b", "too late")


def test_with_no_undo_days_nothing_is_kept(project, gate):
    for name, batch in {"a": rows(k1=1), "b": rows(k1=2), "c": rows(k2=2)}.items():
        gate.load("s.forgetful", batch, batch_id=name)
    assert not kept_tables(project)
    assert gate.undo("s.forgetful", "c", "it displaced nothing").removed == 1
    with pytest.raises(GateError, match="undo_days"):
        gate.undo("s.forgetful", "b", "bad")


def test_a_snapshot_keeps_only_the_last_version(project, gate):
    for amount in (1, 2, 100):
        gate.load("s.replace", rows(k1=amount))
    [(name,)] = kept_tables(project)
    assert query(project, f"select amount from dq.{name}") == [(2,)]


ROW = st.fixed_dictionaries({
    "id": st.integers(0, 7),
    "day": st.integers(0, 4),
    "version": st.integers(1, 3),
    "gone": st.sampled_from([False, False, True]),
    "amount": st.sampled_from([1, 2, 2, 7]),
})  # fmt: skip
BATCH = st.lists(ROW, min_size=1, max_size=3, unique_by=lambda row: row["id"])


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=int(os.environ.get("DQ_TEST_EXAMPLES", 6)), phases=[Phase.generate])
@given(batches=st.lists(BATCH, min_size=3, max_size=4), choice=st.integers(0, 3))
def test_the_table_is_as_if_the_batch_had_never_come(made, mode, batches, choice):
    """Its twin gets the other batches alone. Each refusal names a later batch, which is then undone first."""
    project, gate = made
    empty_warehouse(project)
    landed = {}
    for number, batch in enumerate(batches):
        batch = [row | {"serial": 10 * number + at} for at, row in enumerate(batch)]
        gate.load(f"s.{mode}", batch, batch_id=f"b{number}")
        landed[f"b{number}"] = batch
    waiting = [f"b{len(batches) - 1 if mode == 'replace' else choice % len(batches)}"]
    while waiting:
        try:
            gate.undo(f"s.{mode}", waiting[-1], "a test")
            del landed[waiting.pop()]
        except GateError as error:
            [first] = [name for name in landed if f"dq undo s.{mode} {name} " in str(error)]
            assert first > waiting[-1]
            waiting.append(first)
    gate.load(f"s.{mode}_twin", [])
    for name, batch in landed.items():
        gate.load(f"s.{mode}_twin", batch, batch_id=name)
    tables = [query(project, f"select serial, _batch_id from raw.{name} order by 1") for name in (mode, f"{mode}_twin")]
    assert tables[0] == tables[1]
    still_open = [sorted(gate.quarantined(f"s.{name}").get("serial", [])) for name in (mode, f"{mode}_twin")]
    assert still_open[0] == still_open[1]


def test_suggested_commands_keep_the_target_that_was_named(project):
    gate = Gate(project, target="dev")
    assert "`dq quarantine list s.merge --target dev`" in str(gate.load("s.merge", rows(k1=1, k2=7), batch_id="a"))
    gate.load("s.merge", rows(k1=2))
    with pytest.raises(GateError, match="--target dev`"):
        gate.undo("s.merge", "a", "bad")


def test_the_table_that_an_undone_batch_created_shapes_no_other(project, gate):
    gate.undo("s.bare", gate.load("s.bare", [{"zip": 123, "junk": "a"}]).batch_id, "wrong file")
    assert query(project, "select zip from raw.bare") == []
    right = [{"zip": "AB1"}]
    assert gate.check("s.bare", right).status == gate.load("s.bare", right).status == "passed"
    assert query(project, "select * exclude (_batch_id, _loaded_at) from raw.bare") == [("AB1",)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("create schema raw; create table raw.bare (n int, _batch_id text, _loaded_at timestamptz)", "select 1"),
        ("select 1", "insert into raw.bare (n) values (5)"),
        ("select 1", "drop table raw.bare; create table raw.bare (n int not null, _batch_id text)"),
        ("select 1", "drop table raw.bare; create table raw.bare (n int)"),
    ],
)
def test_a_table_that_you_made_or_changed_is_never_made_anew(project, gate, before, after):
    query(project, before)
    gate.undo("s.bare", gate.load("s.bare", [{"n": 1}]).batch_id, "wrong file")
    query(project, after)
    assert gate.check("s.bare", [{"n": "text"}]).status == "blocked"


def test_an_undo_tells_of_later_rejects_that_may_pass_now(gate):
    gate.load("s.keyed", rows(k1=100), batch_id="bad")
    assert gate.load("s.keyed", rows(k1=1, k2=1)).quarantined == 1
    assert "`dq quarantine replay s.keyed`" in str(gate.undo("s.keyed", "bad", "in cents"))
    assert gate.quarantine.replay("s.keyed").loaded == 1


def test_a_replay_that_landed_nothing_stands_in_the_way_of_no_undo(project, gate):
    gate.load("s.replace", rows(k1=1), batch_id="a")
    gate.load("s.replace", rows(k1=2, k2=7), batch_id="b")
    assert gate.quarantine.replay("s.replace").loaded == 0
    gate.undo("s.replace", "b", "bad")
    assert stored(project, "replace") == [(1, 1, "a")]


def test_no_undo_is_advised_that_would_be_refused(gate):
    for batch_id, amount in [("a", 1), ("b", 2)]:
        gate.load("s.forgetful", rows(k1=amount), batch_id=batch_id)
    with pytest.raises(GateError, match="Load corrected data instead"):
        gate.undo("s.forgetful", "a", "bad")
