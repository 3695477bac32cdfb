"""Postgres' types, and the DuckDB types in which their values are read. The core knows a type by one name."""

from __future__ import annotations

import re
from typing import NamedTuple

from python_gate import sql
from python_gate.inputs import kinds

_LOCAL = {
    **{name: name for name in ("SMALLINT", "INTEGER", "BIGINT", "BOOLEAN", "DATE", "UUID", "INTERVAL", "JSON")},
    **{name: name for name in ("TIME", "TIME WITH TIME ZONE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")},
    **dict.fromkeys(("TEXT", "VARCHAR", "CHARACTER", "BPCHAR"), "VARCHAR"),
    "REAL": "FLOAT",
    "DOUBLE PRECISION": "DOUBLE",
    "JSONB": "JSON",
    "BYTEA": "BLOB",
}
_FROM_LOCAL = {
    **{local: name for name, local in _LOCAL.items()},
    **{"VARCHAR": "TEXT", "TINYINT": "SMALLINT", "UTINYINT": "SMALLINT", "USMALLINT": "INTEGER", "UINTEGER": "BIGINT"},
    **{"UBIGINT": "DECIMAL(20,0)", "HUGEINT": "DECIMAL(38,0)", "UHUGEINT": "DECIMAL(38,0)", "BIGNUM": "DECIMAL(38,0)"},
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "TIMESTAMP"),
    **{"TIMESTAMPTZ_NS": "TIMESTAMP WITH TIME ZONE", "TIME_NS": "TIME"},
}
_SIZED = re.compile(r"([A-Z ]+?)(?:\((\d+)(?:,(-?\d+))?\))?( WITH TIME ZONE)?")
_ANY_NUMBER = "DECIMAL(38,18)"  # for a `numeric` without limits
_MOST_DIGITS = 38  # of DuckDB's decimals


def name_of(formatted: str) -> str:
    """From what `format_type` prints. A built-in type is written as DuckDB would, as far as Postgres takes that."""
    name = formatted.upper().replace(" WITHOUT TIME ZONE", "")
    name = re.sub("^NUMERIC", "DECIMAL", name.replace("CHARACTER VARYING", "VARCHAR"))
    return name if of(name).is_built_in else formatted


class Type(NamedTuple):
    name: str
    local: str = "VARCHAR"
    is_built_in: bool = False  # else only Postgres can say which texts are its values: an enum, a domain, `inet`
    length: int | None = None
    second_digits: int | None = None

    @property
    def is_list(self) -> bool:
        return self.local.endswith("]")

    def refuses(self, value: str) -> str | None:
        """DuckDB's SQL: the local value is one that Postgres would change, or would stop a whole `COPY` for."""
        if self.is_list:
            item = of(self.name.removesuffix("[]")).refuses("_dq_item")
            return item and f"len(list_filter({value}, lambda _dq_item: {item})) > 0"
        if self.local == "VARCHAR":
            tests = [f"contains({value}, chr(0))"]
            return sql.any_of(tests + ([f"length({value}) > {self.length}"] if self.length else []))
        if self.local == "JSON":
            has_nul = rf"regexp_matches(cast({value} as varchar), '(^|[^\\])(\\\\)*\\u0000')"
            return sql.any_of([has_nan(value), has_nul]) if self.name == "JSONB" else has_nan(value)
        if self.second_digits is not None:
            return f"microsecond({value}) % {10 ** (6 - self.second_digits)} != 0"
        return None

    def to_text(self, value: str) -> str:
        """DuckDB's SQL for the value as Postgres reads it."""
        if self.is_list:
            element = of(self.name.removesuffix("[]")).to_text("_dq_item")
            quoted = rf"""'"' || replace(replace(cast({element} as varchar), '\', '\\'), '"', '\"') || '"'"""
            items = f"list_transform({value}, lambda _dq_item: coalesce({quoted}, 'NULL'))"
            return f"case when {value} is not null then '{{' || coalesce(array_to_string({items}, ','), '') || '}}' end"
        if self.name == "DECIMAL":
            return f"rtrim(rtrim(cast(cast({value} as {self.local}) as varchar), '0'), '.')"
        return rf"'\x' || hex({value})" if self.local == "BLOB" else value

    def from_text(self, text: str) -> str:
        """DuckDB's SQL for the value of a text that Postgres wrote. A list comes as JSON."""
        if self.local == "BLOB":
            return f"unhex(substr({text}, 3))"
        return f"cast({f'cast({text} as json)' if self.is_list else text} as {self.local})"


def has_nan(json: str) -> str:
    """DuckDB's SQL: its JSON may have NaN or Infinity outside a text, and Postgres' may not."""
    return rf"""regexp_matches(regexp_replace(cast({json} as varchar), '"([^"\\]|\\.)*"', '', 'g'), 'NaN|Infinity')"""


def of(name: str) -> Type:
    if name.endswith("[]") and (element := of(name[:-2])).is_built_in:
        return Type(name, f"{element.local}[]", True)
    found = _SIZED.fullmatch(name)
    if not found:
        return Type(name)
    base = found[1] + (found[4] or "")
    size = int(found[2]) if found[2] else None
    if base == "DECIMAL":
        if size is None:
            return Type(name, _ANY_NUMBER, True)
        return Type(name, name, True) if 0 <= int(found[3] or 0) <= size <= _MOST_DIGITS else Type(name)
    if base not in _LOCAL:
        return Type(name)
    if _LOCAL[base] == "VARCHAR":
        return Type(name, "VARCHAR", True, length=size)
    return Type(name, _LOCAL[base], True, second_digits=size)


def from_local(local: str) -> str:
    """The type in which DuckDB's values land, if neither the contract nor the table has one."""
    kind = kinds.named(local).kind
    if kind == "decimal":
        return local
    if local.endswith("[]") and kinds.named(local[:-2]).kind not in ("nested", "json"):
        return from_local(local[:-2]) + "[]"
    return "JSONB" if kind == "nested" else _FROM_LOCAL.get(local, "TEXT")
