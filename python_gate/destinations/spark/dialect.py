"""Spark's SQL."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Mapping, Sequence

from python_gate import sql
from python_gate.sql import Dialect, Predicate, Relation

_TIME = "yyyy-MM-dd HH:mm:ss.SSSSSS"  # by default, JSON has only milliseconds
EXACT_TIMES = f"'timeZone', 'UTC', 'timestampFormat', '{_TIME}XXX', 'timestampNTZFormat', '{_TIME}'"


class _SparkDialect(Dialect):
    def literal(self, value: object) -> str:
        if isinstance(value, dt.datetime):
            return f"timestamp '{value.isoformat(' ')}'"
        if value is None or isinstance(value, int | float):
            return sql.literal(value)
        # Spark escapes with backslashes, and substitutes ${name} even between quotes.
        return "'" + re.sub(r"['\\{]", r"\\\g<0>", str(value)) + "'"

    def microseconds(self, instant: str) -> str:
        return f"unix_micros({instant})"

    def together(self, expressions: Sequence[str]) -> str:
        return f"struct({', '.join(expressions)})"

    def split(self, text: str) -> str:
        return f"explode(split({text}, ','))"

    def hashed(self, values: str) -> str:
        return f"length(to_json(struct({values})))"

    def lowest(self, number: str, among: Predicate, count: int) -> str:
        """The first and the last: more would mean collecting them all in one task."""
        ends = f"min({number}) filter (where {among}), max({number}) filter (where {among})"
        return f"array_distinct(array_compact(array({ends})))"

    def json(self, values: Mapping[str, str], nulls: bool = True) -> str:
        pairs = ", ".join(f"{self.literal(key)}, {value}" for key, value in values.items())
        return f"to_json(named_struct({pairs}), map('ignoreNullFields', '{str(not nulls).lower()}', {EXACT_TIMES}))"

    def row_identity(self, raw_values: str, columns: Sequence[str]) -> str:
        """The values as text, in one order whatever the order of the frame's columns."""
        by_name = f"transform_keys(from_json({raw_values}, 'map<string, string>'), (key, value) -> lower(key))"
        return f"to_json(array_sort(map_entries(map_filter({by_name}, (key, value) -> value is not null))))"

    def add_columns(self, table: Relation, columns: Mapping[str, str]) -> list[str]:
        listed = ", ".join(f"{self.name(name)} {kind}" for name, kind in columns.items())
        return [f"alter table {table} add columns ({listed})"] if columns else []


SPARK = _SparkDialect(
    "spark", quote_mark="`", text_type="string", time_type="timestamp", double_type="double", scans_once=True
)
