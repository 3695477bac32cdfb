"""Rows as they arrived, before any typing: what each reader returns."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from python_gate import sql
from python_gate.batch import MALFORMED, PLACE_BY_NUMBER, ROW, Fault, Hint
from python_gate.inputs.kinds import Type

MAX_COLUMNS = 5_000
MAX_LINE = 16 * 2**20
MAX_DEPTH = 200
MAX_MEMBERS = 1_000  # files in one zip
MAX_UNPACKED = 2 * 2**30  # bytes from one zip
MAX_CELLS = 10_000_000  # records times keys: so many are converted at once, and may be as sparse as they like
MAX_SPARSENESS = 200  # cells for each one that a record gives, beyond MAX_CELLS

FILE = "_dq_file"  # which of several files a row came from, from 1
LINE = "_dq_line"  # its place in that file
KEYS = "_dq_keys"  # the keys that a record came with: see `presence`


class Unreadable(Exception):
    """The data can't be read at all. It never leaves this folder: it becomes the batch's `format` fault."""

    def __init__(self, message: str, *hints: Hint, without_names: str = "") -> None:
        """A message that quotes a key or a heading must also be given `without_names`."""
        super().__init__(message)
        self.hints = hints
        self.without_names = without_names

    @classmethod
    def in_column(cls, name: str, problem: str) -> Unreadable:
        return cls(f"Column {name!r} {problem}", without_names=f"A column {problem}")

    @property
    def fault(self) -> Fault:
        return Fault(
            "format", "data that can be read whole", str(self), hints=self.hints, without_names=self.without_names
        )


class Arrived(NamedTuple):
    """A column. With `cells`, it holds values of several types, each as JSON."""

    name: str
    type: Type
    cells: bool = False
    own: Type | None = None  # its type when none is declared or stored, if not `type`
    heading: str | None = None  # as in `Field`
    unnamed: bool = False  # the header's cell was empty: the column is dropped if its values are too


class Source(NamedTuple):
    """`relation` holds the columns under the names that `slot` gives, and those of `extras`."""

    relation: str
    columns: Sequence[Arrived]
    rows: int | None  # None: the relation parses a file, and is worth reading only once
    extras: tuple[str, ...] = (ROW,)
    arrow: Any = None  # the rows as a pyarrow table, in place of `relation`
    infers: str = "nothing"  # what undeclared text may turn out to be: "nothing", "times" or "anything"
    typed_cells: bool = False  # each value has a type of its own, as in JSON
    semicolons: bool = False
    small: bool = True  # planning a query costs more than running it
    name: str = ""  # of the file
    unit: str = "row"  # what LINE, or else ROW, counts
    above: int = 0  # lines above the first row
    skipped: int = 0  # lines that hold something and are no records: titles, a header that comes again, `skip_lines`
    keeps_empty_rows: bool = True
    confirm: Callable[[int], None] = lambda rows: None  # raises if so many rows were not all there is
    parts: Sequence[Source] = ()


def slot(index: int) -> str:
    return f"_dq_raw_{index}"


def empty_row(width: int, has_malformed: bool) -> str:
    """SQL for a row of a text file with nothing in it."""
    blanks = [f"coalesce(trim(cast({slot(index)} as varchar)), '') = ''" for index in range(width)]
    if has_malformed:
        blanks.append(f"{MALFORMED} is null")
    return "case " + " ".join(f"when not ({blank}) then false" for blank in blanks) + " else true end"


def fold(name: str) -> str:
    """A column's name as it is matched."""
    return name.strip().lower()


def loose(name: str) -> str:
    """A name without case, white space, `_` and `-`, so that `Order ID` is `order_id`."""
    return "".join(name.lower().replace("_", "").replace("-", "").split())


def all_loose(names: Sequence[str]) -> list[str]:
    """As `loose` for each, but in one go."""
    found = loose("\0".join(names)).split("\0")
    return found if len(found) == len(names) else list(map(loose, names))


def is_pandas_index(name: str) -> bool:
    """Whether this is the column in which Arrow and Parquet keep a frame's unnamed index."""
    return name.startswith("__index_level_") and name.endswith("__")


def counted_index(metadata: bytes | None, names: Sequence[str], rows: int) -> tuple[str, range] | None:
    """A frame's named index of evenly spaced numbers, which Arrow and Parquet keep only in pandas' metadata."""
    with suppress(ValueError, TypeError, LookupError):
        [index] = json.loads(metadata or b"")["index_columns"]
        values = range(index["start"], index["stop"], index["step"])
        if index["name"] is not None and len(values) == rows and fold(str(index["name"])) not in map(fold, names):
            return str(index["name"]), values
    return None


def limit_columns(count: int, what: str) -> None:
    if count > MAX_COLUMNS:
        raise Unreadable(f"{what} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Send fewer, or nest them.")


def place(source: Source, counts: Sequence[int]) -> str:
    """SQL for where a row came from, given the number of rows of each file."""
    if not (source.name or source.parts):
        return PLACE_BY_NUMBER
    labels = []
    shifts = []
    before = 0
    for part, rows in zip(source.parts or [source], counts, strict=True):
        labels.append(sql.literal(f"{part.name} {part.unit} "))
        shifts.append(str(part.above - before))
        before += rows
    label, shift = (f"[{', '.join(items)}][{FILE}]" if source.parts else items[0] for items in (labels, shifts))
    number = f"{ROW} + {shift}"
    return f"({label} || " + (f"coalesce({LINE}, {number}))" if LINE in source.extras else f"({number}))")
