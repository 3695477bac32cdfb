"""What is particular to DuckLake. The tests in tests/python run on it too: see `servers.py`."""

import pytest
import servers
from projects import dbt_results, make_project, query, run, table, verdicts, write

from python_gate import ContractError, Gate, WarehouseError

TABLES = [table("orders", {"id": {"data_type": "integer", "data_tests": ["unique"]}})]


def project_with(folder, output, tables=TABLES):
    make_project(folder, tables, package=False, on="duckdb")
    output = {"type": "duckdb", "config_options": {"extension_directory": servers.extension_directory()}} | output
    write(folder, {"profiles.yml": {"customer": {"target": "dev", "outputs": {"dev": output}}}})
    return folder


def test_relative_paths_start_at_the_project(tmp_path, monkeypatch):
    lake = {"path": "ducklake:sqlite:catalog.sqlite", "alias": "lake", "options": {"data_path": "files"}}
    folder = project_with(tmp_path / "project", {"database": "lake", "attach": [lake]})
    monkeypatch.chdir(tmp_path)
    gate = Gate(folder)
    assert gate.check("s.orders", [{"id": 1}]).status == "passed" and not (folder / "catalog.sqlite").exists()
    gate.load("s.orders", [{"id": number} for number in range(500)])
    assert {path.relative_to(tmp_path).parts[:2] for path in tmp_path.rglob("*.parquet")} == {("project", "files")}
    assert run(folder, "dbt", "test").returncode == 0
    assert [result.status for result in gate.test()] == ["passed"]


def test_as_in_dbt_a_name_without_a_database_is_not_the_attached_lakes(tmp_path):
    files = {"tests/bare.sql": "select * from {{ source('s', 'orders') }} where id not in (select id from raw.known)"}
    make_project(tmp_path, [table("orders")], files, package=False, on="ducklake-sqlite")
    query(tmp_path, "create schema raw; create table raw.orders as select 1 as id")
    query(tmp_path, "create table raw.known as from raw.orders")
    run(tmp_path, "dbt", "test")
    [result] = Gate(tmp_path).test()
    assert verdicts(result)["bare"][0] == dbt_results(tmp_path)["bare"][0] == "error"


def test_a_lake_as_the_profiles_path(tmp_path):
    folder = project_with(tmp_path, {"path": f"ducklake:sqlite:{tmp_path}/lake.sqlite"})
    lake = {"path": "ducklake:sqlite:lake.sqlite", "options": {"data_path": f"{tmp_path}/files/"}}
    servers.connect({"type": "duckdb", "attach": [lake]}, folder).close()  # this form can't say where the files go
    gate = Gate(folder)
    first = gate.load("s.orders", [{"id": 1}])
    assert gate.check("s.orders", [{"id": 1}, {"id": 2}]).status == "blocked"
    assert gate.check("s.orders", [{"id": 5, "rowid": 1}]).status == "blocked"
    assert gate.undo("s.orders", first.batch_id, "a test").removed == 1


def test_a_column_that_changes_its_type_keeps_every_value(tmp_path):
    gate = Gate(make_project(tmp_path, [table("rates", dq={"load": "merge", "key": "id"})], on="ducklake-sqlite"))
    gate.load("s.rates", [{"rate": number, "fee": 1, "id": number} for number in range(1000)])  # in a file
    gate.load("s.rates", [{"rate": 7, "fee": 1, "id": 1000}])  # in the catalog
    wider = gate.load("s.rates", [{"rate": 0.5, "fee": 1, "id": 1}, {"rate": 0.25, "fee": 1.5, "id": 1001}])
    totals = "select count(fee), sum(rate) from raw.rates"
    assert query(tmp_path, totals) == [(1002, sum(range(1000)) + 6.75)]
    gate.undo("s.rates", wider.batch_id, "a test")
    assert query(tmp_path, totals) == [(1001, sum(range(1000)) + 7)]


@pytest.mark.parametrize("kind", ["ducklake-sqlite", "ducklake-postgres"])
def test_no_load_lands_between_the_verdict_and_the_commit_of_another(kind, tmp_path):
    gate = Gate(make_project(tmp_path, TABLES, {"same_key.csv": "id\n2\n"}, package=False, on=kind))
    gate.load("s.orders", [{"id": 1}])
    rivals = []

    def meanwhile(frame):
        rivals.append(run(tmp_path, "dq", "load", "s.orders", "same_key.csv", env={"DQ_LOCK_TIMEOUT": "0.5"}))
        return frame["id"] < 0

    gate.load("s.orders", [{"id": 2}], extra=[meanwhile])
    assert [(rival.returncode, "has held the DuckLake" in rival.stderr) for rival in rivals] == [(3, True)]
    assert query(tmp_path, "select id from raw.orders order by id") == [(1,), (2,)]


def test_the_catalogs_password_comes_from_a_secret_and_stays_there(tmp_path, monkeypatch):
    login = servers.postgres().login
    servers.postgres().rows("create database with_secret")
    monkeypatch.setenv("PASSWORD", login["password"])
    secret = {"type": "postgres", **login, "password": "{{ env_var('PASSWORD') }}", "database": "with_secret"}
    lake = {
        "path": "ducklake:postgres:",
        "alias": "lake",
        "options": {"data_path": f"{tmp_path}/files", "meta_secret": "pg"},
    }
    output = {"database": "lake", "attach": [lake], "secrets": [secret | {"name": "pg"}], "extensions": ["postgres"]}
    gate = Gate(project_with(tmp_path, output))
    assert gate.load("s.orders", [{"id": 1}]).loaded == 1
    servers.postgres().rows("drop database with_secret with (force)")
    with pytest.raises(WarehouseError) as raised:
        gate.load("s.orders", [{"id": 2}])
    assert login["password"] not in str(raised.value)
    assert [
        path for path in tmp_path.rglob("*") if path.is_file() and login["password"].encode() in path.read_bytes()
    ] == []


def test_an_extension_that_is_missing_is_named(tmp_path):
    nowhere = {"extension_directory": str(tmp_path / "none"), "custom_extension_repository": str(tmp_path / "empty")}
    folder = project_with(tmp_path, {"path": "ducklake:sqlite:lake.sqlite", "config_options": nowhere})
    with pytest.raises(ContractError, match="needs DuckDB's extension ducklake"):
        Gate(folder).load("s.orders", [{"id": 1}])
