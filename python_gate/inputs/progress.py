"""A counter on the terminal for long loops in Python. DuckDB draws its own bar for long queries."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from python_gate.result import printable

QUIET_SECONDS = 2.0


@contextmanager
def counter(what: str) -> Iterator[Callable[[int], object]]:
    """Yields a function that takes the number of rows read so far."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda rows: None
        return
    from tqdm import tqdm

    line = "Reading {desc}: {n:,} rows"
    with tqdm(desc=printable(what), bar_format=line, delay=QUIET_SECONDS, leave=False) as bar:
        yield lambda rows: bar.update(rows - bar.n)
