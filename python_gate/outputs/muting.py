"""Keep the libraries that send alerts out of the log, as they log the URLs that they call."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[logging.LogRecord], None]

# Apprise sends from a thread of its own, to which it hands the caller's context.
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_APPRISE = logging.getLogger("apprise")
_LOGGERS = (
    _APPRISE,
    *(logging.getLogger(f"urllib3.{name}") for name in ("connectionpool", "connection", "util.retry")),
)


class _Muting(logging.Filter):
    """One for all threads: the first to come puts it on the loggers, and the last to go takes it off."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._senders = 0
        self._level = logging.NOTSET

    def filter(self, record: logging.LogRecord) -> bool:
        if listener := _listener.get():
            listener(record)
        return False

    def enter(self) -> None:
        with self._lock:
            if not self._senders:
                for logger in _LOGGERS:
                    logger.addFilter(self)
                self._level = _APPRISE.level
                _APPRISE.setLevel(logging.DEBUG)  # the level at which it says why a mail was refused
            self._senders += 1

    def leave(self) -> None:
        with self._lock:
            self._senders -= 1
            if not self._senders:
                _APPRISE.setLevel(self._level)
                for logger in _LOGGERS:
                    logger.removeFilter(self)


_MUTING = _Muting()


@contextmanager
def muted(listener: Listener | None = None) -> Iterator[None]:
    """What they log for this caller goes to `listener` alone."""
    token = _listener.set(listener)
    _MUTING.enter()
    try:
        yield
    finally:
        _MUTING.leave()
        _listener.reset(token)
