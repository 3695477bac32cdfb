"""A verdict on one job, and all that the store needs to carry it out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from python_gate.batch import Batch
from python_gate.contract import Contract
from python_gate.job import TableState
from python_gate.result import Result
from python_gate.sql import Predicate, Relation

# A snapshot in which some key can't be read is partial: it deletes no stored row that it lacks.
LandedAs = Literal["append", "merge", "replace", "partial replace", "replace groups"]


class RowChange(NamedTuple):
    """What happens to the table if the batch lands."""

    columns: Mapping[str, str]  # name and type of what is written
    rows: Relation  # has those columns
    mode: LandedAs
    displaces: Predicate | None = None  # holds of the stored rows of other batches that are deleted or overwritten
    deletes: Predicate | None = None  # holds of the stored rows that go
    # Instead of deleting: when a stored row `s` takes the values of a row `b`, and keeps its other columns.
    updates_on: Predicate | None = None
    # The keys that it deletes, or the groups that it replaces: row_key, row_version, batch_number.
    removals: Relation | None = None


class DbtsView(NamedTuple):
    """The table just as dbt would see it, for the tests that need dbt."""

    after: Relation
    before: Relation | None  # None if it has no rows whose faults could be old


class RejectChange(NamedTuple):
    """What happens to the quarantine if the batch lands."""

    # New rejects: number, place, raw_values, malformed_line, reject_reason, owner, status, row_key, row_version,
    # row_group.
    added: Relation | None = None
    closed: Relation | None = None  # reject_id, status, row_key
    still_open: Relation | None = None  # replayed rows that failed again: reject_id, reject_reason
    repeated: Relation | None = None  # open rejects that the batch brings again: reject_id


class Change(NamedTuple):
    contract: Contract
    batch: Batch
    state: TableState
    result: Result
    table: RowChange | None = None  # None if the batch could not be read
    rejects: RejectChange = RejectChange()
    table_after: Relation | None = None  # as the tests of other tables see it
    accepted: Relation | None = None  # for a screen: the good rows, deletions among them
    handed_back: Relation | None = None  # for a screen: stored rows that a loader which replaces must write again
    dbts_view: DbtsView | None = None
    band: tuple[int | None, int | None] = (None, None)  # the least and the most rows that the batch was held to
