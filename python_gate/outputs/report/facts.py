"""The history, reduced in SQL to what the report draws: its size follows days, not runs."""

from __future__ import annotations

import datetime as dt
import json
import re
import shlex
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from python_gate.contract import Contract, Project
from python_gate.outputs.problems import Problem, check_of, is_unaudited, records
from python_gate.outputs.wording import finding, label, threshold

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

DAYS, BATCHES = 365, 200
KEYS = ("key", "grain", "unique", "unique_combination_of_columns")
GATES_OWN = ("format", "schema", "type", "key", "volume", "learned_volume", "quarantine_rate")
STATUSES = ["skipped", "pass", "warn", "quarantine", "fail", "error"]  # a day shows its last in this order

Row = dict[str, Any]

_DAY = "epoch_us(run_at) // 86400000000"
_RANK = f"case status {' '.join(f'when {status!r} then {rank}' for rank, status in enumerate(STATUSES))} end"

# The gate names these after a column only when they fail, so each kind is one check here.
_RESULTS = """(
    select * replace (if(check_name = check_id and test in ('format', 'schema', 'type'), test, check_id) as check_id)
    from check_results
)"""
_CHECKS = f"""
    with daily as (
        select table_name, check_id, {_DAY} - {{first}} as day, max({_RANK}) as worst, max(run_at) as last_at,
            count(*) filter (status = 'pass') as passed, count(*) filter (status != 'skipped') as judged
        from {_RESULTS} where {_DAY} >= {{first}} group by all
    ), series as (
        select table_name, check_id, max(last_at) filter (judged > 0) as judged_at, max(last_at) as last_at,
            list(day) as day, list(worst) as worst, list(passed) as passed, list(judged) as judged
        from daily group by all
    )
    select distinct on (table_name, check_id) c.* exclude (sample, run_at), day, worst, passed, judged
    from {_RESULTS} c join series s
        on (c.table_name, c.check_id) = (s.table_name, s.check_id) and c.run_at = coalesce(judged_at, last_at)
    order by c.table_name, c.check_id, {_RANK} desc
"""
_FAILURES = f"""
    select distinct on (table_name, check_id) * exclude (run_at), epoch(run_at) as happened
    from {_RESULTS} where status not in ('pass', 'skipped') and {_DAY} >= {{first}}
    order by table_name, check_id, run_at desc
"""
_VOLUME = f"""
    select table_name,
        max_by([epoch(run_at)::bigint, arrived, volume_low, volume_high, (status = 'blocked')::int], run_at, {BATCHES})
            as batches
    from runs where command = 'load' and status not in ('already_loaded', 'crashed') and arrived is not null
    group by all
"""
_QUARANTINE = """
    select table_name, reject_reason, count(*) as n, epoch(min(rejected_at)) as oldest
    from rejected_rows where status = 'open' group by all order by n desc, reject_reason
"""


def facts(project: Project, con: DuckDBPyConnection, found: list[Problem], now: dt.datetime) -> Row:
    [(first, last)] = con.execute(f"select min({_DAY}), max({_DAY}) from runs").fetchall()
    last = int(now.timestamp() // 86400) if last is None else last
    first = last if first is None else max(first, last - DAYS + 1)

    def by_table(query: str) -> dict[str, list[Row]]:
        groups = defaultdict(list)
        for row in records(con, query.format(first=first)):
            groups[row["table_name"]].append(row)
        return groups

    checks, failures, volume, quarantine = map(by_table, (_CHECKS, _FAILURES, _VOLUME, _QUARANTINE))
    tables = [
        {
            "name": name,
            "argument": shlex.quote(name),
            "kind": table.kind,
            "owner": table.owner,
            "description": table.description,
            "gaps": _gaps(table),
            "batches": [batch for row in volume[name] for batch in reversed(row["batches"])],
            "quarantine": [[row["reject_reason"], row["n"], row["oldest"]] for row in quarantine[name][:20]],
            "open": sum(row["n"] for row in quarantine[name]),
            **_checks(project, table, checks[name], failures[name], last - first + 1),
        }
        for name, table in sorted(project.tables.items())
    ]
    return {
        "project": project.name,
        "written": now.timestamp(),
        "first": first,
        "days": last - first + 1,
        "problems": [{**problem.to_dict(), "rows": problem.rows} for problem in found],
        "tables": tables,
    }


def _gaps(table: Contract) -> list[str]:
    if table.fault or table.kind == "project":  # their tests are unknown, or of no table
        return []
    tests = {test.test for test in (*table.key_tests, *table.tests)}
    missing = {
        "key test": tests.isdisjoint(KEYS),
        "freshness test": table.kind == "source" and all(test.kind != "freshness" for test in table.tests),
        "owner": not table.owner,
        "audit": is_unaudited(table),
    }
    return [gap for gap, is_missing in missing.items() if is_missing]


def _checks(project: Project, table: Contract, rows: list[Row], failures: list[Row], days: int) -> Row:
    """The contract's tests and the gate's own, with their days; and for each owner, passes and results a day."""
    checks: dict[str, Row] = {
        test.id: {
            "label": label(test.test, test.columns, test.name),
            "owner": test.owner or table.owner,
            "threshold": threshold(test, project),
            "reason": test.description,
            "severity": test.severity,
        }
        for test in (*table.key_tests, *table.tests)
    }
    scores: dict[str | None, tuple[list[int], list[int]]] = defaultdict(lambda: ([0] * days, [0] * days))
    for row in rows:
        check, marks = check_of(row, table), [" "] * days
        passed, judged = scores[check.owner]
        for day, worst, passes, results in zip(row["day"], row["worst"], row["passed"], row["judged"], strict=True):
            if day < days:
                marks[day] = str(worst or 0)
                passed[day] += passes
                judged[day] += results
        if check.id not in checks and (table.fault or check.test in GATES_OWN):
            name = label(check.test, check.columns, check.name)
            checks[check.id] = {"label": name, "owner": check.owner, "threshold": check.expected}
            checks[check.id]["severity"] = row["severity"]
        if check.id in checks:
            checks[check.id] |= {"status": check.status, "days": "".join(marks)}
    for row in failures:
        if row["check_id"] in checks:
            text = finding(replace(check_of(row, table), expected=""))
            failure = {"at": row["happened"], "text": text, "records": _sample(row, table)}
            checks[row["check_id"]]["failure"] = failure
    return {
        "checks": [{"id": key, **check} for key, check in checks.items()],
        "scores": [{"owner": owner, "passed": passed, "judged": judged} for owner, (passed, judged) in scores.items()],
    }


def _sample(row: Row, table: Contract) -> list[list[tuple[str, str | None]]]:
    """A column may have become sensitive since the sample was stored, and a test may have given it another name."""
    if table.fault:  # so nobody knows which columns are sensitive
        return []
    # The test may have changed since, so what it read then is judged by the stored words.
    words = f"{row['column_names'] or ''} {row['expected'] or ''}".lower()
    read_sensitive = any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", words) for name in table.sensitive)
    open_columns = {column.name.lower() for column in table.columns} - table.sensitive

    def is_shown(name: str) -> bool:
        return name.lower() in open_columns if read_sensitive else name.lower() not in table.sensitive

    shown = [
        [(name, None if value is None else str(value)[:200]) for name, value in record.items() if is_shown(name)]
        for record in json.loads(row["sample"] or "[]")
    ]
    return [record for record in shown if record]
