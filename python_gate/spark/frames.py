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
from python_gate.spark.session import SparkSession
from python_gate.store.warehouse import scratch

_SPELT = {
    "varchar|text|json|uuid": "string",
    "timestamptz|timestamp with time zone": "timestamp",
    "double precision": "double",
}
_FLOATS, _TIMES = ("float", "double"), ("date", "timestamp", "timestamp_ntz")
_ISO = r"\A\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[-+]\d\d(:?\d\d)?)?)?\z"
_PLAIN_NUMBER = r"\A[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\z"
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
        columns.append(replace(column, data_type=kind or None))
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
        target = column.data_type or kept or kind.replace("void", "string")
        raw = _without_nulls(slot, kind, target, contract.settings.null_values)
        value = _converted(raw, kind, target, column)
        if kept and kept != target:
            value = (
                f"case when {_converted(f'({value})', target, kept, Column(match.name))} is not null then {value} end"
            )
        misfit = f"_dq_misfit_{match.index}" if kind != target or (kept or target) != target else None
        values += [slot, f"{value} as {sql.name(match.name)}"]
        values += [f"{raw} is not null and {value} is null as {misfit}"] if misfit else []
        lands = not (match.extra and contract.settings.extra_columns == "ignore")
        fields.append(Field(match.name, target, slot, misfit, f"a {target}", lands))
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
    cast, is_number = (
        f"try_cast({raw} as {target})",
        [bool(re.match(r"\w*int|decimal|float|double", k)) for k in (kind, target)],
    )
    if target in _TIMES and kind in (*_TIMES, "string"):
        return _time(raw, kind, target, column.timezone or "UTC")
    if target == "string" or kind == "void":
        return f"to_json({raw})" if "<" in kind else f"cast({raw} as {target})"
    if kind == "string" and is_number[1]:
        plain = f"regexp_like(trim({raw}), {sql.literal(_PLAIN_NUMBER)})"
        if target in _FLOATS:
            return f"case when {plain} and abs({cast}) < double('inf') then {cast} end"
        wide = f"try_cast({raw} as decimal(38, 18))"
        exact = f"{plain} and not regexp_like({raw}, {sql.literal(r'[.][0-9]{18}0*[1-9]')})"
        return f"case when {exact} then {_converted(wide, 'decimal(38,18)', target, column)} end"
    if kind == "string" and target == "boolean":
        return f"case when lower(trim({raw})) in ('true', 'false', '0', '1') then {cast} end"
    if kind in _FLOATS and target.startswith("decimal"):  # a float this close is that decimal at 15 digits
        return f"case when abs(cast({cast} as double) - {raw}) <= abs({raw}) * 5e-16 then {cast} end"
    if all(number or each == "boolean" for number, each in zip(is_number, (kind, target), strict=True)) or (
        "<" in kind and "<" in target
    ):
        return f"case when try_cast({cast} as {kind}) = {raw} then {cast} end"
    return f"cast(null as {target})"


def _time(raw: str, kind: str, target: str, zone: str) -> str:
    """By way of the instant, so that the session's time zone plays no part."""
    text, instant = f"cast({raw} as string)", raw
    if kind != "timestamp":
        zone = "UTC" if target == "date" else zone
        suffix = f"case when length({text}) = 10 then ' 00:00:00' else '' end || {sql.literal(f' {zone}')}"
        aware = f"regexp_like({text}, {sql.literal(r':.*(Z|[-+][0-9:]+)$')})"
        written = f"case when {aware} then {text} else {text} || {suffix} end"
        instant = f"case when regexp_like({text}, {sql.literal(_ISO)}) then try_cast({written} as timestamp) end"
    naive = f"timestampadd(microsecond, unix_micros({instant}), timestamp_ntz '1970-01-01 00:00:00')"
    if target == "date":
        return f"case when unix_micros({instant}) % 86400000000 = 0 then cast({naive} as date) end"
    return instant if target == "timestamp" else naive
