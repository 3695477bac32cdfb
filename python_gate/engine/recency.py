"""Which of two values of `newer_by` is the newer. Text that nobody declared as such may hold numbers or times."""

from __future__ import annotations

from python_gate.engine.loading import Loading
from python_gate.sql import Predicate, Relation


def is_newer(load: Loading, one: str, other: str) -> Predicate:
    if not _is_undeclared_text(load):
        return Predicate(f"{one} > {other}")
    first = _as_number(load, one)
    second = _as_number(load, other)
    return Predicate(f"case when {first} != {second} then {first} > {second} else {one} > {other} end")


def recorded_version(load: Loading, alias: str) -> str:
    """The `row_version` of a row of the history, in the type of the batch's."""
    return load.dialect.try_cast(f"{alias}.row_version", load.columns[str(load.newer_by).lower()].type)


def sort_keys(load: Loading, rows: Relation) -> list[str]:
    """What puts these rows in order, oldest first."""
    assert load.newer_by
    value = load.dialect.name(load.newer_by)
    if not _is_undeclared_text(load):
        return [value]
    number = _as_number(load, value)
    has_other_text = load.db.rows(f"select 1 from {rows} where {value} is not null and {number} is null limit 1")
    return [value] if has_other_text else [number, value]


def _is_undeclared_text(load: Loading) -> bool:
    lower = str(load.newer_by).lower()
    is_declared = any(column.name.lower() == lower and column.data_type for column in load.contract.columns)
    kind = load.stored_types.get(lower, load.columns[lower].type)
    return not is_declared and load.dialect.is_text(kind)


def _as_number(load: Loading, text: str) -> str:
    """A number, or an ISO time's microseconds; else null. With an e, it is more likely hex than a power of ten."""
    instant = load.dialect.microseconds(load.dialect.try_cast(text, load.dialect.time_type))
    number = load.dialect.try_cast(text, "decimal(38, 9)")
    return f"(case when {text} like '____-__-__%' then {instant} when lower({text}) not like '%e%' then {number} end)"
