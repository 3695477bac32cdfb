"""Any generic or singular test runs on the SQL that dbt compiles, against the table as it will be."""

import pytest
from projects import dbt_results, make_project, named, query, run, table, verdicts

from python_gate import DataQualityError, Gate
from python_gate.project import commands

MACROS = """
{% test positive(model, column_name) %}
  with checked as (select {{ column_name }} > 0 as is_fine from {{ model }}) select * from checked where not is_fine
{% endtest %}
{% test once(model, column_name) %}
  select {{ column_name }} from {{ model }} group by 1 having count(*) > 1 -- a last comment
{% endtest %}
{% test has_rows(model, least, most=1000) %}
  select count(*) as n from {{ model }} having count(*) not between {{ least }} and {{ most }}
{% endtest %}
{% test one_group(model) %}
  select 1 as everything, count(*) as n from {{ model }} group by everything having count(*) > 2
{% endtest %}
{% test no_gap(model, column_name) %}
  select * from (select id - lag(id) over (order by {{ column_name }}) as step from {{ model }})
  where step > 1
{% endtest %}
{% test no_copy(model) %}
  select 1 from (select count(*) as n from {{ model }}),
    (select count(*) as m from (select distinct * from {{ model }}))
  where n > m
{% endtest %}
{% test hidden_aggregate(model) %}
  select 1 from (select mad(id) as spread from {{ model }}) where spread > 5
{% endtest %}
{% test qualified(model) %} select 1 from {{ model }} where {{ model }}.id < 0 {% endtest %}
{% test is_number(model) %} select 1 from {{ model }} group by code::integer having count(*) > 9 {% endtest %}
{% test has_columns(model, count) %}
  select 1 where {{ adapter.get_columns_in_relation(model) | length if execute else 0 }} != {{ count }}
{% endtest %}
{% test asks(model) %}
  select 1 where {{ run_query('select count(*) - count(distinct id) from ' ~ model)[0][0] if execute }} > 0
{% endtest %}
{% test in_catalog(model) %}
  select 1 from information_schema.columns where table_name = '{{ model.identifier }}' and column_name = 'secret'
{% endtest %}
{% test clocked(model) %} select 1 from {{ model }} where id > {{ seconds_now() }} {% endtest %}
{% macro seconds_now() %}{{ modules.datetime.datetime.now().timestamp() }}{% endmacro %}
{% test only_when_testing(model) %} select 1 from {{ model }} where {{ flags.WHICH == 'test' }} and id < 0 {% endtest %}
"""
QUARANTINE = {"row_failures": "quarantine", "max_quarantine_rate": 1}


def on_id(test, **config):
    return {test: {"name": f"{test}_{len(config)}", "arguments": {"column_name": "id"}, "config": config}}


