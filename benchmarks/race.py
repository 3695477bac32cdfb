"""Race the gate against its peers, one after another, check every answer, and print a Markdown table.

Frame jobs time the call, conversion from pandas included. File and test jobs time the whole process.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

import data
import processes
import work
from processes import BIN, HERE, Failed, duration
from racers.answers import from_checks

US, BARE = "DQ Gate", "bare insert"
# Racer: its module in racers/, and its environment (none: ours).
RACERS = {
    US: ("gate", None),
    "Soda": ("with_soda", "soda"),
    "dataframely": ("with_dataframely", "frames"),
    "Pandera": ("with_pandera", "frames"),
    "pointblank": ("with_pointblank", "frames"),
    "Great Expectations": ("with_gx", "gx"),
    "pandas": ("with_pandas", None),
    BARE: ("bare", None),
}
CHECKERS = [name for name in RACERS if name != BARE]
LOADERS = [US, "dataframely", "pandas", BARE]
TESTED_TABLES = [f"orders_{number}" for number in range(20)]
TESTS = [
    "unique",
    *(f"null_{name}" for name in work.REQUIRED),
    "range_amount",
    "set_status",
    "email",
    "discount",
    "customer",
]

Timing = tuple[float, float]  # seconds, and peak megabytes
Heats = Iterator[tuple[str, Callable[[], Timing]]]


def verify(answer: dict, expected: dict) -> None:
    if wrong := {key: (answer.get(key), value) for key, value in expected.items() if answer.get(key) != value}:
        raise Failed(f"wrong answer (given, expected): {wrong}")


def worker(racer: str, *arguments: object) -> list[object]:
    module, environment = RACERS[racer]
    return [processes.python(environment) if environment else sys.executable, HERE / "worker.py", module, *arguments]


def last_line(output: str) -> dict:
    return json.loads(output.splitlines()[-1])


def process(command: list[object], folder: Path, read: Callable[[str], dict], expected: dict, budget: float) -> Timing:
    peaks = []

    def once() -> float:
        run = processes.run(command, folder, codes=(0, 1))
        verify(read(run.output), expected)
        peaks.append(run.megabytes)
        return run.seconds

    return processes.typical(once, budget), peaks[-1]


def shop(folder: Path, tables: list[dict]) -> Path:
    """A project that the gate has read once, as it has after any first call."""
    data.project(folder, tables)
    data.export(data.CUSTOMERS, folder / "customers.parquet")
    processes.run([sys.executable, "-c", "from python_gate import Gate; Gate().project"], folder)
    return folder


def frames(job: str, folder: Path, rows: int, budget: float) -> Heats:
    orders = data.export(data.orders(rows), folder / "orders.parquet")
    failing = work.failing_rows(rows)
    project = shop(folder / "shop", [data.contract()])
    shutil.copy(project / "warehouse.duckdb", folder)

    def heat(racer: str) -> Timing:
        shutil.copy(folder / "warehouse.duckdb", project)
        run = processes.run(worker(racer, job, orders, budget), project)
        report, bad = last_line(run.output), 0 if racer == BARE else sum(failing.values())
        for answer in report["answers"]:
            verify(answer, failing if job == "check" else {"loaded": rows - bad, "set_aside": bad})
        return report["seconds"], run.megabytes

    for racer in CHECKERS if job == "check" else LOADERS:
        yield racer, partial(heat, racer)


def files(suffix: str, peers: list[str], limit: str, folder: Path, rows: int, budget: float) -> Heats:
    orders = data.export(data.orders(rows), folder / f"orders.{suffix}")
    project, failing = shop(folder / "shop", [data.contract()]), work.failing_rows(rows)
    ours = [
        *(["env", f"DQ_MEMORY_LIMIT={limit}"] if limit else []),
        BIN / "dq",
        "check",
        "shop.orders",
        orders,
        "--json",
    ]
    yield US, partial(process, ours, project, lambda output: from_checks(json.loads(output)["checks"]), failing, budget)
    for peer in peers:
        yield peer, partial(process, worker(peer, "file", orders, limit), project, last_line, failing, budget)


def tests(folder: Path, rows: int, budget: float) -> Heats:
    project = shop(folder / "shop", [data.contract(table, TESTS) for table in TESTED_TABLES])
    data.execute(project, f"create table raw.{TESTED_TABLES[0]} as {data.orders(rows)}")
    for table in TESTED_TABLES[1:]:
        data.execute(project, f"create table raw.{table} as from raw.{TESTED_TABLES[0]}")
    failing = work.failing_rows(rows)
    failing |= {"unique": failing["unique"] // 2, "set_status": min(failing["set_status"], 1)}  # dbt counts values
    expected = {f"{table}__{test}": failing[test] for table in TESTED_TABLES for test in TESTS}

    def ours(output: str) -> dict:
        return {check["name"]: check["failures"] for check in json.loads(output)["checks"]}

    def dbts(_: str) -> dict:
        results = json.loads((project / "target/run_results.json").read_text())["results"]
        return {result["unique_id"].split(".")[2]: result["failures"] for result in results}

    yield US, partial(process, [BIN / "dq", "test", "--json"], project, ours, expected, budget)
    processes.run([BIN / "dbt", "parse"], project)  # dbt gets its cache too
    yield "dbt test", partial(process, [BIN / "dbt", "test"], project, dbts, expected, budget)


# Job: its title, its rows at full scale, and its heats.
JOBS = {
    "check-5m": ("`check`, frame", 5_000_000, partial(frames, "check")),
    "check-100k": ("`check`, frame", 100_000, partial(frames, "check")),
    "check-1k": ("`check`, frame", 1_000, partial(frames, "check")),
    "load-5m": ("`load` with quarantine", 5_000_000, partial(frames, "load")),
    "load-100k": ("`load` with quarantine", 100_000, partial(frames, "load")),
    "load-1k": ("`load` with quarantine", 1_000, partial(frames, "load")),
    "csv-5m": ("`dq check`, CSV", 5_000_000, partial(files, "csv", ["Soda", "dataframely", "pandas"], "")),
    "parquet-50m": ("`dq check`, Parquet, 1 GB limit", 50_000_000, partial(files, "parquet", ["Soda"], "1GB")),
    "start-1k": ("Process start to verdict, CSV", 1_000, partial(files, "csv", CHECKERS[1:], "")),
    "test-1k": ("`dq test`, 200 tests on 20 tables", 1_000, tests),
    "test-1m": ("`dq test`, 200 tests on 20 tables", 1_000_000, tests),
}


def row(title: str, rows: int, timings: dict[str, Timing | None]) -> str:
    def cell(name: str) -> str:
        timing = timings[name]
        return f"{duration(timing[0])}, {timing[1]:,.0f} MB" if timing else "failed"

    seconds = {name: timing[0] for name, timing in timings.items() if timing}
    peers = sorted(timings.keys() - {US, BARE}, key=lambda name: seconds.get(name, float("inf")))
    ratio = f"{seconds[peers[0]] / seconds[US]:.2f}x" if peers and {US, peers[0]} <= seconds.keys() else "-"
    cells = [f"{name} {cell(name)}" for name in peers] or ["-"]
    if {US, BARE} <= seconds.keys():
        cells.append(f"{BARE} {cell(BARE)} (we take {seconds[US] / seconds[BARE]:.2f} times that)")
    return f"| {title} | {rows:,} | {cell(US)} | {cells[0]} | {ratio} | {'; '.join(cells[1:])} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--peers", nargs="*", choices=[*list(RACERS)[1:], "dbt test"], help="race only these")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows, which stay at least 1,000")
    parser.add_argument("--budget", type=float, default=2, help="seconds of repeats for a quick racer (default: 2)")
    args = parser.parse_args()
    shared = ", ".join(f"{name} {version(name)}" for name in ("duckdb", "pandas", "pyarrow", "dbt-core"))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {shared}.")
    print(f"Peers: {', '.join(pin for pins in processes.ENVIRONMENTS.values() for pin in pins)}.\n")
    print(f"| Job | Rows | {US}: time, peak | Fastest peer | Its time / ours | Others |\n|---|--:|---|---|--:|---|")
    failed = False
    for job in args.only:
        title, full, heats = JOBS[job]
        rows = max(round(full * args.scale), 1_000)
        timings: dict[str, Timing | None] = {}
        with tempfile.TemporaryDirectory(prefix="dq-race-") as folder:
            for racer, heat in heats(Path(folder), rows, args.budget):
                try:
                    if args.peers is None or racer in (US, *args.peers):
                        timings[racer] = heat()
                except Failed as error:
                    timings[racer], failed = None, True
                    print(f"{job}, {racer}: {error}", file=sys.stderr)
        print(row(title, rows, timings), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
