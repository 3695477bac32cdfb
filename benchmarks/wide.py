"""Time the commands and public functions on inputs unlike the race's, at one size and at ten times that.

Each figure is the better of two runs in a process of its own, whose peak memory includes making the input.
Commands run in that process, so its start is not counted. A growth well over 10 means a fault.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import data
import processes
from processes import Failed, duration
from wide_cases import CASES, tables


def measure(name: str, size: int) -> float:
    """In the shared project, from an empty warehouse."""
    times = []
    for _ in range(2):
        shutil.copy("empty.duckdb", "warehouse.duckdb")
        action = CASES[name][2](size)
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--one", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one:
        print("\n" + json.dumps(measure(args.only[0], args.one)))
        return 0

    small = {name: max(round(CASES[name][0] * args.scale), 20 if CASES[name][1] == "rows" else 2) for name in args.only}
    sizes = {name: (size, 10 * size) for name, size in small.items()}
    print("| Case | Size | Time | Peak | Time at 10x | Peak at 10x | Growth |\n|---|--:|--:|--:|--:|--:|--:|")
    failed = False
    with tempfile.TemporaryDirectory(prefix="dq-wide-") as folder:
        project = data.project(Path(folder), tables(sizes))
        shutil.copy(project / "warehouse.duckdb", project / "empty.duckdb")
        processes.run([sys.executable, "-c", "from python_gate import Gate; Gate().project"], project)
        for name, pair in sizes.items():
            try:
                command = [sys.executable, Path(__file__).resolve(), "--only", name, "--one"]
                runs = [processes.run([*command, size], project) for size in pair]
            except Failed as error:
                failed = True
                print(f"{name}: {error}", file=sys.stderr)
                continue
            times = [float(run.output.splitlines()[-1]) for run in runs]
            cells = " | ".join(
                f"{duration(took)} | {run.megabytes:,.0f} MB" for took, run in zip(times, runs, strict=True)
            )
            print(f"| {name} | {pair[0]:,} {CASES[name][1]} | {cells} | {times[1] / times[0]:.1f}x |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
