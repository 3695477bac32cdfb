"""How the engine's SQL is run on DuckDB."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import duckdb

from python_gate import sql
from python_gate.batch import ROW

if TYPE_CHECKING:
    import pandas as pd

SORT_FROM = 30_000  # rows; below this, grouping keys by value is quicker than sorting their hashes
_IMPORT_FROM = 500_000  # rows; below this, importing NumPy costs more than it saves
_SORT_AT_ONCE = 64_000_000  # hashes in memory, 8 bytes each
_LISTED = 100  # so many row numbers are quicker as literals than as a table
_NUMBERS = itertools.count()
# These say that the machine failed, not the test.
_FATAL = (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.FatalException, duckdb.InterruptException)


class SqlError(Exception):
    """A statement failed. The text may quote a value of the data."""


@contextmanager
def _worded() -> Iterator[None]:
    try:
        yield
    except _FATAL:
        raise
    except duckdb.Error as error:
        raise SqlError(str(error).split("\n\nLINE ")[0].strip()) from None


def repeated(hashes: Any) -> Any:
    """The values that a NumPy array has more than once. It is left sorted."""
    hashes.sort()
    return hashes[1:][hashes[1:] == hashes[:-1]]


class Session:
    text, time = "varchar", "timestamptz"
    is_local = True  # fetching a row for each row of the batch is cheap

    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self.con = con
        self._suspects: dict[str, str | None] = {}

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with _worded():
            return self.con.execute(query).fetchall()

    def arrow(self, query: str) -> Any:
        with _worded():
            return self.con.sql(query).to_arrow_table()

    def frame(self, query: str) -> pd.DataFrame:
        return self.con.execute(query).df()

    def records(self, query: str) -> list[dict[str, str | None]]:
        """A small result, as text."""
        rows = self.rows(f"select columns(*)::varchar from ({query})")
        names = [column[0] for column in self.con.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def keep(self, query: str) -> tuple[str, int]:
        """Run a query once, for many uses. Gives the name and the size of its result."""
        name = f"_dq_kept_{next(_NUMBERS)}"
        return name, self.rows(f"create temp table {name} as {query}")[0][0]

    def register(self, table: Any) -> str:
        self.con.register(name := f"_dq_given_{next(_NUMBERS)}", table)
        return name

    def keep_numbers(self, numbers: Any) -> str:
        """A relation of these row numbers."""
        if len(numbers) <= _LISTED:
            return f"(select unnest('{[*map(int, numbers)]}'::bigint[]) as {ROW})"
        import pyarrow as pa

        return self.register(pa.table({ROW: pa.array(numbers, pa.int64())}))

    def plan_error(self, query: str) -> str | None:
        """Why a query is wrong whatever the data, if it is."""
        try:
            self.rows(f"select * from ({query}) limit 0")
        except SqlError as error:
            return str(error)
        return None

    def together(self, expressions: Sequence[str]) -> str:
        """One value that is never null, and equal just where all of these are."""
        return f"row({', '.join(expressions)})"

    def first_rows(self, flag: str, count: int) -> str:
        """An aggregate: the lowest row numbers that have a flag, as a list."""
        return f"min(case when {flag} then {ROW} end, {count})"

    def json(self, values: dict[str, str]) -> str:
        return f"json_object({', '.join(f'{sql.literal(name)}, {value}' for name, value in values.items())})::varchar"

    def suspects(self, relation: str, size: int, key: Sequence[str]) -> str | None:
        """A predicate that holds at least for every row whose key repeats, or None if none does.

        Sorting the keys' hashes is several times quicker than grouping the keys. Callers confirm by value.
        """
        if size < SORT_FROM:
            return "true"
        hashed = f"hash({', '.join(key)})"
        query = f"select {hashed} as _dq_hash from {relation}"
        if (known := query.replace('"', "").lower()) not in self._suspects:
            try:
                self._suspects[known] = self._repeated(query, size)
            except SqlError:
                return "true"  # the query by value reports it
        return self._suspects[known] and f"{hashed} in (select _dq_hash from {self._suspects[known]})"

    def _repeated(self, hashes: str, size: int) -> str | None:
        if size < _IMPORT_FROM:
            name, count = self.keep(f"{hashes} group by 1 having count(*) > 1")
            return name if count else None
        import numpy as np

        found, parts = [], -(-size // _SORT_AT_ONCE)
        for part in range(parts):
            with _worded():
                result = self.con.execute(hashes + (f" where _dq_hash % {parts} = {part}" if parts > 1 else ""))
                found.append(repeated(result.fetchnumpy()["_dq_hash"]))
        twice = np.concatenate(found)
        return self.register({"_dq_hash": twice}) if len(twice) else None
