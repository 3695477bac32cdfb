"""The gate: the calls that users make. `flow.py` has the way of a batch."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from python_gate import destinations
from python_gate.contract import Project
from python_gate.database import Destination
from python_gate.errors import ContractError, WarehouseError
from python_gate.gate import flow, histories
from python_gate.gate.jobs import statements_worded
from python_gate.job import Call, Job, RuleFunction
from python_gate.outputs.announce import announce, announce_dbt
from python_gate.project.cache import ProjectCache
from python_gate.result import Command, Result

if TYPE_CHECKING:
    import pandas as pd

    from python_gate.gate.quarantine import Quarantine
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
        return self._run("check", table, data, as_of, batch_id, extra)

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
        return self._run("load", table, data, as_of, batch_id, extra)

    def _run(
        self,
        command: Command,
        table: str,
        data: Any,
        as_of: dt.datetime | None,
        batch_id: str | None,
        extra: Sequence[RuleFunction],
    ) -> Result:
        project = self._cache.project(lambda project: project.source(table).volatile)
        job = Job(project.source(table), data, None if batch_id in (None, "") else str(batch_id), extra)
        call = Call.new(command, as_of)
        destination = self._keep(destinations.of_source(project.target, job.contract, self._cache.work, data))
        [result] = flow.run(destination, project, [job], call)
        return result

    def quarantined(self, table: str) -> pd.DataFrame:
        """The open rejected rows: their raw values and `reject_reason`."""
        from python_gate.gate.quarantine import Quarantine
        from python_gate.store import sheets

        project = self.project
        if project.target.adapter == "spark":
            lake = destinations.of_source(project.target, None, self._cache.work)
            return sheets.frame(Quarantine(project, lambda database: lake).rows(table))
        return sheets.frame(self.quarantine.rows(table))

    @property
    def quarantine(self) -> Quarantine:
        from python_gate.gate.quarantine import Quarantine

        project = self.project
        return Quarantine(project, lambda database: self._keep(destinations.local(project.target, database)))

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
        warehouse = self._keep(destinations.local(project.target))
        has_files = any(each.path and each.path.exists() for each in project.target.databases)
        if not has_files and not any(table.is_external for table in project.tables.values()):
            raise WarehouseError(f"There is no DuckDB file at {project.target.path}. Load or build something first.")
        with warehouse.connect(reads_other_tables=True) as db, statements_worded(db):
            results = scheduled.run(db, project, call, chosen)
        state_dir = warehouse.state_dir
        announce(results, state_dir)
        announce_dbt(project, self.history, state_dir)
        return results

    def faults(self) -> dict[str, str]:
        """What is wrong with each faulty contract, by table, as far as that shows without any data."""
        project = self.project
        found = {table.name: table.fault for table in project.tables.values() if table.fault}
        for table in project.tables.values():
            database = project.target.find(table.database)
            if table.kind == "source" and not table.fault and database and not database.unserved:
                try:
                    with self._keep(destinations.local(project.target, table.database)).connect() as db:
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
        return destinations.local(self.project.target).state_dir or self._cache.work

    @contextmanager
    def history(self, write: bool = False, database: str | None = None) -> Iterator[Connection]:
        """A connection on which `runs`, `check_results` and `rejected_rows` are the history's tables, perhaps empty.

        A reader sees that of every file that has sources. A writer sees one file's: the target's, or `database`.
        """
        project = self.project
        names = [database] if write or database else project.databases_with_history()
        warehouses = [self._keep(destinations.local(project.target, name)) for name in names]
        with histories.opened(project, warehouses, write) as con:
            yield con

    def _keep(self, destination: AnyDestination) -> AnyDestination:
        """While a Gate refers to a warehouse, the next call needn't start DuckDB again."""
        self._kept[destination.crash_dir] = destination
        return destination
