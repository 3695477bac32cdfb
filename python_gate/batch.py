"""An extract, read and typed: what a destination hands to `engine` and `store`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from python_gate import sql
from python_gate.sql import Relation

# Columns of `Batch.relation` beside the data. Names that start with `_dq_` are the gate's.
ROW = "_dq_row"  # bigint, unique, rising in the order of arrival
MALFORMED = "_dq_malformed"  # the text of a line that could not be split into columns, else null
# Only in a replay.
REJECT_ID = "_dq_reject_id"
BATCH_NUMBER = "_dq_batch_number"  # of the batch that the row first came in

# Columns that landed rows gain.
BATCH_ID = "_batch_id"
LOADED_AT = "_loaded_at"

PLACE_BY_NUMBER = f"'row ' || {ROW}"


class Field(NamedTuple):
    """A column that arrived."""

    name: str  # as the contract spells it, else the table, else the batch; the typed value's column
    type: str  # of the typed value, as the destination names it
    raw: str  # the column that holds the value as it arrived; `name` itself when nothing was converted
    raw_type: str
    misfit: str | None = None  # a boolean column, never null: the raw value doesn't fit, and the typed one is null
    expects: str = ""  # what fits, in words: "a decimal(9,2)", "a date written as %d/%m/%Y"
    lands: bool = True  # false under `extra_columns: ignore`
    reading: str = ""  # its settings, if they can tell apart values that look the same: a zone, a decimal comma
    # Its name as it arrived, if that is another. Empty if it was taken out of a nested value.
    heading: str | None = None
    absent: str | None = None  # SQL, if only some rows came with this column: true for the others

    @property
    def arrived_as(self) -> str:
        """The name by which a batch is recognised, whatever the contract calls the column."""
        return (self.heading or self.name).lower()


class Hint(NamedTuple):
    """A setting of the table, with a value that would get a refused file past that refusal."""

    setting: str  # a field of `Settings`
    value: int | str | tuple[str, ...]  # as that field holds it


class Fault(NamedTuple):
    """Something wrong with the batch as a whole."""

    test: str  # "format", "schema" or "type"
    expected: str
    found: str  # names the cause and the next step, and holds no value of the data
    columns: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()  # values with their places; none of a sensitive column
    blocks: bool = True
    hints: tuple[Hint, ...] = ()  # alternatives, the likeliest first
    is_lack: bool = False  # its columns are missing
    without_names: str = ""  # `found` for a source with a sensitive column, if it has names that are not in `columns`


def refused_by_table(breaks_constraint: bool, examples: tuple[str, ...] = ()) -> Fault:
    advice = "it must be a table with these columns"
    if breaks_constraint:
        advice = "add its constraint to the contract as a test, or merge if another table refers to its rows"
    return Fault("schema", "rows that the stored table takes", f"the table refused them; {advice}", examples=examples)


class Spelling(NamedTuple):
    """Digests of how one column writes its values. Two compare only if they have the same `reading`."""

    reading: str = "text"
    values: str = "0"  # of the texts that stand for a number, a time or a boolean; under a setting, of the typed values
    nulls: str = "0"  # of the texts that stand for a null


class Fingerprint(NamedTuple):
    """What recognises a batch: the same for the same values, in any order and from any kind of source.

    `digest` takes 9.50 for 9.5. In a column that lands as text those differ, so such a column has a Spelling too.
    """

    method: str  # two fingerprints compare only if the same method made them
    digest: str
    texts: Mapping[str, Spelling | None] = {}  # by lower-case name, for every column

    def __str__(self) -> str:
        return f"{self.method}-{self.digest}" if self.method else self.digest

    def matches(self, other: Fingerprint) -> bool:
        is_same = (self.method, self.digest) == (other.method, other.digest)
        return is_same and all(mine.values == theirs.values for mine, theirs in self._comparable(other))

    def spells_nulls_like(self, other: Fingerprint) -> bool:
        return all(mine.nulls == theirs.nulls for mine, theirs in self._comparable(other))

    def _comparable(self, other: Fingerprint) -> Iterator[tuple[Spelling, Spelling]]:
        for column in {*self.texts, *other.texts}:
            mine = self.texts.get(column, Spelling())
            theirs = other.texts.get(column, Spelling())
            if mine and theirs and mine.reading == theirs.reading:
                yield mine, theirs


class File(NamedTuple):
    """What recognises a file, however it is read. The digest is taken only when it is needed."""

    name: str
    size: int
    digest: Callable[[], str]


class Batch(NamedTuple):
    relation: Relation | None  # can be scanned many times; None when nothing could be read
    rows: int = 0  # malformed lines included
    fields: tuple[Field, ...] = ()
    faults: tuple[Fault, ...] = ()
    malformed: int = 0  # with any, `relation` has the column MALFORMED, and their values are null
    spellings: Mapping[str, str] = {}  # by column: how its text was read, for the history
    place: str = PLACE_BY_NUMBER  # SQL over `relation`: where a row came from, such as "orders.csv line 12"
    changed: Callable[[], str | None] = lambda: None  # names a file that was rewritten since it was first read
    arrow: Any = None  # the pyarrow table that `relation` scans, column for column, if it is one
    has_keys: bool = False  # its rows are records, each of which may lack a key
    skipped: int = 0  # lines of its files that are no records, and not among `rows`
    files: tuple[File, ...] = ()  # if it came in regular files
    fingerprint: Fingerprint | None = None  # taken ahead for a load, and only if need be for a check

    def raw_values(self, dialect: sql.Dialect) -> str:
        """SQL over `relation`: a row's values as they arrived, as the quarantine keeps them."""
        if not any(field.absent for field in self.fields):
            return dialect.json({field.name: dialect.name(field.raw) for field in self.fields})
        members = []  # a key that a record lacked stays out, or its replay would erase the stored value
        for field in self.fields:
            alone = dialect.json({field.name: dialect.name(field.raw)})
            members.append(f"case when not {field.absent or 'false'} then substr({alone}, 2, length({alone}) - 2) end")
        return f"concat('{{', {dialect.joined(',', members)}, '}}')"


def reserved_name(batch: Batch, names: Sequence[str], warehouse: str) -> Batch | None:
    """The batch as unreadable, if a column has a name that the warehouse keeps for itself."""
    taken = [field.name for field in batch.fields if field.name.lower() in names]
    if not taken:
        return None
    found = f"{warehouse} has a column {taken[0]} of its own in every table. Declare another name `from` that heading."
    return Batch(None, batch.rows, faults=(Fault("schema", "names that are free", found, tuple(taken)),))


def only(rows: Relation, numbers: Relation) -> Relation:
    """The rows that have one of these numbers. Both relations have the column ROW."""
    return sql.where(rows, f"{ROW} in (select {ROW} from {numbers})")


def without(rows: Relation, *numbers: Relation | None) -> Relation:
    """The rows that have none of these numbers."""
    conditions = [f"{ROW} not in (select {ROW} from {each})" for each in numbers if each]
    return sql.where(rows, sql.all_of(conditions)) if conditions else rows


def either(*numbers: Relation | None) -> Relation | None:
    """The row numbers that are in any of these relations, perhaps more than once."""
    given = [each for each in numbers if each]
    if len(given) < 2:
        return given[0] if given else None
    return sql.union(f"select {ROW} from {each}" for each in given)
