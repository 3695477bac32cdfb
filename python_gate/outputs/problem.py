"""One thing that needs attention, whom it concerns, and the commands that deal with it."""

from __future__ import annotations

import datetime as dt
import shlex
from dataclasses import dataclass
from typing import Any, Literal, get_args

from python_gate.contract import Contract, Project
from python_gate.outputs.wording import finding
from python_gate.result import Check

# Worst first.
Kind = Literal[
    "blocked", "held back", "crashed", "not built", "faulty", "failing", "stale", "silent", "quarantine", "warning"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
_OF_SOME_CHECKS = ("failing", "quarantine", "warning")  # the other kinds stop the whole table


@dataclass(frozen=True)
class Problem:
    kind: Kind
    table: str
    owner: str | None
    since: dt.datetime | None
    summary: str
    next_step: str
    checks: tuple[Check, ...] = ()
    layer: str = "gate"
    rows: int = 0  # in quarantine

    @property
    def blocks(self) -> bool:
        return self.kind in ("blocked", "held back")

    @property
    def owners(self) -> list[str]:
        """Who has to act: its owner, and those of the checks at fault."""
        return list(dict.fromkeys(filter(None, [self.owner, *(check.owner for check in self.checks)])))

    def concerns(self, table: Contract) -> set[str | None]:
        """Who has to know: the table's owner too and, if the table has stopped, the owner of any check on it."""
        others = {table.owner} if self.kind in _OF_SOME_CHECKS else owners_of(table)
        return {*self.owners, *others}

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "table": self.table,
            "owners": self.owners,
            "since": self.since and self.since.astimezone(dt.timezone.utc).isoformat(timespec="seconds"),
            "summary": self.summary,
            "checks": [finding(check) for check in self.checks],
            "next": self.next_step,
        }


def owners_of(table: Contract) -> set[str | None]:
    """Of the table, and of its checks."""
    return {table.owner, *(test.owner for test in table.tests if test.owner)}


def command(project: Project, *words: str) -> str:
    """It names the target, as the reader's default may be another warehouse."""
    target = ["--target", project.target.name] if project.target.name else []
    return shlex.join([*words, *target])
