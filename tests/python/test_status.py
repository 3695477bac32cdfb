"""`dq status`, and the facts of the report, on a history that the gate and dbt wrote."""

import datetime as dt
import json
import re
import shlex
import shutil
from dataclasses import replace

import pytest
from projects import query
from test_format_1 import KEPT, restore
from troubled_shop import CARD, Shop, ago, load, orders

from python_gate import Gate
from python_gate.contract import Column, Contract
from python_gate.gate.quarantine import Quarantine
from python_gate.outputs.problems import problems
from python_gate.outputs.report import report
from python_gate.outputs.report.facts import facts
from python_gate.outputs.report.queries import STATUSES


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture
def shop(built):
    with built.borrowed():
        yield built


@pytest.fixture
def status(shop, capsys):
    return lambda *words: (shop.dq("status", *words), "".join(capsys.readouterr()))


def found(shop, table, project=None, in_days=0):
    with shop.gate.history() as con:
        return [each for each in problems(project or shop.gate.project, con, ago(-in_days)) if each.table == table]


def standing(shop, table, project=None, in_days=0):
    """The kind of each of a table's problems, and how many hours ago it began."""
    return [
        (each.kind, each.since and round((ago(0) - each.since) / dt.timedelta(hours=1)))
        for each in found(shop, table, project, in_days)
    ]


def reported(shop, table, project=None):
    project = project or shop.gate.project
    with shop.gate.history() as con:
        tables = facts(project, con, problems(project, con, ago(0)), ago(0))["tables"]
    return next(each for each in tables if each["name"] == table)


def listed(shop, table, project):
    groups = Quarantine(project, shop.gate.quarantine._destination).list(table)
    return [(group["reason"], group["owner"], group["rows"]) for group in groups]


def change(shop, statement):
    """As something other than the gate would."""
    query(shop.folder, statement)


def test_the_worst_comes_first(status):
    code, text = status("--json")
    document = json.loads(text)
    assert (code, document["blocked"], document["target"], document["unaudited"]) == (1, True, "dev", ["bare"])
    assert [f"{problem['kind']} {problem['table']}" for problem in document["problems"]] == [
        *("blocked s.marked_up", "blocked s.orders", "blocked s.repeated", "blocked s.ruled", "held back revenue"),
        *("crashed s.crashed", "not built broken", "faulty s.faulty", "failing bare", "stale s.late", "stale s.undone"),
        *("silent s.dead", "quarantine s.flags", "quarantine s.returns", "warning s.warned", "warning s.warned"),
    ]


def test_a_blocked_source_says_since_when_why_and_whose(status):
    code, text = status("--owner", "payments")
    assert code == 1
    assert re.sub(r"since [\d :-]+ UTC", "since THEN", text).splitlines() == [
        "Target: dev",
        "",
        "BLOCKED s.orders, since THEN (48 hours)",
        "  2 batches were stopped, and none has landed since.",
        "  - not_null(email): expected email to have a value; found 1 bad row",
        "  Owner: payments",
        "  Next: fix the data or the contract, then try it with `dq check s.orders FILE --target dev`",
        "",
        "Blocked: 1",
    ]


def test_every_command_names_the_target(shop, status):
    with shop.gate.history() as con:
        page = report(shop.gate.project, con, ago(0))
    data = re.search('type="application/json">(.*?)</script>', page)[1]
    quoted = re.findall(r"(?:run|with|Next:) `((?:dq|dbt) [^`]+)`", status()[1])
    whole = re.findall(r'"(dq (?:undo|batches|quarantine) .*?)",?["}]', data)
    assert len(quoted) == 14 and len(whole) > 30
    assert [command for command in quoted + whole if not command.endswith(" --target dev")] == []


def test_no_history_is_not_called_healthy(shop, status):
    shop.warehouse.unlink()
    assert status("--owner", "crm") == (
        0,
        "Target: dev\n\nNo run is recorded yet. Start with `dq load` or `dq test`.\n",
    )
    load(shop.gate, "dead", [{"id": 1}])
    assert status("--owner", "crm") == (0, "Target: dev\n\nNothing is blocked, stale, failing or in quarantine.\n")


