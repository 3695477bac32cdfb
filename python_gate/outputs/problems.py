"""What needs attention now, by the history. The status, the digest and the report all show this list."""

from __future__ import annotations

import datetime as dt
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from python_gate import sql
from python_gate.contract import Contract, Project, Test
from python_gate.outputs.wording import after_hold_back, clip, finding, rebuild, span
from python_gate.result import BLOCKING, Check, plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

KINDS = ("blocked", "held back", "crashed", "not built", "faulty", "failing", "stale", "quarantine", "warning")

# The newest load and build of each table, with the runs that have gone wrong since its last good one.
_RUNS = """
    with attempts as not materialized (
        from runs where command in ('load', 'build')
    ), good as (
        select table_name, command, max(recorded_at) filter (status not in ('blocked', 'crashed', 'failed')) as good_at,
            arg_max({'run_id': run_id, 'status': status, 'at': run_at}, recorded_at) as newest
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

# A publish that was held back judged rows that nobody sees, so it says nothing about the stored table.
_STORED = """
    with results as not materialized (
        from check_results
        anti join (from runs where command = 'build' and status = 'blocked') using (run_id, table_name)
        where layer = 'warehouse' and status != 'skipped'
    ), marks as (
        select table_name, check_id, max(run_at) as last_at, max(run_at) filter (status = 'pass') as passed_at,
            coalesce(max(run_at) filter (status in ('pass', 'warn')), '-infinity') as allowed_at
        from results group by all
    )
    select * exclude (allowed_at),
        min(run_at) over (partition by table_name, check_id, status != 'warn' and run_at > allowed_at) as since
    from (from results where status != 'pass') join marks using (table_name, check_id)
    where run_at > coalesce(passed_at, '-infinity')
    qualify row_number() over (partition by table_name, check_id order by run_at desc) = 1 and run_at = last_at
    order by table_name, check_id
"""


@dataclass(frozen=True)
class Problem:
    kind: str
    table: str
    owner: str | None
    since: dt.datetime | None
    summary: str
    next_step: str
    checks: tuple[Check, ...] = ()
    layer: str = "gate"
    rows: int = 0  # in quarantine

    @property
    def blocks(self) -> bool:
        return self.kind in ("blocked", "held back")

    @property
    def owners(self) -> list[str]:
        """The table's owner, and those of the checks at fault."""
        return list(dict.fromkeys(filter(None, [self.owner, *(check.owner for check in self.checks)])))

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "table": self.table,
            "owners": self.owners,
            "since": self.since and self.since.astimezone(dt.timezone.utc).isoformat(timespec="seconds"),
            "summary": self.summary,
            "checks": [finding(check) for check in self.checks],
            "next": self.next_step,
        }


def problems(project: Project, con: DuckDBPyConnection, now: dt.datetime) -> list[Problem]:
    """Worst first. Tables and tests that have left the project are no longer anyone's problem."""
    found = [*_of_runs(project, con), *_of_stored(project, con), *_backlog(project, con)]
    judged = {problem.table for problem in found if problem.kind == "stale" and problem.layer == "warehouse"}
    found += [problem for problem in _gone_stale(project, con, now) if problem.table not in judged]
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


def records(con: DuckDBPyConnection, query: str) -> list[dict[str, Any]]:
    rows = con.execute(query).fetchall()
    return [dict(zip([column[0] for column in con.description], row, strict=True)) for row in rows]


def check_of(row: dict[str, Any], table: Contract) -> Check:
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


def _of_runs(project: Project, con: DuckDBPyConnection) -> Iterator[Problem]:
    runs = [run for run in records(con, _RUNS) if run["table_name"] in project.tables]
    runs = [run for run in runs if run["attempts"] or run["status"] in ("warned", "quarantined")]
    wanted = ", ".join({sql.literal(run["blocked_run"] or run["run_id"]) for run in runs}) or "null"
    faults: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in records(con, f"from check_results where status != 'pass' and run_id in ({wanted}) order by check_id"):
        faults.setdefault((row["table_name"], row["run_id"]), []).append(row)
    for run in runs:
        table, run_id = project.tables[run["table_name"]], run["blocked_run"] or run["run_id"]
        checks = [check_of(row, table) for row in faults.get((table.name, run_id), [])]
        failed = tuple(check for check in checks if check.status in BLOCKING)
        failed += tuple(check for check in checks if check.status == "quarantine")  # they explain `quarantine_rate`
        about = (table.name, table.owner)
        if run["command"] == "build":
            if run["blocked"]:
                text = f"The new version failed its tests. {after_hold_back(table.materialized == 'view')}"
                yield Problem("held back", *about, run["blocked_since"], text, rebuild(table.name), failed, "warehouse")
            elif run["attempts"] and not failed:
                step = f"see dbt's log, then run `dbt build --select {shlex.quote(table.name + '+')}`"
                yield Problem("not built", *about, run["since"], "dbt could not build it.", step, (), "warehouse")
            continue
        if run["blocked"]:
            text = f"{run['blocked']:,} batches were" if run["blocked"] > 1 else "A batch was"
            step = f"fix the data or the contract, then try it with `dq check {shlex.quote(table.name)} FILE`"
            yield Problem(
                "blocked", *about, run["blocked_since"], f"{text} stopped, and none has landed since.", step, failed
            )
        if run["status"] == "crashed":
            step = f"run `dq load {shlex.quote(table.name)} FILE` again; a retry is safe"
            yield Problem("crashed", *about, run["run_at"], "The last load died before it finished.", step)
        if not run["attempts"]:
            for owner, warned in _by_owner([check for check in checks if check.status == "warn"]).items():
                step = "look at the data, or change the threshold"
                yield Problem(
                    "warning", table.name, owner, run["run_at"], "The last batch landed with a warning.", step, warned
                )


