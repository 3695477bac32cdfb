"""The history's landed batches and their rejected rows, as relations that have each batch's number."""

from __future__ import annotations

from python_gate import sql
from python_gate.contract import Contract
from python_gate.sql import Predicate, Relation
from python_gate.store.history import History


def is_landed(history: History, table: str) -> Predicate:
    """Holds of the runs in which a batch of this table landed."""
    landed = "layer = 'gate' and command = 'load' and status in ('passed', 'warned', 'quarantined')"
    return Predicate(f"table_name = {history.db.dialect.literal(table)} and {landed}")


def loads(history: History, table: str) -> Relation:
    """Those runs, with the column `number`. Format 1 stored none, so there it is the run's position."""
    number = "coalesce(batch_number, row_number() over (partition by table_name order by recorded_at))"
    return sql.subquery(
        f"select *, {number} as number from {history.readable('runs')} runs where {is_landed(history, table)}"
    )


def mode(contract: Contract) -> str:
    """SQL over `loads`: how the batch landed. Format 1 didn't store that, so today's contract has to say."""
    return f"coalesce(load_mode, '{contract.settings.load}')"


def rejects(history: History, table: str) -> Relation:
    """The table's rejected rows, with the `batch_number` and the `spellings` of the batch that each came in."""
    return sql.subquery(f"""
        select rejected.*, coalesce(loads.number, 0) as batch_number, loads.spellings
        from {history.readable("rejected_rows")} rejected
        left join {loads(history, table)} loads on loads.run_id = rejected.run_id
        where rejected.table_name = {history.db.dialect.literal(table)}
    """)
