"""The dbt package gives DuckDB's verdicts on a real Postgres and a real Spark."""

import datetime as dt
import json
import os
import random
import re
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import duckdb
import psycopg
import pytest
import warehouses
import yaml
from adapter_cases import CASES, CLOCK, DIFFERENCES
from dbt.cli.main import dbtRunner
from projects import dbt_results, make_project, write
from random_contracts import COLUMNS, DBT_UTILS, OURS, PARENTS, quoted, rows, source

from python_gate import rules
from python_gate.project import macros

NOW = dt.datetime.now(dt.timezone.utc)
SEED = int(os.environ.get("DQ_TEST_SEED", 1))
TABLES = {f"t{number}": rows(random.Random(f"{SEED} {number}"), number) for number in range(5)}
AUDITED = {"+post-hook": "{{ dq.audit() }}"}
AWKWARD = "it's 100% \\n ${x} é;\n-- /* \\"
IDS = [0, 1, 2, 2, None]  # of the parents
TABLES["reconciled"] = TABLES["t2"][:5].set_column(0, "n", [IDS])
TYPES = {name: spec[0] for name, spec in COLUMNS.items()}


def seeded(adapter, tmp_path_factory):
    with getattr(warehouses, f"on_{adapter}")(tmp_path_factory.mktemp(adapter)) as warehouse:
        warehouse.create("other.parents", {"id": "integer", "n": "integer"}, [(n, n) for n in IDS])
        for name, arrow in TABLES.items():
            warehouse.create(f"raw.{name}", TYPES, [tuple(row.values()) for row in arrow.to_pylist()])
        warehouse.create("raw.notes", {"note": "varchar"}, [(AWKWARD,)])
        yield warehouse


@pytest.fixture(scope="module")
def duck(tmp_path_factory):
    yield from seeded("duckdb", tmp_path_factory)


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    yield from seeded("postgres", tmp_path_factory)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    yield from seeded("spark", tmp_path_factory)


@pytest.fixture(params=["postgres", "spark"])
def other(request):
    warehouse = request.getfixturevalue(request.param)
    if request.param == "spark":
        warehouse.rows("set spark.sql.ansi.enabled = true")  # Spark 4's default; dbt-spark turns it off
    return warehouse


NO_FIELDS = dict.fromkeys(["fails", "key", "child", "among", "per", "query", "rows", "found", "counts_when"])


def twin_failures(rule):
    """dbt never runs a twin, so the package has no query for one."""
    repeated = rule.key and f"count(*) over (partition by {', '.join(rule.key)}) > 1"
    orphan = rule.child and f"not exists (select 1 from ({rule.parents}) p where dq_parent = {rule.child})"
    marked = f"select *, {rule.fails or repeated or 'true'} as bad from {rules.MODEL} where {rule.among or 'true'}"
    grouping = f"group by {', '.join(rule.per)}" if rule.per else ""
    return f"select {getattr(rule, 'select', '*')} from ({marked}) marked where bad and {orphan or 'true'} {grouping}"


def verdict(warehouse, name, arguments, table, clock=CLOCK):
    """The number of failures, the rows at fault and the finding."""
    fields = macros.rule_fields(name, warehouse.spelled(arguments), warehouse.adapter)
    rule = SimpleNamespace(**NO_FIELDS | fields)
    twin = name.startswith("dbt_") and not rule.query
    failures = twin_failures(rule) if twin else macros.call("failures", rules.MODEL, rule)
    query = f"select count(*), {rule.rows or 'null'}, {rule.found or 'null'} from ({failures}) failures"
    query = query.replace(rules.CLOCK, repr(clock.timestamp()))
    return warehouse.rows(f"with {rules.MODEL} as ({table}) {query}")[0]


def failures_in(warehouse, name, arguments, kind, values):
    return verdict(warehouse, name, arguments, warehouse.select({"x": kind}, [*zip(values)]))[0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[2]}")
def test_awkward_values(duck, other, case):
    *given, failures = case
    assert failures_in(duck, *given) == failures_in(other, *given) == failures
    if other.adapter == "spark":
        other.rows("set spark.sql.ansi.enabled = false")
        assert failures_in(other, *given) == failures


@pytest.mark.parametrize("case", DIFFERENCES, ids=lambda case: str([*case[1].values()][-1]))
def test_the_documented_differences(duck, other, case):
    *given, failing = case
    assert failures_in(duck, *given) == 0
    assert failures_in(other, *given) == int(other.adapter in failing)


