"""Excel workbooks: which sheets hold the table, and their rows."""

from __future__ import annotations

import re
import sys
import zipfile
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from duckdb import DuckDBPyConnection
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from python_gate.batch import Hint
from python_gate.contract import Contract
from python_gate.inputs import header, records, shapes, skips, workbook
from python_gate.inputs.source import LINE, Source, Unreadable, limit_columns, loose

# The python-calamine of Python 3.10 lacks the option; later ones warn without it.
_UNMERGED = {"load_merged_cells": False} if sys.version_info >= (3, 11) else {}
_BLOCK = 256  # rows that are searched for a header at once
_BLANKS = ("", " ")
_TEXT_TYPE = re.compile("char|text|string", re.IGNORECASE)


def read(path: Path, name: str, contract: Contract, wanted: set[str], con: DuckDBPyConnection) -> list[Source]:
    named = contract.settings.sheet
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book, zipfile.ZipFile(path) as archive:
            package = workbook.Workbook(archive)
            sheets = [_Sheet(book, package, title, name, contract, wanted) for title in _titles(book, name, named)]
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise _damaged(name, error) from None
    try:
        if len(named) > 1:
            return [sheet.source(sheet.label, con) for sheet in sheets]
        return [_choose(sheets, name).source(name, con)]
    except ElementTree.ParseError as error:
        raise _damaged(name, error) from None


def _damaged(name: str, error: Exception) -> Unreadable:
    return Unreadable(f"{name} is not an xlsx workbook that can be read ({error}). Save it again as xlsx.")


def _titles(book: CalamineWorkbook, name: str, named: tuple[str, ...]) -> list[str]:
    for title in named:
        if title not in book.sheet_names:
            raise Unreadable(f"{name} has no sheet {title!r}. Set `sheet` to one of: {', '.join(book.sheet_names)}.")
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    return list(dict.fromkeys(named)) or [
        each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown
    ]


def _choose(sheets: list[_Sheet], name: str) -> _Sheet:
    """The one sheet that holds the table. The others must be covers, notes or other tables."""
    headers = {sheet: sheet.header for sheet in sheets if sheet.header}
    if not headers:
        raise Unreadable(f"{name} is empty: it has no header. Export it again.")
    best = max(headers, key=lambda sheet: (headers[sheet].matches, sheet.size))
    if headers[best].matches:
        rivals = [sheet for sheet in headers if sheet is best or sheet.top.has_table_like(headers[best], best.top)]
        problem = "has these columns on several sheets"
    else:
        rivals = [sheet for sheet in headers if sheet is best or not sheet.is_cover_of(best)]
        problem = "has several sheets that may hold the table"
    if len(rivals) == 1:
        return best
    titles = tuple(sheet.title for sheet in rivals)
    hints = [Hint("sheet", (sheet.title,)) for sheet in sorted(rivals, key=lambda sheet: -sheet.size)]
    if all(sheet is best or sheet.top.has_table_like(headers[best], best.top) for sheet in rivals):
        hints.insert(0, Hint("sheet", titles))
    raise Unreadable(
        f"{name} {problem}. Set `sheet` to one of: {', '.join(titles)}; or to a list, to load them as one batch.",
        *hints,
    )


