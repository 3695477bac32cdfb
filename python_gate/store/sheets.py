"""Rejected rows as a table for people, and their fixes read back from it."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from python_gate.errors import ContractError
from python_gate.job import RejectedRow
from python_gate.temporary import TemporaryFolder

if TYPE_CHECKING:
    import pandas as pd

ID = "_reject_id"
REASON = "reject_reason"
_ABOUT = {
    ID: "id",
    REASON: "reason",
    "_place": "place",
    "_rejected_at": "rejected_at",
    "_batch": "batch_id",
    "_malformed_line": "malformed_line",
}
_FORMULA = re.compile(r"'*(?![-+]?[\d.,]+\Z)[=+\-@\t\r]")  # a spreadsheet would run it; a plain number is safe
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_XLSX_ROWS = 1_048_575
_XLSX_CELL = 32_767


def _heading(name: str) -> str:
    return f"{name} (data)" if name.lower() in _ABOUT else name


def columns(rows: Sequence[RejectedRow]) -> dict[str, list[Any]]:
    """The raw values, then what is known about each row."""
    names = dict.fromkeys(name for row in rows for name in row.values)
    data = {_heading(name): [row.values.get(name) for row in rows] for name in names}
    return data | {heading: [getattr(row, attribute) for row in rows] for heading, attribute in _ABOUT.items()}


def frame(rows: Sequence[RejectedRow]) -> pd.DataFrame:
    import pandas as pd

    # As objects, so that a whole number beside a null doesn't become a float.
    return pd.DataFrame({name: pd.Series(v, dtype=object if None in v else None) for name, v in columns(rows).items()})


def _text(value: Any) -> str | None:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def _cell(value: Any, suffix: str) -> str | None:
    text = _text(value)
    if text and suffix == ".csv" and _FORMULA.match(text):
        return f"'{text}"
    return text and (text[:_XLSX_CELL] if suffix == ".xlsx" else text)


def _uncell(text: str | None, suffix: str) -> str | None:
    return text[1:] if text and suffix == ".csv" and text[0] == "'" and _FORMULA.match(text) else text


@contextmanager
def _whole(path: Path) -> Iterator[Path]:
    """Write under another name and rename, so that no reader sees half a file."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        yield draft
        os.replace(draft, path)
    finally:
        if draft.exists():
            draft.unlink()


def _csv(path: Path, table: dict[Any, list[Any]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # without the mark, Excel doesn't read UTF-8
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])


def _xlsx(path: Path, table: dict[Any, list[Any]]) -> None:
    import xlsxwriter

    if len(table[ID]) > _XLSX_ROWS:
        raise ContractError(
            f"A sheet holds {_XLSX_ROWS:,} rows, and there are {len(table[ID]):,}. Export to .csv or .parquet."
        )
    with TemporaryFolder() as folder, xlsxwriter.Workbook(path, {"tmpdir": folder}) as book:
        sheet = book.add_worksheet("quarantine")
        as_text = book.add_format({"num_format": "@"})
        sheet.set_column(0, len(table) - 1, 20, as_text)
        sheet.freeze_panes(1, 0)
        for column, (heading, cells) in enumerate(table.items()):
            for row, cell in enumerate([heading, *cells]):
                if cell:
                    sheet.write_string(row, column, cell)


def _parquet(path: Path, table: dict[Any, list[Any]]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({heading: pa.array(cells, pa.string()) for heading, cells in table.items()}), path)


_WRITERS: dict[str, Callable[[Path, dict[Any, list[Any]]], None]] = {".csv": _csv, ".xlsx": _xlsx, ".parquet": _parquet}


def write(rows: Sequence[RejectedRow], path: Path) -> None:
    """Every cell is text, as a raw value needn't fit its column's type."""
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise ContractError(f"Can't export to {path.name}. Name a file that ends in .csv, .xlsx or .parquet.")
    table = {
        _cell(heading, suffix): [_cell(value, suffix) for value in values] for heading, values in columns(rows).items()
    }
    with _whole(path) as draft:
        _WRITERS[suffix](draft, table)


def data_headings(written: Iterable[str], known: Iterable[str], suffix: str) -> tuple[dict[str, str], list[str]]:
    """The file's headings that are `known` columns, each with its column, and those that the owner added."""
    names = {_heading(name).lower(): name for name in known}
    headings = {each: str(_uncell(each, suffix)).lower() for each in written}
    added = [each for each, heading in headings.items() if heading not in names and heading not in _ABOUT]
    return {each: names[heading] for each, heading in headings.items() if heading in names}, added


def fixed(row: RejectedRow, cells: dict[str, str | Decimal | None], suffix: str) -> dict[str, Any]:
    """A row's values with the owner's edits. An untouched cell gives the stored value, whatever the file did to it."""
    names = {name.lower(): name for name in row.values}
    values = dict(row.values)
    for column, cell in cells.items():
        name = names.get(column.lower(), column)
        stored = values.get(name)
        if row.malformed_line or (_text(cell) or None) != (_cell(stored, suffix) or None):
            values[name] = cell if isinstance(cell, Decimal) else _edit(_uncell(cell, suffix), stored)
    return values if row.values or any(value is not None for value in values.values()) else {}


def _edit(text: str | None, stored: Any) -> str | Decimal | None:
    """A number was exported with a dot, so its edit has one too: as text, 1.240 might be read as 1240."""
    was_number = type(stored) in (int, float, Decimal)
    return Decimal(text) if text and was_number and _FRACTION.fullmatch(text) else text or None
