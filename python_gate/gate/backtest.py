"""`dq backtest`: each stored batch goes through the engine again, against the rows that came before it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from python_gate import sql
from python_gate.backtest import Backtest, PastBatch, PastStatus
from python_gate.batch import BATCH_ID, LOADED_AT
from python_gate.contract import Contract
from python_gate.database import Destination
from python_gate.engine import past
from python_gate.engine.judge import judge
from python_gate.engine.loading import Loading
from python_gate.errors import ContractError
from python_gate.gate.jobs import statements_worded
from python_gate.job import Call, Definition, Job, Replay, TableShape, TableState
from python_gate.result import BLOCKING, Check, Result
from python_gate.sql import Relation
from python_gate.store import batches, displaced, quarantine
from python_gate.store.batches import Landed
from python_gate.store.history import History
from python_gate.temporary import TemporaryFolder


def run(destination: Destination, contract: Contract, last: int | None) -> Backtest:
    if last is not None and last < 1:
        raise ContractError(f"`last` is {last}. Give a number of batches, from 1.")
    with destination.connect(contract.reads_other_tables) as db, statements_worded(db, [Job(contract, None)]):
        if not db.has_transactions:
            raise ContractError(f"On {db.name} the gate has no backtest. Run `dbt test` on the stored table.")
        db.stage(Job(contract, [])).close()  # a faulty type shows here, also with no batch to judge
        with db.hold(write=False):
            history = History.of(db)
            runs = batches.landed(history, contract)
            table = _Table(history, contract, db.shape(contract), runs, _kept_tables(history, runs))
            last_runs = {run.batch_id if run.mode == "append" else run.run_id: run for run in table.runs if run.loaded}
            unjudged: dict[str, str] = {}
            found = [table.judged(run, unjudged) for run in [*last_runs.values()][-(last or 0) :]]
    return Backtest(contract.name, found, unjudged)


def _kept_tables(history: History, runs: Sequence[Landed]) -> list[str]:
    """Their owner may have dropped some."""
    names = {run.displaced_table for run in runs if run.displaced and run.displaced_table}
    return [name for name in sorted(names) if BATCH_ID in history.db.columns(history.table(name))]


class _Table(NamedTuple):
    history: History
    contract: Contract
    shape: TableShape
    runs: Sequence[Landed]
    kept_tables: Sequence[str]  # of displaced rows

    @property
    def columns(self) -> dict[str, str]:
        return {name: kind for name, kind in self.shape.columns.items() if name not in (BATCH_ID, LOADED_AT)}

    def judged(self, run: Landed, unjudged: dict[str, str]) -> PastBatch:
        """It adds to `unjudged`."""
        rows = self.history.db.arrow(self._rows_of(run)) if BATCH_ID in self.shape.columns else ()
        if not len(rows):
            return PastBatch(run.batch_id, run.clock, "gone", run.loaded, 0)
        since = self.runs[self.runs.index(run) :]
        knowledge = past.Knowledge(
            has_whole_batch=len(rows) >= run.loaded and run.command == "load",
            has_table_before=all(each.displaced == 0 for each in since),
            has_earlier_rows=all(each.displaced == 0 or self._kept(each) for each in since[1:]),
        )
        contract, reasons = past.judgeable(self.contract, self.shape, knowledge)
        before = self._rows_before(since)
        result = self._result(contract, run, rows, before)
        checks = [check for check in result.checks if check.status not in ("pass", "skipped")]
        unjudged |= reasons | {check.name: check.found for check in result.checks if check.status == "skipped"}
        lost = max([result.quarantined, *(check.failing_rows for check in checks if check.status == "quarantine")])
        if run.command == "load":
            rejected = quarantine.rejected_count(self.history, contract.name, run.run_id)
            checks += past.size_checks(self.contract, run.arrived, rejected, lost)
            if rejected:
                checks += self._rejects_that_block(contract, run, before)
        return PastBatch(run.batch_id, run.clock, _status(checks), run.loaded, len(rows), lost, checks)

    def _rows_of(self, run: Landed) -> str:
        """In the table, and among the displaced rows that are kept."""
        db = self.history.db
        dialect = db.dialect
        parts = [self.contract.relation]
        for table in self.kept_tables:
            parts.append(displaced.in_columns(db, self.history.table(table), self.shape.columns, {}))
        names = dialect.names(self.columns)
        return " union all ".join(f"select {names} from {part} stored where {run.rows(dialect)}" for part in parts)

    def _rows_before(self, since: Sequence[Landed]) -> Relation:
        """The earlier rows that the first of these runs left in the table, as far as they are stored or kept."""
        db = self.history.db
        later = [each for each in since[1:] if each.displaced]
        parts = [self.contract.relation]
        for table in dict.fromkeys(filter(None, map(self._kept, later))):
            kept = displaced.rows(self.history, table, [each.run_id for each in later])
            parts.append(displaced.in_columns(db, kept, self.shape.columns, {}))
        is_later = db.dialect.is_one_of(BATCH_ID, {run.batch_id for run in since})
        rows = sql.union(f"select * from {part} stored" for part in parts)
        return sql.where(rows, f"not coalesce({is_later}, false)")

    def _kept(self, run: Landed) -> str | None:
        """The table that has the rows which it displaced, unless those are gone."""
        return run.displaced_table if run.displaced_table in self.kept_tables else None

    def _result(self, contract: Contract, run: Landed, data: Any, before: Relation) -> Result:
        db = self.history.db
        job = Job(contract, data)
        shape = self.shape._replace(definition=Definition(self.shape.definition.collations))
        with closing(db.stage(job)) as extract:
            batch = db.settled(extract.typed(self.columns, {}))
            call = Call.new("check", run.clock)
            result = judge(Loading(db, call, job, batch, TableState(shape, run.batch_id, rows=before)), {}).result
        db.forget()
        return result

    def _rejects_that_block(self, contract: Contract, run: Landed, before: Relation) -> list[Check]:
        """Rows that were set aside then would block the batch, if their test no longer quarantines."""
        blocking = past.blocking_ids(contract)
        if not blocking:
            return []
        was_rejected = f"run_id = {self.history.db.dialect.literal(run.run_id)} and reject_reason <> 'superseded'"
        has_values = "raw_values <> '{}'"
        as_they_came = replace(contract, columns=self.contract.columns)
        with TemporaryFolder() as folder:
            file = folder / "rejects.parquet"
            if not quarantine.download(self.history, contract.name, file, f"{was_rejected} and {has_values}"):
                return []
            checks = self._result(as_they_came, run, Replay(file), before).checks
        failing = (check for check in checks if check.status == "quarantine")
        return [replace(check, status="fail") for check in failing if check.id in blocking or check.test in blocking]


def _status(checks: Sequence[Check]) -> PastStatus:
    statuses = {check.status for check in checks}
    if statuses.intersection(BLOCKING):
        return "blocked"
    if "quarantine" in statuses:
        return "quarantined"
    return "warned" if statuses else "passed"
