"""Where the records of a CSV file start and end, and which of them are malformed."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from python_gate.batch import Hint
from python_gate.contract import Settings
from python_gate.inputs import shapes, skips
from python_gate.inputs.source import MAX_LINE, Unreadable
from python_gate.inputs.splitter import Splitter

_BLOCK = 64

Run = tuple[int, list[str], bool]


class Records:
    """A sound record has `width` cells. One whose count is in `spare` and differs only by empty cells is evened out."""

    def __init__(
        self, name: str, splitter: Splitter, width: int, spare: range, repeats: skips.Repeats, settings: Settings
    ) -> None:
        self.skipped = 0
        self._name = name
        self._splitter = splitter
        self._width = width
        self._spare = spare
        self._repeats = repeats
        self._settings = settings
        self._whole = splitter.record_of(width).fullmatch

    def numbered(self, lines: Iterator[str], number: int) -> Iterator[Run]:
        """Runs of records: the line of the first, counted on from `number`, their texts, and whether they are sound."""
        first = True
        gap = 0  # empty lines since the last value of a one-column file
        titles: list[Run] = []  # they are records, unless the header follows
        while block := list(islice(lines, _BLOCK)):
            texts = [line.rstrip("\r\n") for line in block]
            self._limit(texts, number)
            may_repeat = self._repeats.may_be_in("".join(block))
            has_gaps = self._width == 1 and (gap or not all(map(str.strip, texts)))
            if not has_gaps and not titles and self._are_records(texts, may_repeat):
                yield number + 1, texts, True
                number += len(block)
                first = False
                continue
            rest = iter(block)
            for line in rest:
                start = number = number + 1
                more = [] if self._is_listed(line) else self._rest(line, chain(rest, lines), start)
                number += len(more)
                text = "".join([line, *more]).rstrip("\r\n")
                if not text.strip(self._splitter.separator + " \t"):
                    gap += 1
                    continue
                if self._is_listed(text):
                    self.skipped += 1 + len(more)
                    gap = 0
                    continue
                if (may_repeat or more) and self._is_repeat(text, start):
                    gap = 0
                    if not self._repeats.is_title(self._cells(text)):
                        self.skipped += 1 + len(more) + len(titles)
                        titles = []
                    elif record := self._evened(text):
                        titles.append((start, [record], True))
                    else:
                        self.skipped += 1 + len(more)
                    continue
                yield from titles
                titles = []
                if gap and self._width == 1 and not first:
                    yield start - gap, [""] * gap, True
                first = False
                gap = 0
                evened = self._evened(text)
                yield start, [evened or text], evened is not None
        yield from titles

    def _limit(self, texts: list[str], number: int) -> None:
        if max(map(len, texts)) >= MAX_LINE:
            at = number + 1 + texts.index(max(texts, key=len))
            raise Unreadable(f"{self._name} line {at} is over the limit of {MAX_LINE >> 20} MiB. Check its line ends.")

    def _are_records(self, texts: list[str], may_repeat: bool) -> bool:
        """Whether each line is one sound record."""
        if self._settings.skip_lines is not None and any(map(self._is_listed, texts)):
            return False
        separator = self._splitter.separator
        if may_repeat and any(self._repeats.suspects("\n".join(texts).encode(), separator, b"\n")):
            return False
        if self._splitter.is_plain("".join(texts)):
            return {text.count(separator) for text in texts} == {self._width - 1}
        return all(map(self._whole, texts))

    def _is_listed(self, line: str) -> bool:
        return skips.is_listed(self._settings.skip_lines, line, self._splitter.separator)

    def _is_repeat(self, text: str, start: int) -> bool:
        if not self._repeats.may_be_in(text):
            return False
        cells = self._cells(text)
        if self._repeats.is_other_header(cells):
            raise skips.other_header(self._name, f"line {start}")
        return self._repeats.is_repeat(cells)

    def _cells(self, text: str) -> list[str]:
        return self._splitter.cells(text.removeprefix("\ufeff")) or [text]

    def _evened(self, text: str) -> str | None:
        """The record with `width` cells; None if it is malformed."""
        if self._whole(text):
            return text
        cells = self._splitter.cells(text)
        if not cells or len(cells) not in self._spare or any(cells[self._width :]):
            return None
        if len(cells) < self._width:
            return text + self._splitter.separator * (self._width - len(cells))
        return text[: text.rindex(self._splitter.separator)]

    def _rest(self, line: str, lines: Iterator[str], start: int) -> list[str]:
        """The other lines of the record that starts with `line`."""
        more = self._splitter.rest(line, lines) if '"' in line else []
        if more == []:
            return []
        text = "".join([line, *(more or ())]).rstrip("\r\n")
        # A stray quote closes at the next one, rows later: they must not vanish into one cell, or one rejected line.
        if more is None or (not self._whole(text) and self._swallows(more, text)):
            raise unclosed(f"{self._name} has a quote on line {start}", text)
        if self._settings.quote is None and self._could_be_rows([line, *more]):
            raise Unreadable(
                f"{self._name} has a quote on line {start} that closes on line {start + len(more)}, yet each of these "
                "lines could be a row. Set `quote: none` if quote marks are text, such as inches, "
                "or `quote: double` if this is one row.",
                Hint("quote", "none"),
                Hint("quote", "double"),
            )
        return more

    def _swallows(self, more: list[str], text: str) -> bool:
        separator = self._splitter.separator
        return self._splitter.cells(text) is None or any(line.count(separator) >= self._width - 1 for line in more[:-1])

    def _could_be_rows(self, lines: list[str]) -> bool:
        """Whether the lines of one record would be records too, if quote marks were text."""
        rows = [line.rstrip("\r\n").split(self._splitter.separator) for line in lines if line.strip()]
        full = [row for row in rows if len(row) in self._spare]
        if self._width == 1:  # any line could be a row, so only a quote mark after a number is doubted
            return lines[-1].rstrip().removesuffix('"')[-1:].isdigit()
        if len(full) < 2 or 2 * len(full) <= len(rows) or rows[0] is not full[0]:
            return False
        # The cells before the opening quote and after the closing one are sure. Prose has no such values under them.
        opens = next((index for index, cell in enumerate(rows[0]) if cell.lstrip().startswith('"')), 0)
        sure = shapes.of_columns([[*rows[0][:opens], "", *rows[-1][opens + 1 :]]])
        others = [row for row in full[:20] if shapes.fits(row, sure) or not shapes.under(row, sure)]
        return 2 * len(others) > len(full[:20])


def unclosed(where: str, text: str) -> Unreadable:
    advice = "Close it, or set `quote: none` if quote marks are text"
    if '\\"' in text:
        message = f"{where} that is never closed. {advice}, or `escape: backslash` if a backslash escapes them."
        return Unreadable(message, Hint("escape", "backslash"), Hint("quote", "none"))
    return Unreadable(f"{where} that is never closed. {advice}.", Hint("quote", "none"))