def test_a_block_and_a_crash_stand_until_a_batch_lands(shop):
    assert standing(shop, "s.crashed") == [("crashed", 0)]
    load(shop.gate, "crashed", [{"id": None}], 0.5)
    assert standing(shop, "s.crashed") == [("blocked", 12)]
    load(shop.gate, "crashed", [{"id": 5}], batch_id="good")
    assert standing(shop, "s.crashed") == []
    shop.gate.undo("s.crashed", "good", "it was not")
    assert standing(shop, "s.crashed") == [("blocked", 12)]


def test_an_undo_erases_no_block_from_the_days(shop):
    shop.gate.undo("s.orders", "day-3", "sent twice")
    assert standing(shop, "s.orders") == [("blocked", 48)]
    days = [STATUSES[int(mark)] for mark in reported(shop, "s.orders")["days"][1:4]]
    assert days == ["fail", "fail", "pass"]


def test_a_test_of_the_stored_table_ends_no_block_and_no_hold_back(shop):
    shop.gate.test()
    assert standing(shop, "s.orders") == [("blocked", 48)]
    assert standing(shop, "revenue") == [("held back", 0)]
    assert found(shop, "revenue")[0].owners == ["finance", "audit"]
    assert reported(shop, "revenue")["checks"][0]["latest"] == {"new version": "fail", "stored table": "pass"}
    assert [problem.kind for problem in found(shop, "broken")] == ["not built"]


def test_a_failing_test_stays_until_it_passes_and_keeps_its_start(shop):
    change(shop, "insert into raw.weekly (id) values (null); delete from dq.check_results where layer = 'warehouse'")
    for days in (4, 3, 2):
        shop.gate.test(as_of=ago(days))
    assert standing(shop, "s.weekly") == [("failing", 96)]
    assert standing(shop, "s.weekly", shop.edited("s.weekly", tests=())) == []
    assert shop.dq("history", "prune", "--older-than", "1h") == 0
    assert standing(shop, "s.weekly") == [("failing", 96)]
    change(shop, "delete from raw.weekly where id is null")
    shop.gate.test()
    assert standing(shop, "s.weekly") == []


def test_a_table_that_left_the_project_is_not_shown(shop):
    with shop.gate.history() as con:
        assert problems(shop.gate.project._replace(tables={}), con, ago(0)) == []


def test_a_feed_that_breaks_its_rhythm_is_silent(shop):
    assert standing(shop, "s.dead") == [("silent", 41 * 24)]
    assert standing(shop, "s.weekly") == []
    assert standing(shop, "s.weekly", in_days=9) == [("silent", 6 * 24)]
    assert standing(shop, "s.orders", in_days=9) == [("blocked", 48)]
    load(shop.gate, "dead", [{"id": 1}])
    assert standing(shop, "s.dead") == []


def test_stale_is_since_the_data_expired_however_often_it_is_tested(shop):
    assert standing(shop, "s.late") == [("stale", 5 * 24 - 26)]
    load(shop.gate, "late", [{"at": ago(30)}], 30)  # a backfill
    shop.gate.test()
    assert standing(shop, "s.late") == [("stale", 5 * 24 - 26)]
    load(shop.gate, "late", [{"at": ago(0)}])
    assert standing(shop, "s.late") == []


def test_a_pass_shows_that_something_else_feeds_the_table(shop):
    change(shop, 'insert into raw.late ("at") values (now())')
    shop.gate.test()
    assert standing(shop, "s.late") == []
    assert standing(shop, "s.late", in_days=2) == [("stale", -26)]


def test_a_sources_own_freshness_sets_a_limit_too(shop):
    load(shop.gate, "stock", [{"at": ago(1)}], 1)
    assert standing(shop, "s.stock") == [("stale", 12)]


