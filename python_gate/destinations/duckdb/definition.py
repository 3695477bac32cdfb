"""A stored table's columns and definition, from DuckDB's catalog."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from python_gate import sql
from python_gate.batch import ROW
from python_gate.contract import Contract
from python_gate.database import Db
from python_gate.job import Definition, TableShape
from python_gate.sql import Predicate

# Most tables have none of these words in their DDL, and need no further look.
_IS_DEFINED = re.compile("COLLATE|DEFAULT|GENERATED|NOT NULL|CHECK|UNIQUE|KEY")


def shape(db: Db, contract: Contract) -> TableShape:
    """The catalog says whether it exists: `select` would take a missing table named `csv` for a file."""
    in_schema = _is_named(database_name=contract.database, schema_name=contract.schema)
    is_it = f"{in_schema} and {_is_named(table_name=contract.identifier)}"
    tables = db.rows(f"select sql, index_count from duckdb_tables() where {is_it}")
    if not tables:
        views = db.rows(f"from duckdb_views() where {in_schema} and {_is_named(view_name=contract.identifier)}")
        return TableShape(db.columns(contract.relation), Definition(is_view=True)) if views else TableShape()
    [(ddl, index_count)] = tables
    columns = db.columns(contract.relation)
    if not index_count and not _IS_DEFINED.search(ddl):
        return TableShape(columns)
    definition = _of_columns(db, contract, ddl, is_it)._replace(
        refuses=tuple(_refuses(db, contract, is_it)),
        unique=tuple(_unique(db, is_it)),
        in_use=tuple(_in_use(db, contract, in_schema)),
    )
    return TableShape(columns, definition)


def _is_named(**names: str) -> str:
    return sql.all_of(f"lower({column}) = lower({sql.literal(name)})" for column, name in names.items())


def _of_columns(db: Db, contract: Contract, ddl: str, is_it: str) -> Definition:
    """Only the DDL has a column's collation, and tells a generated column from one with a default."""
    collations = {}
    defaults = {}
    generated = {}
    listed = f"select column_name, data_type, column_default from duckdb_columns() where {is_it} order by column_index"
    for name, kind, value in db.rows(listed):
        start = rf"(?:\(|, )(?:{re.escape(name)}|{re.escape(sql.name(name))}) {re.escape(kind)} "
        if collation := re.search(start + r'COLLATE ([\w."]+)', ddl):
            collations[name.lower()] = collation[1]
        if re.search(start + r"(COLLATE \S+ )?GENERATED ALWAYS", ddl):
            generated[name.lower()] = value
        elif value and value.startswith("nextval("):  # calling it would use numbers up
            highest = f"select coalesce(max(try_cast({sql.name(name)} as bigint)), 0) from {contract.relation}"
            defaults[name.lower()] = f"({highest}) + {ROW}"
        elif value:
            defaults[name.lower()] = re.sub(r"\bnextval\('[^']*'\)", ROW, value)
    return Definition(collations, defaults, generated)


def _refuses(db: Db, contract: Contract, is_it: str) -> Iterator[Predicate]:
    listed = "constraint_type, expression, constraint_column_names, referenced_table, referenced_column_names"
    for kind, check, columns, parent, keys in db.rows(f"select {listed} from duckdb_constraints() where {is_it}"):
        if kind == "NOT NULL":
            yield Predicate(f"{sql.name(columns[0])} is null")
        elif kind == "CHECK":
            yield Predicate(f"not {check}")
        elif kind == "FOREIGN KEY":
            has_parent = _has_match(columns, sql.name(contract.database, contract.schema, parent), keys)
            yield sql.all_of([*(f"{sql.name(column)} is not null" for column in columns), f"not {has_parent}"])


def _unique(db: Db, is_it: str) -> Iterator[tuple[str, ...]]:
    keys = f"duckdb_constraints() where {is_it} and constraint_type in ('PRIMARY KEY', 'UNIQUE')"
    for (columns,) in db.rows(f"select constraint_column_names from {keys}"):
        yield tuple(map(sql.name, columns))
    for (parts,) in db.rows(f"select expressions::varchar[] from duckdb_indexes() where {is_it} and is_unique"):
        yield tuple(parts)


def _in_use(db: Db, contract: Contract, in_schema: str) -> Iterator[Predicate]:
    """DuckDB keeps a foreign key within one schema."""
    children = f"duckdb_constraints() where {in_schema} and {_is_named(referenced_table=contract.identifier)}"
    for child, columns, keys in db.rows(
        f"select table_name, constraint_column_names, referenced_column_names from {children}"
    ):
        yield _has_match(keys, sql.name(contract.database, contract.schema, child), columns)


def _has_match(columns: Sequence[str], table: str, its_columns: Sequence[str]) -> Predicate:
    theirs = ", ".join(f"{sql.name(column)} as _dq_k{at}" for at, column in enumerate(its_columns))
    equal = " and ".join(f"_dq_k{at} = {sql.name(column)}" for at, column in enumerate(columns))
    return Predicate(f"exists (select 1 from (select {theirs} from {table}) where {equal})")
