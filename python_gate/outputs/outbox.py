"""What has been told and what still has to be, in one file that concurrent runs share."""

from __future__ import annotations

import json
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from python_gate.outputs import channels
from python_gate.outputs.channels import Message, Undelivered

log = logging.getLogger("dq")

PATIENCE = 10  # seconds for one message, whatever hangs
BUDGET = 30  # seconds after which a run starts no further message
LEASE = 2 * (BUDGET + PATIENCE)  # after this, the messages of a run that died while sending are free again
PACE = 1  # Slack takes one message a second
KEPT = 7 * 86400

# Its keys are id, channel, scheme, topic, message, posted and due; after a try also reached, its recipients so far.
Letter = dict[str, Any]


class Try(NamedTuple):
    """How sending one letter went."""

    error: Undelivered | None
    reached: frozenset[str]


@dataclass
class State:
    failing: dict[str, dict[str, float]] = field(default_factory=dict)  # by subject and check: when it was paged
    known: dict[str, float] = field(default_factory=dict)  # by table and check: its owner knows of failures up to then
    digested: str | None = None  # the newest `recorded_at` that a digest has covered
    not_before: dict[str, float] = field(default_factory=dict)  # by channel: its Retry-After
    letters: list[Letter] = field(default_factory=list)

    def post(self, owner: str | None, message: Message, topic: str | None = None) -> None:
        """Queue a message in place of any waiting one on its topic."""
        names = channels.of_owner(owner, message.kind)
        topic = topic or uuid.uuid4().hex
        self.letters = [letter for letter in self.letters if letter["topic"] != topic]
        letter = {"topic": topic, "message": asdict(message), "posted": time.time(), "due": 0}
        self.letters += [{"id": uuid.uuid4().hex, "channel": name, "scheme": _scheme(name), **letter} for name in names]
        if not names and message.kind != "recovery" and channels.configured():
            log.warning("no channel takes a message for %s; set DQ_SLACK_WEBHOOK or DQ_NOTIFY", owner or "no owner")


