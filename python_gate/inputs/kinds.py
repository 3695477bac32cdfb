"""DuckDB's types, sorted into the few kinds that typing tells apart."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

_KINDS = {
    "nested": r".*\]|(STRUCT|MAP|UNION|TUPLE)\(.*",
    "text": "VARCHAR",
    "integer": "U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM",
    "decimal": r"DECIMAL.*",
    "float": "DOUBLE|FLOAT",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP.*",
    "time": "TIME(_NS)?",
    "json": "JSON",
    "blob": "BLOB",
    "uuid": "UUID",
    "enum": "ENUM.*",
    "null": '"NULL"',
}


class Type(NamedTuple):
    sql: str  # DuckDB's own name for it
    kind: str
    precision: int = 0
    scale: int = 0
    length: int | None = None  # of a varchar(n), which DuckDB itself doesn't enforce

    @property
    def number(self) -> bool:
        return self.kind in ("integer", "decimal", "float")

    @property
    def temporal(self) -> bool:
        return self.kind in ("date", "timestamp", "time")

    @property
    def aware(self) -> bool:
        return self.sql in ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS")

    @property
    def nanos(self) -> bool:
        return self.sql.endswith("_NS")

    @property
    def words(self) -> str:
        if self.kind == "text":
            return "text" if self.length is None else f"text of at most {self.length} characters"
        name = self.sql if self.kind in ("enum", "nested") else self.sql.lower().replace(" with time zone", "tz")
        return f"{'an' if name[0] in 'iE' else 'a'} {name}"


@lru_cache(maxsize=1024)
def named(sql: str) -> Type:
    """The type of a name as DuckDB prints it."""
    kind = next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, sql, re.DOTALL)), "other")
    return Type(sql, kind, *map(int, re.findall(r"\d+", sql) if kind == "decimal" else ()))


TEXT = named("VARCHAR")
JSON = named("JSON")
NULL = named('"NULL"')
BIGINT = named("BIGINT")
DOUBLE = named("DOUBLE")
TIMESTAMP = named("TIMESTAMP")
TIMESTAMPTZ = named("TIMESTAMP WITH TIME ZONE")
