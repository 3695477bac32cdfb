"""The batch as its tests see it: with every column of the table, and without the rows that are not tested."""

from __future__ import annotations

from typing import NamedTuple

from python_gate import sql
from python_gate.batch import MALFORMED, ROW, without
from python_gate.database import Kept
from python_gate.engine import deletions, repeats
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
    if kept := _kept_columns(load):
        everything = _with_stored_values(load, relation, padding, kept)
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
    return arrival._replace(load=deletions.with_key_alone(load)) if arrival.only_deletes else arrival


def _as_stored(load: Loading, relation: Relation) -> Relation:
    """The batch with the enums and collations of the table's columns, which decide how values compare."""
    collations = dict(load.definition.collations)
    if default := load.db.default_collation:  # a test has it anyway, and a merge must match keys as the tests do
        collations = dict.fromkeys(map(str.lower, load.key), default) | collations
    values = {}
    for lower, field in load.fields.items():
        name = load.dialect.name(field.name)
        if load.columns[lower].type != field.type:
            values[lower] = f"try_cast({name} as {load.columns[lower].type})"
        elif lower in collations and field.type.lower() == load.dialect.text_type:
            values[lower] = f"{name} collate {collations[lower]}"
    return _replaced(load, relation, values)


def _replaced(load: Loading, relation: Relation, values: dict[str, str]) -> Relation:
    items = [f"{value} as {load.dialect.name(load.columns[lower].name)}" for lower, value in values.items()]
    return sql.subquery(f"select * replace ({', '.join(items)}) from {relation}") if items else relation


def _absent_value(load: Loading, lower: str) -> str:
    """What a new row gets in a column that the batch lacks."""
    value = f"cast({load.definition.defaults.get(lower, 'null')} as {load.columns[lower].type})"
    collation = load.definition.collations.get(lower)
    return f"{value} collate {collation}" if collation else value


def _padding(load: Loading) -> dict[str, str]:
    """For each of the table's columns that the batch lacks, the item of a select list that gives it."""
    items = {}
    for lower, column in load.columns.items():
        if lower not in load.fields:
            value = load.stamps.get(lower) or _absent_value(load, lower)
            items[lower] = f"{value} as {load.dialect.name(column.name)}"
    return items


def _kept_columns(load: Loading) -> list[str]:
    """Under a merge, the columns in which some rows keep their stored value, as they came without one."""
    if not load.keeps_stored_values:
        return []
    stored = [lower for lower in load.columns if lower in load.stored_types and lower not in load.stamps]
    return [lower for lower in stored if lower not in load.fields or load.fields[lower].absent]


def _with_stored_values(load: Loading, relation: Relation, padding: dict[str, str], kept: list[str]) -> Relation:
    name = load.dialect.name
    items = {column.lower(): name("b", column) for column in load.db.columns(relation)} | padding
    for lower in kept:
        column = load.columns[lower]
        value = name("s", column.name)
        if field := load.fields.get(lower):
            value = f"case when {field.absent} then cast({value} as {column.type}) else {name('b', column.name)} end"
        elif lower in load.definition.defaults:
            value = f"case when {load.same_key()} then {value} else {_absent_value(load, lower)} end"
        items[lower] = f"{value} as {name(column.name)}"
    # An old fault may have stored a key twice, and the batch's row must not double.
    copy = f"row_number() over (partition by {ROW} order by {ROW}) as _dq_copy"
    joined = f"{relation} b left join {load.stored} s on {load.same_key()}"
    numbered = f"select {', '.join(items.values())}, {copy} from {joined}"
    return load.db.keep(f"select * from ({numbered}) where _dq_copy = 1 order by {ROW}").relation


def _has_unreadable_keys(load: Loading, rows: Relation) -> bool:
    if load.mode != "replace" or not load.key or not load.stored_types:
        return False
    if load.batch.malformed:
        return True
    misfits = [misfit for column in load.key if (misfit := load.fields[column.lower()].misfit)]
    return bool(misfits and load.db.rows(f"select 1 from {rows} where {sql.any_of(misfits)} limit 1"))
