"""Read a file as the gate would, and choose each column's type."""

from __future__ import annotations

import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from python_gate import sql
from python_gate.batch import Batch, Field
from python_gate.contract import Contract
from python_gate.errors import ContractError
from python_gate.inputs import matching, spellings, stage
from python_gate.result import plural
from python_gate.suggest import money

if TYPE_CHECKING:
    from python_gate.inputs.workbench import Connection

_TEXTS = 5_000  # distinct values by which a column is taken for amounts; the contract is then tried on all
WHOLE = re.compile(r"u?(tiny|small|big|huge)int|u?integer")
NUMBER = re.compile(rf"{WHOLE.pattern}|float|double|decimal\(.*\)")
TIME = re.compile(r"date|timestamp\w*")

# What the words of a column's name say about values that are yet to come.
IDS = {"id", "uuid", "guid", "key"}
CODES = {"no", "nr", "number", "code", "zip", "zipcode", "postcode", "phone", "sku"}
_MEASURES = {
    "amount",
    "price",
    "cost",
    "total",
    "rate",
    "fee",
    "tax",
    "discount",
    "balance",
    "revenue",
    "weight",
    "value",
}


@dataclass(frozen=True)
class Arrival:
    """One column of one file."""

    name: str
    type: str
    inferred: bool  # from text; otherwise the file states its type
    empty: bool
    whole: bool  # doubles that all fit an integer
    spelling: dict[str, str]  # the settings that say how it is written
    doubt: str  # it has two readings, and was left as text
    may_lack: bool  # some records have no value for it, so a later batch may have no such key at all


def words(name: str) -> list[str]:
    """`CustomerID`, `customer_id` and `Customer Id` are the same two words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


class Misfits(Exception):
    """These columns don't take a file's values under the types and settings that were chosen for them."""

    def __init__(self, names: list[str]) -> None:
        self.names = names


class Read(NamedTuple):
    rows: int
    columns: list[Arrival]
    repeated: list[str]  # the names that the file has more than once


def read_file(con: Connection, file: Path, contract: Contract, table: str) -> Read:
    """Put the file's typed rows in a temporary table."""
    with closing(stage(file, contract, con)) as staged:
        batch = staged.typed({}, {})
        twice = [fault for fault in batch.faults if fault.expected == matching.ONCE]
        repeated = [name for fault in twice for name in fault.columns]
        fields = [field for field in batch.fields if field.lands and field.name not in repeated]
        untyped = {column.name for column in contract.columns if not column.data_type}
        doubts = [fault for fault in batch.faults if fault.test == "type" and untyped.issuperset(fault.columns)]
        blocking = [fault for fault in batch.faults if fault.blocks and not (fields and fault in twice + doubts)]
        typed = {column.name for column in contract.columns if column.data_type not in (None, "varchar")}
        misfits = [field.name for field in fields if field.misfit]
        misfits += [name for fault in blocking if fault.test == "type" for name in fault.columns]
        if typed.intersection(misfits):
            raise Misfits(misfits)
        faults = [fault.found.rstrip(".") for fault in blocking]
        faults += [f"a value of {field.name} is not {field.expects}" for field in fields if field.misfit]
        if batch.malformed:
            lines = plural(batch.malformed, "line")
            faults.append(f"{lines} can't be split into its columns; if they are no records, set `skip_lines`")
        if faults or not batch.rows:
            found = "; ".join(faults) or "it has no rows"
            advice = "Give `dq suggest` good batches only. It takes each such setting as an option: --skip-lines."
            raise ContractError(f"Can't learn from {file}: {found}.\n{advice}")
        names = sql.names(field.name for field in fields)
        con.execute(f"create or replace temp table {table} as select {names} from {batch.relation}")
        return Read(batch.rows, [_arrival(con, batch, field, table) for field in fields], repeated)


