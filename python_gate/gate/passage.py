"""The way of one batch: read, type, judge, write, announce."""

from __future__ import annotations

import datetime as dt
import json
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from python_gate.batch import BATCH_ID, LOADED_AT, Batch, Fault
from python_gate.contract import Contract, Project
from python_gate.engine import decision, learned
from python_gate.engine.extra import Extra
from python_gate.engine.judge import judge
from python_gate.engine.session import Session, SqlError
from python_gate.errors import ContractError, DataQualityError
from python_gate.inputs import stage
from python_gate.landing import REPLAY_PREFIX, Call, Landing, Standing
from python_gate.outputs.announce import announce
from python_gate.project import macros
from python_gate.result import Result, Verdict
from python_gate.store import crashes, land, ledger
from python_gate.store.history import History
from python_gate.store.warehouse import Connection, Warehouse, columns, scratch, transaction

log = logging.getLogger("dq")
history_ddl = partial(macros.call, "history_ddl")


def new_call(command: str, as_of: dt.datetime | None = None, batch_id: object = None) -> Call:
    if as_of is not None and (not isinstance(as_of, dt.datetime) or as_of.utcoffset() is None):
        raise ContractError(f"as_of is {as_of!r}. Give a datetime with a time zone, such as 2026-03-02T08:00:00+00:00.")
    now = dt.datetime.now(dt.timezone.utc)
    run_id = f"{REPLAY_PREFIX * (command == 'replay')}{now:%Y%m%dT%H%M%S}-{os.urandom(5).hex()}"
    clock = dt.datetime.fromtimestamp(as_of.timestamp(), dt.timezone.utc) if as_of else now
    return Call(command, run_id, clock, None if batch_id is None else str(batch_id))


