"""CSV and TSV. DuckDB splits the cells, never sniffing; a file that it can't take as it is gets sorted line by line."""

from __future__ import annotations

import glob
import re
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from python_gate import sql
from python_gate.batch import MALFORMED
from python_gate.contract import Contract
from python_gate.inputs import header, lines, progress
from python_gate.inputs.kinds import TEXT
from python_gate.inputs.source import LINE, MAX_LINE, Arrived, Source, Unreadable, limit_columns, slot

_SMALL = 8 * 2**20


class Irregular(Exception):
    """The file has to be read again, line by line."""


class _Layout(NamedTuple):
    splitter: lines.Splitter
    header: list[str]
    above: list[str]  # the lines down to the header's last
    quotes_all: bool  # then "" is how the writer spells an empty cell
    regular: bool  # so far, each line is one row of the right width
    spaced: bool  # a space follows every separator, and is no part of the cell
    trailing: bool  # every row ends with a separator that the header lacks


def read(
    path: Path, name: str, suffix: str, contract: Contract, wanted: set[str], careful: bool, spool: Callable[[], Path]
) -> Source:
    commas = any(column.decimal_mark == "," for column in contract.columns)
    separators = "\t,;|" if suffix == ".tsv" else ";,\t|" if commas else ",;\t|"
    layout = _layout(path, name, wanted, separators)
    limit_columns(len(layout.header), name)
    named = zip(header.names(layout.header), layout.header, strict=True)
    source = Source(
        "",
        [Arrived(label, TEXT, unnamed=not cell.strip()) for label, cell in named],
        None,
        extras=(),
        infers="anything",
        semicolons=layout.splitter.separator == ";",
        small=path.stat().st_size <= _SMALL,
        name=name,
        unit="line",
        above=len(layout.above),
        keeps_empty_rows=len(layout.header) == 1,
    )
    slots = [slot(index) for index in range(len(layout.header))]
    if careful or not layout.regular or len(slots) == 1:
        _sort(path, sorted_ := spool(), name, layout)
        options = f"header=false, new_line='\\n', allow_quoted_nulls={sql.literal(layout.quotes_all)}"
        scan = _scan(sorted_, [LINE, MALFORMED, *slots], layout, options, 3 * MAX_LINE)
        return source._replace(relation=scan, extras=(LINE, MALFORMED))
    if len(layout.above) > 1:  # DuckDB's `skip` has its own idea of a line
        with _text(path) as file, (path := spool()).open("w", encoding="utf-8", newline="") as rest:
            rest.write(layout.splitter.separator.join(slots) + _ending(layout.above[-1]))
            for _ in layout.above:
                file.readline()
            shutil.copyfileobj(file, rest, 2**20)
    # With the usual null text, DuckDB would accept one empty cell too many, and with it a row whose cells have shifted.
    ending = sql.literal(_ending(layout.above[-1]).encode("unicode_escape").decode())
    scan = _scan(path, slots, layout, f"header=true, new_line={ending}, nullstr=chr(10), force_not_null={slots}", 2**21)
    pool = ThreadPoolExecutor(1)
    counted = pool.submit(_count, path, layout)
    pool.shutdown(wait=False)

    def confirm(rows: int) -> None:
        if counted.result() != rows:  # so no line is dropped unseen, and a row's number gives its line's
            raise Irregular

    values = ", ".join(f"nullif({column}, '') as {column}" for column in slots)
    return source._replace(relation=f"(select {values} from {scan})", confirm=confirm)


def _scan(path: Path, columns: list[str], layout: _Layout, options: str, longest: int) -> str:
    types = ", ".join(f"'{column}': '{'bigint' if column == LINE else 'varchar'}'" for column in columns)
    size = path.stat().st_size + 1024  # DuckDB allocates its buffers whatever the size of the file
    return (
        f"read_csv({sql.literal(glob.escape(str(path)))}, auto_detect=false, columns={{{types}}}, {options}, "
        f"delim={sql.literal(layout.splitter.separator)}, quote='\"', escape='\"', comment='', strict_mode=true, "
        f"compression='none', hive_partitioning=false, max_line_size={min(longest, size)}, "
        f"buffer_size={min(max(longest, 2**23), size)})"
    )