def _arrival(con: Connection, batch: Batch, field: Field, table: str) -> Arrival:
    name = sql.name(field.name)
    kind = field.type.lower().replace(" with time zone", "tz")
    kind = field.type if re.match(r"struct|union|map|enum", kind) else kind  # these hold names
    whole = f"bool_and({name} = trunc({name}) and abs({name}) < 1e15)" if kind == "double" else "false"
    [(values, is_whole)] = con.execute(f"select count({name}), {whole} from {table}").fetchall()
    doubt = next((fault.found for fault in batch.faults if field.name in fault.columns), "")
    spelling = _spelling(con, batch, field)
    if kind == "varchar" and not doubt and words(field.name)[-1] not in IDS | CODES:
        texts = con.execute(f"select distinct {name} from {table} where {name} is not null limit {_TEXTS}").fetchall()
        if (settings := money.settings_for([text for (text,) in texts])) is not None:
            kind = "double"
            spelling = settings
    may_lack = batch.has_keys and values < batch.rows
    return Arrival(field.name, kind, field.raw != field.name, not values, is_whole, spelling, doubt, may_lack)


def _spelling(con: Connection, batch: Batch, field: Field) -> dict[str, str]:
    """Write down what this file showed, as the next may fit two readings: 01/02/2026, or 1,500."""
    spelling = batch.spellings.get(field.name, "")
    if spelling in (spellings.DOT_MARK, spellings.COMMA_MARK):
        return {"decimal_mark": "." if spelling == spellings.DOT_MARK else ","}
    if spelling.startswith(("%d", "%m")) and "%m" in spelling:
        text = f"""trim(cast({sql.name(field.raw)} as varchar), ' "')"""
        for written in spellings.formats(spelling):
            unread = f"{sql.name(field.name)} is not null and try_strptime({text}, {sql.literal(written)}) is null"
            if not con.execute(f"select 1 from {batch.relation} where {unread} limit 1").fetchall():
                return {"format": written}
    return {}


def common_type(copies: list[Arrival]) -> tuple[str, str, dict[str, Any]]:
    """A type for these values and the likely next ones, as a misfit blocks its batch; the reason; and the spelling."""
    telling = [copy for copy in copies if not copy.empty and not copy.doubt] or copies
    spelled = [copy.spelling for copy in telling if copy.spelling or not WHOLE.fullmatch(copy.type)]
    spelling = {setting: value for each in spelled for setting, value in each.items()}
    is_shared = all(each.items() <= spelling.items() and (each or "format" not in spelling) for each in spelled)
    spelling = spelling if is_shared else {}
    doubt = next((copy.doubt for copy in copies if copy.doubt), "")
    if doubt and not spelling:
        return "varchar", f"{doubt.split(', or `data_type')[0].rstrip('.')}, and its data_type", {}
    kind, why = _widest(telling)
    return kind, why, {} if kind == "varchar" else spelling


def _widest(copies: list[Arrival]) -> tuple[str, str]:
    types = {copy.type for copy in copies}
    named = words(copies[0].name)
    if all(copy.inferred and (copy.whole or copy.type == "bigint") for copy in copies):
        if named[-1] in IDS:
            return "bigint", ""
        if named[-1] in CODES and types == {"bigint"}:
            return "varchar", "digits so far, but a code may gain a letter or a leading zero"
        if _MEASURES & {*named} and named[-1] != "count":
            return "double", "whole so far, but a measure may have fractions"
    if len(types) == 1:
        return types.pop(), ""
    why = f"the files differ: {', '.join(sorted(types))}"
    if all(map(WHOLE.fullmatch, types)):
        return "hugeint" if types & {"ubigint", "hugeint"} else "bigint", why
    if all(map(NUMBER.fullmatch, types)):
        scales = [int(scale) for kind in types for scale in re.findall(r",(\d+)", kind)]
        return f"decimal(38,{max(scales)})" if scales else "double", why
    if all(map(TIME.fullmatch, types)):
        return "timestamptz" if "timestamptz" in types else max(types), why
    return "varchar", why
