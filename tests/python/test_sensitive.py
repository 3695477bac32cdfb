"""Markers go in by every route, through the real gate and real dbt, and are looked for in every output."""

import io
import json
import logging
import re
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from histories import slack_on_loopback
from projects import make_project, query, run, table, write
from statsd_server import statsd_on_loopback

from python_gate import ContractError, DataQualityError, Gate, GateError, cli
from python_gate.integrations import shared
from python_gate.outputs import outbox
from python_gate.outputs.samples import shown_sample, shown_words

EMAIL = "zqemail"
SALARY = "987654"
ENVIRONMENT = "zqenvironment"
KEY = "zqkey"  # of a JSON object, in a table with no sensitive column
SECRET = {"config": {"meta": {"dq": {"sensitive": True}}}}
CLEARED = {"config": {"meta": {"dq": {"sensitive": False}}}}

PEOPLE = "{{ source('s', 'people') }}"
# Each model passes the email on as `contact`, or as a column's name, and fails its audit.
ROUTES = {
    "by_alias": f"select id, n, email as contact from {PEOPLE}",
    "by_json": f"select id, n, to_json(p) as contact from {PEOPLE} p",
    "by_loop": "select id, n, {% for part in ['ema'] %}{{ part }}il{% endfor %} as contact from " + PEOPLE,
    "by_pattern": f"select id, n, columns('^em.*') as contact from {PEOPLE}",
    "by_pivot": f"select * from (pivot (select id, n, email from {PEOPLE}) on email using first(email))",
    "by_position": f"select 'x' as id, 1 as n, 'y' as contact union all select id, n, #2 from {PEOPLE}",
    "by_grandchild": "select * from {{ ref('passing') }}",
}


def warning(test, config=None, **arguments):
    return {test: {"arguments": arguments, "config": {"severity": "warn", **(config or {})}}}


def sources(mark):
    highest = {"fail_calc": "coalesce(max(salary), 0)"}
    columns = {
        "id": "varchar",
        "email": {"data_type": "varchar", **mark, "data_tests": [warning("unique")]},
        "salary": {"data_type": "integer", **mark},
        "n": {"data_type": "integer", "data_tests": [warning("not_null")]},
    }
    people_tests = [
        warning("dq.expression", highest, expression="salary < 0"),
        warning("dq.aggregate", expression="max(salary)", max_value=1, group_by=["e_mail"]),
    ]
    orders = {
        "buyer": {"data_tests": [warning("relationships", to="source('s', 'people')", field="email")]},
        "person": {**CLEARED, "data_tests": [warning("relationships", to="source('s', 'people')", field="id")]},
    }
    secret = "{{ env_var('PLANTED') }}"
    feed_tests = [
        {"dq.expression": {"arguments": {"expression": f"code = '{secret}'"}}},
        {"dq.expression": {"arguments": {"expression": "code || '' = '{{ var('planted') }}'"}}},
        {"not_null": {"arguments": {"column_name": "nullif(code, code)"}, "config": {"where": f"code != '{secret}'"}}},
    ]
    contact = {"id": "integer", "tier": "varchar", "email": {"data_type": "varchar", **mark}}
    contact_tests = [
        warning("dq.aggregate", expression="count(*)", max_value=0, group_by=["tier"]),
        warning("dq.expression", expression="tier = 'gold' or cast(tier as integer) > 0"),
    ]
    any_column = warning("dq.expression", expression="columns(*) is not null")
    return [
        table("open", contact, {"row_failures": "quarantine", "max_quarantine_rate": 1}),
        table("closed", contact, {"extra_columns": "fail"}, data_tests=[any_column]),
        table("moved", contact, data_tests=contact_tests),
        table("mistaken", contact, data_tests=[warning("dq.expression", expression="zqemai > 0")]),
        table("deleting", contact, {"load": "merge", "key": "id", "deleted_when": "zqemai > 0"}),
        table("people", columns, data_tests=people_tests),
        table("orders", orders),
        table("feed", {"code": "varchar"}, data_tests=feed_tests),
        table("keyed", {"id": {"data_type": "integer", "data_tests": ["not_null"]}}, {"extra_columns": "fail"}),
        table("staged", {"mail": "varchar", "n": {"data_tests": [warning("not_null")]}}),
        table("faulty", dq={"min_rows": secret}),
        table("loose", config={"dq": {"load": "replace"}}),
        table("loose_column", {"email": {"config": {"dq": {"sensitive": True}}}}),
        table(
            "rated",
            {"id": {"data_type": "integer", "data_tests": ["not_null"]}},
            {"key": "id", "row_failures": "quarantine", "learn_volume": True},
        ),
    ]


