"""Check `meta.dq`: a short, closed list of settings."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any

from python_gate import sql
from python_gate.contract import Column, Settings, Test
from python_gate.errors import ContractError
from python_gate.project import macros, quarantine_uri, sql_reader

# What a setting must be, in words, and a function that returns its value or raises ValueError.
Kind = tuple[str, Callable[[Any], Any]]


def _only(sound: object, value: Any) -> Any:
    if not sound:
        raise ValueError
    return value


def _choice(*options: str) -> Kind:
    return f"one of {', '.join(map(repr, options))}", lambda value: _only(value in options, value)


def _number(value: Any, high: float = math.inf) -> float:
    """Text counts, as that is what `env_var` returns."""
    return float(_only(not isinstance(value, bool) and 0 <= float(value) <= high, value))


def _texts(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(str(_only(type(item) in (str, int, float), item)) for item in items)


def _pattern(value: Any) -> str:
    try:
        return re.compile(_only(isinstance(value, str) and value, value)).pattern  # type: ignore[no-any-return]
    except re.error:
        raise ValueError from None


def _separator(value: Any) -> str:
    """In single quotes, YAML leaves a tab's escape as it is."""
    character = "\t" if value == "\\t" else value
    return str(_only(isinstance(character, str) and len(character) == 1 and character not in '"\r\n', character))


_TEXT: Kind = ("text", lambda value: str(_only(type(value) in (str, int) and value != "", value)))
_FLAG: Kind = ("true or false", lambda value: _only(isinstance(value, bool), value))
_COUNT: Kind = ("a whole number", lambda value: int(_only(_number(value).is_integer(), float(value))))

MODEL = {"inherit": _FLAG}
TEST = {"row_failures": _choice("fail", "quarantine"), **MODEL}
TABLE: dict[str, Kind] = {
    **TEST,
    "load": _choice("append", "merge", "replace"),
    "key": ("a column or a list of columns", _texts),
    "newer_by": _TEXT,
    "absent_keys": _choice("keep", "clear"),
    "deleted_when": ("a condition in SQL", _TEXT[1]),
    "replace_by": ("a column or a list of columns", _texts),
    "undo_days": ("a number of days", lambda value: _number(value, 36500)),
    "min_rows": _COUNT,
    "max_rows": _COUNT,
    "learn_volume": _FLAG,
    "max_quarantine_rate": ("a share from 0 to 1", lambda value: _number(value, 1)),
    "quarantine_uri": _TEXT,
    "extra_columns": _choice("add", "ignore", "fail"),
    "null_values": ("a list of texts, each in quotes", _texts),
    "encoding": _TEXT,
    "sheet": ("a sheet's name or a list of them", _texts),
    "header_rows": ("0, 1 or 2", lambda value: int(_only(str(value) in ("0", "1", "2"), value))),
    "skip_lines": ("a regular expression", _pattern),
    "separator": ("one character, in quotes", _separator),
    "quote": _choice("double", "none"),
    "escape": _choice("double", "backslash"),
    "records_at": _TEXT,
}
COLUMN: dict[str, Kind] = {
    "from": _TEXT,
    "format": ("a format or a list of them", _texts),
    "finer_digits": _choice("fail", "cut"),
    "decimal_mark": _choice(".", ","),
    "unit": (
        "a symbol or a word with no digit",
        lambda value: _only(re.fullmatch(r"\D*[^\d\s.,+-]\D*", value), value).strip(),
    ),
    "negative": _choice("minus", "parentheses", "trailing"),
    "timezone": _TEXT,
    "optional": _FLAG,
    "sensitive": _FLAG,
}
# The keys of `CheckConfig.from_yaml`.
PLAIN: dict[str, Kind] = {
    **{name: TABLE[name] for name in ("key", "min_rows", "max_rows", "row_failures", "quarantine_uri")},
    "table": _TEXT,
    "required": TABLE["key"],
    "max_lag_hours": ("a number of hours", _number),
    "batch_failures": _choice("fail"),
}


