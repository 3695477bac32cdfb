"""Whether a batch has landed before, and what is left of it."""

from __future__ import annotations

import datetime as dt
import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT, Batch, Fingerprint, Spelling
from python_gate.job import Call, Job, PriorLoad, TableState
from python_gate.sql import Predicate, Relation
from python_gate.store import landed_files, loads
from python_gate.store.history import History, time

_BY_VALUE = 3  # comparing rows is slow, and a repeat is of a recent batch


class _LandedRun(NamedTuple):
    """A run in which a batch landed."""

    batch_id: str
    number: int
    clock: dt.datetime
    arrived: int
    loaded: int
    quarantined: int
    fingerprint: Fingerprint
    file_digests: list[str]  # sorted


def looks_alike(history: History, job: Job, batch: Batch) -> Predicate:
    """Holds of the loads that this batch could be a repeat of. An empty batch repeats one only by its name."""
    if job.batch_id:
        return Predicate(f"batch_id = {history.db.dialect.literal(job.batch_id)}")
    alike = [f"arrived = {batch.rows}", *map(landed_files.has_one_as_large, batch.files[:1])]
    return sql.any_of(alike) if batch.rows else sql.FALSE


def with_prior_load(
    history: History, call: Call, job: Job, batch: Batch, state: TableState, has_lookalikes: bool
) -> TableState:
    """A repeat takes the id and the number of the batch that it repeats."""
    search = _Search(history, job, batch, state, call.screens)
    prior = search.recorded() if has_lookalikes else None
    if prior is None and not history.db.has_transactions and (call.writes or state.shape.columns):
        # Named by its rows, a batch that died before it was recorded is found again by its retry.
        state = state._replace(batch_id=job.batch_id or search.fingerprint.digest)
        prior = search.interrupted(state.batch_id)
    if prior is None or not prior.same_rows:
        return state._replace(prior=prior)
    return state._replace(prior=prior, batch_id=prior.batch_id, batch_number=prior.batch_number)


