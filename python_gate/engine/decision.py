"""The gate's own checks of a batch, and its verdict. Pure functions of counts."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from python_gate.batch import Fault
from python_gate.contract import Contract
from python_gate.engine.learned import Band, learn
from python_gate.landing import Call, Earlier
from python_gate.result import BLOCKING, Check, Result, plural

FRESHNESS = ("freshness", "source_freshness")
_RETRY_WINDOW = dt.timedelta(hours=12)


def own(contract: Contract, test: str, status: str, expected: str, found: str = "", **details: Any) -> Check:
    name = ".".join([test, *details.get("columns", ())])
    details = {
        "owner": contract.owner,
        "location": contract.location,
        "failures": int(status in ("fail", "warn")),
        **details,
    }
    return Check(name, test, status, id=name, expected=expected, found=found, **details)


def fault(contract: Contract, fault: Fault) -> Check:
    status, severity = ("fail", "error") if fault.blocks else ("warn", "warn")
    details = {"columns": list(fault.columns), "examples": fault.examples, "severity": severity}
    return own(contract, fault.test, status, fault.expected, fault.found, **details)


def refused(contract: Contract, result: Result, cause: Fault) -> Result:
    """The verdict on a batch that passed its checks, but could not be written."""
    others = [check for check in result.checks if check.id != cause.test or check.status != "pass"]
    checks = [fault(contract, cause), *others]
    return replace(result, status="blocked", loaded=0, quarantined=0, superseded=0, checks=checks)


def volume(contract: Contract, arrived: int, landing: int, replaced: int | None) -> Check:
    """`replaced` is the size of the table that the batch would replace."""
    settings = contract.settings
    low, high = 1 if settings.min_rows is None else settings.min_rows, settings.max_rows
    expected = f"at least {plural(low, 'row')} to land (min_rows)"
    expected += "" if high is None else f", and at most {high:,} to arrive (max_rows)"
    found = f"{arrived:,} arrived, and {landing:,} would land"
    if landing < low or (high is not None and arrived > high):
        return own(contract, "volume", "fail", expected, found)
    if replaced and settings.min_rows is None and landing * 2 < replaced:
        expected = f"the table to keep at least half of its {replaced:,} rows"
        return own(contract, "volume", "fail", expected, f"{found}; if that is right, set `min_rows`")
    return own(contract, "volume", "pass", expected)


def learned_volume(
    contract: Contract, arrived: int, volumes: Sequence[tuple[dt.datetime, int]], clock: dt.datetime
) -> tuple[Check, Band | None]:
    band, expected = learn(volumes, clock), "about as many rows as usual"
    if not isinstance(band, Band):
        return own(contract, "learned_volume", "skipped", expected, band.words, severity="warn"), None
    status = "pass" if band.low <= arrived <= band.high else "warn"
    found = f"{plural(arrived, 'row')}; {band.words}"
    return own(contract, "learned_volume", status, expected, found, severity="warn"), band


def quarantine_rate(contract: Contract, arrived: int, rejected: int) -> Check:
    cap = contract.settings.max_quarantine_rate
    expected = f"at most {cap * 100:g}% of the rows to be rejected (max_quarantine_rate)"
    if not arrived or rejected / arrived <= cap:
        return own(contract, "quarantine_rate", "pass", expected)
    found = f"found {rejected:,} of {arrived:,} ({rejected / arrived:.1%})"
    return own(contract, "quarantine_rate", "fail", expected, found, failing_rows=rejected)


def repeat(contract: Contract, call: Call, earlier: Earlier | None) -> list[Check]:
    """An appended batch that looks like an earlier one must be a retry of it."""
    if earlier is None or contract.settings.load != "append":
        return []
    landed = f"batch {earlier.batch_id} landed at {earlier.clock:%Y-%m-%d %H:%M} UTC"
    if not earlier.same_rows:
        found = f"{landed} with other rows; give this batch a new batch_id"
        return [own(contract, "repeat", "fail", "one batch for each batch_id", found)]
    if earlier.intact and call.batch_id is None and call.clock - earlier.clock > _RETRY_WINDOW:
        found = f"{landed} with the same rows, so this looks like an old file; if they are new, give a new batch_id"
        return [own(contract, "repeat", "fail", "new rows, or a retry within 12 hours", found)]
    return []


def verdict(checks: Sequence[Check], rejected: int, already_loaded: bool) -> str:
    # A repeat was judged when it landed. What can have gone wrong since is that it is old.
    deciding = [check for check in checks if not already_loaded or check.test in (*FRESHNESS, "repeat")]
    if any(check.status in BLOCKING for check in deciding):
        return "blocked"
    if already_loaded:
        return "already_loaded"
    if rejected:
        return "quarantined"
    return "warned" if any(check.status == "warn" or check.warns for check in checks) else "passed"
