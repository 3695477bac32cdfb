"""Rejected rows as a file for people and other tools. DuckDB writes it, whatever warehouse the rows came from."""

from __future__ import annotations

import csv
import errno
import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb

from python_gate import sql
from python_gate.errors import ContractError
from python_gate.inputs import export_layout, raw_values
from python_gate.inputs.export_layout import ABOUT, Columns
from python_gate.inputs.workbench import Connection, scratch, unoptimized
from python_gate.sql import Relation
from python_gate.temporary import TemporaryFolder

_XLSX_ROWS = 1_048_575
_FETCHED = 2_000  # rows at a time
# Without `preserve_order`, DuckDB 2.0's threads may mix their rows in a CSV file.
_COPY_OPTIONS = "preserve_order true, use_tmp_file false"
# As Python prints an instant in UTC.
_TIME = "replace(strftime(make_timestamp(rejected_at), '%Y-%m-%d %H:%M:%S.%f+00:00'), '.000000', '')"


class _Table(NamedTuple):
    headings: Sequence[str]
    query: str  # of a text for each heading
    size: int


def write(downloads: Sequence[Path], path: Path, blank_columns: Callable[[], Sequence[str]] = tuple) -> None:
    """Every cell is text, as a raw value needn't fit its column's type.

    Malformed lines alone have no columns, so they get `blank_columns` to fill in.
    """
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise ContractError(f"Can't export to {path.name}. Name a file that ends in .csv, .xlsx or .parquet.")
    with scratch() as con, _whole(path) as draft:
        con.execute("set enable_progress_bar = false")
        rows = raw_values.rows_in(downloads)
        [(size,)] = con.execute(f"select count(*) from {rows}").fetchall()
        columns = export_layout.columns_of(con, rows)
        if size and not columns:
            columns = {name: [name] for name in blank_columns()}
        headings = [*(export_layout.written_heading(name, suffix) for name in columns), *ABOUT]
        try:
            with unoptimized(con):
                _WRITERS[suffix](con, _Table(headings, _query(rows, columns, suffix), size), draft)
        except duckdb.IOException as error:
            raise OSError(errno.EIO, str(error).splitlines()[0]) from None


def _query(rows: Relation, columns: Columns, suffix: str) -> str:
    texts = raw_values.texts(export_layout.keys_of(columns)) if columns else "null"
    about = (_TIME if field == "rejected_at" else field for field in ABOUT.values())
    values = [*export_layout.picked(columns, "texts").values(), *about]
    named = ", ".join(f"{value} as text_{at}" for at, value in enumerate(values))
    written = ", ".join(export_layout.written(f"text_{at}", suffix) for at in range(len(values)))
    return f"select {written} from (select {named} from (select *, {texts} as texts from {rows}))"


@contextmanager
def _whole(path: Path) -> Iterator[Path]:
    """Write under another name and rename, so that no reader sees half a file."""
    draft = path.absolute().with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        yield draft
        os.replace(draft, path)
    finally:
        if draft.exists():
            draft.unlink()


def _csv(con: Connection, table: _Table, path: Path) -> None:
    header = io.StringIO()
    header.write("\N{BYTE ORDER MARK}")  # without it, Excel doesn't read UTF-8
    csv.writer(header).writerow(table.headings)
    if not table.size:
        path.write_bytes(header.getvalue().encode())
        return
    ends = f"prefix {sql.literal(header.getvalue())}, suffix '\r\n', new_line '\\r\\n'"
    con.execute(f"copy ({table.query}) to {sql.literal(path)} (format csv, header false, {ends}, {_COPY_OPTIONS})")


def _parquet(con: Connection, table: _Table, path: Path) -> None:
    named = f"select * from ({table.query}) cells({sql.names(table.headings)})"
    con.execute(f"copy ({named}) to {sql.literal(path)} (format parquet, row_group_size 30000, {_COPY_OPTIONS})")


def _xlsx(con: Connection, table: _Table, path: Path) -> None:
    import xlsxwriter

    if table.size > _XLSX_ROWS:
        raise ContractError(
            f"A sheet holds {_XLSX_ROWS:,} rows, and there are {table.size:,}. Export to .csv or .parquet."
        )
    with TemporaryFolder() as folder, xlsxwriter.Workbook(path, {"tmpdir": folder, "constant_memory": True}) as book:
        sheet = book.add_worksheet("quarantine")
        as_text = book.add_format({"num_format": "@"})
        sheet.set_column(0, len(table.headings) - 1, 20, as_text)
        sheet.freeze_panes(1, 0)
        for row, cells in enumerate(_streamed(con, table)):
            for column, cell in enumerate(cells):
                if cell:
                    sheet.write_string(row, column, cell)


def _streamed(con: Connection, table: _Table) -> Iterator[Sequence[str | None]]:
    yield table.headings
    con.execute(table.query)
    while rows := con.fetchmany(_FETCHED):
        yield from rows


_WRITERS = {".csv": _csv, ".xlsx": _xlsx, ".parquet": _parquet}
