"""How a batch lines up with its table: the columns, the key, and the way in which it would land."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT, Batch, Field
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
        names = {self.dialect.name(name): shape.columns[name] for name in shape.retyped}
        items = ", ".join(f"cast({name} as {kind}) as {name}" for name, kind in names.items())
        relation = self.contract.relation
        return sql.subquery(f"select * replace ({items}) from {relation}") if items else relation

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
        return f"try_cast({value} as {stored})"

    def same_key(self) -> Predicate:
        """Holds where a stored row `s` has the key of a batch's row `b`."""
        if not self.table_has_key:
            return sql.FALSE
        return sql.all_of(f"{self.dialect.name('s', column)} = {self.as_stored(column, 'b')}" for column in self.key)

    def has_key_of(self, rows: Relation) -> Predicate:
        """Holds of a stored row whose key is that of one of these rows."""
        if not self.table_has_key:
            return sql.FALSE
        keys = ", ".join(f"{self.as_stored(column)} as _dq_k{at}" for at, column in enumerate(self.key))
        equal = " and ".join(f"_dq_k{at} = {self.dialect.name(column)}" for at, column in enumerate(self.key))
        return Predicate(f"exists (select 1 from (select {keys} from {rows}) where {equal})")

    def key_text(self, alias: str) -> str:
        """A row's key as the quarantine keeps it. It is null if a part is, or if the table keeps no versions."""
        text = self.dialect.text_type
        if self.mode == "append" or not self.key:
            return f"cast(null as {text})"
        parts = {column.lower(): f"cast({self.as_stored(column, alias)} as {text})" for column in self.key}
        is_whole = sql.all_of(f"{part} is not null" for part in parts.values())
        return f"case when {is_whole} then {self.dialect.json(parts)} end"
