"""A table's checks: what each guards against, how it stands, and its days."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from python_gate.contract import Contract, Project
from python_gate.outputs.guards import guards
from python_gate.outputs.problem import Problem
from python_gate.outputs.report.evidence import evidence
from python_gate.outputs.report.queries import Past
from python_gate.outputs.timeline import Row, shown_check
from python_gate.outputs.wording import label, threshold


def checks(project: Project, table: Contract, past: Past, found: Iterable[Problem]) -> list[Row]:
    """The contract's tests, and whatever else judged the last batch or has failed: the gate's own, Python rules."""
    listed = _of_contract(project, table)
    for row in (*past.last_load, *past.last_failures):
        if row["check_id"] not in listed:
            check = shown_check(project, row)
            name = label(check.test, check.columns, check.name)
            listed[check.id] = {"label": name, "owner": check.owner, "threshold": check.expected}
    # One place's pass says nothing of another: the stored table is sound because the bad batch was stopped.
    held_back = [check for problem in found if problem.kind == "held back" for check in problem.checks]
    places = {
        "last batch": {row["check_id"]: row["status"] for row in past.last_load},
        "new version": {check.id: check.status for check in held_back},
        "stored table": {row["check_id"]: row["status"] for row in past.stored},
    }
    days = {row["check_id"]: marks(row) for row in past.check_days}
    failures = {row["check_id"]: {"at": row["happened"], **evidence(project, row)} for row in past.last_failures}
    for check_id, facts in listed.items():
        facts["latest"] = {place: statuses[check_id] for place, statuses in places.items() if check_id in statuses}
        facts["days"] = days.get(check_id, "")
        facts["failure"] = failures.get(check_id)
    return list(listed.values())


def scores(table: Contract, past: Past) -> list[Row]:
    """For each owner, the passes and the results of each day, from today back."""
    owners = {test.id: test.owner for test in table.tests}
    passed: dict[str | None, Counter[int]] = defaultdict(Counter)
    judged: dict[str | None, Counter[int]] = defaultdict(Counter)
    for row in past.check_days:
        owner = owners.get(row["check_id"]) or table.owner
        passed[owner].update(dict(zip(row["day"], row["passed"], strict=True)))
        judged[owner].update(dict(zip(row["day"], row["judged"], strict=True)))
    return [{"owner": owner, "passed": _by_day(passed[owner]), "judged": _by_day(judged[owner])} for owner in judged]


def marks(row: Row) -> str:
    """A character for each day from today back: the place of its worst status in STATUSES, or a space."""
    worst = dict(zip(row["day"], row["worst"], strict=True))
    return "".join(str(worst.get(day, " ")) for day in range(max(worst) + 1))


def _by_day(counts: Mapping[int, int]) -> list[int]:
    return [counts.get(day, 0) for day in range(max(counts) + 1)]


def _of_contract(project: Project, table: Contract) -> dict[str, Row]:
    return {
        test.id: {
            "label": label(test.test, test.columns, test.name),
            "owner": test.owner or table.owner,
            "threshold": threshold(test, project),
            "reason": test.description,
            "guard": {"effect": effect, "why": why, "via": test.via, "location": test.location},
        }
        for test, effect, why in guards(table)
    }
