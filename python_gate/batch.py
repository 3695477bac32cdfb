"""An extract, read and typed: what `inputs` hands to `engine` and `store`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# Columns of `Batch.relation` beside the data. Names that start with `_dq_` are the gate's.
ROW = "_dq_row"  # bigint, unique, rising in the order of arrival
MALFORMED = "_dq_malformed"  # the text of a line that could not be split into columns, else null

# Columns that landed rows gain.
BATCH_ID = "_batch_id"
LOADED_AT = "_loaded_at"


@dataclass(frozen=True)
class Field:
    """A column that arrived."""

    name: str  # as the contract spells it, else the table, else the batch; the typed value's column
    type: str  # the DuckDB type of the typed value
    raw: str  # the column that holds the value as it arrived; `name` itself when nothing was converted
    misfit: str | None = None  # a boolean column, never null: the raw value doesn't fit, and the typed one is null
    expects: str = ""  # what fits, in words: "a decimal(9,2)", "a date written as %d/%m/%Y"
    lands: bool = True  # false under `extra_columns: ignore`


@dataclass(frozen=True)
class Fault:
    """Something wrong with the batch as a whole."""

    test: str  # "format", "schema" or "type"
    expected: str
    found: str  # names the cause and the next step, and holds no value of the data
    columns: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()  # values with their places; none of a sensitive column
    blocks: bool = True


@dataclass(frozen=True)
class Batch:
    relation: str | None  # a table or view that can be scanned many times; None when nothing could be read
    rows: int = 0  # malformed lines included
    fields: tuple[Field, ...] = ()
    faults: tuple[Fault, ...] = ()
    malformed: int = 0  # with any, `relation` has the column MALFORMED, and their values are null
    spellings: dict[str, str] = field(default_factory=dict)  # by column: how its text was read, for the history
    place: str = f"'row ' || {ROW}"  # SQL over `relation`: where a row came from, such as "orders.csv line 12"
    changed: Callable[[], str | None] = lambda: None  # names a file that was rewritten since it was first read
    arrow: Any = None  # the pyarrow table that `relation` scans, column for column, if it is one
