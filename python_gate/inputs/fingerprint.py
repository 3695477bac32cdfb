"""A batch's identity, from its values as they arrived. The contract has no say in it.

A file has as text what a frame has as a number, a time, a boolean or a null, so such text counts as that value.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import MALFORMED, NO_TEXTS, Batch, Field, Fingerprint
from python_gate.inputs import kinds
from python_gate.inputs.fit import NULLS
from python_gate.inputs.spellings import matches

# DuckDB's hash may change between its versions. These values show which hash made a fingerprint.
_CANARY = (
    "hash('DQ Gate, longer than 12 bytes', 'a', 7, 7.5::double, 7.5::decimal(9, 2), timestamp '2026-03-01', true, null)"
)
_NULL_HASH = "hash(null::varchar)"
_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d\d?)?"
_LOCAL_TIME = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"
_TRAILING_ZEROS = r"\.0+$|(\.\d*[1-9])0+$"
_SURE_DIGITS = 15  # two numbers of up to so many characters are never the same double
_TRUE = ("true", "True", "TRUE")
_FALSE = ("false", "False", "FALSE")
_NULL_WORDS = tuple(word for word in NULLS if word)
_WORDS = (*_TRUE, *_FALSE, *_NULL_WORDS)


class _Column(NamedTuple):
    name: str  # in lower case
    hash: str  # SQL for the hash of a value
    is_filled: bool  # known to have a value; else the query has to see
    lands_as_text: bool
    text: str | None  # SQL for the value's text, if that may differ where its hash doesn't


def fingerprint(con: DuckDBPyConnection, batch: Batch) -> Fingerprint:
    columns = sorted((_column(field, batch.arrow) for field in batch.fields), key=lambda column: column.name)
    hashed = _hashed(batch, columns)
    unsure = [at for at, column in enumerate(columns) if not column.is_filled]
    spelt = [at for at, column in enumerate(columns) if column.text]
    measures = [f"bool_or(h{at} != {_NULL_HASH})" for at in unsure]
    measures += [f"sum(t{at}) filter (where t{at} != h{at})" for at in spelt]
    total = _total(batch, range(len(columns)))
    [(canary, digest, *found)] = con.execute(
        f"select {', '.join([_CANARY, total, *measures])} from {hashed}"
    ).fetchall()
    empty = {at for at, is_filled in zip(unsure, found, strict=False) if not is_filled}
    filled = [at for at in range(len(columns)) if at not in empty]
    if empty:  # a column of nulls counts as no column
        [(digest,)] = con.execute(f"select {_total(batch, filled)} from {hashed}").fetchall()
    sums = dict(zip(spelt, found[len(unsure) :], strict=True))
    texts = {column.name: _text_digest(column, sums.get(at)) for at, column in enumerate(columns)}
    return Fingerprint(f"2.{canary:x}", _digest([str(digest), [columns[at].name for at in filled]]), texts)


def format_1_fingerprint(con: DuckDBPyConnection, batch: Batch) -> Fingerprint:
    """From the typed values, and the raw text of those that don't fit. The runs that have it are kept for ever."""
    fields = sorted((field for field in batch.fields if field.lands), key=lambda field: field.name.lower())
    odd = [f"case when {field.misfit} then {sql.name(field.raw)}::varchar end" for field in fields if field.misfit]
    if batch.malformed:
        odd.append(MALFORMED)
    of_odd = "null"
    if odd:
        listed = ", ".join(odd)
        of_odd = f"sum(hash(concat_ws(chr(31), {listed}))) filter (where coalesce({listed}) is not null)"
    of_rows = f"sum(hash(hash({sql.names(field.name for field in fields) or 0})))"
    [(canary, *sums)] = con.execute(f"select {_CANARY}, {of_rows}, {of_odd} from {batch.relation}").fetchall()
    digest = hashlib.sha256(repr([sums, [field.name.lower() for field in fields]]).encode()).hexdigest()
    return Fingerprint(f"{canary:x}", digest[:32])


def row_identity(raw_values: str, columns: Sequence[str]) -> str:
    """SQL for the hash of one row, from its raw values as a JSON object."""
    # A JSON pointer can name any key.
    pointers = ["/" + column.replace("~", "~0").replace("/", "~1") for column in columns]
    texts = f"json_extract_string({raw_values}, [{', '.join(map(sql.literal, pointers))}]::varchar[])"
    return f"hash(list_transform({texts}, lambda cell: {_text_hash('cell')}))"


def _hashed(batch: Batch, columns: Sequence[_Column]) -> str:
    items = [f"{column.hash} as h{at}" for at, column in enumerate(columns)]
    items += [f"hash({column.text}) as t{at}" for at, column in enumerate(columns) if column.text]
    items.append(MALFORMED if batch.malformed else "0")
    return f"(select {', '.join(items)} from {batch.relation})"


