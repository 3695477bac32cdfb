"""The table as it will be: which stored rows go, which stay, and what is written."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from python_gate import sql
from python_gate.batch import only, without
from python_gate.change import LandedAs, RowChange
from python_gate.engine import removals, repeats
from python_gate.engine.arrival import Arrival
from python_gate.engine.loading import Loading
from python_gate.rules import UniqueRule
from python_gate.sql import Predicate, Relation


class TableAfter(NamedTuple):
    """The table if these rows are accepted."""

    arrival: Arrival
    accepted: Relation  # deletions too
    rejected: Relation | None = None  # the numbers of the rejected rows; needed only under `replace`

    @property
    def load(self) -> Loading:
        return self.arrival.load

    @property
    def landing(self) -> Relation:
        deletions = self.arrival.deletions
        return without(self.accepted, deletions.relation if deletions else None)

    def typed(self) -> TableAfter:
        """Without the rows that have a value which doesn't fit its type: they never land."""
        if not self.load.misfits:
            return self
        misfits = sql.where(self.landing, sql.any_of(self.load.misfits))
        return self._replace(accepted=without(self.accepted, misfits))

    def leaving(self) -> Predicate | None:
        """Holds of the stored rows that go."""
        load = self.load
        if load.stored_types and load.groups and load.job.is_replay:
            return sql.any_of([load.has_key_of(self.accepted), removals.replaced_by_replay(load, self.accepted)])
        if not load.stored_types or load.mode == "append":
            return repeats.own_rows(load)
        replaced = load.has_key_of(self.accepted)
        # A row whose key can't be read may be any stored row that the batch seems to lack.
        if load.mode == "merge" or self.arrival.has_unreadable_keys:
            return replaced
        held = self.arrival.held.relation if self.arrival.held else None
        set_aside = [numbers for numbers in (self.rejected, held) if numbers and load.key]
        # A row that is set aside keeps its last version, or what a replay made of it.
        stays = [load.has_key_of(only(self.arrival.everything, numbers)) for numbers in set_aside]
        if replayed := repeats.replayed_rows(load):
            stays.append(replayed)
        if not load.replaces_table:
            stays.append(Predicate(f"not {load.has_group_of(self.accepted)}"))
        return sql.any_of([replaced, f"not {sql.any_of(stays)}"]) if stays else sql.TRUE

    def staying(self) -> Relation | None:
        return stored_rows(self.load, self.leaving())

    def staying_in_place(self) -> Relation | None:
        """The stored rows that stay in what is replaced: the table, or the batch's groups."""
        load = self.load
        if load.mode != "replace" or not (leaving := self.leaving()):
            return None
        if load.replaces_table:
            return stored_rows(load, leaving)
        return stored_rows(load, sql.any_of([leaving, f"not {load.has_group_of(self.accepted)}"]))

    def staying_rivals(self, rule: UniqueRule) -> Relation | None:
        """The stored rows that stay, if a landing row could share this rule's key with one."""
        return self.staying() if can_clash(self.load, rule) else None

    def relation(self) -> Relation:
        names = self.load.dialect.names(column.name for column in self.load.columns.values())
        return sql.union(f"select {names} from {part}" for part in (self.landing, self.staying()) if part)

    def tables(self) -> dict[Relation, Relation]:
        """What stands in for each table that this call changes."""
        return {**self.load.tables, self.load.contract.relation: self.relation()}

    def change(self) -> RowChange:
        load = self.load
        stamps = [f"{value} as {name}" for name, value in load.stamps.items() if name not in load.columns]
        rows = sql.subquery(f"select {', '.join(['*', *stamps])} from {self.landing}")
        leaving = self.leaving()
        change = RowChange(
            written_columns(load),
            rows,
            self._mode(),
            displaces=None if load.mode == "append" and not load.groups else leaving,
            deletes=leaving,
            removals=removals.made_by(self.arrival, self.accepted),
        )
        lacks_columns = load.stored_types.keys() - load.fields.keys() - load.stamps.keys()
        updates_in_place = load.mode == "merge" and load.definition.updates_in_place and load.table_has_key
        if not updates_in_place and not (load.keeps_stored_values and lacks_columns):
            return change
        deletions = self.arrival.deletions
        if deletions or not load.keeps_stored_values:  # a key that comes back after its deletion keeps nothing
            change = change._replace(columns={**change.columns, **_writable(load, lacks_columns)})
        deletes = load.has_key_of(only(self.accepted, deletions.relation)) if deletions else None
        return change._replace(updates_on=load.same_key(), deletes=deletes)

    def _mode(self) -> LandedAs:
        if self.load.groups:
            return "replace groups"
        return "partial replace" if self.arrival.has_unreadable_keys else self.load.mode


def _writable(load: Loading, names: Iterable[str]) -> dict[str, str]:
    return dict(load.columns[lower] for lower in names if lower not in load.definition.generated)


def can_clash(load: Loading, rule: UniqueRule) -> bool:
    """Whether a landing row fails this rule if a stored row that stays has its key."""
    return not load.screens_again and may_share_key(load, rule)


def may_share_key(load: Loading, rule: UniqueRule) -> bool:
    """False if a stored row that shares this rule's key with a landing row is always the one that it replaces."""
    if load.mode == "append" or (load.groups and not load.key):
        return True
    return not all(column.lower() in rule.key_columns for column in load.key)


def table_before(load: Loading) -> Relation | None:
    """The stored rows whose faults are old. A batch that replaces the table inherits none."""
    return None if load.replaces_table else stored_rows(load, repeats.own_rows(load))


def stored_rows(load: Loading, leaving: Predicate | None) -> Relation | None:
    """The table without the rows that leave, in the batch's columns and types. None if nothing can be left."""
    if not load.stored_types or leaving == sql.TRUE:
        return None
    values = []
    for lower, column in load.columns.items():
        name = load.dialect.name(column.name)
        if load.stored_types.get(lower) == column.type:
            values.append(name)
        else:
            value = load.dialect.try_cast(name if lower in load.stored_types else "null", column.type)
            values.append(f"{value} as {name}")
    query = f"select {', '.join(values)} from {load.stored}"
    return sql.subquery(f"{query} where not {leaving}" if leaving else query)


def written_columns(load: Loading) -> dict[str, str]:
    """A column whose type nothing has shown yet waits for a batch that does."""
    declared = {column.name.lower() for column in load.contract.columns if column.data_type}
    arrived = {lower for lower, field in load.fields.items() if field.lands and load.batch.rows}
    written = (arrived | (declared - load.stored_types.keys())) - load.stamps.keys()
    return dict(column for lower, column in load.columns.items() if lower in written) | load.stamp_types
