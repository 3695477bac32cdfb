"""A stored column may change its type: as the contract asks, or by widening within its kind. No value may change."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from python_gate.batch import Batch, Fault, Field
from python_gate.contract import Contract
from python_gate.database import Db, survives
from python_gate.job import TableShape

_WHOLE = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
_FLOATS = ("FLOAT", "REAL", "DOUBLE", "DOUBLE PRECISION")
_DECIMAL = re.compile(r"DECIMAL\(\d+,(\d+)\)")
_NUMBER = re.compile(rf"U?({'|'.join(_WHOLE)})|{'|'.join(_FLOATS)}|DECIMAL\(.*\)")


def new_types(
    db: Db, contract: Contract, shape: TableShape, batch: Batch, typed_for: Callable[[Mapping[str, str]], Batch]
) -> dict[str, str]:
    """By the stored name. `typed_for` types the batch again, for a table with these columns."""
    if not db.has_transactions or shape.definition.is_view:
        return {}
    stored = {name.lower(): name for name in shape.columns if name.lower() not in shape.definition.fixed}
    declared = {column.name.lower() for column in contract.columns if column.data_type}
    spelled = {
        each.name.lower() for each in contract.columns if each.format or each.timezone or each.decimal_mark == ","
    }
    wanted: dict[str, str | None] = {}
    outgrown = []
    for field in batch.fields:
        name = stored.get(field.name.lower())
        if name and name.lower() in spelled and db.dialect.is_text(shape.columns[name]):
            continue  # a cast would read its 1.500 or its 10:00 in another way than the batch's
        if name and name.lower() in declared and field.type != shape.columns[name]:
            wanted[name] = field.type
        elif name and name.lower() not in declared and field.misfit and contract.settings.extra_columns == "add":
            outgrown.append(name)
    if outgrown:
        by_itself = typed_for({name: kind for name, kind in shape.columns.items() if name not in outgrown})
        for field in by_itself.fields:
            if (name := stored.get(field.name.lower())) in outgrown:
                wanted[name] = _wider(db, shape.columns[name], field, by_itself)
    found = {}
    for name, kind in wanted.items():
        if kind and kind != shape.columns[name] and survives(db, contract.relation, name, shape.columns[name], kind):
            found[name] = kind
    return found


def _wider(db: Db, stored: str, field: Field, batch: Batch) -> str | None:
    """The type that may hold both the stored values and this column's. It is never text."""
    if stored == "DATE" and field.type.startswith("TIMESTAMP"):
        return field.type
    if not (_NUMBER.fullmatch(stored) and _NUMBER.fullmatch(field.type)):
        return None
    value = db.dialect.name(field.name)
    has_fraction = db.rows(f"select 1 from {batch.relation} where {value} != trunc({value}) limit 1")
    if not has_fraction and stored.lstrip("U") in _WHOLE:  # else digits that were lost would make a column of floats
        return "BIGINT" if _WHOLE.index(stored.lstrip("U")) < _WHOLE.index("BIGINT") else None
    scales = [int(found[1]) for kind in (stored, field.type) if (found := _DECIMAL.fullmatch(kind))]
    if field.type in _FLOATS or stored in _FLOATS:
        return db.dialect.double_type
    return f"DECIMAL(38,{max(scales, default=0)})"


def warning(shape: TableShape, types: Mapping[str, str]) -> Fault:
    changes = ", ".join(f"{name} from {shape.columns[name].lower()} to {kind.lower()}" for name, kind in types.items())
    found = f"if this batch lands, the table changes {changes}; every stored value stays the same"
    return Fault("schema", "the table's types", found, tuple(types), blocks=False)
