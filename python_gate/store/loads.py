"""The history's landed batches and their rejected rows, as relations that have each batch's number."""

from __future__ import annotations

from python_gate import sql
from python_gate.contract import Contract
from python_gate.sql import Relation
from python_gate.store.history import History

IS_SCREENED = "coalesce(loader = 'caller', false)"
ACCEPTED = "layer = 'gate' and status in ('passed', 'warned', 'quarantined')"


def runs(history: History, table: str) -> Relation:
    """The runs in which a batch of this table landed, undone or not."""
    of_table = f"table_name = {history.db.dialect.literal(table)}"
    return sql.where(f"{history.readable('runs')} runs", f"{of_table} and command = 'load' and {ACCEPTED}")


def not_undone(history: History, table: str) -> Relation:
    return sql.where(f"{runs(history, table)} runs", "undone_by is null")


def loads(history: History, table: str) -> Relation:
    """The runs that were not undone, with the column `number`."""
    return sql.where(f"{_numbered(history, table)} numbered", "undone_by is null")


def _numbered(history: History, table: str) -> Relation:
    """Format 1 stored no number, so there it is the run's position."""
    number = "coalesce(batch_number, row_number() over (partition by table_name order by recorded_at))"
    return sql.subquery(f"select *, {number} as number from {runs(history, table)} runs")


def mode(contract: Contract) -> str:
    """SQL over `loads`: how the batch landed. Format 1 didn't store that, so today's contract has to say."""
    return f"coalesce(load_mode, '{contract.settings.load}')"


def rejects(history: History, table: str) -> Relation:
    """The table's rejected rows, with the `batch_number`, `spellings` and `loader` of the batch that each came in."""
    return sql.subquery(f"""
        select rejected.*, coalesce(loads.number, 0) as batch_number, loads.spellings, loads.loader
        from {history.readable("rejected_rows")} rejected
        left join {_numbered(history, table)} loads on loads.run_id = rejected.run_id
        where rejected.table_name = {history.db.dialect.literal(table)}
    """)
