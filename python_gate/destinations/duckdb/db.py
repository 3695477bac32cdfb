"""One call's connection to DuckDB. The batch is read in the database that judges it, so staging copies nothing."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb

from python_gate import inputs, sql
from python_gate.batch import ROW, Batch, Fingerprint, reserved_name
from python_gate.contract import Column, Contract, Database, Place, Project, Test
from python_gate.database import Answer, Db, Extract, Item, Kept, columns_if_any
from python_gate.destinations.duckdb import definition
from python_gate.destinations.duckdb.dialect import DUCKDB, DUCKLAKE
from python_gate.destinations.duckdb.session import Session
from python_gate.errors import SqlError, SqlErrorKind
from python_gate.inputs import fingerprint, raw_values
from python_gate.inputs.workbench import Connection, failures_worded, scratch
from python_gate.job import Job, TableShape
from python_gate.result import Verdict
from python_gate.sql import Dialect, Predicate, Relation

Hold = Callable[[bool], AbstractContextManager[Any]]  # attaches the files, for writing or not

_HASHES_FROM = 30_000  # rows; below this, grouping keys by value is quicker than grouping their hashes first
_NUMPY_FROM = 500_000  # rows; below this, importing NumPy to sort the hashes costs more than it saves
_SORT_AT_ONCE = 64_000_000  # hashes in memory, 8 bytes each
_LISTED = 100  # so many row numbers are quicker as literals than as a table
_TABLES_AT_ONCE = 3  # DuckDB plans a query on one core, and on small tables planning is most of the work
_ERROR_KINDS: dict[type[Exception], SqlErrorKind] = {
    duckdb.ConstraintException: "constraint",
    duckdb.BinderException: "mismatch",
    duckdb.CatalogException: "mismatch",
    duckdb.ConversionException: "mismatch",
    duckdb.InvalidInputException: "damaged input",
    duckdb.Error: "damaged input",  # Parquet's reader raises the bare class
}
# With a column of such a name, DuckLake deletes the wrong rows, or takes none.
_OF_LAKES = ("rowid", "row_id", "begin_snapshot", "end_snapshot", "file_row_number")
_PLAIN_TYPES: set[str] = set()  # the names that DuckDB is known to have by itself
_numbers = itertools.count()


@contextmanager
def _worded() -> Iterator[None]:
    try:
        with failures_worded():
            yield
    except duckdb.Error as error:
        raise _refusal(error, _ERROR_KINDS.get(type(error), "other")) from None


def _refusal(error: Exception, kind: SqlErrorKind, advice: str = "") -> SqlError:
    text = str(error).split("\n\nLINE ")[0].strip() + advice
    is_foreign = isinstance(error, duckdb.CatalogException | duckdb.ParserException | duckdb.IOException)
    return SqlError(text, type(error).__name__, kind, is_foreign)


class DuckDb:
    name = "DuckDB"
    has_transactions = True
    is_distributed = False

    def __init__(self, con: Connection, session: Session, database: Database, hold: Hold) -> None:
        self.con = con
        self.dialect: Dialect = DUCKLAKE if database.lake else DUCKDB
        self.history_schema = sql.name(database.name, "dq")
        self.default_collation = session.collation
        self._session = session
        self._database = database
        self._hold = hold
        self._is_held = False
        self._repeated_hashes: dict[str, Relation | None] = {}

    @cached_property
    def as_dbt(self) -> DuckDb:
        return _AsDbt(self.con, self._session, self._database, self._hold)

    @contextmanager
    def hold(self, write: bool, tables: Sequence[str] = ()) -> Iterator[None]:
        self.as_dbt._repeated_hashes.clear()  # stored rows may have changed
        self._repeated_hashes.clear()
        with self._hold(write):
            self._is_held = True
            try:
                yield
            finally:
                self._is_held = False

    def claim(self, name: str, wait: bool = False) -> bool:
        """A writer holds the whole database."""
        return True

    def create_schema(self, schema: str) -> None:
        self.rows(f"create schema if not exists {schema}")

    @contextmanager
    def _running(self, query: str) -> Iterator[None]:
        with _worded(), self._session.guard():
            yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            self.rows("begin")
            yield
        except BaseException:
            with suppress(duckdb.Error):  # the first error is the cause
                self.con.rollback()
            raise
        self.rows("commit")

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._running(query):
            return self.con.execute(query).fetchall()

    def records(self, query: str) -> list[dict[str, str | None]]:
        with self._running(query):
            rows = self.con.execute(f"select columns(*)::varchar from ({query})").fetchall()
            names = [column[0] for column in self.con.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def arrow(self, query: str) -> Any:
        with self._running(query):
            return self.con.sql(query).to_arrow_table()

    def write_parquet(self, query: str, path: Path) -> int:
        return int(self.rows(f"copy ({query}) to {sql.literal(path)} ({raw_values.FILE_OPTIONS})")[0][0])

    def frame(self, query: str) -> Any:
        with _worded():
            return self.con.execute(query).df()

    def keep(self, query: str) -> Kept:
        name = Relation(f"_dq_kept_{next(_numbers)}")
        return Kept(name, self.rows(f"create temp table {name} as {query}")[0][0])

    def pinned(self, table: Relation, predicate: Predicate) -> Predicate:
        if predicate == sql.TRUE or self._database.lake or "rowid" in map(str.lower, self.columns(table)):
            return predicate
        found = self.keep(f"select rowid as _dq_id from {table} where {predicate}").if_any
        return Predicate(f"rowid in (select _dq_id from {found})") if found else sql.FALSE

    def forget(self) -> None:
        self.as_dbt._repeated_hashes.clear()
        self._repeated_hashes.clear()
        listed = "select table_name, table_type from information_schema.tables where table_catalog = 'temp'"
        for name, kind in self.rows(listed):
            if kind == "VIEW":
                self.con.unregister(name)
            self.rows(f"drop {'view' if kind == 'VIEW' else 'table'} if exists {sql.name('temp', 'main', name)}")

    def register(self, table: Any) -> Relation:
        name = Relation(f"_dq_given_{next(_numbers)}")
        self.con.register(name, table)
        return name

    def row_numbers(self, numbers: Any) -> Relation:
        if len(numbers) <= _LISTED:
            return sql.subquery(f"select unnest('{[*map(int, numbers)]}'::bigint[]) as {ROW}")
        import pyarrow as pa

        return self.register(pa.table({ROW: pa.array(numbers, pa.int64())}))

    def texts(self, values: Sequence[str]) -> Relation:
        listed = sql.literal(json.dumps(list(values)))
        return self.keep(f"""select unnest(from_json({listed}, '["VARCHAR"]')) as value""").relation

    def columns(self, relation: Relation) -> dict[str, str]:
        return columns_if_any(self, relation)

    def describe(self, relation: Relation) -> dict[str, str]:
        query = f"select * from {relation} limit 0"
        with self._running(query):
            self.con.execute(query).fetchall()
            return {column[0]: str(column[1]) for column in self.con.description}

    def shape(self, contract: Contract) -> TableShape:
        shape = definition.shape(self, contract)
        return definition.in_lake(shape) if self._database.lake else shape

    def insert(self, table: Relation, rows: Sequence[Mapping[str, Any]]) -> None:
        """Rows go as one JSON value, which DuckDB reads many times faster than a list of literals."""
        if rows:
            shape = sql.literal(json.dumps([dict.fromkeys(rows[0], "VARCHAR")]))
            query = f"insert into {table} by name select unnest(from_json($1, {shape}), recursive := true)"
            with self._running(query):
                self.con.execute(query, [json.dumps(rows, default=str)])

    def stage(self, job: Job) -> Extract:
        for name, frame in job.frames.items():
            self.con.register(name, _as_arrow(name, frame))
        return inputs.stage(job.data, self._with_plain_types(job.contract), self.con)

    def _with_plain_types(self, contract: Contract) -> Contract:
        """A `data_type` may name a type of the warehouse's own, such as an enum. Data is read without the warehouse."""
        unknown = {column.data_type for column in contract.columns if column.data_type} - _PLAIN_TYPES
        _PLAIN_TYPES.update(name for name in unknown if self.spelled_out(name))
        if not unknown - _PLAIN_TYPES:
            return contract
        with nullcontext() if self._is_held else self.hold(write=False):
            own = {name: self.spelled_out(name) or name for name in unknown - _PLAIN_TYPES}
        columns = (replace(each, data_type=own.get(str(each.data_type), each.data_type)) for each in contract.columns)
        return replace(contract, columns=tuple(columns))

    def spelled_out(self, data_type: str) -> str | None:
        try:
            return str(self.con.sqltype(data_type))
        except duckdb.Error:
            return None

    def settled(self, batch: Batch) -> Batch:
        """A table of its own is typed once and for all, and keeps Arrow's kernels, which know no settings, away."""
        if self._database.lake and (refused := reserved_name(batch, _OF_LAKES, "DuckLake")):
            return refused
        if batch.relation is None or not self._session.changes(batch):
            return batch
        return batch._replace(relation=self.keep(f"select * from {batch.relation}").relation, arrow=None)

    def declared_type(self, column: Column) -> str:
        return column.data_type or self.dialect.text_type

    def fingerprint(self, batch: Batch) -> Fingerprint:
        with _worded():
            return fingerprint.fingerprint(self.con, batch)

    def format_1_fingerprint(self, batch: Batch) -> Fingerprint:
        with _worded():
            return fingerprint.format_1_fingerprint(self.con, batch)

    def suspects(self, rows: str, size: int, key: Sequence[str]) -> Predicate | None:
        """Finding the hashes that repeat is several times quicker than grouping the keys."""
        if size < _HASHES_FROM or self.default_collation:
            return sql.TRUE
        hashed = f"hash({', '.join(key)})"
        query = f"select {hashed} as _dq_hash from {rows}"
        # A table's `key` and a `unique` test on the same column differ only in their quotes.
        same_query = query.replace('"', "").lower() if "'" not in hashed else query
        if same_query not in self._repeated_hashes:
            try:
                self._repeated_hashes[same_query] = self._find_repeated(query, size)
            except SqlError:
                return sql.TRUE  # the query by value reports it
        repeated = self._repeated_hashes[same_query]
        return Predicate(f"{hashed} in (select _dq_hash from {repeated})") if repeated else None

    def _find_repeated(self, hashes: str, size: int) -> Relation | None:
        if size < _NUMPY_FROM:
            return self.keep(f"{hashes} group by 1 having count(*) > 1").if_any
        import numpy as np

        found = []
        parts = -(-size // _SORT_AT_ONCE)
        for part in range(parts):
            query = hashes if parts == 1 else f"{hashes} where _dq_hash % {parts} = {part}"
            with self._running(query):
                ordered = self.con.execute(query).fetchnumpy()["_dq_hash"]
            ordered.sort()
            found.append(ordered[1:][ordered[1:] == ordered[:-1]])
        twice = np.concatenate(found)
        return self.register({"_dq_hash": twice}) if len(twice) else None

    def side_by_side(self, work: Callable[[Db, Item], Answer], items: Sequence[Item]) -> list[Answer]:
        cursors: list[Connection] = []

        def on_a_cursor(item: Item) -> Answer:
            with self.con.cursor() as cursor:
                cursors.append(cursor)
                cursor.execute(f"use {self._session.catalog}; set TimeZone = 'UTC'; set enable_progress_bar = false")
                return work(DuckDb(cursor, self._session, self._database, self._hold), item)

        with ThreadPoolExecutor(_TABLES_AT_ONCE) as pool:
            try:
                return list(pool.map(on_a_cursor, items))
            except KeyboardInterrupt:  # only this thread hears it
                for cursor in cursors:
                    with suppress(duckdb.Error):  # it has finished
                        cursor.interrupt()
                raise

    def ask_dbt(
        self, project: Project, contract: Contract, tables: Mapping[Place, Relation], tests: Sequence[Test]
    ) -> dict[str, Verdict]:
        from python_gate.destinations.duckdb import stand_in

        return stand_in.verdicts(self, project, contract, tables, tests)

    def with_history_in(self, database: str) -> DuckDb:
        return DuckDb(self.con, self._session, Database(database), self._hold)

    @contextmanager
    def using_history(self) -> Iterator[Connection]:
        """The bare connection, on which the history's tables need no schema before their names."""
        self.rows(f"use {self.history_schema}")
        yield self.con

    @contextmanager
    def using_scratch(self, create: Callable[[str], Sequence[str]]) -> Iterator[Connection]:
        """As `using_history`, in a schema that is in memory. `create` gives the statements that fill it."""
        try:
            self.rows(";\n".join(["attach ':memory:' as _dq_scratch", *create("_dq_scratch.dq"), "use _dq_scratch.dq"]))
            yield self.con
        finally:
            self.rows(f"use {self._session.catalog}; detach database if exists _dq_scratch")


class _AsDbt(DuckDb):
    """Runs users' SQL, which may name files and functions that the gate's own never does."""

    @cached_property
    def as_dbt(self) -> DuckDb:
        return self

    @contextmanager
    def _running(self, query: str) -> Iterator[None]:
        with _worded(), self._session.guard(), self._session.applied(self.con):
            try:
                yield
            except duckdb.IOException as error:
                if self._can_plan(query):
                    raise
                raise _refusal(error, "mismatch") from None  # a file that it names is missing: the disk is fine
            except duckdb.CatalogException as error:
                if not self._session.unloaded:
                    raise
                raise _refusal(
                    error, "mismatch", f"\nThe gate has not loaded {' or '.join(self._session.unloaded)}."
                ) from None

    def _can_plan(self, query: str) -> bool:
        try:
            self.con.execute(f"explain {query}").fetchall()
        except duckdb.IOException:
            return False
        return True


def local_db(con: Connection) -> DuckDb:
    """With no file behind it."""
    return DuckDb(con, Session("memory", {}, ()), Database("memory"), lambda write: nullcontext())


def _as_arrow(name: str, frame: Any) -> Any:
    """Typed by the batch's rule, not by DuckDB's, which goes by a sample."""
    with scratch() as con, closing(inputs.stage(frame, Contract(name), con)) as staged:
        return con.sql(f"select * from {staged.typed({}, {}).relation}").to_arrow_table()