def _text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", newline="")


def _lines(file: TextIO) -> Iterator[str]:
    return iter(partial(file.readline, MAX_LINE + 1), "")


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :] or "\n"


def _layout(path: Path, name: str, wanted: set[str], separators: str) -> _Layout:
    head, size = [], 0
    with _text(path) as file:
        for line in islice(_lines(file), header.HEAD):
            head.append(line)
            if len(line) > MAX_LINE:
                raise Unreadable(
                    f"{name} line {len(head)} is over the limit of {MAX_LINE >> 20} MiB. Check its line ends."
                )
            if (size := size + len(line)) > 2**20 and len(head) > 10:
                break
    best = None
    for separator in separators:
        if best and not any(separator in line for line in head):
            continue
        splitter, rows, ends, texts = lines.Splitter(separator), [], [], []
        at = 0
        while at < len(head):
            more = splitter.rest(head[at], iter(head[at + 1 :])) or []
            texts.append("".join([head[at], *more]).rstrip("\r\n"))
            rows.append(splitter.cells(texts[-1]) or [texts[-1]])
            ends.append(at := at + 1 + len(more))
        found = header.find(rows, wanted)
        if found and (best is None or (found[0], -found[1]) > best[0]):  # of two that split evenly, the higher header
            index, cells = found[1], rows[found[1]]
            below = [row for row in rows[index + 1 :] if any(row)]
            trailing = bool(below) and all(len(row) == len(cells) + 1 and not row[-1] for row in below)
            spaced = separator + " " in texts[index] and all(map(splitter.spaced, texts[index:]))
            regular = not spaced and ends[-1] - ends[index] == len(rows) - index - 1 and found[0][2] == 1
            quotes_all = len(cells) == 1 or texts[index].count('"') >= 2 * len(cells)
            best = (
                (found[0], -found[1]),
                _Layout(splitter, cells, head[: ends[index]], quotes_all, regular, spaced, trailing),
                texts[index],
            )
    if best is None:
        raise Unreadable(f"{name} is empty: it has no header. Export it again.")
    if "\0" in best[2]:
        raise Unreadable(f"{name} has NUL bytes in its header. If it is text, set `encoding`, such as utf-16-le.")
    if best[1].splitter.cells(best[2]) is None:
        raise Unreadable(f"{name} has a quote in its header that is never closed. Close it, or double it.")
    return best[1]


def _count(path: Path, layout: _Layout) -> int | None:
    """The lines below the header; None if the file has quotes that DuckDB alone would read differently."""
    sep = re.escape(layout.splitter.separator).encode()
    empty = re.compile(rb'""(?:(?<=[%b\r\n]"")|(?<=[%b\r\n] ""))(?!") *(?:[%b\r\n]|\Z)' % (sep, sep, sep))
    reopened = re.compile(rb'" +"')
    end, count, last = _ending(layout.above[-1])[-1].encode(), 0, b""
    with path.open("rb") as file:
        while block := file.read(2**20):
            count += block.count(end)
            last = last[-64:] + block
            if b'"' in last and (reopened.search(last) or (not layout.quotes_all and empty.search(last))):
                return None
    return count - last[len(last.rstrip(b"\r\n")) :].count(end)


def _sort(path: Path, target: Path, name: str, layout: _Layout) -> None:
    """Writes each record behind two more cells: its line's number and, if it is malformed, its text."""
    sep, width = layout.splitter.separator, len(layout.header)
    named = max(index for index, cell in enumerate(layout.header, 1) if cell.strip())
    spare, blank = range(named, width + 1 + layout.trailing), sep * width
    with _text(path) as file, target.open("w", encoding="utf-8", newline="") as out, progress.counter(name) as show:
        rest = islice(_lines(file), len(layout.above), None)
        for start, texts, sound in lines.numbered(rest, layout.splitter, width, spare, name, len(layout.above)):
            if sound:
                texts = list(map(layout.splitter.unspace, texts)) if layout.spaced else texts
                out.write("".join([f"{number}{sep}{sep}{text}\n" for number, text in enumerate(texts, start)]))
            else:
                quoted = texts[0].replace('"', '""')
                out.write(f'{start}{sep}"{quoted}"{blank}\n')
            show(start)