class Outbox:
    """The lock is never held while sending. Without a usable folder, messages go out and nothing is remembered."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / "alerts.json" if folder else None
        self.delivered = self.undelivered = self.refused = 0

    def read(self) -> State:
        try:
            return State(**json.loads(self.path.read_bytes())) if self.path else State()
        except (OSError, ValueError, TypeError):  # to tell twice is better than not to tell
            return State()

    @contextmanager
    def sending(self) -> Iterator[State]:
        """Yield the state to post to, then send whatever is due, old and new."""
        urls = channels.configured()
        with self._locked() as state:
            yield state
            now = time.time()
            state.letters = [letter for letter in state.letters if now - letter["posted"] < KEPT]
            state.letters = [moved for letter in state.letters if (moved := _followed(letter, urls))]
            ours = [letter for letter in state.letters if letter["channel"] in urls and letter["due"] <= now]
            due = [letter for letter in ours if state.not_before.get(letter["channel"], 0) <= now]
            for letter in due:
                letter["due"] = now + LEASE
        self.undelivered = len(ours)
        if not due:
            return
        tries = self._deliver(due, urls)
        done = {key for key, each in tries.items() if not each.error or each.error.is_invalid}
        self.delivered = sum(not each.error for each in tries.values())
        self.refused = len(done) - self.delivered
        self.undelivered = len(ours) - len(done)
        leased = {letter["id"] for letter in due}
        with self._locked() as state:
            state.letters = [letter for letter in state.letters if letter["id"] not in done]
            for letter in state.letters:
                if letter["id"] in leased:
                    letter["due"] = 0
                if tried := tries.get(letter["id"]):
                    letter["reached"] = sorted(tried.reached)
                    if tried.error and tried.error.wait:
                        state.not_before[letter["channel"]] = time.time() + tried.error.wait

    def _deliver(self, letters: list[Letter], urls: dict[str, str]) -> dict[str, Try]:
        """Send each channel's letters in order, unless it is down. Channels don't wait for one another."""
        queues: dict[str, list[Letter]] = {}
        # Letters that only some recipient still lacks go last, so that they can't use up the time of new ones.
        for letter in sorted(letters, key=lambda letter: bool(letter.get("reached"))):
            queues.setdefault(letter["channel"], []).append(letter)
        tries: dict[str, Try] = {}
        start = time.monotonic()
        while queues and time.monotonic() - start < BUDGET:
            time.sleep(PACE if tries else 0)
            heads = {name: queue.pop(0) for name, queue in queues.items()}
            for name, tried in _send_at_once(heads, urls).items():
                tries[heads[name]["id"]] = tried
                if tried.error:
                    self._warn(name, tried)
                if not queues[name] or (tried.error and tried.error.is_down):
                    del queues[name]
        return tries

    def _warn(self, channel: str, tried: Try) -> None:
        step = "the next run tries again" if self.path else "check that variable"
        if tried.error and tried.error.is_invalid:
            step = "the service calls it or an address invalid, so that is given up; check that variable"
        whom = f"some recipients of {channel}" if tried.reached else channel
        log.warning("an alert to %s was not delivered (%s); %s", whom, tried.error, step)

    @contextmanager
    def _locked(self) -> Iterator[State]:
        with ExitStack() as stack:
            if self.path:
                from filelock import FileLock

                try:
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(FileLock(self.path.with_suffix(".lock"), timeout=PATIENCE))
                except OSError as error:
                    self._forget(error)
            state = self.read()
            yield state
            if self.path:
                try:
                    draft = self.path.with_suffix(".draft")
                    draft.write_text(json.dumps(asdict(state)), encoding="utf-8")
                    draft.replace(self.path)
                except OSError as error:
                    self._forget(error)

    def _forget(self, error: OSError) -> None:
        log.warning("alerts may repeat and are not retried until %s can be written (%s)", self.path, error)
        self.path = None


def _scheme(channel: str) -> str | None:
    """Of a URL that shares its variable with others, and so has another place once one of those is removed."""
    urls = channels.configured()
    is_alone = f"{channel.partition('#')[0]}#2" not in urls
    return None if is_alone else urls[channel].partition(":")[0].lower()


def _followed(letter: Letter, urls: dict[str, str]) -> Letter | None:
    """The letter with the place that its URL has now. None if that URL is gone, as the others have their own."""
    variable = letter["channel"].partition("#")[0]
    if not letter.get("scheme") or variable not in urls:
        return letter
    alike = [
        name
        for name, url in urls.items()
        if name.partition("#")[0] == variable and url.partition(":")[0].lower() == letter["scheme"]
    ]
    if not alike:
        return None
    return letter if letter["channel"] in alike else letter | {"channel": alike[0]}


def _send_at_once(letters: dict[str, Letter], urls: dict[str, str]) -> dict[str, Try]:
    """Daemon threads, since a socket's timeout bounds neither a name lookup nor a trickling answer."""
    silence = Undelivered(f"no answer in {PATIENCE} seconds", is_down=True)
    errors: dict[str, Undelivered | None] = dict.fromkeys(letters, silence)
    reached = {name: set(letter.get("reached", ())) for name, letter in letters.items()}

    def send(name: str) -> None:
        try:
            channels.send(name, urls[name], _dated(letters[name]), reached[name])
            errors[name] = None
        except Exception as error:
            errors[name] = error if isinstance(error, Undelivered) else Undelivered(type(error).__name__)

    threads = [threading.Thread(target=send, args=[name], daemon=True) for name in letters]
    deadline = time.monotonic() + PATIENCE
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return {name: Try(errors[name], frozenset(reached[name])) for name in letters}


def _dated(letter: Letter) -> Message:
    message = Message(**letter["message"])
    if time.time() - letter["posted"] <= LEASE:
        return message
    posted = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(letter["posted"]))
    return replace(message, body=f"{message.body}\n\nThis message is late: it is from {posted}.")
