"""A counter on the terminal for long loops in Python. DuckDB draws its own bar for long queries."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 2.0


@contextmanager
def counter(what: str) -> Iterator[Callable[[int], None]]:
    due, shown = time.monotonic() + QUIET_SECONDS, False
    on_terminal = bool(sys.stderr and sys.stderr.isatty())

    def show(rows: int) -> None:
        nonlocal due, shown
        if on_terminal and time.monotonic() >= due:
            due, shown = time.monotonic() + 0.2, True
            print(f"\rReading {what}: {rows:,} rows", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
