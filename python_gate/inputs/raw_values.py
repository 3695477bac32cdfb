"""DuckDB's SQL that takes a rejected row's `raw_values` apart, and loses no digit.

DuckDB rounds a number to a double as it parses JSON. So a long one is first hidden in a string, behind a mark.
A cell is one value as JSON text, in which a number is written as Python prints it.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from python_gate import sql
from python_gate.inputs.spellings import significant_digits
from python_gate.sql import Relation

_MARK = os.urandom(8).hex()
STRING = r'"(?:[^"\\]|\\.)*"'
_LONG_NUMBER = r"-?[0-9][0-9.eE+-]{15,}|-?[0-9.]+[eE][+-]?[0-9]{3,}"
# A nested value, or a number that DuckDB doesn't print as Python does. Most rows have neither, and are spared the care.
# N, I, n and i start NaN and Infinity, but for `null`.
_NEEDS_CARE = r"""regexp_matches(raw_values, '":\s*-?(?:[\[{NIni][^u]|0\.0000|[0-9.]{16}|[0-9.]+[eE])')"""

# A file of rejected rows is read a few times and removed, so it isn't worth compressing.
FILE_OPTIONS = (
    "format parquet, compression uncompressed, row_group_size 30000, write_bloom_filter false, preserve_order true"
)
IS_EMPTY = "coalesce(raw_values, '{}') = '{}'"


def rows_in(files: Sequence[Path]) -> Relation:
    """The rows that `store.quarantine.download` wrote. `file_row_number` counts each file's from 0."""
    if not files:
        texts = ["id", "reason", "place", "batch_id", "malformed_line", "raw_values"]
        items = ", ".join(f"null::varchar as {name}" for name in texts)
        return sql.subquery(f"select {items}, 0::bigint as rejected_at, 0 as file_row_number limit 0")
    listed = ", ".join(map(sql.literal, files))
    return Relation(f"read_parquet([{listed}], hive_partitioning = false, file_row_number = true)")


def cells(keys: Sequence[str]) -> str:
    """A list with the cell of each key: 'null' for a null, and null if the row lacks the key."""
    careful = f"list_transform({_extracted(_hidden('raw_values'), keys)}, lambda cell: {_restored('cell')})"
    return f"case when {_NEEDS_CARE} then {careful} else {_extracted('raw_values', keys)} end"


def texts(keys: Sequence[str]) -> str:
    """A list with the value of each key, as an export shows it."""
    careful = f"list_transform({cells(keys)}, lambda cell: {_text('cell')})"
    return f"case when {_NEEDS_CARE} then {careful} else json_extract_string(raw_values, {_pointers(keys)}) end"


def _text(cell: str) -> str:
    return f"""case
        when starts_with({cell}, '"') then {cell} ->> '$'
        when {is_nested(cell)} then {outside_strings(cell, "[,:]", "", " ")}
        else nullif({cell}, 'null')
    end"""


def is_nested(cell: str) -> str:
    return f"(starts_with({cell}, '[') or starts_with({cell}, '{{'))"


def is_number(cell: str) -> str:
    return f"(try_cast({cell} as double) is not null)"


def is_whole(number: str) -> str:
    return f"regexp_full_match({number}, '-?[0-9]+')"


def is_double(number: str) -> str:
    """Whether a double has all its digits. A float was written in its shortest form; a longer number was a decimal."""
    return f"({significant_digits(number)} = {significant_digits(_as_double(number))})"


def comparable(document: str) -> str:
    """JSON in one spelling, or null if it is none. An export by release 0.1.0 has quotes round a nested decimal."""
    unquoted = f"""regexp_replace({document}, '"({_LONG_NUMBER})"', '\\1', 'g')"""
    return f"case when json_valid({document}) then try(cast(json({_hidden(unquoted)}) as varchar)) end"


def _pointers(keys: Sequence[str]) -> str:
    pointers = ("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
    return f"[{', '.join(map(sql.literal, pointers))}]"


def _extracted(document: str, keys: Sequence[str]) -> str:
    return f"cast(json_extract({document}, {_pointers(keys)}) as varchar[])"


def _as_double(number: str) -> str:
    return f"cast(try_cast({number} as double) as varchar)"


def _hidden(document: str) -> str:
    return outside_strings(document, _LONG_NUMBER, f'"{_MARK}', '"')


def _restored(cell: str) -> str:
    number = f"{cell}[{len(_MARK) + 2}:-2]"
    return f"""case
        when starts_with({cell}, '"{_MARK}') then {_printed(number)}
        when {is_nested(cell)} then regexp_replace({cell}, '"{_MARK}([^"]*)"', '\\1', 'g')
        when {is_number(cell)} then {_printed(cell)}
        else {cell}
    end"""


def _printed(number: str) -> str:
    return f"case when not {is_whole(number)} and {is_double(number)} then {_as_double(number)} else {number} end"


def outside_strings(document: str, pattern: str, before: str, after: str) -> str:
    """Puts text round each match that is in no string. JSON holds no control character, so two can stand in for it."""
    marked = f"regexp_replace({document}, '({STRING})|({pattern})', '\\1' || chr(1) || '\\2' || chr(2), 'g')"
    matches_only = f"replace({marked}, chr(1) || chr(2), '')"
    return f"replace(replace({matches_only}, chr(1), {sql.literal(before)}), chr(2), {sql.literal(after)})"
