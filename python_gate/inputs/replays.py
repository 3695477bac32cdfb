"""Rejected rows as one batch. Each is read as the batch that it came in was read."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import count
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import BATCH_NUMBER, REJECT_ID, ROW, Batch, Field
from python_gate.contract import Contract
from python_gate.inputs import kinds, matching, records
from python_gate.inputs.source import Unreadable
from python_gate.inputs.typer import Typer
from python_gate.job import RejectedRow, Replay
from python_gate.sql import Relation

_PLACE = "_dq_first_place"  # by which its owner finds a row in an export
_numbers = count()


class Replayed:
    def __init__(self, replay: Replay, contract: Contract, con: DuckDBPyConnection) -> None:
        self._contract = contract
        self._con = con
        # Rows are typed together if they were read in the same way and have the same columns.
        groups = defaultdict(list)
        for row in replay.rows:
            groups[row.spellings, frozenset(row.values)].append(row)
        self._groups: list[list[RejectedRow]] = list(groups.values())

    def typed(self, stored: Mapping[str, str], remembered: Mapping[str, str]) -> Batch:
        """What the table remembers by now plays no part."""
        try:
            parts = [self._typed(rows, stored) for rows in self._groups]
        except Unreadable as error:
            return Batch(None, faults=(error.fault,))
        fields = _common_fields(parts)
        selects = []
        before = 0
        for rows, part in zip(self._groups, parts, strict=True):
            own = {field.name.lower(): field for field in part.fields}
            items = [f"{ROW} + {before} as {ROW}", REJECT_ID, BATCH_NUMBER, _PLACE]
            items += [item for field in fields for item in _items(field, own.get(field.name.lower()))]
            selects.append(f"select {', '.join(items)} from {part.relation} join {self._about(rows)} using ({ROW})")
            before += len(rows)
        table = Relation(f"_dq_replay_{next(_numbers)}")
        self._con.execute(f"create temp table {table} as {selects[0]}")
        for select in selects[1:]:
            self._con.execute(f"insert into {table} {select}")
        faults = tuple(dict.fromkeys(fault for part in parts for fault in part.faults))
        return Batch(table, before, tuple(fields), faults, place=_PLACE)

    def close(self) -> None:
        """It holds no file."""

    def _typed(self, rows: Sequence[RejectedRow], stored: Mapping[str, str]) -> Batch:
        spellings = json.loads(rows[0].spellings or "{}")
        return typed_again([row.values for row in rows], self._contract, self._con, stored, spellings)

    def _about(self, rows: Sequence[RejectedRow]) -> str:
        about = {
            ROW: pa.array(range(1, len(rows) + 1), pa.int64()),
            REJECT_ID: [row.id for row in rows],
            BATCH_NUMBER: [row.batch_number for row in rows],
            _PLACE: pa.array([row.place for row in rows], pa.string()),
        }
        name = f"_dq_replay_{next(_numbers)}"
        self._con.register(name, pa.table(about))
        return name


def typed_again(
    rows: Sequence[Mapping[str, Any]],
    contract: Contract,
    con: DuckDBPyConnection,
    stored: Mapping[str, str],
    spellings: Mapping[str, str],
) -> Batch:
    """Raw values from the quarantine, read in these spellings and no others."""
    source = records.from_records(map(_as_written, rows), con, decimals=False)
    source = matching.prepared(source, contract, stored, con, replay=True)
    return Typer(source, contract, con, replay=True).batch(stored, spellings)


def _as_written(row: Mapping[str, Any]) -> dict[str, Any]:
    """A long number in the quarantine may have been a decimal, which the rule for floats would cut to 15 digits."""
    return {k: Decimal(repr(v)) if isinstance(v, float) and len(repr(v)) > 16 else v for k, v in row.items()}


def _common_fields(parts: Sequence[Batch]) -> list[Field]:
    """Every column that any part has. Raw values serve only as examples here, so they become text."""
    copies = defaultdict(list)
    for part in parts:
        for field in part.fields:
            copies[field.name.lower()].append(field)
    fields = []
    for at, own in enumerate(copies.values()):
        # Types differ only where neither the contract nor the table gives one.
        is_one_type = all(field.type == own[0].type for field in own)
        misfitting = [field for field in own if field.misfit]
        common = (misfitting or own)[0]._replace(
            type=own[0].type if is_one_type else kinds.TEXT.sql,
            raw=f"_dq_raw_{at}",
            raw_type=kinds.TEXT.sql,
            misfit=f"_dq_misfit_{at}" if misfitting else None,
            absent=f"_dq_absent_{at}" if len(own) < len(parts) else None,
        )
        fields.append(common)
    return fields


def _items(common: Field, own: Field | None) -> list[str]:
    """The items of a select list that give a part's column in the common shape."""
    value = sql.name(own.name) if own else "null"
    raw = sql.name(own.raw) if own else "null"
    if own and own.raw_type == kinds.JSON.sql:
        raw = f"{raw} ->> '$'"
    items = [f"cast({value} as {common.type}) as {sql.name(common.name)}", f"cast({raw} as varchar) as {common.raw}"]
    if common.misfit:
        items.append(f"{(own and own.misfit) or 'false'} as {common.misfit}")
    if common.absent:
        items.append(f"{sql.literal(own is None)} as {common.absent}")
    return items
