"""`dq.audit()` in a customer's project, under real dbt with four threads."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from projects import dbt_results, make_project, query, run, table, write

from python_gate.errors import ContractError
from python_gate.project.macros import Macros

HOOK = "{{ dq.audit() }}"
ROWS = "select * from {{ source('s', 'input') }}"
PYTHON = "def model(dbt, session):\n    dbt.config(materialized=%s)\n    return dbt.source('s', 'input')\n"
POSITIVE = {"dq.accepted_range": {"arguments": {"min_value": "{{ var('floor', 0) }}"}}}


def configured(settings, text=ROWS):
    return f"{{{{ config({settings}) }}}}\n{text}"


def positive(**config):
    return {"dq.accepted_range": {**POSITIVE["dq.accepted_range"], "config": config}}


def incremental(strategy):
    key = "" if strategy == "append" else ", unique_key='id'"
    return configured(f"materialized='incremental', incremental_strategy='{strategy}'{key}")


def related(to):
    return {"relationships": {"arguments": {"to": f"ref('{to}')", "field": "amount"}}}


# File: its text, and the test of its column `amount`.
HELD = {
    "models/plain.sql": (ROWS, POSITIVE),
    "models/appended.sql": (incremental("append"), POSITIVE),
    "models/replaced.sql": (incremental("delete+insert"), POSITIVE),
    "models/merged.sql": (incremental("merge"), POSITIVE),
    "models/python_table.py": (PYTHON % "'table'", POSITIVE),
    "models/python_incremental.py": (PYTHON % "'incremental', indexes=[{'columns': ['id']}]", POSITIVE),
    "models/custom.sql": (ROWS, {"among": {"arguments": {"allowed": "{{ var('allowed', [10, 20]) }}"}}}),
    "models/via_ephemeral.sql": (ROWS, related("allowed")),
    "models/via_sibling.sql": ("-- depends_on: {{ ref('positives') }}\n" + ROWS, related("positives")),
    "models/by_singular.sql": (ROWS, None),
    "models/broken_test.sql": (
        ROWS,
        {"dq.expression": {"arguments": {"expression": "if(amount > 0, true, error('no'))"}}},
    ),
}
PUBLISHED = {
    "models/warned.sql": (ROWS, positive(severity="warn")),
    "models/tolerated.sql": (ROWS, positive(error_if="> 1")),
    "models/filtered.sql": (ROWS, positive(where="id < 3")),
    "models/excluded.sql": (ROWS, positive(tags=["off"])),
    "models/opted_out.sql": (configured("meta={'dq_audit': false}"), POSITIVE),
    "models/cleaned.sql": (configured("post_hook='update {{ this }} set amount = abs(amount)'"), POSITIVE),
    "models/via_child.sql": (ROWS, related("positive_child")),
    "models/racing.sql": (ROWS, related("cleaned")),
}
HELD_NAMES = [Path(name).stem for name in HELD] + ["snap"]


def describe(name, test):
    columns = [{"name": "amount", "data_tests": [test] if test else []}, {"name": "id", "data_tests": ["unique"]}]
    if name != "plain":
        del columns[1]["data_tests"]
    cleared = [{**column, "config": {"meta": {"dq": {"sensitive": False}}}} for column in columns]
    return {"name": name, "config": {"meta": {"owner": "finance"}}, "columns": cleared}


def contents(folder, names):
    return {name: query(folder, f"select * from {name} order by all") for name in names}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A good build, then one with a bad row."""
    models = {**HELD, **PUBLISHED, "models/python_first.py": (PYTHON % "'incremental'", POSITIVE)}
    snapshot = {"relation": "source('s', 'input')", **describe("snap", POSITIVE)}
    snapshot["config"] |= {"unique_key": "id", "strategy": "check", "check_cols": "all"}
    files = {name: text for name, (text, _) in models.items()} | {
        "models/models.yml": {"models": [describe(Path(name).stem, test) for name, (_, test) in models.items()]},
        "models/child.sql": "select * from {{ ref('plain') }}",
        "models/positives.sql": ROWS + " where amount > 0",
        "models/positive_child.sql": "select * from {{ ref('via_child') }} where amount > 0",
        "models/inner_cte.sql": configured("materialized='ephemeral'", ROWS + " where '{{ this.name }}' = 'inner_cte'"),
        "models/outer_cte.sql": configured("materialized='ephemeral'", "select id from {{ ref('inner_cte') }}"),
        "models/of_ephemeral.sql": "select * from {{ ref('outer_cte') }}",
        "models/ephemeral.yml": {"models": [describe("inner_cte", POSITIVE)]},
        "models/tens.sql": configured("materialized='ephemeral'", "select unnest([10, 20]) as amount"),
        "models/allowed.sql": configured("materialized='ephemeral'", "select * from {{ ref('tens') }} -- note"),
        "snapshots/snap.yml": {"snapshots": [snapshot]},
        "seeds/listed.csv": "id,amount\n1,10\n",
        "seeds/seeds.yml": {"seeds": [describe("listed", POSITIVE)]},
        "tests/no_negatives.sql": "select id from {{ ref('by_singular') }} where amount < 0",
        "macros/among.sql": "{% test among(model, column_name, allowed) %} select * from {{ model }} "
        "where {{ column_name }} not in ({{ allowed | join(', ') }}) {% endtest %}",
    }
    source = table("input", {"email": {"config": {"meta": {"dq": {"sensitive": True}}}}})
    hook = {"+post-hook": HOOK}
    settings = {"models": {"+materialized": "table", **hook}, "snapshots": hook}
    settings["seeds"] = {"+pre-hook": "{{ dq.begin() }}", **hook}
    settings["on-run-end"] = "{{ dq.record(results) }}"
    folder = make_project(tmp_path_factory.mktemp("audit"), [source], files, **settings)
    query(folder, "create schema raw; create table raw.input (id int, amount int, email text)")
    query(folder, "insert into raw.input values (1, 10, 'a@example.com'), (2, 20, 'b@example.com')")
    good = run(folder, "dbt", "build", "--threads", 4, "--exclude", "python_first")
    assert good.returncode == 0, good.stdout
    before = contents(folder, [*HELD_NAMES, "child", "listed", "of_ephemeral"])

    query(folder, "insert into raw.input values (3, -5, 'secret@example.com')")
    write(folder, {"seeds/listed.csv": "id,amount\n1,-1\n"})
    bad = run(folder, "dbt", "build", "--threads", 4, "--exclude", "tag:off")
    statuses = {name: status for name, (status, _) in dbt_results(folder).items()}
    results = json.loads((folder / "target/run_results.json").read_text())
    messages = {result["unique_id"].split(".")[2]: result["message"] for result in results["results"]}
    run_id = results["metadata"]["invocation_id"]
    after = contents(folder, before)
    return SimpleNamespace(**locals())


