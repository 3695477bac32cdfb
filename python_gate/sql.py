"""The one place where names and values become SQL text."""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NewType

Relation = NewType("Relation", str)  # can follow `from`: a table's name, or a query in brackets
Predicate = NewType("Predicate", str)  # can follow `where`

TRUE = Predicate("true")
FALSE = Predicate("false")


def name(*parts: str, mark: str = '"') -> str:
    """A quoted identifier. Several parts make a qualified one."""
    return ".".join(mark + part.replace(mark, mark * 2) + mark for part in parts)


def names(columns: Iterable[str]) -> str:
    return ", ".join(map(name, columns))


def unquoted(column: str, adapter: str) -> str:
    """The column that a name means without quotes. Only Postgres minds case, and it takes A to Z for a to z."""
    if adapter != "postgres" or not column.isidentifier():
        return column
    return column.encode().lower().decode()


def literal(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool | int):
        return str(value).lower()
    if isinstance(value, float):
        return f"cast('{value!r}' as double)"
    if isinstance(value, dt.datetime):
        return f"timestamptz '{value.isoformat(' ')}'"
    text = "'" + str(value).replace("'", "''") + "'"
    if "\0" in text:
        return "(" + text.replace("\0", "' || chr(0) || '") + ")"
    return text


def any_of(predicates: Iterable[str]) -> Predicate:
    parts = [f"({predicate})" for predicate in predicates]
    return Predicate(f"({' or '.join(parts)})") if parts else FALSE


def all_of(predicates: Iterable[str | None]) -> Predicate:
    """A None among the predicates is left out."""
    parts = [f"({predicate})" for predicate in predicates if predicate and predicate != TRUE]
    return Predicate(f"({' and '.join(parts)})") if parts else TRUE


def subquery(query: str) -> Relation:
    return Relation(f"({query})")


def where(relation: str, predicate: str) -> Relation:
    """The rows of a relation for which a predicate holds."""
    return subquery(f"select * from {relation} where {predicate}")


def union(queries: Iterable[str]) -> Relation:
    return subquery(" union all ".join(queries))


def has_match(values: Iterable[str], rows: str, its_values: Iterable[str]) -> Predicate:
    """Holds where one of the rows has these values."""
    theirs = ", ".join(f"{value} as _dq_k{at}" for at, value in enumerate(its_values))
    equal = " and ".join(f"_dq_k{at} = {value}" for at, value in enumerate(values))
    return Predicate(f"exists (select 1 from (select {theirs} from {rows}) where {equal})")


def key_text(dialect: Dialect, values: Mapping[str, str]) -> str:
    """A key or a group as the history keeps it, from its values by column. Null if there is none, or one is null."""
    if not values:
        return f"cast(null as {dialect.text_type})"
    parts = {column.lower(): f"cast({value} as {dialect.text_type})" for column, value in values.items()}
    is_whole = all_of(f"{part} is not null" for part in parts.values())
    return f"case when {is_whole} then {dialect.json(parts)} end"


@dataclass(frozen=True)
class Dialect(ABC):
    """The SQL that differs between destinations. The engine and the store write the rest in a form that all accept."""

    adapter: str  # as dbt names it
    quote_mark: str
    text_type: str
    time_type: str  # of an instant
    double_type: str
    scans_once: bool  # a pass over the batch costs so much that all row tests must share one
    joins_nulls: bool = True  # a join on `is not distinct from` is as quick as one on `=`
    keeps_given_values: str = ""  # in an `insert`, the words that let it fill an identity column

    def name(self, *parts: str) -> str:
        return name(*parts, mark=self.quote_mark)

    def names(self, columns: Iterable[str]) -> str:
        return ", ".join(map(self.name, columns))

    def is_one_of(self, expression: str, values: Iterable[object]) -> Predicate:
        listed = ", ".join(map(self.literal, values))
        return Predicate(f"{expression} in ({listed})") if listed else FALSE

    def is_text(self, kind: str) -> bool:
        return kind.lower() in (self.text_type, "varchar")

    def try_cast(self, value: str, kind: str) -> str:
        """Null where `cast` would raise."""
        return f"try_cast({value} as {kind})"

    def joined(self, separator: str, texts: Sequence[str]) -> str:
        """The texts that are not null, with a separator between them."""
        return f"concat_ws({self.literal(separator)}, {', '.join(texts)})"

    def hashed(self, values: str) -> str:
        """A small value for which all of these must be computed."""
        return f"hash({values})"

    def together(self, expressions: Sequence[str]) -> str:
        """One value that is never null, and is equal just where all of these are."""
        return f"row({', '.join(expressions)})"

    def retype(self, table: Relation, column: str, kind: str, value: str) -> str:
        """The statement that changes the type of a column. `value` is SQL for each row's new value."""
        return f"alter table {table} alter column {self.name(column)} set data type {kind} using {value}"

    def indexes(self, table: Relation, columns: Sequence[str]) -> list[str]:
        """The statements that make a new table's rows quick to find by these columns, where that needs any."""
        return []

    def in_order(self, rows: Relation) -> str:
        """A query of the rows, in an order that depends on their values alone."""
        return f"select * from {rows} order by all"

    @abstractmethod
    def literal(self, value: object) -> str: ...

    @abstractmethod
    def microseconds(self, instant: str) -> str:
        """An instant as a whole number of microseconds since 1970."""

    @abstractmethod
    def split(self, text: str) -> str:
        """In a select list: one row for each part of a text between commas."""

    @abstractmethod
    def lowest(self, number: str, among: Predicate, count: int) -> str:
        """An aggregate: a rising list of up to `count` of the numbers, which starts with the lowest."""

    @abstractmethod
    def json(self, values: Mapping[str, str]) -> str:
        """The text of a JSON object with these expressions under these keys."""

    @abstractmethod
    def row_identity(self, raw_values: str, columns: Sequence[str]) -> str:
        """From a row's raw values as JSON text, a value that is equal for the same row from any kind of source."""

    @abstractmethod
    def add_columns(self, table: Relation, columns: Mapping[str, str]) -> list[str]:
        """The statements that give a table these columns, with these types."""
