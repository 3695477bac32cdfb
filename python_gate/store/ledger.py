"""What the warehouse and its history say about a table, before a batch is judged."""

from __future__ import annotations

import datetime as dt
import json

from python_gate import sql
from python_gate.batch import BATCH_ID, REJECT_ID, Batch
from python_gate.contract import Contract
from python_gate.errors import WarehouseError
from python_gate.job import Call, Definition, Job, TableShape, TableState
from python_gate.sql import Relation
from python_gate.store import loads, prior
from python_gate.store.history import VERSION, History, time


def shape(history: History, contract: Contract) -> TableShape:
    if contract.is_external:  # a file for it is judged alone
        return TableShape()
    db = history.db
    table = db.shape(contract)
    if not history.exists:
        return table
    landed = f"{loads.not_undone(history, contract.name)} runs where spellings is not null"
    for (latest,) in db.rows(f"select spellings from {landed} order by recorded_at desc limit 1"):
        return table._replace(spellings=json.loads(latest))  # each landed run stores all that is known so far
    return TableShape(is_left_over=True) if _is_left_over(history, contract, table) else table


def _is_left_over(history: History, contract: Contract, table: TableShape) -> bool:
    """Whether an undone batch created the table, and nobody has put a row into it or built on it."""
    if BATCH_ID not in table.columns or table.definition._replace(keeps_wider_types=False) != Definition():
        return False
    created_it = f"{loads.runs(history, contract.name)} runs where old_columns = 'null' and undone_by is not null"
    db = history.db
    return bool(db.rows(f"select 1 from {created_it}")) and not db.rows(f"select 1 from {contract.relation} limit 1")


def state(history: History, call: Call, job: Job, batch: Batch, table: TableShape, since: dt.datetime) -> TableState:
    """`since` is how far back the sizes of earlier batches are wanted."""
    contract = job.contract
    found = TableState(table, batch_id=job.batch_id or call.run_id)
    if batch.relation is None:
        return found
    lookalikes = 0
    if history.exists:
        landed = f"{loads.runs(history, contract.name)} runs"
        alike = f"count(case when {prior.looks_alike(history, job, batch)} then 1 end)"
        [(count, highest, lookalikes)] = history.db.rows(f"select count(*), max(batch_number), {alike} from {landed}")
        found = found._replace(batch_number=max(count, highest or 0) + 1)
    if history.exists and contract.settings.load != "append":
        origins = _origins(history, contract.name)
        found = found._replace(origins=origins, open_rejects=_open_rejects(history, contract.name))
    if history.version == VERSION and (contract.settings.deleted_when or contract.settings.replace_by):
        of_table = f"table_name = {history.db.dialect.literal(contract.name)}"
        found = found._replace(removals=sql.where(history.table("removals"), of_table))
    if history.exists and contract.settings.learn_volume:
        found = found._replace(volumes=_volumes(history, contract.name, since, call.clock))
    if job.is_replay:
        _refuse_closed_rows(history, batch)
        return found._replace(last_snapshot=_last_snapshot(history, contract))
    return prior.with_prior_load(history, call, job, batch, found, has_lookalikes=lookalikes > 0)


def _last_snapshot(history: History, contract: Contract) -> int:
    snapshots = f"{loads.loads(history, contract.name)} loads where {loads.mode(contract)} = 'replace'"
    return int(history.db.rows(f"select coalesce(max(number), 0) from {snapshots}")[0][0])


def _origins(history: History, table: str) -> Relation:
    """Rows that a replay landed have its id as their `_batch_id`, and are as old as the batches that they came in."""
    of_loads = "batch_id, run_at as loaded_at, null as row_key, number as batch_number"
    of_replays = "closed_by, null, row_key, batch_number"
    return sql.union(
        [
            f"select {of_loads} from {loads.loads(history, table)} loads",
            f"select {of_replays} from {loads.rejects(history, table)} rejects where status = 'replayed'",
        ]
    )


def _open_rejects(history: History, table: str) -> Relation | None:
    db = history.db
    is_open = f"status = 'open' and table_name = {db.dialect.literal(table)}"
    if not db.rows(f"select 1 from {history.table('rejected_rows')} where {is_open} limit 1"):
        return None
    return sql.where(f"{loads.rejects(history, table)} rejects", is_open)


def _volumes(
    history: History, table: str, since: dt.datetime, until: dt.datetime
) -> tuple[tuple[dt.datetime, int], ...]:
    """Flagged batches count too, so that the band follows real growth."""
    dialect = history.db.dialect
    within = f"run_at >= {dialect.literal(since)} and run_at < {dialect.literal(until)}"
    sizes = history.db.rows(f"""
        select {dialect.microseconds("min(run_at)")}, max(arrived)
        from {loads.not_undone(history, table)} runs where {within}
        group by batch_id order by 1
    """)
    return tuple((time(at), count) for at, count in sizes)


def _refuse_closed_rows(history: History, batch: Batch) -> None:
    """A replay reads its rows before it has the lock."""
    is_sent = f"reject_id in (select {REJECT_ID} from {batch.relation})"
    query = f"select count(*) from {history.table('rejected_rows')} where status = 'open' and {is_sent}"
    if history.db.rows(query) != [(batch.rows,)]:
        raise WarehouseError("Another run closed some of these rows meanwhile. Nothing was loaded; replay again.")
