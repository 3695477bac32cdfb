"""What needs attention now, by the history. The status, the digest and the report all show this list."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from python_gate import sql
from python_gate.contract import Contract, Project
from python_gate.outputs import staleness
from python_gate.outputs.backlog import backlog
from python_gate.outputs.problem import KINDS, Kind, Problem, command
from python_gate.outputs.timeline import OF_STORED_TABLES, RUNS, Row, records, shown_check
from python_gate.outputs.wording import after_hold_back, clip
from python_gate.result import BLOCKING, Check, plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# The newest load and build of each table, with the runs that have gone wrong since its last good one.
_WRITES = f"""
    with attempts as not materialized (
        from {RUNS} where command in ('load', 'build') and undone_by is null
    ), good as (
        select table_name, command, max(recorded_at) filter (status not in ('blocked', 'crashed', 'failed')) as good_at,
            arg_max({{'run_id': run_id, 'status': status, 'at': run_at}}, recorded_at) as newest
        from attempts group by all
    ), bad as (
        select table_name, command, count(*) as attempts, min(run_at) as since,
            min(run_at) filter (status = 'blocked') as blocked_since,
            arg_max(run_id, recorded_at) filter (status = 'blocked') as blocked_run,
            count(*) filter (status = 'blocked') as blocked
        from attempts join good using (table_name, command)
        where status in ('blocked', 'crashed', 'failed') and (good_at is null or recorded_at > good_at)
        group by all
    )
    select table_name, command, newest.run_id, newest.status, newest.at as run_at, bad.* exclude (table_name, command)
    from good left join bad using (table_name, command)
"""

# The tests whose latest result on the stored table is no pass. `stale_since` is null if a batch has landed after it.
_STORED = f"""
    with marks as (
        select table_name, check_id, max(run_at) as last_at, max(run_at) filter (status = 'pass') as passed_at,
            coalesce(max(run_at) filter (status in ('pass', 'warn')), '-infinity') as allowed_at
        from {OF_STORED_TABLES} group by all
    )
    select * exclude (allowed_at),
        min(run_at) over (partition by table_name, check_id, status != 'warn' and run_at > allowed_at) as since,
        min(run_at) filter (landed_at is null or landed_at <= run_at) over same_check as stale_since
    from (from {OF_STORED_TABLES} where status != 'pass')
    join marks using (table_name, check_id)
    left join {staleness.LAST_LANDED} using (table_name)
    where run_at > coalesce(passed_at, '-infinity')
    window same_check as (partition by table_name, check_id)
    qualify row_number() over (same_check order by run_at desc) = 1 and run_at = last_at
    order by table_name, check_id
"""


def problems(project: Project, con: DuckDBPyConnection, now: dt.datetime) -> list[Problem]:
    """Worst first. Tables and tests that have left the project are no longer anyone's problem."""
    found = list(_of_writes(project, con))
    unbuilt = {problem.table for problem in found if problem.kind in ("held back", "not built")}
    for problem in _of_stored(project, con):
        # That the tests of a table that isn't there can't run is no second problem.
        if problem.table not in unbuilt or any(check.status != "error" for check in problem.checks):
            found.append(problem)
    found += backlog(project, con)
    found = _with_overdue(found, list(staleness.overdue(project, con, now)))
    stopped = {problem.table for problem in found if problem.kind in ("blocked", "crashed", "stale")}
    found += [problem for problem in staleness.silent(project, con, now) if problem.table not in stopped]
    found += [
        Problem("faulty", table.name, table.owner, None, clip(table.fault), "fix the contract")
        for table in project.tables.values()
        if table.fault
    ]
    return sorted(found, key=lambda problem: (KINDS.index(problem.kind), problem.table, problem.owner or ""))


def is_unaudited(table: Contract) -> bool:
    """Whether dbt publishes a table before its blocking tests run. It is a gap in the setup, and pages nobody."""
    holds_rows = table.materialized not in ("", "view", "ephemeral")
    return holds_rows and not table.audited and any(test.severity == "error" for test in table.tests)


def _with_overdue(found: list[Problem], overdue: list[Problem]) -> list[Problem]:
    """A table that is overdue and has failed a freshness test is stale once, since whichever came first."""
    due = {problem.table: problem.since for problem in overdue}
    merged = []
    for problem in found:
        if problem.kind == "stale":
            problem = replace(problem, since=min(filter(None, [problem.since, due.get(problem.table)])))
        merged.append(problem)
    tested = {problem.table for problem in found if problem.kind == "stale"}
    return merged + [problem for problem in overdue if problem.table not in tested]


