"""The history as the status and the report read it: relations in SQL, and rows as dicts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from python_gate.contract import Contract, Project
from python_gate.outputs.samples import shown_words
from python_gate.result import HIDDEN_COUNT, Check

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Row = dict[str, Any]

# A run can't have happened after it was recorded, so an `as_of` in the future gives way to the real time.
RUNS = """(
    select * replace (least(run_at, recorded_at) as run_at)
    from runs
    where command != 'prune'
)"""
RESULTS = """(
    select * exclude (recorded_at) replace (coalesce(recorded_at, run_at) as run_at)
    from check_results
    left join (select run_id, table_name, recorded_at from runs where run_at > recorded_at) using (run_id, table_name)
)"""

# The loads whose batch landed, and has not been undone.
LANDED = f"""(
    from {RUNS} where command = 'load' and status in ('passed', 'warned', 'quarantined') and undone_by is null
)"""

# A build that was held back judged rows that nobody sees, so it says nothing about the stored table.
OF_STORED_TABLES = f"""(
    from {RESULTS}
    anti join (from runs where command = 'build' and status = 'blocked') using (run_id, table_name)
    where layer = 'warehouse' and status != 'skipped'
)"""


def records(con: DuckDBPyConnection, query: str) -> list[Row]:
    rows = con.execute(query).fetchall()
    return [dict(zip([column[0] for column in con.description], row, strict=True)) for row in rows]


def has_runs(con: DuckDBPyConnection) -> bool:
    return bool(con.execute(f"from {RUNS} limit 1").fetchall())


def check_of(row: Row, table: Contract) -> Check:
    """A row of `check_results`. Its owner is today's, as that is who can act."""
    test = next((test for test in table.tests if test.id == row["check_id"]), None)
    return Check(
        name=row["check_name"] or row["check_id"],
        test=row["test"] or "singular",
        status=row["status"],
        columns=row["column_names"].split(", ") if row["column_names"] else [],
        failures=row["failures"] or 0,
        failing_rows=row["failing_rows"] or 0,
        owner=(test and test.owner) or table.owner,
        id=row["check_id"],
        expected=row["expected"] or (test.rule.expects if test and test.rule else ""),
        found=row["found"] or "",
        kind=test.kind if test else "data",
    )


def shown_check(project: Project, row: Row) -> Check:
    """The same, with only those of its stored words that may be shown today."""
    table = project.tables[row["table_name"]]
    texts = ("expected", "found", "column_names")
    shown = row | {key: shown_words(project, table, row["check_id"], row[key]) for key in texts}
    if shown["found"] == HIDDEN_COUNT:
        shown["failures"] = 1  # the stored number was calculated from a sensitive column
    return check_of(shown, table)
