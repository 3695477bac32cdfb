"""One call's connection to Postgres. Only counts, examples and rejected rows come back from it."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import psycopg

from python_gate import sql
from python_gate.batch import ROW, Batch, Fingerprint
from python_gate.contract import Column, Contract, Place, Project, Test
from python_gate.database import Answer, Db, Extract, Item, Kept, columns_if_any
from python_gate.destinations.duckdb.db import DuckDb
from python_gate.destinations.duckdb.files import lock_timeout
from python_gate.destinations.postgres import aliases, copying, definition, staging, types
from python_gate.destinations.postgres.dialect import CREATE_TRY_CAST, POSTGRES, TRY_CAST, storable
from python_gate.errors import ContractError, SqlError, SqlErrorKind, WarehouseError
from python_gate.job import Job, TableShape
from python_gate.result import Verdict
from python_gate.sql import Dialect, Predicate, Relation

Connection: TypeAlias = psycopg.Connection[Any]

# The gate's own SQL. With less memory, `not in` takes quadratic time; compiling costs more than a load's queries.
_SETTINGS = """
    set standard_conforming_strings = on; set DateStyle = 'ISO'; set IntervalStyle = 'postgres';
    set bytea_output = 'hex'; set extra_float_digits = 1;
    set jit = off; set default_statistics_target = 10; set client_min_messages = error;
    select set_config('work_mem', '256MB', false) where pg_size_bytes(current_setting('work_mem')) < 256 << 20;
    select current_setting('TimeZone')
