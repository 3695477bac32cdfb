"""Which results page whom, which are held back as repeats, and which are a recovery."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from python_gate.outputs.channels import Message
from python_gate.outputs.outbox import Outbox, State
from python_gate.outputs.untold import ViewResult
from python_gate.outputs.wording import after_hold_back, finding, label, listing, rebuild
from python_gate.result import BLOCKING, Check, Result, plural

REPEAT_HOURS = 6


@dataclass(frozen=True)
class News:
    """What one owner should hear about one table."""

    kind: str  # page or recovery
    owner: str | None
    headline: str
    lines: list[str]
    topic: str


def page(results: list[Result], state_dir: Path | None) -> None:
    outbox = Outbox(state_dir)
    known = outbox.read()
    if known.failing or known.letters or any(result.status == "blocked" for result in results):
        with outbox.sending() as state:
            post([(result, time.time()) for result in results], state)


def post(results: list[tuple[Result, float]], state: State) -> list[Message]:
    """Queue one message for each owner that has news. Each result comes with the time at which it happened."""
    by_owner: dict[str | None, list[News]] = {}
    for result, happened in results:
        for news in _news(result, happened, state):
            by_owner.setdefault(news.owner, []).append(news)
    messages = []
    for owner, items in by_owner.items():
        items.sort(key=lambda news: news.kind)
        messages.append(_message(owner, items))
        state.post(owner, messages[-1], "".join(news.topic for news in items))
    return messages


def _message(owner: str | None, items: list[News]) -> Message:
    first, *others = items
    title = first.headline
    body = "\n".join(first.lines)
    if others:
        title += f", and {plural(len(others), 'more table')}"
        parts = ["\n".join([news.headline, *news.lines]) for news in items]
        body = "\n\n".join(listing(parts, 20))
    if owner:
        body += f"\nOwner: {owner}"
    return Message(first.kind, title, body)


def _news(result: Result, happened: float, state: State) -> Iterator[News]:
    faults = _faults(result)
    about = [result.command, result.table]
    paged_before = [owner for *subject, owner in map(json.loads, state.failing) if subject == about]
    for owner in dict.fromkeys([*faults, *paged_before]):
        subject = json.dumps([*about, owner])
        told = state.failing.pop(subject, {})
        keys = [_id(check) for check in faults.get(owner, [])]
        if owner in faults and not keys:  # blocked, though no check is known to have failed
            keys = [""]
        sound = {_id(check): check for check in result.checks if check.status in ("pass", "warn")}
        # `dq test` may have run only some of the tests, so there a check has to be seen passing.
        over = [
            key
            for key, paged in told.items()
            if paged <= happened and (key in sound if result.command == "test" else result.status != "blocked")
        ]
        told = {key: paged for key, paged in told.items() if key not in over}
        if any(happened - told.get(key, float("-inf")) >= _repeat_hours() * 3600 for key in keys):
            told |= dict.fromkeys(keys, time.time())
            yield _page(result, owner, faults[owner], subject + repr(keys))
        elif over and not keys:
            names = [_recovered(sound[key]) for key in over if key in sound]
            line = f"No longer failing: {', '.join(names)}" if result.command == "test" else _outcome(result)
            yield News("recovery", owner, f"RECOVERED {result.table}", [line], subject)
        state.known |= {f"{result.table} {key}": time.time() for key in [*keys, *over]}
        if told:
            state.failing[subject] = told


def _recovered(check: Check) -> str:
    name = label(check.test, check.columns, check.name)
    return f"{name} (which still warns)" if check.status == "warn" else name


def _faults(result: Result) -> dict[str | None, list[Check]]:
    """The failed checks that each owner should hear of."""
    if result.status != "blocked":
        return {}
    failed = [check for check in result.checks if check.status in BLOCKING]
    faults: dict[str | None, list[Check]] = {}
    for check in failed:
        faults.setdefault(check.owner or result.owner, []).append(check)
    # The table's owner misses the data, whoever's check stopped it.
    return faults if result.command == "test" else faults | {result.owner: failed}


def _page(result: Result, owner: str | None, checks: list[Check], topic: str) -> News:
    verdict = {"test": "FAILING", "build": "NOT PUBLISHED"}.get(result.command, "BLOCKED")
    if result.command == "build" and isinstance(result, ViewResult):
        verdict = "FAILING VIEW"
    headline = f"{verdict} {result.table}" + (f": {plural(len(checks), 'check')} failed" if checks else "")
    step = rebuild(result.table) if result.command == "build" else result.next_step
    causes = [check for check in result.checks if check.status == "quarantine"]  # of a `quarantine_rate` that failed
    findings = [f"- {line}" for line in listing([finding(check.without_data()) for check in checks + causes], 10)]
    return News("page", owner, headline, [_outcome(result), *findings, f"Next: {step}"], topic)


def _outcome(result: Result) -> str:
    blocked = result.status == "blocked"
    if result.command == "test":
        if blocked and not any(check.status == "fail" for check in result.checks):
            return "Its tests could not run. The table may not be built yet."
        return "The table is published, so readers see these rows."
    if result.command == "build":
        return after_hold_back(isinstance(result, ViewResult)) if blocked else "It is published again."
    arrived = f"{plural(result.rows, 'row')} {'were replayed' if result.command == 'replay' else 'arrived'}"
    if blocked:
        return f"{arrived}; nothing was loaded, and the table is as it was."
    if result.status == "already_loaded":
        return f"{arrived}, and the table has them already."
    return f"{arrived}: {result.loaded:,} loaded, {result.quarantined:,} quarantined."


def _id(check: Check) -> str:
    check = check.without_data()
    return check.id or check.name


def _repeat_hours() -> float:
    try:
        hours = float(os.environ.get("DQ_REPEAT_HOURS") or REPEAT_HOURS)
        if hours >= 0:
            return hours
    except ValueError:
        pass
    logging.getLogger("dq").warning("DQ_REPEAT_HOURS must be a number, 0 or more; using %s", REPEAT_HOURS)
    return REPEAT_HOURS