def _of_writes(project: Project, con: DuckDBPyConnection) -> Iterator[Problem]:
    runs = [run for run in records(con, _WRITES) if run["table_name"] in project.tables]
    runs = [run for run in runs if run["attempts"] or run["status"] in ("warned", "quarantined")]
    wanted = ", ".join({sql.literal(run["blocked_run"] or run["run_id"]) for run in runs}) or "null"
    faults = defaultdict(list)
    for row in records(con, f"from check_results where status != 'pass' and run_id in ({wanted}) order by check_id"):
        faults[row["table_name"], row["run_id"]].append(row)
    for run in runs:
        rows = faults[run["table_name"], run["blocked_run"] or run["run_id"]]
        checks = [shown_check(project, row) for row in rows]
        yield from (_of_build if run["command"] == "build" else _of_load)(project, run, checks)


def _at_fault(checks: list[Check]) -> tuple[Check, ...]:
    """Those that quarantine come last. They explain `quarantine_rate`."""
    failed = [check for check in checks if check.status in BLOCKING]
    return (*failed, *(check for check in checks if check.status == "quarantine"))


def _of_build(project: Project, run: Row, checks: list[Check]) -> Iterator[Problem]:
    table = project.tables[run["table_name"]]
    failed = _at_fault(checks)
    build = command(project, "dbt", "build", "--select", f"{table.name}+")
    if run["blocked"]:
        text = f"The new version failed its tests. {after_hold_back(table.materialized == 'view')}"
        step = f"fix the data or the model, then run `{build}`"
        yield Problem("held back", table.name, table.owner, run["blocked_since"], text, step, failed, "warehouse")
    elif run["attempts"] and not failed:
        text = "dbt could not build it."
        step = f"see dbt's log, then run `{build}`"
        yield Problem("not built", table.name, table.owner, run["since"], text, step, layer="warehouse")


def _of_load(project: Project, run: Row, checks: list[Check]) -> Iterator[Problem]:
    table = project.tables[run["table_name"]]
    if run["blocked"]:
        batches = f"{run['blocked']:,} batches were" if run["blocked"] > 1 else "A batch was"
        text = f"{batches} stopped, and none has landed since."
        step = f"fix the data or the contract, then try it with `{command(project, 'dq', 'check', table.name, 'FILE')}`"
        yield Problem("blocked", table.name, table.owner, run["blocked_since"], text, step, _at_fault(checks))
    if run["status"] == "crashed":
        step = f"run `{command(project, 'dq', 'load', table.name, 'FILE')}` again; a retry is safe"
        yield Problem("crashed", table.name, table.owner, run["run_at"], "The last load died before it finished.", step)
    if run["attempts"]:
        return
    warned = [check for check in checks if check.status == "warn"]
    for owner in dict.fromkeys(check.owner for check in warned):
        own = tuple(check for check in warned if check.owner == owner)
        step = "look at the data, or change the threshold"
        yield Problem("warning", table.name, owner, run["run_at"], "The last batch landed with a warning.", step, own)


def _of_stored(project: Project, con: DuckDBPyConnection) -> Iterator[Problem]:
    groups: dict[tuple[Kind, str, str | None], list[tuple[Check, dt.datetime]]] = defaultdict(list)
    for row in records(con, _STORED):
        table = project.tables.get(row["table_name"])
        if not table or not (table.fault or any(test.id == row["check_id"] for test in table.tests)):
            continue
        check = shown_check(project, row)
        kind = _kind_of_stored(check)
        if since := row["stale_since" if kind == "stale" else "since"]:
            groups[kind, table.name, check.owner].append((check, since))
    for (kind, name, owner), members in groups.items():
        checks, times = zip(*members, strict=True)
        again = ("dbt", "source", "freshness") if checks[0].test == "source_freshness" else ("dq", "test")
        cure = "bring in new data" if kind == "stale" else "fix the data or the test"
        step = f"{cure}, then run `{command(project, *again)}`"
        yield Problem(kind, name, owner, min(times), _summary_of_stored(kind, checks), step, checks, "warehouse")


def _kind_of_stored(check: Check) -> Kind:
    if check.kind == "freshness" and check.status != "error":
        return "stale"
    return "warning" if check.status == "warn" else "failing"


def _summary_of_stored(kind: Kind, checks: tuple[Check, ...]) -> str:
    tests = plural(len(checks), "test")
    if kind == "stale":
        return "The newest data was too old when it was last tested."
    if kind == "warning":
        return f"{tests} warned on the published table."
    if all(check.status == "error" for check in checks):
        return f"{tests} could not run. The table may not be built yet."
    return f"{tests} failed on the published table, so readers see these rows."
