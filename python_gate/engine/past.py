"""Today's contract, as far as it can judge a batch that landed in the past."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from python_gate.contract import Column, Contract, Settings, Test
from python_gate.engine import checks
from python_gate.job import TableShape
from python_gate.result import Check
from python_gate.rules import MeasureRule, QueryRule, RowRule, UniqueRule

_PARTLY = "some earlier rows, which a batch may have repeated, are no longer stored or kept"


class Knowledge(NamedTuple):
    """What is left of the day on which a batch landed."""

    has_whole_batch: bool
    has_table_before: bool  # neither it nor a later batch has overwritten or deleted a row
    has_earlier_rows: bool  # those that later batches overwrote or deleted are still kept


def judgeable(contract: Contract, shape: TableShape, knowledge: Knowledge) -> tuple[Contract, dict[str, str]]:
    """The contract for stored values, and by name the tests that it can't judge in full, with the reasons.

    The batch is appended to the earlier rows that it didn't displace.
    """
    types = {name.lower(): kind for name, kind in shape.columns.items()}
    reasons = {test.name: reason for test in contract.tests if (reason := _unknown(contract, test, knowledge))}
    if contract.settings.learn_volume:
        reasons["learned_volume"] = "it only warns"
    own = contract.settings
    settings = Settings(
        key=own.key, min_rows=0, row_failures=own.row_failures, max_quarantine_rate=1, null_values=own.null_values
    )
    tests = tuple(test for test in contract.tests if test.name not in reasons)
    if not knowledge.has_earlier_rows:
        reasons |= {test.name: _PARTLY for test in tests if _is_of_other_key(contract, test)}
    columns = tuple(_as_stored(column, types.get(column.name.lower(), "")) for column in contract.columns)
    return replace(contract, settings=settings, tests=tests, columns=columns), reasons


def _is_of_other_key(contract: Contract, test: Test) -> bool:
    """Whether it asks that no two rows share some value, other than the key by which one displaces the other."""
    key = {column.lower() for column in contract.settings.key}
    return isinstance(test.rule, UniqueRule) and not (key and key <= set(test.rule.key_columns))


def _as_stored(column: Column, stored_type: str) -> Column:
    """How a value is spelled matters only where it was stored as text."""
    if stored_type.lower() in ("varchar", "text"):
        return replace(column, from_=None)
    plain = Column(column.name, column.data_type, location=column.location)
    return replace(plain, optional=column.optional, sensitive=column.sensitive, finer_digits=column.finer_digits)


def _unknown(contract: Contract, test: Test, knowledge: Knowledge) -> str | None:
    rule = test.rule
    if rule is None:
        return test.skip or "only real dbt can run it"
    own_tables = {contract.relation, *(model.relation for model in contract.models)}
    if rule.reads.tables - own_tables:
        return "it reads another table, which may have changed since"
    if rule.reads.today:
        return "its SQL reads the date or the time of today"
    needs_table = bool(rule.reads.tables) or (isinstance(rule, QueryRule) and not rule.row_by_row)
    if isinstance(rule, MeasureRule) and rule.whole_table:
        needs_table = True
    if needs_table and not knowledge.has_table_before:
        return "it reads the whole table, in which rows were overwritten or deleted since"
    is_rate = isinstance(rule, RowRule) and rule.counts_when is not None
    needs_batch = needs_table or is_rate or isinstance(rule, MeasureRule) or rule.reads.has_window
    if needs_batch and not knowledge.has_whole_batch:
        return "it judges a batch's rows together, so not a replay, nor a batch of which rows are gone"
    return None


def size_checks(contract: Contract, arrived: int, rejected: int, lost: int) -> list[Check]:
    """Those that fail, by the counts of that day and the rows that would be rejected now."""
    found = [checks.volume(contract, arrived, arrived - rejected - lost, replaced=0)]
    if lost or contract.settings.row_failures == "quarantine":
        found.append(checks.quarantine_rate(contract, arrived, rejected + lost))
    return [check for check in found if check.status != "pass"]


def blocking_ids(contract: Contract) -> set[str]:
    """The ids of the tests whose bad rows block a batch, and `type` if those of a wrong type do."""
    policy = contract.settings.row_failures
    tests = (*contract.key_tests, *contract.tests)
    found = {test.id for test in tests if (test.row_failures or policy) == "fail"}
    return found | {"type"} if policy == "fail" else found
