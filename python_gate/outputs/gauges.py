"""Each check's gauge. The last ones are remembered, as a run may leave a check out or no longer have it."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from python_gate.result import READING, Check, Result

_PATIENCE = 10  # seconds to wait for another run's turn


class Gauge(NamedTuple):
    check: str
    column: str
    severity: str
    value: int  # 0 if the check passed, else 1


class Gauges(NamedTuple):
    judged: list[Gauge]  # by this run
    unselected: list[Gauge]  # as they were, of the tests that `dq test --select` left out
    cleared: list[Gauge]  # at 0: they failed before, and this run no longer has them


def of_result(result: Result, state_dir: Path | None) -> Gauges:
    """A skipped check is no pass, and has no gauge."""
    checks = [check.without_data() for check in result.checks if check.status != "skipped"]
    checks.sort(key=lambda check: check.status != "pass")  # of two functions with one name, the worse counts
    judged = {f"{check.id or check.name} {check.severity}": _gauge(check) for check in checks}
    if state_dir:
        with suppress(OSError):
            return _remembered(result, judged, state_dir / "gauges")
    # Nothing could clear the gauge of a column later, as the passing check names none.
    whole = [gauge._replace(column="") if gauge.check in READING else gauge for gauge in judged.values()]
    return Gauges(whole, [], [])


def _gauge(check: Check) -> Gauge:
    name = check.name if check.test == "singular" else check.test
    return Gauge(name, ",".join(check.columns), check.severity, int(check.status != "pass"))


def _remembered(result: Result, judged: dict[str, Gauge], folder: Path) -> Gauges:
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{result.command}_{hashlib.sha256(result.table.encode()).hexdigest()[:16]}.json"
    skipped = {check.id for check in result.checks if check.status == "skipped"}
    with FileLock(folder / "lock", timeout=_PATIENCE):
        absent = {key: gauge for key, gauge in _read(path).items() if key not in judged}
        unselected = {key: gauge for key, gauge in absent.items() if _id(key) in result.unselected}
        unjudged = {key: gauge for key, gauge in absent.items() if _id(key) in skipped}
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(judged | unselected | unjudged), encoding="utf-8")
        draft.replace(path)
    gone = [gauge for key, gauge in absent.items() if key not in unselected and key not in unjudged]
    cleared = [gauge._replace(value=0) for gauge in gone if gauge.value]
    return Gauges(list(judged.values()), list(unselected.values()), cleared)


def _id(key: str) -> str:
    return key.rpartition(" ")[0]


def _read(path: Path) -> dict[str, Gauge]:
    try:
        return {key: Gauge(*fields) for key, fields in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):  # not written yet, or damaged
        return {}
