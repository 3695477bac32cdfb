"""A batch's way to Postgres: typed here against Postgres' own columns, then copied to a temporary table there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from python_gate import inputs, sql
from python_gate.batch import (
    BATCH_NUMBER,
    MALFORMED,
    PLACE_BY_NUMBER,
    REJECT_ID,
    ROW,
    Batch,
    Fault,
    Field,
    reserved_name,
)
from python_gate.destinations.postgres import types
from python_gate.destinations.postgres.dialect import POSTGRES
from python_gate.job import Job
from python_gate.sql import Relation

if TYPE_CHECKING:
    from python_gate.destinations.postgres.db import PostgresDb

_PLACE = "_dq_place"
_LONGEST_NAME = 63  # bytes; Postgres cuts a longer one
_MOST_COLUMNS = 1600
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_UNLIMITED = {"money": "numeric", "name": "text", '"char"': "text"}  # for types that have limits by themselves


class Typed(NamedTuple):
    """A batch in this process, with the Postgres types that it was typed for. Those go by lower-case name."""

    batch: Batch
    declared: Mapping[str, str]
    stored: Mapping[str, str]
    spelt: frozenset[str]  # the names that the contract or the table gives


class Staged:
    def __init__(self, db: PostgresDb, job: Job) -> None:
        self._db = db
        columns = job.contract.columns
        self._declared = {each.name.lower(): db.declared_type(each) for each in columns if each.data_type}
        self._spelt = {*(each.name for each in columns), *job.contract.settings.identifying}
        local_types = {lower: _declarable(types.of(kind)) for lower, kind in self._declared.items()}
        local_columns = tuple(replace(each, data_type=local_types.get(each.name.lower())) for each in columns)
        self._extract = inputs.stage(job.data, replace(job.contract, columns=local_columns), db.local.con)

    def typed(self, stored: Mapping[str, str], remembered: Mapping[str, str]) -> Batch:
        batch = self._extract.typed({name: types.of(kind).local for name, kind in stored.items()}, remembered)
        by_lower = {name.lower(): kind for name, kind in stored.items()}
        if batch.relation:
            self._db.typed[batch.relation] = Typed(batch, self._declared, by_lower, frozenset({*self._spelt, *stored}))
        return batch

    def close(self) -> None:
        self._extract.close()


def _declarable(kind: types.Type) -> str:
    return f"varchar({kind.length})" if kind.length else kind.local


class _Column(NamedTuple):
    """Of the temporary table."""

    type: str
    value: str  # DuckDB's SQL


def uploaded(db: PostgresDb, typed: Typed) -> Batch:
    """The same batch on the server. A value that Postgres would change or refuse is a misfit."""
    batch = typed.batch
    if too_long := [each.name for each in batch.fields if len(each.name.encode()) > _LONGEST_NAME]:
        found = f"{too_long[0]!r} is longer, and Postgres would cut it. Declare a shorter name `from` that heading."
        return _refused(batch, Fault("schema", f"names of up to {_LONGEST_NAME} bytes", found, tuple(too_long)))
    if reserved := reserved_name(batch, _SYSTEM_COLUMNS, db.name):
        return reserved
    columns = _about_rows(db, batch)
    refusing = _refusals(db, typed)
    fields = []
    for at, field in enumerate(batch.fields):
        on_server, own = _field(typed, at, field, refusing.get(field.name))
        fields.append(on_server)
        columns |= own
    if len(columns) > _MOST_COLUMNS:
        found = f"with their raw values it needs {len(columns):,}. Send fewer columns, or nest them."
        return _refused(batch, Fault("schema", f"a table of up to {_MOST_COLUMNS:,} columns", found))
    query = f"select {', '.join(column.value for column in columns.values())} from {batch.relation}"
    table = db.copy_in({name: column.type for name, column in columns.items()}, query)
    relation, fields = _with_own_types(db, table, list(columns), fields)
    place = batch.place if batch.place == PLACE_BY_NUMBER else _PLACE
    return batch._replace(relation=relation, fields=tuple(fields), place=place, arrow=None)


def _refused(batch: Batch, fault: Fault) -> Batch:
    return Batch(None, batch.rows, faults=(fault,), files=batch.files)


def _about_rows(db: PostgresDb, batch: Batch) -> dict[str, _Column]:
    assert batch.relation
    columns = {ROW: _Column("bigint", ROW)}
    if batch.malformed:
        columns[MALFORMED] = _Column("text", f"replace({MALFORMED}, chr(0), chr(65533))")
    if batch.place != PLACE_BY_NUMBER:
        columns[_PLACE] = _Column("text", batch.place)
    if REJECT_ID in db.local.describe(batch.relation):
        columns |= {REJECT_ID: _Column("text", REJECT_ID), BATCH_NUMBER: _Column("bigint", BATCH_NUMBER)}
    return columns


def _type_of(typed: Typed, field: Field) -> types.Type:
    """The table's, unless the contract asks for another that is more than a different name for it."""
    lower = field.name.lower()
    declared = typed.declared.get(lower)
    stored = typed.stored.get(lower)
    if declared and stored and POSTGRES.is_text(declared) and POSTGRES.is_text(stored):
        return types.of(stored)
    if declared or (stored and types.of(stored).local == field.type):
        return types.of(str(declared or stored))
    return types.of(types.from_local(field.type))


