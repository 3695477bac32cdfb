"""Postgres' SQL."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from python_gate import sql
from python_gate.inputs.fit import NULLS
from python_gate.sql import Dialect, Predicate, Relation

TRY_CAST = "pg_temp._dq_try_cast"
# The last argument only gives the function its type.
CREATE_TRY_CAST = f"""
    create or replace function {TRY_CAST}(value anycompatible, kind text, inout result anyelement)
    language plpgsql stable as $$ begin
        execute 'select cast($1 as ' || kind || ')' into result using value;
    exception when data_exception or integrity_constraint_violation or cannot_coerce then
        result := null;
    end $$
"""


class _PostgresDialect(Dialect):
    def literal(self, value: object) -> str:
        if isinstance(value, float):
            return f"cast('{value!r}' as double precision)"
        return sql.literal(storable(value) if isinstance(value, str) else value)

    def try_cast(self, value: str, kind: str) -> str:
        if value == "null" or self.is_text(kind):
            return f"cast({value} as {kind})"
        return f"cast({TRY_CAST}({value}, {self.literal(kind)}, cast(null as {kind})) as {kind})"

    def joined(self, separator: str, texts: Sequence[str]) -> str:
        """A function takes at most 100 arguments."""
        return f"array_to_string(array[{', '.join(texts)}], {self.literal(separator)})"

    def hashed(self, values: str) -> str:
        return f"length(cast(row({values}) as text))"

    def indexes(self, table: Relation, columns: Sequence[str]) -> list[str]:
        return [f"create index on {table} ({self.names(columns)})", f"analyze {table} ({self.names(columns)})"]

    def in_order(self, rows: Relation) -> str:
        return f"select * from {rows} _dq_ordered order by cast(_dq_ordered as text)"

    def microseconds(self, instant: str) -> str:
        return f"cast(extract(epoch from {instant}) * 1000000 as bigint)"

    def split(self, text: str) -> str:
        return f"unnest(string_to_array({text}, ','))"

    def lowest(self, number: str, among: Predicate, count: int) -> str:
        return f"(array_agg({number} order by {number}) filter (where {among}))[1:{count}]"

    def json(self, values: Mapping[str, str]) -> str:
        """Written as DuckDB writes it, with no spaces."""
        members = []
        for key, value in values.items():
            name = self.literal(json.dumps(key, ensure_ascii=False) + ":")
            members.append(f"{name} || coalesce(cast(to_json({value}) as text), 'null')")
        return f"('{{' || {self.joined(',', members) if members else self.literal('')} || '}}')"

    def row_identity(self, raw_values: str, columns: Sequence[str]) -> str:
        """The values as text, in one spelling and one order. Postgres can't take a NUL out of JSON."""
        value = r"""case
            when value ~ '^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d\d?)?$'
                then cast(trim_scale(cast(value as numeric)) as text)
            when value ~ '^\d{4}-\d\d-\d\d[T ]' then regexp_replace(translate(value, 'T', ' '), '(Z|[+]00(:00)?)$', '')
            when lower(value) in ('true', 'false') then lower(value)
            else value
        end"""
        members = rf"json_each_text(cast(replace({raw_values}, '\u0000', '\ufffd') as json))"
        is_filled = f"not {self.is_one_of('value', ['', *NULLS])}"
        row = f"coalesce(cast(jsonb_object_agg(lower(key), {value}) as text), '')"
        return f"(select md5({row}) from {members} where {is_filled})"

    def add_columns(self, table: Relation, columns: Mapping[str, str]) -> list[str]:
        return [f"alter table {table} add column {self.name(name)} {kind}" for name, kind in columns.items()]


def storable(text: str) -> str:
    """For the gate's own words: Postgres' text can't hold a NUL."""
    return text.replace("\0", "\ufffd")


POSTGRES = _PostgresDialect(
    "postgres",
    quote_mark='"',
    text_type="text",
    time_type="timestamptz",
    double_type="DOUBLE PRECISION",
    scans_once=False,
    joins_nulls=False,
    keeps_given_values="overriding system value",
)
