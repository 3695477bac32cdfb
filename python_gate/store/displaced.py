"""Stored rows that a batch deletes or overwrites, kept for `undo_days` in tables of the schema `dq`.

Each shape that a table has had gets a table of its own there, so none is ever altered.
"""

from __future__ import annotations

import datetime as dt
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from python_gate import sql
from python_gate.change import Change, RowChange
from python_gate.database import Db
from python_gate.job import Call
from python_gate.sql import Relation
from python_gate.store.history import History, time

RUN = "_dq_run_id"  # of the run that displaced the row


class Displaced(NamedTuple):
    size: int | None = 0  # None if it isn't known
    table: str | None = None  # where the rows are kept


class _Keeping(NamedTuple):
    """A run whose displaced rows are kept."""

    run_id: str
    source: str
    table: str
    days: float
    clock: dt.datetime
    recorded_at: dt.datetime


def keep(history: History, change: Change, rows: RowChange) -> Displaced:
    """Call it once the table has its new columns, and before any row goes."""
    contract = change.contract
    if not rows.displaces or not change.state.shape.columns:
        return Displaced()
    db = history.db
    if not contract.settings.undo_days:
        if rows.displaces == rows.deletes:  # then deleting counts them
            return Displaced(None)
        return Displaced(db.rows(f"select count(*) from {contract.relation} where {rows.displaces}")[0][0])
    shape = hashlib.sha256(repr((contract.name, db.columns(contract.relation))).encode()).hexdigest()
    name = f"displaced_{re.sub('[^a-z0-9]+', '_', contract.name.lower())[:32]}_{shape[:12]}"
    run = f"cast({db.dialect.literal(change.result.run_id)} as {db.dialect.text_type})"
    query = f"select *, {run} as {RUN} from {contract.relation}"
    db.rows(f"create table if not exists {history.table(name)} as {query} where false")
    [(size,)] = db.rows(f"insert into {history.table(name)} {query} where {rows.displaces}")
    return Displaced(size, name)


def rows(history: History, table: str, run_ids: Sequence[str]) -> Relation:
    return sql.where(history.table(table), history.db.dialect.is_one_of(RUN, run_ids))


def in_columns(db: Db, kept: Relation, columns: Mapping[str, str], defaults: Mapping[str, str]) -> Relation:
    """Kept rows in the columns and types that their table has now. `defaults` go by lower-case name."""
    theirs = db.columns(kept)
    items = []
    for column, kind in columns.items():
        name = db.dialect.name(column)
        if column not in theirs:
            items.append(f"cast({defaults.get(column.lower(), 'null')} as {kind}) as {name}")
        elif theirs[column] != kind:
            items.append(f"{db.dialect.try_cast(name, kind)} as {name}")
        else:
            items.append(name)
    return sql.subquery(f"select {', '.join(items)} from {kept} kept")


def expire(history: History, call: Call, changes: Sequence[Change] = ()) -> None:
    """Remove what is past its time, of every table. `changes` are those that this call has recorded."""
    keeping = _keeping(history)
    now = dt.datetime.now(dt.timezone.utc)
    days = {change.contract.name: change.contract.settings.undo_days for change in changes}
    snapshots = {
        each.contract.name for each in changes if each.result.lands and each.table and each.table.mode == "replace"
    }

    def is_expired(run: _Keeping) -> bool:
        age = now - run.recorded_at
        if call.is_backfill and run.source in days:
            age = max(age, call.clock - run.clock)
        is_older_version = run.source in snapshots and run.run_id != call.run_id
        return is_older_version or age >= dt.timedelta(days=days.get(run.source, run.days))

    # A load of another table may be adding to what it keeps.
    if claimed := {source for source in {run.source for run in keeping if is_expired(run)} if history.db.claim(source)}:
        keeping = _keeping(history)
        going = [run for run in keeping if run.source in claimed and is_expired(run)]
        _remove(history, keeping, going, merges_removals=True)
    literal = history.db.dialect.literal
    for source in {run.source for run in keeping if run.days != days.get(run.source, run.days)}:
        of_table = f"table_name = {literal(source)} and displaced_table is not null"
        history.db.rows(f"update {history.table('runs')} set undo_days = {literal(days[source])} where {of_table}")


def release(history: History, source: str, run_ids: Sequence[str]) -> None:
    """For runs whose rows are back in their table."""
    keeping = _keeping(history)
    _remove(history, keeping, [run for run in keeping if run.source == source and run.run_id in run_ids])


def _keeping(history: History) -> list[_Keeping]:
    times = ", ".join(map(history.db.dialect.microseconds, ("run_at", "recorded_at")))
    found = history.db.rows(f"""
        select run_id, table_name, displaced_table, undo_days, {times}
        from {history.table("runs")} where displaced_table is not null
    """)
    return [
        _Keeping(run_id, source, table, days, time(clock), time(at)) for run_id, source, table, days, clock, at in found
    ]


def _remove(history: History, keeping: list[_Keeping], going: list[_Keeping], merges_removals: bool = False) -> None:
    db = history.db
    for source, table in {(run.source, run.table) for run in going}:
        run_ids = [run.run_id for run in going if run.table == table]
        if all(run.run_id in run_ids for run in keeping if run.table == table):
            db.rows(f"drop table if exists {history.table(table)}")
        elif db.columns(history.table(table)):  # its owner may have dropped it, to erase its rows
            db.rows(f"delete from {history.table(table)} where {db.dialect.is_one_of(RUN, run_ids)}")
        of_runs = f"table_name = {db.dialect.literal(source)} and {db.dialect.is_one_of('run_id', run_ids)}"
        db.rows(f"update {history.table('runs')} set displaced_table = null where {of_runs}")
        if merges_removals:  # of one key's removals, only the newest still matters
            removals = history.table("removals")
            is_same = "newer.table_name = older.table_name and newer.row_key = older.row_key"
            newer = f"select 1 from {sql.where(removals, of_runs)} newer where {is_same}"
            db.rows(
                f"delete from {removals} as older where exists ({newer} and newer.batch_number > older.batch_number)"
            )
