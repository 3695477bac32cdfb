"""Rejected rows as one batch. Each is read as the batch that it came in was read."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import BATCH_NUMBER, REJECT_ID, ROW, Batch, Field
from python_gate.contract import Contract
from python_gate.inputs import kinds, matching, raw_values
from python_gate.inputs.kinds import Type
from python_gate.inputs.source import Arrived, Source, Unreadable, slot
from python_gate.inputs.typer import Typer
from python_gate.job import Replay
from python_gate.sql import Relation

_PLACE = "_dq_first_place"  # by which its owner finds a row in an export
_ABOUT = (REJECT_ID, BATCH_NUMBER, _PLACE)
_SMALL = 20_000  # rows; below this, planning a query costs more than running it
_BOOLEAN = kinds.named("BOOLEAN")
_TYPES = (kinds.TEXT, kinds.BIGINT, kinds.DOUBLE, _BOOLEAN, kinds.JSON)  # that a cell may have
_numbers = count()


class _Group(NamedTuple):
    """Rows that are typed together, as they were read in the same way and have the same columns."""

    source: Source
    spellings: Mapping[str, str]


class Replayed:
    def __init__(self, replay: Replay, contract: Contract, con: DuckDBPyConnection) -> None:
        self._contract = contract
        self._con = con
        self._groups = _groups(con, raw_values.rows_in([replay.file]))

    def typed(self, stored: Mapping[str, str], remembered: Mapping[str, str]) -> Batch:
        """What the table remembers by now plays no part."""
        try:
            parts = [typed_again(source, self._contract, self._con, stored, own) for source, own in self._groups]
        except Unreadable as error:
            return Batch(None, faults=(error.fault,))
        fields = _common_fields(parts)
        selects = []
        before = 0
        for part in parts:
            own = {field.name.lower(): field for field in part.fields}
            items = [f"{ROW} + {before} as {ROW}", *_ABOUT]
            items += [item for field in fields for item in _items(field, own.get(field.name.lower()))]
            selects.append(f"select {', '.join(items)} from {part.relation}")
            before += part.rows
        table = _kept(self._con, selects[0])
        for select in selects[1:]:
            self._con.execute(f"insert into {table} {select}")
        faults = tuple(dict.fromkeys(fault for part in parts for fault in part.faults))
        return Batch(table, before, tuple(fields), faults, place=_PLACE)

    def close(self) -> None:
        """It holds no file."""


def typed_again(
    source: Source, contract: Contract, con: DuckDBPyConnection, stored: Mapping[str, str], spellings: Mapping[str, str]
) -> Batch:
    """Raw values from the quarantine, read in these spellings and no others."""
    source = matching.prepared(source, contract, stored, con, replay=True)
    return Typer(source, contract, con, replay=True).batch(stored, spellings)


def source_of(con: DuckDBPyConnection, rows: str, keys: Sequence[str], extras: Sequence[str] = ()) -> Source:
    """A column for each key of `raw_values`: of its values' one type, or else of JSON. `rows` has the column ROW."""
    kept = ", ".join([ROW, *extras])
    slots = [slot(at) for at in range(len(keys))]
    items = ", ".join(f"nullif(cells[{at}], 'null') as {name}" for at, name in enumerate(slots, 1))
    cells = _kept(con, f"select {kept}, {items} from (select *, {raw_values.cells(keys)} as cells from {rows})")
    seen = ", ".join(f"bit_or({_type_bit(name)})" for name in slots)
    [(size, *bits)] = con.execute(f"select count(*), {seen} from {cells}").fetchall()
    types = [_one_type(each) for each in bits]
    values = ", ".join(f"{_value(name, kind)} as {name}" for name, kind in zip(slots, types, strict=True))
    columns = [Arrived(key, kind, cells=kind == kinds.JSON) for key, kind in zip(keys, types, strict=True)]
    relation = sql.subquery(f"select {kept}, {values} from {cells}")
    return Source(relation, columns, size, (ROW, *extras), typed_cells=True, small=size <= _SMALL)


