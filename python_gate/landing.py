"""What `store` tells `engine` about the table, and what `engine` hands back to be written."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field

from python_gate.result import Result

REPLAY_PREFIX = "replay-"  # of the `_batch_id` of rows that a replay landed


@dataclass(frozen=True)
class Call:
    """One call of the gate."""

    command: str  # check, load or replay
    run_id: str
    clock: dt.datetime
    batch_id: str | None = None  # as the caller gave it
    default_batch_id: str = ""  # if not the run's id
    arrivals: str | None = None  # for a replay, a relation of each row's number and its `rejected_at`


@dataclass(frozen=True)
class Earlier:
    """The landed batch that this one repeats, or whose `batch_id` it reuses."""

    batch_id: str
    clock: dt.datetime
    same_rows: bool
    intact: bool  # the table still has all that it landed
    set_aside: str | None = None  # a query of the raw values or lines that it left in the quarantine, and that count
    replays: str | None = None  # a query of the `_batch_id`s under which some of those have landed since


@dataclass(frozen=True)
class Standing:
    """The table before the batch."""

    columns: dict[str, str] = field(default_factory=dict)  # name and type; empty when there is no table
    spellings: dict[str, str] = field(default_factory=dict)
    earlier: Earlier | None = None
    volumes: tuple[tuple[dt.datetime, int], ...] = ()  # clock and size of earlier batches

    def reads_like(self, other: Standing) -> bool:
        """Whether a batch that was typed for one is typed for the other too."""
        return (self.columns, self.spellings) == (other.columns, other.spellings)


@dataclass(frozen=True)
class Landing:
    """A verdict, and the SQL that carries it out."""

    result: Result
    band: tuple[int | None, int | None] = (None, None)
    columns: dict[str, str] = field(default_factory=dict)  # name and type of what is written
    rows: str = ""  # a relation with those columns
    leaving: str | None = None  # a predicate: the stored rows that go
    updates_on: str | None = None  # instead, when a stored row `s` takes the values of a row `b`, and keeps its others
    rejected: str | None = None  # a query: number, place, raw_values, malformed_line, reject_reason, owner, status

    @property
    def band_columns(self) -> dict[str, int | None]:
        return {"volume_low": self.band[0], "volume_high": self.band[1]}
