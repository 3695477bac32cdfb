"""Lines below the header that are no records: `skip_lines`, and a header or a title that comes again."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from python_gate.inputs import shapes
from python_gate.inputs.header import Header
from python_gate.inputs.shapes import Row
from python_gate.inputs.source import Unreadable, loose


def is_listed(pattern: str | None, line: str, separator: str) -> bool:
    """Whether `skip_lines` matches the whole line, with or without the empty cells at its end."""
    if pattern is None:
        return False
    text = line.rstrip("\r\n")
    bare = text.rstrip(separator)
    return bool(bare.strip() and (re.fullmatch(pattern, text) or re.fullmatch(pattern, bare)))


class Repeats:
    """Knows the header and the titles when they come again, as they do in joined exports and on each printed page."""

    def __init__(self, rows: Sequence[Row], found: Header) -> None:
        headers = rows[found.start : found.end] or [found.cells]
        self._is_one_column = len(found.cells) == 1
        titles = [] if self._is_one_column else [row for row in rows[: found.start] if shapes.filled(row)]
        self._headers = set(map(self._key, headers))
        self._titles = set(map(_trimmed, titles))
        self._names = set(map(loose, headers[-1])) - {""}
        # A line is worth splitting only if it has two of a header's three longest cells, or all of a title's.
        self._searches = [(sorted(_clues(row), key=len, reverse=True)[:3], 2) for row in headers]
        self._searches += [(_clues(row), len(row)) for row in titles]
        self._searches = [(clues, min(needed, len(clues))) for clues, needed in self._searches if clues]

    def _key(self, row: Row) -> tuple[str, ...]:
        return _trimmed(row) if self._is_one_column else tuple(map(loose, _trimmed(row)))

    def is_repeat(self, row: Row) -> bool:
        return self._key(row) in self._headers or self.is_title(row)

    def is_title(self, row: Row) -> bool:
        """A record may be spelled so too, unless the header follows."""
        return _trimmed(row) in self._titles and self._key(row) not in self._headers

    def is_other_header(self, row: Row) -> bool:
        """Whether the row has most of the header's names, but not as the header has them."""
        shared = len(self._names.intersection(map(loose, row)))
        return shared > 1 and 2 * shared > len(self._names) and shapes.is_words(row) and not self.is_repeat(row)

    def may_be_in(self, text: str) -> bool:
        """A quick look that spares most lines the two tests above."""
        lower = text.encode().lower()
        return any(len(_found(clues, lower)) >= needed for clues, needed in self._searches)

    def suspects(self, block: bytes, separator: str, end: bytes) -> Iterator[str]:
        """The lines of a large block that may be a header or a title. `end` is a line's last byte."""
        lower = b""
        for clues, needed in self._searches:
            present = [clue for clue in clues if _has_bytes_of(clue, block)]
            if len(present) < needed:
                continue
            lower = lower or block.lower()
            present = [clue for clue in present if lower.rfind(clue) >= 0]
            for clue in present[: max(0, len(present) - needed + 1)]:  # a line with enough has one of these
                for found in re.finditer(_as_cell(clue, separator), lower):
                    start = lower.rfind(end, 0, found.start()) + 1
                    stop = lower.find(end, found.end()) + 1 or len(lower)
                    if len(_found(clues, lower[start:stop])) >= needed:
                        yield block[start:stop].decode(errors="replace")


def _trimmed(row: Row) -> tuple[str, ...]:
    return tuple(cell.strip() for cell in row[: shapes.width(row)])


def _clues(row: Row) -> list[bytes]:
    """Of each cell, a part that any way of writing it keeps."""
    parts = (max(re.split(r'["\\\r\n]', cell.strip()), key=len) for cell in row)
    return list(dict.fromkeys(part.encode().lower() for part in parts if part))


def _has_bytes_of(clue: bytes, block: bytes) -> bool:
    """In either case. A missing byte shows some forty times sooner than a missing word."""
    return all(lower in block or upper in block for lower, upper in zip(clue, clue.upper(), strict=True))


def _as_cell(clue: bytes, separator: str) -> bytes:
    """A pattern for the clue as no part of a longer value. It starts with the clue, which makes the search fast."""
    text = re.escape(clue)
    return rb'%b(?<![a-z0-9]%b)(?= *(?:["\\\r\n]|%b|\Z))' % (text, text, re.escape(separator.encode().lower()))


def _found(clues: list[bytes], text: bytes) -> list[bytes]:
    return [clue for clue in clues if clue in text]


def other_header(name: str, place: str) -> Unreadable:
    return Unreadable(
        f"{name} has a second header at {place}, with other columns or another order. Send each table as a file "
        "of its own, or set `skip_lines` to match it if the rows under it follow the first header."
    )