def _of_stored(project: Project, con: DuckDBPyConnection) -> Iterator[Problem]:
    groups: dict[tuple[str, str, str | None], list[tuple[Check, dict[str, Any]]]] = {}
    landed = _last_landed(con)
    for row in records(con, _STORED):
        table = project.tables.get(row["table_name"])
        if not table or not (table.fault or any(test.id == row["check_id"] for test in table.tests)):
            continue
        check = check_of(row, table)
        is_stale = check.kind == "freshness" and check.status != "error"
        kind = "stale" if is_stale else "warning" if check.status == "warn" else "failing"
        if (
            kind != "stale" or landed.get(table.name, row["run_at"]) <= row["run_at"]
        ):  # else the gate has judged it since
            groups.setdefault((kind, table.name, check.owner), []).append((check, row))
    for (kind, name, owner), members in groups.items():
        checks, rows = zip(*members, strict=True)
        count = plural(len(checks), "test")
        text = {
            "failing": f"{count} failed on the published table, so readers see these rows.",
            "warning": f"{count} warned on the published table.",
            "stale": "The newest data was too old when it was last tested.",
        }[kind]
        if all(check.status == "error" for check in checks):
            text = f"{count} could not run. The table may not be built yet."
        again = "dbt source freshness" if checks[0].test == "source_freshness" else "dq test"
        step = f"{'bring in new data' if kind == 'stale' else 'fix the data or the test'}, then run `{again}`"
        yield Problem(kind, name, owner, min(row["since"] for row in rows), text, step, checks, "warehouse")


def _last_landed(con: DuckDBPyConnection) -> dict[str, dt.datetime]:
    query = "select table_name, max(run_at) from runs where command = 'load' and loaded > 0 group by all"
    return dict(con.execute(query).fetchall())


def _gone_stale(project: Project, con: DuckDBPyConnection, now: dt.datetime) -> Iterator[Problem]:
    """Data is at least as old as its load, so this needs no look at the table."""
    ids = {test.id for table in project.tables.values() for test in table.tests if test.kind == "freshness"}
    query = f"""
        select table_name, check_id, max(run_at) from check_results
        where layer = 'warehouse' and status = 'pass' and check_id in ({", ".join(map(sql.literal, ids)) or "null"})
        group by all
    """
    passes = {(table, check): at for table, check, at in con.execute(query).fetchall()}
    for name, landed in _last_landed(con).items():
        table = project.tables.get(name)
        overdue = []
        for test in table.tests if table else ():
            if (hours := _allowed_hours(test)) is not None and (now - landed).total_seconds() > hours * 3600:
                limit = dt.timedelta(hours=hours)
                passed = passes.get((name, test.id), landed)
                # A pass after the load had expired shows that something else feeds the table too.
                if (due := (passed if passed > landed + limit else landed) + limit) < now:
                    overdue.append((due, hours, test.owner))
        if table and overdue:
            due, hours, owner = min(overdue, key=lambda entry: entry[0])
            text = f"No batch has landed for {span(now - landed)}; its data may be {hours:g} hours old at most."
            step = f"see why the extract stopped, then run `dq load {shlex.quote(name)} FILE`"
            yield Problem("stale", name, owner or table.owner, due, text, step)


def _allowed_hours(test: Test) -> float | None:
    names = {"freshness": ["max_lag_hours"], "source_freshness": ["warn_after_hours", "error_after_hours"]}
    limits = [test.arguments.get(name) for name in names.get(test.test, [])]
    try:
        return min(float(limit) for limit in limits if limit is not None)
    except (TypeError, ValueError):  # no limit, or another package's test of the same name
        return None


def _backlog(project: Project, con: DuckDBPyConnection) -> Iterator[Problem]:
    query = """
        select table_name, owner, sum(n), min(oldest), arg_max(reject_reason, (n, reject_reason))
        from (
            select table_name, owner, reject_reason, count(*) as n, min(rejected_at) as oldest
            from rejected_rows where status = 'open' group by all
        ) group by all
    """
    for name, owner, rows, oldest, reason in con.execute(query).fetchall():
        if table := project.tables.get(name):
            text = f"{plural(rows, 'row')} waiting in quarantine, most often for {clip(reason or 'no given reason')}."
            step = f"`dq quarantine list {shlex.quote(name)}`"
            yield Problem("quarantine", name, owner or table.owner, oldest, text, step, rows=rows)


def _by_owner(checks: list[Check]) -> dict[str | None, tuple[Check, ...]]:
    owners = dict.fromkeys(check.owner for check in checks)
    return {owner: tuple(check for check in checks if check.owner == owner) for owner in owners}
