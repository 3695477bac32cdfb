"""How the engine's SQL is run on DuckDB."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import duckdb

from python_gate import sql
from python_gate.batch import ROW

if TYPE_CHECKING:
    import pandas as pd

_SORT_FROM = 30_000  # below this, importing NumPy and a second query cost more than they save
_SORT_AT_ONCE = 64_000_000  # hashes in memory, 8 bytes each
_NUMBERS = itertools.count()
# These say that the machine failed, not the test.
_FATAL = (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.FatalException, duckdb.InterruptException)


class SqlError(Exception):
    """A statement failed. The text may quote a value of the data."""


class Session:
    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self.con = con
        self._suspects: dict[str, str | None] = {}

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        try:
            return self.con.execute(query).fetchall()
        except _FATAL:
            raise
        except duckdb.Error as error:
            raise SqlError(str(error).split("\n\nLINE ")[0].strip()) from None

    def keep(self, query: str) -> tuple[str, int]:
        """Run a query once, for many uses. Gives the name and the size of its result."""
        name = f"_dq_kept_{next(_NUMBERS)}"
        return name, self.rows(f"create temp table {name} as {query}")[0][0]

    def keep_numbers(self, numbers: Iterable[int]) -> str:
        import numpy as np

        return f"(select _dq_value as {ROW} from {self._register(np.fromiter(numbers, 'int64'))})"

    def _register(self, values: Any) -> str:
        name = f"_dq_values_{next(_NUMBERS)}"
        self.con.register(name, {"_dq_value": values})
        return name

    def records(self, query: str) -> list[dict[str, str | None]]:
        """A small result, as text."""
        rows = self.rows(f"select columns(*)::varchar from ({query})")
        names = [column[0] for column in self.con.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def frame(self, query: str) -> pd.DataFrame:
        return self.con.execute(query).df()

    def plan_error(self, query: str) -> str | None:
        """Why a query is wrong whatever the data, if it is."""
        try:
            self.rows(f"select * from ({query}) limit 0")
        except SqlError as error:
            return str(error)
        return None

    def first_rows(self, flag: str, count: int) -> str:
        """An aggregate: the lowest row numbers that have a flag, as a list."""
        return f"min({ROW}, {count}) filter (where {flag})"

    def json(self, values: dict[str, str]) -> str:
        return f"json_object({', '.join(f'{sql.literal(name)}, {value}' for name, value in values.items())})::varchar"

    def suspects(self, relation: str, size: int, key: Sequence[str]) -> str | None:
        """A predicate that holds at least for every row whose key repeats, or None if none does.

        Sorting the keys' hashes is several times quicker than grouping the keys. Callers confirm by value.
        """
        if size < _SORT_FROM:
            return "true"
        import numpy as np

        hashed, parts = f"hash({', '.join(key)})", -(-size // _SORT_AT_ONCE)
        query = f"select {hashed} as h from {relation}"
        if (known := query.replace('"', "").lower()) not in self._suspects:
            repeated = []
            for part in range(parts):
                try:
                    result = self.con.execute(query + (f" where h % {parts} = {part}" if parts > 1 else ""))
                    hashes = result.fetchnumpy()["h"]
                except duckdb.Error:
                    return "true"  # the query by value reports it
                hashes.sort()
                repeated.append(hashes[1:][hashes[1:] == hashes[:-1]])
            twice = np.concatenate(repeated)
            self._suspects[known] = f"(select _dq_value from {self._register(twice)})" if len(twice) else None
        return self._suspects[known] and f"{hashed} in {self._suspects[known]}"
