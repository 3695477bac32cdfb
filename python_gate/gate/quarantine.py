"""The life of rejected rows: list, export, replay, discard, prune."""

from __future__ import annotations

import builtins
import datetime as dt
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from python_gate.batch import BATCH_ID, LOADED_AT
from python_gate.contract import Contract, Project
from python_gate.database import Answer, Destination
from python_gate.engine.repeats import FUNCTION_REASON
from python_gate.errors import ContractError
from python_gate.gate import flow
from python_gate.gate.exporting import finish_exports
from python_gate.gate.jobs import statements_worded
from python_gate.inputs import export_layout, export_writer, raw_values, replay_rows
from python_gate.inputs.fixes import Fixes
from python_gate.inputs.replay_rows import Selection, Unsent
from python_gate.inputs.workbench import scratch
from python_gate.job import Call, Job, RejectedRow, Replay, RuleFunction
from python_gate.result import Check, Result, plural
from python_gate.store import ledger, quarantine
from python_gate.store.history import History
from python_gate.temporary import TemporaryFolder

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("dq")


class _Download(NamedTuple):
    file: Path
    rows: int


class Quarantine:
    """`gate.quarantine`. Tables are named as in `gate.load`."""

    def __init__(self, project: Project, destination: Callable[[str], Destination]) -> None:
        """`destination` gives that of a database."""
        self._project = project
        self._destination = destination

    def rows(self, table: str) -> builtins.list[RejectedRow]:
        """The open rows."""
        name = self._name(table)
        found = self._in_each(lambda history: quarantine.rows(history, name))
        return [row for rows in found.values() for row in rows]

    def has_screened_rows(self, table: str) -> bool:
        """Whether any open row is one that `screen` rejected."""
        name = self._name(table)
        return any(self._in_each(lambda history: quarantine.has_screened_rows(history, name)).values())

    def list(self, table: str | None = None) -> builtins.list[dict[str, Any]]:
        """Open rows, counted by table, reason and today's owner, with the times of the oldest and the newest."""
        return _merged([_as_of_today(self._project, group) for group in self._summary(table and self._name(table))])

    def export(self, table: str, path: str | Path) -> int:
        """Write the open rows to a .csv, .xlsx or .parquet file, for their owner to fix. Gives their number."""
        with TemporaryFolder() as folder:
            downloads = self._downloads(self._name(table), folder).values()
            files = [each.file for each in downloads if each.rows]
            try:
                export_writer.write(files, Path(path), lambda: self._columns(table))
            except OSError as error:
                raise ContractError(f"Can't write {path}: {error.strerror}. Name another file.") from None
        return sum(each.rows for each in downloads)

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
        with TemporaryFolder() as folder:
            file = self._replayable(contract, folder)
            notes: builtins.list[Check] = []
            if path is not None:
                file, notes = self._with_fixes(contract, file, Path(path), folder)
            rows = Selection()
            if file:
                # A function's rule is in no contract, so without it nothing can say that a row as it was is now good.
                with scratch() as con:
                    rows = replay_rows.selected(con, file, path is not None, None if extra else FUNCTION_REASON)
            call = call._replace(screens=_were_screened(contract, rows))
            if rows.file:
                job = Job(contract, Replay(rows.file), functions=extra)
                [result] = flow.run(self._destination(contract.database), self._project, [job], call)
            else:
                result = _nothing_sent(contract, call)
        notes += _not_sent(contract, "format", rows.empty, "malformed, with no cell filled in")
        notes += _not_sent(contract, "extra", rows.unchanged, "unchanged since a function rejected it")
        unsent = rows.empty.size + rows.unchanged.size
        return replace(
            result,
            status="quarantined" if unsent else result.status,
            rows=rows.size,
            quarantined=result.quarantined + unsent,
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

    def _downloads(self, name: str, folder: Path) -> dict[str, _Download]:
        """The open rows, by database."""
        numbers = itertools.count()

        def download(history: History) -> _Download:
            file = folder / f"{next(numbers)}.parquet"
            return _Download(file, quarantine.download(history, name, file))

        return self._in_each(download)

    def _replayable(self, contract: Contract, folder: Path) -> Path | None:
        """A replay lands rows and closes them in one transaction, so both must be in one database."""
        found = {database: each for database, each in self._downloads(contract.name, folder).items() if each.rows}
        for database, download in found.items():
            if database.lower() != contract.database.lower():
                raise ContractError(
                    f"{contract.name} has {plural(download.rows, 'row')} in quarantine in the database {database}, "
                    f"from before it moved to {contract.database}. Export and load them as a file, then discard them."
                )
        return next((download.file for download in found.values()), None)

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

    def _with_fixes(
        self, contract: Contract, open_rows: Path | None, path: Path, folder: Path
    ) -> tuple[Path | None, builtins.list[Check]]:
        """A file of the export's open rows as their owner left them, and a note on its other rows."""
        with scratch() as con:
            fixes = Fixes(con, path, raw_values.rows_in([open_rows] if open_rows else []))
            notes = self._closed_since_export(contract, fixes, path)
            if not open_rows or not fixes.size:
                return None, notes
            known = [*self._columns(contract.name), *fixes.columns]
            names, added = export_layout.data_headings(fixes.headings, known, path.suffix.lower())
            if added:  # such as the owner's notes, which must not become columns of the warehouse
                left_out = ", ".join(added)
                log.warning(
                    "%s has columns that %s doesn't, which are left out: %s", path.name, contract.name, left_out
                )
            fixed = folder / "fixed.parquet"
            replay_rows.write(con, fixes.applied(names), fixed)
        return fixed, notes

    def _closed_since_export(self, contract: Contract, fixes: Fixes, path: Path) -> builtins.list[Check]:
        """Refuses a file that is no export of this table."""
        ids = fixes.ids_not_open()
        if not ids:
            return []
        with self._history(contract.database) as history:
            statuses = quarantine.statuses(history, contract.name, history.db.texts(ids))
        if len(ids) == fixes.size and not statuses:
            raise ContractError(
                f"No row of {path.name} is from the quarantine of {contract.name}. Name the table that it came from."
            )
        closed = [f"{plural(count, 'row')} as {status}" for status, count in statuses.items() if status != "open"]
        found = f"not sent, as they were closed since {path.name} was exported: {', '.join(closed)}"
        return [Check("closed", "closed", "skipped", found=found, kind="gate")] if closed else []


def as_frame(rows: Sequence[RejectedRow]) -> pd.DataFrame:
    """The raw values, then what is known about each row."""
    import pandas as pd

    names = dict.fromkeys(name for row in rows for name in row.values)
    columns = {export_layout.heading(name): [row.values.get(name) for row in rows] for name in names}
    columns |= {heading: [getattr(row, field) for row in rows] for heading, field in export_layout.ABOUT.items()}
    # As objects, so that a whole number beside a null doesn't become a float.
    return pd.DataFrame({name: pd.Series(v, dtype=object if None in v else None) for name, v in columns.items()})


def _as_of_today(project: Project, group: dict[str, Any]) -> dict[str, Any]:
    """With the reason and the owner that the report gives. A table that has left the project keeps the stored ones."""
    from python_gate.outputs.backlog import shown_reason, todays_owner

    table = project.tables.get(group["table"])
    if table is None:
        return group
    owner = todays_owner(table, group["reason"], group["owner"])
    return group | {"reason": shown_reason(project, table, group["reason"]), "owner": owner}


def _merged(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One group for each table, reason and owner. A table's largest comes first."""
    merged: dict[tuple[str, str, str | None], dict[str, Any]] = {}
    for group in groups:
        total = merged.setdefault((group["table"], group["reason"], group["owner"]), group | {"rows": 0})
        total["rows"] += group["rows"]
        total["oldest"] = min(total["oldest"], group["oldest"])
        total["newest"] = max(total["newest"], group["newest"])
    return sorted(merged.values(), key=lambda group: (group["table"], -group["rows"], group["reason"]))


def _were_screened(contract: Contract, rows: Selection) -> bool:
    if 0 < rows.screened < rows.size:
        raise ContractError(
            f"Of the rejected rows of {contract.name}, some were loaded and some screened for another loader. "
            "Export them, and replay a file for each kind: `dq batches` tells them apart by their `_batch`."
        )
    return rows.screened > 0


def _nothing_sent(contract: Contract, call: Call) -> Result:
    result = Result(contract.name, "passed", 0, 0, 0, [], contract.owner, "replay")
    if not call.screens:
        return result
    import pyarrow as pa

    return replace(result, accepted=pa.table({}))


def _not_sent(contract: Contract, test: str, rows: Unsent, why: str) -> list[Check]:
    count, places = rows
    if not count:
        return []
    found = f"{plural(count, 'row')} not sent: {why}. Fix it in an export, or discard it"
    return [
        Check(test, test, "quarantine", [], count, count, contract.owner, found=found, examples=places, kind="gate")
    ]
