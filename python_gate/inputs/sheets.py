"""Excel workbooks."""

from __future__ import annotations

import re
import sys
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from duckdb import DuckDBPyConnection
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from python_gate.contract import Contract
from python_gate.inputs import header, records
from python_gate.inputs.source import LINE, Source, Unreadable, limit_columns

# The python-calamine of Python 3.10 lacks the option; later ones warn without it.
_UNMERGED = {"load_merged_cells": False} if sys.version_info >= (3, 11) else {}
_SUSPECT = re.compile(rb"""t=["']e["']|<(?:\w+:)?f[ >/]""")


def read(path: Path, name: str, contract: Contract, wanted: set[str], con: DuckDBPyConnection) -> list[Source]:
    sheet = next(iter(contract.settings.sheet), None)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            title, index = _choose(book, name, sheet, wanted)
            rows: list[list[Any]] = book.get_sheet_by_name(title, **_UNMERGED).to_python(skip_empty_area=False)
        _restore_errors(rows, path, title, name)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise Unreadable(f"{name} is not an xlsx workbook that can be read ({error}). Save it again as xlsx.") from None
    top = _texts(rows[index])
    limit_columns(len(top), name)
    numbers = [at for at in range(index + 1, len(rows)) if any(cell != "" and cell != " " for cell in rows[at])]
    if numbers and sum(map(bool, top)) == 1:
        numbers = list(range(numbers[0], numbers[-1] + 1))
    labels = header.names(top)
    columns: list[Any] = [(label, [_value(rows[at][n]) for at in numbers]) for n, label in enumerate(labels)]
    source = records.from_lists(
        columns, len(numbers), con, True, {LINE: pa.array([at + 1 for at in numbers], pa.int64())}
    )
    arrived = [column._replace(unnamed=not cell.strip()) for column, cell in zip(source.columns, top, strict=True)]
    return [source._replace(columns=arrived, name=name, infers="anything")]


def _choose(book: CalamineWorkbook, name: str, sheet: str | None, wanted: set[str]) -> tuple[str, int]:
    """The sheet that holds the table, and the index of its header row."""
    if sheet is not None and str(sheet) not in book.sheet_names:
        raise Unreadable(f"{name} has no sheet {sheet!r}. Set `sheet` to one of: {', '.join(book.sheet_names)}.")
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    titles = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown]
    found = {}
    for title in titles if sheet is None else [str(sheet)]:
        head = book.get_sheet_by_name(title, **_UNMERGED).to_python(skip_empty_area=False, nrows=header.HEAD)
        if best := header.find([_texts(row) for row in head], wanted):
            found[title] = best[0][0], best[1]
    if not found:
        raise Unreadable(f"{name} is empty: it has no header. Export it again.")
    most = max(matches for matches, _ in found.values())
    fitting = [title for title, (matches, _) in found.items() if matches == most]
    if len(fitting) > 1 and most:
        raise Unreadable(f"{name} has these columns on several sheets. Set `sheet` to one of: {', '.join(fitting)}.")
    return fitting[0], found[fitting[0]][1]


def _restore_errors(rows: list[list[Any]], path: Path, title: str, name: str) -> None:
    """Calamine reads #DIV/0!, and a formula that was never calculated, as an empty cell."""
    with zipfile.ZipFile(path) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        link = next(
            value for each in sheets if each.get("name") == title for key, value in each.items() if key.endswith("}id")
        )
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        member = target[1:] if target.startswith("/") else f"xl/{target}"
        if not _SUSPECT.search(archive.read(member)):
            return
        for _, row in ElementTree.iterparse(archive.open(member)):
            if not row.tag.endswith("}row"):
                continue
            for cell in row:
                value, address = cell.findtext("{*}v"), re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))
                if not value and cell.find("{*}f") is not None and cell.get("t", "n") == "n":
                    raise Unreadable(
                        f"{name} has a formula without a result in cell {cell.get('r')}. Open it and save it again."
                    )
                if cell.get("t") == "e" and address:
                    column = sum(26**power * (ord(letter) - 64) for power, letter in enumerate(address[1][::-1]))
                    rows[int(address[2]) - 1][column - 1] = value
            row.clear()


def _texts(row: list[Any]) -> list[str]:
    return ["" if cell == "" else str(_value(cell)) for cell in row]


def _value(cell: Any) -> Any:
    """Excel has one type for numbers and one for times."""
    if type(cell) is float and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell
