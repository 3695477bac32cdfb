"""The batch as its tests see it: with every column of the table, and without the rows that are not tested."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from python_gate import sql
from python_gate.batch import MALFORMED, without
from python_gate.database import Kept
from python_gate.engine import deletions, kept_values, repeats
from python_gate.engine.loading import Loading
from python_gate.engine.marks import Rows
from python_gate.sql import Relation


class Arrival(NamedTuple):
    load: Loading
    everything: Relation  # malformed lines too
    rows: Rows  # those that could land: not malformed, and not held
    held: Kept | None  # when a batch lands again, the numbers of the rows that stay in the quarantine
    has_unreadable_keys: bool  # only looked into under `replace`
    deletions: Kept | None = None  # the numbers of the records that remove their key

    def without_deletions(self, rows: Rows) -> Rows:
        if not self.deletions:
            return rows
        relation = without(rows.relation, self.deletions.relation)
        return rows.part(relation, self.load.db.rows(f"select count(*) from {relation}")[0][0])

    @property
    def only_deletes(self) -> bool:
        return self.deletions is not None and self.deletions.size == self.rows.size

    @property
    def held_count(self) -> int:
        return self.held.size if self.held else 0


def arrive(load: Loading, relation: Relation) -> Arrival:
    batch = load.batch
    padding = _padding(load)
    relation = _as_stored(load, relation)
    if kept := kept_values.columns(load):
        everything = kept_values.filled(load, relation, padding, kept)
    else:
        everything = sql.subquery(f"select *, {', '.join(padding.values())} from {relation}") if padding else relation
    for lower, value in load.definition.generated.items():
        everything = _replaced(load, everything, {lower: value})
    is_as_it_arrived = relation == batch.relation and not kept and not load.definition.generated
    candidates = sql.where(everything, f"{MALFORMED} is null") if batch.malformed else everything
    size = batch.rows - batch.malformed
    if held := repeats.held_rows(load, candidates):
        candidates = without(candidates, held.relation)
        size -= held.size
    rows = Rows(
        candidates,
        size,
        alias=load.dialect.name(load.contract.identifier or "batch"),
        arrow=batch.arrow if size == batch.rows - batch.malformed and is_as_it_arrived else None,
        padding=tuple(padding.values()),
    )
    arrival = Arrival(load, everything, rows, held, _has_unreadable_keys(load, everything), deletions.find(load, rows))
    needs_only_key = arrival.only_deletes or (load.job.is_replay and load.keeps_stored_values)
    return arrival._replace(load=_with_key_alone(load)) if needs_only_key else arrival


def _with_key_alone(load: Loading) -> Loading:
    """For records that may lack any other column."""
    needed = set(map(str.lower, load.contract.settings.identifying))
    faults = [each for each in load.batch.faults if not each.is_lack or needed & set(map(str.lower, each.columns))]
    return replace(load, batch=load.batch._replace(faults=tuple(faults)))


def _as_stored(load: Loading, relation: Relation) -> Relation:
    """The batch with the enums and collations of the table's columns, which decide how values compare."""
    collations = dict(load.definition.collations)
    if default := load.db.default_collation:  # a test has it anyway, and a merge must match keys as the tests do
        collations = dict.fromkeys(map(str.lower, load.key), default) | collations
    values = {}
    for lower, field in load.fields.items():
        name = load.dialect.name(field.name)
        if load.columns[lower].type != field.type:
            values[lower] = load.dialect.try_cast(name, load.columns[lower].type)
        elif lower in collations and load.dialect.is_text(field.type):
            values[lower] = f"{name} collate {collations[lower]}"
    return _replaced(load, relation, values)


def _replaced(load: Loading, relation: Relation, values: dict[str, str]) -> Relation:
    if not values:
        return relation
    names = {column.lower(): load.dialect.name(column) for column in load.db.columns(relation)}
    items = (f"{values[lower]} as {name}" if lower in values else name for lower, name in names.items())
    return sql.subquery(f"select {', '.join(items)} from {relation}")


def _padding(load: Loading) -> dict[str, str]:
    """For each of the table's columns that the batch lacks, the item of a select list that gives it."""
    items = {}
    for lower, column in load.columns.items():
        if lower not in load.fields:
            value = load.stamps.get(lower) or load.absent_value(lower)
            items[lower] = f"{value} as {load.dialect.name(column.name)}"
    return items


def _has_unreadable_keys(load: Loading, rows: Relation) -> bool:
    if load.mode != "replace" or not load.key or not load.stored_types:
        return False
    if load.batch.malformed:
        return True
    misfits = [misfit for column in load.key if (misfit := load.fields[column.lower()].misfit)]
    return bool(misfits and load.db.rows(f"select 1 from {rows} where {sql.any_of(misfits)} limit 1"))
