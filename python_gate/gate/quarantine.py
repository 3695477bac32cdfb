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
from typing import Any

from python_gate.batch import BATCH_ID, LOADED_AT
from python_gate.contract import Contract, Project
from python_gate.database import Answer, Destination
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
        return [row for rows in self._rows_by_database(table).values() for row in rows]

    def has_screened_rows(self, table: str) -> bool:
        """Whether any open row is one that `screen` rejected."""
        name = self._name(table)
        return any(self._in_each(lambda history: quarantine.has_screened_rows(history, name)).values())

    def list(self, table: str | None = None) -> builtins.list[dict[str, Any]]:
        """Open rows, counted by table, reason and owner, with the times of the oldest and the newest."""
        return self._summary(table and self._name(table))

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
        """Send the open rows, or those of a fixed export, through the gate. Rows that pass land, and are closed.

        Rows that `screen` rejected don't land: they come back as `result.accepted`.
        """
        contract = self._project.source(table)
        call = Call.new("replay", as_of)
        stored = {row.id: row for row in self._replayable(contract)}
        rows = [*stored.values()]
        notes: builtins.list[Check] = []
        if path is not None:
            cells = read_cells(Path(path), [*sheets.columns(rows)], sheets.ID)
            notes += self._closed_since_export(contract, cells, Path(path))
            rows = self._with_fixes(contract.name, stored, cells, Path(path))
        call = call._replace(screens=_were_screened(contract, rows))
        empty = [row for row in rows if not row.values]
        # A function's rule is in no contract, so without it nothing can say that a row as it was is now good.
        unchanged = [row for row in rows if not extra and FUNCTION_REASON in row.reason and row == stored[row.id]]
        notes += _not_sent(contract, "format", empty, "malformed, with no cell filled in")
        notes += _not_sent(contract, "extra", unchanged, "unchanged since a function rejected it")
        unsent = {row.id for row in (*empty, *unchanged)}
        result = Result(contract.name, "passed", 0, 0, 0, [], contract.owner, "replay")
        if call.screens:
            import pyarrow as pa

            result = replace(result, accepted=pa.table({}))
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
        name = self._name(table)

        def discard_in(history: History) -> int:
            chosen = None if ids is None else history.db.texts([ids] if isinstance(ids, str) else ids)
            return quarantine.discard(history, name, reason, chosen, matching)

        return sum(self._in_each(discard_in, write=True, table=name).values())

    def prune(self, older_than: dt.timedelta, table: str | None = None, *, include_open: bool = False) -> int:
        """Remove rows that were closed longer ago than that, from the warehouse and from `quarantine_uri`."""
        before = dt.datetime.now(dt.timezone.utc) - older_than
        name = table and self._name(table)
        removed = self._in_each(lambda history: quarantine.prune(history, before, name, include_open), write=True)
        for database in removed:
            finish_exports(self._destination(database))
        return sum(removed.values())

    def _summary(self, table: str | None) -> builtins.list[dict[str, Any]]:
        found = self._in_each(lambda history: quarantine.summary(history, table))
        return [group for groups in found.values() for group in groups]

    def _rows_by_database(self, table: str) -> dict[str, builtins.list[RejectedRow]]:
        name = self._name(table)
        return self._in_each(lambda history: quarantine.rows(history, name))

    def _replayable(self, contract: Contract) -> builtins.list[RejectedRow]:
        """A replay lands rows and closes them in one transaction, so both must be in one file."""
        found = self._rows_by_database(contract.name)
        for database, rows in found.items():
            if rows and database.lower() != contract.database.lower():
                raise ContractError(
                    f"{contract.name} has {plural(len(rows), 'row')} in quarantine in the database {database}, from "
                    f"before it moved to {contract.database}. Export and load them as a file, then discard them."
                )
        return [row for rows in found.values() for row in rows]

    def _in_each(
        self, work: Callable[[History], Answer], write: bool = False, table: str | None = None
    ) -> dict[str, Answer]:
        """By database, for each file that has sources."""
        answers = {}
        for database in self._project.databases_with_history(write):
            with self._history(database, write, table) as history:
                answers[database] = work(history)
        return answers

    @contextmanager
    def _history(self, database: str, write: bool = False, table: str | None = None) -> Iterator[History]:
        """It creates no warehouse where there is none. A writer holds `table`."""
        destination = self._destination(database)
        with (
            destination.connect() as db,
            statements_worded(db),
            db.hold(write and destination.exists, [table] if table else []),
        ):
            if write and not db.has_transactions:
                raise ContractError(f"On {db.name} the gate can't change rejected rows. Export and load them instead.")
            yield History.of(db)

    def _name(self, table: str) -> str:
        """Rows stay within reach when their contract is faulty, or gone."""
        named = self._project.sources_named(table)
        if len(named) == 1:
            return named[0].name
        if self._summary(table):
            return table
        return self._project.source(table).name

    def _columns(self, table: str) -> builtins.list[str]:
        """The names that the contract or the stored table has."""
        try:
            contract = self._project.source(table)
        except ContractError:
            return []
        with self._history(self._project.target.database if contract.is_external else contract.database) as history:
            names = [*(column.name for column in contract.columns), *ledger.shape(history, contract).columns]
        return [*{name.lower(): name for name in names if name not in (BATCH_ID, LOADED_AT)}.values()]

    def _closed_since_export(self, contract: Contract, cells: Sequence[Cells], path: Path) -> builtins.list[Check]:
        """Refuses a file that is no export of this table."""
        ids = Counter(record.get(sheets.ID) for record in cells)
        if None in ids or max(ids.values(), default=1) > 1:
            raise ContractError(
                f"Each row of {path.name} needs its own {sheets.ID}, as exported. Remove added or copied rows."
            )
        with self._history(contract.database) as history:
            statuses = quarantine.statuses(history, contract.name, history.db.texts([*map(str, ids)]))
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


def _were_screened(contract: Contract, rows: Sequence[RejectedRow]) -> bool:
    kinds = {row.was_screened for row in rows}
    if len(kinds) > 1:
        raise ContractError(
            f"Of the rejected rows of {contract.name}, some were loaded and some screened for another loader. "
            "Export them, and replay a file for each kind: `dq batches` tells them apart by their `_batch`."
        )
    return kinds == {True}


def _not_sent(contract: Contract, test: str, rows: Sequence[RejectedRow], why: str) -> list[Check]:
    if not rows:
        return []
    found = f"{plural(len(rows), 'row')} not sent: {why}. Fix it in an export, or discard it"
    places = tuple(sorted(row.place for row in rows)[:3])
    count = len(rows)
    return [
        Check(test, test, "quarantine", [], count, count, contract.owner, found=found, examples=places, kind="gate")
    ]


as_frame = sheets.frame
