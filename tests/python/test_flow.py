"""The flow takes a list of jobs: parents first, and all in one transaction."""

import pytest
from projects import make_project, query, table

from python_gate import DataQualityError, Gate, destinations
from python_gate.gate import flow
from python_gate.job import Call, Job

CHILD = {"relationships": {"arguments": {"to": "source('s', 'parents')", "field": "id"}}}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    tables = [
        table("parents", {"id": "integer"}),
        table("children", {"id": {"data_type": "int", "data_tests": [CHILD]}}),
    ]
    return make_project(tmp_path_factory.mktemp("flow"), tables, package=False)


@pytest.fixture
def run(made):
    (made / "warehouse.duckdb").unlink(missing_ok=True)
    project = Gate(made).project

    def run(command, **ids):
        jobs = [Job(project.source(name), [{"id": each} for each in own]) for name, own in ids.items()]
        return flow.run(destinations.local(project.target), project, jobs, Call.new(command))

    return run


def test_a_child_sees_its_parent_as_it_will_be(made, run):
    for command in ("check", "load"):
        results = run(command, children=[1], parents=[1, 2])
        assert [(each.table, each.loaded) for each in results] == [("s.parents", 2), ("s.children", 1)]
    assert query(made, "select count(*), count(distinct run_id) from dq.runs") == [(2, 1)]


def test_a_blocked_child_keeps_its_parent_out(made, run):
    with pytest.raises(DataQualityError, match=r"s\.children was blocked"):
        run("load", parents=[1], children=[9])
    assert query(made, "from information_schema.tables where table_schema = 'raw'") == []


def test_a_table_that_refuses_its_rows_rolls_the_other_back(made, run):
    query(made, "create schema raw; create table raw.children (id integer primary key)")
    with pytest.raises(DataQualityError):
        run("load", parents=[1], children=[1, 1])
    assert query(made, "select table_name from information_schema.tables where table_schema = 'raw'") == [("children",)]
    assert query(made, "select status from dq.runs") == [("blocked",), ("blocked",)]
