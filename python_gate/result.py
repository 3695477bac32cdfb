"""The verdict on a batch, and how it reads."""

from __future__ import annotations

import datetime as dt
import re
import shlex
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal

# `check` writes nothing. `test` is of the stored table, and `build` is dbt's.
Command = Literal["check", "load", "replay", "undo", "test", "build"]
Status = Literal["blocked", "already_loaded", "quarantined", "warned", "passed"]
CheckStatus = Literal["pass", "warn", "quarantine", "fail", "error", "skipped"]
# A test of the values, a test of their age, one of the gate's own checks, or a function of `extra=`.
CheckKind = Literal["data", "freshness", "gate", "function"]

BLOCKING = ("fail", "error")
HIDDEN_COUNT = "its `fail_calc` may give a sensitive value, which is not shown"
# The checks of reading a batch, and what each expects.
READING = {
    "format": "rows that can be read",
    "schema": "the contract's columns",
    "type": "values that fit their types",
}
_OF_COUNTS = ("volume", "learned_volume", "quarantine_rate")  # the gate's own checks that find nothing but numbers


@dataclass(frozen=True)
class Verdict:
    """What real dbt said of a test."""

    status: CheckStatus
    failures: int
    message: str | None
    is_old: bool = False  # the stored table fails as much without the batch


@dataclass(frozen=True)
class Check:
    """One check's outcome. Values of the data are in `examples`, `sample` and `message`, and nowhere else.

    The gate's own checks may also name what arrived: headings, keys and files. `without_data` leaves those out.
    """

    name: str
    test: str
    status: CheckStatus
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
    kind: CheckKind = "data"
    via: str | None = None  # the staging model whose test it is
    undeclared: tuple[str, ...] = ()  # those of `columns` whose names came with the data
    lacks_rejects: bool = False  # it fails only for want of the rows that other checks rejected

    def without_data(self) -> Check:
        """With only counts and the project's own words: safe for alerts, metrics and schedulers."""
        check = replace(self, examples=(), sample=(), undeclared=())
        if self.undeclared:
            columns = [column for column in self.columns if column not in self.undeclared]
            name = ".".join([self.test, *columns])
            check = replace(check, name=name, id=name, columns=columns)
        if self.kind == "gate" and self.test == "type":  # a nested type is made of keys
            return replace(check, expected=READING["type"], found="")
        if self.kind == "gate" and self.test not in _OF_COUNTS:
            return replace(check, found="", failures=self.failing_rows)
        if self.status == "error":  # the cause may quote a rendered argument
            return replace(check, found="it could not run")
        return check

    @property
    def summary(self) -> str:
        """The message without its examples."""
        words = "; ".join(filter(None, [self.expected and f"expected {self.expected}", self.found]))
        return f"in {self.via} ({self.location}), {words}" if self.via else words

    @property
    def message(self) -> str:
        return self.summary + (f": {', '.join(self.examples)}" if self.examples else "")

    @property
    def title(self) -> str:
        title = f"{self.test} ({', '.join(self.columns)})" if self.columns else self.test
        return f"{title} via {self.via}" if self.via else title

    def to_dict(self) -> dict[str, Any]:
        keys = ("name", "test", "columns", "status", "failures", "failing_rows", "owner", "message", "via")
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        lines = [f"  {self.status.upper()} {self.title}"]
        if self.expected:
            lines.append(f"    expected {self.expected}")
        lines += [f"    {text}" for text in self.found.splitlines()]
        lines += [f"      {text}" for example in self.examples for text in example.splitlines()]
        if self.location:
            lines.append(f"    {self.location}")
        return "\n".join(map(printable, lines))


