"""Under a merge, a record that lacks a key keeps the value of the version before it, in the batch or the table."""

from __future__ import annotations

from python_gate import sql
from python_gate.batch import ROW
from python_gate.engine import deletions, recency, removals
from python_gate.engine.loading import Loading
from python_gate.engine.marks import Rows
from python_gate.sql import Relation


def columns(load: Loading) -> list[str]:
    """Those in which some rows may keep a value, by lower-case name."""
    if not load.keeps_stored_values:
        return []
    lacked = [
        lower for lower in load.stored_types if lower in load.columns and lower not in (*load.fields, *load.stamps)
    ]
    return lacked + [lower for lower, field in load.fields.items() if field.absent]


def filled(load: Loading, relation: Relation, padding: dict[str, str], kept: list[str]) -> Relation:
    """The batch with all columns of the table. `padding` has the items of a select list for those that it lacks."""
    name = load.dialect.name
    items = {column.lower(): name("b", column) for column in load.db.columns(relation)} | padding
    has_versions = _has_versions(load, relation)
    if has_versions:
        relation = _with_earlier_values(load, relation, padding, kept)
    for at, lower in enumerate(kept):
        column = load.columns[lower]
        value = (
            f"cast({name('s', column.name)} as {column.type})"
            if lower in load.stored_types
            else load.absent_value(lower)
        )
        if lower in load.definition.defaults:
            value = f"case when {load.same_key()} then {value} else {load.absent_value(lower)} end"
        if has_versions:
            value = f"case when _dq_given{at} > 0 then _dq_earlier{at} else {value} end"
        if field := load.fields.get(lower):
            value = f"case when {field.absent} then {value} else {name('b', column.name)} end"
        items[lower] = f"{value} as {name(column.name)}"
    # An old fault may have stored a key twice, and the batch's row must not double.
    copy = f"row_number() over (partition by {ROW} order by {ROW}) as _dq_copy"
    joined = f"{relation} b left join {load.stored} s on {load.same_key()}" if load.stored_types else f"{relation} b"
    numbered = f"select {', '.join(items.values())}, {copy} from {joined}"
    return load.db.keep(f"select * from ({numbered}) where _dq_copy = 1 order by {ROW}").relation


def _has_versions(load: Loading, relation: Relation) -> bool:
    """Whether a key comes in several versions. A replay's older versions are superseded whole."""
    if not load.newer_by or load.job.is_replay:
        return False
    key = load.dialect.names(load.key)
    return bool(load.db.rows(f"select 1 from {relation} group by {key} having count(*) > 1 limit 1"))


def _with_earlier_values(load: Loading, relation: Relation, padding: dict[str, str], kept: list[str]) -> Relation:
    """For the nth kept column, `_dq_given` counts the versions so far that set it, and `_dq_earlier` is the last value.

    A deletion sets every column, to what a new row has.
    """
    name = load.dialect.name
    padded = sql.subquery(f"select {', '.join(['*', *padding.values()])} from {relation}")
    deleted = deletions.find(load, Rows(padded, load.batch.rows, name(load.contract.identifier)))
    is_deletion = f"{ROW} in (select {ROW} from {deleted.relation})" if deleted else sql.FALSE
    is_current = sql.all_of(f"{ROW} not in ({query})" for query in _outdated(load, relation))
    flagged = f"select *, {is_deletion} as _dq_deletes, {is_current} as _dq_counts from {relation}"
    key = load.dialect.names(load.key)
    order = f"order by {', '.join(recency.sort_keys(load, relation))}, {ROW}"
    counts = []
    values = []
    for at, lower in enumerate(kept):
        field = load.fields.get(lower)
        is_set = f"not {sql.any_of(filter(None, [field.absent, field.misfit]))}" if field else sql.FALSE
        setting = f"case when _dq_counts and (_dq_deletes or {is_set}) then 1 end"
        counts.append(f"count({setting}) over (partition by {key} {order}) as _dq_given{at}")
        value = load.absent_value(lower)
        if field:
            value = f"case when _dq_deletes then {value} else {name(field.name)} end"
        values.append(f"first_value({value}) over (partition by {key}, _dq_given{at} {order}) as _dq_earlier{at}")
    return sql.subquery(f"select *, {', '.join(values)} from (select *, {', '.join(counts)} from ({flagged}))")


def _outdated(load: Loading, relation: Relation) -> list[str]:
    """Queries of the numbers of the versions that are older than what the table has, or than a deletion."""
    queries = removals.outdated(load, relation)
    newer_by = str(load.newer_by)
    if load.table_has_key and newer_by.lower() in load.stored_types:
        is_newer = recency.is_newer(load, load.dialect.name("s", newer_by), load.as_stored(newer_by, "b"))
        queries.append(f"select {ROW} from {relation} b join {load.stored} s on {load.same_key()} and {is_newer}")
    return queries
