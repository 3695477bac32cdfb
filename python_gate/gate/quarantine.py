"""The life of rejected rows: list, export, replay, discard, prune."""

from __future__ import annotations

import builtins
import datetime as dt
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT, ROW, Batch
from python_gate.contract import Column, Contract, Project
from python_gate.engine.extra import Extra
from python_gate.errors import ContractError, WarehouseError
from python_gate.gate.exporting import finish_exports
from python_gate.gate.passage import Passage, new_call
from python_gate.inputs import stage
from python_gate.landing import Landing, Standing
from python_gate.result import Check, Result, plural
from python_gate.store import crashes, quarantine, sheets
from python_gate.store.history import History
from python_gate.store.quarantine import Rejected
from python_gate.store.warehouse import Connection, Warehouse, columns, scratch, transaction

log = logging.getLogger("dq")


class Quarantine:
    """`gate.quarantine`. Tables are named as in `gate.load`."""

    def __init__(self, project: Project, warehouse: Warehouse) -> None:
        self._project, self._warehouse = project, warehouse

    @contextmanager
    def _history(self, write: bool = False) -> Iterator[History]:
        with self._warehouse.session() as con, self._warehouse.attached(con, write and self._warehouse.exists):
            yield History(con, self._project.target.database)

    def _name(self, table: str | None) -> str | None:
        """Rows stay within reach when their contract is faulty, or gone."""
        if table is None or (table in self._project.tables and self._project.tables[table].kind == "source"):
            return table
        with self._history() as history:
            return table if quarantine.summary(history, table) else self._project.source(table).name

    def rows(self, table: str) -> builtins.list[Rejected]:
        """The open rows."""
        where = quarantine.is_open(self._name(table))
        with self._history() as history:
            return quarantine.rows(history, where)

    def _columns(self, table: str) -> builtins.list[str]:
        """The names that the contract or the stored table has."""
        try:
            contract = self._project.source(table)
        except ContractError:
            return []
        with self._history() as history:
            names = [*(column.name for column in contract.columns), *columns(history.con, contract.relation)]
        return [*{name.lower(): name for name in names if name not in (BATCH_ID, LOADED_AT)}.values()]

    def list(self, table: str | None = None) -> builtins.list[dict[str, Any]]:
        """Open rows, counted by table, reason and owner, with the times of the oldest and the newest."""
        name = self._name(table)
        with self._history() as history:
            return quarantine.summary(history, name)

    def export(self, table: str, path: str | Path) -> int:
        """Write the open rows to a .csv, .xlsx or .parquet file, for their owner to fix. Gives their number."""
        rows = self.rows(table)
        if rows and not any(row.values for row in rows):  # malformed lines alone: give them cells to fill in
            rows[0] = replace(rows[0], values=dict.fromkeys(self._columns(table)))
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
        extra: Sequence[Extra] = (),
    ) -> Result:
        """Send the open rows, or those of a fixed export, through the gate. Rows that pass land, and are closed."""
        contract = self._project.source(table)
        stored = {row.id: row for row in self.rows(contract.name)}
        rows = [*stored.values()] if path is None else self._with_fixes(contract.name, stored, Path(path))
        # A function's rule is in no contract, so without it nothing can say that a row as it was is now good.
        waiting = {row.id for row in rows if not extra and "extra(" in row.reason and row == stored[row.id]}
        # Rows go together if they were read the same way and have the same columns: a merge keeps what a row lacks.
        groups = defaultdict(builtins.list)
        for row in rows:
            if row.values and row.id not in waiting:
                groups[row.spellings, frozenset(row.values)].append(row)
        results = []
        for group in groups.values():
            call = replace(
                new_call("replay", as_of), arrivals=f"(select {ROW}, _dq_arrived_at from {quarantine.REPLAYED})"
            )
            results.append(_Replay(self._project, contract, self._warehouse, call, extra).of(group))
        unsent = [
            _unsent(contract, "format", [row for row in rows if not row.values], "malformed, with no cell filled in"),
            _unsent(contract, "extra", [stored[each] for each in waiting], "unchanged since a function rejected it"),
        ]
        return _together(contract, results, len(rows), [check for check in unsent if check.failing_rows])

    def _with_fixes(self, table: str, rows: dict[str, Rejected], path: Path) -> builtins.list[Rejected]:
        known = [*self._columns(table), *dict.fromkeys(name for row in rows.values() for name in row.values)]
        cells, suffix = _read_cells(path, [*sheets.columns([*rows.values()])]), path.suffix.lower()
        ids = Counter(record.get(sheets.ID) for record in cells)
        if None in ids or max(ids.values(), default=1) > 1:
            raise ContractError(
                f"Each row of {path.name} needs its own {sheets.ID}, as exported. Remove added or copied rows."
            )
        with self._history() as history:
            if cells and not quarantine.knows(history, table, [*map(str, ids)]):
                raise ContractError(
                    f"No row of {path.name} is from the quarantine of {table}. Name the table that it came from."
                )
        names, added = sheets.data_headings(cells[0] if cells else (), known, suffix)
        if added and rows:  # such as the owner's notes, which must not become columns of the warehouse
            log.warning("%s has columns that %s doesn't, which are left out: %s", path.name, table, ", ".join(added))
        return [
            replace(row, values=sheets.fixed(row, {name: record[each] for each, name in names.items()}, suffix))
            for record in cells
            if (row := rows.get(str(record[sheets.ID])))
        ]

    def discard(self, table: str, reason: str, *, ids: Sequence[str] | None = None, matching: str | None = None) -> int:
        """Close open rows for good: all, those with these ids, or those whose `reject_reason` has this text."""
        if not reason.strip():
            raise ContractError("A discard needs a reason. Say why these rows will never be loaded.")
        name = str(self._name(table))
        with self._history(write=True) as history:
            return quarantine.discard(history, name, reason, [ids] if isinstance(ids, str) else ids, matching)

    def prune(self, older_than: dt.timedelta, table: str | None = None, *, include_open: bool = False) -> int:
        """Remove rows that were closed longer ago than that, from the warehouse and from `quarantine_uri`."""
        name, before = self._name(table), dt.datetime.now(dt.timezone.utc) - older_than
        with self._history(write=True) as history, transaction(history.con):
            removed = quarantine.prune(history, before, name, include_open)
        finish_exports(self._warehouse)
        return removed


