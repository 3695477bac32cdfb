"""Which results page whom, which are held back as repeats, and which are a recovery."""

from __future__ import annotations

import json
import logging
import os
import time
from dataclasses import dataclass
from pathlib import Path

from python_gate.outputs.channels import Message
from python_gate.outputs.outbox import Outbox, State
from python_gate.outputs.wording import finding, label, listing, rebuild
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
            post(results, state)


def post(results: list[Result], state: State) -> list[Message]:
    """Queue one message for each owner that has news. The command `build` marks a dbt build from the history."""
    by_owner: dict[str | None, list[News]] = {}
    for result in results:
        for news in _news(result, state):
            by_owner.setdefault(news.owner, []).append(news)
    messages = []
    for owner, items in by_owner.items():
        items.sort(key=lambda news: news.kind)
        kind = items[0].kind
        title = items[0].headline + (f", and {plural(len(items) - 1, 'more table')}" if items[1:] else "")
        parts = ["\n".join([news.headline] * (len(items) > 1) + news.lines) for news in items]
        body = "\n\n".join(listing(parts, 20)) + (f"\nOwner: {owner}" if owner else "")
        messages.append(Message(kind, title, body))
        state.post(owner, messages[-1], "".join(news.topic for news in items))
    return messages


def _news(result: Result, state: State) -> list[News]:
    faults: dict[str | None, list[Check]] = {}
    if result.status == "blocked":
        state.last_run[f"{result.command} {result.table}"] = result.run_id
        for check in result.checks:
            if check.status in BLOCKING:
                faults.setdefault(check.owner or result.owner, []).append(check)
        if result.command != "test":  # the table's owner misses the data, whoever's check stopped it
            faults[result.owner] = [check for checks in faults.values() for check in checks]
    paged_before = [
        owner for *about, owner in map(json.loads, state.failing) if about == [result.command, result.table]
    ]
    news = []
    for owner in dict.fromkeys([*faults, *paged_before]):
        subject = json.dumps([result.command, result.table, owner])
        told = state.failing.pop(subject, {})
        if result.command == "test":  # it may have run only some of the tests
            sound = [check for check in result.checks if check.status in ("pass", "warn") and _id(check) in told]
            told = {key: at for key, at in told.items() if key not in map(_id, sound)}
            if sound and owner not in faults:
                names = ", ".join(label(check.test, check.columns, check.name) for check in sound)
                news.append(
                    News("recovery", owner, f"RECOVERED {result.table}", [f"No longer failing: {names}"], subject)
                )
        elif result.status != "blocked":
            told = {}
            news.append(News("recovery", owner, f"RECOVERED {result.table}", [_outcome(result)], subject))
        if owner in faults:
            keys, now = [_id(check) for check in faults[owner]] or [""], time.time()
            if any(now - told.get(key, float("-inf")) >= _repeat_hours() * 3600 for key in keys):
                told |= dict.fromkeys(keys, now)
                state.last_page[result.table] = now
                news.append(_page(result, owner, faults[owner], subject + repr(keys)))
        if told:
            state.failing[subject] = told
    return news


def _page(result: Result, owner: str | None, checks: list[Check], topic: str) -> News:
    verdict = {"test": "FAILING", "build": "NOT PUBLISHED"}.get(result.command, "BLOCKED")
    headline = f"{verdict} {result.table}" + (f": {plural(len(checks), 'check')} failed" if checks else "")
    step = rebuild(result.table) if result.command == "build" else result.next_step
    findings = [f"- {line}" for line in listing([finding(check) for check in checks], 10)]
    return News("page", owner, headline, [_outcome(result), *findings, f"Next: {step}"], topic)


def _outcome(result: Result) -> str:
    blocked = result.status == "blocked"
    if result.command == "test":
        return "The table is published, so readers see these rows."
    if result.command == "build":
        return "Readers keep the last good table." if blocked else "It is published again."
    arrived = f"{plural(result.rows, 'row')} {'were replayed' if result.command == 'replay' else 'arrived'}"
    if blocked:
        return f"{arrived}; nothing was loaded, and the table is as it was."
    if result.status == "already_loaded":
        return f"{arrived}, and the table has them already."
    return f"{arrived}: {result.loaded:,} loaded, {result.quarantined:,} quarantined."


def _id(check: Check) -> str:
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
