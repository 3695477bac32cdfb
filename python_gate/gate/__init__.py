"""The gate: the calls that users make. `flow.py` has the way of a batch."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from python_gate import destinations
from python_gate.contract import Contract, Project
from python_gate.database import Destination
from python_gate.errors import ContractError, WarehouseError
from python_gate.gate import flow, histories
from python_gate.gate.jobs import refuse_mixed, statements_worded
from python_gate.job import Call, Job, RuleFunction
from python_gate.outputs.announce import announce, announce_dbt
from python_gate.project.cache import ProjectCache
from python_gate.result import Command, Result

if TYPE_CHECKING:
    import pandas as pd

    from python_gate.backtest import Backtest
    from python_gate.gate.quarantine import Quarantine
    from python_gate.gate.undo import Undone
    from python_gate.inputs.workbench import Connection

AnyDestination = TypeVar("AnyDestination", bound=Destination)


class Gate:
    """Holds extracts to the sources of a dbt project: the nearest one, unless one is named. Threads may share it."""

    def __init__(
        self,
        project_dir: str | Path | None = None,
        *,
        profiles_dir: str | Path | None = None,
        target: str | None = None,
        vars: Mapping[str, Any] | None = None,
    ) -> None:
        self._cache = ProjectCache(project_dir, profiles_dir, target, vars)
        self._kept: dict[Path | None, Destination] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_cache": self._cache, "_kept": {}}

    def check(
        self,
        table: str,
        data: Any,
        *,
        as_of: dt.datetime | None = None,
        batch_id: str | None = None,
        extra: Sequence[RuleFunction] = (),
    ) -> Result:
        """Say what `load` would do, and write nothing. Bad data is a result, not an error."""
        return self._run("check", {table: data}, as_of, batch_id, extra)[table]

    def load(
        self,
        table: str,
        data: Any,
        *,
        as_of: dt.datetime | None = None,
        batch_id: str | None = None,
        extra: Sequence[RuleFunction] = (),
    ) -> Result:
        """Land a frame, Arrow data, dicts or files. Raises DataQualityError when the batch is blocked."""
        return self._run("load", {table: data}, as_of, batch_id, extra)[table]

    def screen(
        self,
        table: str,
        data: Any,
        *,
        as_of: dt.datetime | None = None,
        batch_id: str | None = None,
        extra: Sequence[RuleFunction] = (),
    ) -> Result:
        """As `load`, for another loader: nothing lands, and `result.accepted` is an Arrow table of the good rows."""
        return self._run("load", {table: data}, as_of, batch_id, extra, screens=True)[table]

    def check_all(
        self, data: Mapping[str, Any], *, as_of: dt.datetime | None = None, batch_id: str | None = None
    ) -> dict[str, Result]:
        """Say what `load_all` would do, and write nothing."""
        return self._run("check", data, as_of, batch_id)

    def load_all(
        self, data: Mapping[str, Any], *, as_of: dt.datetime | None = None, batch_id: str | None = None
    ) -> dict[str, Result]:
        """Land a batch in each of several tables, in one transaction. Each sees the others as they will be."""
        return self._run("load", data, as_of, batch_id)

    def _run(
        self,
        command: Command,
        data: Mapping[str, Any],
        as_of: dt.datetime | None,
        batch_id: str | None,
        extra: Sequence[RuleFunction] = (),
        screens: bool = False,
    ) -> dict[str, Result]:
        """The results go by the caller's names for the tables."""
        if not isinstance(data, Mapping) or not data:
            raise ContractError('Give each table its data in a dict, as in {"shop.orders": frame}.')
        project = self._cache.project(lambda project: any(project.source(table).volatile for table in data))
        batch_id = None if batch_id in (None, "") else str(batch_id)
        jobs = [Job(project.source(table), own, batch_id, extra) for table, own in data.items()]
        refuse_mixed(jobs)
        call = Call.new(command, as_of)._replace(screens=screens)
        first = min(jobs, key=lambda job: job.contract.is_external)
        results = flow.run(self._destination(project, first.contract, first.data), project, jobs, call)
        names = {job.contract.name: table for table, job in zip(data, jobs, strict=True)}
        return {names[result.table]: result for result in results}

    def batches(self, table: str) -> list[dict[str, Any]]:
        """The table's batches, newest first, each with its id, time, files, counts and status."""
        from python_gate.store import batches
        from python_gate.store.history import History

        project = self.project
        named = project.sources_named(table)
        contract = named[0] if len(named) == 1 else project.source(table)  # which may be faulty
        with self._destination(project, contract).connect() as db, statements_worded(db), db.hold(write=False):
            return batches.listed(History.of(db), contract.name)

    def undo(self, table: str, batch_id: str, reason: str) -> Undone:
        """Make the table what it would be had this batch never come. Raises GateError if that can't be done."""
        from python_gate.gate import undo

        project = self.project
        contract = project.source(table)
        return undo.run(self._destination(project, contract), project, contract, str(batch_id), reason)

    def backtest(self, table: str, last: int | None = None) -> Backtest:
        """Hold the stored batches, or the last few, to today's contract. It writes nothing."""
        from python_gate.gate import backtest

        project = self._cache.project(lambda project: project.source(table).volatile)
        contract = project.source(table)
        return backtest.run(self._destination(project, contract), contract, last)

    def quarantined(self, table: str) -> pd.DataFrame:
        """The open rejected rows: their raw values and `reject_reason`."""
        from python_gate.gate.quarantine import as_frame

        return as_frame(self.quarantine.rows(table))

    @property
    def quarantine(self) -> Quarantine:
        from python_gate.gate.quarantine import Quarantine

        project = self.project
        return Quarantine(project, lambda database: self._keep(destinations.of(project, database)))

    def test(
        self, select: Sequence[str] = (), exclude: Sequence[str] = (), *, as_of: dt.datetime | None = None
    ) -> list[Result]:
        """Run the project's data tests on the warehouse, and record them. Gives a result for each table."""
        from python_gate.gate import scheduled

        project = self._cache.project(lambda project: any(table.volatile for table in project.tables.values()))
        select = [select] if isinstance(select, str) else select
        exclude = [exclude] if isinstance(exclude, str) else exclude
        chosen = self._cache.selection(project, select, exclude)
        call = Call.new("test", as_of)
        if project.target.adapter == "spark":
            raise ContractError(
                f"The target {project.target.name} is Spark, where the gate has no `dq test`. Run `dbt test`."
            )
        warehouse = self._keep(destinations.of(project))
        has_files = warehouse.exists or any(each.file and each.file.exists() for each in project.target.databases)
        if not has_files and not any(table.is_external for table in project.tables.values()):
            raise WarehouseError(f"There is no DuckDB file at {project.target.path}. Load or build something first.")
        with warehouse.connect(reads_other_tables=True) as db, statements_worded(db):
            results = scheduled.run(db, project, call, chosen)
        announce(results, warehouse.state_dir)
        self.announce()
        return results

    def announce(self) -> None:
        """Page the owners of what plain dbt runs left failing in the history, and announce what has recovered."""
        announce_dbt(self.project, self.history, self.state_dir)

    def faults(self) -> dict[str, str]:
        """What is wrong with each faulty contract, by table, as far as that shows without any data."""
        project = self.project
        found = {table.name: table.fault for table in project.tables.values() if table.fault}
        for table in project.tables.values():
            database = project.target.find(table.database)
            if table.kind == "source" and not table.fault and database and not database.unserved:
                try:
                    with self._keep(destinations.of(project, table.database)).connect() as db:
                        db.stage(Job(table, [])).close()  # which tries the columns' types and settings
                except ContractError as error:
                    found[table.name] = f"The contract of {table.name} is faulty. {error}"
        return found

    @property
    def project(self) -> Project:
        """The contracts, as the project's files are now."""
        return self._cache.project()

    @property
    def state_dir(self) -> Path:
        """The folder beside the database for small files of state."""
        return destinations.of(self.project).state_dir or self._cache.work

    @contextmanager
    def history(self, write: bool = False, database: str | None = None) -> Iterator[Connection]:
        """A connection on which `runs`, `check_results` and `rejected_rows` are the history's tables, perhaps empty.

        A reader sees that of every file that has sources. A writer sees one file's: the target's, or `database`.
        Where the history is on a server, this is a copy of it, without the values of rejected rows.
        """
        project = self.project
        names = [database] if write or database else project.databases_with_history()
        with histories.opened(project, [self._keep(destinations.of(project, name)) for name in names], write) as con:
            yield con

    def prune_history(self, older_than: dt.timedelta) -> dict[str, int]:
        """Delete old runs and check results. Gives the number of rows by table."""
        project = self.project
        before = dt.datetime.now(dt.timezone.utc) - older_than
        places = [self._keep(destinations.of(project, name)) for name in project.databases_with_history(write=True)]
        return histories.prune(places, before)

    def _destination(self, project: Project, contract: Contract, data: Any = None) -> Destination:
        return self._keep(destinations.of(project, None if contract.is_external else contract.database, data))

    def _keep(self, destination: AnyDestination) -> AnyDestination:
        """While a Gate refers to a warehouse, the next call needn't start DuckDB again."""
        self._kept[destination.crash_dir] = destination
        return destination
