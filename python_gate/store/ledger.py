"""What earlier loads say about a new batch: how its table spells values, and whether it is a repeat."""

from __future__ import annotations

import datetime as dt
import hashlib
import json
from collections.abc import Callable
from dataclasses import replace

from python_gate import sql
from python_gate.batch import BATCH_ID, MALFORMED, Batch
from python_gate.contract import Contract
from python_gate.landing import Call, Earlier
from python_gate.store.history import History
from python_gate.store.warehouse import Connection

LANDED = "layer = 'gate' and command = 'load' and status in ('passed', 'warned', 'quarantined')"
# DuckDB's hash may change between its versions. These values show which hash made a fingerprint.
_CANARY = (
    "hash('DQ Gate, longer than 12 bytes', 'a', 7, 7.5::double, 7.5::decimal(9, 2), timestamp '2026-03-01', true, null)"
)


def time(microseconds: int) -> dt.datetime:
    return dt.datetime.fromtimestamp(0, dt.timezone.utc) + dt.timedelta(microseconds=microseconds)


def _loads(history: History, table: str) -> str:
    return f"{history.runs} where table_name = {sql.literal(table)} and {LANDED}"


def fingerprint(con: Connection, batch: Batch) -> str:
    """The same for the same rows in any order. A sum, as xor would cancel a pair of equal rows."""
    fields = sorted((field for field in batch.fields if field.lands), key=lambda field: field.name.lower())
    # A misfit's typed value is null, so its raw one is added; a batch without any hashes as if none were possible.
    odd = [f"case when {sql.name(f.misfit)} then {sql.name(f.raw)}::varchar end" for f in fields if f.misfit]
    odd += [MALFORMED] * bool(batch.malformed)
    row = f"hash({sql.names(field.name for field in fields) or 0})"
    extra = (
        f"sum(hash(concat_ws(chr(31), {', '.join(odd)}))) filter (where coalesce({', '.join(odd)}) is not null)"
        if odd
        else "null"
    )
    [(canary, *sums)] = con.execute(f"select {_CANARY}, sum(hash({row})), {extra} from {batch.relation}").fetchall()
    digest = hashlib.sha256(repr([sums, [field.name.lower() for field in fields]]).encode()).hexdigest()
    return f"{canary:x}-{digest[:32]}"


def spellings(history: History, table: str) -> dict[str, str]:
    """Each landed run stores all that is known so far."""
    if not history.exists:
        return {}
    query = f"select arg_max(spellings, recorded_at) from {_loads(history, table)}"
    return dict(json.loads(history.con.execute(query).fetchall()[0][0] or "{}"))


def volumes(
    history: History, table: str, since: dt.datetime, until: dt.datetime
) -> tuple[tuple[dt.datetime, int], ...]:
    """Clock and size of the batches that landed, flagged ones too, so that the band follows real growth."""
    if not history.exists:
        return ()
    within = f"run_at >= {sql.literal(since)} and run_at < {sql.literal(until)}"
    query = f"select epoch_us(min(run_at)), max(arrived) from {_loads(history, table)} and {within}"
    query += " group by batch_id order by 1"
    return tuple((time(at), count) for at, count in history.con.execute(query).fetchall())


def earlier(
    history: History, contract: Contract, stored: dict[str, str], batch: Batch, call: Call, mine: Callable[[], str]
) -> Earlier | None:
    """The load that this batch repeats, or whose `batch_id` it takes. `mine` gives its fingerprint, if need be."""
    if not history.exists or not batch.rows or batch.relation is None or call.command == "replay":
        return None
    con = history.con
    loads = f"select * from {_loads(history, contract.name)}"
    loads += "" if contract.settings.load == "append" else " order by recorded_at desc limit 1"
    alike = f"batch_id = {sql.literal(call.batch_id)}" if call.batch_id else f"arrived = {batch.rows}"
    query = f"select batch_id, fingerprint, epoch_us(run_at), loaded, quarantined, arrived from ({loads}) where {alike}"
    by_value = 3  # comparing rows is slow, and a repeat is of a recent batch
    for batch_id, theirs, at, loaded, quarantined, arrived in con.execute(
        f"{query} order by recorded_at desc"
    ).fetchall():
        own = f"{contract.relation} where {BATCH_ID} = {sql.literal(batch_id)}"
        same = arrived == batch.rows and theirs == mine()
        comparable = arrived != batch.rows or theirs.split("-")[0] == mine().split("-")[0]
        if not comparable and by_value > 0 and BATCH_ID in stored:
            same = _holds(con, batch, own, stored)
        by_value -= 1
        if same or call.batch_id:
            left = con.execute(f"select count(*) from {own}").fetchall()[0][0] if BATCH_ID in stored else 0
            found = Earlier(batch_id, time(at), same, left >= loaded)
            return _with_rejects(found, history, contract, BATCH_ID in stored) if quarantined else found
    return None


def _with_rejects(found: Earlier, history: History, contract: Contract, has_rows: bool) -> Earlier:
    """A row that was replayed, and has been deleted since, is no longer accounted for: it has to arrive again."""
    of_table = f"{history.rejected} where table_name = {sql.literal(contract.name)}"
    rejects, replayed = f"{of_table} and batch_id = {sql.literal(found.batch_id)}", "status = 'replayed'"
    left = f"(select count(*) from {contract.relation} where {BATCH_ID} = closed_by)" if has_rows else "0"
    landed = f"select closed_by, count(*) as n from {of_table} and {replayed} group by 1"
    whole = f"select closed_by from ({landed}) where n <= {left}"
    counting = f"{rejects} and (not {replayed} or closed_by in ({whole}))"
    set_aside = f"select coalesce(raw_values, malformed_line) from {counting}"
    return replace(found, set_aside=set_aside, replays=f"select closed_by from {rejects} and {replayed}")


def _holds(con: Connection, batch: Batch, landed: str, stored: dict[str, str]) -> bool:
    """Without a comparable fingerprint: whether the batch has every row that an earlier one landed."""
    known = {name.lower() for name in stored}
    names = sql.names(field.name for field in batch.fields if field.name.lower() in known)
    missing = f"select {names} from {landed} except all select {names} from {batch.relation}"
    return con.execute(f"select exists (from {landed}) and not exists ({missing})").fetchall() == [(True,)]
