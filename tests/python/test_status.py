import datetime as dt
import json
from functools import partial
from itertools import takewhile

import pytest
from histories import History, a_table, a_test
from hypothesis import given, settings
from hypothesis import strategies as st

from python_gate.outputs.problems import problems
from python_gate.outputs.report.facts import facts

FRESH = a_test("freshness.at", arguments={"max_lag_hours": 26})
OWN_FRESH = a_test("source_freshness", arguments={"warn_after_hours": 12, "error_after_hours": 48})
TABLES = [
    a_table("shop.orders", "not_null.email", FRESH),
    a_table("shop.stock", OWN_FRESH, owner=None),
    a_table("revenue", "unique.day", a_test("not_null.total", owner="finance")),
]


@pytest.fixture
def history(tmp_path):
    return History(tmp_path, *TABLES)


@pytest.fixture
def status(history, monkeypatch, capsys):
    return partial(history.dq, monkeypatch, capsys, "status")


def standing(history):
    """Each problem's kind, table and age in hours."""
    now = dt.datetime.now(dt.timezone.utc)
    found = problems(history.project, history.con, now)
    return [(p.kind, p.table, p.since and round((now - p.since).total_seconds() / 3600)) for p in found]


def test_no_history_is_not_called_healthy(history, status):
    assert status() == (0, "No run is recorded yet. Start with `dq load` or `dq test`.\n")
    history.run("shop.orders", "load", "passed")
    assert status() == (0, "Nothing is blocked, stale, failing or in quarantine.\n")


def test_a_blocked_source_says_since_when_why_and_whose(history, status):
    history.run("shop.orders", "load", "passed", hours_ago=9)
    history.run("shop.orders", "load", "blocked", {"volume": "fail"}, hours_ago=5)
    history.run("shop.orders", "load", "blocked", {"not_null.email": "fail", "volume": "pass"}, hours_ago=1)
    history.run("shop.orders", "replay", "passed")
    history.run("shop.orders", "test", "passed", {"not_null.email": "pass"})
    code, text = status()
    assert code == 1 and text.startswith("BLOCKED shop.orders, since 20") and "UTC (5 hours)" in text
    assert text.splitlines()[1:] == [
        "  2 batches were stopped, and none has landed since.",
        "  - not_null(email): expected not_null.email to hold; 3 rows",
        "  Owner: payments",
        "  Next: fix the data or the contract, then try it with `dq check shop.orders FILE`",
        "",
        "Blocked: 1",
    ]
    document = json.loads(status("--json")[1])
    assert document["blocked"] and document["problems"][0]["owners"] == ["payments"]


def test_a_held_back_model_stays_until_it_is_built(history, status):
    history.run("revenue", "build", "blocked", {"not_null.total": "fail"}, hours_ago=3)
    history.run("revenue", "test", "passed", {"not_null.total": "pass"}, hours_ago=2)
    history.run("revenue", "build", "failed", hours_ago=1)
    assert standing(history) == [("held back", "revenue", 3)]
    code, text = status()
    assert code == 1 and "Owner: payments, finance" in text and "dbt build --select revenue+" in text
    history.run("revenue", "build", "passed", {"not_null.total": "pass"})
    assert standing(history) == []


def test_tables_that_the_audit_does_not_reach_are_listed_and_are_no_problem(tmp_path, monkeypatch, capsys):
    history = History(
        tmp_path,
        a_table("bare", "unique.id", materialized="table"),
        a_table("codes", "unique.id", materialized="seed", owner="crm"),
        a_table("hooked", "unique.id", materialized="table", audited=True),
        a_table("soft", a_test("unique.id", severity="warn"), materialized="table"),
        a_table("staged", "unique.id", materialized="view"),
        a_table("shop.orders", "unique.id"),
    )
    status = partial(history.dq, monkeypatch, capsys, "status")
    code, text = status()
    assert code == 0 and "\n\nNOT AUDITED bare, codes\n" in text
    assert json.loads(status("--json", "--owner", "crm")[1])["unaudited"] == ["codes"]
    assert standing(history) == []
    tables = facts(history.project, history.con, [], dt.datetime.now(dt.timezone.utc))["tables"]
    assert [table["name"] for table in tables if "audit" in table["gaps"]] == ["bare", "codes"]


