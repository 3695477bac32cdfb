"""How a value is typed, as cases that every destination must meet. DuckDB is the reference.

A `Column` says how its values arrive and what they must fit. Each value is one case, and its outcome is the text of
what lands, None for a null, or FAILS. Times are shown in UTC. `Differs` marks each place where Spark departs.
"""

import datetime as dt
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pyarrow as pa
from projects import table

from python_gate import DataQualityError

FAILS = "<the row fails `type`>"
BLOCKS = "<the batch is blocked by `type`>"


@dataclass(frozen=True)
class Differs:
    duckdb: str | None
    spark: str | None
    why: str


@dataclass(frozen=True)
class Column:
    cases: dict  # maps an arriving value to its outcome
    arrives: pa.DataType = field(default_factory=pa.string)
    declared: str | None = None  # the contract's `data_type`
    stored: str | None = None  # the type that the table already has, as DuckDB names it
    settings: dict = field(default_factory=dict)  # the column's `meta.dq`


@dataclass(frozen=True)
class Table:
    """Columns that share one load. Each case has a row to itself, in which the other columns are null."""

    columns: dict[str, Column]
    settings: dict = field(default_factory=dict)  # the table's `meta.dq`


def naive(text):
    return dt.datetime.fromisoformat(text)


def aware(text):
    return naive(text).replace(tzinfo=dt.timezone.utc)


NAIVE = pa.timestamp("us")
AWARE = pa.timestamp("us", "UTC")
OSLO = {"timezone": "Europe/Oslo"}
NAN = float("nan")
INF = float("inf")
MARCH_1 = dt.date(2026, 3, 1)
MIDNIGHT = "2026-03-01 00:00:00"
TEN = "2026-03-01 10:00:00"
# The clocks of the tests' Spark session skip this time, and that must not matter.
SESSION_GAP = "2026-03-08 02:30:00"

ONLY_PLAIN = "Spark reads only the plain spelling, and doesn't survey a column for another."
LAST_DIGITS = "Java doesn't print a double's exact digits, so Spark can't check the 16th and later ones."
HALFWAY = "The float is all but halfway between two spellings, and Java and DuckDB choose differently."
ONLY_A_STRING = "On Spark, this type is a string."

INTEGERS = {
    "text_as_integer": Column(
        declared="integer",
        cases={
            "4": "4",
            "4.0": "4",
            "+7": "7",
            "007": "7",
            "-0": "0",
            "1e3": "1000",
            "1.5e1": "15",
            "\u22123": "-3",
            "2147483647": "2147483647",
            "2147483648": FAILS,
            "1.5": FAILS,
            "1e-1": FAILS,
            "1e-30": FAILS,
            "1e999": FAILS,
            "1e99999999999": FAILS,
            "12_34": FAILS,
            "0x1F": FAILS,
            "1d": FAILS,
            "\u0663": FAILS,
            "$5": FAILS,
            "true": FAILS,
            " 7 ": "7",
            "\u00a07\u3000": "7",
            "\t7": FAILS,
            "7\n": FAILS,
            None: None,
            "": None,
            "  ": None,
            "NA": None,
            " NA ": None,
            "N/A": None,
            "NULL": None,
            "NaN": None,
            "\\N": None,
            "n/a": FAILS,
            "null": FAILS,
            "nan": FAILS,
        },
    ),
    "text_as_bigint": Column(
        declared="bigint",
        cases={
            "9007199254740993.0": "9007199254740993",
            "9007199254740994.0": FAILS,
            "5.01235E+12": FAILS,
            "5.012345678901E+12": "5012345678901",
            "-9223372036854775808": "-9223372036854775808",
            "9223372036854775808": FAILS,
        },
    ),
    "double_as_bigint": Column(
        arrives=pa.float64(),
        declared="bigint",
        cases={
            7.0: "7",
            7.5: FAILS,
            2.0**53 - 1: str(2**53 - 1),
            2.0**53: FAILS,
            2.0**63: FAILS,
            INF: FAILS,
            NAN: None,
        },
    ),
    "bigint_as_tinyint": Column(arrives=pa.int64(), declared="tinyint", cases={127: "127", 128: FAILS}),
    "decimal_as_integer": Column(
        arrives=pa.decimal128(12, 2),
        declared="integer",
        cases={Decimal("4.00"): "4", Decimal("4.50"): FAILS, Decimal("3000000000"): FAILS},
    ),
    "boolean_as_integer": Column(arrives=pa.bool_(), declared="integer", cases={True: "1", False: "0"}),
    "date_as_integer": Column(arrives=pa.date32(), declared="integer", cases={MARCH_1: FAILS}),
}

