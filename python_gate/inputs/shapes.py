"""What cells look like before they are typed: enough to tell a heading or a title from a row of the table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

Row = Sequence[str]

WORDS = "words"
_NOTHING = {"", "-", "--", "?", ".", "na", "n/a", "n.a.", "null", "none", "nan", "\\n"}
_LONGEST = 80  # a longer cell is prose
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}}"
_PATTERNS = {
    "time": re.compile(rf"(?:{_DAY})(?:[ t]\d.*)?|\d\d?:\d\d.*"),
    "number": re.compile(r"[-+($€£ ]*\.?\d[\d.,'\s]*(?:e[-+]?\d+)?[-)%$€£ ]*"),
    "flag": re.compile("true|false"),
    "address": re.compile(r"\S+@\S+\.\w+|https?://\S+"),
}
_CODE = re.compile(r"([a-z]{1,5}[-_]?)\d{3,}")


def of_cell(cell: str) -> str | None:
    """The kind of value, or WORDS, or None for a cell that says nothing."""
    text = cell.strip().lower()
    if text in _NOTHING or text.startswith("#"):
        return None
    if len(text) > _LONGEST:
        return WORDS
    if code := _CODE.fullmatch(text):
        return f"code {code[1]}"
    return next((shape for shape, pattern in _PATTERNS.items() if pattern.fullmatch(text)), WORDS)


def filled(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def width(row: Row) -> int:
    """Up to the last cell that holds something."""
    return next((number for number in range(len(row), 0, -1) if row[number - 1].strip()), 0)


def is_words(row: Row) -> bool:
    found = filter(None, map(of_cell, row))
    return next(found, None) == WORDS and all(shape == WORDS for shape in found)


def of_columns(rows: Sequence[Row], with_words: bool = False) -> dict[int, str]:
    """By position, the columns whose first cells are mostly one kind of value, or `with_words`, mostly words."""
    seen: dict[int, Counter[str]] = {}
    for row in islice(filter(filled, rows), 12):
        for index, shape in enumerate(map(of_cell, row)):
            if shape:
                seen.setdefault(index, Counter())[shape] += 1
    found = {}
    for index, counts in seen.items():
        [(shape, count)] = counts.most_common(1)
        if (with_words or shape != WORDS) and 2 * count > counts.total():
            found[index] = shape
    return found


def under(row: Row, columns: dict[int, str]) -> dict[int, str]:
    """The shapes of the row's cells in these columns, where they say something."""
    return {index: shape for index in columns if index < len(row) and (shape := of_cell(row[index]))}


def fits(row: Row, columns: dict[int, str]) -> bool:
    """Whether the row has these columns' kinds of value, in more of them than not. Words that agree prove nothing."""
    pairs = [(shape, columns[index]) for index, shape in under(row, columns).items()]
    agreeing = sum(shape == usual != WORDS for shape, usual in pairs)
    return agreeing > sum(shape != usual for shape, usual in pairs)
