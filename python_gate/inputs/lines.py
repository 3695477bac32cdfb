"""Where the records of a CSV file start and end, and which of them are malformed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice

from python_gate.inputs.source import MAX_LINE, Unreadable

_BLOCK = 64
_INSIDE = '[^"]*(?:""[^"]*)*'


class Splitter:
    """RFC 4180 as DuckDB reads it: a quote opens only at the start of a cell, or after one space."""

    def __init__(self, separator: str) -> None:
        self.separator = separator
        sep = re.escape(separator)
        self._cell = f'(?: ?"{_INSIDE}" *|(?! ?")[^{sep}]*)'
        self._next = re.compile(f'(?: ?"({_INSIDE})" *|(?! ?")([^{sep}]*))({sep}|\\Z)').match
        self._written = re.compile(f"(?:^|{sep})({self._cell})").findall
        self._open = re.compile(f'(?:{self._cell}{sep})* ?"{_INSIDE}').fullmatch

    def record_of(self, width: int) -> re.Pattern[str]:
        return re.compile(f"{self._cell}(?:{re.escape(self.separator)}{self._cell}){{{width - 1}}}")

    def cells(self, record: str) -> list[str] | None:
        """None if a quote is out of place."""
        if '"' not in record:
            return record.split(self.separator)
        cells, at = [], 0
        while found := self._next(record, at):
            cells.append(found[2] if found[1] is None else found[1].replace('""', '"'))
            if not found[3]:
                return cells
            at = found.end()
        return None

    def spaced(self, record: str) -> bool:
        """Whether every separator has a space after it, or needs none."""
        return all(cell[:1] in ' "' for cell in self._written(record)[1:])

    def unspace(self, record: str) -> str:
        if '"' not in record:
            return record.replace(self.separator + " ", self.separator)
        first, *others = self._written(record)
        return self.separator.join(
            [first, *(cell if cell.startswith('  "') else cell.removeprefix(" ") for cell in others)]
        )

    def rest(self, first: str, lines: Iterator[str]) -> list[str] | None:
        """The lines after `first` that belong to its record; None if its quote is never closed."""
        more: list[str] = []
        size, inside = len(first), self._open(first)
        while inside:
            line = next(lines, None)
            if line is None or size > MAX_LINE:
                return None
            more.append(line)
            size += len(line)
            inside = self._open('"' + line)
        return more


def numbered(
    lines: Iterator[str], splitter: Splitter, width: int, spare: range, name: str, number: int
) -> Iterator[tuple[int, list[str], bool]]:
    """Runs of records: the line of the first, counted on from `number`, their texts, and whether they are sound.

    A sound record has `width` cells. One whose count is in `spare` and differs only by empty cells is evened out.
    """
    separator, whole = splitter.separator, splitter.record_of(width).fullmatch
    first, gap = True, 0  # empty lines since the last value of a one-column file
    while block := list(islice(lines, _BLOCK)):
        texts = [line.rstrip("\r\n") for line in block]
        if max(map(len, texts)) >= MAX_LINE:
            at = number + 1 + texts.index(max(texts, key=len))
            raise Unreadable(f"{name} line {at} is over the limit of {MAX_LINE >> 20} MiB. Check its line ends.")
        sounds = [bool(whole(text)) if '"' in text else text.count(separator) == width - 1 for text in texts]
        if all(sounds) and (width > 1 or (not gap and all(map(str.strip, texts)))):
            yield number + 1, texts, True
            number, first = number + len(block), False
            continue
        rest = iter(block)
        for line in rest:
            start = number = number + 1
            more = splitter.rest(line, chain(rest, lines)) if '"' in line else []
            text = "".join([line, *(more or ())]).rstrip("\r\n")
            sound = bool(whole(text)) if '"' in text else text.count(separator) == width - 1
            # A stray quote closes at the next one, rows later: they must not vanish into one rejected line.
            if more is None or (more and not sound and _swallows(more, text, splitter, width)):
                raise Unreadable(f"{name} has a quote on line {start} that is never closed. Close it, or double it.")
            number += len(more)
            if not text.strip(separator + " \t"):
                gap += 1
                continue
            if not sound and (cells := splitter.cells(text)) and len(cells) in spare and not any(cells[width:]):
                text = text + separator * (width - len(cells)) if len(cells) < width else text[: text.rindex(separator)]
                sound = True
            if gap and width == 1 and not first:
                yield start - gap, [""] * gap, True
            first, gap = False, 0
            yield start, [text], sound


def _swallows(more: list[str], text: str, splitter: Splitter, width: int) -> bool:
    return splitter.cells(text) is None or any(line.count(splitter.separator) >= width - 1 for line in more[:-1])