@pytest.mark.parametrize(
    "pattern, refusing", [(r"\p{L}", "postgres"), ("a(?i)", "postgres"), (r"(?=a)(a)\1?", "duckdb")]
)
def test_a_pattern_that_an_engine_lacks_is_an_error(duck, postgres, spark, pattern, refusing):
    for warehouse in (duck, postgres, spark):
        with pytest.raises((duckdb.Error, psycopg.DataError)) if warehouse.adapter == refusing else nullcontext():
            assert failures_in(warehouse, "matches", {"column_name": "x", "pattern": pattern}, "varchar", ["a"]) == 0


def test_types_that_only_postgres_has(postgres):
    postgres.rows("create domain moment as timestamptz; create domain ratio as float8")
    in_range, fresh = {"column_name": "x", "min_value": 0}, {"column": "x", "max_lag_hours": 1}
    assert [failures_in(postgres, "accepted_range", in_range, kind, ["NaN", 1]) for kind in ("numeric", "ratio")] == [
        1,
        1,
    ]
    assert failures_in(postgres, "freshness", fresh, "moment", [CLOCK]) == 0


@pytest.mark.parametrize("test", OURS | DBT_UTILS)
def test_random_rules_agree_with_duckdb(duck, other, test):
    rng, wanted = random.Random(f"{SEED} {test}"), ["pass", "fail", "fail", "fail"]
    name = test.removeprefix("dq.").replace(".", "_") if "." in test else f"dbt_{test}"
    for table in rng.choices([*TABLES], k=200):
        column, drawn = (OURS | DBT_UTILS)[test](rng)
        rendered = {PARENTS: "other.parents", "{{ var('low') }}": 1}
        arguments = {key: rendered.get(str(value), value) for key, value in drawn.items()}
        arguments |= {"column_name": quoted(column)} if column else {}
        case = name, arguments, f"select * from raw.{table}", NOW
        expected = verdict(duck, *case)
        if (status := "fail" if expected[0] else "pass") in wanted:
            assert verdict(other, *case) == expected, case
            wanted.remove(status)
        if not wanted:
            break
    assert not wanted


@pytest.mark.parametrize("table", ["t0", "t2"])
def test_source_freshness_agrees_with_duckdb(duck, other, table):
    newest = f"select min(seen) from {rules.MODEL}"
    case = "dbt_source_freshness", {"newest": newest, "seconds": 60, "words": ""}, f"select * from raw.{table}", NOW
    found = "it is 500.0 hours old" if table == "t2" else "found no time"
    assert verdict(other, *case) == verdict(duck, *case) == (1, None, found)


def project_on(warehouse, folder, tables=(), files=None, **settings):
    profile = {"customer": {"target": "dev", "outputs": {"dev": warehouse.output}}}
    hook = {"on-run-end": "{{ dq.record(results) }}"}
    return make_project(folder, tables, {"profiles.yml": profile, **(files or {})}, **hook, **settings)


def dbt(folder, *args):
    """In this process, where the Spark session is."""
    return dbtRunner().invoke([*args, "--project-dir", str(folder), "--profiles-dir", str(folder)])


