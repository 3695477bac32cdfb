"""A stored table's columns and definition, from Postgres' catalog."""

from __future__ import annotations

from python_gate import sql
from python_gate.batch import ROW
from python_gate.contract import Contract
from python_gate.database import Db
from python_gate.destinations.postgres import types
from python_gate.job import Definition, TableShape
from python_gate.sql import Predicate

_COLUMNS = """
    select attname, format_type(atttypid, atttypmod), attnotnull, attgenerated <> '', pg_get_expr(adbin, adrelid),
        pg_get_serial_sequence(cast(cast(attrelid as regclass) as text), attname),
        case when attcollation <> typcollation then cast(cast(attcollation as regcollation) as text) end,
        exists (
            select from pg_depend
            where refclassid = 'pg_class'::regclass and refobjid = attrelid and refobjsubid = attnum
                and classid <> 'pg_class'::regclass
        ),
        relkind in ('v', 'm'), relhastriggers, relhasindex or relchecks > 0
    from pg_attribute
    join pg_class on pg_class.oid = attrelid
    join pg_type on pg_type.oid = atttypid
    left join pg_attrdef on adrelid = attrelid and adnum = attnum
    where attrelid = {table} and attnum > 0 and not attisdropped
    order by attnum
"""
_NAMES = """array(
    select cast(quote_ident(attname) as text) from unnest({key}) with ordinality as part (number, at)
    join pg_attribute on attrelid = {of} and attnum = number order by at
)"""
_CONSTRAINTS = f"""
    select contype, conrelid = {{table}}, confrelid = {{table}}, pg_get_constraintdef(oid),
        pg_get_expr(conbin, conrelid),
        cast(cast(conrelid as regclass) as text), {_NAMES.format(key="conkey", of="conrelid")},
        cast(cast(confrelid as regclass) as text), {_NAMES.format(key="confkey", of="confrelid")},
        confdeltype in ('c', 'n', 'd')
    from pg_constraint where contype in ('c', 'f') and {{table}} in (conrelid, confrelid)
"""
_UNIQUE = """
    select cast(cast(indexrelid as regclass) as text),
        array(select pg_get_indexdef(indexrelid, at, true) from generate_series(1, indnkeyatts) as at)
    from pg_index where indrelid = {table} and indisunique and indpred is null
"""


def shape(db: Db, contract: Contract) -> TableShape:
    table = f"to_regclass({db.dialect.literal(sql.name(contract.schema, contract.identifier))})"
    found = db.rows(_COLUMNS.format(table=table))
    if not found:
        return TableShape()
    columns = {}
    collations = {}
    defaults = {}
    generated = {}
    refuses = {}
    fixed = set()
    for name, kind, is_required, is_generated, value, sequence, collation, is_built_on, *_ in found:
        columns[name] = types.name_of(kind)
        if is_required:
            refuses[f"{name} NOT NULL"] = Predicate(f"{sql.name(name)} is null")
        if collation:
            collations[name.lower()] = collation
        if is_generated:
            generated[name.lower()] = value
        elif sequence:  # `nextval` would use the numbers up
            defaults[name.lower()] = f"(coalesce(pg_sequence_last_value({db.dialect.literal(sequence)}), 0) + {ROW})"
        elif value:
            defaults[name.lower()] = value
        if is_built_on or collation or not types.of(columns[name]).is_built_in:
            fixed.add(name.lower())
    *_, is_view, has_triggers, has_more = found[0]
    definition = Definition(collations, defaults, generated, refuses, fixed=frozenset(fixed), is_view=is_view)
    if has_triggers or has_more:  # a foreign key has triggers at both ends
        definition = _with_constraints(db, table, definition._replace(updates_in_place=has_triggers))
    return TableShape(columns, definition)


def _with_constraints(db: Db, table: str, definition: Definition) -> Definition:
    refuses = dict(definition.refuses)
    in_use = {}
    cascades = False
    for kind, is_own, is_to_it, text, check, child, columns, parent, keys, acts in db.rows(
        _CONSTRAINTS.format(table=table)
    ):
        if kind == "c":
            refuses[text] = Predicate(f"not {check}")
        elif is_own and not is_to_it:  # a parent in the table itself may come in the same batch
            refuses[text] = sql.all_of(
                [*(f"{each} is not null" for each in columns), f"not {sql.has_match(columns, parent, keys)}"]
            )
        if is_to_it and (acts or not is_own):
            in_use[f"{text} of {child}"] = sql.has_match(keys, child, columns)
            cascades |= acts
    unique = {f"UNIQUE INDEX {name}": tuple(parts) for name, parts in db.rows(_UNIQUE.format(table=table))}
    return definition._replace(refuses=refuses, unique=unique, in_use=in_use, cascades=cascades)
