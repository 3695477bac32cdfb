"""Run searches on Arrow's kernels, several at once. One that the kernels don't cover runs as SQL."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from python_gate import sql
from python_gate.batch import MALFORMED, ROW
from python_gate.database import LocalDb
from python_gate.engine import kernels
from python_gate.engine.kernels import Compiled, Unsupported
from python_gate.engine.marks import Rows
from python_gate.engine.outcome import Raised
from python_gate.engine.searches import Failing, Finder, Listed, Orphaned, Repeated, Search
from python_gate.errors import SqlError
from python_gate.sql import Relation

Positions = NDArray[np.int64]  # of rows in the Arrow table: rising, and each once
Finisher = Callable[[], Positions | Raised]  # waits for a part of a search

NO_POSITIONS: Positions = np.empty(0, "int64")
_THREADS_FROM = 20_000  # rows
_HASHES_FROM = 30_000  # rows; below this, grouping keys by value is quicker than sorting their hashes
_SLICE = 250_000  # rows; threads share a predicate slice by slice
_PARENTS = 1_000_000  # more than this, and than the batch has rows, stay in DuckDB


class ArrowFinder:
    def __init__(self, db: LocalDb, rows: Rows, table: kernels.Table) -> None:
        self._db = db
        self._rows = rows
        self._table = table
        self._size = len(rows.arrow)
        self._is_row = f"{MALFORMED} is null" if MALFORMED in table.arrays else sql.TRUE
        self._in_sql = Finder(db, rows)
        self._pool = ThreadPoolExecutor(os.cpu_count()) if rows.size >= _THREADS_FROM else None

    def __enter__(self) -> ArrowFinder:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def start(self, search: Search) -> list[Finisher]:
        if isinstance(search, Listed) and search.positions is not None:
            return [partial(np.asarray, search.positions, "int64")]
        try:
            if isinstance(search, Failing):
                return self._failing(search)
            if isinstance(search, Repeated):
                return [self._repeated(search)]
            if isinstance(search, Orphaned):
                return [self._orphaned(search)]
        except (Unsupported, SqlError):
            pass
        found = positions_of(self._db, self._in_sql.find(search))
        return [lambda: found]

    def _run(self, work: Callable[[], Positions], is_slow: bool = False) -> Finisher:
        """A thread waits for the interpreter after each kernel, which only long ones repay."""
        if self._pool and (is_slow or self._size > _SLICE):
            return self._pool.submit(work).result
        return work

    def _failing(self, search: Failing) -> list[Finisher]:
        compiled = self._table.compile(sql.all_of([self._is_row, search.applies, search.predicate]))
        size = self._size
        finishers = []
        for start in range(0, size, _SLICE):
            columns = self._table.columns
            if size > _SLICE:
                columns = {name: columns[name][start : start + _SLICE] for name in compiled.columns}
            work = partial(_true_at, compiled.kernel, columns, start, min(_SLICE, size - start))
            finishers.append(self._run(work, compiled.is_slow))
        return finishers

    def _repeated(self, search: Repeated) -> Finisher:
        key = self._table.exact_columns(search.key)
        among = self._table.compile(sql.all_of([self._is_row, search.applies, search.among]))
        hashes = None
        if self._size >= _HASHES_FROM:
            hashes = self._db.arrow(f"select {ROW}, hash({', '.join(search.key)}) from {self._rows.relation}")
        return self._run(partial(self._copies, key, among, hashes))

    def _copies(self, key: list[str], among: Compiled, hashes: Any) -> Positions:
        columns = self._table.columns
        suspects = np.arange(self._size)
        if hashes is not None:
            suspects = _repeated_hashes(*hashes.columns)
            columns = Picked(columns, suspects)
        if not len(suspects):
            return NO_POSITIONS
        judged = _true_at(among.kernel, columns, 0, len(suspects))
        groups = kernels.groups([columns[name] for name in key])[judged]
        copies: Positions = suspects[judged[np.bincount(groups)[groups] > 1]]
        return copies

    def _orphaned(self, search: Orphaned) -> Finisher:
        [child] = self._table.exact_columns([search.child])
        among = self._table.compile(sql.all_of([self._is_row, search.applies, search.among])).kernel
        most = max(_PARENTS, self._size)
        parents = self._db.arrow(f"select * from {search.parents} limit {most + 1}")[0]
        is_comparable = kernels.family(parents.type) == kernels.family(self._table.types[child])
        if len(parents) > most or not is_comparable or isinstance(among, bool):
            raise Unsupported

        def is_orphan(columns: kernels.Columns) -> Any:
            return pc.and_not(among(columns), kernels.is_in(columns[child], parents))

        return self._run(partial(_true_at, is_orphan, self._table.columns, 0, self._size))


def positions_of(db: LocalDb, numbers: Relation | Raised | None) -> Positions | Raised:
    if isinstance(numbers, Raised):
        return numbers
    if numbers is None:
        return NO_POSITIONS
    return np.unique(db.arrow(f"select {ROW} - 1 from {numbers}")[0].to_numpy())


class Picked(dict[str, Any]):
    """Columns at rising positions, each taken when first asked for. Arrow's own `take` would join all chunks first."""

    def __init__(self, columns: Mapping[str, Any], at: Positions) -> None:
        self._columns = columns
        self._at = at
        self._indices = pa.array(at)

    def __missing__(self, name: str) -> Any:
        array = self._columns[name]
        if array.num_chunks == 1:
            self[name] = array.take(self._indices)
            return self[name]
        starts = np.cumsum([0, *map(len, array.chunks)])
        cuts = np.searchsorted(self._at, starts)
        parts = []
        for number, chunk in enumerate(array.chunks):
            inside = self._at[cuts[number] : cuts[number + 1]]
            if len(inside):
                parts.append(chunk.take(inside - starts[number]))
        self[name] = pa.chunked_array(parts, array.type)
        return self[name]


def _repeated_hashes(numbers: Any, hashes: Any) -> Positions:
    """The positions of all rows whose hash repeats, and of a few more. Half a hash sorts twice as fast."""
    halves = np.concatenate([chunk.to_numpy() for chunk in hashes.chunks], dtype="uint32", casting="unsafe")
    ordered = np.sort(halves)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(twice):
        return NO_POSITIONS
    sieve = np.zeros(min(256 << len(twice).bit_length(), 2**28), bool)
    sieve[twice & (len(sieve) - 1)] = True
    halves &= len(sieve) - 1
    positions: Positions = np.sort(numbers.filter(pa.array(sieve[halves])).to_numpy()) - 1
    return positions


def _true_at(kernel: kernels.Kernel | bool, columns: kernels.Columns, start: int, size: int) -> Positions:
    if kernel is False or not size:  # older pyarrow crashes on an array with no chunks
        return NO_POSITIONS
    if kernel is True:
        return np.arange(start, start + size)
    positions: Positions = pc.indices_nonzero(kernel(columns)).to_numpy().view("int64") + start
    return positions
