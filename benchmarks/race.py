"""Race the gate against its peers, one after another, check every answer, and print a Markdown table.

Jobs on frames and records time the call, any conversion included. The others time the whole process.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import data
import forms
import processes
import work
from processes import BIN, HERE, Effort, Failed, Times, duration
from racers.answers import from_checks

US = "DQ Gate"
# What some of the gate's commands are held against, in place of a peer.
BARE = "bare insert"
COPY = "DuckDB's COPY"
LOAD = "dq load"
DBT_TEST = "dbt test"
# Racer: its module in racers/, and its environment (none: ours).
RACERS = {
    US: ("gate", None),
    "Soda": ("with_soda", "soda"),
    "dataframely": ("with_dataframely", "frames"),
    "Pandera": ("with_pandera", "frames"),
    "pointblank": ("with_pointblank", "frames"),
    "Great Expectations": ("with_gx", "gx"),
    "pandas": ("with_pandas", None),
    "pydantic": ("with_pydantic", "frames"),
    BARE: ("bare", None),
    COPY: ("bare_copy", None),
}
_SHOPS = tempfile.TemporaryDirectory(prefix="dq-shops-")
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


class Timing(NamedTuple):
    times: Times
    megabytes: float  # at the peak


class Job(NamedTuple):
    title: str
    rows: int  # at full scale
    prepare: Callable[[Path, int, Effort], Heat]
    fastest: list[str]  # the peers that may be the fastest
    others: list[str]


Heat = Callable[[str], Timing]  # runs one racer


def verify(answer: dict, expected: dict) -> None:
    if wrong := {key: (answer.get(key), value) for key, value in expected.items() if answer.get(key) != value}:
        raise Failed(f"wrong answer (given, expected): {wrong}")


def worker(racer: str, *arguments: object) -> list[object]:
    module, environment = RACERS[racer]
    return [processes.python(environment) if environment else sys.executable, HERE / "worker.py", module, *arguments]


def last_line(output: str) -> dict:
    return json.loads(output.splitlines()[-1])


def process(
    command: list[object],
    folder: Path,
    read: Callable[[str], dict],
    expected: dict,
    effort: Effort,
    warehouse: Path | None = None,
) -> Timing:
    """Each run starts from a copy of `warehouse`, if there is one."""
    peaks = []

    def once() -> Times:
        if warehouse:
            shutil.copy(warehouse, folder / "warehouse.duckdb")
        run = processes.run(command, folder, codes=(0, 1))
        verify(read(run.output), expected)
        peaks.append(run.megabytes)
        return run.times

    return Timing(processes.typical(once, effort), peaks[-1])


def shop(tables: list[dict]) -> Path:
    """A project that the gate has read once, as it has after any first call, with a new warehouse.

    Jobs with the same tables share it, as reading it takes seconds.
    """
    folder = Path(_SHOPS.name) / hashlib.sha256(repr(tables).encode()).hexdigest()[:8]
    if not folder.exists():
        data.project(folder, tables)
        for suffix in ("parquet", "csv"):
            data.export(data.CUSTOMERS, folder / f"customers.{suffix}")
        processes.run([sys.executable, "-c", "from python_gate import Gate; Gate().project"], folder)
        shutil.copy(folder / "warehouse.duckdb", folder / "new.duckdb")
    shutil.copy(folder / "new.duckdb", folder / "warehouse.duckdb")
    return folder


def calls(call: str, folder: Path, rows: int, effort: Effort) -> Heat:
    orders = data.export(data.orders(rows), folder / "orders.parquet")
    failing = work.failing_rows(rows)
    project = shop([data.contract()])
    shutil.copy(project / "warehouse.duckdb", folder)

    def heat(racer: str) -> Timing:
        shutil.copy(folder / "warehouse.duckdb", project)
        run = processes.run(worker(racer, call, orders, *effort), project)
        report = last_line(run.output)
        bad = 0 if racer == BARE else sum(failing.values())
        for answer in report["answers"]:
            verify(answer, {"loaded": rows - bad, "set_aside": bad} if call == "load" else failing)
        return Timing(Times(*report["times"]), run.megabytes)

    return heat


def files(form: str, folder: Path, rows: int, effort: Effort, limit: str = "") -> Heat:
    paths = forms.write(form, folder, rows)
    project = shop([forms.contract(form)])
    failing = work.failing_rows(rows) | {"types": int(form == "malformed")}
    limited = ["env", f"DQ_MEMORY_LIMIT={limit}"] if limit else []

    def heat(racer: str) -> Timing:
        if racer != US:
            return process(worker(racer, "file", form, limit, *paths), project, last_line, failing, effort)
        command = [*limited, BIN / "dq", "check", "shop.orders", *paths, "--json"]
        return process(command, project, lambda output: from_checks(json.loads(output)["checks"]), failing, effort)

    return heat


def quarantined(folder: Path, rows: int) -> tuple[Path, Path]:
    """A project whose quarantine holds every row of a file, as no customer is known yet; and that file."""
    orders = data.export(f"select * replace (7 as customer_id) from ({data.orders(rows)})", folder / "orders.parquet")
    project = shop([data.contract(only=["customer"], max_quarantine_rate=1, min_rows=0)])
    data.execute(project, "delete from raw.customers where id = 7")
    shutil.copy(project / "warehouse.duckdb", folder / "empty.duckdb")
    processes.run([BIN / "dq", "load", "shop.orders", orders], project)
    return project, orders


def export(folder: Path, rows: int, effort: Effort) -> Heat:
    project, _ = quarantined(folder, rows)
    commands = {
        US: [BIN / "dq", "quarantine", "export", "shop.orders", "rejected.csv"],
        COPY: worker(COPY, "file", "csv", "", "rejected.csv"),
    }

    def written(_: str) -> dict:
        lines = (project / "rejected.csv").read_bytes().count(b"\n")
        (project / "rejected.csv").unlink()
        return {"rows": lines - 1}

    return lambda racer: process(commands[racer], project, written, {"rows": rows}, effort)


def replay(folder: Path, rows: int, effort: Effort) -> Heat:
    project, orders = quarantined(folder, rows)
    warehouses = {US: shutil.copy(project / "warehouse.duckdb", folder / "full.duckdb"), LOAD: folder / "empty.duckdb"}
    commands = {
        US: [BIN / "dq", "quarantine", "replay", "shop.orders"],
        LOAD: [BIN / "dq", "load", "shop.orders", orders],
    }

    def landed(_: str) -> dict:
        return {"rows": data.execute(project, "select count(*) from raw.orders")[0][0]}

    def heat(racer: str) -> Timing:
        shutil.copy(warehouses[racer], project / "warehouse.duckdb")
        data.execute(project, "insert into raw.customers values (7)")
        start = shutil.copy(project / "warehouse.duckdb", folder / "start.duckdb")
        return process(commands[racer], project, landed, {"rows": rows}, effort, start)

    return heat


def tests(folder: Path, rows: int, effort: Effort) -> Heat:
    project = shop([data.contract(table, TESTS) for table in TESTED_TABLES])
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

    def heat(racer: str) -> Timing:
        if racer == US:
            return process([BIN / "dq", "test", "--json"], project, ours, expected, effort)
        processes.run([BIN / "dbt", "parse"], project)  # dbt gets its cache too
        return process([BIN / "dbt", "test"], project, dbts, expected, effort)

    return heat


def on_files(title: str, rows: int, form: str, fastest: list[str], others: list[str], limit: str = "") -> Job:
    return Job(f"`dq check`, {title}", rows, partial(files, form, limit=limit), fastest, others)


def on_frames(rows: int, fastest: list[str]) -> Job:
    others = [name for name in VALIDATORS if name not in fastest]
    return Job("`check`, pandas frame", rows, partial(calls, "check"), fastest, others)


def loads(rows: int) -> Job:
    return Job("`load` with quarantine", rows, partial(calls, "load"), ["dataframely", "pandas", BARE], [])


VALIDATORS = ["Soda", "dataframely", "Pandera", "pointblank", "Great Expectations", "pandas"]
SODA, DATAFRAMELY, PANDERA, PANDAS, PYDANTIC = "Soda", "dataframely", "Pandera", "pandas", "pydantic"
JOBS = {
    "check-5m": on_frames(5_000_000, [SODA]),
    "check-100k": on_frames(100_000, [DATAFRAMELY, PANDAS]),
    "check-1k": on_frames(1_000, [DATAFRAMELY, PANDAS]),
    "polars": Job("`check`, polars frame", 5_000_000, partial(calls, "check_polars"), [SODA, PANDERA], [DATAFRAMELY]),
    "records": Job(
        "`check`, records", 100_000, partial(calls, "check_records"), [SODA, DATAFRAMELY], [PANDERA, PANDAS, PYDANTIC]
    ),
    "load-5m": loads(5_000_000),
    "load-100k": loads(100_000),
    "load-1k": loads(1_000),
    "start-1k": on_files("a small CSV", 1_000, "csv", [DATAFRAMELY], [SODA, *VALIDATORS[2:]]),
    "csv-1m": on_files("CSV", 1_000_000, "csv", [SODA, DATAFRAMELY, PANDAS], [PANDERA]),
    "csv-5m": on_files("CSV", 5_000_000, "csv", [SODA, PANDAS], [DATAFRAMELY, PANDERA]),
    "malformed": on_files("CSV with a malformed line", 1_000_000, "malformed", [SODA, PANDAS], []),
    "gzip": on_files("gzip CSV", 1_000_000, "gzip", [SODA, DATAFRAMELY, PANDAS], [PANDERA]),
    "european": on_files("day-first dates, decimal commas", 1_000_000, "european", [SODA, DATAFRAMELY], [PANDAS]),
    "many": on_files("200 CSV files", 200_000, "many", [DATAFRAMELY], [SODA, PANDAS]),
    "wide": on_files("CSV of 400 columns", 20_000, "wide", [DATAFRAMELY], [SODA, PANDAS]),
    "jsonl": on_files("JSON Lines", 500_000, "jsonl", [SODA, DATAFRAMELY], [PANDAS, PYDANTIC]),
    "nested": on_files("nested JSON Lines", 500_000, "nested", [SODA, DATAFRAMELY], [PANDAS, PYDANTIC]),
    "xlsx": on_files("xlsx", 50_000, "xlsx", [DATAFRAMELY], [PANDAS]),
    "parquet-5m": on_files("Parquet", 5_000_000, "parquet", [SODA], [DATAFRAMELY, PANDERA, PANDAS]),
    "parquet-50m": on_files("Parquet, 1 GB limit", 50_000_000, "parquet", [SODA], [], limit="1GB"),
    "export": Job("`dq quarantine export`", 200_000, export, [COPY], []),
    "replay": Job("`dq quarantine replay`", 200_000, replay, [LOAD], []),
    "test-1k": Job("`dq test`, 200 tests on 20 tables", 1_000, tests, [DBT_TEST], []),
    "test-1m": Job("`dq test`, 200 tests on 20 tables", 1_000_000, tests, [DBT_TEST], []),
}
HEADER = f"""\
| Job | Rows | {US}: CPU, wall, peak | Fastest peer | CPU ratio | Wall ratio | Others: CPU |
|---|--:|---|---|--:|--:|---|"""


def row(title: str, rows: int, timings: dict[str, Timing]) -> str:
    """Each ratio is the best time of any peer, over ours."""

    def cell(name: str) -> str:
        times, megabytes = timings[name]
        return f"{duration(times.cpu)}, {duration(times.wall)}, {megabytes:,.0f} MB"

    if US not in timings:
        return f"| {title} | {rows:,} | failed | | | | |"
    peers = sorted(timings.keys() - {US, BARE}, key=lambda name: timings[name].times.cpu)
    if not peers:
        return f"| {title} | {rows:,} | {cell(US)} | | | | |"
    ours = timings[US].times
    cpu = timings[peers[0]].times.cpu / ours.cpu
    wall = min(timings[name].times.wall for name in peers) / ours.wall
    others = [f"{name} {duration(timings[name].times.cpu)}" for name in peers[1:]]
    if BARE in timings:
        bare = timings[BARE].times
        others.append(f"a bare insert {duration(bare.cpu)}, and the gate {ours.cpu / bare.cpu:.2f} times that")
    fastest = f"{peers[0]} {cell(peers[0])}"
    return f"| {title} | {rows:,} | {cell(US)} | {fastest} | {cpu:.2f}x | {wall:.2f}x | {'; '.join(others)} |"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--skip", nargs="+", choices=JOBS, default=[], metavar="JOB", help="leave these out")
    parser.add_argument("--peers", nargs="*", choices=[*list(RACERS)[1:], DBT_TEST, LOAD], help="only these")
    parser.add_argument("--fastest", action="store_true", help="race only the peers that may be a job's fastest")
    parser.add_argument("--most-rows", type=int, default=sys.maxsize, help="cut larger jobs down to so many rows")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each racer after its warm-up (default: 3)")
    parser.add_argument("--budget", type=float, default=2, help="seconds of repeats for a quick racer (default: 2)")
    return parser.parse_args()


def main() -> int:
    args = arguments()
    shared = ", ".join(f"{name} {version(name)}" for name in ("duckdb", "pandas", "pyarrow", "dbt-core"))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {shared}.")
    print(f"Peers: {', '.join(pin for pins in processes.ENVIRONMENTS.values() for pin in pins)}.\n")
    print(HEADER)
    failed = False
    for name in (name for name in args.only if name not in args.skip):
        job = JOBS[name]
        rows = min(job.rows, args.most_rows)
        peers = job.fastest if args.fastest else job.fastest + job.others
        timings = {}
        with tempfile.TemporaryDirectory(prefix="dq-race-") as folder:
            heat = job.prepare(Path(folder), rows, Effort(args.budget, args.repeats))
            for racer in (US, *(peer for peer in peers if args.peers is None or peer in args.peers)):
                try:
                    timings[racer] = heat(racer)
                except Failed as error:
                    failed = True
                    print(f"{name}, {racer}: {error}", file=sys.stderr)
        print(row(job.title, rows, timings), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
