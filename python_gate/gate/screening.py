"""`gate.screen`: the contract as it holds before another loader, and the rows that go back to that loader."""

from __future__ import annotations

import re
from dataclasses import replace

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT, ROW, Batch, Fault
from python_gate.change import Change
from python_gate.contract import Column, Contract, Test
from python_gate.database import Db
from python_gate.engine import decide
from python_gate.job import TableShape

_NESTED = re.compile(r"(?i)^(json|struct|map)|\]$")
_TAKEN_APART = Fault(
    "schema",
    "a rejected row to keep its stored version",
    "that can't be handed back whole, as the loader took its nested values apart. Fix the rows, or merge.",
)


def before_loader(contract: Contract, shape: TableShape, batch: Batch) -> tuple[Contract, Batch]:
    """A column that the batch lacks is the loader's if its name starts with `_`, or if only the table has it.

    So is `a__b` beside a nested `a`, which is how loaders flatten it.
    """
    nested = _nested(batch)
    batch = batch._replace(faults=tuple(each for each in batch.faults if not _announces_only(nested, each)))
    declared = {column.name.lower(): column for column in contract.columns}
    named = {*declared, *(name for test in contract.tests for name in _names(test))}
    named.update(*(model.names for model in contract.models))
    of_loader = {name for name in named if name.startswith("_") and not name.startswith(("_dq_", "__dbt"))}
    of_loader |= {name for name in named if name.partition("__")[0] in nested}
    of_loader |= set(map(str.lower, shape.columns)) - declared.keys()
    of_loader -= {
        BATCH_ID,
        LOADED_AT,
        *map(str.lower, (*contract.settings.identifying, *(f.name for f in batch.fields))),
    }
    if not of_loader:
        return contract, batch
    columns = declared | {name: replace(declared.get(name, Column(name)), optional=True) for name in sorted(of_loader)}
    tests = []
    for test in contract.tests:
        read = sorted(of_loader.intersection(_names(test)))
        tests.append(replace(test, skip=f"the loader adds {', '.join(read)} later") if read else test)
    faults = [
        each for each in batch.faults if not each.is_lack or not of_loader.issuperset(map(str.lower, each.columns))
    ]
    return replace(contract, columns=tuple(columns.values()), tests=tuple(tests)), batch._replace(faults=tuple(faults))


def _nested(batch: Batch) -> set[str]:
    return {field.name.lower() for field in batch.fields if field.lands and _NESTED.search(field.type)}


def _announces_only(nested: set[str], fault: Fault) -> bool:
    """Whether it warns that the table gains these columns, which a loader that flattens them never adds."""
    is_warning = fault.test == "schema" and not fault.blocks
    return is_warning and bool(fault.columns) and nested.issuperset(map(str.lower, fault.columns))


def _names(test: Test) -> tuple[str, ...]:
    """Of the source's columns that a test may read, in lower case."""
    if test.via:
        return test.source_columns
    return test.rule.reads.columns if test.rule else tuple(map(str.lower, test.columns))


def with_accepted(db: Db, change: Change) -> Change:
    if change.accepted is None or not change.result.lands:
        return change
    is_flattened = _nested(change.batch) - set(map(str.lower, change.state.shape.columns))
    if is_flattened and change.handed_back and db.rows(f"select 1 from {change.handed_back} limit 1"):
        return decide.blocked(change, _TAKEN_APART)
    import pyarrow as pa

    names = db.dialect.names(field.name for field in change.batch.fields if field.lands)
    parts = [f"select {ROW}, {names} from {change.accepted}"]
    if change.handed_back:
        parts.append(f"select cast(null as bigint), {names} from {change.handed_back}")
    query = f"select {names} from {sql.union(parts)} order by {ROW} nulls last"
    rows = db.arrow(query) if names else pa.table({})
    return change._replace(result=replace(change.result, accepted=rows))
