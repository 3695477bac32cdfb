"""The tests that don't mark the batch's rows themselves: compiled ones, and those of staging models."""

from __future__ import annotations

from collections.abc import Sequence

from python_gate.engine import queries, staging
from python_gate.engine.marks import Rows
from python_gate.engine.outcome import Found, Outcome
from python_gate.engine.plan import PlannedTest
from python_gate.engine.table_after import TableAfter
from python_gate.rules import QueryRule


def find(tests: Sequence[PlannedTest], after: TableAfter, rows: Rows) -> dict[PlannedTest, Found]:
    """`rows` are those that `after` accepts."""
    rows = after.arrival.without_deletions(rows) if tests else rows
    found: dict[PlannedTest, Found] = {}
    broken = set()
    for model in after.load.contract.models:
        own = [test for test in tests if test.test.via == model.name]
        plain = [test for test in own if not test.is_model and not isinstance(test.rule, QueryRule)]
        if not plain and not any(test.is_model for test in own):
            continue
        cause = next((name for name in model.upstream if name in broken), None)
        built = None if cause else staging.build(model, plain, after.load, rows)
        if isinstance(built, staging.Built):
            found |= {test: Found(Outcome()) for test in own if test.is_model}
            if plain:
                found |= staging.find(model, built, plain, after)
            continue
        broken.add(model.name)
        skipped = Found(Outcome("skipped", found=f"{cause or model.name} could not run"))
        found |= {test: built if built and test.is_model else skipped for test in own}
    return found | {test: queries.find(test, after) for test in tests if test not in found}