"""
_UNKNOWN_NAMES = ("42P01", "3F000", "42883", "42704", "42601")  # a table, a schema, a function, a type, or syntax
_CONFLICTS = ("40001", "40P01")
_MACHINE = ("08", "53", "57", "58", "XX")  # the classes of a lost connection, a full disk, a shutdown and the like
_JSON = (114, 3802)  # the oids of json and jsonb
_NAMES_FROM = 160000  # the version from which a subquery needs no alias
_HASHES_FROM = 10_000  # rows
_numbers = itertools.count()


@contextmanager
def worded(con: Connection) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        code = error.sqlstate or ""
        text = error.diag.message_primary or str(error).strip().partition("\n")[0]
        if con.closed or code.startswith(_MACHINE):
            raise WarehouseError(
                f"Postgres could not go on: {text}\nNothing was half written. Check the server, then run this again."
            ) from error
        raise SqlError(text, type(error).__name__, _kind(code), code in _UNKNOWN_NAMES) from None


def _kind(code: str) -> SqlErrorKind:
    if code in _CONFLICTS:
        return "conflict"
    if code.startswith(("23", "P0")):  # the second is a trigger's
        return "constraint"
    return "mismatch" if code.startswith(("42", "3F", "22", "55000")) and code != "42501" else "other"


class _Session:
    """What the gate's own SQL and the tests' share."""

    def __init__(self, con: Connection) -> None:
        self.con = con
        self.is_reading = False  # in one snapshot, with a savepoint that a failed statement goes back to
        self.has_try_cast = False
        self.tables: list[Relation] = []
        with worded(con):
            cursor = con.execute(_SETTINGS)
            while cursor.nextset():
                pass
            [(self.zone_of_dbt,)] = cursor.fetchall()
        self.zone: str | None = self.zone_of_dbt


class PostgresDb:
    name = "Postgres"
    dialect: Dialect = POSTGRES
    history_schema = "dq"
    has_transactions = True
    is_distributed = False
    default_collation: str | None = None

    def __init__(self, con: Connection, local: DuckDb, session: _Session | None = None) -> None:
        self.local = local  # where batches are read
        self.typed: dict[Relation, staging.Typed] = {}  # by the relation of a batch, here or on the server
        self._session = session or _Session(con)
        self._con = con
        self._zone = session.zone_of_dbt if session else "UTC"
        self._type_names: dict[tuple[int, int], str] = {}
        self._declared: dict[str, str] = {}

    @cached_property
    def as_dbt(self) -> PostgresDb:
        return PostgresDb(self._con, self.local, self._session)

    def _execute(self, statement: str, remembers: bool = False) -> psycopg.Cursor[Any]:
        """With `remembers`, what it does outlives a later statement that fails."""
        session = self._session
        if session.zone != self._zone:
            session.zone = self._zone
            self._execute(f"set TimeZone = {POSTGRES.literal(self._zone)}", remembers=True)
        if TRY_CAST in statement and not session.has_try_cast:
            session.has_try_cast = True
            self._execute(CREATE_TRY_CAST, remembers=True)
        if self._con.info.server_version < _NAMES_FROM:
            statement = aliases.named(statement)
        if remembers and session.is_reading:
            statement += "\n; release savepoint dq; savepoint dq"
        try:
            with worded(self._con):
                return self._con.execute(statement.encode())
        except SqlError:
            if session.is_reading:
                with worded(self._con):
                    self._con.execute("rollback to savepoint dq")
            raise

    @contextmanager
    def hold(self, write: bool, tables: Sequence[str] = ()) -> Iterator[None]:
        """A reader takes no lock, and sees one moment. A writer has an advisory lock for each of its tables."""
        with self._locked(tables) if write else self._snapshot():
            yield

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        self._begin_reading()
        try:
            yield
        finally:
            self._session.is_reading = False
            with suppress(psycopg.Error):  # the first error is the cause
                self._con.execute("commit")

    def _begin_reading(self) -> None:
        self._execute("begin isolation level repeatable read; savepoint dq")
        self._session.is_reading = True

    @contextmanager
    def committed(self) -> Iterator[None]:
        """A pause in a reader's `hold`, for what other sessions must see."""
        self._session.is_reading = False
        self._execute("commit")
        yield
        self._begin_reading()

    @contextmanager
    def _locked(self, tables: Sequence[str]) -> Iterator[None]:
        """All calls take locks in the same order, so that no two wait for each other."""
        self._execute(f"set lock_timeout = {min(max(int(lock_timeout() * 1000), 1), 2**31 - 1)}")
        try:
            for table in sorted(tables):
                self._wait_for(table)
            yield
        finally:
            with suppress(psycopg.Error):
                self._con.execute("select pg_advisory_unlock_all()")

    def _wait_for(self, table: str) -> None:
        try:
            self._execute(f"select pg_advisory_lock({_lock_key(table)})")
        except SqlError as error:
            if error.code != "LockNotAvailable":
                raise
            raise WarehouseError(
                f"Another run has held {table} for {lock_timeout():g} s. Nothing was written.\n"
                "Wait for it, or longer with DQ_LOCK_TIMEOUT, then run this again."
            ) from None

    def claim(self, name: str, wait: bool = False) -> bool:
        [(is_taken,)] = self.rows(f"select pg{'' if wait else '_try'}_advisory_xact_lock({_lock_key(name)})")
        return wait or bool(is_taken)

    def create_schema(self, schema: str) -> None:
        """`if not exists` needs the right to create one, and fails where two sessions run it at once."""
        [(name,)] = self.rows(
            f"select (select parts[cardinality(parts)] from parse_ident({POSTGRES.literal(schema)}) parts)"
        )
        exists = f"select 1 from pg_namespace where nspname = {POSTGRES.literal(name)}"
        if not self.rows(exists) and self.claim("the list of schemas", wait=True) and not self.rows(exists):
            self.rows(f"create schema {sql.name(name)}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        had_try_cast = self._session.has_try_cast
        try:
            self._execute("begin")
            yield
            self._execute("commit")
        except BaseException:
            self._session.has_try_cast = had_try_cast
            self._session.zone = None
            with suppress(psycopg.Error):  # the first error is the cause
                self._con.execute("rollback")
            raise

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """A statement that changes rows gives their number, as in DuckDB."""
        cursor = self._execute(query)
        with worded(self._con):
            return cursor.fetchall() if cursor.description else [(cursor.rowcount,)]

    def records(self, query: str) -> list[dict[str, str | None]]:
        result = self._execute(query).pgresult
        assert result is not None
        names = [(result.fname(at) or b"").decode() for at in range(result.nfields)]
        return [
            {name: _shown(result.get_value(row, at), result.ftype(at)) for at, name in enumerate(names)}
            for row in range(result.ntuples)
        ]

    def keep(self, query: str) -> Kept:
        """Postgres plans badly with a temporary table that nobody has analyzed."""
        name = self._new_table()
        size = self._execute(f"create temp table {name} as {query}\n; analyze {name}", remembers=True).rowcount
        return Kept(name, size)

    def _new_table(self) -> Relation:
        self._session.tables.append(Relation(f"_dq_kept_{next(_numbers)}"))
        return self._session.tables[-1]

    def copy_in(self, columns: Mapping[str, str], local_query: str) -> Relation:
        """A temporary table with these names and types, and the rows of a query in this process."""
        name = self._new_table()
        self._execute(f"create temp table {name} ({', '.join(f'{sql.name(n)} {kind}' for n, kind in columns.items())})")
        with worded(self._con):
            copying.upload(self._con, name, self.local, local_query)
        self._execute(f"analyze {name}", remembers=True)
        return name

    def arrow(self, query: str) -> Any:
        with self._downloaded(query) as local_query:
            return self.local.arrow(local_query)

    def write_parquet(self, query: str, path: Path) -> int:
        with self._downloaded(query) as local_query:
            return self.local.write_parquet(local_query, path)

    def frame(self, query: str) -> Any:
        with self._downloaded(query) as local_query:
            return self.local.frame(local_query)

    @contextmanager
    def _downloaded(self, query: str) -> Iterator[str]:
        kept = self.keep(query).relation
        columns = {name: types.of(kind) for name, kind in self.describe(kept).items()}
        with worded(self._con), copying.downloaded(self._con, kept, columns) as local_query:
            yield local_query

    def row_numbers(self, numbers: Any) -> Relation:
        listed = ",".join(str(int(number)) for number in numbers)
        return self.keep(f"select unnest(cast('{{{listed}}}' as bigint[])) as {ROW}").relation

    def texts(self, values: Sequence[str]) -> Relation:
        listed = POSTGRES.literal(json.dumps([*map(storable, values)]))
        return self.keep(f"select value from json_array_elements_text({listed})").relation

    def pinned(self, table: Relation, predicate: Predicate) -> Predicate:
        """An index finds the rows again."""
        return predicate

    def forget(self) -> None:
        if tables := self._session.tables:
            self._execute(f"drop table if exists {', '.join(tables)}", remembers=True)
            tables.clear()
        self.typed.clear()
        self.local.forget()

    def columns(self, relation: Relation) -> dict[str, str]:
        """A name is looked up first, as an error would end a writer's transaction."""
        if not relation.startswith("(") and self.rows(f"select to_regclass({POSTGRES.literal(relation)})") == [(None,)]:
            return {}
        return columns_if_any(self, relation)

    def describe(self, relation: Relation) -> dict[str, str]:
        result = self._execute(f"select * from {relation} limit 0").pgresult
        assert result is not None
        kinds = [(result.ftype(at), result.fmod(at)) for at in range(result.nfields)]
        if new := [*set(kinds) - self._type_names.keys()]:
            [names] = self.rows(f"select {', '.join(f'format_type({oid}, {size})' for oid, size in new)}")
            self._type_names.update(zip(new, map(types.name_of, names), strict=True))
        return {(result.fname(at) or b"").decode(): self._type_names[kind] for at, kind in enumerate(kinds)}

    def shape(self, contract: Contract) -> TableShape:
        return definition.shape(self, contract)

    def insert(self, table: Relation, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            plain = [
                {name: storable(each) if isinstance(each, str) else each for name, each in row.items()} for row in rows
            ]
            given = (
                f"json_populate_recordset(cast(null as {table}), {POSTGRES.literal(json.dumps(plain, default=str))})"
            )
            self._execute(f"insert into {table} ({sql.names(rows[0])}) select {sql.names(rows[0])} from {given}")

    def stage(self, job: Job) -> Extract:
        return staging.Staged(self, job)

    def settled(self, batch: Batch) -> Batch:
        if batch.relation is None:
            return batch
        typed = self.typed[batch.relation]
        on_server = staging.uploaded(self, typed)
        if on_server.relation:
            self.typed[on_server.relation] = typed
        return on_server

    def declared_type(self, column: Column) -> str:
        """A name that only DuckDB knows, such as `double`, stands for the nearest type here."""
        given = column.data_type or "text"
        if given not in self._declared:
            kind = self.columns(sql.subquery(f"select cast(null as {given}) as value")).get("value")
            local = None if kind else self.local.spelled_out(given)
            if not kind and not local:
                raise ContractError(f"{column.location}: Postgres has no type {given!r}. Change the `data_type`.")
            self._declared[given] = kind or types.from_local(str(local))
        return self._declared[given]

    def fingerprint(self, batch: Batch) -> Fingerprint:
        return self.local.fingerprint(self.typed[Relation(str(batch.relation))].batch)

    def format_1_fingerprint(self, batch: Batch) -> Fingerprint:
        return self.local.format_1_fingerprint(self.typed[Relation(str(batch.relation))].batch)

    def suspects(self, rows: str, size: int, key: Sequence[str]) -> Predicate | None:
        """Sorting the keys' hashes is quicker than sorting the rows, or than a hash table with an entry for each."""
        if size < _HASHES_FROM:
            return sql.TRUE
        hashed = f"hash_record_extended(row({', '.join(key)}), 0)"
        in_order = f"select {hashed} as _dq_hash from {rows} order by 1"
        try:
            repeated = self.keep(f"select _dq_hash from ({in_order}) hashes group by 1 having count(*) > 1").if_any
        except SqlError:  # a type that has no hash, or a fault that the query by value reports
            return sql.TRUE
        return Predicate(f"{hashed} in (select _dq_hash from {repeated})") if repeated else None

    def side_by_side(self, work: Callable[[Db, Item], Answer], items: Sequence[Item]) -> list[Answer]:
        answers = []
        for item in items:
            answers.append(work(self, item))
            self.forget()
        return answers

    def ask_dbt(
        self, project: Project, contract: Contract, tables: Mapping[Place, Relation], tests: Sequence[Test]
    ) -> dict[str, Verdict]:
        from python_gate.destinations.postgres import stand_in

        with self.committed():
            return stand_in.verdicts(self, project, contract, tables, tests)


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"dq-gate {name}".encode()).digest()[:8], "big") >> 1


def _shown(value: bytes | None, oid: int) -> str | None:
    """As DuckDB prints it."""
    if value is None:
        return None
    text = value.decode()
    if oid in _JSON and text.startswith('"'):
        return str(json.loads(text))
    return {"t": "true", "f": "false"}[text] if oid == psycopg.postgres.types["bool"].oid else text
