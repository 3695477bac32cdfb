"""The gate sees a project's names, macros and files as dbt does. Real dbt is the judge."""

import datetime as dt
import json
import os
import sys

import pytest
from projects import ROOT, dbt_results, make_project, named, query, run, table, verdicts, write

from python_gate import ContractError, Gate
from python_gate.cli import main
from python_gate.project import cache

NOT_NULL = {"id": {"data_tests": [named("has_id", "not_null")]}}
ASKS = """
{% test asks(model) %}
  select 1 where {{ run_query('select count(*) from ' ~ model ~ ' where id is null')[0][0] if execute }} > 0
{% endtest %}
"""


def by_dbt(folder, *words, env=None):
    run(folder, "dbt", "test", *words, env=env)
    return {name: verdict for name, verdict in dbt_results(folder).items() if "on-run" not in name}


def with_package(files, others=()):
    """The files of a package named `kit`. dbt 1.12 wants every installed package listed, so name the `others`."""
    own = {"dbt_project.yml": {"name": "kit"}, **files}
    listed = {"packages": [{"local": str(folder)} for folder in ("dbt_packages/kit", *others)]}
    return {"packages.yml": listed} | {f"dbt_packages/kit/{name}": content for name, content in own.items()}


def test_a_packages_tables_do_not_take_the_place_of_the_projects(tmp_path):
    def model(test):
        return {"models": [{"name": "m", "columns": [{"name": "id", "data_tests": [named(test, "not_null")]}]}]}

    theirs = {
        "models/sources.yml": {"sources": [{"name": "s", "schema": "kit_raw", "tables": [table("items")]}]},
        "models/m.sql": "{{ config(alias='kit_m') }} select 1 as id",
        "models/m.yml": model("theirs"),
    }
    ours = {"models/m.sql": "select null as id", "models/m.yml": model("ours"), "models/customer.sql": "select 1"}
    files = {**with_package(theirs, [ROOT]), **ours, "tests/loose.sql": "select 1"}
    make_project(tmp_path, [table("items", NOT_NULL)], files, **{"on-run-end": "{{ dq.record(results) }}"})
    gate = Gate(tmp_path)
    gate.load("s.items", [{"id": 1}])
    gate.load("kit.s.items", [{"id": 2}])
    assert query(tmp_path, "select a.id, b.id from raw.items a, kit_raw.items b") == [(1, 2)]
    run(tmp_path, "dbt", "run")
    expected = by_dbt(tmp_path)
    assert expected["ours"] == ("fail", 1)
    assert verdicts(*gate.test()) == expected
    recorded = "select distinct table_name, check_name from dq.check_results where layer = 'warehouse'"
    assert len(query(tmp_path, recorded)) == len(expected)  # both name each table alike
    assert {"m", "kit.m", "customer"} <= gate.project.tables.keys()


OVERRIDES = {
    "dispatch": with_package(
        {"macros/a.sql": "{% macro default__test_not_null(model, column_name) %} select 1 {% endmacro %}"}
    ),
    "source": {
        "macros/a.sql": """{% macro source(a, b) %}
            {{ return('(select null as id from ' ~ builtins.source(a, b) ~ ')') }} {% endmacro %}"""
    },
    "get_where_subquery": {
        "macros/a.sql": "{% macro get_where_subquery(relation) %} (select null as id) {% endmacro %}"
    },
    "get_test_sql": {
        "macros/a.sql": """{% macro get_test_sql(main_sql, fail_calc, warn_if, error_if, limit) %}
            select 1 as failures, true as should_warn, true as should_error {% endmacro %}"""
    },
}


@pytest.mark.parametrize("name", OVERRIDES)
def test_an_override_counts(tmp_path, name):
    dispatch = [{"macro_namespace": "dbt", "search_order": ["kit", "dbt"]}] if name == "dispatch" else []
    make_project(tmp_path, [table("items", NOT_NULL)], OVERRIDES[name], package=False, dispatch=dispatch)
    checked = Gate(tmp_path).check("s.items", [{"id": 1}])
    query(tmp_path, "create schema raw; create table raw.items as select 1 as id")
    assert verdicts(checked) == by_dbt(tmp_path) == {"has_id": ("fail", 1)}


def test_an_override_of_source_may_keep_the_table_but_not_move_it(tmp_path):
    override = """{% macro source(a, b) %}
        {% set table = builtins.source(a, b).include(database=false) %}
        {{ return(table.incorporate(path={'schema': 'prod'}) if b == 'moved' else table) }}
    {% endmacro %}"""
    files = {"macros/a.sql": override, "models/m.sql": "from {{ source('s', 'moved') }}"}
    gate = Gate(make_project(tmp_path, [table("items", NOT_NULL), table("moved")], files, package=False))
    assert "row 1" in str(gate.check("s.items", [{"id": None}]))
    with pytest.raises(ContractError, match=r"own `source` macro.*prod"):
        gate.load("s.moved", [{"id": 1}])


