"""Spare a command that reads files the start-up of libraries that it has no use for."""

from __future__ import annotations

import os
import sys
from importlib.abc import MetaPathFinder

_is_command = False


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def as_command() -> None:
    """Only for a process of the gate's own, as both savings change how a library behaves in it."""
    global _is_command
    _is_command = True
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or NumPy starts a thread for each core, which spins


def spare_pandas() -> None:
    """pyarrow imports pandas to ask whether its first value is a Series. If that fails, it doesn't ask again."""
    if not _is_command or "pandas" in sys.modules:
        return
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.scalar(0)
    finally:
        sys.meta_path.remove(finder)