def _groups(con: DuckDBPyConnection, rows: Relation) -> list[_Group]:
    shaped = f"(select *, json_keys(raw_values) as keys from {rows})"
    shapes = f"select spellings, keys, min(file_row_number) as first from {shaped} group by all"
    firsts = "select *, min(first) over (partition by spellings, list_sort(keys)) as part"
    parts = _kept(con, f"{firsts} from ({shapes})")
    found = con.execute(f"select part, spellings, keys from {parts} where first = part order by part").fetchall()
    about = f"id as {REJECT_ID}, batch_number as {BATCH_NUMBER}, place as {_PLACE}, raw_values"
    numbered = sql.subquery(f"select {about}, file_row_number + 1 as {ROW}, 0 as part from {rows}")
    if len(found) > 1:
        number = "row_number() over (partition by part order by file_row_number)"
        is_its = "r.spellings is not distinct from p.spellings and r.keys = p.keys"
        query = f"select {about}, {number} as {ROW}, part from {shaped} r join {parts} p on {is_its}"
        numbered = _kept(con, f"{query} order by part, {ROW}")
    return [
        _Group(source_of(con, sql.where(numbered, f"part = {part}"), keys, _ABOUT), json.loads(spellings or "{}"))
        for part, spellings, keys in found
    ]


def _kept(con: DuckDBPyConnection, query: str) -> Relation:
    table = Relation(f"_dq_replay_{next(_numbers)}")
    con.execute(f"create temp table {table} as {query}")
    return table


def _type_bit(cell: str) -> str:
    """A long number in the quarantine may have been a decimal, which the rule for floats would cut to 15 digits."""
    bit = {kind: 1 << at for at, kind in enumerate(_TYPES)}
    return f"""case
        when {cell} is null then 0
        when starts_with({cell}, '"') then {bit[kinds.TEXT]}
        when {cell} = 'true' or {cell} = 'false' then {bit[_BOOLEAN]}
        when {raw_values.is_nested(cell)} then {bit[kinds.JSON]}
        when not (contains({cell}, '.') or contains({cell}, 'e') or contains({cell}, 'E') or contains({cell}, 'n'))
            then case when try_cast({cell} as bigint) is null then {bit[kinds.JSON]} else {bit[kinds.BIGINT]} end
        when strlen({cell}) > 16 then {bit[kinds.JSON]}
        when contains({cell}, 'e') or contains({cell}, 'E')
            then case when {raw_values.is_double(cell)} then {bit[kinds.DOUBLE]} else {bit[kinds.JSON]} end
        else {bit[kinds.DOUBLE]}
    end"""


def _one_type(bits: int) -> Type:
    types = [kind for at, kind in enumerate(_TYPES) if bits >> at & 1] or [kinds.NULL]
    return types[0] if len(types) == 1 else kinds.JSON


def _value(cell: str, kind: Type) -> str:
    if kind == kinds.NULL:
        return cell
    if kind == kinds.TEXT:
        return f"{cell} ->> '$'"
    if kind != kinds.JSON:
        return f"cast(nullif({cell}, 'nan') as {kind.sql})"
    # As a string, a decimal is safe from being rounded to a double.
    return f"""cast(case
        when {cell} = 'nan' then null
        when not {raw_values.is_number(cell)} or {raw_values.is_whole(cell)} then {cell}
        when ends_with({cell}, 'inf') or not {raw_values.is_double(cell)} then '"' || {cell} || '"'
        else {cell}
    end as json)"""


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
        if is_one_type and all(field.raw == field.name for field in own):  # nothing was converted
            common = common._replace(raw=common.name, raw_type=common.type)
        fields.append(common)
    return fields


def _items(common: Field, own: Field | None) -> list[str]:
    """The items of a select list that give a part's column in the common shape."""
    value = sql.name(own.name) if own else "null"
    raw = sql.name(own.raw) if own else "null"
    if own and own.raw_type == kinds.JSON.sql:
        raw = f"{raw} ->> '$'"
    items = [f"cast({value} as {common.type}) as {sql.name(common.name)}"]
    if common.raw != common.name:
        items.append(f"cast({raw} as varchar) as {common.raw}")
    if common.misfit:
        items.append(f"{(own and own.misfit) or 'false'} as {common.misfit}")
    if common.absent:
        items.append(f"{sql.literal(own is None)} as {common.absent}")
    return items
