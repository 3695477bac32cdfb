"""The relations that tests run on: the batch as it arrived, the table as it is, and the table as it will be."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT, MALFORMED, ROW, Batch
from python_gate.contract import Contract
from python_gate.engine.session import Session
from python_gate.landing import REPLAY_PREFIX, Call, Standing


def without(relation: str, numbers: str | None) -> str:
    return f"(select * from {relation} where {ROW} not in (select {ROW} from {numbers}))" if numbers else relation


def only(relation: str, numbers: str) -> str:
    return f"(select * from {relation} where {ROW} in (select {ROW} from {numbers}))"


class Scene:
    def __init__(self, db: Session, contract: Contract, batch: Batch, standing: Standing, call: Call) -> None:
        self.db, self.contract, self.batch, self.standing, self.call = db, contract, batch, standing, call
        settings, earlier = contract.settings, standing.earlier
        self.repeat = earlier if earlier and earlier.same_rows else None
        self.batch_id = self.repeat.batch_id if self.repeat else call.batch_id or call.default_batch_id or call.run_id
        self.fields = {field.name.lower(): field for field in batch.fields}
        self.stored_types = {name.lower(): kind for name, kind in standing.columns.items()}
        self.key = settings.key if all(column.lower() in self.fields for column in settings.key) else ()
        self.key_is_stored = all(column.lower() in self.stored_types for column in self.key)
        self.mode = settings.load
        if call.command == "replay" and self.mode == "replace":
            self.mode = "merge"
        if self.mode == "merge" and not self.key:
            self.mode = "append"

        # Every column of the table as it will be, by its lower-case name.
        self.columns = {c.name.lower(): (c.name, c.data_type or db.text) for c in contract.columns}
        self.columns |= {name.lower(): (name, kind) for name, kind in standing.columns.items()}
        self.columns |= {lower: (field.name, field.type) for lower, field in self.fields.items()}
        self.stamp_types = {BATCH_ID: db.text, LOADED_AT: db.time}
        self.stamps = {BATCH_ID: sql.literal(self.batch_id), LOADED_AT: sql.literal(call.clock)}
        named = {word for test in contract.tests if test.rule for word in test.rule.words(test.where)}
        for name, kind in self.stamp_types.items():  # each column that a query carries makes it slower to plan
            self.columns.pop(name, None)
            self.columns |= {name: (name, kind)} if name in named else {}
        self.own_rows = None
        if self.repeat and self.mode == "append" and BATCH_ID in self.stored_types:
            self.own_rows = f"{BATCH_ID} is not distinct from {sql.literal(self.batch_id)}"
            if self.repeat.intact and self.repeat.replays:  # only to judge it: nothing is written
                self.own_rows = f"({self.own_rows} or coalesce({BATCH_ID} in ({self.repeat.replays}), false))"

        self.arrived = self._padded()
        well_formed = f"(select * from {self.arrived} where {MALFORMED} is null)" if batch.malformed else self.arrived
        self.held, self.held_count = self._held()
        self.superseded, self.superseded_count = self._superseded(without(well_formed, self.held))
        self.tested = without(without(well_formed, self.held), self.superseded)
        self.size = batch.rows - batch.malformed - self.held_count - self.superseded_count

    def _padded(self) -> str:
        """The batch with every column of the table. A merge keeps the stored values of those that it lacks."""
        given = dict(self.stamps)
        absent = {lower: column for lower, column in self.columns.items() if lower not in self.fields}
        if not absent:
            return str(self.batch.relation)
        kept = [lower for lower in absent if self.mode == "merge" and lower in self.stored_types and lower not in given]
        given |= {lower: f"s.{sql.name(lower)}" for lower in kept}
        added = [
            f"{given.get(lower, f'cast(null as {kind})')} as {sql.name(name)}" for lower, (name, kind) in absent.items()
        ]
        query = f"select b.*, {', '.join(added)} from {self.batch.relation} b"
        if not kept:
            return f"({query})"
        # An old fault may have stored a key twice; the batch's row must not double.
        joined = f"{query} left join {self.contract.relation} s on {self._same_key()}"
        numbered = f"select *, row_number() over (partition by {ROW} order by {ROW}) as _dq_copy from ({joined})"
        return self.db.keep(f"select * from ({numbered}) where _dq_copy = 1 order by {ROW}")[0]

    def _as_stored(self, column: str, prefix: str = "") -> str:
        """A batch's column in the stored column's type, so that the two compare."""
        stored, name = self.stored_types.get(column.lower()), prefix + sql.name(column)
        return name if stored in (None, self.columns[column.lower()][1]) else f"try_cast({name} as {stored})"

    def _same_key(self) -> str:
        if not self.key_is_stored:
            return "false"
        return " and ".join(f"s.{sql.name(column)} = {self._as_stored(column, 'b.')}" for column in self.key)

    def raw_values(self) -> str:
        return self.db.json({field.name: sql.name(field.raw) for field in self.batch.fields})

    def _held(self) -> tuple[str | None, int]:
        """When a batch lands again, the rows that its first landing left in the quarantine stay there."""
        if not self.repeat or self.repeat.intact or not self.repeat.set_aside:
            return None, 0
        query = f"select {ROW} from {self.arrived} where {self.raw_values()} in ({self.repeat.set_aside})"
        return self.db.keep(query + (f" and {MALFORMED} is null" if self.batch.malformed else ""))

    def _superseded(self, rows: str) -> tuple[str | None, int]:
        """Rows with a newer version in the batch or the table. In a replay, a row that was loaded later is newer."""
        newer_by = self.contract.settings.newer_by
        if self.mode == "merge" and newer_by and newer_by.lower() in self.fields:
            version, stored, mine = sql.name(newer_by), newer_by, self._as_stored(newer_by, "b.")
            counts = "true"
        elif self.mode == "merge" and self.call.arrivals:
            rows = f"(select * from {rows} join {self.call.arrivals} using ({ROW}))"
            version, stored, mine = "_dq_arrived_at", LOADED_AT, "b._dq_arrived_at"
            counts = f"s.{BATCH_ID} not like '{REPLAY_PREFIX}%'"
        else:
            return None, 0
        keyed = sql.all_of(f"{sql.name(column)} is not null" for column in self.key)
        behind = f"{version} < max({version}) over (partition by {sql.names(self.key)})"
        query = f"select {ROW} from (select {ROW}, {behind} as _dq_old from {rows} where {keyed}) where _dq_old"
        if stored.lower() in self.stored_types:
            newer = f"{self._same_key()} and s.{sql.name(stored)} > {mine} and {counts}"
            query += f" union select b.{ROW} from {rows} b join {self.contract.relation} s on {newer}"
        superseded, count = self.db.keep(query)
        return superseded if count else None, count

    def has_key_of(self, rows: str) -> str:
        """A predicate on the stored table: its key is that of one of these rows."""
        if not self.key_is_stored:
            return "false"
        keys = ", ".join(f"{self._as_stored(column)} as _dq_k{i}" for i, column in enumerate(self.key))
        equal = " and ".join(f"_dq_k{i} = {sql.name(column)}" for i, column in enumerate(self.key))
        return f"exists (select 1 from (select {keys} from {rows}) where {equal})"

    def leaving(self, rejected: str | None) -> str | None:
        """A predicate on the stored table: the rows that go when all but the rejected rows land."""
        if not self.stored_types or self.mode == "append":
            return self.own_rows
        landing = self.has_key_of(without(self.tested, rejected))
        # A row whose key can't be read may be any stored row that the batch seems to lack.
        if self.mode == "merge" or self._has_unreadable_keys:
            return landing
        kept = [
            self.has_key_of(only(self.arrived, numbers)) for numbers in (rejected, self.held) if numbers and self.key
        ]
        return f"({landing} or not {sql.any_of(kept)})" if kept else "true"

    @cached_property
    def _has_unreadable_keys(self) -> bool:
        misfits = [sql.name(misfit) for column in self.key if (misfit := self.fields[column.lower()].misfit)]
        query = f"select 1 from {self.arrived} where {sql.any_of(misfits)} limit 1"
        return bool(self.key and (self.batch.malformed or (misfits and self.db.rows(query))))

    def stored(self, leaving: str | None) -> str | None:
        """The table without the rows that leave, in the batch's columns and types. None if nothing can be left."""
        if not self.stored_types or leaving == "true":
            return None
        columns = []
        for lower, (name, kind) in self.columns.items():
            value = sql.name(name) if lower in self.stored_types else "null"
            columns.append(
                value if self.stored_types.get(lower) == kind else f"try_cast({value} as {kind}) as {sql.name(name)}"
            )
        return (
            f"(select {', '.join(columns)} from {self.contract.relation}{f' where not {leaving}' if leaving else ''})"
        )

    def will_be(self, rejected: str | None) -> str:
        names = sql.names(name for name, _ in self.columns.values())
        parts = [without(self.tested, rejected), self.stored(self.leaving(rejected))]
        return "(" + " union all ".join(f"select {names} from {part}" for part in parts if part) + ")"

    def replaces_by(self, key: Sequence[str]) -> bool:
        """Whether a stored row that shares this key with a landing row is always the one that it replaces."""
        parts = {part.strip('"`').lower() for part in key}
        return self.mode != "append" and all(column.lower() in parts for column in self.key)

    def is_in_table(self, landing: str) -> bool:
        """Whether this is a repeat whose rows are all there. Under a key, a replay may have overwritten some."""
        if not self.repeat or self.repeat.intact or self.mode == "append" or not self.key or not self.stored_types:
            return bool(self.repeat and self.repeat.intact)
        return not self.db.rows(
            f"select 1 from {landing} b anti join {self.contract.relation} s on {self._same_key()} limit 1"
        )

    def written(self) -> dict[str, str]:
        """The columns to write. One whose type nothing has shown yet waits for a batch that does."""
        declared = {column.name.lower() for column in self.contract.columns if column.data_type}
        arrived = {lower for lower, field in self.fields.items() if field.lands and self.batch.rows}
        chosen = {*arrived, *(declared - self.stored_types.keys())} - {BATCH_ID, LOADED_AT}
        ordered = [column for lower, column in self.columns.items() if lower in chosen]
        return dict(ordered) | self.stamp_types

    def updates_on(self) -> str | None:
        """Under a merge that lacks some of the table's columns: when the stored row `s` is the batch's row `b`."""
        lacking = self.stored_types.keys() - self.fields.keys() - self.stamps.keys()
        return self._same_key() if self.mode == "merge" and lacking else None

    def stamped(self, rows: str) -> str:
        added = "".join(f", {value} as {name}" for name, value in self.stamps.items() if name not in self.columns)
        return f"(select *{added} from {rows})"
