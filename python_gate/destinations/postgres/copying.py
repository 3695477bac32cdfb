"""Rows between Postgres and the local DuckDB, as CSV. Postgres parses each value, so none is taken for another type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg

from python_gate import sql
from python_gate.destinations.duckdb.db import DuckDb
from python_gate.destinations.postgres.types import Type
from python_gate.sql import Relation
from python_gate.temporary import TemporaryFolder

_BLOCK = 2**20  # bytes
_LONGEST_LINE = 64 * 2**20


def upload(con: psycopg.Connection[Any], table: Relation, local: DuckDb, query: str) -> None:
    """Both write an empty text in quotes, and a null as nothing."""
    with TemporaryFolder() as folder:
        path = folder / "rows.csv"
        local.rows(f"copy ({query}) to {sql.literal(path)} (format csv, header false)")
        with path.open("rb") as file, con.cursor().copy(f"copy {table} from stdin (format csv)".encode()) as copy:
            while block := file.read(_BLOCK):
                copy.write(block)


@contextmanager
def downloaded(con: psycopg.Connection[Any], table: Relation, columns: Mapping[str, Type]) -> Iterator[str]:
    """DuckDB's query of the table's rows. A constant comes first, as a lone null would be an empty line."""
    sent = [f"to_json({sql.name(name)})" if kind.is_list else sql.name(name) for name, kind in columns.items()]
    with TemporaryFolder() as folder:
        path = folder / "rows.csv"
        statement = f"copy (select 1, {', '.join(sent)} from {table}) to stdout (format csv, header)"
        with path.open("wb") as file, con.cursor().copy(statement.encode()) as copy:
            file.writelines(copy)
        texts = {f"c{at}": "varchar" for at in range(len(columns) + 1)}
        dialect = "auto_detect = false, header = true, delim = ',', quote = '\"', escape = '\"', new_line = '\\n'"
        options = f"columns = {texts}, {dialect}, allow_quoted_nulls = false, max_line_size = {_LONGEST_LINE}"
        items = (
            f"{kind.from_text(f'c{at}')} as {sql.name(name)}" for at, (name, kind) in enumerate(columns.items(), 1)
        )
        yield f"select {', '.join(items)} from read_csv({sql.literal(path)}, {options}, hive_partitioning = false)"
