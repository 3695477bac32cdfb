"""The life of rejected rows: list, export, replay, discard, prune."""

from __future__ import annotations

import builtins
import datetime as dt
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from python_gate import sql
from python_gate.batch import ROW, Batch
from python_gate.contract import Column, Contract, Project
from python_gate.engine.extra import Extra
from python_gate.errors import ContractError, WarehouseError
from python_gate.gate.exporting import finish_exports
from python_gate.gate.passage import Passage, new_call
from python_gate.inputs import stage
from python_gate.landing import Landing, Standing
from python_gate.result import Result
from python_gate.store import crashes, quarantine, sheets
from python_gate.store.history import History
from python_gate.store.quarantine import Rejected
from python_gate.store.warehouse import Connection, Warehouse, scratch, transaction


class Quarantine:
    """`gate.quarantine`. Tables are named as in `gate.load`."""

    def __init__(self, project: Project, warehouse: Warehouse) -> None:
        self._project, self._warehouse = project, warehouse

    @contextmanager
    def _history(self, write: bool = False) -> Iterator[History]:
        path = self._project.target.path
        with self._warehouse.session() as con, self._warehouse.attached(con, write and bool(path and path.exists())):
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

    def list(self, table: str | None = None) -> builtins.list[dict[str, Any]]:
        """Open rows, counted by table, reason and owner, with the times of the oldest and the newest."""
        name = self._name(table)
        with self._history() as history:
            return quarantine.summary(history, name)

    def export(self, table: str, path: str | Path) -> int:
        """Write the open rows to a .csv, .xlsx or .parquet file, for their owner to fix. Gives their number."""
        rows = self.rows(table)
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
        rows = self.rows(contract.name) if path is None else self._with_fixes(contract.name, Path(path))
        if not extra:  # a function's rule is in no contract, so without it nothing can say that its rows are now good
            waiting = {row.id for row in rows if "extra(" in row.reason} if path is None else set()
            rows = [replace(row, values={}) if row.id in waiting else row for row in rows]
        # Rows go together if they were read the same way and have the same columns: a merge keeps what a row lacks.
        groups = defaultdict(builtins.list)
        for row in rows:
            if row.values:
                groups[row.spellings, frozenset(row.values)].append(row)
        results = []
        for group in groups.values():
            call = replace(
                new_call("replay", as_of), arrivals=f"(select {ROW}, _dq_arrived_at from {quarantine.REPLAYED})"
            )
            results.append(_Replay(self._project, contract, self._warehouse, call, extra).of(group))
        return _together(contract, results, len(rows))

    def _with_fixes(self, table: str, path: Path) -> builtins.list[Rejected]:
        with self._history() as history:
            where = f"table_name = {sql.literal(table)}"
            rows = {row.id: row for row in quarantine.rows(history, f"{where} and status = 'open'")}
        cells = _read_as_text(path, [*sheets.columns([*rows.values()])])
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
        return [replace(row, values=sheets.fixed(row, record, path.suffix.lower()))
                for record in cells if (row := rows.get(str(record[sheets.ID])))]  # fmt: skip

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
        return super().typed(con, staged, replace(standing, spellings=json.loads(self.rows[0].spellings or "{}")))

    def set_aside(self, history: History, landing: Landing) -> None:
        if quarantine.still_open(history) != len(self.rows):
            raise WarehouseError(
                "Another run closed some of these rows meanwhile. They were not landed twice; replay again."
            )
        quarantine.close_replayed(history, landing)


def _together(contract: Contract, results: Sequence[Result], rows: int) -> Result:
    """One result for all groups. Rows that could not be sent, such as malformed lines, are still in the quarantine."""
    loaded, checks = sum(result.loaded for result in results), [check for result in results for check in result.checks]
    notable = [check for check in checks if check.status != "pass"]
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


def _read_as_text(path: Path, headings: Sequence[str]) -> list[dict[str, str | None]]:
    columns = tuple(Column(heading, "varchar", optional=heading != sheets.ID) for heading in headings)
    with scratch() as con, closing(stage(path, Contract(path.name, columns=columns), con)) as staged:
        batch = staged.typed({}, {})
        if blocking := [fault.found for fault in batch.faults if fault.blocks] or ["it has malformed lines"] * bool(
            batch.malformed
        ):
            raise ContractError(
                f"Can't replay {path}: {blocking[0].rstrip('.')}. Start from a file that `dq quarantine export` wrote."
            )
        names = [field.name for field in batch.fields]
        texts = ", ".join(
            f"coalesce({sql.name(f.name if f.type == 'VARCHAR' else f.raw)}::varchar, {sql.name(f.raw)}::varchar)"
            for f in batch.fields
        )
        return [
            dict(zip(names, row, strict=True))
            for row in con.execute(f"select {texts} from {batch.relation} order by {ROW}").fetchall()
        ]
