"""The typing cases on Spark, in both ANSI modes, and the cases that only Spark has."""

import datetime as dt

import pyarrow as pa
import pytest
import typing_cases
import yaml
from projects import make_project, table, write
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from typing_cases import AWARE, FAILS, OSLO, Column, Table, aware
from warehouses import TYPES, on_spark

from python_gate import ContractError, Gate

POINT = "struct<lat:int,lon:int>"
SPARK_ONLY = {
    "binary_as_text": Column(arrives=pa.binary(), declared="varchar", cases={b"ab": "ab", b"\xff\x00": FAILS}),
    "binary_as_integer": Column(arrives=pa.binary(), declared="int", cases={b"12": "12", b"\x01": FAILS}),
    "text_as_binary": Column(declared="binary", cases={"NA": "b'NA'"}),
    "array_as_text": Column(
        arrives=pa.list_(AWARE),
        declared="varchar",
        cases={(aware("2026-11-01 05:30:00.000001"),): '["2026-11-01 05:30:00.000001Z"]'},
    ),
    "array_as_array": Column(
        arrives=pa.list_(pa.float64()), declared="array<int>", cases={(1.0,): "[1]", (1.5,): FAILS}
    ),
    "array_as_struct": Column(arrives=pa.list_(pa.int32()), declared="struct<a:int>", cases={(1,): FAILS}),
    "struct_in_order": Column(
        arrives=pa.struct({"lat": pa.int64(), "lon": pa.int32()}),
        declared=POINT,
        cases={(1, 2): "{'lat': 1, 'lon': 2}", (2**40, 2): FAILS},
    ),
    "struct_out_of_order": Column(
        arrives=pa.struct({"lon": pa.int32(), "lat": pa.int32()}), declared=POINT, cases={(2, 1): FAILS}
    ),
    "map_as_map": Column(
        arrives=pa.map_(pa.string(), pa.int32()), declared="map<string,bigint>", cases={(("a", 1),): "[('a', 1)]"}
    ),
    # DuckDB reads such text as JSON.
    "text_as_struct": Column(declared=POINT, cases={'{"lat": 1, "lon": 2}': FAILS}),
    "interval_as_bigint": Column(arrives=pa.duration("us"), declared="bigint", cases={dt.timedelta(days=1): FAILS}),
}
TABLES = typing_cases.TABLES | {"spark_only": Table(SPARK_ONLY)}
ANSI_MODES = ("true", "false")

DAY_FIRST = {"format": "%d/%m/%Y"}
COMMA = {"decimal_mark": ","}
# DuckDB would read each of these by its setting.
REFUSED = {
    "format": Column(declared="date", settings=DAY_FIRST, cases={"13/02/2026": "2026-02-13"}),
    "format_untyped": Column(settings=DAY_FIRST, cases={"13/02/2026": "2026-02-13"}),
    "format_of_integers": Column(
        arrives=pa.int64(), declared="date", settings={"format": "%Y%m%d"}, cases={20260213: "2026-02-13"}
    ),
    "comma": Column(declared="double", settings=COMMA, cases={"1,5": "1.5"}),
    "comma_untyped": Column(settings=COMMA, cases={"1,5": "1.5"}),
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with on_spark(tmp_path_factory.mktemp("lake")) as lake:
        lake.rows("create schema raw")
        yield SparkSession.getActiveSession()


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    contracts = [typing_cases.contract(f"{name}_{ansi}", TABLES[name]) for name in TABLES for ansi in ANSI_MODES]
    contracts += [typing_cases.contract(name, Table({"value": column})) for name, column in REFUSED.items()]
    in_range = {"dq.accepted_range": {"arguments": {"min_value": 9}}}
    contracts += [table("tested", {"amount": {"data_type": "double", "data_tests": ["unique", in_range]}})]
    contracts += [table("explained", {"seen": {"data_type": "timestamptz", "config": {"meta": {"dq": OSLO}}}})]
    folder = make_project(tmp_path_factory.mktemp("typing"), contracts)
    profile = yaml.safe_load((folder / "profiles.yml").read_text())
    output = {"type": "spark", "method": "session", "host": "127.0.0.1", "schema": "main"}
    profile["customer"]["outputs"]["spark"] = output
    write(folder, {"profiles.yml": profile})
    return Gate(folder, target="spark")


@pytest.fixture(params=ANSI_MODES, ids="ansi_{}".format)
def ansi(request, spark):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", request.param)
    yield request.param
    spark.conf.set("spark.sql.ansi.enabled", before)


@pytest.mark.parametrize("name", TABLES)
def test_a_value_lands_unchanged_or_its_row_fails(gate, spark, name, ansi):
    def read_table(relation):
        return spark.table(relation).toArrow()

    cases = TABLES[name]
    table_name = f"{name}_{ansi}"
    spark.sql(typing_cases.create_table(table_name, cases, TYPES["spark"]))
    arrow = typing_cases.batch(cases)
    # Without a schema, Spark would read naive times in the session's zone.
    frame = spark.createDataFrame(arrow, from_arrow_schema(arrow.schema, prefer_timestamp_ntz=True))
    outcomes = typing_cases.load(gate, table_name, cases, frame, read_table)
    assert outcomes == typing_cases.expected(cases, "spark")


@pytest.mark.parametrize("name", REFUSED)
def test_a_setting_that_spark_cannot_follow_is_refused(gate, spark, name):
    frame = spark.createDataFrame(typing_cases.batch(Table({"value": REFUSED[name]})))
    with pytest.raises(ContractError, match=r"Spark reads only plain spellings\. Parse value in the frame"):
        gate.check(f"s.{name}", frame)


def test_the_type_check_says_why_a_value_does_not_fit(gate, spark):
    spark.sql("create table raw.explained (code bigint, note varchar(3))")
    frame = spark.createDataFrame(pa.table({"code": ["007"], "note": ["abcd"], "seen": ["2026-03-29 02:30"]}))
    result = gate.check("s.explained", frame)
    assert {check.expected for check in result.checks if check.status == "fail"} == {
        "code to be a bigint without leading zeros",
        "note to be a string that also fits the table's column, a varchar(3)",
        "seen to be a timestamp that occurs once in Europe/Oslo",
    }


def test_tests_see_the_declared_type_and_not_the_stored_one(gate, spark):
    spark.sql("create table raw.tested (amount string)")
    frame = spark.createDataFrame(pa.table({"amount": ["10.5", "10.50", "8.5"]}))
    result = gate.check("s.tested", frame)
    assert sorted(check.failing_rows for check in result.checks if check.status == "fail") == [1, 2]