@pytest.mark.parametrize("name", [*HELD_NAMES, "listed"])
def test_a_failing_model_keeps_its_last_good_table(built, name):
    assert built.statuses[name] == "error"
    assert built.after[name] == built.before[name] != []
    assert name == "broken_test" or f"HELD BACK {name}:" in built.messages[name]


def test_its_children_are_skipped_and_dbt_fails(built):
    assert (built.bad.returncode, built.statuses["child"]) == (1, "skipped")
    assert built.after["child"] == built.before["child"]


@pytest.mark.parametrize("name", [Path(name).stem for name in PUBLISHED])
def test_a_model_that_no_test_blocks_is_published(built, name):
    assert built.statuses[name] == "success"
    assert query(built.folder, f"select count(*) from {name} where id = 3") == [(1,)]


def test_the_message_has_the_test_the_count_examples_and_the_owner(built):
    lines = [line.strip() for line in built.messages["plain"].splitlines()]
    assert lines[1:3] == [
        "HELD BACK plain: 1 of 2 blocking tests failed",
        "Nothing was published: the table is as it was.",
    ]
    assert lines[3].startswith("FAIL dq_accepted_range_plain_amount")
    assert lines[4:10] == [
        "expected amount to be at least 0",
        "found 1 failing row",
        "id=3, amount=-5",
        "models/models.yml",
        "Owner: finance",
        "Next: fix the data or the test, then run `dbt build --select plain+`",
    ]


def test_a_column_that_is_sensitive_upstream_is_shown_nowhere(built):
    history = query(built.folder, "from dq.check_results")
    assert "secret@" not in built.bad.stdout + (built.folder / "logs/dbt.log").read_text() + str(history)


def test_a_test_that_would_race_is_left_to_dbt_with_a_notice(built):
    assert "cannot hold back racing, as cleaned may not be built yet. Run `dq init`" in built.bad.stdout
    assert "cannot hold back via_child, as positive_child is built from it" in built.bad.stdout


def test_an_excluded_test_is_named(built):
    assert "cannot hold back excluded, as the selection leaves that test out" in built.bad.stdout


def test_a_held_back_seed_survives_a_full_refresh(built):
    done = run(built.folder, "dbt", "seed", "--full-refresh")
    assert "HELD BACK listed" in done.stdout
    assert contents(built.folder, ["listed"])["listed"] == built.before["listed"]


def test_a_python_model_leaves_nothing_behind(built):
    assert "HELD BACK python_first" in built.messages["python_first"]
    left = "select table_name from duckdb_tables() where table_name like '%dbt_tmp%' or table_name = 'python_first'"
    assert query(built.folder, left) == []
    assert query(built.folder, "select table_name from duckdb_indexes()") == [("python_incremental",)]


def test_a_blocked_publish_is_recorded_with_its_evidence(built):
    this_run = f"where run_id = '{built.run_id}'"
    runs = dict(query(built.folder, f"select table_name, command || ' ' || status from dq.runs {this_run}"))
    assert {runs[name] for name in HELD_NAMES} == {"build blocked"}
    assert (runs["warned"], runs["cleaned"], runs["opted_out"]) == ("build warned", "build passed", "build failed")
    assert "child" not in runs
    checks = f"select check_id, status, failures, sample from dq.check_results {this_run} and table_name = "
    assert query(built.folder, checks + "'plain' order by 1") == [
        ("accepted_range.amount", "fail", 1, '[{"id": "3", "amount": "-5"}]'),
        ("unique.id", "pass", 0, None),
    ]
    assert query(built.folder, checks + "'broken_test'")[0][1] == "error"


