"""A table's batches, as the history has them."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT
from python_gate.contract import Contract
from python_gate.sql import Dialect, Predicate
from python_gate.store import landed_files, loads
from python_gate.store.history import History, time


class Landed(NamedTuple):
    """A load or a replay that landed, and was not undone."""

    run_id: str
    clock: dt.datetime
    command: str
    batch_id: str
    number: int | None  # of a load in format 2
    mode: str
    arrived: int
    loaded: int
    rejected: int  # superseded rows too
    displaced: int | None  # None if it isn't known
    displaced_table: str | None  # None unless its displaced rows are kept
    was_screened: bool
    old_columns: Mapping[str, str | None]

    def rows(self, dialect: Dialect) -> Predicate:
        """Holds of its stored rows. Only under `append` does a batch_id name one batch."""
        conditions = [f"{BATCH_ID} = {dialect.literal(self.batch_id)}"]
        if self.mode != "append":
            conditions.append(f"{LOADED_AT} = {dialect.literal(self.clock)}")
        return sql.all_of(conditions)

    def is_of_batch(self, other: Landed) -> bool:
        """A batch that landed again has several runs. Two with one id and one clock can't be told apart."""
        is_alike = self.mode == "append" or self.clock == other.clock or (self.number or -1) == other.number
        return self.batch_id == other.batch_id and is_alike


def landed(history: History, contract: Contract) -> list[Landed]:
    """Oldest first."""
    if not history.exists:
        return []
    db = history.db
    found = db.rows(f"""
        select run_id, {db.dialect.microseconds("run_at")}, command, batch_id, batch_number, {loads.mode(contract)},
            arrived, loaded, quarantined, displaced, displaced_table, {loads.IS_SCREENED}, old_columns
        from {history.readable("runs")} runs
        where table_name = {db.dialect.literal(contract.name)} and command in ('load', 'replay') and {loads.ACCEPTED}
            and undone_by is null
        order by recorded_at
    """)
    runs = [
        Landed(run_id, time(clock), *about, json.loads(old_columns or "null") or {})  # type: ignore[call-arg]
        for run_id, clock, *about, old_columns in found
    ]
    return [run._replace(displaced=0) if run.mode == "append" else run for run in runs]


def landed_with(history: History, table: str, run_ids: Sequence[str]) -> tuple[str, ...]:
    """The other tables of these runs, whose batches still stand."""
    dialect = history.db.dialect
    others = f"{dialect.is_one_of('run_id', run_ids)} and table_name <> {dialect.literal(table)}"
    query = f"select table_name from {history.table('runs')} where {others} and {loads.ACCEPTED} and undone_by is null"
    return tuple(sorted({name for (name,) in history.db.rows(query)}))


def listed(history: History, table: str) -> list[dict[str, Any]]:
    """Newest first, with the blocked and the undone ones. A repeat that loaded nothing is no batch."""
    if not history.exists:
        return []
    db = history.db
    found = db.rows(f"""
        select batch_id, {db.dialect.microseconds("run_at")},
            case when {loads.IS_SCREENED} and command = 'load' then 'screen' else command end,
            files, arrived, loaded, quarantined, coalesce(deleted, 0),
            case when undone_by is null then status else 'undone' end
        from {history.readable("runs")} runs
        where table_name = {db.dialect.literal(table)} and command in ('load', 'replay')
            and status not in ('already_loaded', 'crashed')
        order by recorded_at desc
    """)
    keys = ("batch_id", "time", "command", "files", "rows", "loaded", "quarantined", "deleted", "status")
    batches = [dict(zip(keys, row, strict=True)) for row in found]
    return [batch | {"time": time(batch["time"]), "files": landed_files.names(batch["files"])} for batch in batches]
