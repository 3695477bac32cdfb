"""For a call that writes nothing: would the stored table refuse the rows?"""

from __future__ import annotations

from collections.abc import Iterator

from python_gate import sql
from python_gate.batch import Fault, refused_by_table
from python_gate.engine.table_after import TableAfter
from python_gate.errors import SqlError


def refusal(after: TableAfter) -> Fault | None:
    load = after.load
    if load.definition.is_view:
        return refused_by_table(breaks_constraint=False, examples=("it is a view",))
    if generated := [name for name in after.change().columns if name.lower() in load.definition.generated]:
        return refused_by_table(breaks_constraint=False, examples=(f"it generates {', '.join(generated)}",))
    for constraint, violations in _violations(after):
        try:
            if not load.db.rows(f"select 1 from {violations} limit 1"):
                continue
        except SqlError:  # the constraint raises on these rows, as it would in the table
            pass
        return refused_by_table(breaks_constraint=True, examples=(constraint,))
    return None


def _violations(after: TableAfter) -> Iterator[tuple[str, str]]:
    load = after.load
    for constraint, refuses in load.definition.refuses.items():
        yield constraint, sql.where(after.landing, refuses)
    for constraint, key in load.definition.unique.items():
        whole_keys = sql.where(after.relation(), sql.all_of(f"({part}) is not null" for part in key))
        yield constraint, f"{whole_keys} group by {', '.join(key)} having count(*) > 1"
    if deletes := after.change().deletes:
        for constraint, in_use in load.definition.in_use.items():
            yield constraint, sql.where(load.contract.relation, sql.all_of([deletes, in_use]))
