"""A line comment at the end of an argument swallows nothing, in dbt and in the gate, and stays out of the wording.

Where the original of a twin lets a comment swallow something and still gives a verdict, the gate gives that verdict.
The counts of dbt-utils' tests are the real package's. DQ_TEST_DBT_UTILS may name a checkout, to ask it again.
"""

import datetime as dt
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from projects import table
from random_contracts import PARENTS, as_dbt_reports, dbt_verdicts, make_warehouses

from python_gate import Gate

TYPES = {"n": "integer", "m": "integer", "word": "varchar", "day": "date"}
ROWS = pa.table({
    "n": pa.array([-3, 0, 1, 2, 2, 7, None], pa.int32()),
    "m": pa.array([1, 1, 1, 1, 2, 2, 2], pa.int32()),
    "word": ["a", "a", "b", "--", "", " ", None],
    "day": [dt.date(2020, 3, day) for day in (1, 2, 3, 4, 5, 6, 9)],
})  # fmt: skip
N = "n -- the amount"
M = "m -- the group"
WORD = "word -- in lower case"
DAY = "day -- in UTC"
LOW = "0 -- no refunds"
HIGH = "2 -- the cap"
SUM = "sum(n) -- the total"
OF_PARENTS = 'of "warehouse"."other"."parents"'

# Name: the test, its arguments, its failures, and what the gate says that it expected.
RUN_BY_DBT = {
    "range_low": (
        "dq.accepted_range",
        {"column_name": "n", "min_value": LOW, "max_value": 2},
        2,
        "n to be at least 0 and at most 2",
    ),
    "range_all": (
        "dq.accepted_range",
        {"column_name": N, "min_value": LOW, "max_value": HIGH, "inclusive": False, "max_rate": 0.5},
        5,
        "n to be above 0 and below 2 in all but 50% of the rows",
    ),
    "aggregate": (
        "dq.aggregate",
        {"expression": SUM, "min_value": "1 -- some", "max_value": HIGH, "group_by": [M, "m % 2 -- odd"]},
        2,
        "sum(n) to be at least 1 and at most 2 for each m, m % 2",
    ),
    "change": (
        "dq.change",
        {"column_name": N, "order_by": DAY, "partition_by": M, "max_change": 0.5},
        4,
        "n to move by at most 50% from one day to the next",
    ),
    "expression": (
        "dq.expression",
        {"expression": "n >= 0 -- no refunds\n  and word <> '--' /* a dash */ -- a placeholder"},
        2,
        "n >= 0 and word <> '--'",
    ),
    "freshness": ("dq.freshness", {"column": DAY, "max_lag_hours": 1}, 1, "the newest day to be at most 1 hours old"),
    "grain": ("dq.grain", {"columns": [N, M]}, 1, "one row for each n, m, with no null"),
    "matches": ("dq.matches", {"column_name": WORD, "pattern": "a|--"}, 3, "word to match a|--"),
    "null_rate": ("dq.null_rate", {"column_name": N, "max_rate": 0.1}, 1, "at most 10% of n to be null"),
    "reconciles": (
        "dq.reconciles",
        {"expression": SUM, "to": PARENTS, "to_expression": "sum(id) -- theirs", "group_by": N, "tolerance": 0},
        2,
        f"sum(n) to equal sum(id) {OF_PARENTS} for each n, within 0",
    ),
    "row_count": ("dq.row_count", {"min_rows": 1, "partition_by": [DAY, M]}, 2, "at least 1 rows for each day, m"),
    "sums_to": ("dq.sums_to", {"columns": [N, M], "total": HIGH, "tolerance": 1}, 4, "n + m to be 2, within 1"),
    "last_value": (
        "accepted_values",
        {"column_name": "n", "values": [0, 1, HIGH], "quote": False},
        2,
        "n to be one of 0, 1, 2",
    ),
    "quoted_value": (
        "accepted_values",
        {"column_name": "word", "values": ["--", "a"]},
        3,
        "word to be one of --, a",
    ),
    # dbt writes the values on one line, so it loses those after a comment.
    "first_value": (
        "accepted_values",
        {"column_name": "n", "values": [LOW, 1, 2], "quote": False},
        4,
        "n to be one of 0",
    ),
    # dbt loses its own `is null`, and counts the values that are not 0.
    "not_null": ("not_null", {"column_name": N}, 5, "n to have a value"),
}
RUN_BY_DBT_UTILS = {
    "utils_range": (
        "dbt_utils.accepted_range",
        {"column_name": "n", "min_value": LOW, "max_value": HIGH},
        2,
        "n to be at least 0 and at most 2",
    ),
    "utils_conditions": (
        "dbt_utils.relationships_where",
        {
            "column_name": "n",
            "to": PARENTS,
            "field": "id",
            "from_condition": "m = 1 -- new",
            "to_condition": "id < 2 -- open",
        },
        2,
        "each n to be found in id of warehouse.other.parents where id < 2",
    ),
    "utils_last_value": (
        "dbt_utils.not_accepted_values",
        {"column_name": "n", "values": [0, HIGH], "quote": False},
        2,
        "n to be none of 0, 2",
    ),
    "utils_last_column": (
        "dbt_utils.unique_combination_of_columns",
        {"combination_of_columns": ["word", M]},
        1,
        "each combination of word, m to appear once in the table",
    ),
    # In these three, dbt-utils loses the rest of the line.
    "utils_first_value": (
        "dbt_utils.not_accepted_values",
        {"column_name": "n", "values": [LOW, 2], "quote": False},
        1,
        "n to be none of 0",
    ),
    "utils_first_column": (
        "dbt_utils.unique_combination_of_columns",
        {"combination_of_columns": [M, "n"]},
        2,
        "each combination of m to appear once in the table",
    ),
    "utils_range_column": (
        "dbt_utils.accepted_range",
        {"column_name": N, "min_value": 0, "max_value": 2},
        1,
        "n to be at least 0 and at most 2",
    ),
}
# The comment breaks the original's SQL, so there is no verdict to match. The gate runs what was meant.
RUN_BY_THE_GATE_ALONE = {
    "unique": ("unique", {"column_name": N}, 1, "each n to appear once in the table"),
    "values_column": ("accepted_values", {"column_name": N, "values": [0, 1]}, 3, "n to be one of 0, 1"),
    "relationships": (
        "relationships",
        {"column_name": N, "to": PARENTS, "field": "id -- their key"},
        2,
        "each n to be found in id of warehouse.other.parents",
    ),
    "utils_relationships": (
        "dbt_utils.relationships_where",
        {"column_name": N, "to": PARENTS, "field": "n -- their key", "to_condition": "id < 2"},
        4,
        "each n to be found in n of warehouse.other.parents where id < 2",
    ),
    "utils_expression": ("dbt_utils.expression_is_true", {"column_name": N, "expression": "> 0 -- paid"}, 2, "n > 0"),
    "utils_empty": ("dbt_utils.not_empty_string", {"column_name": WORD}, 2, "word not to be empty"),
    "utils_values_column": (
        "dbt_utils.not_accepted_values",
        {"column_name": N, "values": [0, 2]},
        2,
        "n to be none of 0, 2",
    ),
}
CASES = RUN_BY_DBT | RUN_BY_DBT_UTILS | RUN_BY_THE_GATE_ALONE


