"""A test's SQL, parsed once. `macros/rules/failures.sql` explains the fields of the rules that a macro returns."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from python_gate.sql import Predicate, Relation

# A macro writes these names where the tested rows and the time of the call belong.
MODEL = Relation("_dq_model")
CLOCK = "_dq_clock"
ROWS = "_dq_rows"  # in a trace: the numbers of the batch's rows that a row of the query came from, joined by commas


class Placeholder(NamedTuple):
    """A place in a test's SQL that names the tested rows, the clock or a table."""

    name: str  # MODEL, CLOCK, or a relation as dbt names it
    alias: str = ""  # what a query that stands in for the table must be called, if the SQL gives it no alias
    is_qualifier: bool = False  # it stands before a column's name, where the alias is all that is needed


class Template(NamedTuple):
    """SQL that is cut at its placeholders, so that text in a string or a comment is never taken for one."""

    parts: tuple[str | Placeholder, ...]

    @property
    def placeholders(self) -> frozenset[str]:
        return frozenset(part.name for part in self.parts if isinstance(part, Placeholder))

    def bind(self, values: Mapping[Relation, Relation], clock: str = CLOCK) -> str:
        """The SQL with what stands in for each table. A table that has no stand-in is read as it is stored."""
        texts = []
        for part in self.parts:
            if isinstance(part, str):
                texts.append(part)
            elif part.name == CLOCK:
                texts.append(clock)
            elif stand_in := values.get(Relation(part.name)):
                texts.append(part.alias if part.is_qualifier else f"{stand_in} {part.alias}")
            else:
                texts.append(part.name)
        return "".join(texts)

    def inline(self, queries: Mapping[str, Template]) -> Template:
        """With a query in the place of each of these tables."""
        parts: list[str | Placeholder] = []
        for part in self.parts:
            if isinstance(part, str) or part.name not in queries:
                parts.append(part)
            elif part.is_qualifier:
                parts.append(part.alias)
            else:
                parts += ["(", *queries[part.name].parts, f"\n) {part.alias}"]
        return Template(tuple(parts))

    def renamed(self, old: str, new: str) -> Template:
        """With one table's placeholders standing for another."""
        parts = (part if isinstance(part, str) or part.name != old else part._replace(name=new) for part in self.parts)
        return Template(tuple(parts))


class Reads(NamedTuple):
    """What a test's SQL reads. Names are in lower case."""

    columns: tuple[str, ...] = ()  # the names that may be columns of the tested table, in order
    other_columns: tuple[str, ...] = ()  # the names in a query of parents, and in the test's thresholds
    row_names: frozenset[str] = frozenset()  # those that name a table too, and so may mean its whole row
    tables: frozenset[str] = frozenset()  # the relations of its placeholders
    has_window: bool = False
    has_subquery: bool = False
    any_column: bool = False  # it takes columns by a star, a pattern or a position
    other_tables: bool = False  # it names a table or a file besides the tested rows
    today: bool = False  # it asks the database for the date or the time, which no `as_of` moves

    def among(self, columns: Collection[str]) -> tuple[str, ...]:
        """Those of the tested table's columns that it may read."""
        if self.any_column or any(name not in columns for name in self.row_names):
            return tuple(columns)
        return tuple(name for name in self.columns if name in columns)


# What SQL reads if it can't be parsed.
ANYTHING = Reads(has_window=True, has_subquery=True, any_column=True, other_tables=True, today=True)


class RowRule(NamedTuple):
    """A row is bad where a predicate holds."""

    expects: str
    fails: Template
    reads: Reads = ANYTHING
    where: Template | None = None
    per: tuple[str, ...] = ()
    select: str = "*"
    counts_when: Predicate | None = None


class UniqueRule(NamedTuple):
    """A row is bad if another row has its key, or where `fails` holds."""

    expects: str
    key: tuple[str, ...]
    reads: Reads = ANYTHING
    where: Template | None = None
    key_columns: frozenset[str] = frozenset()  # the parts of the key that are bare columns, in lower case
    among: Template | None = None
    fails: Template | None = None
    per: tuple[str, ...] = ()
    select: str = "*"


class ReferenceRule(NamedTuple):
    """A row is bad if no parent has its value."""

    expects: str
    child: str
    parent: str
    parents: Template
    among: Template
    reads: Reads = ANYTHING
    where: Template | None = None
    per: tuple[str, ...] = ()
    select: str = "*"


class MeasureRule(NamedTuple):
    """A query of all the rows together, which returns one row for each failure."""

    expects: str
    query: Template
    reads: Reads = ANYTHING
    where: Template | None = None
    rows: str | None = None
    found: str | None = None
    whole_table: bool = False
    freshness: bool = False


class QueryRule(NamedTuple):
    """Any test, as dbt compiled it: a query of the table as it will be, which returns one row for each failure."""

    expects: str
    query: Template
    reads: Reads = ANYTHING
    trace: Template | None = None  # the query again, over rows that have the column ROWS, which it passes on
    row_by_row: bool = False  # a row fails by itself, so the batch is all that it needs
    found: str | None = None  # as in a MeasureRule

    @property
    def where(self) -> None:
        """It is in the query."""

    @property
    def per(self) -> tuple[str, ...]:
        return ()


BlamingRule = RowRule | UniqueRule | ReferenceRule  # the rules whose SQL names bad rows
Rule = BlamingRule | MeasureRule | QueryRule


def inlined(rule: Rule, queries: Mapping[str, Template]) -> Rule:
    """The rule with a query in the place of each of these tables."""
    templates = {name: value.inline(queries) for name, value in rule._asdict().items() if isinstance(value, Template)}
    tables = frozenset(name for each in templates.values() for name in each.placeholders) - {MODEL, CLOCK}
    fields: dict[str, Any] = {**templates, "reads": rule.reads._replace(tables=tables)}
    return rule._replace(**fields)