@dataclass(frozen=True)
class _Search:
    history: History
    job: Job
    batch: Batch
    state: TableState
    screens: bool

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return self.batch.fingerprint or self.history.db.fingerprint(self.batch)

    @cached_property
    def _format_1_fingerprint(self) -> Fingerprint:
        return self.history.db.format_1_fingerprint(self.batch)

    @property
    def _appends(self) -> bool:
        return self.job.contract.settings.load == "append"

    def recorded(self) -> PriorLoad | None:
        candidates = self._candidates()
        for position, load in enumerate(candidates):
            if self._is_same(load, may_compare_rows=position < _BY_VALUE):
                first_landed = min(other.clock for other in candidates if other.batch_id == load.batch_id)
                found = PriorLoad(load.batch_id, load.number, first_landed, True, self._is_done(load))
                return self._with_rejects(found, load) if load.quarantined else found
        if not self.job.batch_id:
            candidates = [load for load in candidates if self._appends and self._is_of_same_files(load)]
        if candidates and self.batch.rows:
            load = candidates[0]
            return PriorLoad(load.batch_id, load.number, load.clock, same_rows=False, is_done=False)
        return None

    def interrupted(self, batch_id: str) -> PriorLoad | None:
        """A load that died after it wrote some of its rows."""
        if not self._stored_count(batch_id):
            return None
        now = dt.datetime.now(dt.timezone.utc)
        return PriorLoad(batch_id, self.state.batch_number, now, self._has_all_rows_of(batch_id), is_done=False)

    def _candidates(self) -> list[_LandedRun]:
        """The loads that this batch may repeat, newest first."""
        if self.job.batch_id or self._appends or self.screens:
            return self._loads(looks_alike(self.history, self.job, self.batch))
        return self._loads(sql.TRUE, limit=1)  # A, B, A must end as A

    def _loads(self, condition: str, limit: int | None = None) -> list[_LandedRun]:
        db = self.history.db
        query = f"""
            select batch_id, number, {db.dialect.microseconds("run_at")}, arrived, loaded, quarantined,
                fingerprint, text_digests, files
            from {loads.loads(self.history, self.job.contract.name)} loads
            where {condition} order by recorded_at desc
        """
        found = []
        for row in db.rows(f"{query} limit {limit}" if limit else query):
            batch_id, number, clock, arrived, loaded, quarantined, fingerprint, texts, files = row
            method, _, digest = (fingerprint or "").rpartition("-")
            spellings = {name: each and Spelling(*each) for name, each in json.loads(texts or "{}").items()}
            fingerprint = Fingerprint(method, digest, spellings)
            digests = sorted(landed_files.digests(files))
            found.append(_LandedRun(batch_id, number, time(clock), arrived, loaded, quarantined, fingerprint, digests))
        return found

    def _is_same(self, load: _LandedRun, may_compare_rows: bool) -> bool:
        if load.arrived != self.batch.rows:
            return False
        if not self.batch.rows:
            return True
        theirs = load.fingerprint
        if theirs.method == self.fingerprint.method:
            return theirs.matches(self.fingerprint) and not self._changes_nulls(theirs)
        # Its fingerprint is of format 1, or was made by a DuckDB with another hash.
        if theirs.matches(self._format_1_fingerprint):
            return True
        return may_compare_rows and self._is_same_by_value(load)

    def _is_of_same_files(self, load: _LandedRun) -> bool:
        """Under another `skip_lines` or `sheet`, the same files give other rows, and some of those are in the table."""
        files = self.batch.files
        if not files or len(files) != len(load.file_digests):
            return False
        is_same = load.file_digests == sorted(file.digest() for file in files)
        return is_same and bool(self._stored_count(load.batch_id))

    def _changes_nulls(self, theirs: Fingerprint) -> bool:
        """Where landing again doubles nothing, it counts how a null is written, and whether its column came at all."""
        if self._appends or self.job.batch_id:
            return False
        erases_more = not self.fingerprint.texts.keys() <= theirs.texts.keys()
        is_merge = self.job.contract.settings.load == "merge"
        return (is_merge and erases_more) or not theirs.spells_nulls_like(self.fingerprint)

    def _is_same_by_value(self, load: _LandedRun) -> bool:
        """Whether the batch has every row that the load left in the table and in the quarantine."""
        stored = self._stored_count(load.batch_id)
        if not stored or (stored != load.loaded and not self._appends) or not self._has_all_rows_of(load.batch_id):
            return False
        if not load.quarantined:
            return True
        db = self.history.db
        identity = db.dialect.row_identity("raw_values", [field.name for field in self.batch.fields])
        arrived = f"select {self.batch.raw_values(db.dialect)} as raw_values from {self.batch.relation}"
        is_in_batch = f"raw_values is null or {identity} in (select {identity} from ({arrived}) arrived)"
        [(found,)] = db.rows(f"select count(*) from {self._rejects_of(load)} rejects where {is_in_batch}")
        return bool(found >= load.quarantined)

    def _has_all_rows_of(self, batch_id: str) -> bool:
        db = self.history.db
        types = {name.lower(): kind for name, kind in self.state.shape.columns.items()}
        fields = [field for field in self.batch.fields if field.lands]
        if not fields or any(field.name.lower() not in types for field in fields):
            return False
        mine = ", ".join(
            db.dialect.try_cast(db.dialect.name(field.name), types[field.name.lower()]) for field in fields
        )
        theirs = f"select {db.dialect.names(field.name for field in fields)} from {self._stored_rows(batch_id)} stored"
        return not db.rows(f"select 1 from ({theirs} except all select {mine} from {self.batch.relation}) rest limit 1")

    def _is_done(self, load: _LandedRun) -> bool:
        if self.screens:  # nobody knows whether the caller's load succeeded
            return False
        # Only under `append` does a batch_id name one batch.
        if self._stored_count(load.batch_id, None if self._appends else load.clock) >= load.loaded:
            return True
        is_snapshot = f"{loads.mode(self.job.contract)} in ('replace', 'partial replace')"
        later = self._loads(f"number > {load.number} and {is_snapshot}", limit=1)
        return any(not snapshot.loaded or self._stored_count(snapshot.batch_id) for snapshot in later)

    def _with_rejects(self, found: PriorLoad, load: _LandedRun) -> PriorLoad:
        """A superseded row is judged again. So is a replayed one, once all that its replay landed is deleted."""
        rejects = f"{self._rejects_of(load)} rejects"
        is_accounted_for = ["status in ('open', 'discarded')"]
        if self.screens:
            is_accounted_for.append("status = 'replayed'")
        elif BATCH_ID in self.state.shape.columns:
            stored_ids = f"select distinct {BATCH_ID} from {self.job.contract.relation}"
            is_accounted_for.append(f"status = 'replayed' and closed_by in ({stored_ids})")
        replays = sql.subquery(f"select closed_by as batch_id from {rejects} where status = 'replayed'")
        return found._replace(rejects=sql.where(rejects, sql.any_of(is_accounted_for)), replays=replays)

    def _rejects_of(self, load: _LandedRun) -> Relation:
        """Only under `append` does a batch_id name one batch."""
        of_id = f"batch_id = {self.history.db.dialect.literal(load.batch_id)}"
        of_batch = of_id if self._appends else f"batch_number = {load.number}"
        return sql.where(f"{loads.rejects(self.history, self.job.contract.name)} rejects", of_batch)

    def _stored_rows(self, batch_id: str) -> Relation:
        return sql.where(self.job.contract.relation, f"{BATCH_ID} = {self.history.db.dialect.literal(batch_id)}")

    def _stored_count(self, batch_id: str, loaded_at: dt.datetime | None = None) -> int:
        if not {BATCH_ID, LOADED_AT} <= self.state.shape.columns.keys():
            return 0
        db = self.history.db
        at_that_time = f"{LOADED_AT} = {db.dialect.literal(loaded_at)}" if loaded_at else sql.TRUE
        return int(db.rows(f"select count(*) from {self._stored_rows(batch_id)} stored where {at_that_time}")[0][0])
