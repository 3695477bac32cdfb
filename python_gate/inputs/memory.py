"""How much of a batch may lie in Arrow's memory, which DuckDB can't spill to disk."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from duckdb import DuckDBPyConnection

_SHARE = 0.25  # of the limit, for the raw values. Their typed values and the tests need room too
_ALWAYS = 2**20  # bytes
_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}


class NotInMemory(Exception):
    """The files have to be read again, by DuckDB."""


class Allowance:
    """One batch's share of DuckDB's memory limit, which is DQ_MEMORY_LIMIT or else most of the machine's."""

    def __init__(self, con: DuckDBPyConnection) -> None:
        self._con = con
        self._taken = 0

    @cached_property
    def _size(self) -> float:
        [(limit,)] = self._con.execute("select current_setting('memory_limit')").fetchall()
        number, _, unit = limit.partition(" ")
        return float(number) * _UNITS[unit] * _SHARE if unit in _UNITS else 0

    def has(self, size: int) -> bool:
        """A small batch is spared the query for the limit."""
        return self._taken + size <= _ALWAYS or self._taken + size <= self._size

    def takes(self, table: Any) -> bool:
        """Counts the table in, if there is room for it."""
        size = table.get_total_buffer_size()
        has_room = self.has(size)
        if has_room:
            self._taken += size
        return has_room