def project_files():
    columns = [{"name": "id", **CLEARED}, {"name": "contact"}, {"name": "n", "data_tests": ["not_null"]}]
    models = [{"name": name, "columns": columns} for name in ROUTES]
    counted = {"dq.expression": {"arguments": {"expression": "n is not null"}, "config": {"fail_calc": "max(salary)"}}}
    models.append({"name": "stg_staged", "columns": [{"name": "contact", **SECRET}]})
    models.append({"name": "counted", "data_tests": [counted]})
    return {
        **{f"models/{name}.sql": f"select distinct * from ({text})" for name, text in ROUTES.items()},
        "models/counted.sql": f"select distinct * from {PEOPLE}",
        "models/passing.sql": f"select distinct id, n, reverse(reverse(email)) as contact from {PEOPLE}",
        "models/stg_staged.sql": "select mail as contact, n from {{ source('s', 'staged') }}",
        "models/models.yml": {"models": models},
        "tests/renames.sql": "{{ config(severity='warn') }} select email as id from " + PEOPLE,
        "tests/without_ref.sql": "{{ config(severity='warn') }} select email from raw.people",
    }


def dq(folder, *words):
    printed = io.StringIO()
    with redirect_stdout(printed), redirect_stderr(printed):
        cli.main([*map(str, words), "--project-dir", str(folder)])
    return printed.getvalue()


def load(folder, name, records):
    file = folder / f"{name}.jsonl"
    file.write_text("\n".join(map(json.dumps, records)))
    return dq(folder, "load", f"s.{name}", file)


def people(batch):
    """The feed also brings the email under another name, and nested."""
    person = {"email": EMAIL, "salary": int(SALARY), "n": None, "e_mail": EMAIL, "nested": {"email": EMAIL}}
    return [{"id": f"{batch}{number}", **person} for number in range(2)]


def quotes_a_value(frame):
    raise ValueError(frame["email"][0])