@pytest.fixture(scope="module")
def hooked(tmp_path_factory):
    """A project with hooks, a default selector, odd singular tests and strict flags."""
    folder = tmp_path_factory.mktemp("hooked")
    warning = {"not_null": {"name": "warns", "config": {"severity": "warn"}}}
    left_out = {"not_null": {"name": "left_out", "config": {"tags": ["slow"]}}}
    tables = [table("items", {"id": {"data_tests": [warning, left_out]}}, data_tests=[named("asks", "asks")])]
    everything = {"method": "fqn", "value": "*"}
    selector = {"union": [everything, {"exclude": [{"method": "tag", "value": "slow"}]}]}
    files = {
        "macros/asks.sql": ASKS,
        "selectors.yml": {"selectors": [{"name": "quick", "default": True, "definition": selector}]},
        "tests/a folder/spaced.sql": "select * from {{ source('s', 'items') }} where id is null",
        "tests/calls.sql": "-- {{ function('twice') }}\nselect * from {{ source('s', 'items') }} where id is null",
        "functions/twice.sql": "n * 2",
        "functions/twice.yml": {"functions": [{"name": "twice", "returns": {"data_type": "integer"}}]},
    }
    hooks = {
        "on-run-start": f"copy (select 1) to '{folder}/started.csv'",
        "on-run-end": f"copy raw.items to '{folder}/export.csv'",
    }
    flags = {"send_anonymous_usage_stats": False, "warn_error_options": {"error": "all"}}
    return make_project(folder, tables, files, package=False, flags=flags, **hooks)


def test_check_runs_no_hook(hooked):
    (hooked / "export.csv").write_text("as it was")
    (hooked / "started.csv").unlink(missing_ok=True)
    assert verdicts(Gate(hooked).check("s.items", [{"id": None}]))["asks"] == ("fail", 1)
    assert (hooked / "export.csv").read_text() == "as it was"
    assert not (hooked / "started.csv").exists()


def test_dq_test_selects_and_judges_as_dbt_test_does(hooked, monkeypatch):
    query(hooked, "create schema raw; create table raw.items as select null::int as id")
    expected = by_dbt(hooked)
    assert expected == dict.fromkeys(["warns", "asks", "spaced", "calls"], ("fail", 1))
    monkeypatch.setenv("DBT_LOG_FORMAT", "json")
    gate = Gate(hooked)
    assert verdicts(*gate.test()) == expected
    assert "left_out" in verdicts(*gate.test("source:s"))
    monkeypatch.setenv("DBT_INDIRECT_SELECTION", "empty")
    with pytest.raises(ContractError, match="picks no test"):
        gate.test("source:s")


def test_loaded_at_query_is_rendered_by_dbt(tmp_path):
    newest = "select max(t.{{ var('column') }}) - interval {{ 1 + 1 }} hour from {{this}} as t"
    freshness = {"error_after": {"count": 3, "period": "hour"}}
    tables = [table("items", {"seen": "timestamp"}, config={"loaded_at_query": newest, "freshness": freshness})]
    gate = Gate(make_project(tmp_path, tables, package=False, vars={"column": "seen"}))
    now = dt.datetime.now(dt.timezone.utc).replace(tzinfo=None)
    assert gate.check("s.items", [{"seen": now - dt.timedelta(hours=2)}]).status == "blocked"
    assert gate.load("s.items", [{"seen": now}]).status == "passed"
    assert run(tmp_path, "dbt", "source", "freshness").returncode == 0


def test_vars_reach_the_contract_and_real_dbt(tmp_path, capsys):
    own = """{% test over(model) %}
        {% do run_query('select 1') %} from {{ model }} where id > {{ var('most') }}
    {% endtest %}"""
    tests = [
        named("ranged", "dq.accepted_range", column_name="id", max_value="{{ var('most') }}"),
        named("own", "over"),
    ]
    files = {"macros/a.sql": own, "two.csv": "id\n2\n"}
    make_project(tmp_path, [table("items", {"id": "integer"}, data_tests=tests)], files, vars={"most": 1})
    assert {test.arguments.get("max_value") for test in Gate(tmp_path).project.source("items").tests} == {1, None}
    assert Gate(tmp_path, vars={"most": 2}).check("s.items", [{"id": 2}]).status == "passed"
    words = ["check", "s.items", str(tmp_path / "two.csv"), "--project-dir", str(tmp_path), "--json", "--vars"]
    assert main([*words, "{most: 2}"]) == 0
    assert json.loads(capsys.readouterr().out)["status"] == "passed"
    assert main([*words, "most"]) == 2
    assert "--vars" in capsys.readouterr().err


