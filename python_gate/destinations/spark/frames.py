"""A Spark DataFrame -> Batch. A value is converted only if nothing of it is lost; Spark's own casts round and cut."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyspark.sql

from python_gate import sql
from python_gate.batch import ROW, Batch, Fault, Field
from python_gate.contract import Column, Contract
from python_gate.destinations.spark import conversion
from python_gate.destinations.spark.conversion import Conversion
from python_gate.destinations.spark.dialect import SPARK
from python_gate.errors import ContractError
from python_gate.inputs import kinds, matching
from python_gate.inputs.source import Arrived, Source, slot
from python_gate.inputs.workbench import scratch

if TYPE_CHECKING:
    from python_gate.destinations.spark.db import SparkDb

_SPELT = {
    "varchar|text|json|uuid": "string",
    "timestamptz|timestamp with time zone": "timestamp",
    "double precision": "double",
}
SIZED = re.compile(r"(?:var)?char\s*\(\s*(\d+)\s*\)")
# Spark numbers a row by its partition, in the upper bits, and its position there.
_PLACE = f"concat('partition ', shiftright({ROW}, 33), ' row ', {ROW} % {2**33} + 1)"


def refuse_other_data(data: object) -> None:
    if not isinstance(data, pyspark.sql.DataFrame):
        raise ContractError(
            "The dbt target is Spark, so the batch must be a Spark DataFrame. Read it with `spark.read`."
        )
    if data.isStreaming:
        raise ContractError("A stream has no end to judge. Call the gate on each batch, in `foreachBatch`.")


def spelt(data_type: str) -> str:
    """A `data_type` that is written for DuckDB, as Spark would write it."""
    return next((ours for theirs, ours in _SPELT.items() if re.fullmatch(theirs, data_type)), data_type)


class Frame:
    """The frame is computed once, so the rows that are checked are the rows that are written."""

    def __init__(self, db: SparkDb, frame: Any, contract: Contract) -> None:
        refuse_other_data(frame)
        self._db = db
        self._contract = contract
        self._declared = {
            column.name: replace(column, data_type=column.data_type and db.declared_type(column))
            for column in contract.columns
        }
        self._dtypes: list[tuple[str, str]] = frame.dtypes
        renamed = frame.toDF(*map(slot, range(len(self._dtypes))))
        self._frozen = db.freeze(renamed.selectExpr("*", f"monotonically_increasing_id() as {ROW}"))

    def typed(self, stored: Mapping[str, str], remembered: Mapping[str, str]) -> Batch:
        """Spark reads only plain spellings, so it remembers none."""
        matches, faults = self._match(stored)
        in_table = {name.lower(): kind for name, kind in stored.items()}
        lengths = _stored_lengths(self._db, self._contract) if "string" in in_table.values() else {}
        fields = []
        items = [ROW]
        for match in matches:
            field, own_items = self._column(match, in_table.get(match.name.lower()), lengths.get(match.name.lower()))
            fields.append(field)
            items += own_items
        relation = sql.subquery(f"select {', '.join(items)} from {self._frozen.relation}")
        return Batch(relation, self._frozen.size, tuple(fields), tuple(faults), place=_PLACE)

    def close(self) -> None:
        """The checkpoint goes with the connection."""

    def _match(self, stored: Mapping[str, str]) -> tuple[list[matching.Match], list[Fault]]:
        """By name alone, as the types are Spark's."""
        contract = self._contract
        untyped = replace(contract, columns=tuple(replace(column, data_type=None) for column in contract.columns))
        source = Source("", [Arrived(name, kinds.TEXT) for name, _ in self._dtypes], self._frozen.size)
        with scratch() as con:
            source = matching.prepared(source, untyped, dict.fromkeys(stored, "VARCHAR"), con)
            matches, faults = matching.match(source, untyped, dict.fromkeys(stored, "VARCHAR"), con)
        extra = [match.name for match in matches if match.extra]
        return matches, faults + matching.extra_columns(extra, contract, bool(stored))

    def _column(self, match: matching.Match, stored: str | None, max_length: int | None) -> tuple[Field, list[str]]:
        """The field, and the items of a select list that give it."""
        settings = self._contract.settings
        _, raw_type = self._dtypes[match.index]
        column = self._declared.get(match.name, Column(match.name))
        to_target = _conversion(raw_type, column, stored, settings.null_values)
        to_table = Conversion(to_target.target, stored or to_target.target, declared=False, max_length=max_length)
        raw = slot(match.index)
        given = conversion.without_nulls(raw, to_target)
        value = conversion.fitted_to_table(conversion.converted(given, to_target), to_table)
        items = [raw, f"{value} as {SPARK.name(match.name)}"]
        misfit = None
        if not (to_target.changes_nothing and to_table.changes_nothing):
            misfit = f"_dq_misfit_{match.index}"
            items.append(f"{given} is not null and {value} is null as {misfit}")
        lands = not (match.extra and settings.extra_columns == "ignore")
        kind = conversion.type_before_insert(to_table)
        field = Field(match.name, kind, raw, raw_type, misfit, _expects(to_target, to_table), lands)
        return field._replace(heading=match.arrived.heading), items


def _stored_lengths(db: SparkDb, contract: Contract) -> dict[str, int]:
    """The n of each stored varchar(n), by lower-case name. One longer value would fail the whole write."""
    lengths = {}
    for name, kind, _ in db.rows(f"describe table {contract.relation}"):
        if sized := SIZED.fullmatch(kind):
            lengths[name.lower()] = int(sized[1])
    return lengths


def _conversion(kind: str, column: Column, stored: str | None, null_values: tuple[str, ...]) -> Conversion:
    """The target is the column's `data_type`, else the table's type, else the frame's own."""
    target = column.data_type or stored
    may_be_written_date = kind == "string" or conversion.is_number(kind)
    needs_format = (
        column.format not in ((), ("iso",)) and may_be_written_date and (not target or conversion.is_time(target))
    )
    if not target and column.decimal_mark and kind == "string":
        target = "double"
    target = target or kind.replace("void", "string")
    needs_comma = column.decimal_mark == "," and kind == "string" and conversion.is_number(target)
    needs_cleaning = kind == "string" and (column.unit or column.negative != "minus" or column.finer_digits == "cut")
    if needs_format or needs_comma or needs_cleaning:
        raise ContractError(f"{column.location}: Spark reads only plain spellings. Parse {column.name} in the frame.")

    max_length = None
    if sized := SIZED.fullmatch(target):  # in a query, Spark drops the length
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
