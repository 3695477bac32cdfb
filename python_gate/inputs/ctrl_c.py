"""Let Ctrl-C stop a query.

DuckDB looks for signals only between tasks, and one task can run for hours. Python can write each signal to a socket as
it arrives, so a thread that listens there interrupts the query.
"""

from __future__ import annotations

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import duckdb

_NO_SOCKET = -1
_connections: list[duckdb.DuckDBPyConnection] = []  # that the main thread is using


@contextmanager
def interrupts(con: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """A program that handles Ctrl-C in its own way is left to do so."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    before = signal.set_wakeup_fd(_listener(os.getpid()).fileno())
    try:
        _connections.append(con)
        if before != _NO_SOCKET:  # an event loop's, which must go on hearing signals, or ours
            signal.set_wakeup_fd(before)
        yield
    finally:
        signal.set_wakeup_fd(before)
        _connections.remove(con)


@cache
def _listener(pid: int) -> socket.socket:
    """The socket to write signals to."""
    writer, reader = socket.socketpair()
    writer.setblocking(False)
    threading.Thread(target=_listen, args=[reader], name="dq-ctrl-c", daemon=True).start()
    return writer


def _listen(reader: socket.socket) -> None:
    while signals := reader.recv(64):
        for con in [*_connections] if signal.SIGINT in signals else ():
            with suppress(duckdb.Error):  # it has been closed
                con.interrupt()
