"""What an xlsx file says about a sheet, and calamine doesn't: its size, merged cells, errors, formulas and formats."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from python_gate.inputs.source import Unreadable

Position = tuple[int, int]  # row and column, from 0

# Each starts with fixed text, which makes its search many times faster than that of one pattern for all.
_ERRORS_AND_FORMULAS = [re.compile(each) for each in (rb'"e"', rb"'e'", rb"<f[ >/]", rb":f[ >/]")]
_MERGE = re.compile(rb"""mergeCell\s[^>]*?ref=["']([A-Z]+\d+):([A-Z]+\d+)""")
_ROW = re.compile(rb"""row\s[^>]*?\br=["'](\d+)""")
_LONG_COLUMN = re.compile(rb"""r=["']([A-Z]{2,3})\d""")
_CELL_WITH_VALUE = re.compile(rb"""r=["']([A-Z]+\d+)["'][^>/]*>(?!\s*</)""")
_PADDING = re.compile(r"[-()/ ]*0(?:[-()/ ]*0)+")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # what a format prints as it stands
_BUILT_IN = {"9": "0%", "10": "0.00%"}  # formats that a file names by number alone


class Merge(NamedTuple):
    rows: range
    columns: range


class Details(NamedTuple):
    errors: dict[Position, str]  # calamine reads #DIV/0! as an empty cell
    uncalculated: list[Position]
    paddings: dict[Position, str]  # number formats such as 00000


class Workbook:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        # A program that writes formulas and can't calculate them asks Excel to. Saving there drops the request.
        calculation = self._book.find("{*}calcPr")
        self._awaits_calculation = calculation is not None and calculation.get("fullCalcOnLoad") in ("1", "true")
        self._formats = self._number_formats()
        self._paddings = self._padding_styles()

    def xml(self, title: str) -> bytes:
        sheet = next(each for each in self._book.iterfind(".//{*}sheet") if each.get("name") == title)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        links = ElementTree.fromstring(self._archive.read("xl/_rels/workbook.xml.rels"))
        target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
        return self._archive.read(target[1:] if target.startswith("/") else f"xl/{target}")

    def details(self, xml: bytes) -> Details:
        found = Details({}, [], {})
        styles = "|".join(self._paddings).encode()
        is_padded = bool(styles and re.search(rb"""s=["'](?:%b)["']""" % styles, xml))
        if not is_padded and not any(pattern.search(xml) for pattern in _ERRORS_AND_FORMULAS):
            return found
        for at, cell in _cells(xml):
            value = cell.findtext("{*}v")
            if cell.find("{*}f") is not None and self._lacks_result(value, cell.get("t", "n")):
                found.uncalculated.append(at)
            elif cell.get("t") == "e" and value:
                found.errors[at] = value
            elif value and (padding := self._paddings.get(cell.get("s", "0"))):
                found.paddings[at] = padding
        return found

    def _lacks_result(self, value: str | None, kind: str) -> bool:
        if kind == "inlineStr":
            return False
        if self._awaits_calculation:
            return value in (None, "", "0")
        return not value and kind != "str"  # a formula may give empty text

    def percentages(self, xml: bytes) -> list[Position]:
        styles = {style for style, code in self._formats.items() if "%" in _LITERAL.sub("", code)}
        return [at for at, cell in _cells(xml) if cell.get("s", "0") in styles] if styles else []

    def _padding_styles(self) -> dict[str, str]:
        """By the number of a style, its format, if that is only zeros and what parts them."""
        codes = {style: re.sub(r'\[\$-\w+\]|[\\"]|_.|^#+', "", code) for style, code in self._formats.items()}
        return {style: code for style, code in codes.items() if _PADDING.fullmatch(code)}

    def _number_formats(self) -> dict[str, str]:
        """By the number of a style, its format for positive numbers."""
        if "xl/styles.xml" not in self._archive.namelist():
            return {}
        styles = ElementTree.fromstring(self._archive.read("xl/styles.xml"))
        formats = dict(_BUILT_IN)
        for each in styles.iterfind("{*}numFmts/{*}numFmt"):
            formats[each.get("numFmtId", "")] = each.get("formatCode", "").split(";")[0]
        used = (style.get("numFmtId", "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
        return {str(number): formats[each] for number, each in enumerate(used) if each in formats}


def limit_size(xml: bytes, name: str) -> None:
    """Calamine sets memory aside for every cell from the first value to the last, however few are filled."""
    values = (xml.count(b"v>") + xml.count(b"is>")) // 2
    height = max(map(int, _ROW.findall(xml)), default=0)
    letters = set(_LONG_COLUMN.findall(xml))
    width = max((position(f"{each.decode()}1")[1] + 1 for each in letters), default=26)
    if not _is_sparse(height, width, values):
        return
    # Cells that have only a style cost nothing, so look again without them.
    filled = [position(each.decode()) for each in _CELL_WITH_VALUE.findall(xml)]
    lowest = max(filled, default=(0, 0))
    rightmost = max(filled, key=lambda at: at[1], default=(0, 0))
    if _is_sparse(lowest[0] + 1, rightmost[1] + 1, len(filled)):
        far = " and ".join(dict.fromkeys(map(address, (lowest, rightmost))))
        raise Unreadable(
            f"{name} is nearly empty, yet its cells reach as far as {far}. "
            "Delete what lies far from the table, or set `sheet` if the table is on another."
        )


def _is_sparse(height: int, width: int, values: int) -> bool:
    return height > 10_000 + 10 * values or height * width > 1_000_000 + 50 * values


def merges(xml: bytes) -> list[Merge]:
    found = []
    for first, last in _MERGE.findall(xml):
        top, left = position(first.decode())
        bottom, right = position(last.decode())
        found.append(Merge(range(top, bottom + 1), range(left, right + 1)))
    return found


def position(cell: str) -> Position:
    letters = cell.rstrip("0123456789")
    column = sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters)))
    return int(cell[len(letters) :]) - 1, column - 1


def address(at: Position) -> str:
    row, column = at
    letters = ""
    while column >= 0:
        letters = chr(65 + column % 26) + letters
        column = column // 26 - 1
    return f"{letters}{row + 1}"


def _cells(xml: bytes) -> Iterator[tuple[Position, ElementTree.Element]]:
    """A row or a cell that gives no address follows the one before it."""
    number = 0
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if not row.tag.endswith("}row"):
            continue
        number = int(row.get("r", number + 1))
        at = (number - 1, -1)
        for cell in row:
            at = position(cell.attrib["r"]) if "r" in cell.attrib else (at[0], at[1] + 1)
            yield at, cell
        row.clear()
