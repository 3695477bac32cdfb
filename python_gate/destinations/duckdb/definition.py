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
_IS_DEFINED = re.compile(r"COLLATE|DEFAULT(?!\(NULL\))|GENERATED|NOT NULL|CHECK|UNIQUE|KEY")
_NEXTVAL = re.compile(r"\bnextval\('([^']*)'\)")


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
    enums = frozenset(name.lower() for name, kind in columns.items() if kind.startswith("ENUM"))
    if not index_count and not _IS_DEFINED.search(ddl):
        return TableShape(columns, Definition(fixed=enums))
    definition = _of_columns(db, contract, ddl, is_it)._replace(
        refuses=dict(_refuses(db, contract, is_it)),
        unique=dict(_unique(db, is_it)),
        in_use=dict(_in_use(db, contract, in_schema)),
    )
    # DuckDB alters no table that an index, a foreign key or a generated column depends on.
    is_built_on = index_count or definition.in_use or definition.generated
    constraints = f"duckdb_constraints() where {is_it} and constraint_type != 'NOT NULL'"
    constrained = db.rows(f"select unnest(constraint_column_names) from {constraints}")
    fixed = {*enums, *definition.collations, *definition.defaults, *(name.lower() for (name,) in constrained)}
    return TableShape(columns, definition._replace(fixed=frozenset(map(str.lower, columns) if is_built_on else fixed)))


def in_lake(table: TableShape) -> TableShape:
    """There a column changes its type by being replaced, which would lose its `not null`."""
    required = {name.lower() for name in table.columns if f"{name} NOT NULL" in table.definition.refuses}
    fixed = table.definition.fixed | required
    return table._replace(definition=table.definition._replace(fixed=fixed, keeps_wider_types=True))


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
        elif value and value != "NULL":
            defaults[name.lower()] = _NEXTVAL.sub(lambda call: _next_values(db, contract, call[1]), value)
    return Definition(collations, defaults, generated)


def _next_values(db: Db, contract: Contract, sequence: str) -> str:
    """What `nextval` would give each row. Calling it would use the numbers up."""
    *_, schema, name = [contract.schema, *sequence.replace('"', "").split(".")]
    is_it = _is_named(database_name=contract.database, sequence_name=name)
    nearest_first = f"lower(schema_name) != lower({sql.literal(schema)})"
    # Only a sequence's DDL has the next number, whether or not it has been used since the file was opened.
    listed = "regexp_extract(sql, ' START (-?\\d+)', 1), increment_by"
    found = db.rows(f"select {listed} from duckdb_sequences() where {is_it} order by {nearest_first}")
    start, step = found[0] if found else (1, 1)
    return f"({start} + ({ROW} - 1) * {step})"


def _refuses(db: Db, contract: Contract, is_it: str) -> Iterator[tuple[str, Predicate]]:
    listed = "constraint_type, constraint_text, expression, constraint_column_names"
    query = f"select {listed}, referenced_table, referenced_column_names from duckdb_constraints() where {is_it}"
    for kind, text, check, columns, parent, keys in db.rows(query):
        if kind == "NOT NULL":
            yield f"{columns[0]} NOT NULL", Predicate(f"{sql.name(columns[0])} is null")
        elif kind == "CHECK":
            yield text, Predicate(f"not {check}")
        elif kind == "FOREIGN KEY":
            has_parent = _has_match(columns, sql.name(contract.database, contract.schema, parent), keys)
            yield text, sql.all_of([*(f"{sql.name(column)} is not null" for column in columns), f"not {has_parent}"])


def _unique(db: Db, is_it: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    keys = f"duckdb_constraints() where {is_it} and constraint_type in ('PRIMARY KEY', 'UNIQUE')"
    for text, columns in db.rows(f"select constraint_text, constraint_column_names from {keys}"):
        yield text, tuple(map(sql.name, columns))
    indexes = f"duckdb_indexes() where {is_it} and is_unique"
    for name, parts in db.rows(f"select index_name, expressions::varchar[] from {indexes}"):
        yield f"UNIQUE INDEX {name}", tuple(parts)


def _in_use(db: Db, contract: Contract, in_schema: str) -> Iterator[tuple[str, Predicate]]:
    """DuckDB keeps a foreign key within one schema."""
    children = f"duckdb_constraints() where {in_schema} and {_is_named(referenced_table=contract.identifier)}"
    listed = "table_name, constraint_text, constraint_column_names, referenced_column_names"
    for child, text, columns, keys in db.rows(f"select {listed} from {children}"):
        words = f"{text} of {child}, under which DuckDB replaces no row that is referred to"
        yield words, _has_match(keys, sql.name(contract.database, contract.schema, child), columns)


def _has_match(columns: Sequence[str], table: str, its_columns: Sequence[str]) -> Predicate:
    return sql.has_match(map(sql.name, columns), table, map(sql.name, its_columns))
