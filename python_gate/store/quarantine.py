"""Write, read, close and remove rejected rows."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from python_gate import sql
from python_gate.change import Change
from python_gate.job import RejectedRow
from python_gate.result import Result
from python_gate.sql import Relation
from python_gate.store import loads
from python_gate.store.history import History, time

IS_OPEN = "status = 'open'"
_FROM_THE_ENGINE = (
    "place",
    "raw_values",
    "malformed_line",
    "reject_reason",
    "owner",
    "status",
    "row_key",
    "row_version",
    "row_group",
)


def _number(text: str) -> float | Decimal:
    """A float was written in its shortest form; a number that is longer was a decimal."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


decoded = json.JSONDecoder(parse_float=_number).decode


def write(history: History, change: Change) -> None:
    """The caller holds the transaction."""
    db = history.db
    table = history.table("rejected_rows")
    rejects = change.rejects
    result = change.result
    if rejects.closed:
        db.rows(f"""
            update {table} as stored
            set status = closed.status, row_key = coalesce(closed.row_key, stored.row_key),
                closed_at = {db.dialect.literal(result.as_of)}, closed_by = {db.dialect.literal(result.run_id)}
            from {rejects.closed} closed where stored.reject_id = closed.reject_id
        """)
    if rejects.still_open:
        db.rows(f"""
            update {table} as stored set reject_reason = failed.reject_reason
            from {rejects.still_open} failed where stored.reject_id = failed.reject_id
        """)
    if rejects.repeated:
        is_repeated = f"reject_id in (select reject_id from {rejects.repeated})"
        db.rows(f"update {table} set repeated_by = {db.dialect.literal(result.run_id)} where {is_repeated}")
    if rejects.added:
        added = rejects.added if db.has_transactions else _missing(history, result, rejects.added)
        _insert(history, result, added)


def undo(history: History, table: str, run_ids: Sequence[str], undo_id: str) -> tuple[int, int]:
    """Close what these runs rejected, and open what they closed. Gives both counts."""
    db = history.db
    rejected = history.table("rejected_rows")
    runs = ", ".join(map(db.dialect.literal, run_ids))
    of_table = _of_table(history, table)
    # A bad row that a later batch brought again is now that batch's.
    db.rows(f"""
        update {rejected} as stored set run_id = later.run_id, batch_id = later.batch_id, repeated_by = null
        from {loads.not_undone(history, table)} later
        where stored.table_name = later.table_name and stored.run_id in ({runs}) and stored.repeated_by = later.run_id
            and later.run_id not in ({runs})
    """)
    [(closed,)] = db.rows(f"select count(*) from {rejected} where {of_table} and run_id in ({runs}) and {IS_OPEN}")
    # Those that a later batch superseded too, or undoing that one would open them.
    db.rows(f"""
        update {rejected}
        set status = 'undone', closed_at = current_timestamp, closed_by = {db.dialect.literal(undo_id)}
        where {of_table} and run_id in ({runs}) and status in ('open', 'superseded')
    """)
    [(reopened,)] = db.rows(f"""
        update {rejected} set status = 'open', closed_at = null, closed_by = null
        where {of_table} and closed_by in ({runs})
    """)
    return closed, reopened


def _insert(history: History, result: Result, added: Relation) -> None:
    literal = history.db.dialect.literal
    run = literal(result.run_id)
    clock = literal(result.as_of)
    values = {
        "reject_id": f"concat({run}, '-', number)",
        "run_id": run,
        "table_name": literal(result.table),
        "batch_id": literal(result.batch_id),
        "rejected_at": clock,
        "closed_at": f"case when status <> 'open' then {clock} end",
        "closed_by": f"case when status <> 'open' then {run} end",
        **{column: column for column in _FROM_THE_ENGINE},
    }
    history.db.rows(f"""
        insert into {history.table("rejected_rows")} ({", ".join(values)})
        select {", ".join(values.values())} from {added} added
    """)


def _missing(history: History, result: Result, added: Relation) -> Relation:
    """Those that no interrupted try of this batch has written. Equal rows are counted."""
    literal = history.db.dialect.literal
    of_batch = f"table_name = {literal(result.table)} and batch_id = {literal(result.batch_id)}"
    written = f"select raw_values, count(*) as copies from {history.table('rejected_rows')} where {of_batch} group by 1"
    numbered = f"select *, row_number() over (partition by raw_values order by number) as nth from {added} added"
    query = f"select * from ({numbered}) numbered left join ({written}) written using (raw_values)"
    return history.db.keep(f"{query} where nth > coalesce(copies, 0)").relation


