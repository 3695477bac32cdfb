"""The table just as dbt will see it: its own columns, in their order and types, and none of the gate's."""

from __future__ import annotations

from collections.abc import Iterable

from python_gate import sql
from python_gate.change import Change, DbtsView
from python_gate.contract import Contract
from python_gate.engine import repeats
from python_gate.engine.loading import Loading, TableColumn
from python_gate.engine.table_after import TableAfter, written_columns
from python_gate.rules import MODEL
from python_gate.sql import Predicate, Relation


def columns(load: Loading) -> dict[str, TableColumn]:
    """By lower-case name. A column that isn't stored counts if the SQL names it, as it does for any test."""
    found = {name.lower(): TableColumn(name, kind) for name, kind in load.state.shape.columns.items()}
    for name, kind in written_columns(load).items():
        found.setdefault(name.lower(), TableColumn(name, kind))
    named = {name for test in load.contract.tests for name in test.source_columns}
    named.update(*(model.names for model in load.contract.models))
    return found | {lower: column for lower, column in load.columns.items() if lower in named - found.keys()}


def typed_rows(load: Loading, rows: Relation) -> Relation:
    """A row with a value that doesn't fit its type never lands."""
    return sql.where(rows, f"not {sql.any_of(load.misfits)}") if load.misfits else rows


def of_batch(load: Loading, rows: Relation, *more: str) -> Relation:
    """`more` are further items of the select list."""
    items = []
    for lower, column in columns(load).items():
        value = load.stamps.get(lower) or load.as_stored(column.name)
        items.append(f"{value} as {load.dialect.name(column.name)}")
    return sql.subquery(f"select {', '.join([*items, *more])} from {rows}")


def of_stored(load: Loading, leaving: Predicate | None, *more: str) -> Relation | None:
    """The stored rows that stay. None if there can be none."""
    if not load.stored_types or leaving == sql.TRUE:
        return None
    items = []
    for lower, column in columns(load).items():
        name = load.dialect.name(column.name)
        items.append(name if lower in load.stored_types else f"cast(null as {column.type}) as {name}")
    query = f"select {', '.join([*items, *more])} from {load.stored}"
    return sql.subquery(f"{query} where not {leaving}" if leaving else query)


def of_table(after: TableAfter, of_new_rows: str = "", of_old_rows: str = "") -> Relation:
    """Old rows first, as they will be stored. The two texts are one more item of each select list."""
    stored = of_stored(after.load, after.leaving(), *filter(None, [of_old_rows]))
    batch = of_batch(after.load, after.landing, *filter(None, [of_new_rows]))
    return sql.union(f"select * from {part}" for part in (stored, batch)) if stored else batch


def before(load: Loading) -> Relation | None:
    """The stored rows whose faults are old, if there are any. A batch that replaces the table inherits none."""
    stored = None if load.replaces_table else of_stored(load, repeats.own_rows(load))
    return stored if stored and load.db.rows(f"select 1 from {stored} limit 1") else None


def for_dbt(after: TableAfter) -> DbtsView:
    load = after.load
    stored = before(load)
    as_it_is = stored and sql.subquery(f"select {load.dialect.names(load.state.shape.columns)} from {stored}")
    return DbtsView(of_table(after.typed()), as_it_is or None)


def stand_ins(load: Loading, table: Relation) -> dict[Relation, Relation]:
    """For the tables that this call changes, and for the source's staging models, if the source has these rows."""
    return {**load.tables, **_with_models(load.contract, table)}


def tables_after(changes: Iterable[Change]) -> dict[Relation, Relation]:
    """The same for other jobs of the call. A batch that has landed before leaves its table as it is."""
    tables: dict[Relation, Relation] = {}
    for change in changes:
        if change.table_after and change.result.status != "already_loaded":
            tables |= _with_models(change.contract, change.table_after)
        elif change.state.shape.columns:
            tables |= _with_models(change.contract, change.contract.relation)
    return tables


def shrinking(changes: Iterable[Change]) -> frozenset[Relation]:
    """The stored tables that these changes delete from or replace, and their staging models."""
    found = set()
    for change in changes:
        if change.state.shape.columns and (change.result.deleted or change.contract.settings.load == "replace"):
            found |= {change.contract.relation, *(model.relation for model in change.contract.models)}
    return frozenset(found)


def _with_models(contract: Contract, table: Relation) -> dict[Relation, Relation]:
    models = {model.relation: sql.subquery(model.query.bind({MODEL: table}) + "\n") for model in contract.models}
    return {contract.relation: table, **models}
