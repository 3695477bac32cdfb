"""How a line of a CSV file splits into cells."""

from __future__ import annotations

import re
from collections.abc import Iterator

from python_gate.inputs.source import MAX_LINE

_NEVER = "(?!)"


class Splitter:
    """RFC 4180 as DuckDB reads it: a quote opens only at the start of a cell, or after one space.

    Without `quotes`, a quote mark is text. With `backslash`, that escapes a quote mark, a separator or itself.
    """

    def __init__(self, separator: str, quotes: bool = True, backslash: bool = False) -> None:
        self.separator = separator
        self.quotes = quotes
        self.backslash = backslash
        self.is_standard = quotes and not backslash and separator != " "
        sep = re.escape(separator)
        opening, closing = ('"', '"') if separator == " " else (' ?"', '" *')
        opening = opening if quotes else _NEVER
        inside = '[^"]*(?:""[^"]*)*'
        bare = f"[^{sep}]*"
        if backslash:
            inside = r'[^"\\]*(?:(?:""|\\[\s\S])[^"\\]*)*'
            bare = rf"[^{sep}\\]*(?:\\.[^{sep}\\]*)*"
        self._cell = f"(?:{opening}{inside}{closing}|(?!{opening}){bare})"
        self._next = re.compile(f"(?:{opening}({inside}){closing}|(?!{opening})({bare}))({sep}|\\Z)").match
        self._written = re.compile(f"(?:^|{sep})({self._cell})").findall
        self._open = re.compile(f"(?:{self._cell}{sep})*{opening}{inside}").fullmatch
        self._escaped = re.compile(rf'\\([\\"{sep}\r\n])')
        self._escaped_in_quotes = re.compile(rf'(?:\\|"(?="))([\\"{sep}\r\n])')

    def is_plain(self, record: str) -> bool:
        """Whether each separator in it parts two cells."""
        return not (self.quotes and '"' in record) and not (self.backslash and "\\" in record)

    def record_of(self, width: int) -> re.Pattern[str]:
        return re.compile(f"{self._cell}(?:{re.escape(self.separator)}{self._cell}){{{width - 1}}}")

    def cells(self, record: str) -> list[str] | None:
        """None if a quote is out of place."""
        if self.is_plain(record):
            return record.split(self.separator)
        found = self._split(record)
        return None if found is None else [cell for cell, _ in found]

    def _split(self, record: str) -> list[tuple[str, bool]] | None:
        """Each cell's value, and whether it was in quotes."""
        cells = []
        at = 0
        while found := self._next(record, at):
            if found[1] is None:
                value = self._escaped.sub(r"\1", found[2]) if self.backslash else found[2]
            elif self.backslash:
                value = self._escaped_in_quotes.sub(r"\1", found[1])
            else:
                value = found[1].replace('""', '"')
            cells.append((value, found[1] is not None))
            if not found[3]:
                return cells
            at = found.end()
        return None

    def standard(self, record: str) -> str:
        """A sound record, written again with commas and doubled quotes."""
        if '"' not in record and "," not in record and self.is_plain(record):
            return record.replace(self.separator, ",")
        cells = self._split(record) or []
        return ",".join(quoted(value) if value or was_quoted else "" for value, was_quoted in cells)

    def spaced(self, record: str) -> bool:
        """Whether every separator has a space after it, or needs none."""
        return all(cell[:1] in ' "' for cell in self._written(record)[1:])

    def unspace(self, record: str) -> str:
        if self.is_plain(record):
            return record.replace(self.separator + " ", self.separator)
        first, *others = self._written(record)
        return self.separator.join(
            [first, *(cell if cell.startswith('  "') else cell.removeprefix(" ") for cell in others)]
        )

    def rest(self, first: str, lines: Iterator[str]) -> list[str] | None:
        """The lines after `first` that belong to its record; None if its quote is never closed."""
        more: list[str] = []
        size = len(first)
        inside = self._open(first)
        while inside:
            line = next(lines, None)
            if line is None or size > MAX_LINE:
                return None
            more.append(line)
            size += len(line)
            inside = self._open('"' + line)
        return more


def quoted(value: str) -> str:
    return '"' + value.replace('"', '""') + '"'
