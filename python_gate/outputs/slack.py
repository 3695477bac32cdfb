"""One message to a Slack incoming webhook, within Slack's limits."""

from __future__ import annotations

import html
import re
from collections.abc import Mapping
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry

from python_gate.outputs.channels import INVALID_STATUSES, Message, Undelivered

# Slack's limits, in characters.
HEADER = 150
SECTION = 3000
SECTIONS = 4  # Slack refuses much more text than this, though it allows 50 blocks
TIMEOUT = 4  # seconds
LONGEST_WAIT = 3  # seconds; a later run sends what must wait longer
FENCE = "```"


class _BriefRetry(Retry):
    def get_retry_after(self, response: BaseHTTPResponse) -> float:
        wait = _asked_wait(response.headers)
        if wait > LONGEST_WAIT:
            raise Undelivered(f"HTTP {response.status}", wait=wait, is_down=True)
        return max(wait, 1)  # Slack takes one message a second


# Only an answer is retried at once: a message that got none may have arrived.
_RETRY = _BriefRetry(
    total=2,
    connect=0,
    read=False,
    other=0,
    status_forcelist=[429, *range(500, 600)],
    allowed_methods=["POST"],
    raise_on_status=False,
)


def post(url: str, message: Message) -> None:
    try:
        with requests.Session() as session:
            for scheme in ("https://", "http://"):
                session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
            response = session.post(url, json=payload(message), timeout=TIMEOUT, allow_redirects=False)
    except requests.RequestException as error:  # its text holds the URL
        raise Undelivered(type(error).__name__, is_down=True) from None
    status = response.status_code
    if 200 <= status < 300:
        return
    wait = _asked_wait(response.headers)
    # Slack answers with a code such as `no_service`; a proxy's page might repeat the URL.
    code = f" {response.text}" if re.fullmatch(r"[a-z_]{1,50}", response.text) else ""
    is_down = wait > 0 or status == 429 or status > 500
    raise Undelivered(f"HTTP {status}{code}", wait=wait, is_down=is_down, is_invalid=status in INVALID_STATUSES)


def _asked_wait(headers: Mapping[str, str]) -> int:
    asked = headers.get("Retry-After", "")
    return int(asked) if asked.isdecimal() else 0


def payload(message: Message) -> dict[str, Any]:
    """The body is fenced and verbatim, so that no name becomes a mention or markup."""
    room = SECTION - 2 * len(FENCE) - 2
    sections: list[str] = []
    for line in re.sub("`(?=``)", "`\N{ZERO WIDTH SPACE}", message.body).splitlines():
        escaped = _fit(line, room)
        if sections and _length(sections[-1]) + 1 + _length(escaped) <= room:
            sections[-1] += "\n" + escaped
        else:
            sections.append(escaped)
    texts = [f"{FENCE}\n{section}\n{FENCE}" for section in sections[:SECTIONS]]
    if len(sections) > SECTIONS:
        texts.append("There is more: run `dq status`.")
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}} for text in texts]
    if message.title:
        title = {"type": "plain_text", "text": _fit(message.title, HEADER), "emoji": False}
        blocks.insert(0, {"type": "header", "text": title})
    return {"text": _fit(str(message), SECTION), "mrkdwn": False, "blocks": blocks}


def _fit(text: str, limit: int) -> str:
    """Escaped, and cut to the limit, never in the middle of an entity."""
    escaped = html.escape(text, quote=False)
    if _length(escaped) <= limit:
        return escaped
    cut = escaped.encode("utf-16-le", "replace")[: 2 * (limit - 1)].decode("utf-16-le", "ignore")
    return re.sub(r"&[a-z]*\Z", "", cut) + "…"


def _length(text: str) -> int:
    """An emoji counts twice, which is safe however Slack counts."""
    return len(text.encode("utf-16-le", "replace")) // 2
