"""Read, close and remove rejected rows."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from python_gate import sql
from python_gate.batch import ROW
from python_gate.landing import Landing
from python_gate.store.history import History

REPLAYED = "_dq_replayed"
# SQL for the `_place` of a replayed row, by which its owner finds it in an export.
FIRST_PLACE = f"(select _dq_first_place from {REPLAYED} as replayed(_dq_number) where _dq_number = {ROW})"


@dataclass(frozen=True)
class Rejected:
    id: str
    reason: str
    place: str
    rejected_at: dt.datetime
    batch_id: str
    malformed_line: str | None
    spellings: str | None  # of the batch that it came in
    values: dict[str, Any]


def _number(text: str) -> float | Decimal:
    """A float was written in its shortest form; a number that is longer was a decimal."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


decoded = json.JSONDecoder(parse_float=_number).decode


def rows(history: History, where: str) -> list[Rejected]:
    if not history.exists:
        return []
    query = f"""
        select reject_id, reject_reason, place, rejected_at, batch_id, malformed_line, spellings, raw_values
        from (select *, rowid as position from {history.rejected} where {where})
        left join (select run_id, spellings from {history.runs} where layer = 'gate') using (run_id)
        order by rejected_at, min(position) over (partition by run_id), split_part(reject_id, '-', -1)::bigint
    """
    return [Rejected(*row[:-1], decoded(row[-1] or "{}")) for row in history.con.execute(query).fetchall()]  # type: ignore[call-arg]


def is_open(table: str | None) -> str:
    return "status = 'open'" + (f" and table_name = {sql.literal(table)}" if table else "")


def summary(history: History, table: str | None) -> list[dict[str, Any]]:
    if not history.exists:
        return []
    query = f"""
        select table_name, reject_reason, owner, count(*), min(rejected_at), max(rejected_at)
        from {history.rejected} where {is_open(table)} group by all order by 1, 4 desc, 2
    """
    names = ("table", "reason", "owner", "rows", "oldest", "newest")
    return [dict(zip(names, row, strict=True)) for row in history.con.execute(query).fetchall()]


def knows(history: History, table: str, ids: Sequence[str]) -> bool:
    query = f"select 1 from {history.rejected} where table_name = $1 and reject_id in (select unnest($2)) limit 1"
    return history.exists and bool(history.con.execute(query, [table, list(ids)]).fetchall())


def stage_replay(history: History, replayed: Sequence[Rejected]) -> None:
    """Make the table REPLAYED: each row's number in the replay, its id, and when and where it first arrived."""
    history.con.execute(
        f"""create or replace temp table {REPLAYED} as
        select number as {ROW}, reject_id, rejected_at as _dq_arrived_at, place as _dq_first_place
        from unnest(from_json($1, '["VARCHAR"]')) with ordinality ids(reject_id, number)
        join {history.rejected} using (reject_id)""",
        [json.dumps([row.id for row in replayed])],
    )


def still_open(history: History) -> int:
    query = f"select count(*) from {history.rejected} semi join {REPLAYED} using (reject_id) where status = 'open'"
    return int(history.con.execute(query).fetchall()[0][0])


def close_replayed(history: History, landing: Landing) -> None:
    """Rows that landed, or have a newer version, are closed. The rest stay open, with today's reasons."""
    result = landing.result
    again = landing.rejected or "select 0 as number, null as status, null as reject_reason, null as owner"
    history.con.execute(f"""
        update {history.rejected} as old set
            status = fate,
            reject_reason = if(fate = 'open', new.reject_reason::varchar, old.reject_reason),
            closed_at = if(fate = 'open', null, {sql.literal(result.as_of)}),
            closed_by = if(fate = 'open', null, {sql.literal(result.run_id)})
        from (
            select *, coalesce(status::varchar, 'replayed') as fate
            from {REPLAYED} left join ({again}) on number = {ROW}
        ) new
        where old.reject_id = new.reject_id
    """)


def discard(history: History, table: str, note: str, ids: Sequence[str] | None, matching: str | None) -> int:
    if not history.exists:
        return 0
    chosen = sql.all_of(
        [is_open(table), "$2::varchar[] is null or reject_id in (select unnest($2))", "contains(reject_reason, $3)"]
    )
    query = f"update {history.rejected} set status = 'discarded', closed_at = now(), note = $1 where {chosen}"
    return int(history.con.execute(query, [note, None if ids is None else list(ids), matching or ""]).fetchall()[0][0])


def prune(history: History, before: dt.datetime, table: str | None, include_open: bool) -> int:
    """A batch that loses rows has its exported file marked as unfinished: finishing rewrites or removes it."""
    if not history.exists:
        return 0
    age = "coalesce(closed_at, rejected_at)" if include_open else "closed_at"
    old = sql.all_of([f"{age} < {sql.literal(before)}", table and f"table_name = {sql.literal(table)}"])
    touched = f"run_id in (select run_id from {history.rejected} where {old})"
    history.con.execute(f"update {history.runs} set exported_at = null where export_uri is not null and {touched}")
    return int(history.con.execute(f"delete from {history.rejected} where {old}").fetchall()[0][0])
