"""The gate on real Spark DataFrames."""

import csv
import datetime as dt
import io
import json
import logging.handlers
import os
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest
import yaml
from projects import ROOT, make_project, table, write
from test_cases import data_of
from warehouses import on_spark

from python_gate import ContractError, DataQualityError, Gate
from python_gate.cli import main

CASES = {
    name: case
    for file in ("checks", "main_job")
    for name, case in yaml.safe_load((ROOT / f"tests/python/cases/{file}.yml").read_text()).items()
    if "macro" not in case
}
CASES["awkward_names"]["columns"]["aisle"]["data_tests"] = [{"accepted_values": {"values": ["Men\\'s", "Garden"]}}]
KEEP = {"row_failures": "quarantine", "max_quarantine_rate": 1}
ITEMS = {
    "id": {"data_type": "bigint", "data_tests": ["unique"]},
    "note": {"data_type": "varchar", "data_tests": ["not_null"]},
}


STAGING = {
    "macros/own.sql": """{% test is_rare(model, column_name) %}
        select {{ column_name }} from {{ model }} group by 1 having count(*) > 1
    {% endtest %}""",
    "models/stg_lent.sql": "select `id` as item_id, nullif(note, '-') as note from {{ source('s', 'lent') }}",
    "models/staging.yml": {"models": [{"name": "stg_lent", "columns": [{"name": "note", "data_tests": ["not_null"]}]}]},
}


def row_tests(copies):
    tests = [
        "unique",
        {"dq.accepted_range": {"arguments": {"min_value": 1}}},
        {"relationships": {"arguments": {"to": "source('other', 'parents')", "field": "id"}}},
    ]
    return {f"c{number}": {"data_type": "bigint", "data_tests": tests} for number in range(copies)}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    keys = ("columns", "dq", "data_tests", "config")
    tables = [table(name, **{key: case[key] for key in keys if key in case}) for name, case in CASES.items()]
    tables += [table(name, ITEMS, KEEP) for name in ("retried", "frozen", "clustered", "upgraded")]
    tables += [table("edited", ITEMS, {**KEEP, "null_values": ["placeholder"]})]
    tables += [table("merged", ITEMS, {"load": "merge", "key": "id"}), table("filed", ITEMS, {"quarantine_uri": "x"})]
    tables += [table("few", row_tests(1), KEEP), table("many", row_tests(5), KEEP), table("odd", {"id": "hugeint"})]
    tables += [table("lent", {"id": {"data_type": "bigint", "data_tests": ["is_rare"]}, "note": "varchar"}, KEEP)]
    other = {"sources": [{"name": "other", "tables": [{"name": "parents"}, {"name": "absent"}]}]}
    folder = make_project(tmp_path_factory.mktemp("spark"), tables, {"models/other.yml": other, **STAGING})
    profile = yaml.safe_load((folder / "profiles.yml").read_text())
    profile["customer"]["outputs"]["spark"] = {
        "type": "spark",
        "method": "session",
        "host": "127.0.0.1",
        "schema": "main",
    }
    write(folder, {"profiles.yml": profile})
    return folder


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    with on_spark(tmp_path_factory.mktemp("lake")) as lake:
        lake.rows("create schema other")
        lake.rows("create table other.parents as select id from range(1, 4)")
        yield SparkSession.getActiveSession()


@pytest.fixture
def gate(project, spark):
    return Gate(project, target="spark")


def frame_of(spark, step, folder):
    if "csv" in step:
        header, *rows = csv.reader(io.StringIO(step["csv"]))
        columns = [pa.array([row[i] or None for row in rows], pa.string()) for i in range(len(header))]
        return spark.createDataFrame(pa.table(columns, header))
    arrow = pa.Table.from_pandas(pd.DataFrame(data_of(step, folder)))
    return spark.createDataFrame(
        arrow.cast(pa.schema((f.name, "string" if f.type == pa.null() else f.type) for f in arrow.schema))
    )


def size(spark, name):
    return spark.table(name).count() if spark.catalog.tableExists(name) else 0


@pytest.mark.parametrize("name", CASES)
def test_case(gate, spark, name, tmp_path):
    stored = rejected = 0
    for step in CASES[name]["steps"]:
        frame, as_of = frame_of(spark, step, tmp_path), step.get("as_of") and dt.datetime.fromisoformat(step["as_of"])
        if "raises" in step:
            with pytest.raises(ContractError, match=step["says"][0]):
                gate.load(f"s.{name}", frame)
            continue
        try:
            result = gate.load(f"s.{name}", frame, as_of=as_of)
        except DataQualityError as error:
            result = error.result
        assert {key: getattr(result, key) for key in step.get("expect", {})} == step.get("expect", {}), result
        for field in ("failing_rows", "failures"):
            for test, count in step.get(field, {}).items():
                assert sum(getattr(check, field) for check in result.checks if check.test == test) == count, result
        for test, status in step.get("statuses", {}).items():
            assert status in {check.status for check in result.checks if check.test == test}, result
        assert all(word in str(result) for word in step.get("says", [])), result
        assert not any(word in repr(result) for word in step.get("hides", []))
        stored, rejected = stored + result.loaded, rejected + result.quarantined
    assert size(spark, f"raw.{name}") == stored
    assert "raises" in step or len(gate.quarantined(f"s.{name}")) == rejected