def recorded(warehouse, folder):
    """Runs every `dq` test through dbt. Gives dbt's results, and the history before and after pruning."""
    rng = random.Random(SEED)
    ours = {name: draw for name, draw in OURS.items() if name.startswith("dq.")}
    tables = warehouse.spelled([source(rng, name, ours) for name in ("t2", "t3")])
    for table in tables:
        for column in table["columns"]:
            column["quote"] |= not column["name"].isascii()
    tables[0]["config"] |= {
        "loaded_at_field": "cast(day as timestamp)",
        "freshness": {"warn_after": {"count": 1, "period": "day"}},
    }
    tests = [{"dq.matches": {"name": "notes", "arguments": {"pattern": r"\d'"}}}]
    notes = {
        "name": "notes",
        "config": {"meta": {"owner": AWKWARD}},
        "columns": [{"name": "note", "data_tests": tests}],
    }
    # A count of this never computes it, and a sample does.
    raises = "raise_error(note)" if warehouse.adapter == "spark" else "cast(note as integer)"
    files = {
        "models/other.yml": {"sources": [{"name": "other", "tables": [{"name": "parents"}]}]},
        "models/kept.sql": "{{ config(materialized='table') }} select 1 as id",
        "tests/sample_raises.sql": f"select {raises} as n from {{{{ source('s', 'notes') }}}}",
        "tests/raises.sql": "select absent from {{ ref('kept') }}",
    }
    project_on(warehouse, folder, [*tables, notes], files, vars={"low": 1})
    warehouse.rows("drop schema if exists dq cascade")
    assert dbt(folder, "build").exception is None
    found = {"dbt": dbt_results(folder)}
    assert dbt(folder, "source", "freshness").success
    add_old_runs(warehouse)
    found |= {name: sorted(warehouse.rows(query), key=str) for name, query in HISTORY.items()}
    if warehouse.adapter == "spark":
        # As an earlier pruning leaves it, if it dies while it overwrites.
        warehouse.rows("create table dq.runs_kept as select * from dq.runs where layer <> 'gate'")
        warehouse.rows("create table raw.left_over as select * from dq.runs where layer = 'gate' or command = 'build'")
        warehouse.rows("insert overwrite dq.runs select * from raw.left_over")
    assert dbt(folder, "run-operation", "dq.prune_history", "--args", "{days: 30}").success
    warehouse.rows("insert into dq.format values (2)")
    assert dbt(folder, "run-operation", "dq.prune_history", "--args", "{days: 0}").success  # too new to touch
    return found | {f"pruned {name}": sorted(warehouse.rows(HISTORY[name]), key=str) for name in ("runs", "checks")}


HISTORY = {
    "runs": "select table_name, layer, command, status, owner, batch_id from dq.runs",
    "checks": """select check_name, table_name, test, column_names, severity, status, failures, failing_rows, owner,
        expected is null, case when test <> 'source_freshness' then found end, sample is null from dq.check_results""",
    "texts": "select owner, expected, sample from dq.check_results where check_name = 'notes'",
    "health": "select * from dq.health where table_name = 'old'",
    "by day": "select * from dq.health_by_day",
    "by owner": "select * from dq.health_by_owner",
    "by table": "select table_name, last_status, last_write_status, pass_rate_today from dq.health_by_table",
}


def add_old_runs(warehouse):
    """Four runs whose UTC day is not their day in the session's zone. Only the second may be pruned."""
    runs, checks = [], []
    for day, status in enumerate(["passed", "blocked", "blocked", "warned"], 1):
        at = f"2020-01-0{day} 01:00:00+00:00"
        shared = {"run_id": day, "table_name": "old", "layer": "gate", "run_at": at}
        runs.append(shared | {"command": "load", "status": status, "recorded_at": at, "batch_id": day})
        checks.append(shared | {"check_id": "c", "check_name": f"old{day}", "status": "pass" if day % 2 else "fail"})
    for table, added in (("runs", runs), ("check_results", checks)):
        kinds = macros.call("history_tables")[table]
        columns = {name: {"text": "varchar", "time": "timestamptz"}.get(kind, kind) for name, kind in kinds.items()}
        warehouse.rows(
            f"insert into dq.{table} {warehouse.select(columns, [[*map(row.get, columns)] for row in added])}"
        )


@pytest.fixture(scope="module")
def on_duckdb(duck, tmp_path_factory):
    return recorded(duck, tmp_path_factory.mktemp("project"))


def test_the_project_exercises_the_history(on_duckdb):
    assert {"pass", "warn", "fail", "error"} <= {status for status, _ in on_duckdb["dbt"].values()}
    assert len(on_duckdb["checks"]) == 2 * 11 + 4 + 4
    [(owner, expected, sample)] = on_duckdb["texts"]
    assert (owner, expected, json.loads(sample)) == (AWKWARD, r"note to match \d'", [{"note": AWKWARD}])
    assert [row[-1] for row in on_duckdb["runs"] if row not in on_duckdb["pruned runs"]] == ["2"]
    assert [row[0] for row in on_duckdb["checks"] if row not in on_duckdb["pruned checks"]] == ["old2"]


def test_dbt_gives_the_same_verdicts_and_history(on_duckdb, other, tmp_path):
    found = recorded(other, tmp_path)
    for part, expected in on_duckdb.items():
        assert found[part] == expected, part


