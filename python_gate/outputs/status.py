"""The problems as text, for a terminal or a digest."""

from __future__ import annotations

import datetime as dt
from collections import Counter

from python_gate.outputs.problem import Problem
from python_gate.outputs.wording import clip, finding, listing, span


def status(found: list[Problem], now: dt.datetime, has_runs: bool) -> str:
    if not found and not has_runs:
        return "No run is recorded yet. Start with `dq load` or `dq test`."
    if not found:
        return "Nothing is blocked, stale, failing or in quarantine."
    counts = ", ".join(f"{kind}: {count}" for kind, count in Counter(problem.kind for problem in found).items())
    return "\n\n".join([*(described(problem, now) for problem in found), counts.capitalize()])


def unaudited(names: list[str]) -> str:
    lines = [
        f"NOT AUDITED {', '.join(listing(names, 20))}",
        "dbt publishes these tables before it runs their blocking tests.",
        "Next: to audit them, give them the hook `dq.audit()` as `dq init` does, and remove any `dq_audit: false`",
    ]
    return "\n  ".join(lines)


def described(problem: Problem, now: dt.datetime) -> str:
    since = problem.since and problem.since.astimezone(dt.timezone.utc)
    when = f", since {since:%Y-%m-%d %H:%M} UTC ({span(now - since)})" if since else ""
    lines = [
        problem.summary,
        *(f"- {line}" for line in listing([finding(check) for check in problem.checks], 10)),
        f"Owner: {clip(', '.join(problem.owners)) or 'nobody; set meta.owner'}",
        f"Next: {problem.next_step}",
    ]
    return "\n  ".join([f"{problem.kind.upper()} {problem.table}{when}", *lines])
