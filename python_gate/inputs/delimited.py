"""CSV and TSV. Arrow or DuckDB splits the cells, never sniffing; what they can't take is sorted line by line."""

from __future__ import annotations

import codecs
import glob
import io
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from python_gate import sql
from python_gate.batch import MALFORMED, ROW
from python_gate.contract import Contract, Settings
from python_gate.inputs import attempts, header, lines, progress, shapes, skips
from python_gate.inputs.attempts import Attempt
from python_gate.inputs.kinds import TEXT
from python_gate.inputs.memory import NotInMemory
from python_gate.inputs.source import LINE, MAX_LINE, Arrived, Source, Unreadable, empty_row, limit_columns, slot
from python_gate.inputs.splitter import Splitter, quoted

_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t|]*\s*', re.IGNORECASE)  # Excel's way to name the separator


class Irregular(Exception):
    """The file has to be read again, line by line."""


class _Layout(NamedTuple):
    splitter: Splitter
    header: list[str]
    above: int  # the lines down to the header's last
    skipped: int  # of these, the ones that hold something and are not the header
    ending: str  # of the header's line
    repeats: skips.Repeats
    quotes_all: bool  # then "" is how the writer spells an empty cell
    quotes_header: bool  # then its quote marks are no inches
    regular: bool  # so far, each line is one row of the right width
    spaced: bool  # a space follows every separator, and is no part of the cell
    trailing: bool  # every row ends with a separator that the header lacks


class _Head(NamedTuple):
    """The first lines, as one separator splits them."""

    splitter: Splitter
    top: header.Top
    found: header.Header
    texts: list[str]  # of each row
    starts: list[int]  # the lines above each row, and last, the count of all

    def below(self) -> list[shapes.Row]:
        return self.top.filled_from(self.found.end)

    def evenness(self) -> float:
        """The share of the rows that are as wide as the header."""
        widths = [len(row) for row in [*self.top.rows[self.found.start : self.found.end], *self.below()]]
        return widths.count(len(self.found.cells)) / len(widths)

    def rank(self) -> tuple[int, bool, float, int]:
        """Of two separators that split evenly, the one with the higher header wins."""
        return self.found.matches, len(self.found.cells) > 1, self.evenness(), -self.found.start


def read(path: Path, name: str, suffix: str, contract: Contract, wanted: set[str], attempt: Attempt) -> Source:
    layout = _layout(path, name, suffix, contract, wanted)
    splitter = layout.splitter
    named = zip(header.names(layout.header), layout.header, strict=True)
    source = Source(
        "",
        [Arrived(label, TEXT, unnamed=not cell.strip()) for label, cell in named],
        None,
        extras=(),
        infers="anything",
        semicolons=splitter.separator == ";",
        small=path.stat().st_size <= attempts.SMALL,
        name=name,
        unit="line",
        above=layout.above,
        skipped=layout.skipped,
        keeps_empty_rows=len(layout.header) == 1,
    )
    slots = [slot(index) for index in range(len(layout.header))]
    needs_python = contract.settings.skip_lines is not None or splitter.backslash or splitter.separator == " "
    needs_python = needs_python or layout.spaced or len(slots) == 1
    if attempt.repays_arrow(len(slots)) and not needs_python and splitter.separator.isascii():
        return _in_arrow(source, path, layout, contract.settings, attempt)
    if attempt.careful or needs_python or not layout.regular:
        records = _records(name, layout, contract.settings)
        with _text(path) as file, progress.counter(name) as show:
            runs = records.numbered(islice(_lines(file), layout.above, None), layout.above)
            scan = _sorted(runs, attempt.spool(), layout, show)
        return source._replace(relation=scan, extras=(LINE, MALFORMED), skipped=layout.skipped + records.skipped)
    if layout.above != 1:  # DuckDB's `skip` has its own idea of a line
        with _text(path) as file, (path := attempt.spool()).open("w", encoding="utf-8", newline="") as rest:
            rest.write(splitter.separator.join(["x"] * len(slots)) + layout.ending)
            for _ in range(layout.above):
                file.readline()
            shutil.copyfileobj(file, rest, 2**20)
    # With the usual null text, DuckDB would accept one empty cell too many, and with it a row whose cells have shifted.
    ending = sql.literal(layout.ending.encode("unicode_escape").decode())
    options = f"header=true, new_line={ending}, nullstr=chr(10), force_not_null={slots}"
    scan = _scan(path, slots, splitter, options, 2**21)
    pool = ThreadPoolExecutor(1)
    counted = pool.submit(_count, path, layout)
    pool.shutdown(wait=False)

    def confirm(rows: int) -> None:
        if counted.result() != rows:  # so no line is dropped unseen, and a row's number gives its line's
            raise Irregular

    values = ", ".join(f"nullif({column}, '') as {column}" for column in slots)
    return source._replace(relation=f"(select {values} from {scan})", confirm=confirm)