def test_a_model_that_did_not_build(history):
    history.run("revenue", "build", "failed", {"unique.day": "skipped"}, hours_ago=2)
    assert standing(history) == [("not built", "revenue", 2)]


def test_a_failing_test_stays_until_that_test_passes(history, status):
    history.run("revenue", "test", "warned", {"unique.day": "warn"}, hours_ago=9)
    history.run("revenue", "build", "failed", {"unique.day": "fail"}, hours_ago=8)
    history.run("revenue", "test", "failed", {"unique.day": "error"}, hours_ago=7)
    history.run("revenue", "test", "passed", {"not_null.total": "pass", "unique.day": "skipped"}, hours_ago=6)
    assert standing(history) == [("failing", "revenue", 8)] and status()[0] == 0
    history.run("revenue", "test", "warned", {"unique.day": "warn"}, hours_ago=5)
    assert standing(history) == [("warning", "revenue", 9)]
    history.run("revenue", "test", "passed", {"unique.day": "pass"})
    assert standing(history) == []


def test_a_test_that_could_not_run_says_nothing_of_rows(history, status):
    history.run("revenue", "test", "failed", {"unique.day": "error"})
    assert "1 test could not run. The table may not be built yet." in status()[1]


def test_what_left_the_project_is_not_shown(history):
    history.run("shop.gone", "load", "blocked")
    history.reject("shop.gone", 3)
    history.run("revenue", "test", "failed", {"unique.removed": "fail"})
    assert standing(history) == []


def test_sources_go_stale_after_their_last_landing(history):
    history.run("shop.orders", "load", "passed", hours_ago=30)
    history.run("shop.orders", "load", "passed", hours_ago=300)  # a backfill
    history.run("shop.orders", "test", "passed", {FRESH.id: "pass"}, hours_ago=10)
    history.run("shop.stock", "load", "passed", hours_ago=13)
    history.run("shop.stock", "load", "already_loaded")
    assert standing(history) == [("stale", "shop.orders", 4), ("stale", "shop.stock", 1)]
    history.run("shop.orders", "test", "passed", {FRESH.id: "pass"}, hours_ago=1)  # so something else feeds it
    history.run("shop.stock", "freshness", "warned", {OWN_FRESH.id: "warn"})
    assert standing(history) == [("stale", "shop.stock", 0)]
    history.run("shop.stock", "load", "passed")
    assert standing(history) == []


def test_quarantine_and_warnings_block_nothing(history, status):
    history.run("shop.orders", "load", "quarantined", {"learned_volume": "warn", "not_null.email": "quarantine"})
    history.reject("shop.orders", 1200, hours_ago=50)
    history.reject("shop.orders", 5, "type(amount)")
    history.reject("shop.orders", 9000, "key(id)", hours_ago=99, status="superseded")
    assert standing(history) == [("quarantine", "shop.orders", 50), ("warning", "shop.orders", 0)]
    code, text = status()
    assert code == 0 and "1,205 rows waiting in quarantine, most often for not_null(email)" in text


def test_one_owners_status(history, status):
    history.run("shop.orders", "load", "blocked")
    assert status("--owner", "finance")[0] == 0 and status("--owner", "payments")[0] == 1
    assert status("--owner", "payment") == (2, "Nothing has the owner 'payment'. Choose from: finance, payments.\n")


def test_a_faulty_contract_is_shown_with_its_history(tmp_path):
    history = History(tmp_path, a_table("shop.orders", fault="sources.yml:4: no such setting"))
    history.run("shop.orders", "test", "failed", {"unique.id": "fail"})
    assert standing(history) == [("faulty", "shop.orders", None), ("failing", "shop.orders", 0)]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.sampled_from(["passed", "blocked", "crashed", "already_loaded"]), min_size=1, max_size=6))
def test_any_run_of_loads(statuses):
    history = History(".", a_table("s.t"))
    loads = list(zip(statuses, range(len(statuses), 0, -1), strict=True))
    for status, age in loads:
        history.run("s.t", "load", status, hours_ago=age)
    blocks = [
        age
        for status, age in takewhile(lambda load: load[0] in ("blocked", "crashed"), loads[::-1])
        if status == "blocked"
    ]
    expected = [("blocked", "s.t", max(blocks))] if blocks else []
    assert standing(history) == expected + [("crashed", "s.t", 1)] * (statuses[-1] == "crashed")
