"""The table, the quarantine and the history in Spark's catalog.

There is no transaction across tables, so each write adds only what an interrupted run left out, and `runs` comes last.
"""

from __future__ import annotations

import datetime as dt
import hashlib
from collections.abc import Sequence
from typing import Any

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT, Batch
from python_gate.contract import Contract
from python_gate.landing import Call, Earlier, Landing
from python_gate.project.macros import macros
from python_gate.spark.session import SparkSession
from python_gate.store import history, ledger, quarantine


class Store:
    def __init__(self, db: SparkSession, contract: Contract) -> None:
        self.db, self.contract, self.mine = db, contract, f"table_name = {sql.literal(contract.name)}"
        self.columns = db.columns(contract.relation)
        self.has_history = bool(db.columns("dq.format")) and history.accepts(
            db.rows("select max(version) from dq.format")[0][0]
        )

    def fingerprint(self, batch: Batch) -> str:
        fields = sorted((field for field in batch.fields if field.lands), key=lambda field: field.name.lower())
        values = {field.name.lower(): sql.name(field.name) for field in fields}
        values |= {f"{f.name} raw": f"case when {f.misfit} then {f.raw} end" for f in fields if f.misfit}
        # Spark's hash skips a null, so that (1, null) is (null, 1); in JSON each value has its name.
        row = self.db.json(values, nulls=False)
        [(total,)] = self.db.rows(f"select sum(cast(xxhash64({row}) as decimal(38, 0))) from {batch.relation}")
        return hashlib.sha256(f"{total} {batch.rows}".encode()).hexdigest()[:32]

    def _loads(self, columns: str, where: str) -> list[tuple[Any, ...]]:
        query = f"select {columns} from dq.runs where {self.mine} and {ledger.LANDED} and {where}"
        return self.db.rows(f"{query} order by recorded_at") if self.has_history else []

    def volumes(self, since: dt.datetime, until: dt.datetime) -> tuple[tuple[dt.datetime, int], ...]:
        loads = self._loads(
            "unix_micros(run_at), arrived", f"run_at >= {sql.literal(since)} and run_at < {sql.literal(until)}"
        )
        return tuple(sorted((ledger.time(at), count) for at, count in loads))

    def _own(self, batch_id: str) -> str:
        return f"{self.contract.relation} where {BATCH_ID} = {sql.literal(batch_id)}"

    def earlier(self, batch: Batch, call: Call, fingerprint: str) -> Earlier | None:
        """A recorded load of this batch, or one that died after writing some of its rows."""
        batch_id = call.batch_id or fingerprint
        alike = f"batch_id = {sql.literal(batch_id)}" + ("" if call.batch_id else f" or fingerprint = '{fingerprint}'")
        loads = self._loads("batch_id, fingerprint, unix_micros(run_at), loaded", f"({alike})") if batch.rows else []
        batch_id, theirs, at, loaded = loads[-1] if loads else (batch_id, None, 0, None)
        left = self.db.rows(f"select count(*) from {self._own(batch_id)}")[0][0] if BATCH_ID in self.columns else 0
        if loaded is not None:
            return Earlier(batch_id, ledger.time(at), theirs == fingerprint, left >= loaded)
        if not left:
            return None
        names = sql.names(field.name for field in batch.fields if field.name.lower() in map(str.lower, self.columns))
        strangers = f"select {names} from {self._own(batch_id)} except all select {names} from {batch.relation}"
        return Earlier(batch_id, call.clock, not self.db.rows(f"select 1 from ({strangers}) limit 1"), intact=False)

    def land(self, landing: Landing, again: bool) -> None:
        """`again` says that the table may have some of the rows."""
        table, known = self.contract.relation, {name.lower() for name in self.columns}
        new = ", ".join(
            f"{sql.name(name)} {kind}" for name, kind in landing.columns.items() if name.lower() not in known
        )
        if not known:
            self.db.rows(f"create schema if not exists {sql.name(self.contract.schema)}")
            self.db.rows(f"create table {table} ({new})")
        elif new:
            self.db.rows(f"alter table {table} add columns ({new})")
        types = {name.lower(): kind for name, kind in self.db.columns(table).items()}
        columns = [name for name in landing.columns if name != LOADED_AT]
        typed = ", ".join(f"cast({sql.name(name)} as {types[name.lower()]}) as {sql.name(name)}" for name in columns)
        rows, names = f"select {typed} from {landing.rows}", sql.names(columns)
        if again and BATCH_ID in known:
            missing, _ = self.db.keep(
                f"{rows} except all select {names} from {self._own(str(landing.result.batch_id))}"
            )
            rows = f"select * from {missing}"
        clock = sql.literal(landing.result.as_of)
        self.db.rows(f"insert into {table} ({names}, {LOADED_AT}) select *, {clock} from ({rows})")

    def set_aside(self, landing: Landing) -> None:
        result = landing.result
        run, batch_id = sql.literal(result.run_id), sql.literal(result.batch_id)
        missing, _ = self.db.keep(f"""
            select *
            from (select *, row_number() over (partition by raw_values order by number) copy from ({landing.rejected}))
            left join (
                select raw_values, count(*) copies from dq.rejected_rows
                where {self.mine} and batch_id = {batch_id} group by 1
            ) using (raw_values)
            where copy > coalesce(copies, 0)
        """)
        given, clock = "place, raw_values, reject_reason, owner, status", sql.literal(result.as_of)
        self.db.rows(f"""
            insert into dq.rejected_rows (reject_id, run_id, table_name, batch_id, rejected_at, {given})
            select concat({run}, '-', number), {run}, {sql.literal(result.table)}, {batch_id}, {clock}, {given}
            from {missing}
        """)

    def ensure_history(self) -> None:
        for statement in () if self.has_history else macros("spark").history_ddl("dq"):
            self.db.rows(statement)

    def record(self, landing: Landing, **details: Any) -> None:
        runs, checks = history.rows_of([landing.result], **landing.band_columns, **details)
        for table, rows in (("dq.check_results", checks), ("dq.runs", runs)):
            values = ", ".join(f"({', '.join(map(sql.literal, row.values()))})" for row in rows)
            self.db.rows(f"insert into {table} ({sql.names(rows[0])}) values {values}")

    def open_rows(self) -> Sequence[quarantine.Rejected]:
        columns = "reject_id, reject_reason, place, unix_micros(rejected_at), batch_id, raw_values"
        query = f"select {columns} from dq.rejected_rows where {self.mine} and status = 'open' order by 4, 1"
        return [
            quarantine.Rejected(number, reason, place, ledger.time(at), batch_id, None, None, quarantine.decoded(raw))
            for number, reason, place, at, batch_id, raw in (self.db.rows(query) if self.has_history else ())
        ]
