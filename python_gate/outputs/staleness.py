"""Sources whose batches have stopped. Data is at least as old as its load, so this needs no look at the table."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from typing import TYPE_CHECKING

from python_gate import sql
from python_gate.contract import Project, Test
from python_gate.outputs.problem import Problem, command
from python_gate.outputs.timeline import LANDED, OF_STORED_TABLES
from python_gate.outputs.wording import span
from python_gate.result import plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LAST_LANDED = f"(select table_name, max(run_at) as landed_at from {LANDED} where loaded > 0 group by all)"
_LEAST_SILENCE = 3  # days

# The days that a feed usually pauses for. A weekend counts among them, and one outage doesn't.
_RHYTHMS = f"""
    with days as (
        select table_name, epoch_us(run_at) // 86400000000 as day, max(run_at) as landed_at from {LANDED} group by all
    ), pauses as (
        select *, day - lag(day) over (partition by table_name order by day) as pause from days
        qualify row_number() over (partition by table_name order by day desc) <= 30
    )
    select table_name, max(landed_at), quantile_disc(pause, 0.9) from pauses group by all having count(pause) >= 2
"""


def overdue(project: Project, con: DuckDBPyConnection, now: dt.datetime) -> Iterator[Problem]:
    """Those whose last batch is older than a freshness test allows."""
    passes = _last_passes(project, con)
    for name, landed in con.execute(f"from {LAST_LANDED}").fetchall():
        table = project.tables.get(name)
        if not table:
            continue
        deadlines = []
        for test in table.tests:
            hours = _allowed_hours(test)
            if hours is None or (now - landed).total_seconds() <= hours * 3600:
                continue
            limit = dt.timedelta(hours=hours)
            due = landed + limit
            passed = passes.get((name, test.id), landed)
            if passed > due:  # so something else feeds the table too
                due = passed + limit
            if due < now:
                deadlines.append((due, hours, test.owner))
        if deadlines:
            due, hours, owner = min(deadlines, key=lambda deadline: deadline[0])
            text = f"No batch has landed for {span(now - landed)}; its data may be {hours:g} hours old at most."
            yield Problem("stale", name, owner or table.owner, due, text, _restart(project, name))


def silent(project: Project, con: DuckDBPyConnection, now: dt.datetime) -> Iterator[Problem]:
    """Those with no freshness limit, which have paused for over twice as long as they usually do."""
    for name, landed, pause in con.execute(_RHYTHMS).fetchall():
        table = project.tables.get(name)
        if not table or any(_allowed_hours(test) is not None for test in table.tests):
            continue
        if now - landed > dt.timedelta(days=max(2 * pause, _LEAST_SILENCE)):
            text = f"No batch has landed for {span(now - landed)}; the usual gap is {plural(pause, 'day')}."
            step = f"{_restart(project, name)}; or add `dq.freshness` to say how long it may pause"
            yield Problem("silent", name, table.owner, landed, text, step)


def _restart(project: Project, table: str) -> str:
    return f"see why the extract stopped, then run `{command(project, 'dq', 'load', table, 'FILE')}`"


def _last_passes(project: Project, con: DuckDBPyConnection) -> dict[tuple[str, str], dt.datetime]:
    """Of each freshness test on its stored table."""
    ids = {test.id for table in project.tables.values() for test in table.tests if test.kind == "freshness"}
    query = f"""
        select table_name, check_id, max(run_at) from {OF_STORED_TABLES}
        where status = 'pass' and check_id in ({", ".join(map(sql.literal, ids)) or "null"})
        group by all
    """
    return {(table, check): at for table, check, at in con.execute(query).fetchall()}


def _allowed_hours(test: Test) -> float | None:
    names = {"freshness": ["max_lag_hours"], "source_freshness": ["warn_after_hours", "error_after_hours"]}
    limits = [test.arguments.get(name) for name in names.get(test.test, [])]
    try:
        return min(float(limit) for limit in limits if limit is not None)
    except (TypeError, ValueError):  # no limit, or another package's test of the same name
        return None
