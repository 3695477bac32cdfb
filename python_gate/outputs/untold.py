"""Plain dbt can tell nobody, so its runs are read back from the history as results that can page."""

from __future__ import annotations

from typing import TYPE_CHECKING

from python_gate.contract import Project
from python_gate.outputs.problem import Problem
from python_gate.outputs.samples import told_check
from python_gate.result import BLOCKING, Check, Result, Status

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# A build that dbt could not finish changes nothing; any other one also tests the table.
_LATEST = """
    select table_name, 'build', epoch(max(recorded_at)) from runs
    where command = 'build' and status != 'failed' group by all
    union all
    select table_name, 'test', epoch(max(recorded_at)) from runs
    where layer = 'warehouse' and (command, status) != ('build', 'blocked') group by all
    order by all
"""


class ViewResult(Result):
    """The result of a view, which has no last good rows to keep."""


def dbt_results(project: Project, con: DuckDBPyConnection, found: list[Problem]) -> list[tuple[Result, float]]:
    """How each table's publish and tests stand, and since which run's time."""
    results = []
    for name, command, happened in con.execute(_LATEST).fetchall():
        if table := project.tables.get(name):
            kinds = ("held back",) if command == "build" else ("failing", "stale")
            own = [problem for problem in found if problem.table == name and problem.kind in kinds]
            failed = {
                check.id: told_check(table, check)
                for problem in own
                for check in problem.checks
                if check.status in BLOCKING
            }
            sound = [
                Check(test.name, test.test, "pass", list(test.columns), id=test.id)
                for test in table.tests
                if test.id not in failed
            ]
            status: Status = "blocked" if failed or (command == "build" and own) else "passed"
            kind = ViewResult if table.materialized == "view" else Result
            results.append((kind(name, status, 0, 0, 0, [*failed.values(), *sound], table.owner, command), happened))
    return results
