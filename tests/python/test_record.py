"""`dq.record`, the health views and pruning."""

import datetime as dt
import json
from types import SimpleNamespace

import duckdb
import pytest
from projects import dbt_results, make_project, query, run, table, write

from python_gate import Gate, cli
from python_gate.project import macros

NOW = dt.datetime.now(dt.timezone.utc)
SECRET = {"config": {"meta": {"dq": {"sensitive": True}}}}
ODD = "it's \\ {{ odd }} é"


def warning(test, **arguments):
    return {test: {"arguments": arguments, "config": {"severity": "warn"}}}


def sources(ceiling):
    owned = {"dq.accepted_range": {"arguments": {"max_value": ceiling}, "config": {"meta": {"owner": "o'clock"}}}}
    columns = {
        "id": {"data_tests": ["not_null", warning("unique")]},
        "amount": {"data_tests": [owned, warning("not_null")]},
        "note": {"data_tests": [warning("accepted_values", values=["fine"])]},
        "email": {**SECRET, "data_tests": [warning("unique"), warning("dq.matches", pattern="x")]},
    }
    fresh = {"loaded_at_field": "seen", "freshness": {"error_after": {"count": 2, "period": "hour"}}}
    return [table("input", columns, config=fresh)]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A green build with warnings, a red test after a threshold was edited, and a stale source."""
    files = {
        "models/copy.sql": "with a as (select *, coalesce(email, '') as contact from {{ source('s', 'input') }})\n"
        'select *, cast(contact as varchar) as "Mail To", amount * 2 as twice from a',
        "tests/joined.sql": "{{ config(severity='warn') }} from {{ ref('copy') }} a, {{ ref('copy') }} b",
        "tests/only_counts.sql": "{{ config(severity='warn') }} select cast(note as int) as n from {{ ref('copy') }}",
        "tests/no_table.sql": "select 1 where false",
    }
    hook = {"on-run-end": "{{ dq.record(results) }}"}
    folder = make_project(tmp_path_factory.mktemp("record"), sources(100), files, **hook)
    query(folder, f"""
        create schema raw;
        create table raw.input as
        select least(range, 6) as id, nullif(range, 0) as amount, '{ODD.replace("'", "''")}' as note,
            'secret@example.com' as email, now() - interval 5 hour as seen
        from range(8)
    """)  # fmt: skip
    build = run(folder, "dbt", "build")
    verdicts = dbt_results(folder)
    write(folder, {"models/sources.yml": {"sources": [{"name": "s", "schema": "raw", "tables": sources(5)}]}})
    test = run(folder, "dbt", "test", "--select", "test_name:accepted_range")
    freshness = run(folder, "dbt", "source", "freshness")
    return SimpleNamespace(**locals())


def checks(recorded, columns, condition):
    return query(recorded.folder, f"select {columns} from dq.check_results where {condition} order by run_at")


def test_build_test_and_freshness_are_runs(recorded):
    assert (recorded.build.returncode, recorded.test.returncode, recorded.freshness.returncode) == (0, 1, 1)
    runs = "select table_name, layer, command, status, owner from dq.runs order by run_at, table_name"
    assert query(recorded.folder, runs) == [
        ("copy", "warehouse", "build", "warned", None),
        ("customer", "warehouse", "test", "passed", None),
        ("s.input", "warehouse", "test", "warned", "stock"),
        ("s.input", "warehouse", "test", "failed", "stock"),
        ("s.input", "warehouse", "freshness", "failed", "stock"),
    ]


def test_every_verdict_of_dbt_is_there_passes_too(recorded):
    rows = checks(recorded, "check_name, status, failures", "run_at = (select min(run_at) from dq.runs)")
    tests = {name: verdict for name, verdict in recorded.verdicts.items() if verdict[0] != "success"}
    assert {name: (status, failures) for name, status, failures in rows} == tests
    assert len(tests) == 10


def test_a_check_keeps_its_identity_when_its_threshold_is_edited(recorded):
    assert checks(recorded, "status, failing_rows, owner, expected, found", "check_id = 'accepted_range.amount'") == [
        ("pass", 0, "o'clock", "amount to be at most 100", None),
        ("fail", 2, "o'clock", "amount to be at most 5", "found 2 failing rows"),
    ]


def test_the_gate_names_each_check_as_the_hook_does(recorded):
    tests = [test for test in Gate(recorded.folder).project.source("s.input").tests if not test.via]
    stored = checks(recorded, "check_id, test, column_names, owner", "table_name = 's.input'")
    assert set(stored) == {(test.id, test.test, ", ".join(test.columns), test.owner) for test in tests}


def test_freshness_says_how_old(recorded):
    assert checks(recorded, "status, expected, found", "check_id = 'source_freshness'") == [
        ("fail", "the newest seen to be at most 2 hours old", "it is 5.0 hours old")
    ]


def test_samples_are_capped_and_hold_no_sensitive_value(recorded):
    samples = {id: json.loads(text) for id, text in checks(recorded, "check_id, sample", "sample is not null")}
    assert samples["unique.id"] == [{"id": "6", "n_records": "2"}]
    assert samples["accepted_values.note"] == [{"note": ODD, "n_records": "8"}]
    assert list(samples["not_null.amount"][0]) == ["id", "amount", "note"]
    assert len(samples["matches.email"]) == 5
    assert "joined" not in samples
    assert "secret@" not in str(checks(recorded, "*", "true"))


def test_a_sample_that_raises_costs_only_the_sample(recorded):
    assert checks(recorded, "status, failures, sample", "check_id = 'only_counts'") == [("warn", 8, None)]


@pytest.mark.parametrize(
    ("damage", "repair", "words"),
    [
        ("alter table dq.check_results rename to away", "alter table dq.away rename to check_results", "is not in"),
        ("update dq.format set version = 99", "update dq.format set version = 1", "format 99, newer than"),
    ],
)  # fmt: skip
def test_a_history_that_cannot_be_written_leaves_a_good_run_green(recorded, damage, repair, words):
    before = query(recorded.folder, "from dq.runs")
    query(recorded.folder, damage)
    done = run(recorded.folder, "dbt", "test", "--select", "no_table")
    query(recorded.folder, repair)
    assert (done.returncode, words in done.stdout) == (0, True)
    assert query(recorded.folder, "from dq.runs") == before


def past(con, run_id, days, status="passed", checks=(), table="t", command="test", owner="a", quarantined=None):
    at = NOW - dt.timedelta(days=days)
    row = [run_id, "gate" if command == "load" else "warehouse", table, owner, at]
    shared = "run_id, layer, table_name, owner, run_at"
    extra = "recorded_at, command, status, quarantined"
    con.execute(
        f"insert into dq.runs ({shared}, {extra}) values ({'?,' * 8} ?)", [*row, at, command, status, quarantined]
    )
    for check in dict(checks).items():
        con.execute(f"insert into dq.check_results ({shared}, check_id, status) values ({'?,' * 6} ?)", [*row, *check])


def empty_history(path=":memory:"):
    con = duckdb.connect(path)
    con.execute(";".join(macros.call("history_ddl", "dq")))
    return con


def test_health_sets_today_against_yesterday():
    con = empty_history()
    con.execute("set TimeZone = 'Pacific/Kiritimati'")
    past(con, "1", 1, "quarantined", {"x": "pass", "y": "quarantine"}, command="load", quarantined=7)
    past(con, "2", 1e-9, "blocked", {"x": "fail", "y": "skipped"}, command="build")
    past(con, "3", 0, "passed", {"x": "pass", "y": "pass", "z": "pass"})
    past(con, "4", 5, "failed", {"x": "error"}, table="u", owner=None)

    def rows(text):
        return con.execute(text).fetchall()

    rates = "pass_rate_today, pass_rate_yesterday, pass_rate_change"
    assert rows(f"select table_name, last_status, last_write_status, {rates} from dq.health_by_table order by 1") == [
        ("t", "passed", "blocked", 0.75, 0.5, 0.25),
        ("u", "failed", None, None, None, None),
    ]
    counts = "checks_today, failed_checks_today, blocked_runs_today, quarantined_rows_yesterday"
    assert rows(f"select owner, {counts} from dq.health_by_owner order by 1") == [("a", 4, 1, 1, 7), (None, 0, 0, 0, 0)]
    days = rows("select day, runs, checks, failed_checks from dq.health_by_day order by 1")
    assert [((NOW.date() - day).days, *rest) for day, *rest in days] == [(5, 1, 1, 1), (1, 1, 2, 0), (0, 2, 4, 1)]


@pytest.mark.parametrize("how", ["dq", "dbt"])
def test_pruning_keeps_landed_batches_and_the_latest_state(tmp_path, capsys, how):
    folder = make_project(tmp_path)
    with empty_history(folder / "warehouse.duckdb") as con:
        past(con, "landed", 300, checks={"x": "pass"}, command="load")
        past(con, "old block", 250, "blocked", {"x": "fail"}, command="load")
        past(con, "last block", 240, "blocked", {"x": "fail"}, command="load")
        past(con, "last load", 230, checks={"x": "pass"}, command="load")
        past(con, "old test", 220, checks={"x": "pass", "y": "pass"})
        past(con, "last of y", 210, checks={"x": "pass", "y": "pass"})
        past(con, "held back", 200, "blocked", {"x": "fail"}, table="m", command="build")
        past(con, "recent", 89, checks={"x": "pass"})
        past(con, "latest", 1, checks={"x": "pass"})
    if how == "dq":
        assert cli.main(["history", "prune", "--older-than", "90d", "--project-dir", str(folder), "--json"]) == 0
        assert json.loads(capsys.readouterr().out) == {"check_results": 5, "runs": 2}
    else:
        assert "Pruned" in run(folder, "dbt", "run-operation", "dq.prune_history", "--args", "{days: 90}").stdout
    kept = ["last block", "last load", "last of y", "held back", "recent", "latest"]
    runs = query(folder, "select run_id from dq.runs where command != 'prune' order by run_at")
    assert [run_id for (run_id,) in runs] == ["landed", *kept]
    horizon = query(folder, "select run_at::date from dq.runs where command = 'prune'")
    assert horizon == [(NOW.date() - dt.timedelta(days=90),)]
    assert [run_id for (run_id,) in query(folder, "select run_id from dq.check_results order by run_at")] == kept