def misplaced(folder, gate):
    """What is said, by the route, when the email comes as a column's name or in another column."""
    person = {"id": 1, "tier": "gold", "email": EMAIL}

    def file(name, text):
        write(folder, {name: text})
        return folder / name

    def said(name, data, **options):
        try:
            result = gate.load(f"s.{name}", data, **options)
        except DataQualityError as error:
            return f"{error}\n{error.result.to_dict()}"
        except GateError as error:
            return str(error)
        return f"{result}\n{result.to_dict()}"

    gate.load("s.open", [person])
    times = pa.table({EMAIL: pa.array([1], pa.timestamp("ns"))})
    pq.write_table(times, folder / "int96.parquet", use_deprecated_int96_timestamps=True)
    return {
        "added": said("open", [person | {EMAIL: 1}]),
        "widened": said("open", [person | {EMAIL: 1.5}]),
        "misfit": said("open", [person | {EMAIL: "text"}, person | {EMAIL: "2"}]),
        "vanished": said("open", [person | {"id": 2}]),
        "two readings": said("open", file("dates.csv", f"id,tier,email,{EMAIL}2\n3,gold,a,01/02/2026\n")),
        "refused": said("closed", [person | {EMAIL: 1}]),
        "twice": said("closed", [person | {EMAIL: 1, EMAIL.upper(): 1}]),
        "reserved": said("closed", [person | {f"_dq_{EMAIL}": 1}]),
        "lacking": said("closed", [{"id": 1, EMAIL: 1}]),
        "no header": said("closed", file("bare.csv", f"1,tier,{EMAIL}\n2,gold,a\n")),
        "wrapped": said("closed", file("wrapped.json", json.dumps({EMAIL: [person]}))),
        "repeated key": said("closed", file("keys.json", f'[{{"{EMAIL}": 1, "{EMAIL}": 2}}]')),
        "unstorable": said("closed", [person | {EMAIL: object()}]),
        "candidate": said("mistaken", [person | {EMAIL: 1}]),
        "unplanned deletion": said("deleting", [person | {EMAIL: 1}]),
        "undo": str(gate.undo("s.open", gate.load("s.open", [person | {f"{EMAIL}3": 1}]).batch_id, "a test")),
        "nanoseconds": said("closed", folder / "int96.parquet"),
        "function": said("open", [person | {"id": 4}], extra=[quotes_a_value]),
        "moved": said("moved", file("moved.csv", f"id,tier,email\n{EMAIL},{EMAIL},1\n")),
        "list": dq(folder, "quarantine", "list") + dq(folder, "quarantine", "list", "--json"),
        "replay": dq(folder, "quarantine", "replay", "s.open", "--json"),
    }


def history(folder, condition="true"):
    return str(query(folder, f"select * from dq.check_results where {condition}"))


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """Every output, by its name. The first load and test are from before the columns were marked."""
    settings = {
        "on-run-end": "{{ dq.record(results) }}",
        "models": {"+materialized": "table", "+post-hook": "{{ dq.audit() }}"},
        "vars": {"planted": "{{ env_var('PLANTED') }}"},
    }
    folder = make_project(tmp_path_factory.mktemp("sensitive"), sources({}), project_files(), **settings)
    logged = io.StringIO()
    handler = logging.StreamHandler(logged)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANTED", ENVIRONMENT)
        load(folder, "people", people("early"))
        load(folder, "orders", [{"buyer": f"{EMAIL}2", "person": "nobody"}])
        query(folder, "create table raw.feed as select 'a' as code; create table raw.keyed as select 1 as id")
        query(folder, "create table raw.rated as select 1 as id; create table raw.staged (mail text, n int)")
        dq(folder, "test")
        [(marked_at,)] = query(folder, "select cast(now() as varchar)")
        early = query(folder, "select table_name, check_id, sample, found from dq.check_results")
        write(folder, {"models/sources.yml": {"sources": [{"name": "s", "schema": "raw", "tables": sources(SECRET)}]}})
        with slack_on_loopback(patch) as slack, statsd_on_loopback(patch) as statsd:
            patch.setenv("DQ_NOTIFY", slack.root.replace("http", "json"))
            patch.setenv("DQ_PROMETHEUS_DIR", str(folder / "metrics"))
            patch.setattr(outbox, "PATIENCE", 60)
            patch.setattr(logging.getLogger("dq"), "handlers", [handler])
            gate = Gate(folder)
            terminal = {
                "people": load(folder, "people", people("late")),
                "orders": load(folder, "orders", [{"buyer": f"{EMAIL}3", "person": "nobody"}]),
                "staged": load(folder, "staged", [{"mail": EMAIL, "n": None}]),
                "feed": load(folder, "feed", [{"code": "b"}]),
                "rated": load(folder, "rated", [{"id": None}, {"id": None}]),
            }
            routes = misplaced(folder, gate)
            keyed = load(folder, "keyed", [{"id": 2, f"{KEY}\x1b[2J": 1}])
            refused = shared.load(gate, "s.keyed", [{"id": 2, KEY: 1}], None, None)
            build = run(folder, "dbt", "build")
            terminal["test"] = dq(folder, "test")
            terminal["selection"] = dq(folder, "test", "--select", "renames")
            terminal["backtest"] = dq(folder, "backtest", "s.people") + dq(folder, "backtest", "s.people", "--json")
            terminal["status"] = dq(folder, "status")
            terminal["explain"] = dq(folder, "explain", "s.feed")
            digest = dq(folder, "digest")
            dq(folder, "report", "--output", folder / "report.html")
            dq(folder, "dictionary", "--output", folder / "dictionary")
            metrics = str(statsd()) + "".join(file.read_text() for file in folder.glob("metrics/*"))
        project = gate.project
        waiting = (gate.state_dir / "alerts.json").read_text()
    # dbt itself prints the count of a test that it runs.
    console = re.sub(rf"(WARN|Got) {SALARY}", "", build.stdout)
    outputs = {
        "terminal": "\n".join(terminal.values()),
        **routes,
        "reasons": str(query(folder, "select reject_reason from dq.rejected_rows")),
        "logs": logged.getvalue(),
        "dbt's console": console,
        "dbt's log": (folder / "logs/dbt.log").read_text(),
        "history": history(folder, f"run_at > '{marked_at}'"),
        "alerts": json.dumps(slack.posts) + digest + waiting,
        "scheduler": shared.refusal(refused) + json.dumps(shared.document(refused)),
        "metrics": metrics,
        "report": (folder / "report.html").read_text(),
        "dictionary": "".join(file.read_text() for file in folder.glob("dictionary/*")),
    }
    return SimpleNamespace(**locals())


