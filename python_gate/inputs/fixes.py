"""An export of the quarantine, read back after its owner has edited it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from python_gate import sql
from python_gate.batch import ROW, Batch
from python_gate.contract import Column, Contract
from python_gate.errors import ContractError
from python_gate.inputs.staging import stage
from python_gate.inputs.workbench import scratch

Cells = dict[str, str | Decimal | None]


def read_cells(path: Path, headings: Sequence[str], id_heading: str) -> list[Cells]:
    """Each cell as text, but a fraction that the file holds as a number stays one: it is in no batch's spelling."""
    declared = tuple(Column(heading, "varchar", optional=heading != id_heading) for heading in headings)
    with scratch() as con, closing(stage(path, Contract(path.name, columns=declared), con)) as staged:
        batch = staged.typed({}, {})
        _refuse_faults(path, batch)
        values = []
        for field in batch.fields:
            raw = sql.name(field.raw)
            text = sql.name(field.name) if field.type == "VARCHAR" else f"to_json({raw}) ->> '$'"
            values += [text, f"json_type(to_json({raw})) = 'DOUBLE'"]
        rows = con.execute(f"select {', '.join(values)} from {batch.relation} order by {ROW}").fetchall()
    names = [field.name for field in batch.fields]
    return [
        {
            name: Decimal(text) if is_number and text else text
            for name, text, is_number in zip(names, row[::2], row[1::2], strict=True)
        }
        for row in rows
    ]


def _refuse_faults(path: Path, batch: Batch) -> None:
    blocking = [fault.found for fault in batch.faults if fault.blocks]
    if blocking and "`encoding`" in blocking[0]:  # that setting is for the table's own files
        raise ContractError(f"Can't replay {path}: it is not UTF-8 text. Save it as CSV UTF-8, or export to .xlsx.")
    if blocking or batch.malformed:
        cause = blocking[0].rstrip(".") if blocking else "it has malformed lines"
        raise ContractError(f"Can't replay {path}: {cause}. Start from a file that `dq quarantine export` wrote.")
