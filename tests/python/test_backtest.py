"""`dq backtest`, and a failure that is tolerated until a date."""

import datetime as dt

import pytest
from projects import dbt_results, make_project, named, query, run, table, verdicts, write

from python_gate import Gate
from python_gate.cli import main

KEEP = {"row_failures": "quarantine", "max_quarantine_rate": 1}
MERGE = {"load": "merge", "key": "id"}
MONDAY = dt.datetime(2026, 3, 2, 8, tzinfo=dt.timezone.utc)
AT_MOST_10 = named("small", "dq.accepted_range", max_value=10)


def until(name, day):
    condition = f"> case when current_date < date '{day}' then 5 else 0 end"
    return {"not_null": {"name": name, "config": {"error_if": condition}}}


@pytest.fixture(scope="module")
def gates(tmp_path_factory):
    """Yesterday's contracts and today's, on one warehouse."""
    loose = [
        table("events", {"id": "integer", "amount": {"data_type": "integer", "data_tests": ["not_null"]}}, KEEP),
        table("accounts", {"id": "integer", "amount": "integer"}, MERGE),
        table("strict", {"id": {"data_type": "integer", "data_tests": ["not_null"]}}, KEEP),
        table("staff", {"id": "integer", "badge": "integer"}, MERGE),
    ]
    today = dt.date.today()
    tests = [
        named("parent", "relationships", column_name="id", to="source('s', 'accounts')", field="id"),
        named("not_future", "dq.expression", expression="seen <= now()"),
        named("fresh", "dq.freshness", column="seen", max_lag_hours=5),
    ]
    amount = {"data_type": "integer", "data_tests": [AT_MOST_10]}
    dated = [until("tolerated", today + dt.timedelta(2)), until("expired", today - dt.timedelta(2))]
    tight = [
        table("events", {"id": {"data_tests": [named("once", "unique")]}, "amount": amount}, KEEP | {"max_rows": 3}),
        table("accounts", {"id": "smallint", "amount": {"data_tests": [named("sum", "dq.null_rate", max_rate=0)]}}),
        table("strict", {"id": {"data_type": "integer", "data_tests": ["not_null"]}}),
        table("staff", {"id": "integer", "badge": {"data_tests": [named("own_badge", "unique")]}}, MERGE),
        table("dated", {"id": {"data_type": "integer", "data_tests": dated}}),
    ]
    tight[0]["data_tests"] = tests
    before = make_project(tmp_path_factory.mktemp("before"), loose, package=False)
    after = make_project(tmp_path_factory.mktemp("after"), tight)
    write(after, {"profiles.yml": (before / "profiles.yml").read_text()})
    return before, Gate(before), after, Gate(after)


def test_a_tightened_rule(gates, capsys):
    folder, gate, after, _ = gates
    days = [[(1, 5), (2, None)], [(3, 50), (4, 1)], [(1, 1)], [(5, 1), (6, 1), (7, 1), (8, 1)], [(9, 1)]]
    for number, day in enumerate(days):
        clock = MONDAY + dt.timedelta(number)
        rows = [{"id": key, "amount": amount, "seen": clock} for key, amount in day]
        gate.load("s.events", rows, as_of=clock, batch_id=f"day{number}")
    before = query(folder, "from dq.runs order by recorded_at")
    found = gates[3].backtest("s.events")
    assert [(each.status, each.lost, [check.name for check in each.checks]) for each in found.batches] == [
        ("passed", 0, []),
        ("quarantined", 1, ["small"]),
        ("blocked", 1, ["once", "fresh", "volume"]),
        ("blocked", 0, ["volume"]),
        ("passed", 0, []),
    ]
    assert sorted(found.unjudged) == ["not_future", "parent"]
    assert main(["backtest", "s.events", "--project-dir", str(after)]) == 1
    assert "WOULD LOSE 1 of 2 rows: batch day1" in capsys.readouterr().out
    assert main(["backtest", "s.events", "--last", "1", "--project-dir", str(after)]) == 0
    assert query(folder, "from dq.runs order by recorded_at") == before


def test_rows_that_were_overwritten_count_while_they_are_kept(gates):
    folder, gate, _, today = gates
    gate.load("s.accounts", [{"id": 1, "amount": None}, {"id": 2, "amount": 1}])
    gate.load("s.accounts", [{"id": 1, "amount": 1}, {"id": 70_000, "amount": 1}])
    assert [[check.name for check in each.checks] for each in today.backtest("s.accounts").batches] == [
        ["sum"],
        ["type.id"],
    ]
    [(kept,)] = query(folder, "select max(displaced_table) from dq.runs where table_name = 's.accounts'")
    query(folder, f"drop table dq.{kept}")
    found = today.backtest("s.accounts")
    assert found.batches[0].status == "passed" and "NOT JUDGED sum" in str(found) and "1 landed row" in str(found)


def test_a_batch_is_compared_with_rows_that_were_overwritten_after_it(gates):
    folder, gate, _, today = gates
    for key, badge in [(1, 7), (2, 7), (1, 8), (3, 9), (3, 9.0), (4, 5)]:
        gate.load("s.staff", [{"id": key, "badge": badge}], batch_id=f"{key} has {badge}")
    found = today.backtest("s.staff")
    assert [each.batch_id for each in found.batches if each.status != "passed"] == ["2 has 7"]
    assert not found.unjudged
    [(kept,)] = query(folder, "select max(displaced_table) from dq.runs where table_name = 's.staff'")
    query(folder, f"drop table dq.{kept}")
    assert list(today.backtest("s.staff").unjudged) == ["own_badge"]


def test_rows_that_were_set_aside_block_once_their_test_does(gates):
    _, gate, _, today = gates
    gate.load("s.strict", [{"id": 1}, {"id": None}])
    assert gate.backtest("s.strict").passed
    assert [each.status for each in today.backtest("s.strict").batches] == ["blocked"]


def test_a_failure_is_tolerated_until_a_date_here_and_in_dbt(gates):
    folder, _, after, today = gates
    here = verdicts(today.check("s.dated", [{"id": None}, {"id": 1}]))
    query(folder, "create schema if not exists raw; create table raw.dated as from (values (null), (1)) t(id)")
    run(after, "dbt", "test", "--select", "source:s.dated")
    assert here == dbt_results(after) == {"tolerated": ("warn", 1), "expired": ("fail", 1)}
