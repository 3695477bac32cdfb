"""The peers' environments, and timing a process."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
BIN = Path(sys.executable).parent
QUIET = {"SODA_CORE_TELEMETRY_ENABLED": "false", "GX_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
ENVIRONMENTS = {
    "soda": ["soda-duckdb==4.28.0", "polars==2.2.0"],
    # pointblank imports importlib-resources without requiring it.
    "frames": [
        "dataframely==3.1.2",
        "pandera[polars]==0.37.1",
        "pointblank==1.1.1",
        "polars==2.2.0",
        "importlib-resources",
        "fastexcel",
        "pydantic==2.14.4",
    ],
    "gx": ["great-expectations==1.25.0"],
}
# Linux counts the parent's memory in a child's peak, so a bare interpreter stands between the two.
_METER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{usage.ru_utime + usage.ru_stime} {time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Failed(Exception):
    """A racer crashed or gave a wrong answer, so its time means nothing."""


class Times(NamedTuple):
    cpu: float  # seconds, of all threads and children
    wall: float


class Effort(NamedTuple):
    """How often a racer runs after its warm-up."""

    budget: float  # seconds, which a quick racer fills with more runs
    repeats: int  # the fewest runs


@dataclass
class Run:
    times: Times
    megabytes: float
    output: str


def python(environment: str) -> Path:
    """The interpreter of a peer's environment, which has our versions of the libraries that we share."""
    folder = HERE.parent / f".venv-bench-{environment}"
    wanted = [*ENVIRONMENTS[environment], *(f"{name}=={version(name)}" for name in ("duckdb", "pandas", "pyarrow"))]
    stamp, interpreter = folder / "requirements.txt", folder / "bin/python"
    if not stamp.exists() or stamp.read_text().split() != wanted:
        print(f"Building {folder.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *wanted], check=True)
        stamp.write_text("\n".join(wanted))
    return interpreter


def run(command: Sequence[object], folder: Path, codes: Sequence[int] = (0,)) -> Run:
    """Run a program to its end, with no alert or metric settings of the caller's."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("DQ_", "DBT_"))} | QUIET
    with tempfile.NamedTemporaryFile("r") as meter:
        words = [sys.executable, "-S", "-c", _METER, meter.name, *map(str, command)]
        done = subprocess.run(words, cwd=folder, env=environment, text=True, capture_output=True)
        if done.returncode not in codes or "Traceback" in done.stderr:
            raise Failed(f"exit {done.returncode}: {(done.stderr or done.stdout)[-1500:]}")
        cpu, wall, peak = map(float, meter.read().split())
    return Run(Times(cpu, wall), peak / (2**20 if sys.platform == "darwin" else 2**10), done.stdout)


def typical(once: Callable[[], Times], effort: Effort) -> Times:
    """The medians of the runs after a warm-up. A racer that takes over 5 s gets one run, and over 15 s no warm-up."""
    warm_up = once()
    if warm_up.wall > 15:
        return warm_up
    runs = [once()]
    fewest = effort.repeats if runs[0].wall < 5 else 1
    while len(runs) < fewest or (sum(run.wall for run in runs) < effort.budget and len(runs) < 50):
        runs.append(once())
    return Times(*map(statistics.median, zip(*runs, strict=True)))


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
