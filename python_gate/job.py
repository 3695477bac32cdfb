"""What the flow is asked to do, and what it finds in the warehouse before it judges."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from python_gate.contract import Contract
from python_gate.errors import ContractError
from python_gate.result import Command
from python_gate.sql import Predicate, Relation

RuleFunction = Callable[[Any], Any]  # one of `extra=`: it gets the batch as a pandas frame


class Call(NamedTuple):
    """One call of the gate."""

    command: Command
    run_id: str
    clock: dt.datetime
    is_backfill: bool = False  # the caller gave the clock
    screens: bool = False  # the good rows go back to the caller, whose own loader lands them

    @classmethod
    def new(cls, command: Command, as_of: dt.datetime | None = None) -> Call:
        now = dt.datetime.now(dt.timezone.utc)
        run_id = f"{now:%Y%m%dT%H%M%S}-{os.urandom(5).hex()}"
        if command == "replay":
            run_id = f"replay-{run_id}"  # for people who read `_batch_id`; no code goes by it
        if as_of is None:
            return cls(command, run_id, now)
        if not isinstance(as_of, dt.datetime) or as_of.utcoffset() is None:
            raise ContractError(
                f"as_of is {as_of!r}. Give a datetime with a time zone, such as 2026-03-02T08:00:00+00:00."
            )
        return cls(command, run_id, dt.datetime.fromtimestamp(as_of.timestamp(), dt.timezone.utc), True)

    @property
    def writes(self) -> bool:
        return self.command != "check"


class RejectedRow(NamedTuple):
    id: str
    reason: str
    place: str
    rejected_at: dt.datetime
    batch_id: str
    batch_number: int
    malformed_line: str | None
    spellings: str | None  # of the batch that it came in, as JSON
    values: dict[str, Any]
    was_screened: bool = False


class Replay(NamedTuple):
    """The data of a job that sends rejected rows through the gate again."""

    file: Path  # as `store.quarantine.download` writes it. Each row has some raw value


class Job(NamedTuple):
    """A contract, data, and how they are to be treated."""

    contract: Contract
    data: Any
    batch_id: str | None = None  # as the caller gave it
    functions: Sequence[RuleFunction] = ()
    frames: Mapping[str, Any] = {}  # that its tests may read, by name
    left_out: tuple[str, ...] = ()  # the names of the listed files that are not in `data`, as they are repeats

    @property
    def is_replay(self) -> bool:
        return isinstance(self.data, Replay)


class Definition(NamedTuple):
    """What a stored table has beside names and types. The gate creates none of it. Columns go by lower-case name."""

    collations: Mapping[str, str] = {}
    defaults: Mapping[str, str] = {}  # SQL that has no side effect, and may use the row's number
    generated: Mapping[str, str] = {}  # SQL over the other columns
    # Constraints go by their SQL.
    refuses: Mapping[str, Predicate] = {}  # each holds of a new row that breaks it
    unique: Mapping[str, tuple[str, ...]] = {}
    in_use: Mapping[str, Predicate] = {}  # each holds of a stored row that a foreign key refers to
    fixed: frozenset[str] = frozenset()  # the columns that must keep their type, as something is built on it
    is_view: bool = False
    keeps_wider_types: bool = False  # an undo can't give a column its old type again
    updates_in_place: bool = False  # a merge must, as deleting a row would set off a foreign key or a trigger
    cascades: bool = False  # deleting a row that is in use would change another table, and raise nothing


class TableShape(NamedTuple):
    """All that typing a batch takes from the warehouse."""

    columns: Mapping[str, str] = {}  # name and type; empty when there is no table
    definition: Definition = Definition()
    spellings: Mapping[str, str] = {}  # by column: how earlier batches wrote its values
    # The columns that get their type in `columns` only when the batch lands, each with the type that it has now.
    retyped: Mapping[str, str] = {}
    is_left_over: bool = False  # there is only the empty table that an undone batch created, which the next replaces


class PriorLoad(NamedTuple):
    """The landed batch that this one repeats, or whose `batch_id` it reuses."""

    batch_id: str
    batch_number: int
    first_landed: dt.datetime
    same_rows: bool
    is_done: bool  # the table has all that it landed, or a later snapshot has taken its place
    # Its rows that are accounted for in the quarantine: raw_values, malformed_line, reject_reason, status.
    rejects: Relation | None = None
    replays: Relation | None = None  # the batch_id of each replay that landed some of those


class TableState(NamedTuple):
    """The table and its history before the batch. Batches are numbered in the order in which they first landed."""

    shape: TableShape = TableShape()
    batch_id: str = ""  # under which this batch's rows would land
    batch_number: int = 1
    prior: PriorLoad | None = None
    volumes: tuple[tuple[dt.datetime, int], ...] = ()  # clock and size of earlier batches
    last_snapshot: int = 0  # for a replay: the number of the newest batch that replaced the whole table
    # Which batch each stored row first came in: batch_id, loaded_at or row_key, and batch_number.
    origins: Relation | None = None
    open_rejects: Relation | None = None  # reject_id, raw_values, row_key, row_version, row_group, batch_number
    removals: Relation | None = None  # as in a RowChange, of the batches that have landed
    rows: Relation | None = None  # in a backtest, the stored rows that came before the batch

    @property
    def repeat(self) -> PriorLoad | None:
        """The earlier load of this very batch."""
        return self.prior if self.prior and self.prior.same_rows else None
