"""The one place where names and values become SQL text."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

_SPARK = ContextVar("spark", default=False)
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"|`([^`]*)`|([^\W\d][\w$]*)""")


@contextmanager
def for_spark() -> Iterator[None]:
    """Within it, names and values are written as Spark reads them, not DuckDB."""
    token = _SPARK.set(True)
    try:
        yield
    finally:
        _SPARK.reset(token)


def name(*parts: str) -> str:
    """A quoted identifier; several parts make a qualified one."""
    mark = "`" if _SPARK.get() else '"'
    return ".".join(mark + part.replace(mark, mark * 2) + mark for part in parts)


def names(columns: Iterable[str]) -> str:
    return ", ".join(map(name, columns))


def literal(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool | int):
        return str(value).lower()
    if isinstance(value, float):
        return f"cast('{value!r}' as double)"
    if isinstance(value, dt.datetime):
        return f"{'timestamp' if _SPARK.get() else 'timestamptz'} '{value.isoformat(' ')}'"
    if _SPARK.get():  # it escapes with backslashes, and substitutes ${name} even between quotes
        return "'" + re.sub(r"['\\{]", r"\\\g<0>", str(value)) + "'"
    text = "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
    return f"({text})" if "\0" in str(value) else text


def any_of(predicates: Iterable[str]) -> str:
    return "(" + (" or ".join(f"({predicate})" for predicate in predicates) or "false") + ")"


def all_of(predicates: Iterable[str | None]) -> str:
    return "(" + (" and ".join(f"({predicate}\n)" for predicate in predicates if predicate) or "true") + ")"


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    """The identifiers and keywords of a piece of SQL, unquoted and in lower case, without its string literals."""
    found = (quoted.replace('""', '"') or ticked or bare for quoted, ticked, bare in _TOKEN.findall(text))
    return tuple(dict.fromkeys(word.lower() for word in found if word))