class Passage:
    def __init__(
        self, project: Project, contract: Contract, warehouse: Warehouse, call: Call, extra: Sequence[Extra] = ()
    ) -> None:
        self.project, self.contract, self.warehouse, self.call, self.extra = project, contract, warehouse, call, extra
        self.writes = call.command != "check"
        self.unexported = False
        self._fingerprint: str | None = None

    def run(self, data: Any, beside: Mapping[str, Any] | None = None) -> Result:
        """A blocked batch is a result of `check`, and an error of `load`. Tests may name the frames in `beside`."""
        noted = crashes.noted(self.warehouse.state_dir, self.contract, self.call) if self.writes else nullcontext()
        with noted, self.warehouse.session() as con, closing(stage(data, self.contract, con)) as staged:
            for name, frame in (beside or {}).items():
                con.register(name, _as_arrow(name, frame))
            result = self.through(con, staged)
        return self.finish(result) if self.writes else result

    def through(self, con: Connection, staged: Any) -> Result:
        # The slow part, reading and typing, happens before the file is held, by what was last known of the table.
        known = self.warehouse.last_seen.get(self.contract.relation)
        if known is None:
            with self.warehouse.attached(con):
                known = self.look(History(con, self.project.target.database))
        batch = self.typed(con, staged, known)
        verdicts = self.ask_dbt(con, batch)
        with self.warehouse.attached(con, self.writes):
            history = History(con, self.project.target.database)
            if not (now := self.look(history)).reads_like(known):
                batch = self.typed(con, staged, now)
            landing = self.judge(history, batch, now, verdicts)
            return self.write(history, batch, now, landing) if self.writes else landing.result

    def look(self, history: History) -> Standing:
        standing = Standing(columns(history.con, self.contract.relation), ledger.spellings(history, self.contract.name))
        self.warehouse.last_seen[self.contract.relation] = standing
        return standing

    def typed(self, con: Connection, staged: Any, standing: Standing) -> Batch:
        stored = {name: kind for name, kind in standing.columns.items() if name not in (BATCH_ID, LOADED_AT)}
        batch: Batch = staged.typed(stored, standing.spellings)
        self._fingerprint = None
        if self.writes and batch.relation:
            try:
                self.fingerprint(con, batch)
            except duckdb.InvalidInputException as error:
                return _unreadable(batch, error)
        return batch

    def fingerprint(self, con: Connection, batch: Batch) -> str:
        self._fingerprint = self._fingerprint or ledger.fingerprint(con, batch)
        return self._fingerprint

    def judge(self, history: History, batch: Batch, standing: Standing, verdicts: Mapping[str, Verdict]) -> Landing:
        con, contract, call = history.con, self.contract, self.call
        try:
            earlier = ledger.earlier(
                history, contract, standing.columns, batch, call, lambda: self.fingerprint(con, batch)
            )
            learns = contract.settings.learn_volume
            volumes = ledger.volumes(history, contract.name, call.clock - learned.WINDOW, call.clock) if learns else ()
            standing = replace(standing, earlier=earlier, volumes=volumes)
            return judge(Session(con), contract, batch, standing, call, self.extra, verdicts)
        except (SqlError, duckdb.InvalidInputException) as error:  # a file that is read lazily turned out damaged
            return judge(Session(con), contract, _unreadable(batch, error), standing, call)

    def ask_dbt(self, con: Connection, batch: Batch) -> dict[str, Verdict]:
        """Run the tests that only dbt knows on a copy of the rows that would land, while the warehouse is only read."""
        tests = [test for test in self.contract.tests if not test.rule and not test.skip]
        if not tests:
            return {}
        import tempfile

        from python_gate.project.commands import verdicts_on_copy
        from python_gate.store import scratch_copy

        target = self.project.target
        with self.warehouse.attached(con), tempfile.TemporaryDirectory(prefix="dq-") as folder:
            history = History(con, target.database)
            landing = self.judge(history, batch, self.look(history), {})
            if not landing.rows:
                return {}
            scratch_copy.write(con, self.contract, landing, copy := Path(folder, f"{target.database}.duckdb"))
            real = {scratch_copy.REAL: str(target.path)} if self.warehouse.exists else {}
            return verdicts_on_copy(tests, self.project, copy, real | dict(target.attach))

    def write(self, history: History, batch: Batch, standing: Standing, landing: Landing) -> Result:
        """Rows, quarantine and history in one transaction."""
        if landing.result.lands:
            try:
                self.commit(history, batch, standing, landing)
                return landing.result
            except _Refused as refused:
                history = History(history.con, self.project.target.database)
                landing = replace(landing, result=decision.refused(self.contract, landing.result, refused.fault))
        try:
            self.commit(history, batch, standing, landing)
        except duckdb.Error as error:  # the verdict matters more than its record
            log.warning("could not record the run of %s: %s", self.contract.name, error)
        return landing.result

    def commit(self, history: History, batch: Batch, standing: Standing, landing: Landing) -> None:
        result, details = landing.result, dict[str, Any](landing.band_columns)
        with transaction(history.con):
            history.ensure(history_ddl)
            if result.lands:
                self.land(history, batch, standing, landing)
                details |= {
                    "fingerprint": self._fingerprint,
                    "spellings": json.dumps(standing.spellings | batch.spellings),
                }
                details |= {"export_uri": self.export_uri(landing)}
            history.record([result], **details)
        crashes.record(history, crashes.abandoned(self.warehouse.state_dir, but=self.call.run_id))
        self.unexported = history.has_unfinished_exports()

    def land(self, history: History, batch: Batch, standing: Standing, landing: Landing) -> None:
        try:
            land.write_rows(history.con, self.contract, standing.columns, landing)
        except (
            duckdb.ConstraintException,
            duckdb.ConversionException,
            duckdb.CatalogException,
            duckdb.BinderException,
        ) as error:
            said = () if self.contract.sensitive else (str(error).splitlines()[0],)
            broken = isinstance(error, duckdb.ConstraintException)
            advice = (
                "add its constraint to the contract as a test" if broken else "it must be a table with these columns"
            )
            found = f"the table refused them; {advice}"
            raise _Refused(Fault("schema", "rows that the stored table takes", found, examples=said)) from None
        self.set_aside(history, landing)
        if changed := batch.changed():
            raise _Refused(
                Fault("format", "a file that is finished", f"{changed} changed while it was read; load it again")
            )

    def set_aside(self, history: History, landing: Landing) -> None:
        if landing.rejected:
            land.write_rejected(history, landing)

    def export_uri(self, landing: Landing) -> str | None:
        template = self.contract.settings.quarantine_uri
        if not template or not landing.rejected or self.call.command != "load":
            return None
        from python_gate.store.exports import file_uri

        return file_uri(template, self.project.folder, self.contract.name, self.call.run_id, self.call.clock)

    def finish(self, result: Result) -> Result:
        if self.unexported:
            from python_gate.gate.exporting import finish_exports

            finish_exports(self.warehouse)
        return announced(replace(result, in_project=bool(self.contract.unique_id)), self.warehouse.state_dir)


def announced(result: Result, state_dir: Path | None) -> Result:
    """The end of a load: tell whoever should know, and raise if it was blocked."""
    announce([result], state_dir)
    if result.status == "blocked":
        raise DataQualityError(result)
    log.info("%s", result)
    return result


class _Refused(Exception):
    """The batch passed its checks, but can't be written."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def _as_arrow(name: str, frame: Any) -> Any:
    """Typed by the batch's rule, not by DuckDB's, which goes by a sample."""
    with scratch() as con, closing(stage(frame, Contract(name), con)) as staged:
        batch = staged.typed({}, {})
        return con.sql(f"select * from {batch.relation}").to_arrow_table()


def _unreadable(batch: Batch, error: Exception) -> Batch:
    fault = Fault("format", "data that can be read", f"{str(error).splitlines()[0]}; have it written again")
    return Batch(None, batch.rows, faults=(fault,))
