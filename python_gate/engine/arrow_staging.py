"""A staging model's rows as an Arrow table, for the kernels. A column that it only renames isn't copied."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from python_gate.batch import ROW
from python_gate.database import LocalDb
from python_gate.engine.marks import Rows

_LEFT_OUT = "_dq_left_out"


def beside_batch(
    db: LocalDb, batch: Rows, alias: str, computed: Any, originals: Mapping[str, str]
) -> tuple[Rows, tuple[str, ...]]:
    """The rows in the batch's positions, and the flag of those that the model filters out, if it does.

    `computed` has the numbers of the model's rows. `originals` names the batch's column for each other one.
    """
    numbers = batch.arrow[ROW]
    columns = {ROW: numbers, **{name: batch.arrow[original] for name, original in originals.items()}}
    own = [name for name in computed.column_names if not name.startswith("_dq_")]
    if computed[ROW].equals(numbers):
        table = pa.table(columns | {name: computed[name] for name in own})
        return Rows(db.register(table), batch.size, alias, table), ()
    positions = np.full(batch.size, -1)
    positions[computed[ROW].to_numpy() - 1] = np.arange(len(computed))
    left_out = positions < 0
    indices = pa.array(positions, mask=left_out)
    table = pa.table(columns | {name: computed[name].take(indices) for name in own} | {_LEFT_OUT: left_out})
    return Rows(db.register(table), batch.size, alias, table), (_LEFT_OUT,)
