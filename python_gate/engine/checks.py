"""The entries of a result: for a test, and for the gate's own checks of a batch."""

from __future__ import annotations

import datetime as dt
from dataclasses import replace
from typing import Any

from python_gate.batch import Fault
from python_gate.contract import Contract, Sensitive, Test
from python_gate.engine.learned import Band, Learning
from python_gate.engine.outcome import OLD_FAULT
from python_gate.job import PriorLoad
from python_gate.result import HIDDEN_COUNT, Check, CheckStatus, Verdict, plural

RETRY_WINDOW = dt.timedelta(hours=12)


def of_test(test: Test, status: CheckStatus, **details: Any) -> Check:
    if test.hides_count and details.get("failures"):
        details |= {"failures": 1, "found": HIDDEN_COUNT}
    return Check(
        test.name,
        test.test,
        status,
        list(test.columns),
        owner=test.owner,
        id=test.id,
        severity=test.severity,
        location=test.location,
        kind=test.kind,
        via=test.via,
        **details,
    )


def by_dbt(test: Test, verdict: Verdict | None, sensitive: Sensitive) -> Check:
    """For a test that real dbt ran. Its error may quote a value, and it isn't known of which column."""
    expected = replace(test, rule=None).expected
    if verdict is None:
        found = "only dbt can run it, which on this warehouse it does after the load"
        return of_test(test, "skipped", expected=expected, found=found, warns=True)
    if verdict.status == "error":
        examples = () if sensitive.for_test(test) else (str(verdict.message).strip(),)
        return of_test(test, "error", expected=expected, found="dbt could not run the test", examples=examples)
    found = f"dbt found {plural(verdict.failures, 'failure')}" if verdict.failures else ""
    if verdict.is_old:
        return of_test(test, "warn", failures=verdict.failures, expected=expected, found=OLD_FAULT)
    return of_test(test, verdict.status, failures=verdict.failures, expected=expected, found=found)


def own(contract: Contract, test: str, status: CheckStatus, expected: str, found: str = "", **details: Any) -> Check:
    name = ".".join([test, *details.get("columns", ())])
    details.setdefault("failures", int(status in ("fail", "warn")))
    check = Check(
        name,
        test,
        status,
        owner=contract.owner,
        id=name,
        expected=expected,
        found=found,
        location=contract.location,
        kind="gate",
        **details,
    )
    return with_undeclared(contract, check)


def with_undeclared(contract: Contract, check: Check) -> Check:
    """A heading, or the key of a JSON object, is data until the contract declares it."""
    return replace(check, undeclared=contract.undeclared(check.columns))


def of_fault(contract: Contract, fault: Fault) -> Check:
    is_hidden = contract.sensitive and fault.columns  # a value that can't be read may be another column's
    return own(
        contract,
        fault.test,
        "fail" if fault.blocks else "warn",
        fault.expected,
        (contract.sensitive and fault.without_names) or fault.found,
        columns=list(fault.columns),
        examples=() if is_hidden else fault.examples,
        severity="error" if fault.blocks else "warn",
    )


def volume(contract: Contract, arrived: int, landing: int, replaced: int) -> Check:
    """`replaced` is the size of the table that the batch would replace."""
    settings = contract.settings
    least = 1 if settings.min_rows is None else settings.min_rows
    most = settings.max_rows
    expected = f"at least {plural(least, 'row')} to land (min_rows)"
    if most is not None:
        expected += f", and at most {most:,} to arrive (max_rows)"
    found = f"{arrived:,} arrived, and {landing:,} would land"
    if most is not None and arrived > most:
        return own(contract, "volume", "fail", expected, found)
    if landing < least:
        return own(contract, "volume", "fail", expected, found, lacks_rejects=arrived >= least)
    if settings.min_rows is None and landing * 2 < replaced:
        expected = f"the table to keep at least half of its {replaced:,} rows"
        found += "; if that is right, set `min_rows`"
        return own(contract, "volume", "fail", expected, found, lacks_rejects=arrived * 2 >= replaced)
    return own(contract, "volume", "pass", expected)


def learned_volume(contract: Contract, arrived: int, band: Band | Learning) -> Check:
    expected = "about as many rows as usual"
    if isinstance(band, Learning):
        return own(contract, "learned_volume", "skipped", expected, band.words, severity="warn")
    status: CheckStatus = "pass" if band.low <= arrived <= band.high else "warn"
    return own(contract, "learned_volume", status, expected, f"{plural(arrived, 'row')}; {band.words}", severity="warn")


def quarantine_rate(contract: Contract, arrived: int, rejected: int) -> Check:
    cap = contract.settings.max_quarantine_rate
    expected = f"at most {cap * 100:g}% of the rows to be rejected (max_quarantine_rate)"
    if not arrived or rejected / arrived <= cap:
        return own(contract, "quarantine_rate", "pass", expected)
    found = f"found {rejected:,} of {arrived:,} ({rejected / arrived:.1%})"
    return own(contract, "quarantine_rate", "fail", expected, found, failing_rows=rejected)


def repeat(contract: Contract, prior: PriorLoad | None, is_named: bool, clock: dt.datetime) -> Check | None:
    """A failure, if an appended batch looks like an earlier one and is no retry of it."""
    if prior is None or contract.settings.load != "append":
        return None
    landed = f"batch {prior.batch_id} landed at {prior.first_landed:%Y-%m-%d %H:%M} UTC"
    if not prior.same_rows and not is_named:
        found = f"{landed} from the same file, read under other settings; `dq undo` that batch, "
        found += "or give a new batch_id if none of the rows is the same"
        return own(contract, "repeat", "fail", "a file that has not landed", found)
    if not prior.same_rows:
        found = f"{landed} with other rows; give this batch a new batch_id"
        return own(contract, "repeat", "fail", "one batch for each batch_id", found)
    if is_named or clock - prior.first_landed <= RETRY_WINDOW:
        return None
    found = f"{landed} with the same rows, so this looks like an old file; if they are new, give a new batch_id"
    if not prior.is_done:
        found += f"; to bring back those that were deleted since, give the batch_id {prior.batch_id}"
    return own(contract, "repeat", "fail", "new rows, or a retry within 12 hours", found)