def test_a_run_dated_in_the_future_counts_from_when_it_was_recorded(shop):
    assert standing(shop, "s.mistyped", in_days=4) == [("silent", 0)]
    shop.gate.test(as_of=ago(-3650))
    assert standing(shop, "s.warned")[-1] == ("warning", 0)
    change(shop, "delete from raw.warned")
    shop.gate.test()
    assert [problem.layer for problem in found(shop, "s.warned")] == ["gate"]


def test_an_undone_batch_is_not_the_latest_data_and_its_warning_is_over(shop):
    assert standing(shop, "s.undone") == [("stale", 9 * 24 - 26)]
    table = reported(shop, "s.undone")
    assert table["last"]["at"] == pytest.approx(ago(9).timestamp(), abs=3600)
    assert [(batch["id"], batch["verdict"]) for batch in table["batches"]] == [("wrong", "undone"), ("fine", "passed")]
    assert table["batches"][0]["note"] == "Undone: sent in cents"
    last_write = "select last_write_status from dq.health_by_table where table_name = 's.undone'"
    assert query(shop.folder, last_write) == [("passed",)]
    assert {check["latest"]["last batch"] for check in table["checks"]} == {"pass"}


@pytest.mark.parametrize(
    ("owner", "code", "tables"),
    [
        ("growth", 1, ["s.orders", "s.undone", "s.warned", "s.warned"]),  # of one check on each
        ("support", 0, ["s.returns"]),
        ("crm", 0, ["s.dead"]),
    ],
)
def test_an_owner_sees_what_stops_a_table_that_they_have_a_check_on(status, owner, code, tables):
    said, text = status("--owner", owner, "--json")
    assert (said, [problem["table"] for problem in json.loads(text)["problems"]]) == (code, tables)


def test_a_tables_owner_sees_its_checks_problems_and_a_misspelt_one_is_refused(status):
    assert "QUARANTINE s.returns" in status("--owner", "stock")[1]
    code, text = status("--owner", "payment")
    assert code == 2 and text.startswith("Nothing has the owner 'payment'. Choose from: ") and "payments" in text


def test_the_quarantine_follows_a_renamed_owner(shop):
    [test] = shop.gate.project.tables["s.returns"].tests
    renamed = shop.edited("s.returns", tests=(replace(test, owner="care"),))
    assert [problem.owners for problem in found(shop, "s.returns", renamed)] == [["care"]]
    without_the_test = shop.edited("s.returns", tests=(), owner="depot")
    assert [problem.owners for problem in found(shop, "s.returns", without_the_test)] == [["depot"]]
    assert listed(shop, "s.returns", renamed) == [("not_null(id)", "care", 1)]
    assert listed(shop, "s.returns", without_the_test) == [("not_null(id)", "depot", 1)]
    assert listed(shop, "s.returns", renamed._replace(tables={})) == [("not_null(id)", "support", 1)]


def test_rows_from_before_and_after_a_rename_are_listed_together(shop):
    load(shop.gate, "returns", [{"id": None, "n": 2}, {"id": 30, "n": 2}])
    change(shop, "update dq.rejected_rows set owner = 'former' where rejected_at < now() - interval 2 days")
    [group] = shop.gate.quarantine.list("s.returns")
    assert (group["owner"], group["rows"]) == ("support", 2)
    assert group["oldest"] < ago(2) < group["newest"]


def test_pruning_changes_no_problem_and_leaves_no_false_score(shop, status):
    scores = "select day, pass_rate from dq.health_by_day where checks > 0 order by day"
    before = (status("--json"), query(shop.folder, scores))
    for age in ("1d", "30d"):
        assert shop.dq("history", "prune", "--older-than", age) == 0
    status()
    assert (status("--json"), query(shop.folder, scores)) == (before[0], before[1][-3:])  # one is the mistyped day
    assert [len(score["judged"]) for score in reported(shop, "s.orders")["scores"]] == [2, 2, 2]
    assert reported(shop, "s.dead")["days"] == "1"


