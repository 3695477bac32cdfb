"""One message to a Slack incoming webhook, within Slack's limits."""

from __future__ import annotations

import html
import re
import time
from typing import Any

import requests

from python_gate.outputs.channels import INVALID_STATUSES, Message, Undelivered

HEADER, SECTION = 150, 3000  # Slack's limits, in characters
SECTIONS = 4  # Slack refuses much more text than this, though it allows 50 blocks
TIMEOUT, LONGEST_WAIT, ATTEMPTS = 4, 3, 3
FENCE = "```"


def post(url: str, message: Message) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        try:
            response = requests.post(url, json=payload(message), timeout=TIMEOUT, allow_redirects=False)
        except requests.RequestException as error:  # its text holds the URL
            raise Undelivered(type(error).__name__, is_down=True) from None
        status = response.status_code
        if 200 <= status < 300:
            return
        asked = response.headers.get("Retry-After", "")
        wait = int(asked) if asked.isdecimal() else 0
        if (status != 429 and status < 500) or wait > LONGEST_WAIT or attempt == ATTEMPTS:
            # Slack answers with a code such as `no_service`; a proxy's page might repeat the URL.
            code = f" {response.text}" if re.fullmatch(r"[a-z_]{1,50}", response.text) else ""
            is_down = wait > 0 or status == 429 or status > 500
            raise Undelivered(f"HTTP {status}{code}", wait=wait, is_down=is_down, is_invalid=status in INVALID_STATUSES)
        time.sleep(max(wait, 1))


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
    texts += ["There is more: run `dq status`."] if len(sections) > SECTIONS else []
    header = {"type": "header", "text": {"type": "plain_text", "text": _fit(message.title, HEADER), "emoji": False}}
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}} for text in texts]
    return {"text": _fit(str(message), SECTION), "mrkdwn": False, "blocks": [header] * bool(message.title) + blocks}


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
