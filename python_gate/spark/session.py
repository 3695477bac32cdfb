"""How the engine's SQL is run on Spark. Only counts and a few rows come back."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger

from python_gate import sql
from python_gate.batch import ROW
from python_gate.engine.marks import Marks
from python_gate.engine.probe import Probe
from python_gate.engine.session import Session, SqlError
from python_gate.errors import WarehouseError

_TIME = "yyyy-MM-dd HH:mm:ss.SSSSSS"  # by default, JSON has only milliseconds
EXACT_TIMES = f"'timeZone', 'UTC', 'timestampFormat', '{_TIME}XXX', 'timestampNTZFormat', '{_TIME}'"


@contextmanager
def _worded() -> Iterator[None]:
    """pyspark logs each error as it is raised, with the value that caused it, even one that is expected and caught."""

    def drop(record: object) -> bool:
        return False

    logger = PySparkLogger.getLogger("SQLQueryContextLogger")
    logger.addFilter(drop)
    try:
        yield
    except PySparkException as error:
        raise SqlError(str(error).split(" SQLSTATE")[0].splitlines()[0]) from None
    except Py4JError as error:
        raise WarehouseError("Spark could not finish a job. Its log has the cause; run this again.") from error
    finally:
        logger.removeFilter(drop)


class SparkSession(Session):
    text, time, is_local = "string", "timestamp", False

    def __init__(self, spark: Any) -> None:
        self.spark, self._views = spark, list[str]()

    def close(self) -> None:
        for view in self._views:
            self.spark.catalog.dropTempView(view)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with _worded():
            return [tuple(row) for row in self.spark.sql(query).collect()]

    def records(self, query: str) -> list[dict[str, str | None]]:
        with _worded():
            frame = self.spark.sql(query)
            texts = frame.selectExpr(*(f"cast({sql.name(name)} as string)" for name in frame.columns)).collect()
        return [dict(zip(frame.columns, row, strict=True)) for row in texts]

    def columns(self, relation: str) -> dict[str, str]:
        """Name and type; none if there is no such table."""
        try:
            with _worded():
                return dict(self.spark.sql(f"select * from {relation}").dtypes)
        except SqlError as error:
            if "TABLE_OR_VIEW_NOT_FOUND" in str(error):
                return {}
            raise

    def keep(self, query: str) -> tuple[str, int]:
        with _worded():
            return self.freeze(self.spark.sql(query))

    def freeze(self, frame: Any) -> tuple[str, int]:
        """A cache would be computed again from a source that may have changed; a checkpoint that is lost fails."""
        with _worded():
            frozen = frame.localCheckpoint(eager=False)
            count = frozen.count()
        frozen.createOrReplaceTempView(name := f"_dq_{os.urandom(8).hex()}")
        self._views.append(name)
        return name, count

    def together(self, expressions: Sequence[str]) -> str:
        return f"struct({', '.join(expressions)})"

    def first_rows(self, flag: str, count: int) -> str:
        """The first and the last: more would mean collecting them all in one task."""
        return (
            f"array_distinct(array_compact(array(min({ROW}) filter (where {flag}), max({ROW}) filter (where {flag}))))"
        )

    def json(self, values: dict[str, str], nulls: bool = True) -> str:
        pairs = ", ".join(f"{sql.literal(name)}, {value}" for name, value in values.items())
        return f"to_json(named_struct({pairs}), map('ignoreNullFields', '{str(not nulls).lower()}', {EXACT_TIMES}))"


class SparkMarks(Marks):
    """Every row rule shares the one scan, as a window or a subquery."""

    def mark_repeats(self, probe: Probe) -> None:
        judged = probe.guarded(sql.all_of([probe.rule.among]))
        probe.inline.append(f"{judged} and count(*) over (partition by {judged}, {', '.join(probe.rule.key)}) > 1")

    def mark_orphans(self, probe: Probe, parents: str) -> None:
        if error := self.db.plan_error(parents):  # inside the scan, a misspelt field could name the batch's column
            probe.fail(self.db, SqlError(error), parents)
        else:
            found = f"exists (select 1 from ({parents}) where dq_parent = {probe.rule.child})"
            probe.inline.append(probe.guarded(f"{sql.all_of([probe.rule.among])} and not {found}"))

    def mark_clashes(self, probe: Probe, stored: str) -> None:
        equal = " and ".join(f"_dq_k{i} <=> {part}" for i, part in enumerate(probe.rule.key))
        found = f"exists (select 1 from ({probe.keys_of(stored, self.subject.alias)}) where {equal})"
        probe.inline.append(probe.guarded(f"{sql.all_of([probe.rule.among])} and {found}"))

    def mark_failing(self, probe: Probe, fails: str) -> None:
        if "over" in probe.rule.words() and (probe.test.where or probe.spared):
            super().mark_failing(probe, fails)
        else:
            probe.inline.append(probe.guarded(fails))
