"""Which of the first rows of a CSV file or a sheet is the header, and whether those above it may be skipped."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from python_gate.batch import Hint
from python_gate.contract import Contract
from python_gate.inputs import shapes
from python_gate.inputs.shapes import WORDS, Row
from python_gate.inputs.source import Unreadable, all_loose, loose

HEAD = 100  # rows that are searched
_YEAR = re.compile(r"(?:19|20)\d\d")
_UNIT = re.compile(r"\(.*\)|\[.*\]")


class Header(NamedTuple):
    cells: list[str]
    start: int  # the index of its first row
    end: int  # the index of the row after it
    matches: int = 0  # how many of the wanted names it has


class Top:
    """The first rows of a file or a sheet. Those that `skip_lines` matches are given as empty."""

    def __init__(
        self, rows: Sequence[Row], contract: Contract, wanted: set[str], merged: Mapping[int, Sequence[range]] = {}
    ) -> None:
        """`merged` has, by the index of a row, the runs of its columns that are one cell."""
        self.rows = rows
        self.counts = list(map(shapes.filled, rows))  # of the cells that hold something
        self._contract = contract
        self._wanted = wanted
        self._merged = merged
        self._required = [{loose(c.name), loose(c.from_ or c.name)} for c in contract.columns if not c.optional]

    def find(self) -> Header | None:
        """The likeliest header; None if all rows are empty."""
        if not any(self.counts):
            return None
        count = self._contract.settings.header_rows
        if count == 0:
            return self._from_contract()
        index = self._best_row()
        if not self._matches(self.rows[index]):
            index = self._past_summary(index)
        if count == 2:
            return self._best_pair(index)
        return Header(list(self.rows[index]), index, index + 1, self._matches(self.rows[index]))

    def check(self, found: Header, name: str, places: Sequence[str]) -> None:
        """Refuses a header that would lose rows, or make a record of what is none. `places` names each row."""
        count = self._contract.settings.header_rows
        if count == 0:
            return self._check_width(found, name)
        here = places[found.start]
        if count is None and self._has_two_rows(found):
            raise Unreadable(
                f"{name} seems to have a header of two rows, at {here}. Set `header_rows: 2` to join them, "
                "`skip_lines` to leave one out, or `header_rows: 1` if the next row is a record.",
                Hint("header_rows", 2),
                Hint("header_rows", 1),
            )
        if not found.matches and self._required:
            return None  # the schema check says which columns are missing
        if count is None and not found.matches and self._is_record(found):
            raise Unreadable(
                f"{name} seems to have no header: {here} looks like a record. Set `header_rows: 0` and declare "
                "the columns in order, or `header_rows: 1` if it is the header.",
                Hint("header_rows", 0),
                Hint("header_rows", 1),
            )
        if (index := self._table_above(found)) is not None:
            raise Unreadable(
                f"{name} has its header at {here}, but {places[index]}, above it, looks like part of a table. "
                "Send each table as a file of its own, or set `skip_lines` to match the lines that are no records."
            )
        if not found.matches and (index := self._next_heading(found.end - 1)) and index > found.end:
            raise Unreadable(
                f"{name} seems to hold two tables, with headers at {here} and {places[index]}. "
                "Send each as a file of its own, or set `skip_lines` to match the lines that are no records."
            )
        return None

    def has_table_like(self, found: Header, other: Top) -> bool:
        """Whether these rows look like more of the table that `other` has under `found`, with or without a header."""
        rows = [row for row in self.rows if shapes.filled(row)]
        if any(self._is_like_header(row, found) for row in rows[:-1]):
            return True
        columns = shapes.of_columns(other.rows[found.end :], with_words=True)
        width = shapes.width(found.cells)
        return bool(rows) and all(shapes.width(row) == width and shapes.fits(row, columns) for row in rows[:3])

    def filled_from(self, index: int) -> list[Row]:
        """The rows from there on that hold something."""
        return list(compress(self.rows[index:], self.counts[index:]))

    def _matches(self, row: Row) -> int:
        return len(self._wanted.intersection(all_loose(row)))

    def _usual_width(self) -> int:
        widths = Counter(len(row) for row in compress(self.rows, self.counts))
        return max(widths, key=lambda width: (widths[width], width))

    def _best_row(self) -> int:
        """It has most of the wanted names. Where none has any, it is the first that is as wide as the table."""
        counts = self.counts
        usual = self._usual_width()
        ordered = sorted(filter(None, counts))
        typical = ordered[len(ordered) // 2]
        ranks = {}
        fullest = 0
        for index, (row, count) in enumerate(zip(self.rows, counts, strict=True)):
            matches = self._matches(row)
            follows_gap = index > 0 and not counts[index - 1]
            # A title has fewer cells than the header. A row below a full one is data, even with a column's name in it.
            if count > fullest or matches > 1 or (matches and (follows_gap or matches == count == fullest)):
                title = count < typical and (count == 1 or len(row) < usual or 2 * count <= typical)
                indexed = count == len(row) - 1 == usual - 1 and not row[0].strip()  # pandas leaves its index unnamed
                ranks[index] = (matches, indexed or not title)
            if index in ranks and ranks[index] == (len(self._wanted), True):
                break  # no later row can outrank it
            fullest = max(fullest, count)
        return max(ranks, key=lambda index: ranks[index])

    def _next_heading(self, index: int) -> int | None:
        """A later row that starts another table: words above values, after an empty row or wider than all before."""
        known = set(map(loose, self.rows[index]))
        widest = shapes.width(self.rows[index])
        for at in range(index + 1, len(self.rows) - 1):
            row = self.rows[at]
            follows_gap = not shapes.filled(self.rows[at - 1])
            is_wider = shapes.width(row) > widest
            widest = max(widest, shapes.width(row))
            if not (follows_gap or is_wider) or shapes.filled(row) < 2 or not shapes.is_words(row):
                continue
            heads_values = shapes.under(row, shapes.of_columns(self.rows[at + 1 :]))
            is_new = not known.issuperset(filter(None, map(loose, row)))
            if is_new and (heads_values or (follows_gap and is_wider)):
                return at
        return None

    def _past_summary(self, index: int) -> int:
        """A summary block is narrower than the table under it."""
        while (later := self._next_heading(index)) and shapes.filled(self.rows[later]) > shapes.width(self.rows[index]):
            index = later
        return index

    def _pair(self, index: int) -> Header:
        cells = _joined(self.rows[index], self.rows[index + 1], self._merged.get(index))
        return Header(cells, index, index + 2, self._matches(cells))

    def _pairs(self) -> list[Header]:
        counts = self.counts
        return [self._pair(index) for index in range(len(counts) - 1) if counts[index] and counts[index + 1]]

    def _best_pair(self, index: int) -> Header | None:
        """The row at `index` is the lower of the two if a record follows it."""
        is_upper = any(map(shapes.is_words, self.rows[index + 1 : index + 2]))
        if index and self._heads_groups(index - 1):
            is_upper = is_upper and self._has_lower_row(Header(list(self.rows[index]), index, index + 1))
        likely = index if is_upper else index - 1
        return max(self._pairs(), key=lambda pair: (pair.matches, -abs(pair.start - likely)), default=None)

    def _heads_groups(self, index: int) -> bool:
        """Whether the row has words over the columns under it, unlike a title, which is one cell at the left."""
        row = self.rows[index]
        return shapes.is_words(row) and shapes.width(row) > 1 and len(row) == len(self.rows[index + 1])

    def _from_contract(self) -> Header:
        columns = list(self._contract.columns)
        usual = self._usual_width()
        firsts = (next(at for at, cell in enumerate(row) if cell.strip()) for row in self.rows if shapes.filled(row))
        margin = max(0, min(*firsts, usual - len(columns))) if columns else 0  # empty columns left of the table
        while len(columns) > usual and columns[-1].optional:
            columns.pop()
        cells = [column.from_ or column.name for column in columns] or names([""] * usual)
        start = next(index for index, row in enumerate(self.rows) if shapes.filled(row))
        return Header([""] * margin + cells, start, start)

    def _check_width(self, found: Header, name: str) -> None:
        count = len(found.cells)
        if not any(shapes.filled(row) and shapes.width(row) <= count <= len(row) for row in self.rows):
            raise Unreadable(
                f"{name} has {self._usual_width()} columns, and the contract has {count}. With `header_rows: 0`, "
                "declare every column, in the file's order. If the cells are split wrongly, set `separator`."
            )

    def _has_two_rows(self, found: Header) -> bool:
        if found.matches < len(self._wanted) and any(pair.matches > found.matches for pair in self._pairs()):
            return True
        return self._has_upper_row(found) or self._has_lower_row(found)

    def _has_upper_row(self, found: Header) -> bool:
        """Whether the row above the header gives its columns a part of their names."""
        if not found.start or not self._heads_groups(found.start - 1):
            return False
        named = [cell for cell in found.cells if cell.strip()]
        if len(set(named)) < len(named):
            return True
        groups = [found.cells[run.start : run.stop] for run in self._merged.get(found.start - 1, ()) if run.start]
        if any(1 < shapes.filled(group) < len(named) and not self._matches(group) for group in groups):
            return True
        return not found.matches and bool(self.rows[found.start - 1][0].strip()) and not found.cells[0].strip()

    def _has_lower_row(self, found: Header) -> bool:
        """Whether the row under the header holds more headings, or units."""
        nulls = self._contract.settings.null_values
        row = ["" if cell in nulls else cell for row in self.rows[found.end : found.end + 1] for cell in row]
        if not shapes.filled(row) or list(map(loose, row)) == list(map(loose, found.cells)):
            return False
        below = self.filled_from(found.end + 1)
        lacks_first = not row[0].strip() and bool(below) and all(each[0].strip() for each in below)
        is_spanned = _spans(found.cells, row)
        if not shapes.is_words(row):
            return is_spanned and lacks_first  # such as a year for each column
        columns = shapes.of_columns(below)
        words = [row[index].strip() for index in shapes.under(row, columns)]
        if is_spanned:
            return bool(words) or lacks_first or found.start in self._merged
        is_units = lacks_first or all(map(_UNIT.fullmatch, words))
        is_names = len(set(words)) == len(columns) > 1
        return bool(words) and (is_units or is_names)

    def _is_record(self, found: Header) -> bool:
        """Whether the row that was taken for the header has values like those under it."""
        row = found.cells
        below = [each for each in self.rows[found.end :] if len(each) == len(row) and list(each) != row]
        columns = shapes.of_columns(below or [row])
        alike = [row[index] for index, shape in shapes.under(row, columns).items() if shape == columns[index]]
        if len(set(alike)) > 1 and all(map(_YEAR.fullmatch, alike)):
            return False  # a column for each year
        recurs = any(cell.strip() and cell == each[index] for each in below for index, cell in enumerate(row))
        kinds = {shapes.of_cell(cell) for cell in row if cell.strip()} - {WORDS}
        return bool(alike) or recurs or len(kinds) > 1  # no header has both a number and a date

    def _table_above(self, found: Header) -> int | None:
        """The first row above the header that is no title."""
        above = self.rows[: found.start]
        if not above:
            return None
        columns = shapes.of_columns(self.rows[found.end :], with_words=True)
        for index, row in enumerate(above):
            run = _until_empty(above[index:])
            if len(run) > 1 and self._is_like_header(row, found):
                return index
            if not found.matches and len(run) > 3 and all(shapes.filled(each) > 2 for each in run):
                return index  # with no names to go by, this may be the table that is meant
            if _is_like_record(run, found, columns, touches=index + len(run) == found.start):
                return index
        return None

    def _is_like_header(self, row: Row, found: Header) -> bool:
        """A summary may share a name or two with the table. This row has most of them, or all that are needed."""
        if len(row) == 1:  # it may have another separator
            row = re.split("[,;\t|]", row[0])
        own = set(map(loose, row)) - {""}
        theirs = set(map(loose, found.cells)) - {""}
        shared = len(own & theirs)
        is_mostly_shared = 2 * shared > len(own)
        if self._required and all(spellings & own for spellings in self._required):
            return is_mostly_shared or shared > 1 or self._matches(row) >= found.matches
        return is_mostly_shared and 2 * shared > len(theirs)


def names(row: Row) -> list[str]:
    return [cell.strip() or f"column_{number}" for number, cell in enumerate(row, 1)]


def _until_empty(rows: Sequence[Row]) -> Sequence[Row]:
    return rows[: next((index for index, row in enumerate(rows) if not shapes.filled(row)), len(rows))]


def _is_like_record(run: Sequence[Row], found: Header, columns: dict[int, str], touches: bool) -> bool:
    """Whether the first of these rows could be a record. `touches`: no empty row parts them from the header."""
    if not run or run[0][0].strip().endswith(":"):
        return False
    row = run[0]
    width = shapes.width(found.cells)
    if 2 * shapes.filled(row) <= shapes.filled(found.cells):
        return False
    if shapes.width(row) > width:  # a title may hold separators, but two alike are rows
        return touches and len(run) > 1 and shapes.width(run[1]) == shapes.width(row)
    if set(columns.values()) - {WORDS}:
        is_labelled = len(row) < width and shapes.of_cell(row[0]) == WORDS
        return shapes.fits(row, columns) and not is_labelled
    # In a table of words alone, only the width tells.
    if shapes.width(row) < width or not shapes.is_words(row):
        return False
    if width == 1:
        return touches and len(run) > 1
    return touches or width > 2 or (len(run) > 1 and all(map(shapes.is_words, run)))


def _spans(upper: Row, lower: Row) -> bool:
    """Whether a heading seems to stand over several of the cells under it: the next one is empty, or repeats it."""
    for index in range(1, min(len(upper), len(lower))):
        is_continued = upper[index].strip() in ("", upper[index - 1].strip())
        if is_continued and upper[index - 1].strip() and lower[index - 1].strip() and lower[index].strip():
            return True
    return False


def _joined(upper: Row, lower: Row, merged: Sequence[range] | None) -> list[str]:
    """Without merged cells to go by, a heading spans the empty cells to its right, as far as the lower row is full."""
    width = max(len(upper), len(lower))
    tops, bottoms = ([cell.strip() for cell in row] + [""] * (width - len(row)) for row in (upper, lower))
    for index in range(1, width):
        if merged is None:
            is_spanned = bool(bottoms[index - 1] and bottoms[index])
        else:
            is_spanned = any(index in run[1:] for run in merged)
        if is_spanned and not tops[index]:
            tops[index] = tops[index - 1]
    return ["_".join(dict.fromkeys(filter(None, pair))) for pair in zip(tops, bottoms, strict=True)]
