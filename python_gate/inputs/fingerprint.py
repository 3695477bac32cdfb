"""A batch's identity, from its values as they arrived. The contract has no say in it.

A file has as text what a frame has as a number, a time, a boolean or a null, so such text counts as that value.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import MALFORMED, Batch, Field, Fingerprint, Spelling
from python_gate.inputs import kinds
from python_gate.inputs.fit import NULLS, Reading
from python_gate.inputs.spellings import matches, significant_digits
from python_gate.inputs.workbench import unoptimized

# DuckDB's hash may change between its versions. These values show which hash made a fingerprint.
_CANARY = (
    "hash('DQ Gate, longer than 12 bytes', 'a', 7, 7.5::double, 7.5::decimal(9, 2), timestamp '2026-03-01', true, null)"
)
_ABSENT = "_dq_absent"  # among the spellings: a key that a record lacks is another way of writing a null
_NULL_HASH = "hash(null::varchar)"
_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d\d?)?"
_LOCAL_TIME = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"
_TRAILING_ZEROS = r"\.0+$|(\.\d*[1-9])0+$"
_PLANNING_COUNTS_BELOW = 50_000  # rows
_IN_A_LIST = 16  # columns; taking one value out of a list costs as much as the list is long
_SURE_DIGITS = 15  # two numbers of up to so many characters are never the same double
_TRUE = ("true", "True", "TRUE")
_FALSE = ("false", "False", "FALSE")
_NULL_WORDS = tuple(word for word in NULLS if word)
_WORDS = (*_TRUE, *_FALSE, *_NULL_WORDS)


class _Column(NamedTuple):
    field: Field
    hash: str | None = None  # SQL for the hash of a value, where its type or a look at Arrow's memory gives a short cut
    text: str | None = None  # else SQL for the value as text
    is_filled: bool = False  # known to have a value; else the query has to see
    parsed: Any = None  # the numbers or times that its texts stand for, as an Arrow column that `hash` reads

    @property
    def name(self) -> str:
        return self.field.arrived_as

    @property
    def spelt(self) -> str | None:
        """SQL for what must be equal too, beside the hash."""
        if self.field.reading:
            return f"cast({sql.name(self.field.name)} as varchar)"
        return self.text if self.field.type == kinds.TEXT.sql else None


class _Sums(NamedTuple):
    canary: int
    of_rows: int | None
    empty: set[str]  # the columns that have no value
    spellings: dict[str, Spelling]


def fingerprint(con: DuckDBPyConnection, batch: Batch) -> Fingerprint:
    arrived = [field for field in batch.fields if field.heading != ""]
    columns = sorted((_column(field, batch.arrow) for field in arrived), key=lambda column: column.name)
    if parsed := {_parsed_name(column.field): column.parsed for column in columns if column.parsed is not None}:
        batch = _beside(con, batch, parsed)
    sums = _sums(con, batch, columns, in_rows=columns)
    filled = [column for column in columns if column.name not in sums.empty]
    if sums.empty:  # a column of nulls counts as no column
        sums = _sums(con, batch, columns, in_rows=filled)
    digest = hashlib.sha256(json.dumps([sums.of_rows, [column.name for column in filled]]).encode()).hexdigest()
    texts: dict[str, Spelling | None] = {}
    for column in columns:
        # Text that stands for nothing else is spelt as a missing column is. A number has no spelling to compare.
        is_plain = column.field.type == kinds.TEXT.sql and column.field.raw_type in (kinds.TEXT.sql, kinds.NULL.sql)
        texts[column.name] = sums.spellings.get(column.name, Spelling() if is_plain else None)
    if absences := [column.field.absent for column in columns if column.field.absent]:
        values = ", ".join([*(sql.name(column.field.raw) for column in columns), *absences])
        [(total,)] = con.execute(f"select sum(hash({values})) from {batch.relation}").fetchall()
        texts[_ABSENT] = Spelling(nulls=_hex(total))
    return Fingerprint(f"2.{sums.canary:x}", digest[:32], texts)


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
    return f"hash({_text_hashes(texts)})"


def _sums(con: DuckDBPyConnection, batch: Batch, columns: Sequence[_Column], in_rows: Sequence[_Column]) -> _Sums:
    """Sums, as xor would cancel a pair of equal rows. A row's hash is of the columns `in_rows`."""
    at = {column.name: position for position, column in enumerate(columns)}
    parts = [f"h{at[column.name]}" for column in in_rows]
    if batch.malformed:
        parts.append(MALFORMED)
    rows = f"select *, hash(hash({', '.join(parts) or 0})) as of_row from {_hashed(batch, columns)}"
    unsure = [column for column in columns if not column.is_filled]
    spelt = [column for column in columns if column.spelt]
    measures = [_CANARY, "sum(of_row)", *(f"bool_or(h{at[column.name]} != {_NULL_HASH})" for column in unsure)]
    for column in spelt:
        value = f"h{at[column.name]}"
        text = f"t{at[column.name]}"
        for is_null in ("!=", "="):  # not `filter`, whose cost grows with the square of the columns
            differs = f"{text} != {value} and {value} {is_null} {_NULL_HASH}"
            measures.append(f"sum(case when {differs} then hash(xor(of_row, {text})) end)")
    with unoptimized(con) if batch.rows < _PLANNING_COUNTS_BELOW else nullcontext():
        found = iter(con.execute(f"select {', '.join(measures)} from ({rows})").fetchall()[0])
    return _Sums(
        canary=next(found),
        of_rows=next(found),
        empty={column.name for column in unsure if not next(found)},
        spellings={column.name: Spelling(_reading(column), _hex(next(found)), _hex(next(found))) for column in spelt},
    )