def checked(
    given: Any, known: dict[str, Kind], locate: Callable[[str], str], what: str = "`meta.dq`"
) -> dict[str, Any]:
    """The settings as typed values. `locate` gives the file and line of one by its name."""
    if not isinstance(given or {}, dict):
        raise ContractError(f"{locate('dq')}: {what} must hold settings by name, such as `{next(iter(known))}: ...`.")
    values: dict[str, Any] = {}
    for name, value in (given or {}).items():
        if name not in known:
            homes = {"a table or its source": TABLE, "a column": COLUMN} if known is not PLAIN else {}
            home = next((f"It belongs on {home}." for home, names in homes.items() if name in names), None)
            advice = home or f"Did you mean `{get_close_matches(str(name), known, 1, 0)[0]}`?"
            raise ContractError(f"{locate(name)}: `{name}` is not a setting of {what} here. {advice}")
        wanted, convert = known[name]
        try:
            if value is not None:
                values[name] = convert(value)
        except (ValueError, TypeError):
            raise ContractError(f"{locate(name)}: `{name}` must be {wanted}, not {value!r}.") from None
    return values


def table_settings(given: Any, locate: Callable[[str], str]) -> Settings:
    settings = Settings(**checked(given, TABLE, locate))
    if settings.load == "merge" and not settings.key:
        raise ContractError(f"{locate('load')}: `load: merge` needs `key`, the columns to merge on. Add it.")
    for name, mode in (("newer_by", "merge"), ("deleted_when", "merge"), ("replace_by", "replace")):
        if getattr(settings, name) and settings.load != mode:
            raise ContractError(f"{locate(name)}: `{name}` needs `load: {mode}`. Set that, or remove it.")
    try:
        quarantine_uri.parse(settings.quarantine_uri or "")
    except quarantine_uri.BadUri as why:
        raise ContractError(f"{locate('quarantine_uri')}: `quarantine_uri` {why}") from None
    if settings.max_rows is not None and (settings.min_rows or 0) > settings.max_rows:
        raise ContractError(f"{locate('min_rows')}: `min_rows` is above `max_rows`. Change one of them.")
    return settings


def with_names_of(settings: Settings, columns: Sequence[Column], adapter: str) -> Settings:
    """With each column that they name spelled as the table will have it."""
    declared = {column.name.lower(): column.name for column in columns}

    def spelled(name: str) -> str:
        return declared.get(name.lower()) or sql.unquoted(name, adapter)

    return settings._replace(
        key=tuple(map(spelled, settings.key)),
        newer_by=settings.newer_by and spelled(settings.newer_by),
        replace_by=tuple(map(spelled, settings.replace_by)),
    )


def model_settings(given: Any, locate: Callable[[str], str]) -> dict[str, Any]:
    """A source's settings do nothing on a model, but a whole folder may have been given them."""
    own = (
        {name: value for name, value in given.items() if name not in TABLE or name in MODEL}
        if isinstance(given, dict)
        else given
    )
    return checked(own, MODEL, locate)


def key_tests(settings: Settings, location: str, owner: str | None, adapter: str = "duckdb") -> tuple[Test, ...]:
    """`key` is a grain, and neither `newer_by` nor `replace_by` may be null."""
    quote = macros.macros(adapter).quote
    context = sql_reader.Context(adapter)
    about: dict[str, Any] = {"kind": "gate", "owner": owner, "location": location}
    tests = []
    if settings.key:
        grain = sql_reader.rule("grain", {"columns": [quote(column) for column in settings.key]}, context)
        tests.append(Test("key", "key", "key", settings.key, grain, **about))
    required = {f"replace_by.{column}": column for column in settings.replace_by}
    if settings.newer_by:
        required["newer_by"] = settings.newer_by
    for name, column in required.items():
        known = sql_reader.rule("dbt_not_null", {"column_name": quote(column)}, context)
        tests.append(Test(name, "key", name, (column,), known, **about))
    return tuple(tests)
