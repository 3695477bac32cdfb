"""What commit 97c9657 stored still opens, whole. format_1/write.py says how it was made."""

import datetime as dt
import gzip
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from projects import make_project, query, run, write

from python_gate import DataQualityError, Gate
from python_gate.cli import main
from python_gate.project import macros
from python_gate.store import history

KEPT = Path(__file__).with_name("format_1")
MONDAY = dt.datetime(2026, 3, 2, 8, tzinfo=dt.timezone.utc)
TABLES = ("runs", "check_results", "rejected_rows")


def restore(folder):
    (folder / "warehouse.duckdb").write_bytes(gzip.decompress((KEPT / "warehouse.duckdb.gz").read_bytes()))
    assert version(folder) == [(1,)]
    return folder


def version(folder):
    return query(folder, "from dq.format")


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    return shutil.copytree(KEPT / "project", tmp_path_factory.mktemp("format_1") / "project")


@pytest.fixture
def project(copied):
    return restore(copied)


def test_the_gate_and_the_package_agree_on_the_version():
    assert macros.call("history_version") == history.VERSION


def test_reading_changes_nothing(project, capsys):
    before = (project / "warehouse.duckdb").read_bytes()
    gate = Gate(project)
    assert len(gate.quarantined("s.appended")) == 15
    assert gate.check("s.merged", project / "monday.csv", batch_id="mon").status == "already_loaded"
    main(["status", "--project-dir", str(project)])
    assert "s.appended" in capsys.readouterr().out
    assert (project / "warehouse.duckdb").read_bytes() == before


def test_the_first_write_migrates_and_keeps_every_row(project, tmp_path):
    before = {name: query(project, f"from dq.{name}") for name in TABLES}
    Gate(project).load("s.appended", [{"id": 99, "parent": 0, "amount": 1}])
    assert version(project) == [(2,)]
    for name, rows in before.items():
        assert [row[: len(rows[0])] for row in query(project, f"from dq.{name}")][: len(rows)] == rows
    query(tmp_path, ";".join(macros.call("history_ddl", "dq")))
    for name in (*TABLES, "health_by_table"):
        assert query(project, f"describe dq.{name}") == query(tmp_path, f"describe dq.{name}")


@pytest.mark.parametrize("day", [0, 4])
def test_its_batches_are_still_repeats(project, day):
    gate = Gate(project)
    file = project / f"day{day}.csv"
    assert gate.load("s.appended", file, as_of=MONDAY + dt.timedelta(days=day, hours=1)).status == "already_loaded"
    query(project, f"delete from raw.appended where id = {day}1")
    with pytest.raises(DataQualityError, match="an old file"):
        gate.load("s.appended", file)


def test_a_recent_batch_is_a_repeat_under_another_contract(project, tmp_path):
    edited = shutil.copytree(project, tmp_path / "edited", ignore=shutil.ignore_patterns(".dq"))
    contract = (edited / "models/sources.yml").read_text()
    write(edited, {"models/sources.yml": contract.replace("row_failures:", "null_values: ['-'], row_failures:")})
    gate = Gate(edited)
    friday = MONDAY + dt.timedelta(days=4)
    result = gate.load("s.appended", edited / "day4.csv", as_of=friday)
    assert (result.status, result.replayable) == ("already_loaded", 1)
    write(edited, {"mended.csv": (edited / "day4.csv").read_text().replace("42;1", "42;0")})
    assert gate.load("s.appended", edited / "mended.csv", as_of=friday).loaded == 3


def test_a_late_retry_and_a_replay_know_what_came_since(project):
    gate = Gate(project)
    assert gate.load("s.merged", project / "monday.csv", batch_id="mon").status == "already_loaded"
    query(project, "insert into raw.parents values (1)")
    for table, kept in [("merged", [(5, 10)]), ("snapshot", [])]:
        gate.quarantine.replay(f"s.{table}")
        assert query(project, f"select id, amount from raw.{table} order by 1") == [
            *((n, 20) for n in range(1, 5)),
            *kept,
        ]
        assert gate.quarantined(f"s.{table}").empty


@pytest.mark.parametrize("export", [None, "export.csv", "export.xlsx", "export.parquet"])
def test_its_open_rows_and_its_exports_still_replay(project, export):
    query(project, "insert into raw.parents values (1)")
    assert Gate(project).quarantine.replay("s.appended", export and KEPT / export).loaded == 5
    assert query(project, "select distinct amount from raw.appended where parent = 1") == [(Decimal(1500),)]


def test_dbt_records_in_it_as_it_is(tmp_path):
    make_project(tmp_path, files={"models/one.sql": "select 1 as n"}, **{"on-run-end": "{{ dq.record(results) }}"})
    restore(tmp_path)
    assert run(tmp_path, "dbt", "build").returncode == 0
    assert query(tmp_path, "select table_name from dq.runs where layer = 'warehouse'") == [("one",)]
    assert version(tmp_path) == [(1,)]
