"""Several versions of one key. The newest that passes its tests lands, and only a version that lands supersedes.

`newer_by` says which version is newer. Without it, or in a tie, the one that came in the later batch is.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from python_gate import sql
from python_gate.batch import BATCH_ID, BATCH_NUMBER, LOADED_AT, ROW, either, only, without
from python_gate.database import Kept
from python_gate.engine import recency, removals
from python_gate.engine.arrival import Arrival
from python_gate.engine.cascade import after_rejections, searches_on
from python_gate.engine.loading import Loading
from python_gate.engine.marks import Marks, Rows
from python_gate.engine.plan import PlannedTest
from python_gate.engine.row_tests import Marked, mark
from python_gate.engine.searches import Failing, Listed, Repeated, Search
from python_gate.sql import Predicate, Relation


class Versions(NamedTuple):
    """Which rows of a batch are tested. Each relation has row numbers."""

    outdated: Kept | None = None  # the table has a newer version, or the batch the very same row
    waiting: Kept | None = None  # the batch has a newer version, which has not been rejected
    ranks: Relation | None = None  # for keys with several versions: ROW, _dq_key, and _dq_rank from 1 for the newest
    passed_over: Relation | None = None  # rejected, so that an older version is tested in their place
    blamed: Mapping[PlannedTest, Relation] = {}  # which tests rejected those

    @property
    def superseded(self) -> Relation | None:
        return either(*(kept.if_any for kept in (self.outdated, self.waiting) if kept))

    @property
    def superseded_count(self) -> int:
        return sum(kept.size for kept in (self.outdated, self.waiting) if kept)

    def tested(self, rows: Rows) -> Rows:
        return rows.part(without(rows.relation, self.superseded), rows.size - self.superseded_count)

    def adjust(self, test: PlannedTest, searches: list[Search]) -> list[Search]:
        """A version that was passed over keeps its blame, and is no longer compared with the other rows."""
        if not self.passed_over:
            return searches
        is_current = f"{ROW} not in (select {ROW} from {self.passed_over})"
        adjusted: list[Search] = [Listed(self.blamed[test])] if test in self.blamed else []
        for search in searches:
            if isinstance(search, Repeated) or (isinstance(search, Failing) and search.has_window):
                search = search._replace(applies=sql.all_of([search.applies, is_current]))
            adjusted.append(search)
        return adjusted


def newest(arrival: Arrival) -> Versions:
    """The first try: of each key, the newest version."""
    load = arrival.load
    if load.mode != "merge":
        return Versions(_outdated(load, arrival.rows.relation, None))
    may_repeat = _may_repeat(load, arrival.rows)
    outdated = _outdated(load, arrival.rows.relation, may_repeat)
    order = recency.sort_keys(load, arrival.rows.relation) if load.newer_by and may_repeat else []
    if load.job.is_replay:
        order.append(BATCH_NUMBER)
    if not order or not may_repeat:
        return Versions(outdated)
    rows = without(arrival.rows.relation, outdated.if_any if outdated else None)
    of_key = f"partition by {load.dialect.names(load.key)}"
    # A version that can't be read is tested first. It fails, and so makes way.
    newest_first = ", ".join(f"{column} desc nulls first" for column in order)
    ranks = load.db.keep(f"""
        select {ROW}, _dq_key, _dq_rank
        from (
            select {ROW}, min({ROW}) over ({of_key}) as _dq_key, count(*) over ({of_key}) as _dq_versions,
                rank() over ({of_key} order by {newest_first}) as _dq_rank
            from {rows} where {may_repeat}
        )
        where _dq_versions > 1
    """)
    if not ranks.size:
        return Versions(outdated)
    return Versions(outdated, load.db.keep(f"select * from {ranks.relation} where _dq_rank > 1"), ranks.relation)


def next_try(arrival: Arrival, versions: Versions, marked: Marked) -> Versions | None:
    """For each key whose tested versions were all rejected, the next older one. None if there is no such key."""
    if not versions.ranks or not versions.waiting or not versions.waiting.size or not marked.rejected:
        return None
    db = marked.db
    waiting = versions.waiting.relation
    landing = without(versions.ranks, waiting, marked.rejected)
    older = db.keep(f"select * from {waiting} where _dq_key not in (select _dq_key from {landing})")
    if not older.size:
        return None
    # Versions that are plainly bad are passed over at once, or a key with many would take as many tries.
    trial = _plainly_bad(arrival, marked, older)
    bad = trial.numbers(marked.quarantining)
    first_good = f"select _dq_key, min(_dq_rank) as _dq_good from {without(older.relation, bad)} group by 1"
    joining = db.keep(f"""
        select {ROW} from {older.relation} left join ({first_good}) using (_dq_key)
        where _dq_rank <= coalesce(_dq_good, _dq_rank)
    """).relation
    of_these_keys = sql.where(versions.ranks, f"_dq_key in (select _dq_key from {older.relation})")
    passed_over = either(versions.passed_over, without(of_these_keys, waiting), only(joining, bad) if bad else None)
    passed_over = db.keep(f"select distinct {ROW} from {passed_over}").relation
    blamed = {}
    for test in marked.quarantining:
        rows = either(marked.marks.numbers([test]), trial.numbers([test]))
        if rows and (own := db.keep(f"select {ROW} from {only(passed_over, rows)}").if_any):
            blamed[test] = own
    still_waiting = db.keep(f"select * from {without(waiting, joining)}")
    return versions._replace(waiting=still_waiting, passed_over=passed_over, blamed=blamed)


def is_all_stored(load: Loading, rows: Relation) -> bool:
    """Whether the table has each of these rows' keys from this very batch, or from a later one."""
    if load.groups and not load.key and BATCH_ID in load.stored_types:
        own = sql.where(load.stored, f"{BATCH_ID} = {load.stamps[BATCH_ID]}")
        return load.db.rows(f"select (select count(*) from {own}) >= (select count(*) from {rows})") == [(True,)]
    if load.mode == "append" or not load.table_has_key:
        return False
    as_new = f"{load.same_key()} and s.{BATCH_NUMBER} >= {load.state.batch_number}"
    is_stored = f"exists (select 1 from {_stored_versions(load, rows)} s where {as_new})"
    return not load.db.rows(f"select 1 from {rows} b where not {is_stored} limit 1")


