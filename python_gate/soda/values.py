"""The items of `valid values` and the other lists. Soda reads YAML 1.2, where `no` is text and `010` is ten.

A number must stay a number in SQL: DuckDB rounds the text '2.6' to 3 before it compares it with an integer.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from python_gate import sql

Value = str | int | float | bool

_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
}
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_INTEGER_IN_ANOTHER_BASE = re.compile(r"[-+]?0(?:x[0-9a-fA-F]+|o[0-7]+|b[01]+)")
_FRACTION = re.compile(rf"[-+]?(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def of_unquoted(text: str) -> Value | None:
    """What Soda makes of an item that is written without quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _INTEGER_IN_ANOTHER_BASE.fullmatch(text):
        return int(text, 0)
    if _FRACTION.fullmatch(text):
        return float(text)
    return text


def are_of_one_kind(items: Sequence[object]) -> bool:
    """All texts or all numbers. For Soda, true and false are numbers."""
    return all(isinstance(item, str) for item in items) or all(isinstance(item, int | float) for item in items)


def literal(value: Value) -> str:
    return sql.literal(value) if isinstance(value, str) else str(value)