def _refusals(db: PostgresDb, typed: Typed) -> dict[str, str]:
    """By column, DuckDB's SQL for the values that Postgres can't hold, where the batch has any."""
    tests = {}
    for field in typed.batch.fields:
        value = sql.name(field.name)
        kind = _type_of(typed, field)
        stored = types.of(typed.stored.get(field.name.lower(), kind.name))
        if field.type != kind.local == "JSON":
            value = f"to_json({value})"
        own = {kind.refuses(value), stored.refuses(value) if stored.local == kind.local else None}
        if field.type != kind.local and kind.local != "JSON":
            own.add(f"try_cast(try_cast({value} as {kind.local}) as {field.type}) is distinct from {value}")
        if field.raw != field.name and field.raw_type == "VARCHAR":
            own.add(f"contains({sql.name(field.raw)}, chr(0))")
        if conditions := sorted(filter(None, own)):
            tests[field.name] = f"coalesce({sql.any_of(conditions)}, false)"
    if not tests:
        return {}
    [found] = db.local.rows(
        f"select {', '.join(f'bool_or({each})' for each in tests.values())} from {typed.batch.relation}"
    )
    return {name: test for (name, test), has_any in zip(tests.items(), found, strict=True) if has_any}


def _field(typed: Typed, at: int, field: Field, refuses: str | None) -> tuple[Field, dict[str, _Column]]:
    kind = _type_of(typed, field)
    name = field.name if field.name in typed.spelt else sql.unquoted(field.name, "postgres")
    value = sql.name(field.name)
    if field.type != kind.local:
        value = f"to_json({value})" if kind.local == "JSON" else f"try_cast({value} as {kind.local})"
    if refuses:
        value = f"case when not {refuses} then {value} end"
    columns = {name: _Column(kind.name if kind.is_built_in else "text", kind.to_text(value))}
    on_server = field._replace(name=name, type=kind.name, raw=name, raw_type=kind.name)
    if field.raw != field.name or refuses or not kind.is_built_in:
        as_json = f"to_json({sql.name(field.raw)})"
        raw = _Column("json", f"case when {types.has_nan(as_json)} then to_json({as_json}::varchar) else {as_json} end")
        if field.raw_type == "VARCHAR" and not refuses:
            raw = _Column("text", sql.name(field.raw))
        columns[f"_dq_raw_{at}"] = raw
        on_server = on_server._replace(raw=f"_dq_raw_{at}", raw_type=raw.type)
    if field.misfit or refuses:
        columns[f"_dq_misfit_{at}"] = _Column("boolean", sql.any_of(filter(None, [field.misfit, refuses])))
        on_server = on_server._replace(misfit=f"_dq_misfit_{at}")
    if refuses:
        on_server = on_server._replace(expects=f"{field.expects} that Postgres' {kind.name.lower()} holds unchanged")
    if field.absent:
        columns[f"_dq_absent_{at}"] = _Column("boolean", field.absent)
        on_server = on_server._replace(absent=f"_dq_absent_{at}")
    return on_server, columns


def _with_own_types(
    db: PostgresDb, table: Relation, names: list[str], fields: list[Field]
) -> tuple[Relation, list[Field]]:
    """Postgres converts the texts of an enum, a domain or another type of its own. Those that it can't are misfits."""
    items = {name: sql.name(name) for name in names}
    converted = list(fields)
    for at, field in enumerate(fields):
        if not types.of(field.type).is_built_in:
            text = sql.name(field.name)
            value = _unchanged(db, text, field.type)
            flag = f"_dq_misfit_{at}"
            items[field.name] = f"{value} as {text}"
            items[flag] = f"({field.misfit or 'false'} or ({text} is not null and {value} is null)) as {flag}"
            converted[at] = field._replace(misfit=flag, expects=f"a value that {field.type} holds unchanged")
    if converted == fields:
        return table, fields
    return db.keep(f"select {', '.join(items.values())} from {table}").relation, converted


def _unchanged(db: PostgresDb, text: str, kind: str) -> str:
    """The text in that type, or null. A cast rounds and cuts, so it must equal the value without limits."""
    value = POSTGRES.try_cast(text, kind)
    [(base,)] = db.rows(f"select format_type(pg_typeof(coalesce(cast(null as {kind}), null)), -1)")
    unlimited = _UNLIMITED.get(base, base)
    if unlimited == kind or not db.columns(
        sql.subquery(f"select cast(null as {unlimited}) = cast(null as {unlimited})")
    ):
        return value
    return f"(case when cast({value} as {unlimited}) = {POSTGRES.try_cast(text, unlimited)} then {value} end)"
