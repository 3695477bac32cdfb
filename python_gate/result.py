"""The verdict on a batch, and how it reads."""

from __future__ import annotations

import datetime as dt
import shlex
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

BLOCKING = ("fail", "error")


@dataclass(frozen=True)
class Verdict:
    """What real dbt said of a test."""

    status: str
    failures: int
    message: str | None


@dataclass(frozen=True)
class Check:
    """One check's outcome. Values of the data are in `examples`, `sample` and `message`, and nowhere else."""

    name: str
    test: str
    status: str  # pass, warn, quarantine, fail, error or skipped
    columns: list[str] = field(default_factory=list)
    failures: int = 0  # dbt's count, also under the threshold
    failing_rows: int = 0
    owner: str | None = None
    id: str = ""
    severity: str = "error"
    expected: str = ""
    found: str = ""
    examples: tuple[str, ...] = ()
    sample: tuple[dict[str, str | None], ...] = ()  # a few failing records, without sensitive columns
    location: str = ""
    warns: bool = False  # a skipped check that makes the batch `warned`

    @property
    def summary(self) -> str:
        """The message without any value of the data: safe for alerts and schedulers."""
        return "; ".join(filter(None, [self.expected and f"expected {self.expected}", self.found]))

    @property
    def message(self) -> str:
        return self.summary + (f": {', '.join(self.examples)}" if self.examples else "")

    def to_dict(self) -> dict[str, Any]:
        keys = ("name", "test", "columns", "status", "failures", "failing_rows", "owner", "message")
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        lines = [f"  {self.status.upper()} {self.test}" + (f" ({', '.join(self.columns)})" if self.columns else "")]
        lines += [f"    expected {self.expected}"] if self.expected else []
        lines += [f"    {text}" for text in self.found.splitlines()]
        lines += [f"      {example}" for example in self.examples]
        lines += [f"    {self.location}"] if self.location else []
        return "\n".join(lines)


@dataclass(frozen=True)
class Result:
    table: str
    status: str  # blocked, already_loaded, quarantined, warned or passed
    rows: int
    loaded: int
    quarantined: int
    checks: list[Check]
    owner: str | None = None
    command: str = "load"  # load, replay, check (nothing was written) or test (of the stored table)
    run_id: str = ""
    batch_id: str | None = None
    as_of: dt.datetime | None = None
    superseded: int = 0  # of the quarantined rows, those that were closed at once
    in_project: bool = True  # false from the plain functions, which have no `dq` command to go on with

    def to_dict(self) -> dict[str, Any]:
        counts = {key: getattr(self, key) for key in ("table", "status", "rows", "loaded", "quarantined")}
        return {**counts, "checks": [check.to_dict() for check in self.checks]}

    @property
    def lands(self) -> bool:
        return self.status not in ("blocked", "already_loaded")

    @property
    def next_step(self) -> str | None:
        table = shlex.quote(self.table)
        if self.status == "blocked" and self.command == "test":
            return "fix the data or the test, then run `dq test` again"
        if self.status == "blocked":
            again = f"try it with `dq check {table} FILE`" if self.in_project else "run it again"
            return f"fix the data or the contract, then {again}"
        if self.quarantined > self.superseded and self.in_project:
            return f"`dq load {table} FILE`" if self.command == "check" else f"`dq quarantine list {table}`"
        return None

    def __str__(self) -> str:
        notable = [check for check in self.checks if check.status != "pass"]
        passed = len(self.checks) - len(notable)
        failed = self.status == "blocked" and self.command == "test"  # the rows are in the table already
        verdict = "FAILED" if failed else self.status.upper().replace("_", " ")
        lines = [f"{verdict} {self.table}: {passed} of {len(self.checks)} checks passed"]
        lines += [self._state()] if self.command != "test" else []
        skips = Counter(check.found for check in notable if check.status == "skipped")
        lines += [str(check) for check in notable if check.status != "skipped" or skips[check.found] < 3]
        lines += [f"  SKIPPED {count} checks: {reason}" for reason, count in skips.items() if count >= 3]
        owners = dict.fromkeys(check.owner for check in notable if check.owner and check.status != "skipped")
        lines += [f"Owner: {', '.join(owners)}"] if owners else []
        lines += [f"Next: {self.next_step}"] if self.next_step else []
        return "\n".join(lines)

    def _state(self) -> str:
        arrived = f"{plural(self.rows, 'row')} arrived"
        if self.status == "blocked":
            return f"{arrived}; nothing was loaded, and the table is as it was."
        if self.status == "already_loaded":
            return f"{arrived}; nothing was loaded, as the table has them from batch {self.batch_id}."
        would = "would be " if self.command == "check" else ""
        aside = f", {self.quarantined:,} {would}quarantined" if self.quarantined else ""
        aside += f" ({self.superseded:,} superseded by a newer version, and closed)" if self.superseded else ""
        return f"{arrived}: {self.loaded:,} {would}loaded{aside}."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