TABLES = {
    "rows": ([on_id("positive")], QUARANTINE),
    "filtered": ([on_id("positive", where="id > -5")], {}),
    "tolerant": ([on_id("positive", error_if="> 2", warn_if="> 1")], QUARANTINE),
    "keys": ([on_id("once")], QUARANTINE),
    "merged": (
        [named("code_once", "once", column_name="code"), named("merged_positive", "positive", column_name="id")],
        QUARANTINE | {"load": "merge", "key": "k"},
    ),
    "counted": ([named("counted", "has_rows", least=3, most=5)], QUARANTINE),
    "cured": ([named("few", "has_rows", least=1, most=2), named("cured", "positive", column_name="id")], QUARANTINE),
    "constant": ([named("constant", "one_group")], QUARANTINE),
    "gaps": ([on_id("no_gap")], QUARANTINE),
    "copies": ([named("copies", "no_copy")], {}),
    "spread": ([named("spread", "hidden_aggregate")], {}),
    "odd": ([named("qualified", "qualified"), named("testing", "only_when_testing")], {}),
    "raising": ([named("raising", "is_number")], {}),
    "wide": ([named("wide", "has_columns", count=3)], {}),
    "asked": ([named("asked", "asks"), named("in_catalog", "in_catalog"), named("clocked", "clocked")], {}),
    "single": ([], QUARANTINE),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {
        "macros/own.sql": MACROS,
        "tests/no_sevens.sql": "select * from {{ source('s', 'single') }} where id = 7",
        "tests/across.sql": "from {{ source('s', 'single') }} join {{ source('s', 'rows') }} using (id) where id = 8",
        "tests/loose.sql": "select 1 where false",
        "models/hidden.sql": "{{ config(materialized='ephemeral') }}"
        "select max(id) as id from {{ source('s', 'rows') }}",
        "models/hidden.yml": {
            "models": [{"name": "hidden", "data_tests": [named("ephemeral", "once", column_name="id")]}]
        },
    }
    tables = [table(name, dq=settings, data_tests=tests) for name, (tests, settings) in TABLES.items()]
    folder = make_project(tmp_path_factory.mktemp("compiled"), tables, files, package=False)
    query(folder, "create schema raw")
    return folder


@pytest.fixture
def started(project, monkeypatch):
    """The functions that have been called in a process of dbt's."""
    assert Gate(project).project.tables
    functions = []
    call = commands.call
    monkeypatch.setattr(commands, "call", lambda name, *rest: functions.append(name.split(":")[1]) or call(name, *rest))
    return functions


def load(project, name, *rows):
    """A row may be just its id."""
    records = [row if isinstance(row, dict) else {"id": row} for row in rows]
    try:
        return Gate(project).load(f"s.{name}", records)
    except DataQualityError as error:
        return error.result


def test_a_test_of_rows_names_and_quarantines_them_without_dbt(project, started):
    result = load(project, "rows", 1, -2, 3, 0)
    assert (result.loaded, result.quarantined, verdicts(result)["positive_0"]) == (2, 2, ("quarantine", 2))
    assert "row 2: id='-2'" in str(result)
    assert list(Gate(project).quarantined("s.rows")["reject_reason"]) == ["positive(id)"] * 2
    query(project, "insert into raw.rows (id) values (-9)")
    assert load(project, "rows", 4).status == "passed"  # the batch is all that it needs
    assert verdicts(load(project, "filtered", -1, -7)) == {"positive_1": ("fail", 1)}
    assert verdicts(load(project, "odd", -1)) == {"qualified": ("fail", 1), "testing": ("fail", 1)}
    assert started == []


def test_a_threshold_counts_the_stored_rows_too(project):
    assert load(project, "tolerant", -1, 1).status == "passed"
    assert load(project, "tolerant", -2).status == "warned"
    result = load(project, "tolerant", -3, 2)
    assert (result.loaded, result.quarantined) == (1, 1)


def test_a_repeat_of_a_stored_key_fails_and_an_old_fault_warns(project):
    assert verdicts(load(project, "keys", 1, 1)) == {"once_0": ("fail", 1)}  # no row would be left to prove it by
    load(project, "keys", 1, 2)
    result = load(project, "keys", 2, 3)
    assert (result.loaded, result.quarantined) == (1, 1)
    query(project, "insert into raw.keys (id) values (1)")
    result = load(project, "keys", 4)
    assert result.status == "warned" and "has this fault already" in str(result)
    result = load(project, "keys", 1, 5)  # a third copy is a new fault
    assert (result.loaded, result.quarantined) == (1, 1)


def test_the_version_that_a_rejection_keeps_can_fail_another_row(project):
    load(project, "merged", {"k": 1, "id": 1, "code": "a"})
    result = load(
        project,
        "merged",
        {"k": 1, "id": -1, "code": "b"},
        {"k": 2, "id": 2, "code": "a"},
        {"k": 3, "id": 3, "code": "c"},
    )
    assert (result.loaded, result.quarantined) == (1, 2)
    assert query(project, "select k, code from raw.merged order by k") == [(1, "a"), (3, "c")]


def test_a_count_is_that_of_the_table_and_blames_no_row(project):
    assert load(project, "counted", 1, 2).status == "blocked"
    assert load(project, "counted", 1, 2, 3).status == "passed"
    assert load(project, "counted", 4).status == "passed"
    assert load(project, "counted", 5, 6).status == "blocked"
    query(project, "insert into raw.counted (id) values (5), (6)")
    assert load(project, "counted", 7).status == "warned"
    assert load(project, "cured", 1, 2, -3).status == "quarantined"  # of the rows that land
    load(project, "constant", 1)
    result = load(project, "constant", 2, 3)
    assert verdicts(result) == {"constant": ("fail", 1)}


def test_rows_whose_removal_cures_nothing_are_not_blamed(project):
    result = load(project, "gaps", 1, 2, 4, 5, 6)
    assert (result.status, [check.failing_rows for check in result.checks if check.test == "no_gap"]) == (
        "blocked",
        [0],
    )
    assert load(project, "gaps", 1, 2, 9).quarantined == 1


def test_the_sql_sees_the_tables_own_columns_and_all_its_rows(project):
    assert load(project, "copies", 1, 1).status == "blocked"
    load(project, "spread", 1, 2)
    assert load(project, "spread", 100, 101).status == "blocked"


def test_stored_rows_that_make_a_test_raise_do_not_block(project):
    assert verdicts(load(project, "raising", {"code": "x"}))["raising"][0] == "error"
    query(project, "create table raw.raising as select 'x' as code")
    assert load(project, "raising", {"code": "1"}).status == "warned"
    assert load(project, "raising", {"code": "y"}).status == "blocked"


def test_a_test_that_asks_for_columns_is_compiled_once_for_each_set(project, started):
    assert [load(project, "wide", n).status for n in (1, 2)] == ["passed", "passed"]
    assert started == ["with_columns"]
    assert load(project, "wide", {"id": 3, "more": 1}).status == "blocked"
    assert started == ["with_columns"] * 2


def test_what_cannot_be_frozen_runs_in_dbt_on_the_table_as_it_will_be(project, started):
    reasons = {test.name: test.needs_dbt for test in Gate(project).project.source("asked").tests}
    assert reasons == {
        "asked": "it queries the warehouse while it compiles",
        "in_catalog": "it looks its table up by name",
        "clocked": "it writes the time of the run into its SQL",
    }
    query(project, "create table raw.asked as select 1 as id")
    failed = verdicts(load(project, "asked", {"id": 1, "secret": 1}))
    assert failed == {"asked": ("fail", 1), "in_catalog": ("fail", 1), "clocked": ("pass", 0)}
    query(project, "insert into raw.asked values (1)")
    assert verdicts(load(project, "asked", 2))["asked"] == ("warn", 1)


def test_a_singular_test_of_one_source_guards_it(project):
    result = load(project, "single", 7, 8)
    assert (result.loaded, verdicts(result)) == (1, {"no_sevens": ("quarantine", 1), "across": ("skipped", 0)})


def test_dq_test_starts_dbt_only_for_what_cannot_be_frozen(project, started):
    for name in TABLES:
        query(project, f"create or replace table raw.{name} as from values (-1, '1'), (7, '1'), (7, '2') t(id, code)")
    run(project, "dbt", "test")
    gate = Gate(project)
    assert verdicts(*gate.test()) == dbt_results(project)
    assert started == ["with_columns", "run"]
    assert len(verdicts(*gate.test(exclude="source:s.asked"))) == len(dbt_results(project)) - 3
    assert started[2:] == []