def test_an_error_that_the_gate_handles_is_not_logged(spark):
    from pyspark.logger import PySparkLogger

    from python_gate.destinations.spark.db import SparkDb

    logger, seen = PySparkLogger.getLogger("SQLQueryContextLogger"), logging.handlers.BufferingHandler(9)
    logger.addHandler(seen)
    assert SparkDb(spark).columns("raw.absent") == {}
    assert not seen.buffer
    with pytest.raises(Exception, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark.sql("select * from raw.absent")
    logger.removeHandler(seen)
    assert seen.buffer


def test_a_retry_doubles_nothing_wherever_the_first_try_died(gate, spark, monkeypatch):
    from python_gate.store import table
    from python_gate.store.history import History

    notes = ["it's ${x} \\", None, None, "b"]
    frame = spark.createDataFrame(pa.table({"id": [1, None, None, None], "note": notes}))
    for step in ((table, "write"), (History, "record")):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(*step, lambda *args, **kwargs: 1 / 0)
            gate.load("s.retried", frame)
    assert [gate.load("s.retried", frame.repartition(2)).status for _ in range(2)] == ["quarantined", "already_loaded"]
    assert sorted(row.note for row in spark.table("raw.retried").collect()) == ["b", notes[0]]
    assert len(gate.quarantined("s.retried")) == 2
    recorded = spark.sql("select status, loaded from dq.runs where table_name = 's.retried' order by recorded_at")
    assert [*map(tuple, recorded.collect())] == [("quarantined", 2), ("already_loaded", 0)]


def test_the_rows_that_are_checked_are_the_rows_that_are_written(gate, spark):
    shifting = spark.range(400).selectExpr("id", "if(reflect('java.lang.Math', 'random') < '0.5', null, 'x') as note")
    result = gate.load("s.frozen", shifting)
    stored = {row.id: row.note for row in spark.table("raw.frozen").collect()}
    assert (len(stored), set(stored.values())) == (result.loaded, {"x"})
    assert sorted([*stored, *gate.quarantined("s.frozen")["id"]]) == [*range(400)]


def test_more_row_tests_make_no_more_passes(gate, spark, monkeypatch):
    def passes(name, copies):
        """Scans of the checkpointed batch in the plans that run. Only it lacks the gate's flags."""
        frame, plans = spark.range(9).selectExpr(*(f"id % 8 as c{n}" for n in range(copies))), []
        with monkeypatch.context() as patch:
            for action in ("collect", "localCheckpoint"):
                original = getattr(type(frame), action)

                def spy(self, *args, original=original, **kwargs):
                    plans.append(self._jdf.queryExecution().executedPlan().toString())
                    return original(self, *args, **kwargs)

                patch.setattr(type(frame), action, spy)
            assert gate.check(name, frame).quarantined == 6
        scans = [line for plan in plans for line in plan.splitlines() if "Scan ExistingRDD[_dq_raw_0" in line]
        return len(scans)

    assert passes("s.few", 1) == passes("s.many", 5) == 1


def test_compiled_and_inherited_tests_and_the_commands_that_read_the_history(gate, project, spark, tmp_path, capsys):
    result = gate.load("s.lent", spark.createDataFrame([(1, "a"), (2, "-"), (3, "b"), (3, "c")], ["id", "note"]))
    assert result.loaded == 1
    options = ["--project-dir", str(project), "--target", "spark"]
    for words in (["quarantine", "list"], ["status"], ["digest", "--dry-run", "--backlog", "0"]):
        main([*words, *options])
        assert "s.lent" in capsys.readouterr().out
    assert main(["report", "-o", str(tmp_path / "report.html"), *options]) == 0
    assert main(["quarantine", "export", "s.lent", str(tmp_path / "fix.csv"), *options]) == 0
    reasons = sorted(pd.read_csv(tmp_path / "fix.csv")["reject_reason"])
    assert reasons == ["is_rare(id)", "is_rare(id)", "not_null(note) via stg_lent"]


def test_what_spark_cannot_do_is_refused_by_name(gate, project, spark):
    frame = spark.createDataFrame(pa.table({"id": [1], "note": ["a"]}))
    assert gate.check("s.merged", frame).status == "passed"
    refusals = {
        "refuses `load: merge`": lambda: gate.load("s.merged", frame),
        "Remove `quarantine_uri`": lambda: gate.load("s.filed", frame),
        "whole batch to the driver": lambda: gate.check("s.frozen", frame, extra=[len]),
        "must be a Spark DataFrame": lambda: gate.check("s.frozen", [{"id": 1}]),
        "foreachBatch": lambda: gate.check("s.frozen", spark.readStream.format("rate").load()),
        "Spark has no type": lambda: gate.check("s.odd", frame),
        "can't change rejected rows": lambda: gate.quarantine.discard("s.frozen", "no use"),
        "needs a Spark target": lambda: Gate(project).check("s.frozen", frame),
    }
    for words, call in refusals.items():
        with pytest.raises(ContractError, match=words):
            call()


CLUSTER = """
import json, os, sys, time
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
from pyspark.sql import SparkSession
from python_gate import Gate
spark = SparkSession.builder.config(map={
    "spark.master": "local-cluster[2,1,1024]", "spark.executor.memory": "600m", "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.sql.shuffle.partitions": "2",
    "spark.scheduler.minRegisteredResourcesRatio": "1", "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
    "spark.cores.max": "2", "spark.driver.maxResultSize": "1m", "spark.sql.autoBroadcastJoinThreshold": "-1",
}).getOrCreate()
process = "reflect('java.lang.System', 'getProperty', 'user.dir')"
note = f"if(id % 1000 = 50, null, {process}) as note"
frame = spark.range(200_000, numPartitions=8).selectExpr("id % 199990 as id", note)
result = Gate(sys.argv[1], target="spark").load("s.clustered", frame)
stored = spark.sql("select count(*), count(distinct note) from raw.clustered").first()
print(json.dumps([result.loaded, result.quarantined, *stored]))
"""


def test_two_executor_processes(project, tmp_path):
    """Each executor has a folder of its own, which the rows carry. The driver accepts no result over 1 MB."""
    done = subprocess.run(
        [sys.executable, "-c", CLUSTER, project], cwd=tmp_path, capture_output=True, text=True, timeout=500
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout.splitlines()[-1]) == [199_780, 220, 199_780, 2]


def test_a_repeat_is_known_whatever_the_contract_says_now(gate, project, spark):
    frame = spark.createDataFrame(pa.table({"id": ["1", "-"], "note": ["a", "b"]}))
    assert gate.load("s.edited", frame).quarantined == 1
    contracts = (project / "models/sources.yml").read_text()
    try:
        write(project, {"models/sources.yml": contracts.replace("- placeholder", "- '-'")})
        result = gate.load("s.edited", frame.select("note", "id"))
    finally:
        write(project, {"models/sources.yml": contracts})
    assert (result.status, result.replayable) == ("already_loaded", 1)
    spark.sql("insert overwrite raw.edited select 5, 'other', 'other', null")
    assert gate.load("s.edited", frame).loaded == 1
    assert (size(spark, "raw.edited"), len(gate.quarantined("s.edited"))) == (2, 1)


UPGRADE = """
import json, os, sys
from pathlib import Path
from warehouses import on_spark
from pyspark.sql import SparkSession

def gate_of(checkout):
    for name in [name for name in sys.modules if name.startswith("python_gate")]:
        del sys.modules[name]
    sys.path.insert(0, checkout)
    os.environ["PYTHONPATH"] = checkout
    import python_gate
    assert python_gate.__file__.startswith(checkout)
    return python_gate.Gate(sys.argv[1], target="spark")

with on_spark(Path("lake").resolve()) as lake:
    frame = SparkSession.getActiveSession().sql("select * from values ('1', 'a'), ('x', 'b') t(id, note)")
    seen = []
    for checkout in sys.argv[2:]:
        gate = gate_of(checkout)
        status = gate.load("s.upgraded", frame).status
        [(version,)] = lake.rows("select max(version) from dq.format")
        seen.append([status, len(gate.quarantined("s.upgraded")), version])
    print(json.dumps(seen))
"""


def test_a_history_that_the_first_release_wrote(project, tmp_path):
    release = subprocess.run(["git", "archive", "97c9657", "python_gate", "macros"], cwd=ROOT, capture_output=True)
    assert release.returncode == 0, "This test needs the repository's history: run `git fetch --unshallow`."
    (old := tmp_path / "old").mkdir()
    subprocess.run(["tar", "-x"], cwd=old, input=release.stdout, check=True)
    command = [sys.executable, "-c", UPGRADE, project, old, ROOT]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests/integrations")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout.splitlines()[-1]) == [["quarantined", 1, 1], ["already_loaded", 1, 2]]
