"""The history, reduced in SQL to what the report draws: its size follows days, not runs."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from python_gate.outputs.timeline import OF_STORED_TABLES, RESULTS, RUNS, Row, records

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

DAYS = 365
STATUSES = ["skipped", "pass", "warn", "quarantine", "fail", "error"]  # a day shows its last in this order
_CHARTED_BATCHES = 200
_LISTED_BATCHES = 10  # of each verdict, so that no number of later batches pushes a blocked one out

_DAY = "(epoch_us(run_at) // 86400000000)"
_RANK = f"case status {' '.join(f'when {status!r} then {rank}' for rank, status in enumerate(STATUSES))} end"
_RUN_RANK = f"""
    case status when 'warned' then {STATUSES.index("warn")} when 'quarantined' then {STATUSES.index("quarantine")}
        when 'blocked' then {STATUSES.index("fail")} when 'failed' then {STATUSES.index("fail")}
        when 'crashed' then {STATUSES.index("error")} else {STATUSES.index("pass")} end
"""

_BATCHES = f"""(
    select *, if(undone_by is null, status, 'undone') as verdict from {RUNS}
    where command in ('load', 'replay') and status != 'already_loaded'
)"""
_LISTED = f"""(
    from {_BATCHES} semi join (
        select table_name, unnest(max_by(run_id, recorded_at, {_LISTED_BATCHES})) as run_id
        from {_BATCHES} group by table_name, verdict
    ) using (run_id, table_name)
)"""
_LAST_LOADS = f"""(
    select table_name, arg_max(run_id, recorded_at) as run_id from {_BATCHES}
    where command = 'load' and verdict not in ('crashed', 'undone') group by all
)"""


class Past(NamedTuple):
    """One table's history. A `day` counts back from today, which is 0."""

    activity: list[Row]  # one row, if it has any run
    run_days: list[Row]  # one row, if it has a run in the period
    check_days: list[Row]  # one for each check
    last_failures: list[Row]  # one for each check that has one in the period
    last_load: list[Row]  # the results of its last batch
    stored: list[Row]  # each test's latest status on the stored table
    batches: list[Row]  # those that are listed, newest first
    batch_faults: list[Row]  # their results that were no pass


def today(now: dt.datetime) -> int:
    """In days since 1970."""
    return int(now.timestamp() // 86400)


def whole_days(con: DuckDBPyConnection, now: dt.datetime) -> int:
    """How many days, up to today, have all their results. The older ones were pruned."""
    [(horizon,)] = con.execute(f"select max({_DAY}) from runs where command = 'prune'").fetchall()
    return DAYS if horizon is None else min(DAYS, today(now) - int(horizon) + 1)


def pasts(con: DuckDBPyConnection, now: dt.datetime) -> dict[str, Past]:
    found: dict[str, Past] = defaultdict(lambda: Past(*([] for _ in Past._fields)))
    for part, query in _queries(today(now), whole_days(con, now)).items():
        for row in records(con, query):
            getattr(found[row["table_name"]], part).append(row)
    return found


def _queries(today: int, days: int) -> dict[str, str]:
    day = f"greatest({today} - {_DAY}, 0)"  # the writer's clock may be a little ahead of this one
    is_charted = "command = 'load' and status not in ('already_loaded', 'crashed') and arrived is not null"
    point = "[epoch(run_at)::bigint, arrived, volume_low, volume_high, if(undone_by is null, status = 'blocked', 2)]"
    return {
        "activity": f"""
            select table_name, epoch(max(run_at) filter (command != 'undo')) as ran_at,
                epoch(max(run_at) filter ({is_charted} and undone_by is null and status != 'blocked')) as loaded_at,
                epoch(max(run_at) filter (command = 'build')) as built_at,
                count(*) filter (command in ('load', 'replay') and status != 'already_loaded') as batches,
                max_by({point}, (run_at, recorded_at), {_CHARTED_BATCHES}) filter ({is_charted}) as volumes
            from {RUNS} group by all
        """,
        "run_days": f"""
            select table_name, list(day) as day, list(worst) as worst
            from (
                select table_name, {day} as day, max({_RUN_RANK}) as worst from {RUNS}
                where command != 'undo' and {day} < {days} group by all
            ) group by all
        """,
        "check_days": f"""
            select table_name, check_id, list(day) as day, list(worst) as worst, list(passed) as passed,
                list(judged) as judged
            from (
                select table_name, check_id, {day} as day, max({_RANK}) as worst,
                    count(*) filter (status = 'pass') as passed, count(*) filter (status != 'skipped') as judged
                from {RESULTS} where {day} < {days} group by all
            ) group by all
        """,
        "last_failures": f"""
            select distinct on (table_name, check_id) * exclude (run_at), epoch(run_at) as happened
            from {RESULTS} where status not in ('pass', 'skipped') and {day} < {DAYS}
            order by table_name, check_id, run_at desc
        """,
        "last_load": f"""
            select * exclude (run_at, sample) from check_results semi join {_LAST_LOADS} using (run_id, table_name)
            order by check_id
        """,
        "stored": f"""
            select table_name, check_id, arg_max(status, run_at) as status from {OF_STORED_TABLES} group by all
        """,
        "batches": f"""
            with newest as (
                select table_name, arg_max(run_id, recorded_at) as run_id from {_BATCHES}
                where verdict in ('passed', 'warned', 'quarantined') group by table_name, batch_id
            )
            select batch.* exclude (run_at, recorded_at, exported_at), epoch(batch.run_at) as happened,
                undo.note as undo_reason, newest.run_id is not null as is_named_by_its_id
            from {_LISTED} batch
            left join newest on (newest.run_id, newest.table_name) = (batch.run_id, batch.table_name)
            left join (from {RUNS} where command = 'undo') undo on undo.run_id = batch.undone_by
            order by batch.recorded_at desc
        """,
        "batch_faults": f"""
            select * exclude (run_at) from check_results semi join {_LISTED} using (run_id, table_name)
            where status not in ('pass', 'skipped') order by {_RANK} desc, check_id
        """,
    }
