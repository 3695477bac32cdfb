"""One message to the recipients of an Apprise URL."""

from __future__ import annotations

import hashlib
import logging
import re
import smtplib
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

import apprise
from apprise.plugins.email import NotifyEmail

from python_gate.outputs.channels import INVALID_STATUSES, Message, Undelivered
from python_gate.outputs.muting import muted

# Apprise's modules for the services that open an incident or page someone, whatever a message says.
PAGERS = frozenset({
    "betterstack", "dapnet", "firehydrant", "flowtriq", "goalert", "ilert", "incidentio", "jira", "lfgalarm",
    "opsgenie", "opsimate", "pagerduty", "pagertree", "signl4", "spike", "splunk", "squadcast", "xmatters",
})  # fmt: skip
_INVALID_MAIL = range(550, 555)  # SMTP's final refusals of a mailbox or a message, and not of a login
_KINDS = {"page": "failure", "recovery": "success", "digest": "info"}


@cache
def is_pager(url: str) -> bool:
    """Apprise says which service a URL is, as one may have several schemes and an `https:` form."""
    with muted():
        service = apprise.Apprise.instantiate(url)
    return type(service).__module__.rpartition(".")[2] in PAGERS


def post(url: str, message: Message, reached: set[str]) -> None:
    """`reached` has the recipients that got the message before, and gains those that get it now."""
    asset = apprise.AppriseAsset(app_id="DQ Gate", app_desc="DQ Gate", async_mode=False)
    services = apprise.Apprise(asset=asset)
    refusals = _Refusals()
    with muted(refusals.note):
        if not services.add(url):
            raise Undelivered("it is not a URL that Apprise knows", is_down=True)
        for service in services:
            _mail_each_by_itself(service)
            _track(service, reached)
        kind = apprise.NotifyType(_KINDS[message.kind])
        if services.notify(message.body, message.title, notify_type=kind, body_format="text"):
            return
    reached.update(map(_digest, refusals.addresses))  # so that they aren't tried again for the sake of another
    if refusals.final and not refusals.may_pass:
        raise Undelivered(", ".join(sorted(refusals.final)), is_invalid=True)
    is_down = refusals.is_unreachable and not reached
    raise Undelivered("the service refused it or could not be reached", is_down=is_down)


def _mail_each_by_itself(service: Any) -> None:
    """Apprise counts a mail as failed if one of its `cc` or `bcc` is refused, though the others have it."""
    if isinstance(service, NotifyEmail):
        copied = (service.cc | service.bcc) - {address for _, address in service.targets}
        service.targets += [(False, address) for address in sorted(copied)]
        service.cc.clear()
        service.bcc.clear()


def _track(service: Any, reached: set[str]) -> None:
    """Apprise asks `is_delivered` before each recipient, but itself remembers only within one call."""
    earlier = frozenset(reached)
    knows = service.is_delivered
    mark = service.mark_delivered

    def is_delivered(key: Any, per_message: bool = False) -> bool:
        return bool(knows(key, per_message)) or _digest(key) in earlier

    def mark_delivered(key: Any, per_message: bool = False) -> None:
        mark(key, per_message)
        if not per_message:
            reached.add(_digest(key))

    service.is_delivered = is_delivered
    service.mark_delivered = mark_delivered


def _digest(recipient: object) -> str:
    """A recipient may be a token, which is not for the state file."""
    return hashlib.sha256(repr(recipient).encode()).hexdigest()[:16]


class _Refusals:
    """Why a call failed. Apprise returns no cause, and only logs it."""

    def __init__(self) -> None:
        self.final: set[str] = set()  # the codes by which the service called a message or an address invalid
        self.addresses: set[str] = set()  # that were refused for good
        self.may_pass = False  # some failure was of another kind
        self.is_unreachable = False

    def note(self, record: logging.LogRecord) -> None:
        error = sys.exc_info()[1]  # Apprise logs while it handles the error
        if isinstance(error, smtplib.SMTPRecipientsRefused):
            self._add("SMTP", [code for code, _ in error.recipients.values()], _INVALID_MAIL)
            self.addresses.update(address for address, (code, _) in error.recipients.items() if code in _INVALID_MAIL)
        elif isinstance(error, smtplib.SMTPDataError):
            self._add("SMTP", [error.smtp_code], _INVALID_MAIL)
        elif isinstance(error, OSError):
            self.may_pass = self.is_unreachable = True
        elif record.levelno >= logging.WARNING:
            self._add("HTTP", map(int, re.findall(r"\berror=(\d{3})\b", record.getMessage())), INVALID_STATUSES)

    def _add(self, protocol: str, codes: Iterable[int], invalid: Iterable[int]) -> None:
        for code in codes:
            if code in invalid:
                self.final.add(f"{protocol} {code}")
            else:
                self.may_pass = True
