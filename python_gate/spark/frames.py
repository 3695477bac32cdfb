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
from python_gate.spark import conversion
from python_gate.spark.conversion import Conversion
from python_gate.spark.session import SparkSession
from python_gate.store.warehouse import scratch

_SPELT = {
    "varchar|text|json|uuid": "string",
    "timestamptz|timestamp with time zone": "timestamp",
    "double precision": "double",
}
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
    lengths = _stored_lengths(db, contract) if "string" in in_table.values() else {}
    fields, values = [], [ROW]
    for match in matches:
        slot, kind, column = (
            slots[match.index],
            frame.dtypes[match.index][1],
            declared.get(match.name, Column(match.name)),
        )
        kept = in_table.get(match.name.lower())
        to_target = _conversion(kind, column, kept, contract.settings.null_values)
        target = to_target.target
        to_table = Conversion(target, kept or target, declared=False, max_length=lengths.get(match.name.lower()))
        raw = conversion.without_nulls(slot, to_target)
        value = conversion.fitted_to_table(conversion.converted(raw, to_target), to_table)
        misfit = None if to_target.changes_nothing and to_table.changes_nothing else f"_dq_misfit_{match.index}"
        values += [slot, f"{value} as {sql.name(match.name)}"]
        values += [f"{raw} is not null and {value} is null as {misfit}"] if misfit else []
        lands = not (match.extra and contract.settings.extra_columns == "ignore")
        expects = _expects(to_target, to_table)
        fields.append(Field(match.name, conversion.type_before_insert(to_table), slot, misfit, expects, lands))
    return Batch(f"(select {', '.join(values)} from {frozen})", rows, tuple(fields), tuple(faults), place=_PLACE)


def _stored_lengths(db: SparkSession, contract: Contract) -> dict[str, int]:
    """The n of each stored varchar(n), by lower-case name. One longer value would fail the whole write."""
    lengths = {}
    for name, kind, _ in db.rows(f"describe table {contract.relation}"):
        if sized := _SIZED.fullmatch(kind):
            lengths[name.lower()] = int(sized[1])
    return lengths


def _conversion(kind: str, column: Column, stored: str | None, null_values: tuple[str, ...]) -> Conversion:
    """The target is the column's `data_type`, else the table's type, else the frame's own."""
    target = column.data_type or stored
    may_be_written_date = kind == "string" or conversion.is_integer(kind)
    needs_format = column.format and may_be_written_date and (not target or conversion.is_time(target))
    if not target and column.decimal_mark and kind == "string":
        target = "double"
    target = target or kind.replace("void", "string")
    needs_comma = column.decimal_mark == "," and kind == "string" and conversion.is_number(target)
    if needs_format or needs_comma:
        raise ContractError(f"{column.location}: Spark reads only plain spellings. Parse {column.name} in the frame.")

    max_length = None
    if sized := _SIZED.fullmatch(target):  # in a query, Spark drops the length
        target = "string"
        max_length = int(sized[1])
    return Conversion(
        source=kind,
        target=target,
        declared=bool(column.data_type),
        max_length=max_length,
        timezone=None if column.timezone == "UTC" else column.timezone,
        grouped_digits=column.decimal_mark == ".",
        null_values=null_values,
    )


def _expects(to_target: Conversion, to_table: Conversion) -> str:
    """What fits, in words."""
    words = f"a {to_target.type_name}"
    if to_target.shifts_times:
        words += f" that occurs once in {to_target.timezone}"
    if to_target.source == "string" and conversion.is_number(to_target.target) and not to_target.declared:
        words += " without leading zeros"
    if not to_table.changes_nothing:
        words += f" that also fits the table's column, a {to_table.type_name}"
    return words
