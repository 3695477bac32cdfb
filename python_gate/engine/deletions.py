"""`deleted_when`: which records remove their key, and the few tests that they are held to."""

from __future__ import annotations

from dataclasses import replace

from python_gate.batch import ROW
from python_gate.database import Kept
from python_gate.engine.loading import Loading
from python_gate.engine.marks import Rows
from python_gate.engine.outcome import can_plan
from python_gate.engine.plan import Plan, PlannedTest
from python_gate.errors import ContractError, SqlError
from python_gate.rules import RowRule, UniqueRule


def find(load: Loading, rows: Rows) -> Kept | None:
    """Their numbers, if there are any."""
    contract = load.contract
    if not contract.settings.deleted_when or load.mode != "merge":
        return None
    db = load.db.as_dbt
    query = f"select {ROW} from {rows.relation} {rows.alias} where ({contract.settings.deleted_when}\n)"
    try:
        found = db.keep(query)
    except SqlError as error:
        cause = error.code if contract.sensitive else error
        if can_plan(db, query):
            advice = "Write it so that it can't, or give its column a `data_type`."
            raise ContractError(f"{contract.location}: `deleted_when` raised an error. {advice}\n{cause}") from None
        if any(fault.is_lack for fault in load.batch.faults):  # which blocks the batch, and says why
            return None
        advice = "Fix it, or declare its column `optional` if only some batches have that."
        raise ContractError(f"{contract.location}: `deleted_when` can't be planned. {advice}\n{cause}") from None
    return found if found.size else None


def exempted(load: Loading, plan: Plan, deletions: Kept | None) -> Plan:
    """The plan in which only the key's tests judge the deletions."""
    if not deletions:
        return plan
    is_deletion = f"({ROW} in (select {ROW} from {deletions.relation}))"
    steps = []
    for step in plan.steps:
        if isinstance(step, PlannedTest) and not step.judges_batch and not _is_of_key(load, step):
            step = replace(step, misfits=(*step.misfits, is_deletion))
        steps.append(step)
    return Plan(tuple(steps))


def _is_of_key(load: Loading, test: PlannedTest) -> bool:
    """Not a reference: a child's deletion may come after its parent's."""
    if not isinstance(test.rule, RowRule | UniqueRule) or test.rule.reads.has_subquery:
        return False
    return bool(test.columns) and set(test.columns) <= set(map(str.lower, load.contract.settings.identifying))
