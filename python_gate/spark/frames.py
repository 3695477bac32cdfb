"""A Spark DataFrame -> Batch. A value is converted only if nothing of it is lost; Spark's own casts round and cut."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT, ROW, Batch, Field
from python_gate.contract import Column, Contract
from python_gate.engine.session import SqlError
from python_gate.errors import ContractError
from python_gate.inputs import kinds, matching
from python_gate.inputs.source import Arrived, Source
from python_gate.spark.session import EXACT_TIMES, SparkSession
from python_gate.store.warehouse import scratch

_SPELT = {
    "varchar|text|json|uuid": "string",
    "timestamptz|timestamp with time zone": "timestamp",
    "double precision": "double",
}
_FLOATS, _TIMES = ("float", "double"), ("date", "timestamp", "timestamp_ntz")
_ISO = r"\A\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[-+]\d\d(:?\d\d)?)?)?\z"
_PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_NUMBER = re.compile(r"(tiny|small|big)?int$|decimal|float|double")
_NESTING = re.compile(r"\w+<|>|[^<>,:]+:")  # a type's containers and field names
_SIZED = re.compile(r"(?:var)?char\s*\(\s*(\d+)\s*\)")
# Spark numbers a row by its partition, in the upper bits, and its position there.
_PLACE = f"concat('partition ', shiftright({ROW}, 33), ' row ', {ROW} % {2**33} + 1)"


def in_spark_types(db: SparkSession, contract: Contract) -> Contract:
    """The contract with each `data_type` as Spark names it."""
    columns = []
    for column in contract.columns:
        given = (column.data_type or "").strip().lower()
        spelt = next((ours for theirs, ours in _SPELT.items() if re.fullmatch(theirs, given)), given)
        try:
            kind = given and db.columns(f"(select cast(null as {spelt}) as value)")["value"]
        except SqlError:
            raise ContractError(f"{column.location}: Spark has no type {given!r}. Change the `data_type`.") from None
        columns.append(replace(column, data_type=given if _SIZED.fullmatch(given) else kind or None))
    return replace(contract, columns=tuple(columns))


def batch(db: SparkSession, frame: Any, contract: Contract, stored: Mapping[str, str]) -> Batch:
    """The frame is computed once, so the rows that are checked are the rows that are written."""
    slots = [f"_dq_raw_{index}" for index in range(len(frame.columns))]
    frozen, rows = db.freeze(frame.toDF(*slots).selectExpr("*", f"monotonically_increasing_id() as {ROW}"))
    stored = {name: kind for name, kind in stored.items() if name not in (BATCH_ID, LOADED_AT)}
    names_only = replace(contract, columns=tuple(replace(column, data_type=None) for column in contract.columns))
    with scratch() as con:
        source = Source("", [Arrived(name, kinds.TEXT) for name in frame.columns], rows)
        matches, faults = matching.match(source, names_only, dict.fromkeys(stored, "VARCHAR"), con)
    faults += matching.extra_columns([match.name for match in matches if match.extra], contract, bool(stored))
    declared = {column.name: column for column in contract.columns}
    in_table = {name.lower(): kind for name, kind in stored.items()}
    fields, values = [], [ROW]
    for match in matches:
        slot, kind, column = (
            slots[match.index],
            frame.dtypes[match.index][1],
            declared.get(match.name, Column(match.name)),
        )
        kept = in_table.get(match.name.lower())
        sized = _SIZED.fullmatch(column.data_type or "")  # in a query, Spark drops the length
        target = "string" if sized else column.data_type or kept or kind.replace("void", "string")
        raw = _without_nulls(slot, kind, target, contract.settings.null_values)
        value = _converted(raw, kind, target, column)
        if sized:
            value = f"case when length({value}) <= {sized[1]} then {value} end"
        if kept and kept != target:
            value = (
                f"case when {_converted(f'({value})', target, kept, Column(match.name))} is not null then {value} end"
            )
        misfit = f"_dq_misfit_{match.index}" if sized or kind != target or (kept or target) != target else None
        values += [slot, f"{value} as {sql.name(match.name)}"]
        values += [f"{raw} is not null and {value} is null as {misfit}"] if misfit else []
        lands = not (match.extra and contract.settings.extra_columns == "ignore")
        fields.append(Field(match.name, target, slot, misfit, f"a {column.data_type or target}", lands))
    return Batch(f"(select {', '.join(values)} from {frozen})", rows, tuple(fields), tuple(faults), place=_PLACE)


def _without_nulls(raw: str, kind: str, target: str, null_values: tuple[str, ...]) -> str:
    if kind in _FLOATS:
        return f"nanvl({raw}, cast(null as {kind}))"
    words = [*null_values, *(() if target == "string" else ("", "NA", "N/A", "NULL", "NaN", "\\N"))]
    listed = ", ".join(map(sql.literal, words))
    return f"(case when {raw} not in ({listed}) then {raw} end)" if kind == "string" and words else raw


def _converted(raw: str, kind: str, target: str, column: Column) -> str:
    """SQL for the value in the target type, or null where it doesn't fit."""
    if kind == target:
        return raw
    if kind == "string" and (column.format or column.decimal_mark == ","):
        raise ContractError(f"{column.location}: Spark reads only plain spellings. Parse {column.name} in the frame.")
    cast, text = f"try_cast({raw} as {target})", f"cast({raw} as string)"
    if target in _TIMES and kind in (*_TIMES, "string"):
        return _time(raw, kind, target, column.timezone or "UTC")
    if kind == "void":
        return cast
    if target == "string":
        return _text(raw, kind)
    if kind == "string" and _NUMBER.match(target):
        return _number(f"trim({raw})", target)
    if kind == "string" and target == "boolean":
        yes, no = (_like(f"trim({raw})", f"(?i){w}") for w in (r"true|t|yes|y|1(\.0+)?", r"false|f|no|n|0(\.0+)?"))
        return f"case when {yes} then true when {no} then false end"
    if kind == "float" and target.startswith("decimal"):
        return _number(text, target)
    if kind == "double" and target.startswith("decimal"):  # a float this close is that decimal at 15 digits
        return f"case when abs(cast({cast} as double) - {raw}) <= abs({raw}) * 5e-16 then {cast} end"
    if (kind, target) == ("double", "float"):
        return f"case when {raw} in ({cast}, cast(cast({cast} as string) as double)) then {cast} end"
    if all(_NUMBER.match(each) or each == "boolean" for each in (kind, target)):
        return f"case when try_cast({cast} as {kind}) = {raw} then {cast} end"
    # Spark casts a struct by position, whatever its fields are called, and can't compare maps.
    if "<" in kind and _NESTING.findall(kind.lower()) == _NESTING.findall(target.lower()):
        return f"case when cast(try_cast({cast} as {kind}) as string) = {text} then {cast} end"
    return f"cast(null as {target})"


