"""One way to read a batch's files: into Arrow's memory, by DuckDB where they lie, or line by line."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from python_gate.inputs.memory import Allowance

SMALL = 8 * 2**20  # bytes; up to here, planning a query or importing Arrow costs more than the rows do
_PLANNING = 100_000  # bytes that DuckDB reads in the time that it takes to plan one more column, or half a file
_PACKED = 4  # about so many times smaller than its text


class Attempt(NamedTuple):
    con: DuckDBPyConnection
    spool: Callable[[], Path]  # gives a new temporary file
    allowance: Allowance
    weight: int | None  # of all the files; None if CSV and Parquet must stay out of Arrow
    careful: bool  # a CSV file is read line by line

    def repays_arrow(self, columns: int = 0) -> bool:
        return self.weight is not None and self.weight + columns * _PLANNING > SMALL


def weight(paths: Sequence[Path], sizes: Sequence[int]) -> int:
    """Roughly what files would cost DuckDB, in bytes of text."""
    factors = (_PACKED if path.suffix.lower() in (".gz", ".zip") else 1 for path in paths)
    return sum(size * factor + 2 * _PLANNING for size, factor in zip(sizes, factors, strict=True))