DECIMALS = {
    "text_as_decimal": Column(
        declared="decimal(9,2)",
        cases={
            "1.2": "1.20",
            "1.23000": "1.23",
            "0.00": "0.00",
            ".5": "0.50",
            "5.": "5.00",
            "007.5": "7.50",
            "125e-2": "1.25",
            " \u22121.5 ": "-1.50",
            "1.239": FAILS,
            "1e-30": FAILS,
            "12345678": FAILS,
            "0.30000000000000004": FAILS,
            "inf": FAILS,
            "5%": FAILS,
        },
    ),
    "text_as_long_decimal": Column(declared="decimal(38,0)", cases={"9" * 38: "9" * 38, "9" * 39: FAILS}),
    "double_as_decimal": Column(
        arrives=pa.float64(),
        declared="decimal(9,2)",
        cases={
            -19.99: "-19.99",
            0.1 + 0.2: "0.30",
            1.100000000000003: "1.10",
            1.10000000000001: FAILS,
            0.125: FAILS,
            1e-9: FAILS,
            1e7: FAILS,
            9999999.999999999: FAILS,
            INF: FAILS,
            NAN: None,
        },
    ),
    "double_as_long_decimal": Column(
        arrives=pa.float64(),
        declared="decimal(38,18)",
        cases={
            0.1 + 0.2: "0.300000000000000000",
            1 / 3: "0.333333333333333000",
            0.5861922945550955: Differs(duckdb="0.586192294555095000", spark="0.586192294555096000", why=HALFWAY),
            12345678901234.56: "12345678901234.560000000000000000",
            2.0**60: "1152921504606847000.000000000000000000",
        },
    ),
    "float_as_decimal": Column(arrives=pa.float32(), declared="decimal(9,2)", cases={19.99: "19.99", 0.125: FAILS}),
    "bigint_as_decimal": Column(arrives=pa.int64(), declared="decimal(4,1)", cases={999: "999.0", 1000: FAILS}),
    "decimal_as_decimal": Column(
        arrives=pa.decimal128(9, 2),
        declared="decimal(4,1)",
        cases={Decimal("1.50"): "1.5", Decimal("1.55"): FAILS, Decimal("1000"): FAILS},
    ),
    "boolean_as_decimal": Column(arrives=pa.bool_(), declared="decimal(4,1)", cases={True: FAILS}),
}

FLOATS = {
    "text_as_double": Column(
        declared="double",
        cases={
            "0.1": "0.1",
            "2e23": "2e+23",
            "\u22121e-5": "-1e-05",
            "0e5": "0.0",
            "0.30000000000000004": "0.30000000000000004",
            "0.10000000000000001": "0.1",
            "0.30000000000000001": Differs(duckdb=FAILS, spark="0.3", why=LAST_DIGITS),
            "0.10000000000000000555": Differs(duckdb="0.1", spark=FAILS, why=LAST_DIGITS),
            "0.1234567890123456789": FAILS,
            "9007199254740992": "9007199254740992.0",
            "9007199254740993": FAILS,
            "1152921504606846976": "1.152921504606847e+18",
            "9223372036854775807": FAILS,
            "1e400": FAILS,
            "1e-999": FAILS,
            "1.2345e-323": FAILS,
            "1_0": FAILS,
            "1d": FAILS,
            "-inf": "-inf",
            "+Infinity": "inf",
            "INF": FAILS,
            "NaN": None,
            "nan": None,
        },
    ),
    "text_as_float": Column(
        declared="float",
        cases={
            "0.1": "0.1",
            "0.100000001": "0.1",
            "0.10000000149": "0.1",
            "0.123456789": FAILS,
            "16777216": "16777216.0",
            "16777217": FAILS,
            "16777217.5": FAILS,
            "1e39": FAILS,
        },
    ),
    "bigint_as_double": Column(
        arrives=pa.int64(),
        declared="double",
        cases={2**53: "9007199254740992.0", 2**53 + 1: FAILS, 2**60: "1.152921504606847e+18", 2**63 - 1: FAILS},
    ),
    "integer_as_float": Column(
        arrives=pa.int32(), declared="float", cases={2**24: "16777216.0", 2**24 + 1: FAILS, 2**31 - 1: FAILS}
    ),
    "decimal_as_double": Column(
        arrives=pa.decimal128(38, 20),
        declared="double",
        cases={Decimal("0.1"): "0.1", Decimal("0.10000000000000001"): "0.1", Decimal("0.1234567890123456789"): FAILS},
    ),
    "decimal_as_float": Column(
        arrives=pa.decimal128(12, 2), declared="float", cases={Decimal("19.99"): "19.99", Decimal("1234567.89"): FAILS}
    ),
    "double_as_float": Column(
        arrives=pa.float64(),
        declared="float",
        cases={0.1: "0.1", 1e11: "100000000000.0", 0.123456789012: FAILS, 1e300: FAILS, INF: "inf"},
    ),
    "float_as_double": Column(arrives=pa.float32(), declared="double", cases={0.1: "0.10000000149011612", NAN: None}),
    "double_as_double": Column(arrives=pa.float64(), declared="double", cases={0.1: "0.1", NAN: None}),
    "boolean_as_double": Column(arrives=pa.bool_(), declared="double", cases={True: FAILS}),
}