def test_a_blocked_batch_keeps_its_evidence_however_many_come_after(shop):
    for number in range(11):
        load(shop.gate, "orders", orders(9000 + 2 * number, 2))
    table = reported(shop, "s.orders")
    [broken] = [batch for batch in table["batches"] if batch["id"] == "broken"]
    assert (len(table["batches"]), table["batchCount"]) == (13, 17)
    assert [record[0] for record in broken["reasons"][0]["records"]] == ["7001", "7002"]


def test_an_undo_is_offered_only_where_it_works(shop):
    load(shop.gate, "merged", [{"id": 2, "n": 1}], batch_id="first")
    newest, overwrites, first = reported(shop, "s.merged")["batches"]
    assert "no longer kept" in overwrites["note"] and "has the same id" in first["note"]
    assert shop.dq("undo", "s.merged", "overwrites", "--reason", "WHY") == 2
    assert newest["undo"] == "dq undo s.merged first --reason WHY --target dev"
    assert shop.dq(*shlex.split(newest["undo"])[1:-2]) == 0  # another way to name the target would take a parse
    assert query(shop.folder, "select id from raw.merged") == [(1,)]


def test_no_sensitive_value_is_in_the_report(shop):
    def page(project):
        with shop.gate.history() as con:
            return report(project, con, ago(0))

    assert '"7001"' in page(shop.gate.project) and CARD not in page(shop.gate.project)
    with_vars = page(shop.gate.project._replace(vars={"token": CARD}))
    assert '"vars":["token"]' in with_vars and CARD not in with_vars
    marked_since = shop.edited("s.orders", columns=(Column("id", sensitive=True), Column("email")))
    assert '"7001"' not in page(marked_since)
    assert '"7001"' not in page(shop.edited("s.orders", tests=(), fault="sources.yml:4 is wrong"))


def test_a_column_that_came_with_sensitive_data_is_not_named(shop):
    load(shop.gate, "returns", [{"id": 20, "n": 1, "ann@b.c": 1}], batch_id="adds")
    load(shop.gate, "returns", [{"id": 21, "n": 1, "ann@b.c": "text"}, {"id": 22, "n": 1, "ann@b.c": "2"}])
    assert "type(ann@b.c)" in json.dumps(reported(shop, "s.returns")["quarantine"])
    marked = shop.edited("s.returns", columns=(Column("id", sensitive=True),))
    assert "ann@b.c" not in json.dumps(reported(shop, "s.returns", marked))
    assert "ann@b.c" not in str(listed(shop, "s.returns", marked))


def test_a_history_of_format_1_is_read(tmp_path):
    gate = Gate(restore(shutil.copytree(KEPT / "project", tmp_path / "project")))
    project = gate.project._replace(tables={"s.appended": Contract("s.appended")})
    with gate.history() as con:
        [table] = facts(project, con, problems(project, con, ago(0)), ago(0))["tables"]
    assert table["quarantine"]["rows"] == 15 and table["batches"][0]["undo"].startswith("dq undo s.appended ")


def test_the_report_grows_with_days_not_runs(shop):
    change(
        shop,
        """
        create macro hourly(name) as table
            select * exclude (hour) replace (run_id || hour as run_id, run_at - to_hours(hour) as run_at)
            from query_table(name), range(1, 400 * 24) hours(hour)
            where run_id in (select run_id from dq.runs where batch_id in ('day-3', 'broken'));
        insert into dq.check_results from hourly('dq.check_results');
        insert into dq.runs from hourly('dq.runs');
        """,
    )
    table = reported(shop, "s.orders")
    assert table["batchCount"] > 19_000 and len(table["days"]) == 365
    assert len(json.dumps(table)) < 35_000


def test_a_report_that_cannot_be_written(shop, capsys, tmp_path):
    assert shop.dq("report", "--output", tmp_path) == 2
    assert capsys.readouterr().err.endswith("Choose a file with --output.\n")
