"""Step 6: from the checks and the counts, the verdict on the batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from python_gate.batch import Fault
from python_gate.change import Change
from python_gate.engine import checks, learned
from python_gate.engine.hidden_names import without_hidden_names
from python_gate.engine.loading import Loading
from python_gate.engine.plan import quarantines
from python_gate.result import BLOCKING, Check, Result, Status


class Counts(NamedTuple):
    """What would become of a batch's rows."""

    landing: int = 0
    rejected: int = 0  # by a test, or as malformed lines
    superseded: int = 0
    held: int = 0  # in the quarantine since the batch's first landing
    deleted: int = 0

    @property
    def set_aside(self) -> int:
        return self.rejected + self.superseded + self.held


def decide(load: Loading, tested: Sequence[Check], counts: Counts, is_stored: bool) -> Result:
    """`is_stored` says that the batch is a repeat, and that landing it again would add nothing."""
    every_check = [*tested, *_size_checks(load, counts)]
    # A repeat was judged when it landed. What can have gone wrong since is that it is old.
    deciding = [check for check in every_check if check.kind == "freshness" or not is_stored]
    may_be_late = load.job.batch_id is not None or load.call.screens
    if no_retry := checks.repeat(load.contract, load.state.prior, may_be_late, load.call.clock):
        every_check.append(no_retry)
        deciding.append(no_retry)
    status = status_of(deciding, counts.set_aside)
    if status == "blocked":
        return result_of(load, status, every_check)
    if is_stored:
        return result_of(load, "already_loaded", every_check)
    result = result_of(load, status, every_check)
    return replace(
        result,
        loaded=counts.landing,
        deleted=counts.deleted,
        quarantined=counts.set_aside,
        superseded=counts.superseded,
    )


def status_of(checks: Sequence[Check], set_aside: int = 0) -> Status:
    if any(check.status in BLOCKING for check in checks):
        return "blocked"
    if set_aside:
        return "quarantined"
    return "warned" if any(check.status == "warn" or check.warns for check in checks) else "passed"


def result_of(load: Loading, status: Status, every_check: list[Check]) -> Result:
    """A result in which no row has landed. Every output and the history get a batch's checks from here."""
    return Result(
        load.contract.name,
        status,
        rows=load.batch.rows,
        loaded=0,
        quarantined=0,
        checks=[without_hidden_names(load, check) for check in every_check],
        owner=load.contract.owner,
        command=load.call.command,
        run_id=load.call.run_id,
        batch_id=load.state.batch_id,
        as_of=load.call.clock,
        skipped=load.batch.skipped,
        left_out=load.job.left_out,
    )


def volume_band(load: Loading) -> tuple[int | None, int | None]:
    """The least and the most rows that the batch was held to."""
    band = _learned_band(load)
    if isinstance(band, learned.Band):
        return band.low, band.high
    return load.contract.settings.min_rows, load.contract.settings.max_rows


def blocked(change: Change, cause: Fault) -> Change:
    """For a batch that passed its checks, but can't be written."""
    others = [check for check in change.result.checks if check.id != cause.test or check.status != "pass"]
    every_check = [checks.of_fault(change.contract, cause), *others]
    result = replace(change.result, status="blocked", checks=every_check)
    return change._replace(result=replace(result, loaded=0, deleted=0, quarantined=0, superseded=0, closed=0))


def _learned_band(load: Loading) -> learned.Band | learned.Learning | None:
    if load.job.is_replay or not load.contract.settings.learn_volume:
        return None
    return learned.learn(load.state.volumes, load.call.clock)


def _size_checks(load: Loading, counts: Counts) -> list[Check]:
    """They don't apply to a replay, which has only the worst rows of its batches."""
    if load.job.is_replay:
        return []
    contract = load.contract
    arrived = load.batch.rows
    replaced = 0
    if load.replaces_table and load.stored_types:
        [(replaced,)] = load.db.rows(f"select count(*) from {contract.relation}")
    found = [checks.volume(contract, arrived, arrived - counts.rejected, replaced)]
    if band := _learned_band(load):
        found.append(checks.learned_volume(contract, arrived, band))
    if quarantines(load) or any(quarantines(load, test) for test in contract.tests):
        found.append(checks.quarantine_rate(contract, arrived, counts.rejected))
    return found