def _total(batch: Batch, positions: Sequence[int]) -> str:
    """A sum, as xor would cancel a pair of equal rows."""
    hashes = [f"h{at}" for at in positions]
    if batch.malformed:
        hashes.append(MALFORMED)
    return f"sum(hash(hash({', '.join(hashes) or 0})))"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _text_digest(column: _Column, total: int | None) -> str | None:
    if not column.lands_as_text:
        return None
    return NO_TEXTS if total is None else f"{total % 2**64:x}"


def _column(field: Field, table: Any) -> _Column:
    raw = sql.name(field.raw)
    name = field.name.lower()
    kind = kinds.named(field.raw_type)
    array = None if table is None else table[field.raw]
    has_values = array is not None and array.null_count < len(array)
    if typed := _typed_hash(raw, kind):
        # A number that lands as text has no spelling to compare, but a column of nulls does.
        return _Column(name, typed, has_values, kind == kinds.NULL, None)
    lands_as_text = kinds.named(field.type).kind in ("text", "json")
    if kind == kinds.TEXT and array is not None and _is_plain_text(array):
        return _Column(name, f"hash({raw})", has_values, lands_as_text, None)
    text = _as_text(raw, kind)
    return _Column(name, _text_hash(text), False, lands_as_text, text if lands_as_text else None)


def _typed_hash(raw: str, kind: kinds.Type) -> str | None:
    """A short cut for the usual types, which gives what `_text_hash` gives for the value's text."""
    if kind == kinds.NULL:
        return _NULL_HASH
    if kind.sql in ("BOOLEAN", "DOUBLE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"):
        return f"hash({raw})"
    if kind.kind == "date":
        return f"hash(try_cast({raw} as timestamp))"
    as_double = f"hash(cast({raw} as double))"
    if kind.sql in ("TINYINT", "SMALLINT", "INTEGER") or (kind.kind == "decimal" and kind.precision <= 12):
        return as_double
    if kind.kind == "integer":
        is_short = f"{raw} > -{10 ** (_SURE_DIGITS - 1)} and {raw} < {10**_SURE_DIGITS}"
        return f"case when {is_short} then {as_double} else hash(cast({raw} as varchar)) end"
    return None


def _as_text(raw: str, kind: kinds.Type) -> str:
    if kind.kind == "nested":
        return f"cast(to_json({raw}) as varchar)"
    text = f"cast({raw} as varchar)"
    if kind.kind == "json":
        return f"""(case when starts_with({text}, '"') then {raw} ->> '$' else nullif({text}, 'null') end)"""
    return text


def _text_hash(text: str) -> str:
    """The digits and the minus sign sort before a colon, so most text is spared the patterns."""

    def is_among(words: Sequence[str]) -> str:
        return f"{text} in ({', '.join(map(sql.literal, words))})"

    return f"""case
        when {text} < ':' then case
            when {matches(text, _NUMBER)} then {_number_hash(text)}
            when {matches(text, _LOCAL_TIME + "(Z|[+]00(:00)?)?")} then {_time_hash(text, "timestamp")}
            when {matches(text, _LOCAL_TIME + "[+-][0-9:]+")} then {_time_hash(text, "timestamptz")}
            else hash(nullif({text}, '')) end
        when strlen({text}) > {max(map(len, _WORDS))} then hash({text})
        when {is_among(_NULL_WORDS)} then {_NULL_HASH}
        when {is_among(_TRUE)} then hash(true)
        when {is_among(_FALSE)} then hash(false)
        else hash({text})
    end"""


def _number_hash(text: str) -> str:
    """A long number counts as a double only if that keeps all its digits."""
    number = f"cast({text} as double)"
    bare = rf"regexp_replace({text}, '{_TRAILING_ZEROS}', '\1')"
    is_double = (
        f"strlen({text}) <= {_SURE_DIGITS} or strlen({bare}) <= {_SURE_DIGITS} or cast({number} as varchar) = {bare}"
    )
    return f"case when {is_double} then hash({number}) else hash({bare}) end"


def _time_hash(text: str, kind: str) -> str:
    instant = f"try_cast({text} as {kind})"
    return f"case when {instant} is null then hash({text}) else hash({instant}) end"


def _is_plain_text(array: Any) -> bool:
    """Whether no value of an Arrow column can stand for another. A look at the first bytes mostly settles that."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    if array.type not in (pa.string(), pa.large_string()):
        return False
    shortest = pc.min(pc.binary_length(array)).as_py()
    if not shortest:
        return shortest is None
    is_first_byte = np.zeros(256, bool)
    for chunk in array.chunks:
        _, offsets, data = chunk.buffers()
        if len(chunk) > chunk.null_count:
            starts = np.frombuffer(offsets, "int32" if array.type == pa.string() else "int64")
            starts = starts[chunk.offset : chunk.offset + len(chunk)]
            is_first_byte[np.frombuffer(data, "uint8").take(starts, mode="clip")] = True
    if is_first_byte[list(b"-0123456789")].any():
        return False
    if shortest > max(map(len, _WORDS)) or not is_first_byte[[ord(word[0]) for word in _WORDS]].any():
        return True
    return not pc.any(pc.is_in(array, pa.array(_WORDS, array.type))).as_py()