BOOLEANS = {
    "text_as_boolean": Column(
        declared="boolean",
        cases={
            "true": "True",
            "Yes": "True",
            " T ": "True",
            "1": "True",
            "FALSE": "False",
            "n": "False",
            "0.0": "False",
            "2": FAILS,
            "01": FAILS,
            "on": FAILS,
            " NULL": None,
        },
    ),
    "bigint_as_boolean": Column(arrives=pa.int64(), declared="boolean", cases={0: "False", 1: "True", 2: FAILS}),
    "double_as_boolean": Column(arrives=pa.float64(), declared="boolean", cases={1.0: "True", 0.5: FAILS}),
}

DATES = {
    "text_as_date": Column(
        declared="date",
        cases={
            "2026-03-01": "2026-03-01",
            " 2026-03-01 ": "2026-03-01",
            "0001-01-01": "0001-01-01",
            "1582-10-10": "1582-10-10",
            "9999-12-31": "9999-12-31",
            MIDNIGHT: "2026-03-01",
            "2026-03-01T00:00Z": "2026-03-01",
            "2026-02-28 23:00-01": FAILS,
            "2026-03-01 00:00+01": "2026-03-01",
            "2026-03-01 10:30:00": FAILS,
            "2026-02-30": FAILS,
            "2026-3-1": FAILS,
            "2026": FAILS,
            "46066": FAILS,
            "epoch": FAILS,
            "infinity": FAILS,
            " ": None,
        },
    ),
    "naive_as_date_in_a_zone": Column(
        arrives=NAIVE, declared="date", settings=OSLO, cases={naive(MIDNIGHT): "2026-03-01", naive(TEN): FAILS}
    ),
    "aware_as_date": Column(
        arrives=AWARE,
        declared="date",
        cases={aware(MIDNIGHT): "2026-03-01", aware("1969-12-31"): "1969-12-31", aware("2026-03-01 08:00"): FAILS},
    ),
    "bigint_as_date": Column(arrives=pa.int64(), declared="date", cases={20260301: FAILS}),
}

TIMESTAMPS = {
    "text_as_timestamp": Column(
        declared="timestamp",
        cases={
            "2026-03-01": MIDNIGHT,
            "2026-03-01T10:00": TEN,
            " 2026-03-01 10:00 ": TEN,
            "2026-03-01 9:05": "2026-03-01 09:05:00",
            SESSION_GAP: SESSION_GAP,
            "2026-03-01 10:00:00.000001": "2026-03-01 10:00:00.000001",
            "2026-03-01 10:00:00.123456000000": "2026-03-01 10:00:00.123456",
            "2026-03-01 10:00:00.1234567": FAILS,
            "2026-03-01T10:00Z": TEN,
            "2026-03-01T10:00:00z": TEN,
            "2026-03-01 10:00:00 UTC": TEN,
            "2026-03-01 10:00:00GMT": TEN,
            "2026-03-01 15:30:00+05:30": TEN,
            "2026-03-01 09:00:00 -0100": TEN,
            "2026-03-01 09:30-00:30": TEN,
            "2026-03-01 12:00+02": TEN,
            "2026-03-02 09:00:00+23:00": TEN,
            "2026-03-01 10:00:00+24:00": FAILS,
            "2026-03-01 10:00:00 EST": FAILS,
            "2026-03-01 24:00:00": FAILS,
            "2026-03-01 10:60:00": FAILS,
            "2026-03-01 23:59:60": FAILS,
            "2026-03-01 10": FAILS,
            "10:00:00": FAILS,
            "now": FAILS,
        },
    ),
    "date_as_timestamp": Column(arrives=pa.date32(), declared="timestamptz", cases={MARCH_1: MIDNIGHT}),
    "naive_as_aware": Column(arrives=NAIVE, declared="timestamptz", cases={naive(SESSION_GAP): SESSION_GAP}),
    "aware_as_naive": Column(arrives=AWARE, stored="timestamp", cases={aware(SESSION_GAP): SESSION_GAP}),
    "bigint_as_timestamp": Column(arrives=pa.int64(), declared="timestamp", cases={1772359200: FAILS}),
}

