"""How a batch lines up with its table: the columns, the key, and the way in which it would land."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from python_gate import sql
from python_gate.batch import BATCH_ID, BATCH_NUMBER, LOADED_AT, Batch, Field
from python_gate.contract import Contract, LoadMode
from python_gate.database import Db
from python_gate.job import Call, Definition, Job, TableState
from python_gate.sql import Dialect, Predicate, Relation


class TableColumn(NamedTuple):
    name: str
    type: str


@dataclass(frozen=True)
class Loading:
    """One batch on its way into one table. Mappings of columns go by the lower-case name."""

    db: Db
    call: Call
    job: Job
    batch: Batch
    state: TableState
    tables: Mapping[Relation, Relation] = field(default_factory=dict)  # other tables of this call, as they will be
    has_company: bool = False  # the call has other jobs
    shrinking: frozenset[Relation] = frozenset()  # those of `tables` that may lose rows

    @property
    def contract(self) -> Contract:
        return self.job.contract

    @property
    def dialect(self) -> Dialect:
        return self.db.dialect

    @property
    def definition(self) -> Definition:
        return self.state.shape.definition

    @cached_property
    def fields(self) -> dict[str, Field]:
        return {each.name.lower(): each for each in self.batch.fields}

    @cached_property
    def misfits(self) -> list[str]:
        """The flags of values that don't fit, in the columns that land."""
        return [each.misfit for each in self.batch.fields if each.misfit and each.lands]

    @cached_property
    def stored_types(self) -> dict[str, str]:
        """Empty if there is no table yet."""
        return {name.lower(): kind for name, kind in self.state.shape.columns.items()}

    @cached_property
    def stored(self) -> Relation:
        """The table, in the types that it will have."""
        shape = self.state.shape
        relation = self.state.rows or self.contract.relation
        if not shape.retyped:
            return relation
        items = []
        for column, kind in shape.columns.items():
            name = self.dialect.name(column)
            items.append(f"cast({name} as {kind}) as {name}" if column in shape.retyped else name)
        return sql.subquery(f"select {', '.join(items)} from {relation}")

    @cached_property
    def key(self) -> tuple[str, ...]:
        """Empty if the batch lacks a part of it, which blocks the batch."""
        key = self.contract.settings.key
        return key if all(column.lower() in self.fields for column in key) else ()

    @cached_property
    def mode(self) -> LoadMode:
        """A replay brings only some of a snapshot's rows, so it never replaces the table."""
        mode = self.contract.settings.load
        if mode == "replace" and not self.job.is_replay:
            return "replace"
        return "merge" if mode != "append" and self.key else "append"

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The columns of `replace_by`. Empty if the batch lacks one, which blocks the batch."""
        columns = self.contract.settings.replace_by
        return columns if all(column.lower() in self.fields for column in columns) else ()

    @property
    def replaces_table(self) -> bool:
        return self.mode == "replace" and not self.contract.settings.replace_by

    @property
    def may_be_old(self) -> bool:
        """Any other batch is newer than all that the table has."""
        return self.job.is_replay or (self.state.repeat is not None and not self.state.repeat.is_done)

    @property
    def screens_again(self) -> bool:
        """The caller may have loaded these very rows, and changed them a little."""
        return self.call.screens and self.state.repeat is not None

    @property
    def keeps_stored_values(self) -> bool:
        """Whether a row that comes without a column has the stored row's value in it."""
        return self.mode == "merge" and self.contract.settings.absent_keys == "keep"

    @cached_property
    def newer_by(self) -> str | None:
        column = self.contract.settings.newer_by
        return column if column and self.mode == "merge" and column.lower() in self.fields else None

    @cached_property
    def stamps(self) -> dict[str, str]:
        """The columns that landed rows gain, with their values as SQL."""
        return {BATCH_ID: self.dialect.literal(self.state.batch_id), LOADED_AT: self.dialect.literal(self.call.clock)}

    @property
    def stamp_types(self) -> dict[str, str]:
        return {BATCH_ID: self.dialect.text_type, LOADED_AT: self.dialect.time_type}

    @cached_property
    def columns(self) -> dict[str, TableColumn]:
        """Every column of the table as it will be, in the batch's type where the batch has it."""
        columns = {}
        for column in self.contract.columns:
            columns[column.name.lower()] = TableColumn(column.name, self.db.declared_type(column))
        for name, kind in self.state.shape.columns.items():
            columns[name.lower()] = TableColumn(name, kind)
        for lower, each in self.fields.items():
            stored = self.stored_types.get(lower, "")
            # An enum sorts by its own order, so the tests must see one.
            columns[lower] = TableColumn(each.name, stored if stored.startswith("ENUM") else each.type)
        # Each column that a query carries makes it slower to plan, so a stamp is there only if a test names it.
        named = {name for test in self.contract.tests if test.rule for name in test.rule.reads.columns}
        for name, kind in self.stamp_types.items():
            columns.pop(name, None)
            if name in named or self.definition != Definition():
                columns[name] = TableColumn(name, kind)
        return columns

    @cached_property
    def table_has_key(self) -> bool:
        return bool(self.key) and all(column.lower() in self.stored_types for column in self.key)

    def as_stored(self, column: str, alias: str = "") -> str:
        """A column of the batch in the stored column's type, so that the two compare."""
        value = self.dialect.name(alias, column) if alias else self.dialect.name(column)
        stored = self.stored_types.get(column.lower())
        if stored in (None, self.columns[column.lower()].type):
            return value
        return self.dialect.try_cast(value, str(stored))

    def absent_value(self, lower: str) -> str:
        """What a new row gets in a column that the batch lacks."""
        value = f"cast({self.definition.defaults.get(lower, 'null')} as {self.columns[lower].type})"
        collation = self.definition.collations.get(lower)
        return f"{value} collate {collation}" if collation else value

    def same_key(self) -> Predicate:
        """Holds where a stored row `s` has the key of a batch's row `b`."""
        if not self.table_has_key:
            return sql.FALSE
        return sql.all_of(f"{self.dialect.name('s', column)} = {self.as_stored(column, 'b')}" for column in self.key)

    def has_key_of(self, rows: Relation) -> Predicate:
        """Holds of a stored row whose key is that of one of these rows."""
        return self._shares(self.key, rows)

    def has_group_of(self, rows: Relation) -> Predicate:
        return self._shares(self.groups, rows)

    def key_text(self, alias: str) -> str:
        """A row's key as the history keeps it. It is null if a part is, or if the table keeps no versions."""
        return self._text(() if self.mode == "append" else self.key, alias)

    def group_text(self, alias: str) -> str:
        return self._text(self.groups, alias)

    def version_text(self, alias: str) -> str:
        version = self.dialect.name(alias, self.newer_by) if self.newer_by else "null"
        return f"cast({version} as {self.dialect.text_type})"

    def batch_number(self, alias: str) -> str:
        """SQL for the number of the batch that a row of this job first came in."""
        return f"{alias}.{BATCH_NUMBER}" if self.job.is_replay else str(self.state.batch_number)

    def _shares(self, columns: Sequence[str], rows: Relation) -> Predicate:
        if not columns or any(column.lower() not in self.stored_types for column in columns):
            return sql.FALSE
        return sql.has_match(map(self.dialect.name, columns), rows, map(self.as_stored, columns))

    def _text(self, columns: Sequence[str], alias: str) -> str:
        return sql.key_text(self.dialect, {column: self.as_stored(column, alias) for column in columns})