def leaks(seen, marker, but=()):
    """Where the marker is, with the text around it."""
    texts = {name: text for name, text in seen.outputs.items() if name not in but}
    places = {name: text.replace(",", "").find(marker) for name, text in texts.items()}
    return {name: texts[name].replace(",", "")[max(at - 200, 0) : at + 50] for name, at in places.items() if at >= 0}


def test_every_output_tells_of_the_failures(seen):
    wanted = {
        "terminal": "WOULD WARN",
        "logs": "BLOCKED s.keyed",
        "dbt's console": "HELD BACK by_pivot",
        "dbt's log": "HELD BACK counted",
        "history": "by_json",
        "alerts": "FAULTY s.faulty",
        "scheduler": "schema",
        "metrics": "s.keyed.schema.all",
        "report": "late0",
        "dictionary": "env_var",
    }
    assert [name for name, words in wanted.items() if words not in seen.outputs[name]] == []
    assert all(f"HELD BACK {name}:" in seen.console for name in ROUTES)
    assert all(words in seen.outputs["alerts"] for words in ("BLOCKED s.feed", "BLOCKED s.keyed", "NOT PUBLISHED"))


def test_a_sensitive_value_is_in_no_output(seen):
    assert leaks(seen, EMAIL) == {}
    assert leaks(seen, EMAIL.upper()) == {}


def test_what_is_withheld_still_has_its_cause_and_place(seen):
    wanted = {
        "added": "WARN schema (column 4)\n    expected only columns that the contract or the table has",
        "widened": "WARN schema (column 4)\n    expected the table's types",
        "misfit": "QUARANTINE type (column 4)\n    expected values that fit their types\n    found 1 bad row",
        "vanished": "WARN schema (stored column 6)\n    expected the table's columns",
        "two readings": "WARN type (column 4)\n    expected values with one reading",
        "refused": "Declare it, or set `extra_columns: ignore`.",
        "twice": "FAIL schema (column 4)\n    expected each column once",
        "reserved": "column 4 has a name that the gate can't give it",
        "lacking": "lacks tier, email and has 1 undeclared column. Give the column its heading with `from`",
        "no header": "set `header_rows: 0`",
        "wrapped": "wraps its rows in an object. Set `records_at`",
        "unstorable": "A column has a object",
        "candidate": 'Referenced column "zqemai" not found',
        "unplanned deletion": "`deleted_when` can't be planned",
        "undo": "taken back: undeclared column",
        "nanoseconds": "int96.parquet has nanoseconds in a column",
        "function": "ERROR quotes_a_value",
        "moved": "line 2: no value is shown, as a sensitive one may have moved",
        "list": "type(column 4)",
    }
    assert {route: seen.routes[route] for route, words in wanted.items() if words not in seen.routes[route]} == {}