NAIVE_IN_OSLO = {
    naive("2026-03-01 11:00"): TEN,
    naive("2026-03-29 02:30"): FAILS,
    naive("2026-10-25 02:30"): FAILS,
}
ZONES = {
    "text_in_a_zone": Column(
        declared="timestamptz",
        settings=OSLO,
        cases={
            "2026-03-01": "2026-02-28 23:00:00",
            "2026-07-01 12:00": "2026-07-01 10:00:00",
            "2026-07-01 12:00Z": "2026-07-01 12:00:00",
            "2026-03-29 01:59:59.999999": "2026-03-29 00:59:59.999999",
            "2026-03-29 02:00": FAILS,
            "2026-03-29 02:30": FAILS,
            "2026-03-29 03:00": "2026-03-29 01:00:00",
            "2026-10-25 01:59:59": "2026-10-24 23:59:59",
            "2026-10-25 02:00": FAILS,
            "2026-10-25 02:59:59": FAILS,
            "2026-10-25 03:00": "2026-10-25 02:00:00",
            "2026-10-25 02:30+01:00": "2026-10-25 01:30:00",
        },
    ),
    "text_in_a_zone_that_moves_half_an_hour": Column(
        declared="timestamp",
        settings={"timezone": "Australia/Lord_Howe"},
        cases={
            "2026-10-04 02:15": FAILS,
            "2026-04-05 01:15": "2026-04-04 14:15:00",
            "2026-04-05 01:45": FAILS,
        },
    ),
    "date_in_a_zone_that_skips_midnight": Column(
        arrives=pa.date32(),
        declared="timestamptz",
        settings={"timezone": "America/Santiago"},
        cases={MARCH_1: "2026-03-01 03:00:00", dt.date(2022, 9, 11): FAILS},
    ),
    "zone_in_lower_case": Column(
        arrives=NAIVE, declared="timestamptz", settings={"timezone": "europe/oslo"}, cases=NAIVE_IN_OSLO
    ),
    "naive_in_a_zone_stored": Column(arrives=NAIVE, stored="timestamp", settings=OSLO, cases=NAIVE_IN_OSLO),
    "naive_in_a_zone_untyped": Column(arrives=NAIVE, settings=OSLO, cases=NAIVE_IN_OSLO),
    "aware_in_a_zone": Column(arrives=AWARE, declared="timestamptz", settings=OSLO, cases={aware(TEN): TEN}),
}

TEXTS = {
    "text_as_text": Column(declared="varchar", cases={"007": "007", " a ": " a ", "": "", "NA": "NA", None: None}),
    "text_untyped": Column(cases={"007": "007", "NULL": "NULL"}),
    "text_of_a_length": Column(
        declared="varchar(3)",
        cases={"abc": "abc", "äöü": "äöü", "\U0001f600ab": "\U0001f600ab", "abcd": FAILS, "abc ": FAILS},
    ),
    "double_of_a_length": Column(arrives=pa.float64(), declared="varchar(3)", cases={123.0: "123", 1234.0: FAILS}),
    "double_as_text": Column(
        arrives=pa.float64(),
        declared="varchar",
        cases={
            7.0: "7",
            0.0: "0",
            100.0: "100",
            -1.5: "-1.5",
            0.1 + 0.2: "0.30000000000000004",
            12345678.0: "12345678",
            1e15: "1000000000000000",
            1e16: FAILS,
            1e22: "1e+22",
            2e23: "2e+23",
            0.0001: "0.0001",
            0.000015: "1.5e-05",
            -INF: "-inf",
            NAN: None,
        },
    ),
    "float_as_text": Column(
        arrives=pa.float32(),
        declared="varchar",
        cases={
            0.1: "0.1",
            1e11: "100000000000",
            436659616.0: Differs(duckdb="436659616", spark="436659620", why=HALFWAY),
        },
    ),
    "decimal_as_text": Column(
        arrives=pa.decimal128(12, 8),
        declared="varchar",
        cases={Decimal(7): "7.00000000", Decimal("1e-8"): "0.00000001"},
    ),
    "boolean_as_text": Column(arrives=pa.bool_(), declared="varchar", cases={True: "true"}),
    "naive_as_text": Column(arrives=NAIVE, declared="varchar", settings=OSLO, cases={naive(TEN): TEN}),
    "aware_as_text": Column(
        arrives=AWARE, declared="varchar", cases={aware(f"{TEN}.500"): f"{TEN}.5+00", aware(TEN): f"{TEN}+00"}
    ),
    "text_as_json": Column(
        declared="json", cases={'{"a": 1}': '{"a": 1}', "{": Differs(duckdb=FAILS, spark="{", why=ONLY_A_STRING)}
    ),
    "text_as_uuid": Column(declared="uuid", cases={"1": Differs(duckdb=FAILS, spark="1", why=ONLY_A_STRING)}),
}