def test_the_audit_keeps_the_last_good_table_on_postgres(postgres, tmp_path, capsys):
    select = "select {{ var('id') }} as id, cast({{ var('amount') }} as integer) as amount"
    kinds = {
        "as_table": "materialized='table', indexes=[{'columns': ['id']}]",
        "as_view": "materialized='view'",
        "appended": "materialized='incremental'",
        "merged": "materialized='incremental', unique_key='id', incremental_strategy='merge'",
        "replaced": "materialized='incremental', unique_key='id', incremental_strategy='delete+insert'",
    }
    files = {f"models/{name}.sql": f"{{{{ config({config}) }}}} {select}" for name, config in kinds.items()}
    config = "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    files["snapshots/snap.sql"] = f"{{% snapshot snap %}} {config} {select} {{% endsnapshot %}}"
    files["seeds/seeded.csv"] = "id,amount\n1,5\n"
    files["models/child.sql"] = "{{ config(materialized='table') }} select * from {{ ref('as_table') }}"
    columns = [{"name": "amount", "data_tests": [{"dq.accepted_range": {"arguments": {"min_value": 0}}}]}]
    described = {"models": [*kinds], "snapshots": ["snap"], "seeds": ["seeded"]}
    files["models/all.yml"] = json.dumps(
        {k: [{"name": n, "columns": columns} for n in v] for k, v in described.items()}
    )
    files["models/parent.sql"] = "{{ config(materialized='table') }} select 5 as id"
    files["models/orphan.sql"] = "-- depends_on: {{ ref('parent') }}\n{{ config(materialized='table') }} " + select
    tests = [{"relationships": {"arguments": {"to": "ref('parent')", "field": "id"}}}]
    files["models/orphan.yml"] = {"models": [{"name": "orphan", "columns": [{"name": "amount", "data_tests": tests}]}]}
    postgres.rows("drop schema if exists dq cascade")
    seeds = {"+pre-hook": "{{ dq.begin() }}", **AUDITED}
    project_on(postgres, tmp_path, files=files, models=AUDITED, snapshots=AUDITED, seeds=seeds)
    names = [*kinds, "snap", "seeded", "orphan"]

    assert dbt(tmp_path, "build", "--vars", "{id: 1, amount: 5}").success
    write(tmp_path, {"seeds/seeded.csv": "id,amount\n1,-5\n"})
    assert not dbt(tmp_path, "build", "--vars", "{id: 1, amount: -5}").success

    said, results = capsys.readouterr().out, dbt_results(tmp_path)
    assert results["child"][0] == "skipped"
    for name in names:
        assert f"HELD BACK {name}: 1 of 1" in said
        assert postgres.rows(f"select id, amount from main.{name}") == [(1, 5)]
    held = """select r.table_name, c.failures, c.sample::json->0->>'amount'
        from dq.runs r join dq.check_results c using (run_id, table_name)
        where r.status = 'blocked' and command = 'build'"""
    assert sorted(postgres.rows(held)) == [(name, 1, "-5") for name in sorted(names)]
    assert (
        postgres.rows("select relname from pg_class where relname ~ '__dbt_(tmp|backup)' and relpersistence = 'p'")
        == []
    )
    assert not dbt(tmp_path, "seed", "--full-refresh").success
    assert postgres.rows("select id, amount from main.seeded") == [(1, 5)]


def test_a_postgres_role_that_cannot_create_schemas_records_in_one_it_was_given(postgres, tmp_path):
    postgres.rows(f"""drop schema if exists dq cascade;
        create role guest login password '{postgres.output["password"]}';
        create schema dq authorization guest; create schema guest authorization guest""")
    guest = replace(postgres, output=postgres.output | {"user": "guest", "schema": "guest"})
    assert dbt(project_on(guest, tmp_path, files={"models/one.sql": "select 1 as id"}), "run").success
    assert postgres.rows("select table_name, status from dq.runs") == [("one", "passed")]


def test_the_audit_refuses_spark_before_anything_is_built(spark, tmp_path):
    project_on(spark, tmp_path, files={"models/unprotected.sql": "select 1 as id"}, models=AUDITED)
    refusal = str(dbt(tmp_path, "build").exception)
    assert "cannot protect unprotected: dbt-spark has no transaction that undoes a build" in refusal
    assert not (tmp_path / "target/run_results.json").exists()

    advised = re.search('"({{.*}})"', refusal)[1]
    project = yaml.safe_load((tmp_path / "dbt_project.yml").read_text())
    write(tmp_path, {"dbt_project.yml": project | {"models": {"+post-hook": advised}}})
    assert dbt(tmp_path, "build").success
    assert spark.rows("select id from main.unprotected") == [(1,)]
