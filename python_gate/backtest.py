"""What today's contract says of a table's stored batches, and how that reads."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from python_gate.result import Check, plural

PastStatus = Literal["blocked", "quarantined", "warned", "passed", "gone"]


class PastBatch(NamedTuple):
    batch_id: str
    time: dt.datetime
    status: PastStatus  # `gone` if none of its rows is stored or kept any more
    loaded: int
    judged: int  # those of its loaded rows that are still stored or kept
    lost: int = 0  # of those, the ones that would be rejected
    checks: Sequence[Check] = ()  # that did not pass

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"checks": [check.to_dict() for check in self.checks]}

    def __str__(self) -> str:
        verdict = {"blocked": "WOULD BE BLOCKED", "warned": "WOULD WARN"}.get(self.status)
        verdict = verdict or f"WOULD LOSE {self.lost:,} of {plural(self.judged, 'row')}"
        title = f"{verdict}: batch {self.batch_id} of {self.time:%Y-%m-%d %H:%M} UTC"
        return "\n".join([title, *map(str, self.checks)])


class Backtest(NamedTuple):
    table: str
    batches: Sequence[PastBatch]  # oldest first
    unjudged: Mapping[str, str]  # by the test's name, why it can't be judged for some or all of them

    @property
    def passed(self) -> bool:
        """Whether no batch would have been blocked or lost rows."""
        return not any(batch.status in ("blocked", "quarantined") for batch in self.batches)

    def to_dict(self) -> dict[str, Any]:
        batches = [batch.to_dict() for batch in self.batches]
        return {"table": self.table, "passed": self.passed, "batches": batches, "unjudged": dict(self.unjudged)}

    def __str__(self) -> str:
        statuses = [batch.status for batch in self.batches]
        judged = len(statuses) - statuses.count("gone")
        lines = [str(batch) for batch in self.batches if batch.status not in ("passed", "gone")]
        lines += [f"NOT JUDGED {name}: {reason}" for name, reason in self.unjudged.items()]
        if missing := sum(max(batch.loaded - batch.judged, 0) for batch in self.batches):
            lines.append(f"NOT JUDGED {plural(missing, 'landed row')}: no longer stored, nor kept for an undo")
        lines.append(
            f"{self.table}: of {judged:,} stored {'batch' if judged == 1 else 'batches'}, "
            f"{statuses.count('blocked'):,} would be blocked and {statuses.count('quarantined'):,} would lose rows."
        )
        return "\n".join(lines)
