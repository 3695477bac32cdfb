"""Which of the rows that a replay was given can be sent through the gate."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.inputs import raw_values


class Unsent(NamedTuple):
    size: int = 0
    places: tuple[str, ...] = ()  # of the first few


class Selection(NamedTuple):
    file: Path | None = None  # has the rows to send, if there are any
    size: int = 0  # sent or not
    screened: int = 0
    empty: Unsent = Unsent()
    unchanged: Unsent = Unsent()


def selected(con: DuckDBPyConnection, file: Path, is_fixed: bool, needs_edit: str | None) -> Selection:
    """A row whose reason has the text `needs_edit` is sent only if the file `is_fixed`, and the row was changed."""
    rows = raw_values.rows_in([file])
    is_empty = raw_values.IS_EMPTY
    is_unchanged = f"contains(reason, {sql.literal(needs_edit)})" if needs_edit else "false"
    is_unchanged += f" and not ({is_empty})"
    if is_fixed:
        is_unchanged += " and not is_changed"
    [(size, screened, to_send, *unsent)] = con.execute(f"""
        select count(*), count(*) filter (was_screened), count(*) filter (not ({is_empty}) and not ({is_unchanged})),
            count(*) filter ({is_empty}), min(place, 3) filter ({is_empty}),
            count(*) filter ({is_unchanged}), min(place, 3) filter ({is_unchanged})
        from {rows}
    """).fetchall()
    if 0 < to_send < size:
        file = file.with_name("sent.parquet")
        write(con, f"select * exclude (file_row_number) from {rows} where not ({is_empty} or {is_unchanged})", file)
    empty = Unsent(unsent[0], tuple(unsent[1] or ()))
    unchanged = Unsent(unsent[2], tuple(unsent[3] or ()))
    return Selection(file if to_send else None, size, screened, empty, unchanged)


def write(con: DuckDBPyConnection, query: str, file: Path) -> None:
    con.execute(f"copy ({query}) to {sql.literal(file)} ({raw_values.FILE_OPTIONS})")