def _version_columns(load: Loading) -> list[str]:
    """What tells versions apart within the batch."""
    columns = [load.dialect.name(load.newer_by)] if load.newer_by else []
    if load.job.is_replay and load.mode == "merge":
        columns.append(BATCH_NUMBER)
    return columns


def _outdated(load: Loading, rows: Relation, may_repeat: Predicate | None) -> Kept | None:
    queries = [_copies(load, sql.where(rows, may_repeat))] if may_repeat else []
    queries += removals.outdated(load, rows)
    if load.job.is_replay and load.state.last_snapshot:
        queries.append(f"select {ROW} from {rows} where {BATCH_NUMBER} < {load.state.last_snapshot}")
    if load.mode == "merge" and load.table_has_key and (is_newer := _stored_is_newer(load)):
        stored = _stored_versions(load, rows) if load.may_be_old else load.stored
        queries.append(f"select {ROW} from {rows} b join {stored} s on {load.same_key()} and {is_newer}")
    return load.db.keep(f"select distinct {ROW} from {sql.union(queries)}") if queries else None


def _may_repeat(load: Loading, rows: Rows) -> Predicate | None:
    """Holds of each row that shares its key, and perhaps of others. None if no key repeats."""
    key = [load.dialect.name(column) for column in load.key]
    suspects = load.db.suspects(rows.relation, rows.size, key)
    if suspects is None:
        return None
    found = sql.all_of([suspects, *(f"{column} is not null" for column in key)])
    repeated = f"select 1 from {rows.relation} where {found} group by {', '.join(key)} having count(*) > 1 limit 1"
    return found if load.db.rows(repeated) else None


def _copies(load: Loading, rows: Relation) -> str:
    """Of wholly equal rows, as where an API's pages overlap, all but the first."""
    alike = [f"md5({load.batch.raw_values(load.dialect)})"]  # the values themselves may have a collation
    if load.job.is_replay:
        alike.append(BATCH_NUMBER)
    nth = f"row_number() over (partition by {', '.join(alike)} order by {ROW})"
    return f"select {ROW} from (select {ROW}, {nth} as _dq_nth from {rows}) where _dq_nth > 1"


def _stored_is_newer(load: Loading) -> Predicate | None:
    """Holds where the stored row `s` is a newer version than the batch's row `b`. None if it never can."""
    came_later = Predicate(f"s.{BATCH_NUMBER} > {load.batch_number('b')}") if load.may_be_old else None
    if not load.newer_by or load.newer_by.lower() not in load.stored_types:
        return came_later
    theirs = load.dialect.name("s", load.newer_by)
    mine = load.as_stored(load.newer_by, "b")
    is_newer = recency.is_newer(load, theirs, mine)
    if not came_later:
        return is_newer
    return sql.any_of([is_newer, f"{theirs} = {mine} and {came_later}"])


def _stored_versions(load: Loading, rows: Relation) -> Relation:
    """The stored rows that have these rows' keys, each with the number of its batch, or 0 if it came in none."""
    stored = sql.where(load.stored, load.has_key_of(rows))
    origins = load.state.origins
    if not origins or not {BATCH_ID, LOADED_AT} <= load.stored_types.keys():
        return sql.subquery(f"select *, 0 as {BATCH_NUMBER} from {stored}")

    def newest_by(columns: str) -> Relation:
        return sql.subquery(f"select {columns}, max(batch_number) as number from {origins} group by {columns}")

    # Two loads may share a batch_id, and one replay may land the rows of many batches.
    return sql.subquery(f"""
        select s.*, coalesce(by_time.number, by_key.number, by_id.number, 0) as {BATCH_NUMBER}
        from {stored} s
        left join {newest_by("batch_id, loaded_at")} by_time
            on by_time.batch_id = s.{BATCH_ID} and by_time.loaded_at = s.{LOADED_AT}
        left join {newest_by("batch_id, row_key")} by_key
            on by_key.batch_id = s.{BATCH_ID} and by_key.row_key = {load.key_text("s")}
        left join {newest_by("batch_id")} by_id on by_id.batch_id = s.{BATCH_ID}
    """)


def _plainly_bad(arrival: Arrival, marked: Marked, older: Kept) -> Marks:
    """Mark older versions by the tests that have failed, as far as those don't compare a row with other versions."""
    load = arrival.load
    after = after_rejections(arrival, marked)
    one_version = (*map(load.dialect.name, load.key), *_version_columns(load))
    searches: dict[PlannedTest, list[Search]] = {}
    for test in marked.quarantining:
        searches[test] = []
        for search in searches_on(test, after):
            if isinstance(search, Repeated):
                searches[test].append(search._replace(key=(*search.key, *one_version)))
            elif not (isinstance(search, Failing) and search.has_window):
                searches[test].append(search)
    return mark(load.db.as_dbt, arrival.rows.part(only(arrival.rows.relation, older.relation), older.size), searches)