def make_cases(folder, cases):
    """One table for each case, so that a test that can't be planned hides no other."""
    sources = []
    for name, (test, arguments, _, _) in cases.items():
        entry = {test: {"name": f"t_{name}", "arguments": arguments}}
        sources.append(table(name, TYPES, data_tests=[entry]))
    make_warehouses(folder, sources, dict.fromkeys(cases, ROWS))


def stated_verdicts(cases):
    return {f"t_{name}": ("fail", failures) for name, (_, _, failures, _) in cases.items()}


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comments")
    make_cases(folder, CASES)
    return Gate(folder, target="before")


def test_dbt_gives_the_stated_counts(tmp_path):
    make_cases(tmp_path, RUN_BY_DBT)
    assert dbt_verdicts(tmp_path) == stated_verdicts(RUN_BY_DBT)


@pytest.mark.skipif("DQ_TEST_DBT_UTILS" not in os.environ, reason="DQ_TEST_DBT_UTILS names no checkout of dbt-utils")
def test_dbt_utils_gives_the_stated_counts(tmp_path):
    make_cases(tmp_path, RUN_BY_DBT_UTILS | RUN_BY_THE_GATE_ALONE)
    checkout = Path(os.environ["DQ_TEST_DBT_UTILS"])
    shutil.copytree(checkout, tmp_path / "dbt_packages/dbt_utils", ignore=shutil.ignore_patterns(".git"))
    errors = {f"t_{name}": ("error", None) for name in RUN_BY_THE_GATE_ALONE}
    assert dbt_verdicts(tmp_path) == stated_verdicts(RUN_BY_DBT_UTILS) | errors


@pytest.mark.parametrize("name", CASES)
def test_the_gate_gives_the_stated_count_and_wording(gate, name):
    _, _, failures, wording = CASES[name]
    checks = gate.check(f"s.{name}", ROWS).checks
    assert as_dbt_reports(checks) == {f"t_{name}": ("fail", failures)}
    assert [check.expected for check in checks if check.name == f"t_{name}"] == [wording]
