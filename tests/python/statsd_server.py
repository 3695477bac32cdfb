"""A StatsD server on loopback."""

import socket
from contextlib import contextmanager, suppress


@contextmanager
def statsd_on_loopback(monkeypatch):
    """Yields a function that gives the gauges sent since its last call, by their names after `data_quality.`."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(0.05)
        monkeypatch.setenv("DQ_STATSD", f"127.0.0.1:{server.getsockname()[1]}")

        def sent():
            lines = []
            with suppress(TimeoutError):
                while True:
                    lines += server.recv(2048).decode().splitlines()
            pairs = (line.removeprefix("data_quality.").removesuffix("|g").split(":") for line in lines)
            return {name: int(value) for name, value in pairs}

        yield sent