def test_dbt_run_audits_too_and_warn_error_makes_a_warning_block(built):
    query(built.folder, "insert into raw.input values (4, 40, null)")
    done = run(built.folder, "dbt", "run", "--warn-error", "--full-refresh", "--select", "warned merged of_ephemeral")
    assert "HELD BACK warned" in done.stdout and "HELD BACK merged" in done.stdout
    assert query(built.folder, "select count(*) from warned") == [(3,)]
    assert contents(built.folder, ["merged"])["merged"] == built.before["merged"]
    # An ephemeral model has no hook, so its failing test holds back the table that is built from it.
    assert "HELD BACK of_ephemeral" in done.stdout and "id=3, amount=-5" in done.stdout.split("BACK of_ephemeral")[1]
    assert contents(built.folder, ["of_ephemeral"])["of_ephemeral"] == built.before["of_ephemeral"]


def test_a_kill_during_the_audit_publishes_nothing(built):
    slow = "select 1 from {{ ref('plain') }}, range(1000000000000) slow_marker where hash(range + id) = 0"
    write(built.folder, {"tests/slow.sql": slow})
    dbt = [Path(sys.executable).with_name("dbt"), "run", "--debug", "--select", "plain"]
    with subprocess.Popen(dbt, cwd=built.folder, stdout=subprocess.PIPE, text=True) as process:
        reached = any("slow_marker" in line for line in process.stdout)
        time.sleep(0.2)
        process.kill()
    (built.folder / "tests/slow.sql").unlink()
    assert reached
    assert contents(built.folder, ["plain"])["plain"] == built.before["plain"]


def test_a_defeating_setting_is_refused_before_anything_is_built(built):
    settings = "materialized='incremental', incremental_strategy='microbatch', event_time='id', batch_size='day'"
    write(built.folder, {"models/batched.sql": configured(settings + ", begin='2026-01-01'")})
    done = run(built.folder, "dbt", "run", "--select", "batched")
    (built.folder / "models/batched.sql").unlink()
    assert done.returncode == 2
    assert "dq.audit() cannot protect batched: dbt commits each `microbatch` batch" in done.stdout


def hook(text=HOOK, transaction=True):
    return {"sql": text, "transaction": transaction}


@pytest.mark.parametrize(
    ("target", "settings", "words"),
    [
        ({"type": "spark"}, {}, "dbt-spark has no transaction"),
        ({"disable_transactions": True}, {}, "`disable_transactions`"),
        ({}, {"post_hook": [hook(transaction=False)]}, "`transaction: false`"),
        ({}, {"pre_hook": [hook()]}, "Make it a post-hook"),
        ({}, {"post_hook": [hook("COMMIT;"), hook()]}, "another post-hook commits"),
        ({}, {"materialized": "external"}, "an `external` model"),
        ({}, {"materialized": "seed"}, "`--full-refresh` would drop"),
    ],
)
def test_each_refusal_names_its_cause(target, settings, words):
    macros = Macros("duckdb")
    macros._jinja.globals["target"] = {"type": "duckdb", **target}
    macros._jinja.globals["execute"] = True
    config = {"materialized": "table", "pre_hook": [], "post_hook": [hook()], **settings}
    with pytest.raises(ContractError, match=f"cannot protect m: .*{words}"):
        macros.refuse_unauditable({"name": "m", "original_file_path": "m.sql", "config": config})


@pytest.mark.skipif("DQ_TEST_DBT_V2" not in os.environ, reason="DQ_TEST_DBT_V2 names no program of dbt v2")
def test_dbt_v2_stops_before_it_builds(tmp_path):
    files = {"models/orders.sql": "select 1 as id", "seeds/codes.csv": "code\n1\n"}
    folder = make_project(tmp_path, files=files, package=False)
    assert run(folder, "dq", "init").returncode == 0
    write(folder, {"profiles.yml": "customer: {target: dev, outputs: {dev: {type: duckdb, path: warehouse.duckdb}}}"})
    for command in ["parse", "run", "seed"]:
        done = subprocess.run([os.environ["DQ_TEST_DBT_V2"], command], cwd=folder, capture_output=True, text=True)
        assert done.returncode != 0
        assert "cannot protect a table on dbt v2" in done.stdout + done.stderr
    assert query(folder, "show tables") == []


def test_version_2_is_refused_with_a_ref_that_cannot_resolve():
    macros = Macros("duckdb")
    refs = []
    macros._jinja.globals.update(dbt_version="2.0.0", execute=False, ref=refs.append)
    macros.refuse_dbt_v2()
    assert "Use dbt-core 1.x" in refs[0]