@dataclass(frozen=True)
class Result:
    table: str
    status: Status
    rows: int
    loaded: int
    quarantined: int
    checks: list[Check]
    owner: str | None = None
    command: Command = "load"
    run_id: str = ""
    batch_id: str | None = None
    as_of: dt.datetime | None = None
    superseded: int = 0  # of the quarantined rows, those that were closed at once
    in_project: bool = True  # false from the plain functions, which have no `dq` command to go on with
    closed: int = 0  # open rejects of earlier batches that this one supersedes
    skipped: int = 0  # lines of the files that are no records: titles, repeated headers, `skip_lines`
    replayable: int = 0  # of a repeat: its open rejects that today's contract lets through
    deleted: int = 0  # records for which `deleted_when` holds, and that were accepted
    left_out: tuple[str, ...] = ()  # the files of a list that had landed before, or equal another of it
    target: str | None = None  # if the call named one
    accepted: Any = field(default=None, compare=False, repr=False)  # of `screen`: the good rows, as a pyarrow table
    unselected: frozenset[str] = frozenset()  # of `dq test`: the ids of the table's tests that it left out

    def to_dict(self) -> dict[str, Any]:
        keys = ("table", "status", "batch_id", "rows", "loaded", "quarantined", "deleted", "skipped")
        counts = {key: getattr(self, key) for key in keys}
        return {**counts, "left_out": list(self.left_out), "checks": [check.to_dict() for check in self.checks]}

    @property
    def lands(self) -> bool:
        return self.status not in ("blocked", "already_loaded")

    @property
    def next_step(self) -> str | None:
        step = self._next_step(shlex.quote(self.table))
        if step and self.target:
            return re.sub(
                r"(`dq [^`]+)`", lambda command: f"{command[1]} --target {shlex.quote(str(self.target))}`", step
            )
        return step

    def _next_step(self, table: str) -> str | None:
        if self.status == "blocked" and self.command == "test":
            return "fix the data or the test, then run `dq test` again"
        if self.status == "blocked" and any(check.id == "together" for check in self.checks):
            return "fix the table that was blocked, then give them all again"
        if self.status == "blocked":
            again = f"try it with `dq check {table} FILE`" if self.in_project else "run it again"
            return f"fix the data or the contract, then {again}"
        if not self.in_project:
            return None
        if self.replayable:
            return f"`dq quarantine replay {table}`"
        if self.quarantined > self.superseded:
            return f"`dq load {table} FILE`" if self.command == "check" else f"`dq quarantine list {table}`"
        return None

    def __str__(self) -> str:
        if self.left_out and not self.rows and self.status == "already_loaded":
            return printable(f"ALREADY LOADED {self.table}: each file has landed before: {', '.join(self.left_out)}.")
        notable = [check for check in self.checks if check.status != "pass"]
        verdict = self.status.upper().replace("_", " ")
        if self.status == "blocked" and self.command == "test":
            verdict = "FAILED"  # the rows are in the table already
        lines = [f"{verdict} {self.table}: {len(self.checks) - len(notable)} of {len(self.checks)} checks passed"]
        if self.command != "test":
            lines.append(self._what_became_of_the_rows())
        if self.left_out:
            lines.append(f"Left out, as each has landed before or is a copy: {', '.join(self.left_out)}.")
        lines += self._failures([check for check in notable if check.status != "skipped"])
        lines += _skips([check for check in notable if check.status == "skipped"])
        if owners := dict.fromkeys(check.owner for check in notable if check.owner and check.status != "skipped"):
            lines.append(f"Owner: {', '.join(owners)}")
        if self.next_step:
            lines.append(f"Next: {self.next_step}")
        return "\n".join(printable(line) for text in lines for line in text.split("\n"))

    def _failures(self, failed: list[Check]) -> list[str]:
        """Each cause once, with a line for every other check that it fails."""
        effects: dict[int, list[Check]] = {}  # by the position of their cause
        for position, check in enumerate(failed):
            causes = (at for at, cause in enumerate(failed) if self._follows(check, cause, is_later=at < position))
            cause = next(causes, None)
            if cause is None:
                effects.setdefault(position, [])
            else:
                effects.setdefault(cause, []).append(check)
        lines = []
        for position in sorted(effects):
            lines.append(str(failed[position]))
            lines += [printable(f"    also fails {each.title}  {each.location}".rstrip()) for each in effects[position]]
        return lines

    def _follows(self, check: Check, cause: Check, is_later: bool) -> bool:
        """Whether the check fails on the same values as `cause`, or for want of the rows that were set aside."""
        if check.status != cause.status:
            return False
        if cause.kind == "gate" and cause.test == "quarantine_rate":
            judged_no_rows = cause.failing_rows == self.rows and check.kind == "freshness"
            return check.lacks_rejects or judged_no_rows
        has_same_rows = check.failing_rows == cause.failing_rows > 0 and check.examples == cause.examples
        return is_later and has_same_rows and bool(check.examples) and check.columns == cause.columns

    def _what_became_of_the_rows(self) -> str:
        arrived = f"{plural(self.rows, 'row')} arrived"
        if self.skipped:
            arrived += f" ({plural(self.skipped, 'other line')} skipped)"
        if self.status == "blocked":
            return f"{arrived}; nothing was loaded, and the table is as it was."
        if self.status == "already_loaded":
            text = f"{arrived}; nothing was loaded, as they came before, in batch {self.batch_id}."
            if self.replayable:
                text += f" {self.replayable:,} of its rejected rows would pass now: replay them."
            return text
        would = "would be " if self.command == "check" else ""
        text = f"{arrived}: {self.loaded:,} {would}{'loaded' if self.accepted is None else 'accepted'}"
        if self.deleted:
            text += f", {self.deleted:,} {would}deleted"
        if self.quarantined:
            text += f", {self.quarantined:,} {would}quarantined"
        if self.superseded:
            text += f" ({self.superseded:,} superseded by a newer or an equal row, and closed)"
        if self.closed:
            text += f"; {plural(self.closed, 'earlier rejected row')} {would}closed as superseded"
        return f"{text}."


def _skips(skipped: list[Check]) -> list[str]:
    """Many with one reason get one line. So does a check of the gate's own, which needs nothing done."""
    reasons = Counter(check.found for check in skipped)
    lines = []
    for check in skipped:
        if reasons[check.found] < 3:
            is_brief = check.kind == "gate" and not check.warns
            lines.append(f"  SKIPPED {check.title}: {check.found}" if is_brief else str(check))
    return lines + [f"  SKIPPED {count} checks: {reason}" for reason, count in reasons.items() if count >= 3]


def printable(line: str) -> str:
    """With an escape in place of each character that a terminal would obey, or not show."""
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
