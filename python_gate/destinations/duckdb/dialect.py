"""DuckDB's SQL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from python_gate import sql
from python_gate.inputs import fingerprint
from python_gate.sql import Dialect, Predicate, Relation


class _DuckDbDialect(Dialect):
    def literal(self, value: object) -> str:
        return sql.literal(value)

    def microseconds(self, instant: str) -> str:
        return f"epoch_us({instant})"

    def split(self, text: str) -> str:
        return f"unnest(string_split({text}, ','))"

    def lowest(self, number: str, among: Predicate, count: int) -> str:
        return f"min(case when {among} then {number} end, {count})"

    def json(self, values: Mapping[str, str]) -> str:
        pairs = ", ".join(f"{self.literal(key)}, {value}" for key, value in values.items())
        return f"json_object({pairs})::varchar"

    def row_identity(self, raw_values: str, columns: Sequence[str]) -> str:
        return fingerprint.row_identity(raw_values, columns)

    def add_columns(self, table: Relation, columns: Mapping[str, str]) -> list[str]:
        return [f"alter table {table} add column {self.name(name)} {kind}" for name, kind in columns.items()]


class _DuckLakeDialect(_DuckDbDialect):
    def retype(self, table: Relation, column: str, kind: str, value: str) -> str:
        """DuckLake alters a type only to a larger one of its kind, so a new column takes the place of the old."""
        name = self.name(column)
        return f"""
            alter table {table} add column _dq_retyped {kind};
            update {table} set _dq_retyped = {value};
            alter table {table} drop column {name};
            alter table {table} rename column _dq_retyped to {name}
        """


DUCKDB = _DuckDbDialect(
    "duckdb", quote_mark='"', text_type="varchar", time_type="timestamptz", double_type="DOUBLE", scans_once=False
)
DUCKLAKE = _DuckLakeDialect(**vars(DUCKDB))
