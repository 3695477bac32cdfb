"""`gate.screen`: the gate before another loader."""

import datetime as dt

import pyarrow.parquet as pq
import pytest
from projects import connect, empty_warehouse, make_project, query, table

from python_gate import DataQualityError, Gate
from python_gate.cli import main

PARENT = {"relationships": {"arguments": {"to": "source('s', 'parents')", "field": "id"}}}
COLUMNS = {
    "id": {"data_type": "integer", "data_tests": ["unique"]},
    "parent": {"data_type": "integer", "data_tests": [PARENT]},
    "_load_id": {"data_type": "varchar", "data_tests": ["not_null"]},
}
STAGING = {
    "models/stg_orders.sql": "select id, _load_id, _synced_at from {{ source('s', 'orders') }}",
    "models/staging.yml": {"models": [{"name": "stg_orders", "columns": [{"name": "id", "data_tests": ["unique"]}]}]},
}
ROWS = [{"id": "2", "parent": 1}, {"id": "1", "parent": 1}, {"id": "3", "parent": 9}]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    keep = {"row_failures": "quarantine", "max_quarantine_rate": 0.5}
    stock = {"id": "integer", "day": "integer", "amount": {"data_type": "integer", "data_tests": ["not_null"]}}
    versions = {"load": "merge", "key": "id", "newer_by": "version", "deleted_when": "gone"}
    city = {"data_type": "text", "data_tests": ["not_null"], "config": {"meta": {"dq": {"optional": True}}}}
    tables = [
        table("orders", COLUMNS, keep),
        table("parents"),
        table("snapshot", stock, keep | {"load": "replace", "key": "id"}),
        table("days", stock, keep | {"load": "replace", "key": "id", "replace_by": "day"}),
        table("versions", {"id": "integer", "version": "integer", "gone": "boolean"}, versions),
        table("people", {"id": "integer", "home__city": city}),
    ]
    return make_project(tmp_path_factory.mktemp("screen"), tables, STAGING, package=False)


@pytest.fixture
def project(made):
    empty_warehouse(made)
    query(made, "create schema raw; create table raw.parents as select 1 as id")
    return made


def load_by_hand(project, rows):
    with connect(project) as con:
        columns = "id int, parent int, _load_id text not null, _synced_at text, inserted_by text not null"
        con.execute(f"create table if not exists raw.orders ({columns})")
        con.from_arrow(rows).project("*, 'a', 'b', 'c'").insert_into("raw.orders")


def test_the_good_rows_come_back_typed_and_nothing_lands(project):
    result = Gate(project).screen("s.orders", ROWS)
    assert (result.status, result.accepted.to_pydict()) == ("quarantined", {"id": [2, 1], "parent": [1, 1]})
    assert "2 accepted" in str(result) and "the loader adds _load_id later" in str(result)
    assert query(project, "select table_name from information_schema.tables where table_schema = 'raw'") == [
        ("parents",)
    ]
    with pytest.raises(DataQualityError):
        Gate(project).screen("s.orders", [{"id": 4, "parent": 9}])
    assert [(each["command"], each["status"]) for each in Gate(project).batches("s.orders")] == [
        ("screen", "blocked"),
        ("screen", "quarantined"),
    ]


def test_a_repeat_gets_its_rows_again_whether_or_not_they_were_loaded(project):
    gate = Gate(project)
    first = gate.screen("s.orders", ROWS)
    assert gate.screen("s.orders", ROWS).accepted == first.accepted
    load_by_hand(project, first.accepted)
    assert gate.screen("s.orders", ROWS, as_of=first.as_of + dt.timedelta(days=2)).accepted == first.accepted
    query(project, "update raw.orders set parent = null")  # a loader may change values on their way
    assert gate.screen("s.orders", ROWS).accepted == first.accepted
    assert len(gate.quarantined("s.orders")) == 1
    new = gate.screen("s.orders", [{"id": 1, "parent": 1}, {"id": 5, "parent": 1}])
    assert new.accepted["id"].to_pylist() == [5] and "warn" not in {check.status for check in new.checks}


def test_a_replay_hands_its_rows_back(project, tmp_path, capsys):
    gate = Gate(project)
    load_by_hand(project, gate.screen("s.orders", ROWS).accepted)
    query(project, "insert into raw.parents values (9)")
    replay = ["quarantine", "replay", "s.orders", "--project-dir", str(project)]
    assert main(replay) == 2 and "--output" in capsys.readouterr().err
    result = gate.quarantine.replay("s.orders")
    assert result.accepted.to_pylist() == [{"id": 3, "parent": 9}] and gate.quarantined("s.orders").empty
    assert gate.screen("s.orders", ROWS).accepted.num_rows == 2 and gate.quarantined("s.orders").empty
    assert gate.undo("s.orders", result.batch_id, "the loader failed").reopened == 1
    assert main([*replay, "--output", str(tmp_path / "rows.parquet")]) == 0
    assert pq.read_table(tmp_path / "rows.parquet")["id"].to_pylist() == [3]
    assert query(project, "select count(*) from raw.orders") == [(2,)]


def test_a_repeat_claims_no_pass_for_keys_that_it_was_not_compared_on(project):
    gate = Gate(project)
    load_by_hand(project, gate.screen("s.orders", ROWS).accepted)
    again = gate.screen("s.orders", ROWS)
    assert [check.status for check in again.checks if check.test == "unique"] == ["skipped", "skipped"]
    assert "screened before" in str(again)


@pytest.mark.parametrize("name", ["snapshot", "days"])
def test_a_loader_that_replaces_gets_the_stored_version_of_a_rejected_row(project, name):
    stored = "(values (1, 1, 10), (2, 1, 20), (3, 1, 30), (4, 2, 40)) t(id, day, amount)"
    query(project, f"create table raw.{name} as select * from {stored}")
    batch = [{"id": 1, "day": 1, "amount": None}, {"id": 2, "day": 1, "amount": 21}, {"id": 5, "day": 1, "amount": 50}]
    for _ in range(2):
        accepted = Gate(project).screen(f"s.{name}", batch).accepted
        assert accepted.to_pydict() == {"id": [2, 5, 1], "day": [1, 1, 1], "amount": [21, 50, 10]}


def test_a_stored_version_that_the_loader_took_apart_blocks_its_replacement(project):
    query(project, "create table raw.snapshot as select 1 as id, 1 as day, 10 as amount, 'Oslo' as home__city")
    batch = [{"id": key, "day": 1, "amount": 5, "home": {"city": "Rome"}} for key in (1, 2)]
    assert Gate(project).screen("s.snapshot", [batch[0], batch[1] | {"amount": None}]).accepted.num_rows == 1
    with pytest.raises(DataQualityError, match="can't be handed back whole"):
        Gate(project).screen("s.snapshot", [batch[0] | {"amount": None}, batch[1]])


def test_no_older_row_comes_back_after_a_screened_deletion(project):
    def accepted(version, gone):
        return Gate(project).screen("s.versions", [{"id": 1, "version": version, "gone": gone}]).accepted.num_rows

    assert [accepted(3, True), accepted(3, True), accepted(2, False), accepted(4, False)] == [1, 1, 0, 1]


def test_a_column_that_the_loader_takes_out_of_a_nested_value_is_not_passed(project):
    query(project, "create table raw.people (id integer, home__city text)")
    result = Gate(project).screen("s.people", [{"id": 1, "home": {"city": "Oslo"}}])
    assert [check.status for check in result.checks if check.test == "not_null"] == ["skipped"]
    assert "the table gains" not in str(result)
