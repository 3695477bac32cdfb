"""How SQL is run on Spark. Only counts and a few rows come back."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import pyspark.sql
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger

from python_gate import sql
from python_gate.batch import ROW, Batch, Fingerprint
from python_gate.contract import Column, Contract, Place, Project, Test
from python_gate.database import Answer, Db, Extract, Item, Kept, columns_if_any
from python_gate.destinations.spark import fingerprint, frames
from python_gate.destinations.spark.dialect import SPARK
from python_gate.errors import ContractError, SqlError, WarehouseError
from python_gate.job import Job, TableShape
from python_gate.project import credentials
from python_gate.result import Verdict
from python_gate.sql import Dialect, Predicate, Relation

# With it on, the time to plan the shared scan doubles with each row test.
_CONSTRAINTS = "spark.sql.constraintPropagation.enabled"


class Lake:
    """The catalog of a Spark session: that of the data or, with no frame, the one that dbt would use."""

    exists = True

    def __init__(self, project: Project, data: Any) -> None:
        self.state_dir = project.cache and project.cache.parent
        self.crash_dir: Path | None = None  # a retry finishes what a crash left
        self.known_shapes: dict[Relation, TableShape] = {}
        if data is not None:
            frames.refuse_other_data(data)
        self._spark = data.sparkSession if data is not None else _session_of_dbt(project)

    @contextmanager
    def connect(self, reads_other_tables: bool = False) -> Iterator[SparkDb]:
        db = SparkDb(self._spark)
        before = db.spark.conf.get(_CONSTRAINTS)
        db.spark.conf.set(_CONSTRAINTS, "false")
        try:
            yield db
        finally:
            db.spark.conf.set(_CONSTRAINTS, before)
            db.forget()


def _session_of_dbt(project: Project) -> Any:
    """The active one, else as dbt-spark's session method starts it."""
    if active := pyspark.sql.SparkSession.getActiveSession():
        return active
    given = credentials.of(project, "method", "server_side_parameters")
    if given.get("method") != "session":
        raise WarehouseError("The dbt target is Spark, and no session is active. Start one, or use `method: session`.")
    builder = pyspark.sql.SparkSession.builder.enableHiveSupport()
    with _worded():
        return builder.config(map=given.get("server_side_parameters") or {}).getOrCreate()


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
        text = str(error).split(" SQLSTATE")[0].splitlines()[0]
        code = error.getCondition() or type(error).__name__
        is_missing = code == "TABLE_OR_VIEW_NOT_FOUND"
        raise SqlError(
            text, code, "mismatch" if is_missing else "other", is_missing or code == "UNRESOLVED_ROUTINE"
        ) from None
    except Py4JError as error:
        raise WarehouseError("Spark could not finish a job. Its log has the cause; run this again.") from error
    finally:
        logger.removeFilter(drop)


class SparkDb:
    name = "Spark"
    dialect: Dialect = SPARK
    history_schema = "dq"
    has_transactions = False
    is_distributed = True
    default_collation: str | None = None

    def __init__(self, spark: Any) -> None:
        self.spark = spark
        self._views: list[str] = []
        self._types: dict[str, str] = {}  # by `data_type`

    @property
    def as_dbt(self) -> SparkDb:
        """The caller's session has the settings."""
        return self

    def pinned(self, table: Relation, predicate: Predicate) -> Predicate:
        return predicate

    def forget(self) -> None:
        while self._views:
            self.spark.catalog.dropTempView(self._views.pop())

    def hold(self, write: bool, tables: Sequence[str] = ()) -> AbstractContextManager[None]:
        """There is no lock, so a table must have one writer."""
        return nullcontext()

    def claim(self, name: str, wait: bool = False) -> bool:
        return True

    def create_schema(self, schema: str) -> None:
        self.rows(f"create schema if not exists {schema}")

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext()

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with _worded():
            return [tuple(row) for row in self.spark.sql(query).collect()]

    def records(self, query: str) -> list[dict[str, str | None]]:
        with _worded():
            frame = self.spark.sql(query)
            texts = frame.selectExpr(*(f"cast({SPARK.name(name)} as string)" for name in frame.columns)).collect()
        return [dict(zip(frame.columns, row, strict=True)) for row in texts]

    def keep(self, query: str) -> Kept:
        with _worded():
            return self.freeze(self.spark.sql(query))

    def freeze(self, frame: Any) -> Kept:
        """A cache would be computed again from a source that may have changed; a checkpoint that is lost fails."""
        with _worded():
            frozen = frame.localCheckpoint(eager=False)
            count = frozen.count()
        name = Relation(f"_dq_{os.urandom(8).hex()}")
        frozen.createOrReplaceTempView(name)
        self._views.append(name)
        return Kept(name, count)

    def columns(self, relation: Relation) -> dict[str, str]:
        return columns_if_any(self, relation)

    def describe(self, relation: Relation) -> dict[str, str]:
        with _worded():
            return dict(self.spark.sql(f"select * from {relation}").dtypes)

    def arrow(self, query: str) -> Any:
        with _worded():
            return self.spark.sql(query).toArrow()

    def write_parquet(self, query: str, path: Path) -> int:
        from pyarrow import parquet

        table = self.arrow(query)
        parquet.write_table(table, path)
        return len(table)

    def frame(self, query: str) -> Any:
        return self.arrow(query).to_pandas()

    def row_numbers(self, numbers: Any) -> Relation:
        return self._listed([str(int(number)) for number in numbers], "bigint", ROW)

    def texts(self, values: Sequence[str]) -> Relation:
        return self._listed([*map(SPARK.literal, values)], "string", "value")

    def _listed(self, literals: Sequence[str], kind: str, column: str) -> Relation:
        return sql.subquery(f"select explode(cast(array({', '.join(literals)}) as array<{kind}>)) as {column}")

    def side_by_side(self, work: Callable[[Db, Item], Answer], items: Sequence[Item]) -> list[Answer]:
        return [work(self, item) for item in items]

    def ask_dbt(
        self, project: Project, contract: Contract, tables: Mapping[Place, Relation], tests: Sequence[Test]
    ) -> dict[str, Verdict]:
        """Another process can't see the session's frames, so these tests are left to `dbt test`."""
        return {}

    def shape(self, contract: Contract) -> TableShape:
        return TableShape(self.columns(contract.relation))

    def settled(self, batch: Batch) -> Batch:
        return batch

    def insert(self, table: Relation, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            values = ", ".join(f"({', '.join(map(SPARK.literal, row.values()))})" for row in rows)
            self.rows(f"insert into {table} ({SPARK.names(rows[0])}) values {values}")

    def stage(self, job: Job) -> Extract:
        return frames.Frame(self, job.data, job.contract)

    def declared_type(self, column: Column) -> str:
        given = (column.data_type or "string").strip().lower()
        if frames.SIZED.fullmatch(given):  # in a query, Spark drops the length
            return given
        if given not in self._types:
            try:
                [self._types[given]] = self.columns(
                    sql.subquery(f"select cast(null as {frames.spelt(given)})")
                ).values()
            except SqlError:
                raise ContractError(
                    f"{column.location}: Spark has no type {given!r}. Change the `data_type`."
                ) from None
        return self._types[given]

    def fingerprint(self, batch: Batch) -> Fingerprint:
        return fingerprint.fingerprint(self, batch)

    def format_1_fingerprint(self, batch: Batch) -> Fingerprint:
        return fingerprint.format_1_fingerprint(self, batch)

    def suspects(self, rows: str, size: int, key: Sequence[str]) -> Predicate | None:
        return sql.TRUE
