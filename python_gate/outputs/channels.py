"""Where an owner's messages go. A channel is known by its variable's name, since its URL is a secret."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from python_gate.outputs.muting import muted

SLACK = "DQ_SLACK_WEBHOOK"
APPRISE = "DQ_NOTIFY"
INVALID_STATUSES = (400, 413, 422)  # HTTP's answers that blame the message, and not the channel


@dataclass(frozen=True)
class Message:
    kind: str  # page, recovery or digest
    title: str
    body: str

    def __str__(self) -> str:
        return f"{self.title}\n{self.body}".strip()


class Undelivered(Exception):
    """Its text holds no secret."""

    def __init__(self, reason: str, *, wait: float = 0, is_down: bool = False, is_invalid: bool = False) -> None:
        super().__init__(reason)
        self.wait = wait  # the seconds that the service asked for
        self.is_down = is_down  # the channel would take no other message either
        self.is_invalid = is_invalid  # the service will never take this one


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
    urls = configured()

    def ending(suffix: str) -> list[str]:
        names = [name for name in urls if name.partition("#")[0] in (SLACK + suffix, APPRISE + suffix)]
        return [name for name in names if kind == "page" or not _is_pager(name, urls[name])]

    return ending("_" + re.sub(r"[\W_]+", "_", owner or "").strip("_").upper()) or ending("")


def _is_pager(channel: str, url: str) -> bool:
    """Good news and digests would wake someone there."""
    if channel.startswith(SLACK):
        return False
    from python_gate.outputs import services

    return services.is_pager(url)


def send(channel: str, url: str, message: Message, reached: set[str]) -> None:
    """`reached` has the recipients that need not get it again, for a URL that has several."""
    if channel.startswith(SLACK):
        from python_gate.outputs import slack

        with muted():
            slack.post(url, message)
    else:
        from python_gate.outputs import services

        services.post(url, message, reached)
