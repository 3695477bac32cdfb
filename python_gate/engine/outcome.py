"""What running one test found, and dbt's way of turning failures into a status."""

from __future__ import annotations

from typing import Any, NamedTuple

from python_gate.contract import Test
from python_gate.database import Db
from python_gate.errors import SqlError
from python_gate.result import CheckStatus
from python_gate.sql import Relation

EXAMPLES = 3  # failing records in a message
SAMPLE = 5  # failing records in the history
OLD_FAULT = "the stored table has this fault already, so it doesn't stop the batch"


class Raised(NamedTuple):
    """A test raised an error."""

    text: str  # may quote a value of the data
    on_any_data: bool = False  # so the test itself is at fault
    is_foreign: bool = False  # as in SqlError


class Outcome(NamedTuple):
    status: CheckStatus = "pass"
    failures: int = 0  # as dbt counts
    failing_rows: int = 0
    found: str = ""
    first_rows: tuple[int, ...] = ()  # the numbers of some failing rows
    examples: tuple[str, ...] = ()
    sample: tuple[dict[str, str | None], ...] = ()
    raised: Raised | None = None


class Found(NamedTuple):
    """The verdict of a test that doesn't mark rows itself, and the numbers of those that it blames."""

    outcome: Outcome
    numbers: Relation | None = None
    positions: Any = None  # as in the search `Listed`


def raised_by(db: Db, error: SqlError, query: str) -> Raised:
    return Raised(str(error), not can_plan(db, query), error.is_foreign)


def errored(raised: Raised) -> Outcome:
    return Outcome("error", raised=raised)


def can_plan(db: Db, query: str) -> bool:
    """False if the query is wrong whatever the data."""
    try:
        db.rows(f"select * from ({query}) limit 0")
    except SqlError:
        return False
    return True


def status_of(test: Test, warns: bool, errs: bool) -> CheckStatus:
    if (errs and test.severity == "error") or (warns and test.warning_fails):
        return "fail"
    return "warn" if warns else "pass"


def judged(db: Db, test: Test, failures: str, rows: str | None = None, found: str | None = None) -> tuple[Outcome, int]:
    """Count and judge a query of failures as dbt does. Also gives the number of its rows.

    `rows` and `found` are aggregates of the failures, as in a MeasureRule.
    """
    [answer] = db.rows(verdict_query(test, failures, rows, found))
    counted, warns, errs, size, failing_rows, words = answer
    outcome = Outcome(
        status_of(test, bool(warns), bool(errs)),
        failures=int(counted or 0),
        failing_rows=int(failing_rows or 0),
        found=words if size and words else "",
    )
    return outcome, int(size)


def verdict_query(test: Test, failures: str, rows: str | None = None, found: str | None = None) -> str:
    """Each of the test's settings ends its line, in case it ends in a comment."""
    count = f"{test.fail_calc}\n"
    values = [count, f"{count} {test.warn_if}\n", f"{count} {test.error_if}\n", "count(*)"]
    values += [rows or "0", found or "null"]
    limit = "" if test.limit is None else f" limit {test.limit}"
    return f"select {', '.join(values)} from (select * from ({failures}){limit})"