def _in_arrow(source: Source, path: Path, layout: _Layout, settings: Settings, attempt: Attempt) -> Source:
    from python_gate.inputs import blocks, vectors

    width = len(layout.header)
    records = _records(source.name, layout, settings)

    def sort(block: bytes, above: int) -> tuple[Any, int]:
        """What lies across the block's end, an open quote or a title, needs the whole file."""
        texts = io.StringIO(block.decode(), newline="").readlines()
        try:
            runs = list(records.numbered(iter(texts), above))
        except Unreadable:
            raise NotInMemory from None
        if runs and layout.repeats.is_title(layout.splitter.cells(runs[-1][1][-1].removeprefix("\ufeff")) or []):
            raise NotInMemory
        scan = _sorted(runs, copy := attempt.spool(), layout, lambda line: None)
        table = attempt.con.sql(f"from {scan} where not {empty_row(width, has_malformed=True)}").to_arrow_table()
        copy.unlink()
        return table, len(texts)

    if not attempt.allowance.has(path.stat().st_size):
        raise NotInMemory
    with _text(path) as text:
        start = sum(len(line.encode()) for line in islice(_lines(text), layout.above))
    reader = blocks.Reader(layout.splitter, width, layout.quotes_all, partial(_has_headings, layout=layout))
    with path.open("rb") as file, progress.counter(source.name) as show:
        has_mark = file.read(3) == codecs.BOM_UTF8
        file.seek(start + 3 if has_mark else start)
        table = reader.table(file, layout.above, sort, attempt.allowance, show)
    return source._replace(
        arrow=table,
        rows=len(table),
        extras=tuple(name for name in (ROW, LINE, MALFORMED) if name in table.column_names),
        small=len(table) <= vectors.CHUNK,
        skipped=layout.skipped + records.skipped,
        keeps_empty_rows=True,  # they are gone already
    )


def _scan(path: Path, columns: list[str], splitter: Splitter, options: str, longest: int) -> str:
    types = ", ".join(f"'{column}': '{'bigint' if column == LINE else 'varchar'}'" for column in columns)
    size = path.stat().st_size + 1024  # DuckDB allocates its buffers whatever the size of the file
    quote = sql.literal('"' if splitter.quotes else "")
    return (
        f"read_csv({sql.literal(glob.escape(str(path)))}, auto_detect=false, columns={{{types}}}, {options}, "
        f"delim={sql.literal(splitter.separator)}, quote={quote}, escape={quote}, comment='', strict_mode=true, "
        f"compression='none', hive_partitioning=false, max_line_size={min(longest, size)}, "
        f"buffer_size={min(max(longest, 2**23), size)})"
    )


def _text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", newline="")


def _lines(file: TextIO) -> Iterator[str]:
    return iter(partial(file.readline, MAX_LINE + 1), "")


def _first_lines(path: Path, name: str) -> list[str]:
    first = []
    size = 0
    with _text(path) as file:
        for line in islice(_lines(file), header.HEAD):
            first.append(line)
            if len(line) > MAX_LINE:
                raise Unreadable(
                    f"{name} line {len(first)} is over the limit of {MAX_LINE >> 20} MiB. Check its line ends."
                )
            if (size := size + len(line)) > 2**20 and len(first) > 10:
                break
    return first


def _separators(first: list[str], suffix: str, contract: Contract) -> list[str]:
    """Those worth trying, the likeliest first."""
    if contract.settings.separator:
        return [contract.settings.separator]
    if first and (named := _SEP_LINE.fullmatch(first[0])):
        return [named[1]]
    commas = any(column.decimal_mark == "," for column in contract.columns)
    usual = ";,\t|" if commas else ",;\t|"
    if suffix == ".tsv":
        usual = "\t,;|"
    return [usual[0], *(each for each in usual[1:] if any(each in line for line in first))]


def _head(first: list[str], separator: str, contract: Contract, wanted: set[str]) -> _Head | None:
    settings = contract.settings
    splitter = Splitter(separator, settings.quote != "none", settings.escape == "backslash")
    rows: list[list[str]] = []
    texts = []
    starts = [0]
    while (at := starts[-1]) < len(first):
        is_skipped = skips.is_listed(settings.skip_lines, first[at], separator)
        is_skipped = is_skipped or (at == 0 and bool(_SEP_LINE.fullmatch(first[0])))
        may_go_on = not is_skipped and '"' in first[at]
        more = (splitter.rest(first[at], iter(first[at + 1 :])) or []) if may_go_on else []
        text = "".join([first[at], *more]).rstrip("\r\n")
        is_skipped = is_skipped or skips.is_listed(settings.skip_lines, text, separator)
        rows.append([] if is_skipped else splitter.cells(text) or [text])
        texts.append(text)
        starts.append(at + 1 + len(more))
    top = header.Top(rows, contract, wanted)
    found = top.find()
    return _Head(splitter, top, found, texts, starts) if found else None


