"""Results as gauges, for StatsD and for the text file collector of Prometheus's node exporter."""

from __future__ import annotations

import hashlib
import re
import time
from pathlib import Path
from urllib.parse import urlsplit

from python_gate.outputs.gauges import Gauges
from python_gate.result import READING, Result

PREFIX = "data_quality"
MEANINGS = {
    "blocked": "1 if the last run was blocked, or an error test failed.",
    "last_run_timestamp_seconds": "When the last run ended.",
    "rows_arrived": "Rows in the last batch.",
    "rows_loaded": "Rows of the last batch that were loaded.",
    "rows_quarantined": "Rows of the last batch that were quarantined.",
}


def to_statsd(measured: list[tuple[Result, Gauges]], address: str) -> None:
    from statsd import StatsClient

    server = urlsplit(f"//{address}")
    host = server.hostname or "localhost"
    client = StatsClient(host, server.port or 8125, prefix=PREFIX, ipv6=":" in host)
    try:
        with client.pipeline() as pipe:
            for result, of_checks in measured:
                table = ".".join(map(_plain, result.table.split(".")))
                # A replay judges leftovers, so it mustn't reset the gauges of the last batch.
                gauges = _by_statsd_name(of_checks) if result.command != "replay" else {}
                gauges |= {f"{result.command}.{name}": value for name, value in _totals(result, of_checks).items()}
                for name, value in gauges.items():
                    pipe.gauge(f"{table}.{name}", value)
    finally:
        client.close()


def to_prometheus(measured: list[tuple[Result, Gauges]], folder: Path) -> None:
    """A file for each table and command, so that runs never overwrite one another's gauges."""
    from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

    folder.mkdir(parents=True, exist_ok=True)
    for result, of_checks in measured:
        registry = CollectorRegistry()
        run = {"table": result.table, "command": result.command}
        labels = [*run, "check", "column", "severity"]
        checks = Gauge(f"{PREFIX}_check_failed", "0 if the check passed, else 1.", labels, registry=registry)
        for key, value in _by_labels(of_checks).items():
            checks.labels(*run.values(), *key).set(value)
        for name, value in _totals(result, of_checks).items():
            Gauge(f"{PREFIX}_{name}", MEANINGS[name], list(run), registry=registry).labels(**run).set(value)
        distinct = hashlib.sha256(result.table.encode()).hexdigest()[:8]
        write_to_textfile(str(folder / f"dq_{result.command}_{_plain(result.table)[:100]}_{distinct}.prom"), registry)


def _by_statsd_name(of_checks: Gauges) -> dict[str, int]:
    """Of checks that share a name, the worst. StatsD keeps a gauge until it is sent another value."""
    worst: dict[str, int] = {}
    for gauge in (*of_checks.judged, *of_checks.unselected, *of_checks.cleared):
        columns = [_plain(gauge.column) or "all"]
        if gauge.check in READING:
            columns.append("all")
        for column in columns:
            name = f"{_plain(gauge.check)}.{column}"
            worst[name] = max(gauge.value, worst.get(name, 0))
    return worst


def _by_labels(of_checks: Gauges) -> dict[tuple[str, str, str], int]:
    """Of checks that share their labels, the worst."""
    worst: dict[tuple[str, str, str], int] = {}
    for gauge in (*of_checks.judged, *of_checks.unselected):
        labels = (gauge.check, gauge.column, gauge.severity)
        worst[labels] = max(gauge.value, worst.get(labels, 0))
    return worst


def _totals(result: Result, of_checks: Gauges) -> dict[str, int]:
    still_fails = any(gauge.value and gauge.severity == "error" for gauge in of_checks.unselected)
    totals = {"blocked": int(result.status == "blocked" or still_fails), "last_run_timestamp_seconds": int(time.time())}
    rows = {"rows_arrived": result.rows, "rows_loaded": result.loaded, "rows_quarantined": result.quarantined}
    return totals if result.command == "test" else totals | rows


def _plain(text: str) -> str:
    """One segment of a name. StatsD takes ASCII, so other letters become their code points and stay distinct."""
    return re.sub(r"[^\w-]", lambda match: "_" if match[0].isascii() else f"u{ord(match[0]):x}", text, flags=re.ASCII)
