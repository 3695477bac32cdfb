"""What a run calls when its verdict is final. Nothing here raises, so nothing can hide that verdict."""

from __future__ import annotations

import datetime as dt
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from python_gate.contract import Project
from python_gate.result import Result

log = logging.getLogger("dq")


def announce(results: list[Result], state_dir: Path | None) -> None:
    """Page, announce recovery, retry what was not delivered, and send metrics."""
    if alerts_are_on():
        with _harmless("send alerts"):
            from python_gate.outputs.paging import page

            page(results, state_dir)
    address = os.environ.get("DQ_STATSD")
    folder = os.environ.get("DQ_PROMETHEUS_DIR")
    if not address and not folder:
        return
    with _harmless("send metrics"):
        from python_gate.outputs import gauges, metrics

        measured = [(result, gauges.of_result(result, state_dir)) for result in results]
        if address:
            with _harmless("send metrics to DQ_STATSD, which must be HOST:PORT"):
                metrics.to_statsd(measured, address)
        if folder:
            with _harmless("write metrics to DQ_PROMETHEUS_DIR, which must be a folder that can be written"):
                metrics.to_prometheus(measured, Path(folder))


def announce_dbt(project: Project, history: Callable[[], AbstractContextManager[Any]], state_dir: Path | None) -> None:
    """Page what plain dbt runs left in the history, and announce its recovery. `history` is `gate.history`."""
    if alerts_are_on():
        with _harmless("send alerts for dbt's runs"):
            from python_gate.outputs.outbox import Outbox
            from python_gate.outputs.paging import post
            from python_gate.outputs.problems import problems
            from python_gate.outputs.untold import dbt_results

            with history() as con:
                results = dbt_results(project, con, problems(project, con, dt.datetime.now(dt.timezone.utc)))
            with Outbox(state_dir).sending() as state:
                post(results, state)


@contextmanager
def _harmless(task: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its text may hold a secret
        log.warning("could not %s (%s)", task, type(error).__name__)


def notify(message: str) -> None:
    """Log a message to `dq`, and send it to the default channels."""
    log.warning("%s", message)
    if alerts_are_on():
        with _harmless("send the message"):
            from python_gate.outputs.channels import Message
            from python_gate.outputs.outbox import Outbox

            with Outbox(None).sending() as state:
                state.post(None, Message("page", "", str(message)))


def alerts_are_on() -> bool:
    return any(name.startswith(("DQ_SLACK_WEBHOOK", "DQ_NOTIFY")) and os.environ[name].strip() for name in os.environ)