def _layout(path: Path, name: str, suffix: str, contract: Contract, wanted: set[str]) -> _Layout:
    first = _first_lines(path, name)
    tried = (_head(first, separator, contract, wanted) for separator in _separators(first, suffix, contract))
    head = max(filter(None, tried), key=_Head.rank, default=None)
    if head is None:
        raise Unreadable(f"{name} is empty: it has no header. Export it again.")
    splitter, top, found, texts, starts = head
    cells = found.cells
    line = texts[found.start]
    limit_columns(len(cells), name)
    if "\0" in line:
        raise Unreadable(f"{name} has NUL bytes in its header. If it is text, set `encoding`, such as utf-16-le.")
    if found.end > found.start and splitter.cells(line) is None:
        raise lines.unclosed(f"{name} has a quote in its header", line)
    top.check(found, name, [f"line {start + 1}" for start in starts])
    below = head.below()
    shown = [text for text, row in zip(texts[found.start :], top.rows[found.start :], strict=True) if row]
    spaced = splitter.separator != " " and splitter.separator + " " in shown[0] and all(map(splitter.spaced, shown))
    is_line_a_row = starts[-1] - starts[found.end] == len(texts) - found.end
    titles = first[: starts[found.start]]
    last = first[max(starts[found.end] - 1, 0)]
    return _Layout(
        splitter,
        cells,
        above=starts[found.end],
        skipped=sum(1 for title in titles if title.strip(splitter.separator + ' \t\r\n"')),
        ending=last[len(last.rstrip("\r\n")) :] or "\n",
        repeats=skips.Repeats(top.rows, found),
        quotes_all=splitter.quotes and (len(cells) == 1 or line.count('"') >= 2 * len(cells)),
        quotes_header=found.end > found.start and line.startswith('"'),
        regular=is_line_a_row and head.evenness() == 1,
        spaced=spaced,
        trailing=bool(below) and all(len(row) == len(cells) + 1 and not row[-1] for row in below),
    )


def _count(path: Path, layout: _Layout) -> int | None:
    """The lines below the header; None if one is no record, or has quotes that DuckDB alone would read differently."""
    sep = re.escape(layout.splitter.separator).encode()
    empty = re.compile(rb'""(?:(?<=[%b\r\n]"")|(?<=[%b\r\n] ""))(?!") *(?:[%b\r\n]|\Z)' % (sep, sep, sep))
    reopened = re.compile(rb'" +"')
    end = layout.ending[-1].encode()
    count = 0
    last = b""
    with path.open("rb") as file:
        while block := file.read(2**20):
            count += block.count(end)
            if last:
                last = last[max(last.rstrip(b"\r\n").rfind(end), 0) :][-(2**20) :] + block  # from the start of a line
            else:
                last = block[block.find(end) :]  # without the header
            has_quotes = layout.splitter.quotes and b'"' in last
            if has_quotes and (reopened.search(last) or (not layout.quotes_all and empty.search(last))):
                return None
            if _has_headings(last, layout):
                return None
    return count - last[len(last.rstrip(b"\r\n")) :].count(end)


def _has_headings(block: bytes, layout: _Layout) -> bool:
    suspects = layout.repeats.suspects(block, layout.splitter.separator, layout.ending[-1].encode())
    return any(_is_no_record(part, layout) for line in suspects for part in re.split("[\r\n]", line))


def _is_no_record(line: str, layout: _Layout) -> bool:
    cells = layout.splitter.cells(line.strip("\ufeff\r\n")) or [line]
    return layout.repeats.is_repeat(cells) or layout.repeats.is_other_header(cells)


def _written_with(splitter: Splitter) -> Splitter:
    """How the sorted copy of a file is written."""
    return splitter if splitter.is_standard else Splitter(",")


def _records(name: str, layout: _Layout, settings: Settings) -> lines.Records:
    width = len(layout.header)
    spare = range(shapes.width(layout.header), width + 1 + layout.trailing)
    if layout.quotes_header and settings.quote is None:
        settings = settings._replace(quote="double")
    return lines.Records(name, layout.splitter, width, spare, layout.repeats, settings)


def _sorted(runs: Iterable[lines.Run], target: Path, layout: _Layout, show: Callable[[int], object]) -> str:
    """Writes each record behind two more cells, LINE and MALFORMED, and gives SQL that scans that copy."""
    splitter = layout.splitter
    width = len(layout.header)
    sep = _written_with(splitter).separator
    with target.open("w", encoding="utf-8", newline="") as out:
        for start, texts, sound in runs:
            if sound:
                texts = list(map(splitter.unspace, texts)) if layout.spaced else texts
                texts = texts if splitter.is_standard else list(map(splitter.standard, texts))
                out.write("".join([f"{number}{sep}{sep}{text}\n" for number, text in enumerate(texts, start)]))
            else:
                out.write(f"{start}{sep}{quoted(texts[0])}{sep * width}\n")
            show(start)
    options = f"header=false, new_line='\\n', allow_quoted_nulls={sql.literal(layout.quotes_all)}"
    return _scan(target, [LINE, MALFORMED, *map(slot, range(width))], _written_with(splitter), options, 3 * MAX_LINE)