def _hashed(batch: Batch, columns: Sequence[_Column]) -> str:
    """A relation with each value's hash as h0, h1 and so on, and that of its `spelt` as t0, t1."""
    hashes = {column.name: column.hash or _text_hash(str(column.text)) for column in columns}
    lists = []
    if batch.rows < _PLANNING_COUNTS_BELOW:  # `_text_hash` is slow to plan, so one serves a list of several columns
        texts = [column for column in columns if column.text]
        for start in range(0, len(texts), _IN_A_LIST):
            listed = texts[start : start + _IN_A_LIST]
            values = ", ".join(str(column.text) for column in listed)
            lists.append(f"{_text_hashes(f'[{values}]')} as _dq_list{start}")
            hashes |= {column.name: f"_dq_list{start}[{nth}]" for nth, column in enumerate(listed, 1)}
    items = [MALFORMED if batch.malformed else "0"]
    items += [f"{hashes[column.name]} as h{at}" for at, column in enumerate(columns)]
    items += [f"hash({column.spelt}) as t{at}" for at, column in enumerate(columns) if column.spelt]
    rows = f"(select *, {', '.join(lists)} from {batch.relation})" if lists else batch.relation
    return f"(select {', '.join(items)} from {rows})"


def _reading(column: _Column) -> str:
    """As a digest, since `null_values` may come from the environment."""
    reading = column.field.reading
    return hashlib.sha256(reading.encode()).hexdigest()[:8] if reading else Spelling().reading


def _hex(total: int | None) -> str:
    return f"{(total or 0) % 2**64:x}"


def _column(field: Field, table: Any) -> _Column:
    raw = sql.name(field.raw)
    kind = kinds.named(field.raw_type)
    array = None if table is None else table[field.raw]
    has_values = array is not None and array.null_count < len(array)
    if kind.kind == "integer" and has_values and _is_short(array):
        return _Column(field, hash=f"hash(cast({raw} as double))", is_filled=True)
    if typed := _typed_hash(raw, kind):
        return _Column(field, hash=typed, is_filled=has_values)
    if kind == kinds.TEXT and array is not None and _is_plain_text(array):
        return _Column(field, hash=f"hash({raw})", is_filled=has_values)
    if has_values and kind in (kinds.TEXT, kinds.JSON) and (parsed := _parsed(array, kind, field)):
        values, parsed_kind = parsed
        return _Column(
            field, hash=_typed_hash(sql.name(_parsed_name(field)), parsed_kind), is_filled=True, parsed=values
        )
    return _Column(field, text=_as_text(raw, kind))


def _parsed(array: Any, kind: kinds.Type, field: Field) -> tuple[Any, kinds.Type] | None:
    """If all the texts are the most usual numbers or times, those. The field's type only says which to try."""
    import pyarrow.compute as pc

    from python_gate.inputs import casts, vectors

    landed = kinds.named(field.type)
    if landed.number and pc.max(pc.binary_length(vectors.storage(array))).as_py() <= _SURE_DIGITS:
        target = kinds.DOUBLE
    elif landed.kind in ("date", "timestamp"):
        target = landed if landed.kind == "date" else kinds.TIMESTAMP
    else:
        return None
    found = casts.usual(array, Reading(kind, target, cells=kind == kinds.JSON))
    return (found.values, target) if found and found.values.null_count == array.null_count else None


def _parsed_name(field: Field) -> str:
    return f"_dq_parsed_{field.raw}"


def _beside(con: DuckDBPyConnection, batch: Batch, arrays: dict[str, Any]) -> Batch:
    """The batch with more columns."""
    from python_gate.inputs import vectors

    own = dict(zip(batch.arrow.column_names, batch.arrow.columns, strict=True))
    con.register("_dq_parsed", vectors.table(own | arrays))
    return batch._replace(relation=sql.Relation("_dq_parsed"))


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


def _text_hashes(texts: str) -> str:
    return f"list_transform({texts}, lambda _dq_cell: {_text_hash('_dq_cell')})"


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
    """A long number counts as a double only if it is a fraction, and that keeps all its digits."""
    number = f"cast({text} as double)"
    bare = rf"regexp_replace({text}, '{_TRAILING_ZEROS}', '\1')"
    is_fraction = f"regexp_matches({text}, '[.eE]')"
    prints = (number, f"printf('%.16e', {number})")  # in its fewest digits, and in all that a double has
    keeps_digits = sql.any_of(f"{significant_digits(text)} = {significant_digits(each)}" for each in prints)
    is_double = f"strlen({text}) <= {_SURE_DIGITS} or ({is_fraction} and {keeps_digits})"
    return f"case when {is_double} then hash({number}) else hash({bare}) end"


def _time_hash(text: str, kind: str) -> str:
    """A timestamp hashes as its microseconds do. Text that names no time, such as 2026-02-30, still has to differ."""
    return f"hash(coalesce(epoch_us(try_cast({text} as {kind})), cast(hash({text}) >> 1 as bigint)))"


def _is_short(integers: Any) -> bool:
    """Whether every number of an Arrow column is exact as a double, so that none needs a look of its own."""
    import pyarrow.compute as pc

    return all(len(str(end)) <= _SURE_DIGITS for end in pc.min_max(integers).as_py().values())


def _is_plain_text(array: Any) -> bool:
    """Whether no value of an Arrow column can stand for another. A look at the first bytes mostly settles that."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from python_gate.inputs import vectors

    if array.type not in (pa.string(), pa.large_string()):
        return False
    is_first_byte = vectors.first_bytes(array)
    if is_first_byte[list(b"\0-0123456789")].any():
        return False
    if not is_first_byte[[ord(word[0]) for word in _WORDS]].any():
        return True
    return not pc.any(pc.is_in(array, pa.array(_WORDS, array.type))).as_py()
