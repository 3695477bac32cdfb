"""Files for a source that dbt reads from its `external_location`. They get the same reader, with all its guesses."""

from __future__ import annotations

import glob
import os
from typing import Any

import duckdb

from python_gate import sql
from python_gate.inputs.source import Unreadable


def paths_in(data: object) -> list[str]:
    """None unless the data is files of text: Parquet has its types, whoever reads it."""
    given = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(path, str | os.PathLike) for path in given):
        return []
    paths = [os.path.abspath(path) for path in given]
    return [] if all(path.lower().endswith(".parquet") for path in paths) else paths


def read(paths: list[str], reader: tuple[str, str], con: duckdb.DuckDBPyConnection) -> Any:
    """As a pyarrow table. `reader` is the source's SQL before and after its path."""
    before, after = reader
    queries = (f"from {before}{sql.literal(glob.escape(path))}{after}" for path in paths)
    try:
        return con.sql(" union all by name ".join(queries)).to_arrow_table()
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error as error:
        names = ", ".join(map(os.path.basename, paths))
        raise Unreadable(f"dbt could not read {names} ({type(error).__name__}); try the source's SQL on it") from None
