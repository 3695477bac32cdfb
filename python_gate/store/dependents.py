"""Which later batches would have landed differently, had a batch never come. Those must be undone before it."""

from __future__ import annotations

from collections.abc import Iterator

from python_gate import sql
from python_gate.batch import BATCH_ID
from python_gate.sql import Predicate, Relation
from python_gate.store.batches import Landed
from python_gate.store.undo import Undoing

_WHOLE_TABLE = ("replace", "partial replace")


def of(undoing: Undoing) -> dict[str, str]:
    """By run id, with the reason."""
    if not undoing.later:
        return {}
    found = dict(_by_history(undoing))
    if undoing.shape.columns:
        found |= _by_rows(undoing)
    return found


def _by_history(undoing: Undoing) -> Iterator[tuple[str, str]]:
    is_snapshot = any(run.mode in _WHOLE_TABLE and run.command == "load" for run in undoing.runs)
    unfitting = undoing.unfitting_columns
    for run in undoing.later:
        is_idle = run.command == "replay" and not run.loaded and run.displaced == 0
        if (is_snapshot and not is_idle) or (run.mode == "replace" and run.command == "load"):
            yield run.run_id, "builds on it, as one of the two replaced the whole table"
        if retyped := [column for column in unfitting if column in run.old_columns]:
            yield run.run_id, f"gave {undoing.contract.shown_name(retyped[0])} a type that the returning rows don't fit"
    is_replayed = f"status = 'replayed' and {undoing.db.dialect.is_one_of('run_id', undoing.run_ids)}"
    for run_id in _values(undoing, "closed_by", _of_table(undoing, "rejected_rows"), is_replayed):
        yield run_id, "is a replay of its rejected rows"


def _by_rows(undoing: Undoing) -> Iterator[tuple[str, str]]:
    db = undoing.db
    [(stored,)] = db.rows(f"select count(*) from {undoing.contract.relation} where {undoing.is_own}")
    if stored < max(run.loaded for run in undoing.runs):
        for run in undoing.later:
            if _may_have_displaced_own_rows(undoing, run):
                yield run.run_id, "overwrote or deleted some of its rows"
    if all(run.mode == "append" for run in undoing.runs):
        return
    settings = undoing.contract.settings
    identities = [columns for columns in (settings.key, settings.replace_by) if columns]
    stored_names = set(map(str.lower, undoing.shape.columns))
    if not identities or not stored_names.issuperset(map(str.lower, (*settings.key, *settings.replace_by))):
        yield undoing.later[-1].run_id, "may share keys with it, which today's contract can't tell"
        return
    for columns in identities:
        yield from _by_keys(undoing, columns)


def _may_have_displaced_own_rows(undoing: Undoing, run: Landed) -> bool:
    if rows := undoing.kept(run):
        return bool(undoing.db.rows(f"select 1 from {rows} kept where {undoing.is_own} limit 1"))
    return run.displaced != 0


def _by_keys(undoing: Undoing, columns: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """`columns` are those of the key, or of a group."""
    db = undoing.db
    dialect = db.dialect
    table = undoing.contract.relation
    stored_names = {name.lower(): name for name in undoing.shape.columns}
    values = {column: dialect.name(stored_names[column.lower()]) for column in columns}
    text = sql.key_text(dialect, values)
    removals = _of_table(undoing, "removals")
    own = [f"select {text} as row_key from {table} where {undoing.is_own}"]
    own.append(f"select row_key from {removals} removals where {dialect.is_one_of('run_id', undoing.run_ids)}")
    is_shared = []
    if returning := undoing.returning:
        own.append(f"select {text} from {returning} returning_rows")
        is_shared.append(sql.has_match(values.values(), returning, values.values()))
    is_closed_by_it = sql.all_of([dialect.is_one_of("closed_by", undoing.run_ids), "run_id <> closed_by"])
    reopening = sql.where(_of_table(undoing, "rejected_rows"), is_closed_by_it)
    if reopening_keys := db.keep(f"select row_key from {reopening} union select row_group from {reopening}").if_any:
        own.append(f"select row_key from {reopening_keys}")
        is_shared.append(Predicate(f"{text} in (select row_key from {reopening_keys})"))
    is_other = f"not {undoing.is_own}"
    batch_ids = {
        each for shared in is_shared for each in _values(undoing, BATCH_ID, sql.where(table, shared), is_other)
    }
    yield from ((run.run_id, "has rows with the same key") for run in undoing.later if run.batch_id in batch_ids)
    own_keys = f"(select row_key from {db.keep(' union all '.join(own)).relation})"
    for run_id in _values(undoing, "run_id", removals, f"row_key in {own_keys}"):
        yield run_id, "deleted or replaced rows with the same key"
    superseded = sql.where(_of_table(undoing, "rejected_rows"), "status = 'superseded'")
    for run_id in _values(undoing, "closed_by", superseded, f"row_key in {own_keys} or row_group in {own_keys}"):
        yield run_id, "has rows that were superseded by its own"


def _of_table(undoing: Undoing, name: str) -> Relation:
    return sql.where(undoing.history.table(name), f"table_name = {undoing.db.dialect.literal(undoing.contract.name)}")


def _values(undoing: Undoing, column: str, rows: Relation, condition: str) -> set[str]:
    return {value for (value,) in undoing.db.rows(f"select distinct {column} from {rows} found where {condition}")}
