from functools import partial

import pytest
from histories import History, a_table, a_test, slack_on_loopback
from projects import make_project, run, table

from python_gate.outputs.announce import announce, announce_dbt
from python_gate.result import Check, Result

FAILING = Result("revenue", "blocked", 0, 0, 0, [Check("u", "unique", "fail", id="unique.day")], "finance", "test")


@pytest.fixture
def history(tmp_path):
    fresh = a_test("freshness.at", arguments={"max_lag_hours": 26})
    orders = a_table("shop.orders", a_test("null_rate.coupon", owner="growth"), fresh)
    return History(tmp_path, orders, a_table("revenue", "unique.day", "not_null.total", owner="finance"))


@pytest.fixture
def slack(monkeypatch):
    with slack_on_loopback(monkeypatch) as server:
        yield server


@pytest.fixture
def dq(history, monkeypatch, capsys):
    return partial(history.dq, monkeypatch, capsys, "digest")


@pytest.fixture
def digest(dq, slack):
    """Run the command, and return what Slack got."""

    def told(*words):
        slack.posts.clear()
        assert dq(*words)[0] == 0
        return slack.texts()

    return told


def test_each_owner_gets_their_warnings_once(history, digest):
    for _ in range(2):
        history.run(
            "shop.orders", "load", "warned", {"null_rate.coupon": {"status": "warn", "sample": '[{"a": "xyz"}]'}}
        )
    history.run("shop.orders", "load", "passed", {"null_rate.coupon": "pass"})
    history.run("revenue", "build", "warned", {"not_null.total": "warn"})
    finance, growth = digest()
    assert finance.startswith("Data quality digest for finance\nWarnings:\n- revenue not_null(total)")
    assert "shop.orders null_rate(coupon)" in growth and "(2 runs)" in growth and "xyz" not in growth
    assert digest() == []
    history.run("shop.orders", "load", "warned", {"null_rate.coupon": "warn"}, hours_ago=900)  # a backfill
    assert ["(1 run)" in text for text in digest()] == [True]


def test_a_backlog_is_told_when_it_is_large_or_old(history, digest):
    history.reject("shop.orders", 100)
    assert digest() == []
    [text] = digest("--backlog", 99)
    assert "100 rows waiting" in text and "dq quarantine list shop.orders" in text and "raw-value" not in text
    history.reject("shop.orders", 1, hours_ago=8 * 24, owner="growth")
    assert [text.splitlines()[0] for text in digest()] == ["Data quality digest for growth"]


def test_what_no_run_can_page_is_in_the_digest(history, digest):
    history.run("shop.orders", "load", "passed", hours_ago=40)
    history.run("shop.orders", "load", "crashed")
    [text] = digest()
    assert "CRASHED shop.orders" in text and "STALE shop.orders" in text


def test_a_held_back_model_pages_once_and_recovers(history, digest, monkeypatch):
    monkeypatch.setenv("DQ_REPEAT_HOURS", "0")
    history.run("revenue", "build", "blocked", {"unique.day": "fail"})
    [text] = digest()
    assert text.startswith(
        "NOT PUBLISHED revenue: 1 check failed\nReaders keep the last good table, if any.\n- unique(day)"
    )
    history.run("revenue", "test", "passed", {"unique.day": "pass"})
    assert digest() == []
    history.run("revenue", "build", "passed", {"unique.day": "pass"})
    assert digest() == ["RECOVERED revenue\nIt is published again.\nOwner: finance"]


def test_a_dbt_failure_that_came_and_went_is_still_told(history, digest):
    history.run("revenue", "build", "blocked", {"unique.day": "fail"})
    history.run("revenue", "build", "passed", {"unique.day": "pass"})
    [text] = digest()
    assert "Failed in dbt, and not failing now:\n- revenue unique(day)" in text


def test_what_dq_test_paged_is_not_told_again(history, digest, slack):
    history.run("revenue", "test", "failed", {"unique.day": "fail"})
    announce([FAILING], history.state_dir)
    assert len(slack.posts) == 1 and digest() == []


