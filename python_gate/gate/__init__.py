"""The gate. Only this package knows the order in which the others are called."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from python_gate.contract import Project
from python_gate.engine.extra import Extra
from python_gate.errors import ContractError
from python_gate.gate.passage import Passage, history_ddl, new_call
from python_gate.outputs.announce import announce, announce_dbt
from python_gate.project.cache import ProjectCache
from python_gate.result import Result
from python_gate.store import crashes
from python_gate.store.history import History
from python_gate.store.warehouse import Connection, Warehouse, warehouse

if TYPE_CHECKING:
    import pandas as pd

    from python_gate.gate.quarantine import Quarantine


class Gate:
    """Holds extracts to the sources of a dbt project: the nearest one, unless one is named. Threads may share it."""

    def __init__(
        self,
        project_dir: str | Path | None = None,
        *,
        profiles_dir: str | Path | None = None,
        target: str | None = None,
    ) -> None:
        self._cache = ProjectCache(project_dir, profiles_dir, target)
        self._kept: Warehouse | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"_cache": self._cache, "_kept": None}

    def check(
        self,
        table: str,
        data: Any,
        *,
        as_of: dt.datetime | None = None,
        batch_id: str | None = None,
        extra: Sequence[Extra] = (),
    ) -> Result:
        """Say what `load` would do, and write nothing. Bad data is a result, not an error."""
        return self._pass("check", table, data, as_of, batch_id, extra)

    def load(
        self,
        table: str,
        data: Any,
        *,
        as_of: dt.datetime | None = None,
        batch_id: str | None = None,
        extra: Sequence[Extra] = (),
    ) -> Result:
        """Land a frame, Arrow data, dicts or files. Raises DataQualityError when the batch is blocked."""
        return self._pass("load", table, data, as_of, batch_id, extra)

    def _pass(
        self,
        command: str,
        table: str,
        data: Any,
        as_of: dt.datetime | None,
        batch_id: str | None,
        extra: Sequence[Extra],
    ) -> Result:
        project = self._cache.project(lambda project: project.source(table).volatile)
        contract, call = project.source(table), new_call(command, as_of, batch_id)
        if project.target.adapter == "spark":
            from python_gate.spark import passage

            return passage.run(contract, data, call, extra, self._cache.work)
        if type(data).__module__.startswith("pyspark.sql"):  # as an Arrow stream, all of it would come to the driver
            raise ContractError(
                "A Spark DataFrame needs a Spark target. Name one with `target=`, or pass `frame.toArrow()`."
            )
        return Passage(project, contract, self._warehouse(project), call, extra).run(data)

    def quarantined(self, table: str) -> pd.DataFrame:
        """The open rejected rows: their raw values and `reject_reason`."""
        from python_gate.store import sheets

        if (project := self.project).target.adapter == "spark":
            from python_gate.spark import passage

            return sheets.frame(passage.open_rows(project.source(table)))
        return sheets.frame(self.quarantine.rows(table))

    @property
    def quarantine(self) -> Quarantine:
        from python_gate.gate.quarantine import Quarantine

        project = self.project
        return Quarantine(project, self._warehouse(project))

    def test(
        self, select: Sequence[str] = (), exclude: Sequence[str] = (), *, as_of: dt.datetime | None = None
    ) -> list[Result]:
        """Run the project's data tests on the warehouse, and record them. Gives a result for each table."""
        from python_gate.gate import scheduled

        project = self._cache.project(lambda project: any(table.volatile for table in project.tables.values()))
        select, exclude = (([words] if isinstance(words, str) else words) for words in (select, exclude))
        chosen = self._cache.selection(select, exclude) if select or exclude else None
        results = scheduled.run(project, self._warehouse(project), new_call("test", as_of), chosen, self._cache.options)
        state_dir = self.state_dir
        announce(results, state_dir)
        announce_dbt(project, self.history, state_dir)
        return results

    @property
    def project(self) -> Project:
        """The contracts, as the project's files are now."""
        return self._cache.project()

    @property
    def state_dir(self) -> Path:
        """The folder beside the database for small files of state."""
        return self._warehouse(self.project).state_dir or self._cache.work

    @contextmanager
    def history(self, write: bool = False) -> Iterator[Connection]:
        """A connection on which `runs`, `check_results` and `rejected_rows` are the history's tables, perhaps empty."""
        house = self._warehouse(self.project)
        crashed = crashes.abandoned(house.state_dir)
        with house.session() as con, house.attached(con, bool(crashed) or (write and house.exists)):
            history = History(con, house.target.database)
            if crashed:
                history.ensure(history_ddl)
                crashes.record(history, crashed)
            with history.in_scope(history_ddl):
                yield con

    def _warehouse(self, project: Project) -> Warehouse:
        if project.target.adapter != "duckdb":
            raise ContractError(
                f"The target {project.target.name} is {project.target.adapter}, and this needs DuckDB. "
                "Name another with --target, or `target=`."
            )
        self._kept = found = warehouse(project.target)  # kept, so that the next call needn't start DuckDB again
        return found