STORED = {
    "stored_bigint": Column(
        stored="bigint", cases={"7": "7", "0": "0", "0.0": "0", "007": FAILS, " -07": FAILS, "1.5": FAILS, "NA": None}
    ),
    "stored_decimal": Column(stored="decimal(9,2)", cases={"0.5": "0.50", "00.5": FAILS, "1.239": FAILS}),
    "stored_double": Column(stored="double", cases={"0.5": "0.5", "007": FAILS}),
    "stored_text": Column(arrives=pa.float64(), stored="varchar", cases={7.0: "7"}),
    "stored_length": Column(
        stored="varchar(3)",
        cases={
            "abc": "abc",
            "abcd": Differs(duckdb="abcd", spark=FAILS, why="A DuckDB table forgets the length; Spark's enforces it."),
        },
    ),
    "declared_and_stored_alike": Column(declared="bigint", stored="bigint", cases={"007": "7"}),
    "declared_wider": Column(declared="decimal(12,3)", stored="decimal(9,2)", cases={"1.23": "1.23", "1.239": FAILS}),
    "declared_narrower": Column(declared="tinyint", stored="bigint", cases={"007": "7", "128": FAILS}),
    "declared_text_stored_bigint": Column(
        declared="varchar",
        stored="bigint",
        cases={"7": "7", "4.0": "4", "1e3": "1000", "007": FAILS, "1.5": FAILS, "NA": FAILS},
    ),
    "declared_text_stored_aware": Column(
        declared="varchar", stored="timestamptz", cases={TEN: TEN, "2026-03-01 12:00:00+02": TEN, "now": FAILS}
    ),
    "declared_integer_stored_text": Column(declared="integer", stored="varchar", cases={"007": "7"}),
    "declared_double_stored_text": Column(
        arrives=pa.float64(),
        declared="double",
        stored="varchar",
        cases={
            7.0: "7.0",
            1e7: Differs(duckdb="10000000.0", spark="1.0E7", why="The insert's own cast writes it, in Java's way."),
        },
    ),
    "declared_double_stored_decimal": Column(
        arrives=pa.float64(), declared="double", stored="decimal(9,2)", cases={0.1 + 0.2: "0.30", 0.125: FAILS}
    ),
    "declared_aware_stored_naive": Column(
        arrives=AWARE, declared="timestamptz", stored="timestamp", cases={aware(TEN): TEN}
    ),
    "declared_aware_stored_text": Column(
        arrives=AWARE, declared="timestamptz", stored="varchar", cases={aware(TEN): f"{TEN}+00"}
    ),
    "declared_aware_stored_date": Column(
        arrives=AWARE, declared="timestamptz", stored="date", cases={aware(MIDNIGHT): "2026-03-01", aware(TEN): FAILS}
    ),
    "declared_date_stored_aware": Column(
        arrives=pa.date32(), declared="date", stored="timestamptz", cases={MARCH_1: MIDNIGHT}
    ),
}

SPELLINGS = {
    "declared_decimal_point": Column(
        declared="decimal(9,2)",
        settings={"decimal_mark": "."},
        cases={"1,234.50": "1234.50", "1 234": "1234.00", "1'234.5": "1234.50", "1,5": FAILS},
    ),
    "decimal_point_untyped": Column(settings={"decimal_mark": "."}, cases={"1,500": "1500.0", "007": FAILS}),
    "decimal_commas": Column(
        declared="decimal(9,2)", cases={"1.234,50": Differs(duckdb="1234.50", spark=FAILS, why=ONLY_PLAIN)}
    ),
    "day_first": Column(
        declared="date", cases={"13/02/2026": Differs(duckdb="2026-02-13", spark=FAILS, why=ONLY_PLAIN)}
    ),
}

