"""The typing cases on DuckDB. tests/integrations/test_spark_typing.py runs the same ones on Spark."""

import duckdb
import pytest
import typing_cases
from projects import make_project, query
from typing_cases import TABLES

from python_gate import Gate


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    contracts = [typing_cases.contract(name, cases) for name, cases in TABLES.items()]
    folder = make_project(tmp_path_factory.mktemp("typing"), contracts)
    query(folder, "create schema raw")
    for name, cases in TABLES.items():
        query(folder, typing_cases.create_table(name, cases, type_names={}))
        # With an index, a column keeps its type whatever the contract says.
        query(folder, f'alter table raw."{name}" add column _batch_id varchar')
        query(folder, f'create index "of_{name}" on raw."{name}" (_batch_id)')
    return folder


@pytest.mark.parametrize("name", TABLES)
def test_a_value_lands_unchanged_or_its_row_fails(project, name):
    def read_table(relation):
        with duckdb.connect(str(project / "warehouse.duckdb")) as con:
            return con.table(relation).to_arrow_table()

    cases = TABLES[name]
    outcomes = typing_cases.load(Gate(project), name, cases, typing_cases.batch(cases), read_table)
    assert outcomes == typing_cases.expected(cases, "duckdb")
