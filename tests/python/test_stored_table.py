"""A stored table's own definition is part of the verdict. Real dbt, and the table itself, are the judges."""

import pytest
from projects import dbt_results, make_project, named, query, run, table, verdicts

from python_gate import DataQualityError, Gate

DEFINED = """
    create type mood as enum ('sad', 'ok', 'glad');
    create sequence serial start 1000 increment 5;
    create table raw.defined (
        id integer default nextval('serial'),
        "the code" varchar collate nocase,
        state varchar default 'new',
        amount integer,
        twice integer generated always as (amount * 2),
        mood mood,
        feeling mood
    )
"""
# By table: its definition, rows that it takes, and rows that it refuses.
CONSTRAINED = {
    "required": ("create table raw.required (id int, n int not null)", {"id": 1, "n": 1}, {"id": 2, "n": None}),
    "absent": ("create table raw.absent (id int, n int not null)", {"id": 1, "n": 1}, {"id": 2}),
    "checked": ("create table raw.checked (id int check (id > 0))", {"id": None}, {"id": 0}),
    "keyed": ("create table raw.keyed (id int primary key, n int)", {"id": 1, "n": 1}, {"id": 1, "n": 2}),
    "indexed": (
        "create table raw.indexed (a varchar, b int); create unique index once on raw.indexed (lower(a), (b + 1))",
        {"a": "x,y", "b": 1},
        {"a": "X,y", "b": 1},
    ),
    "child": (
        "create table raw.ids (id int primary key); insert into raw.ids values (1);"
        "create table raw.child (id int references raw.ids (id))",
        {"id": 1},
        {"id": 2},
    ),
    "computed": ("create table raw.computed (id int, n int as (id + 1))", {"id": 1}, {"id": 2, "n": 3}),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    tests = [
        named("numbered", "not_null", column_name="id"),
        named("numbered_once", "unique", column_name="id"),
        named("low", "dq.expression", expression="id < 1005"),
        named("coded_once", "unique", column_name='"the code"'),
        named("coded", "accepted_values", column_name='"the code"', values=["A"]),
        named("stated", "accepted_values", column_name="state", values=["old"]),
        named("small", "dq.expression", expression="twice < 4"),
        named("cheerful", "dq.expression", expression="mood > 'sad'::varchar::enum ('sad', 'ok', 'glad')"),
        named("ordered", "dq.expression", expression="feeling >= mood"),
    ]
    warning = [{test: spec | {"config": {"severity": "warn"}} for test, spec in each.items()} for each in tests]
    tables = [
        table("defined", {"mood": "varchar", "feeling": "mood"}, data_tests=warning),
        table("ids", dq={"load": "replace"}),
        table("viewed"),
        *map(table, CONSTRAINED),
    ]
    folder = make_project(tmp_path_factory.mktemp("stored"), tables)
    definitions = [definition for definition, _, _ in CONSTRAINED.values()]
    query(folder, ";".join(["create schema raw", DEFINED, *definitions, "create view raw.viewed as select 1 as id"]))
    return folder


def test_collations_defaults_generated_columns_and_enums_count(project):
    rows = [
        {"the code": "a", "amount": 1, "mood": "ok", "feeling": "glad"},
        {"the code": "A", "amount": 2, "mood": "glad", "feeling": "ok"},
    ]
    checked = Gate(project).check("s.defined", rows)
    loaded = Gate(project).load("s.defined", rows)
    run(project, "dbt", "test")
    assert verdicts(checked) == verdicts(loaded) == dbt_results(project)
    warned = {name for name, (status, _) in dbt_results(project).items() if status == "warn"}
    assert warned == {"low", "coded_once", "stated", "small", "ordered"}


def assert_both_refuse(gate, name, row):
    checked = gate.check(name, [row])
    with pytest.raises(DataQualityError) as raised:
        gate.load(name, [row])
    assert checked.status == "blocked"
    assert checked.checks[0].examples
    assert checked.checks[0].summary == raised.value.result.checks[0].summary


@pytest.mark.parametrize("name", CONSTRAINED)
def test_check_foresees_what_the_table_refuses(project, name):
    gate = Gate(project)
    _, good, bad = CONSTRAINED[name]
    assert gate.check(name, [good]).lands
    gate.load(name, [good])
    assert_both_refuse(gate, name, bad)


def test_check_foresees_that_a_view_or_a_parent_in_use_is_not_written(project):
    gate = Gate(project)
    assert_both_refuse(gate, "viewed", {"id": 1})
    query(project, "insert into raw.child (id) values (1)")
    assert_both_refuse(gate, "ids", {"id": 5})
