"""Where an owner's messages go. A channel is known by its variable's name, since its URL is a secret."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

SLACK, APPRISE = "DQ_SLACK_WEBHOOK", "DQ_NOTIFY"
# These open an incident for any message, so good news and digests would wake someone.
PAGERS = ("pagerduty://", "opsgenie://", "pagertree://")


@dataclass(frozen=True)
class Message:
    kind: str  # page, recovery or digest
    title: str
    body: str

    def __str__(self) -> str:
        return f"{self.title}\n{self.body}".strip()


class Undelivered(Exception):
    """Its text holds no secret. `wait` is the seconds that the service asked for."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


def configured() -> dict[str, str]:
    """Every channel's URL. The second URL in DQ_NOTIFY is the channel `DQ_NOTIFY#2`."""
    return {
        variable + (f"#{place}" if place > 1 else ""): url
        for variable, urls in os.environ.items()
        if variable.startswith((SLACK, APPRISE))
        for place, url in enumerate(urls.split(), 1)
    }


def of_owner(owner: str | None, kind: str) -> list[str]:
    """The owner's own channels that take this kind of message, else the default ones."""
    usable = [name for name, url in configured().items() if kind == "page" or not url.startswith(PAGERS)]

    def ending(suffix: str) -> list[str]:
        return [name for name in usable if name.partition("#")[0] in (SLACK + suffix, APPRISE + suffix)]

    return ending("_" + re.sub(r"[\W_]+", "_", owner or "").strip("_").upper()) or ending("")


def send(channel: str, url: str, message: Message) -> None:
    with _muted():
        if channel.startswith(SLACK):
            from python_gate.outputs.slack import post

            post(url, message)
        else:
            _apprise(url, message)


def _apprise(url: str, message: Message) -> None:
    import apprise

    services = apprise.Apprise(asset=apprise.AppriseAsset(app_id="DQ Gate", app_desc="DQ Gate", async_mode=False))
    if not services.add(url):
        raise Undelivered("it is not a URL that Apprise knows")
    kind = {"page": "failure", "recovery": "success", "digest": "info"}[message.kind]
    if not services.notify(message.body, message.title, notify_type=apprise.NotifyType(kind), body_format="text"):
        raise Undelivered("the service refused it or could not be reached")


@contextmanager
def _muted() -> Iterator[None]:
    """These libraries log the URLs that they call."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    loggers = [logging.getLogger(name) for name in ("apprise", "urllib3.connectionpool", "urllib3.connection")]
    for logger in loggers:
        logger.addFilter(drop)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
