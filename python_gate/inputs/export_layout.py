"""The headings and cells of an export, on which writing it and reading it back must agree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.sql import Relation

ID = "_reject_id"
# After the raw values: each heading, with its field of `RejectedRow`.
ABOUT = {
    ID: "id",
    "reject_reason": "reason",
    "_place": "place",
    "_rejected_at": "rejected_at",
    "_batch": "batch_id",
    "_malformed_line": "malformed_line",
}
_FORMULA = r"'*[=+\-@\t\r]"  # a spreadsheet would run it
_PLAIN_NUMBER = r"'*[-+][0-9.,]+"  # but this is safe
_FORMULA_STARTS = ", ".join(str(ord(start)) for start in "'=+-@\t\r")
_XLSX_CELL = 32_767

Columns = dict[str, list[str]]  # each column of raw values, with the keys that spell its name in any case


def columns_of(con: DuckDBPyConnection, rows: Relation) -> Columns:
    """In the order in which they first came."""
    query = f"""
        select json_keys(raw_values) from {rows} where raw_values is not null
        group by 1 order by min(file_row_number)
    """
    spellings: Columns = {}
    for key in dict.fromkeys(key for (keys,) in con.execute(query).fetchall() for key in keys):
        spellings.setdefault(key.lower(), []).append(key)
    return {keys[0]: keys for keys in spellings.values()}


def keys_of(columns: Columns) -> list[str]:
    return [key for keys in columns.values() for key in keys]


def picked(columns: Columns, values: str) -> dict[str, str]:
    """SQL for each column, from a list that has a value for each of `keys_of`."""
    items = {key: f"{values}[{at}]" for at, key in enumerate(keys_of(columns), 1)}
    return {name: f"coalesce({', '.join(items[key] for key in keys)})" for name, keys in columns.items()}


def heading(name: str) -> str:
    return f"{name} (data)" if name.lower() in ABOUT else name


def written_heading(name: str, suffix: str) -> str:
    return f"'{heading(name)}" if suffix == ".csv" and _looks_like_formula(name) else heading(name)


def data_headings(written: Sequence[str], known: Iterable[str], suffix: str) -> tuple[dict[str, str], list[str]]:
    """The file's headings that are `known` columns, each with its column, and those that the owner added."""
    columns = {heading(name).lower(): name for name in known}
    found = {}
    added = []
    for each in written:
        is_guarded = suffix == ".csv" and _looks_like_formula(each)
        bare = (each.removeprefix("'") if is_guarded else each).lower()
        if bare in columns:
            found[each] = columns[bare]
        elif bare not in ABOUT:
            added.append(each)
    return found, added


def written(text: str, suffix: str) -> str:
    """SQL for a text as this kind of file holds it."""
    if suffix == ".csv":
        return f"case when {_is_formula(text)} then '''' || {text} when {text} <> '' then {text} end"
    return f"left({text}, {_XLSX_CELL})" if suffix == ".xlsx" else text


def unguarded(text: str, suffix: str) -> str:
    """SQL for a file's text without the quote that `written` puts before a formula."""
    if suffix != ".csv":
        return text
    return f"case when starts_with({text}, '''') and {_is_formula(text)} then substr({text}, 2) else {text} end"


def _looks_like_formula(name: str) -> bool:
    return bool(re.match(_FORMULA, name)) and not re.fullmatch(_PLAIN_NUMBER, name)


def _is_formula(text: str) -> str:
    starts_like_one = f"regexp_matches({text}, {sql.literal('^' + _FORMULA)})"
    is_safe = f"regexp_full_match({text}, {sql.literal(_PLAIN_NUMBER)})"
    return f"case when ascii({text}) in ({_FORMULA_STARTS}) then {starts_like_one} and not {is_safe} else false end"
