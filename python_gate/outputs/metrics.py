"""Results as gauges, for StatsD and for the text file collector of Prometheus's node exporter."""

from __future__ import annotations

import hashlib
import re
import time
from pathlib import Path
from urllib.parse import urlsplit

from python_gate.result import Result

PREFIX = "data_quality"
MEANINGS = {
    "blocked": "1 if the last run was blocked, or an error test failed.",
    "last_run_timestamp_seconds": "When the last run ended.",
    "rows_arrived": "Rows in the last batch.",
    "rows_loaded": "Rows of the last batch that were loaded.",
    "rows_quarantined": "Rows of the last batch that were quarantined.",
}


def to_statsd(results: list[Result], address: str) -> None:
    from statsd import StatsClient

    server = urlsplit(f"//{address}")
    host = server.hostname or "localhost"
    client = StatsClient(host, server.port or 8125, prefix=PREFIX, ipv6=":" in host)
    try:
        with client.pipeline() as pipe:
            for result in results:
                table = ".".join(map(_plain, result.table.split(".")))
                # A replay judges leftovers, so it mustn't reset the gauges of the last batch.
                failed = _failed(result) if result.command != "replay" else {}
                gauges: dict[str, int] = {}
                for (check, column, _), value in failed.items():
                    name = f"{_plain(check)}.{_plain(column) or 'all'}"
                    gauges[name] = max(value, gauges.get(name, 0))
                gauges |= {f"{result.command}.{name}": value for name, value in _totals(result).items()}
                for name, value in gauges.items():
                    pipe.gauge(f"{table}.{name}", value)
    finally:
        client.close()


def to_prometheus(results: list[Result], folder: Path) -> None:
    """A file for each table and command, so that runs never overwrite one another's gauges."""
    from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

    folder.mkdir(parents=True, exist_ok=True)
    for result in results:
        registry, run = CollectorRegistry(), {"table": result.table, "command": result.command}
        labels = [*run, "check", "column", "severity"]
        checks = Gauge(f"{PREFIX}_check_failed", "0 if the check passed, else 1.", labels, registry=registry)
        for key, value in _failed(result).items():
            checks.labels(*run.values(), *key).set(value)
        for name, value in _totals(result).items():
            Gauge(f"{PREFIX}_{name}", MEANINGS[name], list(run), registry=registry).labels(**run).set(value)
        distinct = hashlib.sha256(result.table.encode()).hexdigest()[:8]
        write_to_textfile(str(folder / f"dq_{result.command}_{_plain(result.table)[:100]}_{distinct}.prom"), registry)


def _failed(result: Result) -> dict[tuple[str, str, str], int]:
    """By check, column and severity; of equal ones, the worst. A skipped check is no pass, and has no gauge."""
    gauges: dict[tuple[str, str, str], int] = {}
    for check in result.checks:
        if check.status != "skipped":
            key = (check.name if check.test == "singular" else check.test, ",".join(check.columns), check.severity)
            gauges[key] = max(int(check.status != "pass"), gauges.get(key, 0))
    return gauges


def _totals(result: Result) -> dict[str, int]:
    totals = {"blocked": int(result.status == "blocked"), "last_run_timestamp_seconds": int(time.time())}
    rows = {"rows_arrived": result.rows, "rows_loaded": result.loaded, "rows_quarantined": result.quarantined}
    return totals if result.command == "test" else totals | rows


def _plain(text: str) -> str:
    """One segment of a name. StatsD takes ASCII, so other letters become their code points and stay distinct."""
    return re.sub(r"[^\w-]", lambda match: "_" if match[0].isascii() else f"u{ord(match[0]):x}", text, flags=re.ASCII)
