"""All that the report's script is given, as plain values. Times are seconds since 1970."""

from __future__ import annotations

import datetime as dt
from typing import TYPE_CHECKING

from python_gate.contract import Contract, Project
from python_gate.outputs.backlog import Waiting, rows_by_reason, waiting
from python_gate.outputs.guards import guards, lending, tally
from python_gate.outputs.problem import Problem, command
from python_gate.outputs.problems import is_unaudited
from python_gate.outputs.report import queries
from python_gate.outputs.report.batches import batches
from python_gate.outputs.report.checks import checks, marks, scores
from python_gate.outputs.timeline import Row

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_KEYS = ("key", "grain", "unique", "unique_combination_of_columns")
_LISTED_REASONS = 20


def facts(project: Project, con: DuckDBPyConnection, found: list[Problem], now: dt.datetime) -> Row:
    pasts = queries.pasts(con, now)
    quarantines = waiting(project, con)
    tables = []
    for name, table in sorted(project.tables.items()):
        own = [problem for problem in found if problem.table == name]
        quarantine = _quarantine(project, name, quarantines[name]) if name in quarantines else None
        tables.append(_table(project, table, pasts[name], own) | {"quarantine": quarantine})
    return {
        "written": now.timestamp(),
        "today": queries.today(now),
        "wholeDays": queries.whole_days(con, now),
        "statuses": queries.STATUSES,
        "vars": list(project.vars),  # their values may be secrets
        "problems": [_problem(project, problem) for problem in found],
        "tables": tables,
    }


def _problem(project: Project, problem: Problem) -> Row:
    concerned = problem.concerns(project.tables[problem.table])
    return {**problem.to_dict(), "rows": problem.rows, "concerns": sorted(concerned, key=str)}


def _table(project: Project, table: Contract, past: queries.Past, found: list[Problem]) -> Row:
    activity = past.activity[0] if past.activity else {}
    return {
        "name": table.name,
        "kind": table.kind,
        "owner": table.owner,
        "description": table.description,
        "gaps": _gaps(table),
        "last": _last(activity),
        "days": marks(past.run_days[0]) if past.run_days else "",
        "scores": scores(table, past),
        "volumes": (activity.get("volumes") or [])[::-1],
        "batches": batches(project, table, past),
        "batchCount": activity.get("batches", 0),
        "listBatches": command(project, "dq", "batches", table.name),
        "guards": [] if table.fault else [f"{tally(guards(table))}.", *lending(project, table)],
        "checks": checks(project, table, past, found),
    }


def _last(activity: Row) -> Row | None:
    """A test of the stored table doesn't count if anything ever wrote to it, or a dead feed would look alive."""
    for what, column in (("batch", "loaded_at"), ("build", "built_at"), ("run", "ran_at")):
        if activity.get(column):
            return {"what": what, "at": activity[column]}
    return None


def _quarantine(project: Project, table: str, groups: list[Waiting]) -> Row:
    reasons = rows_by_reason(groups)

    def oldest(reason: str) -> float:
        return min(group.oldest for group in groups if group.reason == reason).timestamp()

    def action(verb: str, *words: str) -> str:
        return command(project, "dq", "quarantine", verb, table, *words)

    return {
        "rows": sum(group.rows for group in groups),
        "reasons": [[reason, rows, oldest(reason)] for reason, rows in reasons[:_LISTED_REASONS]],
        "reasonCount": len(reasons),
        "list": action("list"),
        "export": action("export", "rows.csv"),
        "replay": action("replay", "rows.csv"),
        "discard": action("discard", "--reason", "WHY"),
    }


def _gaps(table: Contract) -> list[str]:
    if table.fault or table.kind == "project":  # their tests are unknown, or of no table
        return []
    tests = {test.test for test in (*table.key_tests, *table.tests)}
    missing = {
        "key test": tests.isdisjoint(_KEYS),
        "freshness test": table.kind == "source" and all(test.kind != "freshness" for test in table.tests),
        "owner": not table.owner,
        "audit": is_unaudited(table),
    }
    return [gap for gap, is_missing in missing.items() if is_missing]
