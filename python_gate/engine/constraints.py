"""For a call that writes nothing: would the stored table refuse the rows?"""

from __future__ import annotations

from collections.abc import Iterator

from python_gate import sql
from python_gate.batch import Fault, refused_by_table
from python_gate.engine.table_after import TableAfter
from python_gate.errors import SqlError


def refusal(after: TableAfter) -> Fault | None:
    load = after.load
    change = after.change()
    written = {name.lower() for name in change.columns}
    if load.definition.is_view or written & load.definition.generated.keys():
        return refused_by_table(breaks_constraint=False)
    for violations in _violations(after):
        try:
            if load.db.rows(f"select 1 from {violations} limit 1"):
                return refused_by_table(breaks_constraint=True)
        except SqlError:  # the constraint raises on these rows, as it would in the table
            return refused_by_table(breaks_constraint=True)
    return None


def _violations(after: TableAfter) -> Iterator[str]:
    load = after.load
    for refuses in load.definition.refuses:
        yield sql.where(after.landing, refuses)
    for key in load.definition.unique:
        whole_keys = sql.where(after.relation(), sql.all_of(f"({part}) is not null" for part in key))
        yield f"{whole_keys} group by {', '.join(key)} having count(*) > 1"
    if deletes := after.change().deletes:
        for in_use in load.definition.in_use:
            yield sql.where(load.contract.relation, sql.all_of([deletes, in_use]))
