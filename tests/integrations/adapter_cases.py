"""Where SQL dialects tend to differ: a rule, its arguments, the type of the column x, its values, the failures."""

import datetime as dt

CLOCK = dt.datetime(2026, 3, 8, 12, tzinfo=dt.timezone.utc)  # the sessions' zone moved to summer time two hours ago
DAYS = ["2026-03-06", "2026-03-07", "2026-03-11", None]


def fresh(kind, at_the_limit, too_old):
    arguments = {"column": "x", "max_lag_hours": 12}
    return [
        ("freshness", arguments, kind, [at_the_limit, None, "2999-01-01"], 0),
        ("freshness", arguments, kind, [too_old], 1),
    ]


def matches(pattern, good, bad, kind="varchar"):
    arguments = {"column_name": "x", "pattern": pattern}
    return [("matches", arguments, kind, [*good, None], 0), ("matches", arguments, kind, bad, len(bad))]


def in_range(kind, values, failures, low=0):
    return "accepted_range", {"column_name": "x", "min_value": low}, kind, values, failures


def daily(kind, values, failures):
    return "row_count", {"partition_by": "x", "min_rows": 1}, kind, values, failures


CASES = [
    *fresh("timestamp", "2026-03-08 00:00:00", "2026-03-07 23:59:59.999"),
    *fresh("timestamptz", "2026-03-08 05:00:00+05:00", "2026-03-08 04:59:59+05:00"),
    *fresh("date", "2026-03-08", "2026-03-07"),
    *fresh("varchar", "2026-03-08 00:00:00", "2026-03-07 23:59:59"),
    *fresh("varchar", "2026-03-07T19:00:00-05:00", "2026-03-08T04:59:59.5+05:00"),
    *fresh("varchar", "2026-03-08T00:00:00Z", "2026-03-07"),
    # This time does not exist in the sessions' zone.
    ("freshness", {"column": "x", "max_lag_hours": 9}, "timestamp", ["2026-03-08 02:30:00"], 1),
    ("freshness", {"column": "x", "max_lag_hours": 9}, "timestamp", [], 1),
    in_range("double", ["NaN", "Infinity", "-Infinity", 1, None], 2),
    in_range("float", ["NaN", 1], 1),
    in_range("decimal(9,2)", ["-0.01", 0], 1),
    in_range("varchar", ["NaN", "A"], 1, low="'B'"),
    in_range("date", DAYS, 1, low="'2026-03-07'"),
    in_range("timestamp", DAYS, 1, low="'2026-03-07'"),
    ("aggregate", {"expression": "avg(x)", "min_value": 0}, "double", ["NaN", 1], 1),
    ("aggregate", {"expression": "avg(x)", "min_value": 1.5}, "integer", [1, 2], 0),
    ("aggregate", {"expression": "max(x)", "min_value": "date '2026-03-12'"}, "date", DAYS, 1),
    *matches("a|ab", ["a", "ab"], ["abc", "ca", "a\n", "\na", "A", ""]),
    *matches(r"^\d{2}\.\w+$", ["12.a_1"], ["12xa", "12.é", "١٢.a", "12.a\n"]),
    *matches(".+", ["é", "a\rb"], ["a\nb"]),
    *matches("(?s).+", ["a\nb"], [""]),
    *matches("(?i)[a-c]+", ["aBc"], ["d"]),
    *matches(r"it's \\ 100% [${}x]+", [r"it's \ 100% ${x}"], [r"its \ 100% x", "it's \\ 100% "]),
    *matches(r"\d{3}", [123], [12, -123], "integer"),
    *matches(r"2026-\d\d-\d\d", ["2026-03-01"], ["2025-03-01"], "date"),
    *(daily(kind, DAYS, 3) for kind in ("date", "timestamp", "timestamptz")),
    daily("timestamp", [*DAYS, "2026-03-12 10:00:00"], 0),
    daily("varchar", [*DAYS, "soon"], 0),
    daily("integer", [2020, 2026], 0),
    daily("boolean", ["true", "false"], 0),
    daily("date", [], 1),
    ("change", {"column_name": "x", "order_by": "x", "max_change": 0.1}, "double", [0, 1.0, 1.1, 1.3, None], 2),
    ("change", {"column_name": "x", "order_by": "x", "max_change": 3}, "integer", [-(2**31), 2**31 - 1], 0),
    ("sums_to", {"columns": ["x", "x", "x"], "total": 0.3}, "double", [0.1, 0.11, "NaN", None], 3),
    ("null_rate", {"column_name": "x", "max_rate": 0.29}, "integer", [None] * 29 + [1] * 71, 0),
    ("grain", {"columns": "x"}, "double", ["NaN", "NaN", "0.0", "-0.0", 1, None], 5),
    ("grain", {"columns": "x"}, "varchar", ["a", "A", "a "], 0),
]

# What docs/destinations.md warns of: a value that passes on DuckDB, and where it fails.
DIFFERENCES = [
    ("matches", {"column_name": "x", "pattern": r"a\b"}, "varchar", ["a"], ["postgres"]),
    ("matches", {"column_name": "x", "pattern": "[^a]"}, "varchar", ["\n"], ["postgres"]),
    ("matches", {"column_name": "x", "pattern": "(?i)ü"}, "varchar", ["Ü"], ["postgres"]),
    ("matches", {"column_name": "x", "pattern": "[[:digit:]]"}, "varchar", ["1"], ["spark"]),
    ("matches", {"column_name": "x", "pattern": r"10000000\.0"}, "double", [1e7], ["postgres", "spark"]),
    ("accepted_range", {"column_name": "x", "max_value": 0.1}, "float", [0.1], ["postgres", "spark"]),
    ("expression", {"expression": "x / 2 > 0"}, "integer", [1], ["postgres"]),
]