def _like(text: str, pattern: str) -> str:
    whole = rf"\A(?:{pattern})\z"
    return f"regexp_like({text}, {sql.literal(whole)})"


def _text(raw: str, kind: str) -> str:
    if "<" in kind:
        return f"to_json({raw}, map({EXACT_TIMES}))"
    if kind == "timestamp":  # Spark would write it in the session's zone, and not say which
        return f"cast({_in_utc(raw)} as string) || '+00'"
    return f"try_validate_utf8(cast({raw} as string))" if kind == "binary" else f"cast({raw} as string)"


def _number(text: str, target: str) -> str:
    """Text as a number, if its significant digits survive."""

    def digits(number: str) -> str:
        return f"trim(both '0' from regexp_replace(cast({number} as string), '[eE].*|[^0-9]', ''))"

    plain, value = _like(text, _PLAIN_NUMBER), f"try_cast({text} as {target})"
    if target not in _FLOATS:
        if not target.startswith("decimal"):  # Spark reads 4.0 and 1e3 only as decimals
            value = f"try_cast(try_cast({text} as decimal(38, 0)) as {target})"
        return f"case when {plain} and {digits(value)} = {digits(text)} then {value} end"
    # Java doesn't always print a float's shortest digits, so a fraction is judged by how many it has.
    sure, most = (15, 17) if target == "double" else (6, 9)
    count, whole = f"length({digits(text)})", _like(text, r"[-+]?\d+(\.0*)?")
    kept = f"({count} <= if({whole}, {sure}, {most}) or {digits(value)} = {digits(text)})"
    in_range = f"abs({value}) < double('inf') and ({value} != 0 or {count} = 0)"
    endless = _like(text, "[-+]?(inf|Inf|Infinity)")
    return f"case when {endless} or {plain} and {kept} and {in_range} then {value} end"


def _in_utc(instant: str) -> str:
    return f"timestampadd(microsecond, unix_micros({instant}), timestamp_ntz '1970-01-01 00:00:00')"


def _time(raw: str, kind: str, target: str, zone: str) -> str:
    """By way of the instant, so that the session's time zone plays no part."""
    text, instant = f"cast({raw} as string)", raw
    if kind != "timestamp":
        zone = "UTC" if target == "date" else zone
        suffix = f"case when length({text}) = 10 then ' 00:00:00' else '' end || {sql.literal(f' {zone}')}"
        aware = f"regexp_like({text}, {sql.literal(r':.*(Z|[-+][0-9:]+)$')})"
        written = f"case when {aware} then {text} else {text} || {suffix} end"
        instant = f"case when regexp_like({text}, {sql.literal(_ISO)}) then try_cast({written} as timestamp) end"
    naive = _in_utc(instant)
    if target == "date":
        return f"case when unix_micros({instant}) % 86400000000 = 0 then cast({naive} as date) end"
    return instant if target == "timestamp" else naive
