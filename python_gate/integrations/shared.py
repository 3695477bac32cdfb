"""What both schedulers need: a load whose verdict is a value, and that verdict without the data's values."""

from __future__ import annotations

import datetime as dt
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from python_gate.errors import DataQualityError
from python_gate.outputs.wording import finding, listing
from python_gate.result import Check, Result

if TYPE_CHECKING:
    from python_gate.gate import Gate

log = logging.getLogger("dq")


def or_nearest(gate: Gate | None) -> Gate:
    """DuckDB is imported here, and not each time that a scheduler reads a DAG."""
    from python_gate.gate import Gate

    return gate or Gate()


def clock(end: dt.datetime | None) -> dt.datetime | None:
    """Data for a period is judged as of its end. Without a period, or in one that isn't over, the clock is now."""
    return end if end and end < dt.datetime.now(dt.timezone.utc) else None


def load(gate: Gate, table: str, data: Any, as_of: dt.datetime | None, batch_id: str | None) -> Result:
    """The gate's error quotes values, so the scheduler's own must not be raised while that one is being handled."""
    try:
        return gate.load(table, data, as_of=as_of, batch_id=batch_id)
    except DataQualityError as error:
        log.error("%s", error.result)
        return error.result


def document(result: Result) -> dict[str, Any]:
    checks = [check.without_data().to_dict() for check in result.checks]
    return result.to_dict() | {"checks": checks, "batch_id": result.batch_id, "run_id": result.run_id}


def report(headline: str, checks: Sequence[Check]) -> str:
    lines = [headline, *listing([f"- {finding(check.without_data())}" for check in checks], 20)]
    owners = dict.fromkeys(check.owner for check in checks if check.owner)
    if owners:
        lines.append(f"Owner: {', '.join(owners)}")
    return "\n".join(lines)


def refusal(result: Result) -> str:
    checks = [check for check in result.checks if check.status not in ("pass", "skipped")]
    headline = f"BLOCKED {result.table}: nothing was loaded, and the table is as it was."
    return f"{report(headline, checks)}\nNext: {result.next_step}"
