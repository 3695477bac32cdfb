"""`load_all` and `check_all`: each table sees the others as they will be, and all land or none does."""

import pytest
from projects import empty_warehouse, make_project, query, table

from python_gate import ContractError, DataQualityError, Gate


def refers_to(target, field="id"):
    return {"relationships": {"arguments": {"to": target, "field": field}}}


KEEP = {"row_failures": "quarantine", "max_quarantine_rate": 1}
STAGING = {
    "models/stg_parents.sql": "select id as parent_id, _loaded_at from {{ source('s', 'parents') }}",
    "models/stg_pets.sql": "select owner as parent_id from {{ source('s', 'pets') }}",
    "models/staging.yml": {
        "models": [
            {
                "name": "stg_pets",
                "columns": [{"name": "parent_id", "data_tests": [refers_to("ref('stg_parents')", "parent_id")]}],
            }
        ]
    },
    "macros/own.sql": """{% test only_dbt_runs(model) %}
        {% do run_query('select 1') %}
        select * from {{ model }} where id not in (select id from {{ source('s', 'parents') }})
    {% endtest %}""",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    tables = [
        table("parents", {"id": "integer"}),
        table("children", {"id": {"data_type": "int", "data_tests": [refers_to("source('s', 'parents')")]}}),
        table("pets", {"owner": "integer"}, {"min_rows": 0}),
        table("shelves", {"id": "integer"}, {"load": "replace"}),
        table("books", {"id": {"data_type": "int", "data_tests": [refers_to("source('s', 'shelves')")]}}),
        table("wards", {"id": "integer"}, data_tests=["only_dbt_runs"]),
        table("orders", {"id": {"data_type": "int", "data_tests": [refers_to("source('s', 'lines')")]}}, KEEP),
        table("lines", {"id": {"data_type": "int", "data_tests": [refers_to("source('s', 'orders')")]}}, KEEP),
    ]
    return make_project(tmp_path_factory.mktemp("together"), tables, STAGING, package=False)


@pytest.fixture
def gate(made):
    empty_warehouse(made)
    return Gate(made)


def ids(*values, name="id"):
    return [{name: each} for each in values]


def test_a_child_sees_its_parent_as_it_will_be(made, gate):
    for call in (gate.check_all, gate.load_all):
        results = call({"s.children": ids(1), "parents": ids(1, 2)})
        assert [(name, each.loaded) for name, each in results.items()] == [("parents", 2), ("s.children", 1)]
    assert query(made, "select count(*), count(distinct run_id) from dq.runs") == [(2, 1)]


def test_a_blocked_child_keeps_its_parent_out(made, gate):
    with pytest.raises(DataQualityError, match="FAIL relationships") as raised:
        gate.load_all({"s.parents": ids(1), "s.children": ids(9)})
    assert "s.children was blocked" in str(raised.value.results["s.parents"])
    assert query(made, "from information_schema.tables where table_schema = 'raw'") == []


def test_a_table_that_refuses_its_rows_rolls_the_other_back(made, gate):
    query(made, "create schema raw; create table raw.children (id integer primary key)")
    with pytest.raises(DataQualityError):
        gate.load_all({"s.parents": ids(1), "s.children": ids(1, 1)})
    assert query(made, "select table_name from information_schema.tables where table_schema = 'raw'") == [("children",)]
    assert query(made, "select status from dq.runs") == [("blocked",), ("blocked",)]


def test_an_inherited_test_of_another_table_has_its_own_severity(gate):
    gate.load("s.parents", ids(1))
    assert gate.check("s.pets", ids(9, name="owner")).status == "warned"
    assert gate.check_all({"s.pets": ids(2, name="owner"), "s.parents": ids(2)})["s.pets"].status == "passed"
    for parents in (ids(2), ids(1)):  # new, and a repeat
        assert gate.check_all({"s.pets": ids(9, name="owner"), "s.parents": parents})["s.pets"].status == "blocked"


def test_real_dbt_sees_the_parent_as_it_will_be(gate):
    assert gate.check_all({"s.wards": ids(1), "s.parents": ids(1)})["s.wards"].status == "passed"


def test_tables_that_read_each_other(made, gate):
    results = gate.load_all({"s.orders": ids(1, 2, 3), "s.lines": ids(2, 3, 4)})
    assert [(each.loaded, each.quarantined) for each in results.values()] == [(2, 1), (2, 1)]
    assert query(made, "select id from raw.orders order by 1") == query(made, "select id from raw.lines order by 1")


def test_a_table_that_is_named_twice(gate):
    with pytest.raises(ContractError, match="named twice"):
        gate.load_all({"s.parents": ids(1), "parents": ids(2)})


def test_a_parent_may_not_leave_a_stored_child_behind(made, gate):
    gate.load_all({"s.shelves": ids(1, 2), "s.books": ids(1)})
    query(made, "insert into raw.books (id) values (9)")  # an old fault
    with pytest.raises(DataQualityError, match="1 stored row that passed would fail"):
        gate.load_all({"s.shelves": ids(2, 3), "s.books": ids(2)})
    assert gate.load_all({"s.shelves": ids(1, 3), "s.books": ids(3)})["s.books"].status == "passed"


def test_an_empty_poll_lacks_no_column_that_a_staging_model_needs(gate):
    gate.load_all({"s.parents": ids(1), "s.pets": ids(1, name="owner")})
    assert gate.load("s.pets", []).status == "passed"