def test_a_sensitive_fail_calc_is_in_no_output(seen):
    """dbt logs the count of a test that it runs."""
    assert leaks(seen, SALARY, but=["dbt's log"]) == {}


def test_the_environment_is_in_no_output(seen):
    """dbt logs the SQL that it runs."""
    assert leaks(seen, ENVIRONMENT, but=["dbt's log"]) == {}


def test_a_key_of_the_data_reaches_no_outside_service(seen):
    assert KEY in seen.keyed
    assert leaks(seen, KEY, but=["terminal", "logs", "history", "report"]) == {}


def test_a_name_has_no_control_character_in_the_terminal(seen):
    assert "\\x1b[2J" in seen.keyed and "\x1b" not in seen.keyed


def test_what_is_declared_or_cleared_is_still_shown(seen):
    def sample(name, check_id, layer):
        condition = f"table_name = '{name}' and check_id like '{check_id}%' and layer = '{layer}' and sample > ''"
        found = query(seen.folder, f"select sample from dq.check_results where {condition} order by run_at desc")
        return json.loads(found[0][0])[0]

    assert sample("s.people", "not_null.n", "gate") == {"id": "late0", "n": None}
    assert list(sample("by_json", "not_null.n", "warehouse")) == ["id"]
    assert sample("s.orders", "relationships.person", "gate")["person"] == "nobody"


def test_what_was_stored_before_the_mark_is_hidden_when_it_is_read(seen):
    shown = []
    for name, check_id, sample, found in seen.early:
        contract = seen.project.tables[name]
        shown += [shown_sample(seen.project, contract, check_id, sample)]
        shown += [shown_words(seen.project, contract, check_id, found)]
    stored = str(seen.early)
    assert EMAIL in stored and "987,654" in stored and f'{{"id": "{EMAIL}"}}' in stored
    assert EMAIL not in str(shown) and "987" not in str(shown) and "early0" in str(shown)


def test_a_misfit_that_was_stored_before_the_mark_is_hidden(seen):
    assert shown_sample(seen.project, seen.project.tables["s.moved"], "type.id", json.dumps([{"id": EMAIL}])) == []


def test_the_sample_of_a_test_that_is_gone_is_hidden(seen):
    assert shown_sample(seen.project, seen.project.tables["s.feed"], "removed", json.dumps([{"code": EMAIL}])) == []


def test_an_expectation_that_was_stored_rendered_is_read_as_written(seen):
    feed = seen.project.tables["s.feed"]
    for test in feed.tests:
        assert shown_words(seen.project, feed, test.id, f"code = '{ENVIRONMENT}'") == test.expected


def test_a_selection_keeps_the_gauges_of_the_other_tests(seen):
    assert "1 test on 1 table" in seen.terminal["selection"]
    [file] = seen.folder.glob("metrics/dq_test_s_people_*.prom")
    assert re.search(r'check="not_null".* 1\.0', file.read_text())


def test_one_cause_is_printed_once_and_learning_takes_a_line(seen):
    lines = seen.terminal["rated"].splitlines()
    headings = [line.strip() for line in lines if line.startswith("  ") and line[2] != " "]
    assert headings == [
        "QUARANTINE key (id)",
        "FAIL quarantine_rate",
        "SKIPPED learned_volume: learning: 0 of 14 days seen",
    ]
    assert [line.split()[2] for line in lines if "also fails" in line] == ["not_null", "volume"]


@pytest.mark.parametrize("name", ["s.loose", "s.loose_column"])
def test_settings_outside_meta_are_refused(seen, name):
    with pytest.raises(ContractError, match=r"sources.yml:\d+: `dq` is outside `meta`"):
        seen.project.source(name)
