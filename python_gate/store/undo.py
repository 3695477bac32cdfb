"""Take a batch out of its table, and put back what it displaced."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT
from python_gate.contract import Contract
from python_gate.database import Db, survives
from python_gate.job import Call, TableShape
from python_gate.sql import Predicate, Relation
from python_gate.store import displaced, quarantine
from python_gate.store.batches import Landed
from python_gate.store.history import History


@dataclass(frozen=True)
class Counts:
    removed: int  # the batch's rows
    restored: int  # rows that it had overwritten or deleted
    closed: int  # its open rejects
    reopened: int  # rejects of other batches that it had closed
    columns: tuple[str, ...]  # that it had added or widened, and that are as before


@dataclass(frozen=True)
class Undoing:
    """A batch, and the table that it is to leave. It is used while the warehouse is held."""

    history: History
    contract: Contract
    shape: TableShape
    runs: Sequence[Landed]  # its own
    later: Sequence[Landed]  # of the batches that landed after it, oldest first

    @property
    def db(self) -> Db:
        return self.history.db

    @property
    def run_ids(self) -> list[str]:
        return [run.run_id for run in self.runs]

    @property
    def is_own(self) -> Predicate:
        """Holds of its stored rows, and is never null."""
        return Predicate(f"coalesce({sql.any_of(run.rows(self.db.dialect) for run in self.runs)}, false)")

    def kept(self, run: Landed) -> Relation | None:
        """What a run displaced, if that is anything, and it is still kept. Its owner may have erased some of it."""
        if not run.displaced or not run.displaced_table or not self.db.columns(self.history.table(run.displaced_table)):
            return None
        return displaced.rows(self.history, run.displaced_table, [run.run_id])

    def has_lost_rows(self, run: Landed) -> bool:
        """Whether a run may have displaced rows that are not kept."""
        return run.displaced != 0 and not self.kept(run)

    @cached_property
    def _kept_rows(self) -> list[Relation]:
        return [rows for run in self.runs if (rows := self.kept(run))]

    @cached_property
    def returning(self) -> Relation | None:
        """The rows of other batches that it displaced, in the table's columns."""
        shape = self.shape
        if not shape.columns or not self._kept_rows:
            return None
        parts = (
            displaced.in_columns(self.db, rows, shape.columns, shape.definition.defaults) for rows in self._kept_rows
        )
        return sql.union(f"select * from {part} kept where not {self.is_own}" for part in parts)

    @cached_property
    def unfitting_columns(self) -> list[str]:
        """Those whose type has changed since, so that a value would not return as it was."""
        found = []
        for rows in self._kept_rows:
            for column, old in self.db.columns(rows).items():
                new = self.shape.columns.get(column, old)
                if new != old and not survives(self.db, rows, column, old, new):
                    found.append(column)
        return found


def carry_out(undoing: Undoing, call: Call, reason: str) -> Counts:
    """In one transaction."""
    history = undoing.history
    db = history.db
    contract = undoing.contract
    of_runs = sql.all_of(
        [f"table_name = {db.dialect.literal(contract.name)}", db.dialect.is_one_of("run_id", undoing.run_ids)]
    )
    with db.transaction():
        old_columns = _old_columns(undoing)
        rows = _swap_rows(undoing, old_columns) if undoing.shape.columns else (0, 0)
        rejects = quarantine.undo(history, contract.name, undoing.run_ids, call.run_id)
        counts = Counts(*rows, *rejects, tuple(old_columns))
        displaced.release(history, contract.name, undoing.run_ids)
        db.rows(f"delete from {history.table('removals')} where {of_runs}")
        db.rows(f"update {history.table('runs')} set undone_by = {db.dialect.literal(call.run_id)} where {of_runs}")
        db.insert(history.table("runs"), [_run_row(undoing, call, reason, counts)])
        displaced.expire(history, call)
    return counts


def _swap_rows(undoing: Undoing, old_columns: Mapping[str, str | None]) -> tuple[int, int]:
    db = undoing.db
    table = undoing.contract.relation
    returning = undoing.returning
    for column, kind in old_columns.items():  # first, as DuckDB alters no table after a change of its rows
        name = db.dialect.name(column)
        if kind:  # the batch's own values needn't fit, as they go
            db.rows(db.dialect.retype(table, column, kind, db.dialect.try_cast(name, kind)))
        else:
            db.rows(f"alter table {table} drop column {name}")
    [(removed,)] = db.rows(f"delete from {table} where {undoing.is_own}")
    if returning is None:
        return removed, 0
    gone = {*(column.lower() for column, kind in old_columns.items() if not kind), *undoing.shape.definition.generated}
    names = db.dialect.names(column for column in undoing.shape.columns if column.lower() not in gone)
    query = f"select {names} from {returning} returning_rows"
    key = [db.dialect.name(column) for column in undoing.contract.settings.key if column in undoing.shape.columns]
    if key and undoing.contract.settings.load != "append":  # another writer may have stored the key since
        taken = db.keep(f"select {', '.join(key)} from {table} where {sql.has_match(key, returning, key)}").if_any
        if taken:
            query += f" where not {sql.has_match(key, taken, key)}"
    return removed, db.rows(f"insert into {table} ({names}) {db.dialect.keeps_given_values} {query}")[0][0]


def _old_columns(undoing: Undoing) -> Mapping[str, str | None]:
    """The batch's changes of the columns that nothing else needs. None stands for a column that it added."""
    db = undoing.db
    shape = undoing.shape
    if any(run.displaced != 0 for run in undoing.later):  # undoing that one may need them
        return {}
    parts = [sql.where(undoing.contract.relation, f"not {undoing.is_own}"), *filter(None, [undoing.returning])]
    found = {}
    for column, old in {name: kind for run in undoing.runs[::-1] for name, kind in run.old_columns.items()}.items():
        if column not in shape.columns or column.lower() in shape.definition.fixed or column in (BATCH_ID, LOADED_AT):
            continue
        if old is None:
            has_value = f"{db.dialect.name(column)} is not null"
            is_free = not any(db.rows(f"select 1 from {rows} where {has_value} limit 1") for rows in parts)
        else:
            is_free = not shape.definition.keeps_wider_types and all(
                survives(db, rows, column, shape.columns[column], old) for rows in parts
            )
        if is_free:
            found[column] = old
    return found


def _run_row(undoing: Undoing, call: Call, reason: str, counts: Counts) -> dict[str, object]:
    return {
        "run_id": call.run_id,
        "layer": "gate",
        "command": "undo",
        "table_name": undoing.contract.name,
        "owner": undoing.contract.owner,
        "status": "passed",
        "run_at": call.clock,
        "recorded_at": dt.datetime.now(dt.timezone.utc),
        "batch_id": undoing.runs[0].batch_id,
        "loaded": counts.restored,
        "deleted": counts.removed,
        "note": reason,
    }
