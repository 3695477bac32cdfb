"""What pages nobody but should not go unread, gathered for each owner."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from python_gate import sql
from python_gate.contract import Project
from python_gate.outputs import paging
from python_gate.outputs.channels import Message
from python_gate.outputs.outbox import State
from python_gate.outputs.problem import Problem
from python_gate.outputs.problems import problems
from python_gate.outputs.samples import told_check
from python_gate.outputs.status import described
from python_gate.outputs.timeline import check_of, records
from python_gate.outputs.untold import dbt_results
from python_gate.outputs.wording import finding, listing
from python_gate.result import Check, Result, plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

WEEK = dt.timedelta(days=7)

_EVENTS = """
    select c.*, count(*) over same as times, epoch(r.recorded_at) as happened
    from check_results c join runs r using (run_id, table_name)
    where r.recorded_at > {since} and (c.status = 'warn' or (c.layer = 'warehouse' and c.status in ('fail', 'error')))
    window same as (partition by table_name, check_id, c.status = 'warn')
    qualify row_number() over (same order by r.recorded_at desc) = 1
    order by table_name, check_id
"""


@dataclass(frozen=True)
class Event:
    """A check that warned, or failed in the warehouse, since the last digest."""

    table: str
    check: Check  # its latest such result
    times: int
    happened: float


@dataclass(frozen=True)
class Digest:
    """Read while the warehouse is open; posted once it is closed."""

    now: dt.datetime
    results: list[tuple[Result, float]]
    standing: list[Problem]
    events: list[Event]
    covers: tuple[str | None, str | None]  # the history after the first `recorded_at`, up to the second

    def post(self, state: State) -> list[Message]:
        messages = paging.post(self.results, state)
        if state.digested != self.covers[0]:  # a concurrent digest got here first
            return messages
        state.digested = self.covers[1]
        warned = [event for event in self.events if event.check.status == "warn"]
        lapsed = [
            event
            for event in self.events
            if event.check.status != "warn" and state.known.get(f"{event.table} {event.check.id}", 0) < event.happened
        ]
        owners = [problem.owner for problem in self.standing] + [event.check.owner for event in warned + lapsed]
        for owner in dict.fromkeys(owners):
            parts = listing([described(problem, self.now) for problem in self.standing if problem.owner == owner], 15)
            for heading, events in (("Failed in dbt, and not failing now:", lapsed), ("Warnings:", warned)):
                lines = [
                    f"- {event.table} {finding(event.check)} ({plural(event.times, 'run')})"
                    for event in events
                    if event.check.owner == owner
                ]
                if lines:
                    parts.append("\n".join([heading, *listing(lines, 25)]))
            title = f"Data quality digest for {owner or 'tables with no owner'}"
            messages.append(Message("digest", title, "\n\n".join([*parts, "More: `dq status` or `dq report`"])))
            state.post(owner, messages[-1])
        return messages


def gather(project: Project, con: DuckDBPyConnection, now: dt.datetime, digested: str | None, backlog: int) -> Digest:
    found = problems(project, con, now)

    def is_due(problem: Problem) -> bool:
        if problem.kind == "quarantine":
            return problem.rows > backlog or (problem.since or now) < now - WEEK
        is_overdue = problem.kind == "silent" or (problem.kind, problem.layer) == ("stale", "gate")
        return is_overdue or problem.kind in ("crashed", "not built", "faulty")

    since = dt.datetime.fromisoformat(digested) if digested else now - WEEK
    events = [
        Event(table.name, told_check(table, check_of(row, table)), row["times"], row["happened"])
        for row in records(con, _EVENTS.format(since=sql.literal(since)))
        if (table := project.tables.get(row["table_name"]))
    ]
    [(newest,)] = con.execute("select max(recorded_at) from runs").fetchall()
    covers = (digested, newest.isoformat() if newest else digested)
    standing = [_without_data(project, problem) for problem in found if is_due(problem)]
    return Digest(now, dbt_results(project, con, found), standing, events, covers)


def _without_data(project: Project, problem: Problem) -> Problem:
    """A contract's fault may quote the environment, and a reject's reason may name a column that came with the data."""
    checks = tuple(told_check(project.tables[problem.table], check) for check in problem.checks)
    summary = {
        "faulty": "Its contract is faulty; `dq status` says how.",
        "quarantine": f"{plural(problem.rows, 'row')} waiting in quarantine.",
    }.get(problem.kind, problem.summary)
    return replace(problem, summary=summary, checks=checks)