class _Replay(Passage):
    def of(self, rows: Sequence[Rejected]) -> Result:
        self.rows = rows
        with crashes.noted(self.warehouse.state_dir, self.contract, self.call), self.warehouse.session() as con:
            with self.warehouse.attached(con):
                quarantine.stage_replay(History(con, self.project.target.database), rows)
            with closing(stage([row.values for row in rows], self.contract, con, replay=True)) as staged:
                result = self.through(con, staged)
        return self.finish(result)

    def typed(self, con: Connection, staged: Any, standing: Standing) -> Batch:
        batch = super().typed(con, staged, replace(standing, spellings=json.loads(self.rows[0].spellings or "{}")))
        return replace(batch, place=quarantine.FIRST_PLACE)

    def set_aside(self, history: History, landing: Landing) -> None:
        if quarantine.still_open(history) != len(self.rows):
            raise WarehouseError(
                "Another run closed some of these rows meanwhile. They were not landed twice; replay again."
            )
        quarantine.close_replayed(history, landing)


def _unsent(contract: Contract, test: str, rows: Sequence[Rejected], why: str) -> Check:
    found = f"{plural(len(rows), 'row')} not sent: {why}. Fix it in an export, or discard it"
    places = tuple(sorted(row.place for row in rows)[:3])
    return Check(test, test, "quarantine", [], len(rows), len(rows), contract.owner, found=found, examples=places)


def _together(contract: Contract, results: Sequence[Result], rows: int, unsent: Sequence[Check]) -> Result:
    """One result for all groups. Rows that could not be sent, such as malformed lines, are still in the quarantine."""
    loaded, checks = sum(result.loaded for result in results), [check for result in results for check in result.checks]
    notable = [check for check in checks if check.status != "pass"] + [*unsent]
    passed = {check.id: check for check in checks if all(check.id != other.id for other in notable)}
    status = "quarantined" if loaded < rows else "warned" if any(r.status == "warned" for r in results) else "passed"
    last = results[-1] if results else Result(contract.name, status, 0, 0, 0, [], contract.owner, "replay")
    counts = {
        "rows": rows,
        "loaded": loaded,
        "quarantined": rows - loaded,
        "superseded": sum(r.superseded for r in results),
    }
    return replace(last, status=status, checks=[*passed.values(), *notable], **counts)  # type: ignore[arg-type]


def _read_cells(path: Path, headings: Sequence[str]) -> list[dict[str, str | Decimal | None]]:
    """Each cell as text, but a fraction that the file holds as a number stays one: it is in no batch's spelling."""
    declared = tuple(Column(heading, "varchar", optional=heading != sheets.ID) for heading in headings)
    with scratch() as con, closing(stage(path, Contract(path.name, columns=declared), con)) as staged:
        batch = staged.typed({}, {})
        blocking = [fault.found for fault in batch.faults if fault.blocks]
        if blocking and "`encoding`" in blocking[0]:  # that setting is for the table's own files
            raise ContractError(f"Can't replay {path}: it is not UTF-8 text. Save it as CSV UTF-8, or export to .xlsx.")
        if blocking or batch.malformed:
            cause = blocking[0].rstrip(".") if blocking else "it has malformed lines"
            raise ContractError(f"Can't replay {path}: {cause}. Start from a file that `dq quarantine export` wrote.")
        values = []
        for field in batch.fields:
            raw = sql.name(field.raw)
            text = sql.name(field.name) if field.type == "VARCHAR" else f"to_json({raw}) ->> '$'"
            values += [text, f"json_type(to_json({raw})) = 'DOUBLE'"]
        names = [field.name for field in batch.fields]
        return [
            {
                name: Decimal(text) if is_number and text else text
                for name, text, is_number in zip(names, row[::2], row[1::2], strict=True)
            }
            for row in con.execute(f"select {', '.join(values)} from {batch.relation} order by {ROW}").fetchall()
        ]