def rows(history: History, table: str) -> list[RejectedRow]:
    """The open ones."""
    if not history.exists:
        return []
    found = history.db.rows(_in_order(history, table, IS_OPEN))
    times = {at: time(at) for at in {row[3] for row in found}}
    return [
        RejectedRow(reject_id, reason, place, times[at], *about, decoded(values or "{}"), screened)  # type: ignore[call-arg]
        for reject_id, reason, place, at, *about, values, screened in found
    ]


def download(history: History, table: str, file: Path, condition: str = IS_OPEN) -> int:
    """Write rows to a Parquet file, which can be read once the warehouse is let go. Gives their number."""
    return history.db.write_parquet(_in_order(history, table, condition), file) if history.exists else 0


def _in_order(history: History, table: str, condition: str) -> str:
    """The fields of `RejectedRow`, in the order in which the rows arrived. An id ends in its row's number."""
    return f"""
        select reject_id as id, reject_reason as reason, place,
            {history.db.dialect.microseconds("rejected_at")} as rejected_at,
            batch_id, batch_number, malformed_line, spellings, raw_values, {loads.IS_SCREENED} as was_screened
        from {loads.rejects(history, table)} rejects where {condition}
        order by rejected_at, batch_number, run_id, length(reject_id), reject_id
    """


def has_screened_rows(history: History, table: str) -> bool:
    if not history.exists:
        return False
    screened = f"{loads.rejects(history, table)} rejects where {IS_OPEN} and {loads.IS_SCREENED}"
    return bool(history.db.rows(f"select 1 from {screened} limit 1"))


def any_open(history: History, table: str, run_ids: Sequence[str]) -> bool:
    """Whether a row that one of these runs set aside is still open."""
    if not run_ids:
        return False
    of_runs = sql.all_of([IS_OPEN, _of_table(history, table), history.db.dialect.is_one_of("run_id", run_ids)])
    return bool(history.db.rows(f"select 1 from {history.table('rejected_rows')} where {of_runs} limit 1"))


def rejected_count(history: History, table: str, run_id: str) -> int:
    """Of the rows that a run set aside, and that are not pruned, those that failed a test."""
    of_run = f"{_of_table(history, table)} and run_id = {history.db.dialect.literal(run_id)}"
    query = f"select count(*) from {history.table('rejected_rows')} where {of_run} and reject_reason <> 'superseded'"
    return int(history.db.rows(query)[0][0])


def summary(history: History, table: str | None) -> list[dict[str, Any]]:
    if not history.exists:
        return []
    microseconds = history.db.dialect.microseconds
    groups = history.db.rows(f"""
        select table_name, reject_reason, owner, count(*),
            {microseconds("min(rejected_at)")}, {microseconds("max(rejected_at)")}
        from {history.table("rejected_rows")} where {sql.all_of([IS_OPEN, _of_table(history, table)])}
        group by 1, 2, 3 order by 1, 4 desc, 2
    """)
    return [
        {"table": name, "reason": reason, "owner": owner, "rows": count, "oldest": time(first), "newest": time(last)}
        for name, reason, owner, count, first, last in groups
    ]


def statuses(history: History, table: str, ids: Relation) -> dict[str, int]:
    """How many of these rows have each status. `ids` has the column `value`."""
    if not history.exists:
        return {}
    chosen = f"{_of_table(history, table)} and reject_id in (select value from {ids})"
    query = f"select status, count(*) from {history.table('rejected_rows')} where {chosen} group by 1 order by 1"
    return dict(history.db.rows(query))


def discard(history: History, table: str, note: str, ids: Relation | None, matching: str | None) -> int:
    if not history.exists:
        return 0
    literal = history.db.dialect.literal
    conditions = [IS_OPEN, _of_table(history, table)]
    if ids:
        conditions.append(f"reject_id in (select value from {ids})")
    if matching:
        conditions.append(f"position({literal(matching)} in reject_reason) > 0")
    [(count,)] = history.db.rows(f"""
        update {history.table("rejected_rows")}
        set status = 'discarded', closed_at = current_timestamp, note = {literal(note)}
        where {sql.all_of(conditions)}
    """)
    return int(count)


def prune(history: History, before: dt.datetime, table: str | None, include_open: bool) -> int:
    """A batch that loses rows has its exported file marked as unfinished: finishing rewrites or removes it."""
    if not history.exists:
        return 0
    db = history.db
    rejected = history.table("rejected_rows")
    age = "coalesce(closed_at, rejected_at)" if include_open else "closed_at"
    is_old = sql.all_of([f"{age} < {db.dialect.literal(before)}", _of_table(history, table)])
    with db.transaction():
        db.rows(f"""
            update {history.table("runs")} set exported_at = null
            where export_uri is not null and run_id in (select run_id from {rejected} where {is_old})
        """)
        return int(db.rows(f"delete from {rejected} where {is_old}")[0][0])


def _of_table(history: History, table: str | None) -> str | None:
    return table and f"table_name = {history.db.dialect.literal(table)}"
