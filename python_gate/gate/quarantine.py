"""The life of rejected rows: list, export, replay, discard, prune."""

from __future__ import annotations

import builtins
import datetime as dt
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from python_gate.batch import BATCH_ID, LOADED_AT
from python_gate.contract import Contract, Project
from python_gate.database import Destination, LocalDb
from python_gate.engine.repeats import FUNCTION_REASON
from python_gate.errors import ContractError
from python_gate.gate import flow
from python_gate.gate.exporting import finish_exports
from python_gate.gate.jobs import statements_worded
from python_gate.inputs.fixes import Cells, read_cells
from python_gate.job import Call, Job, RejectedRow, Replay, RuleFunction
from python_gate.result import Check, Result, plural
from python_gate.store import ledger, quarantine, sheets
from python_gate.store.history import History

log = logging.getLogger("dq")


class Quarantine:
    """`gate.quarantine`. Tables are named as in `gate.load`."""

    def __init__(self, project: Project, destination: Callable[[str], Destination]) -> None:
        """`destination` gives that of a database."""
        self._project = project
        self._destination = destination

    def rows(self, table: str) -> builtins.list[RejectedRow]:
        """The open rows."""
        with self._history(self._database(table)) as history:
            return quarantine.rows(history, self._name(history, table))

    def list(self, table: str | None = None) -> builtins.list[dict[str, Any]]:
        """Open rows, counted by table, reason and owner, with the times of the oldest and the newest."""
        groups = []
        for database in self._databases(table):
            with self._history(database) as history:
                groups += quarantine.summary(history, table and self._name(history, table))
        return groups

    def export(self, table: str, path: str | Path) -> int:
        """Write the open rows to a .csv, .xlsx or .parquet file, for their owner to fix. Gives their number."""
        rows = self.rows(table)
        if rows and not any(row.values for row in rows):  # malformed lines alone: give them cells to fill in
            rows[0] = rows[0]._replace(values=dict.fromkeys(self._columns(table)))
        try:
            sheets.write(rows, Path(path))
        except OSError as error:
            raise ContractError(f"Can't write {path}: {error.strerror}. Name another file.") from None
        return len(rows)

    def replay(
        self,
        table: str,
        path: str | Path | None = None,
        *,
        as_of: dt.datetime | None = None,
        extra: Sequence[RuleFunction] = (),
    ) -> Result:
        """Send the open rows, or those of a fixed export, through the gate. Rows that pass land, and are closed."""
        contract = self._project.source(table)
        call = Call.new("replay", as_of)
        stored = {row.id: row for row in self.rows(contract.name)}
        rows = [*stored.values()]
        notes: builtins.list[Check] = []
        if path is not None:
            cells = read_cells(Path(path), [*sheets.columns(rows)], sheets.ID)
            notes += self._closed_since_export(contract, cells, Path(path))
            rows = self._with_fixes(contract.name, stored, cells, Path(path))
        empty = [row for row in rows if not row.values]
        # A function's rule is in no contract, so without it nothing can say that a row as it was is now good.
        unchanged = [row for row in rows if not extra and FUNCTION_REASON in row.reason and row == stored[row.id]]
        notes += _not_sent(contract, "format", empty, "malformed, with no cell filled in")
        notes += _not_sent(contract, "extra", unchanged, "unchanged since a function rejected it")
        unsent = {row.id for row in (*empty, *unchanged)}
        result = Result(contract.name, "passed", 0, 0, 0, [], contract.owner, "replay")
        if sent := [row for row in rows if row.id not in unsent]:
            job = Job(contract, Replay(sent), functions=extra)
            [result] = flow.run(self._destination(contract.database), self._project, [job], call)
        return replace(
            result,
            status="quarantined" if unsent else result.status,
            rows=len(rows),
            quarantined=result.quarantined + len(unsent),
            checks=[*result.checks, *notes],
        )

    def discard(self, table: str, reason: str, *, ids: Sequence[str] | None = None, matching: str | None = None) -> int:
        """Close open rows for good: all, those with these ids, or those whose `reject_reason` has this text."""
        if not reason.strip():
            raise ContractError("A discard needs a reason. Say why these rows will never be loaded.")
        with self._history(self._database(table), write=True) as history:
            chosen = None if ids is None else cast(LocalDb, history.db).texts([ids] if isinstance(ids, str) else ids)
            return quarantine.discard(history, self._name(history, table), reason, chosen, matching)

    def prune(self, older_than: dt.timedelta, table: str | None = None, *, include_open: bool = False) -> int:
        """Remove rows that were closed longer ago than that, from the warehouse and from `quarantine_uri`."""
        before = dt.datetime.now(dt.timezone.utc) - older_than
        removed = 0
        for database in self._databases(table):
            with self._history(database, write=True) as history:
                removed += quarantine.prune(history, before, table and self._name(history, table), include_open)
            finish_exports(self._destination(database))
        return removed

    def _database(self, table: str) -> str:
        """Where a table's rejects are: in its source's file or, if the contract is gone, in the target's."""
        named = self._project.sources_named(table)
        return named[0].database if len(named) == 1 and not named[0].is_external else self._project.target.database

    def _databases(self, table: str | None) -> builtins.list[str]:
        return [self._database(table)] if table else self._project.databases_with_history

    @contextmanager
    def _history(self, database: str, write: bool = False) -> Iterator[History]:
        """It creates no warehouse where there is none."""
        destination = self._destination(database)
        with destination.connect() as db, statements_worded(db), db.hold(write and destination.exists):
            yield History.of(db)

    def _name(self, history: History, table: str) -> str:
        """Rows stay within reach when their contract is faulty, or gone."""
        contract = self._project.tables.get(table)
        if (contract and contract.kind == "source") or quarantine.summary(history, table):
            return table
        return self._project.source(table).name

    def _columns(self, table: str) -> builtins.list[str]:
        """The names that the contract or the stored table has."""
        try:
            contract = self._project.source(table)
        except ContractError:
            return []
        with self._history(self._database(table)) as history:
            names = [*(column.name for column in contract.columns), *ledger.shape(history, contract).columns]
        return [*{name.lower(): name for name in names if name not in (BATCH_ID, LOADED_AT)}.values()]

    def _closed_since_export(self, contract: Contract, cells: Sequence[Cells], path: Path) -> builtins.list[Check]:
        """Refuses a file that is no export of this table."""
        ids = Counter(record.get(sheets.ID) for record in cells)
        if None in ids or max(ids.values(), default=1) > 1:
            raise ContractError(
                f"Each row of {path.name} needs its own {sheets.ID}, as exported. Remove added or copied rows."
            )
        with self._history(self._database(contract.name)) as history:
            statuses = quarantine.statuses(history, contract.name, cast(LocalDb, history.db).texts([*map(str, ids)]))
        if cells and not statuses:
            raise ContractError(
                f"No row of {path.name} is from the quarantine of {contract.name}. Name the table that it came from."
            )
        closed = [f"{plural(count, 'row')} as {status}" for status, count in statuses.items() if status != "open"]
        found = f"not sent, as they were closed since {path.name} was exported: {', '.join(closed)}"
        return [Check("closed", "closed", "skipped", found=found, kind="gate")] if closed else []

    def _with_fixes(
        self, table: str, rows: dict[str, RejectedRow], cells: Sequence[Cells], path: Path
    ) -> builtins.list[RejectedRow]:
        known = [*self._columns(table), *dict.fromkeys(name for row in rows.values() for name in row.values)]
        suffix = path.suffix.lower()
        names, added = sheets.data_headings(cells[0] if cells else (), known, suffix)
        if added and rows:  # such as the owner's notes, which must not become columns of the warehouse
            log.warning("%s has columns that %s doesn't, which are left out: %s", path.name, table, ", ".join(added))
        fixed = []
        for record in cells:
            if row := rows.get(str(record[sheets.ID])):
                edited = {name: record[heading] for heading, name in names.items()}
                fixed.append(row._replace(values=sheets.fixed(row, edited, suffix)))
        return fixed


def _not_sent(contract: Contract, test: str, rows: Sequence[RejectedRow], why: str) -> list[Check]:
    if not rows:
        return []
    found = f"{plural(len(rows), 'row')} not sent: {why}. Fix it in an export, or discard it"
    places = tuple(sorted(row.place for row in rows)[:3])
    count = len(rows)
    return [
        Check(test, test, "quarantine", [], count, count, contract.owner, found=found, examples=places, kind="gate")
    ]