def test_a_history_that_missed_the_failure_announces_no_recovery(history, slack):
    history.run("revenue", "test", "passed", {"unique.day": "pass"})
    announce([FAILING], history.state_dir)
    announce_dbt(history.project, history.history, history.state_dir)
    assert len(slack.posts) == 1


def test_schedulers_can_page_dbts_failures(history, slack, digest, caplog):
    history.run("revenue", "build", "failed", {"unique.day": "fail"})
    history.run("shop.orders", "test", "failed", {"freshness.at": "fail"})
    for _ in range(2):
        announce_dbt(history.project, history.history, history.state_dir)
    assert [text.split(":")[0] for text in slack.texts()] == ["FAILING revenue", "FAILING shop.orders"]
    assert digest() == []
    history.con.close()
    announce_dbt(history.project, history.history, history.state_dir)
    assert "could not send alerts for dbt's runs" in caplog.text


def test_nothing_counts_as_told_until_it_is_sent(history, dq, digest, slack, monkeypatch):
    history.run("revenue", "test", "warned", {"unique.day": "warn"})
    text = dq("--dry-run")[1]
    assert "revenue unique(day)" in text and text.endswith("Nothing was sent.\n")
    with monkeypatch.context() as patch:
        patch.delenv("DQ_SLACK_WEBHOOK")
        assert dq()[1].endswith("Nothing was sent: set DQ_SLACK_WEBHOOK or DQ_NOTIFY.\n")
    slack.answers.append((403, {}, "action_prohibited"))
    assert "Sent 0 messages. 1 could not be sent; the next run tries again." in dq()[1]
    assert len(digest()) == 1
    assert dq()[1].startswith("There is nothing new to tell.")


def test_the_real_gate_and_real_dbt_reach_the_owner(tmp_path, slack):
    columns = {"id": {"data_type": "bigint", "data_tests": ["not_null"]}, "name": "varchar"}
    model = {"name": "people", "config": {"meta": {"owner": "finance", "dq": {"inherit": False}}}}
    model["columns"] = [{"name": "name", "data_tests": ["not_null"]}]
    files = {
        "models/people.sql": "{{ config(materialized='table') }} select * from {{ source('s', 't') }}",
        "models/people.yml": {"models": [model]},
        "bad.csv": "id,name\n,private-value\n",
        "good.csv": "id,name\n1,\n",
    }
    hooks = {"on-run-end": "{{ dq.record(results) }}", "models": {"+post-hook": "{{ dq.audit() }}"}}
    make_project(tmp_path, [table("t", columns)], files, **hooks)
    assert [run(tmp_path, "dq", "load", "s.t", file).returncode for file in ("bad.csv", "good.csv")] == [1, 0]
    assert run(tmp_path, "dbt", "build").returncode == 1
    assert run(tmp_path, "dq", "digest").returncode == 0
    assert [text.split(":")[0].splitlines()[0] for text in slack.texts()] == [
        "BLOCKED s.t",
        "RECOVERED s.t",
        "NOT PUBLISHED people",
    ]
    assert "private-value" not in str(slack.posts)
    status = run(tmp_path, "dq", "status")
    assert status.returncode == 1 and "HELD BACK people" in status.stdout and "not_null(name)" in status.stdout
    assert [run(tmp_path, "dq", command).returncode for command in ("report", "dictionary")] == [0, 0]


def test_a_failing_view_is_not_said_to_be_kept_and_an_unaudited_table_pages_nobody(history, digest):
    history.project.tables["staged"] = a_table("staged", "unique.id", materialized="view", audited=True)
    history.project.tables["bare"] = a_table("bare", "unique.id", materialized="table")
    history.run("staged", "build", "blocked", {"unique.id": "fail"})
    history.run("bare", "build", "passed", {"unique.id": "pass"})
    [text] = digest()
    assert text.startswith("FAILING VIEW staged: 1 check failed\n") and "readers may see bad ones" in text
    assert "last good" not in text and "bare" not in text