class _Sheet:
    def __init__(
        self,
        book: CalamineWorkbook,
        package: workbook.Workbook,
        title: str,
        name: str,
        contract: Contract,
        wanted: set[str],
    ) -> None:
        self.title = title
        self.label = f"{name} sheet {title}"
        self._contract = contract
        self._package = package
        self._xml = package.xml(title)
        workbook.limit_size(self._xml, self.label)
        self._cells = book.get_sheet_by_name(title, **_UNMERGED)
        self._merges = workbook.merges(self._xml)
        head = self._cells.to_python(skip_empty_area=False, nrows=header.HEAD)
        rows = [[] if self._is_listed(row) else _texts(row) for row in head]
        merged: dict[int, list[range]] = {}
        for merge in self._merges:
            merged.setdefault(merge.rows[0], []).append(merge.columns)
        self.top = header.Top(rows, contract, wanted, merged)
        self.header = self.top.find()
        self.size = sum(map(shapes.filled, rows))  # of its top, in filled cells

    def is_cover_of(self, other: _Sheet) -> bool:
        """Whether this is a few lines of text, or of labels and their values, beside a wider table."""
        assert other.header
        widest = max(map(shapes.filled, self.top.rows))
        is_prose = widest == 1 and all(shapes.is_words(row) for row in self.top.rows[1:2] if shapes.filled(row))
        is_labelled = all(row[0].strip().endswith(":") for row in self.top.rows if shapes.filled(row) > 1)
        is_narrower = widest < shapes.filled(other.header.cells)
        return self.size == 1 or (is_narrower and (is_prose or (widest == 2 and is_labelled)))

    def source(self, name: str, con: DuckDBPyConnection) -> Source:
        found = self.header
        if found is None:
            raise Unreadable(f"{name} is empty: it has no header. Export it again, or take it out of `sheet`.")
        limit_columns(self._cells.width, name)
        self.top.check(found, name, [f"row {number}" for number in range(1, header.HEAD + 1)])
        rows: list[list[Any]] = self._cells.to_python(skip_empty_area=False)
        limit_columns(len(rows[0]), name)
        top = [*found.cells, *[""] * (len(rows[0]) - len(found.cells))]
        details = self._package.details(self._xml)
        for (row, column), text in details.errors.items():
            rows[row][column] = text
        numbers, skipped = self._records(rows, found, name)
        for at in details.uncalculated:
            if at[0] >= found.start and at[0] not in skipped:
                raise Unreadable(
                    f"{name} has a formula without a result in cell {workbook.address(at)}. Open it in Excel and save "
                    "it again, or set `skip_lines` if the row is a total."
                )
        self._pad(rows, details.paddings, top)
        self._scale_percentages(rows, top)
        self._fill_merged(rows, set(numbers), top)
        by_column = zip(*(rows[at] for at in numbers), strict=True) if numbers else [()] * len(top)
        columns = [(label, _values(cells)) for label, cells in zip(header.names(top), by_column, strict=True)]
        lines = pa.array([at + 1 for at in numbers], pa.int64())
        source = records.from_lists(columns, len(numbers), con, True, {LINE: lines})
        arrived = [column._replace(unnamed=not cell.strip()) for column, cell in zip(source.columns, top, strict=True)]
        return source._replace(columns=arrived, name=name, infers="anything", skipped=len(skipped))

    def _is_listed(self, row: list[Any]) -> bool:
        pattern = self._contract.settings.skip_lines
        return pattern is not None and skips.is_listed(pattern, ",".join(_texts(row)), ",")

    def _records(self, rows: list[list[Any]], found: header.Header, name: str) -> tuple[list[int], set[int]]:
        """The indexes of the rows that are records, and of the others that hold something."""
        repeats = skips.Repeats(self.top.rows, found)
        numbers: list[int] = []
        titles = 0  # so many of the last numbers are titles, if the header follows
        skipped = set()
        for at, row in enumerate(rows):
            if at % _BLOCK == 0:
                has_suspects = repeats.may_be_in(_words(chain.from_iterable(rows[at : at + _BLOCK])))
            if found.start <= at < found.end or (row[0] in _BLANKS and all(cell in _BLANKS for cell in row)):
                continue
            is_suspect = has_suspects and repeats.may_be_in(_words(row))
            if at < found.start or self._is_listed(row):
                skipped.add(at)
            elif is_suspect and repeats.is_title(_texts(row)):
                numbers.append(at)
                titles += 1
            elif is_suspect and repeats.is_repeat(_texts(row)):
                skipped.update([at, *(numbers.pop() for _ in range(titles))])
                titles = 0
            elif is_suspect and repeats.is_other_header(_texts(row)):
                raise skips.other_header(name, f"row {at + 1}")
            else:
                numbers.append(at)
                titles = 0
        if numbers and shapes.filled(found.cells) == 1:  # a gap between its values is a null
            numbers = [at for at in range(numbers[0], numbers[-1] + 1) if at not in skipped]
        return numbers, skipped

    def _pad(self, rows: list[list[Any]], paddings: dict[workbook.Position, str], top: list[str]) -> None:
        """Makes text of a whole number that the sheet shows with leading zeros, unless the contract wants no text."""
        typed = [each for each in self._contract.columns if each.data_type and not _TEXT_TYPE.search(each.data_type)]
        names = {loose(each.from_ or each.name) for each in typed}
        numeric = {index for index, cell in enumerate(top) if loose(cell) in names}
        for (row, column), padding in paddings.items():
            if column in numeric or row >= len(rows) or column >= len(top):
                continue
            number = _value(rows[row][column])
            if type(number) is int and number >= 0 and (shown := _padded(number, padding)) != str(number):
                rows[row][column] = shown

    def _scale_percentages(self, rows: list[list[Any]], top: list[str]) -> None:
        """A sheet stores 5% as 0.05. Under `unit: "%"` it is 5, as in the sheet's CSV."""
        names = {loose(each.from_ or each.name) for each in self._contract.columns if each.unit == "%"}
        columns = {index for index, cell in enumerate(top) if loose(cell) in names}
        for row, column in self._package.percentages(self._xml) if columns else ():
            if column in columns and row < len(rows) and type(rows[row][column]) in (int, float):
                rows[row][column] = float(Decimal(repr(rows[row][column])) * 100)

    def _fill_merged(self, rows: list[list[Any]], numbers: set[int], top: list[str]) -> None:
        """A record's merged cell fills its range, in the other records and the columns that have a name."""
        for merge in self._merges:
            if merge.rows[0] not in numbers or merge.columns[0] >= len(top):
                continue
            value = rows[merge.rows[0]][merge.columns[0]]
            columns = [at for at in merge.columns[: len(top)] if at < len(top) and top[at].strip()]
            for row in numbers.intersection(merge.rows[: len(rows)]):
                for column in {merge.columns[0], *columns}:
                    rows[row][column] = value


def _padded(number: int, padding: str) -> str:
    """501 under 000-00 is 005-01. Digits beyond the format's go in front."""
    places = padding.count("0")
    digits = str(number).zfill(places)
    last = iter(digits[-places:])
    return digits[:-places] + re.sub("0", lambda _: next(last), padding)


def _texts(row: list[Any]) -> list[str]:
    return ["" if cell == "" else str(_value(cell)) for cell in row]


def _words(cells: Iterable[Any]) -> str:
    return "\t".join([cell for cell in cells if type(cell) is str])


def _values(cells: Sequence[Any]) -> list[Any]:
    return list(map(_value, cells)) if float in map(type, cells) else [None if cell == "" else cell for cell in cells]


def _value(cell: Any) -> Any:
    """Excel has one type for numbers and one for times."""
    if type(cell) is float and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell
