"""Large CSV files, split by Arrow a block at a time. A doubtful block is sorted line by line."""

from __future__ import annotations

import codecs
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from python_gate.batch import ROW
from python_gate.inputs import vectors
from python_gate.inputs.memory import Allowance, NotInMemory
from python_gate.inputs.source import LINE, slot
from python_gate.inputs.splitter import Splitter

BLOCK = 4 * 2**20
_LONGEST = 2**20  # bytes of a line at a block's end
_LINES_IN_A_CELL = 200  # at a block's end
_MAY_START_A_SPACE = list(b"\0\t \xc2\xe1\xe2\xe3")  # in UTF-8

# Given a block and the number of lines above it: its rows with their LINE, and how many lines it has.
Sort = Callable[[bytes, int], tuple[Any, int]]


class Reader:
    def __init__(self, splitter: Splitter, width: int, quotes_all: bool, has_headings: Callable[[bytes], bool]) -> None:
        """`has_headings` says whether some line of a block is a header or a title."""
        self._splitter = splitter
        self._has_headings = has_headings
        self._names = [slot(index) for index in range(width)]
        self._converting = csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(self._names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=quotes_all,
        )

    def table(self, file: BinaryIO, above: int, sort: Sort, allowance: Allowance, show: Callable[[int], object]) -> Any:
        """The rest of the file, which has so many lines `above` it. It has LINE only if some block was sorted."""
        tables = []
        starts = []
        for block, table in self._split_ahead(self._blocks(file)):
            starts.append(above + 1)
            table, lines = sort(block, above) if table is None else (table, len(table))
            if not allowance.takes(table):
                raise NotInMemory
            tables.append(table)
            above += lines
            show(above)
        if not tables:
            raise NotInMemory
        if any(LINE in table.column_names for table in tables):
            tables = list(map(_with_lines, tables, starts))
        whole = pa.concat_tables(tables, promote_options="default")
        return whole.append_column(ROW, vectors.counting(len(whole)))

    def _blocks(self, file: BinaryIO) -> Iterator[bytes]:
        """Each ends with a line and, as far as a count of quote marks can tell, outside any cell."""
        while block := _whole_lines(file):
            ends: list[bytes] = []
            if self._splitter.quotes and b'"' in block:
                quotes = block.count(b'"')
                while quotes % 2 and len(ends) < _LINES_IN_A_CELL and sum(map(len, ends)) < _LONGEST:
                    ends.append(_rest_of_line(file))
                    quotes += ends[-1].count(b'"')
            yield b"".join([block, *ends])

    def _split_ahead(self, blocks: Iterator[bytes]) -> Iterator[tuple[bytes, Any]]:
        first = next(blocks, None)
        if first is None:
            return
        yield first, self._split(first)  # most of many files have one block, and need no threads
        threads = min(os.cpu_count() or 1, 8)
        waiting: deque[tuple[bytes, Future[Any]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for block in blocks:
                waiting.append((block, pool.submit(self._split, block)))
                if len(waiting) > threads:
                    oldest, table = waiting.popleft()
                    yield oldest, table.result()
            for block, table in waiting:
                yield block, table.result()

    def _split(self, block: bytes) -> Any:
        """A row for each line; None unless each line is plainly a record."""
        if not block.isascii():
            block.decode()  # raises unless it is UTF-8
        has_quotes = self._splitter.quotes and b'"' in block
        if block.startswith(codecs.BOM_UTF8) or self._has_headings(block):  # Arrow would drop the mark
            return None
        if has_quotes and not vectors.is_match(block, _plainly_quoted(self._splitter.separator)):
            return None
        reading = csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=self._names)
        quote = '"' if has_quotes else False
        parsing = csv.ParseOptions(delimiter=self._splitter.separator, quote_char=quote, ignore_empty_lines=False)
        try:
            table = csv.read_csv(pa.py_buffer(block), reading, parsing, self._converting)
        except pa.ArrowInvalid:  # a line has too many cells, or too few
            return None
        return None if _may_have_empty_row(table) else table


def _whole_lines(file: BinaryIO) -> bytes:
    """Its end is found first, so that the block is read in one piece, and needs no copy."""
    start = file.tell()
    file.seek(start + BLOCK)
    size = BLOCK + len(_rest_of_line(file))
    file.seek(start)
    return file.read(size)


def _rest_of_line(file: BinaryIO) -> bytes:
    rest = file.readline(_LONGEST)
    if len(rest) == _LONGEST:
        raise NotInMemory
    return rest


def _plainly_quoted(separator: str) -> str:
    """A pattern for lines in which a quote opens at a cell's first byte, and closes at its last."""
    ends = rf"\x{ord(separator):02x}\r\n"
    quoted = r'"(?:[^"\r\n]|"")*"'
    bare = rf'[^ "{ends}][^{ends}]*| [^"{ends}][^{ends}]*| ?'
    return f"(?:(?:{quoted}|{bare})[{ends}])*(?:{quoted}|{bare})"


def _may_have_empty_row(table: Any) -> bool:
    """Most tables have a column in which no value is null or starts with a space, and that settles it."""
    is_empty = None
    for column in table.columns:
        if not column.null_count and not vectors.first_bytes(column)[_MAY_START_A_SPACE].any():
            return False
        is_blank = pc.match_substring_regex(column, r"\A[\t\p{Z}]*\z").fill_null(True)
        is_empty = is_blank if is_empty is None else pc.and_(is_empty, is_blank)
        if not pc.any(is_empty).as_py():
            return False
    return True


def _with_lines(table: Any, start: int) -> Any:
    if LINE in table.column_names:
        return table
    return table.append_column(LINE, vectors.counting(len(table), start))