@pytest.fixture(scope="module")
def external(tmp_path_factory):
    parent = named("known", "relationships", to="source('s', 'items')", field="id")
    tests = [named("once", "unique"), named("has_id", "not_null")]
    gone = [named("gone_has_id", "not_null"), named("gone_once", "unique")]
    outside = {"meta": {"external_location": "data/{name}.csv"}}
    tables = [
        table("items", {"id": {"data_tests": tests}, "above": {"data_tests": [parent]}}, config=outside)
        | {"data_tests": [named("asks", "asks")]},
        table("gone", {"id": {"data_tests": gone}}, {"row_failures": "quarantine"}, config=outside),
    ]
    files = {"data/items.csv": "id,above\n1,1\n1,1\n,9\n", "macros/asks.sql": ASKS}
    return make_project(tmp_path_factory.mktemp("external"), tables, files, package=False)


def test_a_file_for_an_external_source_is_judged_alone_and_not_loaded(external):
    gate = Gate(external)
    assert gate.check("s.items", [{"id": 1, "above": 5}, {"id": 5, "above": 1}]).status == "passed"
    with pytest.raises(ContractError, match=r"`external_location`.*dq check"):
        gate.load("s.items", [{"id": 5, "above": 5}])


def test_a_file_for_an_external_source_is_read_as_dbt_will_read_it(external):
    write(external, {"equal.csv": "id,above\n1.10,\n1.1,\n", "text.csv": "id,above\nNA,NA\n1,1\n"})
    gate = Gate(external)
    assert verdicts(gate.check("s.gone", external / "equal.csv"))["gone_once"] == ("fail", 1)
    assert gate.check("s.gone", [external / "text.csv"]).status == "passed"
    assert "nowhere.csv" in str(gate.check("s.gone", external / "nowhere.csv"))


def test_dq_test_reads_an_external_source_as_dbt_does(external):
    found = verdicts(*Gate(external).test())
    expected = by_dbt(external)
    assert {each.pop(name)[0] for each in (found, expected) for name in ("gone_has_id", "gone_once")} == {"error"}
    assert found == expected == dict.fromkeys(["once", "has_id", "known", "asks"], ("fail", 1))


@pytest.fixture
def parses(monkeypatch):
    """Counts the times that dbt is started to parse."""
    calls = []
    original = cache.ProjectCache._parse
    monkeypatch.setattr(cache.ProjectCache, "_parse", lambda self: calls.append(1) or original(self))
    return calls


def test_the_cache_follows_all_that_dbt_reads(tmp_path, monkeypatch, parses):
    folder = tmp_path / "project"
    path = {"path": "{{ env_var('DB_' ~ 'NAME', 'first') }}.duckdb"}
    make_project(folder, files={"models/__x/sources.yml": {"sources": []}}, package=False, profile_settings=path)
    assert Gate(folder).project.target.database == "first"

    os.link(cache.__file__, link := f"{cache.__file__}.link")  # as uv does when it installs the gate elsewhere
    os.unlink(link)
    monkeypatch.setenv("UNRELATED", "1")
    assert Gate(folder).project.tables == {}
    assert len(parses) == 1

    monkeypatch.setenv("DB_NAME", "second")
    assert Gate(folder).project.target.database == "second"
    write(folder, {"models/__x/sources.yml": {"sources": [{"name": "s", "tables": [{"name": "items"}]}]}})
    assert [*Gate(folder).project.tables] == ["s.items"]
    assert len(parses) == 3

    (tmp_path / "upgrade/dbt_core-9.dist-info").mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "upgrade")])
    assert Gate(folder).project.tables
    assert len(parses) == 4


@pytest.mark.parametrize("place", ["profile", "source"])
def test_a_name_that_has_the_date_is_not_kept(tmp_path, monkeypatch, place):
    dated = "at_{{ modules.datetime.datetime.now().strftime('%Y%m%d_%H%M%S') }}"
    source = table("items") | ({"identifier": dated} if place == "source" else {})
    make_project(
        tmp_path, [source], package=False, profile_settings={"path": f"{dated}.db"} if place == "profile" else {}
    )
    gate = Gate(tmp_path)
    first = gate.project.source("items").relation
    monkeypatch.setattr(cache, "_minute", lambda: 0)
    assert gate.project.source("items").relation != first
