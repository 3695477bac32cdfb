"""A frame's identity, from its values as they arrived. The contract has no say in it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

from python_gate.batch import Batch, Field, Fingerprint
from python_gate.database import Db
from python_gate.destinations.spark import conversion
from python_gate.destinations.spark.dialect import SPARK


def fingerprint(db: Db, batch: Batch) -> Fingerprint:
    """A number or a date counts as its text, so a frame that was read as text is the same batch."""
    fields = sorted(batch.fields, key=lambda field: field.arrived_as)
    return Fingerprint("2", _digest(db, batch, {field.arrived_as: _arrived(field) for field in fields}))


def format_1_fingerprint(db: Db, batch: Batch) -> Fingerprint:
    """From the typed values, and the raw ones that don't fit. The runs that have it are kept for ever."""
    fields = sorted((field for field in batch.fields if field.lands), key=lambda field: field.name.lower())
    values = {field.name.lower(): SPARK.name(field.name) for field in fields}
    values |= {
        f"{field.name} raw": f"case when {field.misfit} then {field.raw} end" for field in fields if field.misfit
    }
    return Fingerprint("", _digest(db, batch, values))


def _arrived(field: Field) -> str:
    if field.raw_type in ("float", "double"):  # one gap makes floats of a pandas column of whole numbers
        return rf"nullif(regexp_replace(cast({field.raw} as string), '\\.0$', ''), 'NaN')"
    if conversion.is_number(field.raw_type) or field.raw_type in ("boolean", "date"):
        return f"try_cast({field.raw} as string)"
    return field.raw


def _digest(db: Db, batch: Batch, values: Mapping[str, str]) -> str:
    # Spark's hash skips a null, so that (1, null) is (null, 1); in JSON each value has its name.
    row = SPARK.json(values, nulls=False)
    [(total,)] = db.rows(f"select sum(cast(xxhash64({row}) as decimal(38, 0))) from {batch.relation}")
    return hashlib.sha256(f"{total} {batch.rows}".encode()).hexdigest()[:32]