NULL_VALUES = {
    "null_values_in_numbers": Column(
        declared="integer", cases={"-999": None, " -999 ": None, "it's ${x}": None, "NA": None, "-999.0": None}
    ),
    "null_values_in_text": Column(declared="varchar(3)", cases={"-999": None, "?": None, " ? ": " ? ", "NA": "NA"}),
    "null_values_untyped": Column(cases={"?": None, "a": "a"}),
    "null_values_as_numbers": Column(arrives=pa.int64(), declared="varchar", cases={-999: None, 999: "999"}),
}

TWO_READINGS = {
    "one_or_a_thousand": Column(declared="integer", cases={"1.000": Differs(duckdb=BLOCKS, spark="1", why=ONLY_PLAIN)}),
}

TABLES = {
    "numbers": Table(INTEGERS | DECIMALS | FLOATS | BOOLEANS),
    "times": Table(DATES | TIMESTAMPS | ZONES | TEXTS),
    "stored": Table(STORED | SPELLINGS | NULL_VALUES, {"null_values": ["-999", "?", "it's ${x}"]}),
    "ambiguous": Table(TWO_READINGS),
}


def expected(cases, destination):
    """The outcomes on "duckdb" or "spark", by column and value."""
    outcomes = {}
    for name, column in cases.columns.items():
        for value, outcome in column.cases.items():
            outcomes[name, value] = getattr(outcome, destination) if isinstance(outcome, Differs) else outcome
    return outcomes


def contract(name, cases):
    """The source table's YAML. A column with neither a `data_type` nor a setting is left out of it."""
    columns = {"id": "bigint"}
    for column_name, column in cases.columns.items():
        if column.declared or column.settings:
            columns[column_name] = {"data_type": column.declared, "config": {"meta": {"dq": column.settings}}}
    return table(name, columns, {"row_failures": "quarantine", "max_quarantine_rate": 1, **cases.settings})


def create_table(name, cases, type_names):
    """SQL for the table as it is before the load. `type_names` translates those that aren't DuckDB's."""
    columns = ["id bigint"]
    for column_name, column in cases.columns.items():
        if column.stored:
            columns.append(f"{column_name} {type_names.get(column.stored, column.stored)}")
    return f"create table raw.{name} ({', '.join(columns)})"


def _rows(cases):
    return [(name, value) for name, column in cases.columns.items() for value in column.cases]


def batch(cases):
    rows = _rows(cases)
    arrays = {"id": pa.array(range(len(rows)))}
    for name, column in cases.columns.items():
        arrays[name] = pa.array([value if owner == name else None for owner, value in rows], column.arrives)
    return pa.table(arrays)


def _shown(cell):
    value = cell.as_py()
    if value is None:
        return None
    if cell.type == pa.float32():
        return str(float(str(np.float32(value))))
    if pa.types.is_timestamp(cell.type):
        return str(cell.cast(NAIVE).as_py())
    return str(value)


def load(gate, name, cases, data, read_table):
    """Load the batch, and give the outcomes by column and value. `read_table` gives a table as Arrow."""
    try:
        gate.load(f"s.{name}", data)
    except DataQualityError as error:
        failed = [check for check in error.result.checks if check.status == "fail" and check.test == "type"]
        blocking = [column for check in failed for column in check.columns]
        assert blocking == list(cases.columns), error.result
        return dict.fromkeys(_rows(cases), BLOCKS)

    landed = read_table(f"raw.{name}")
    landed_ids = landed["id"].to_pylist()
    quarantined = gate.quarantined(f"s.{name}").to_dict("records")
    reasons = {row["id"]: row["reject_reason"] for row in quarantined}
    rows = _rows(cases)
    assert sorted(landed_ids + [row["id"] for row in quarantined]) == list(range(len(rows)))

    outcomes = {}
    for row_id, (column, value) in enumerate(rows):
        if row_id in reasons:
            assert reasons[row_id] == f"type({column})"
            outcomes[column, value] = FAILS
        else:
            outcomes[column, value] = _shown(landed[column][landed_ids.index(row_id)])
    return outcomes
