"""An export of the quarantine, read back after its owner has edited it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import ROW, Batch, Field
from python_gate.contract import Column, Contract
from python_gate.errors import ContractError
from python_gate.inputs import export_layout, kinds, raw_values
from python_gate.inputs.export_layout import ABOUT, ID
from python_gate.inputs.staging import stage
from python_gate.sql import Relation

_FILE = "_dq_fixes"
_FRACTION = r"-?(0|[1-9][0-9]*)\.[0-9]+"


class Fixes:
    """The file's cells, in a temporary table, beside the open rows."""

    def __init__(self, con: DuckDBPyConnection, path: Path, open_rows: Relation) -> None:
        self._con = con
        self._open_rows = open_rows
        self._suffix = path.suffix.lower()
        self.columns = export_layout.columns_of(con, open_rows)
        self.headings = self._read(path)
        [(self.size, ids)] = con.execute(f"select count(*), count(distinct id) from {_FILE}").fetchall()
        if ids < self.size:
            raise ContractError(
                f"Each row of {path.name} needs its own {ID}, as exported. Remove added or copied rows."
            )

    def ids_not_open(self) -> list[str]:
        query = f"select id from {_FILE} anti join {self._open_rows} using (id)"
        return [reject_id for (reject_id,) in self._con.execute(query).fetchall()]

    def applied(self, names: Mapping[str, str]) -> str:
        """A query of the file's open rows with the owner's edits, and `is_changed`. `names` has each heading's column.

        An untouched cell gives the stored value, whatever the file did to it.
        """
        known = set(map(str.lower, self.columns))
        columns = self.columns | {name: [name] for name in names.values() if name.lower() not in known}
        about = "id, reason, place, batch_number, spellings, was_screened"
        if not names:
            return f"select {about}, raw_values, false as is_changed from {self._joined()} order by {ROW}"
        positions = {name.lower(): self.headings.index(heading) for heading, name in names.items()}
        stored = []
        fixed = []
        members = []
        changes = []
        texts = export_layout.picked(columns, "texts")
        for at, (name, cell) in enumerate(export_layout.picked(columns, "cells").items()):
            stored += [f"{cell} as old_{at}", f"{texts[name]} as shown_{at}"]
            position = positions.get(name.lower())
            edit = "null::varchar" if position is None else self._edit(position, f"old_{at}", f"shown_{at}")
            fixed.append(f"{edit} as new_{at}")
            members.append(f"{_key(name)} || {_as_json(f'coalesce(new_{at}, old_{at})')}")
            changes.append(_differs(f"new_{at}", f"old_{at}"))
        keys = export_layout.keys_of(columns)
        rows = f"select *, {raw_values.cells(keys)} as cells, {raw_values.texts(keys)} as texts from {self._joined()}"
        rows = f"select *, {', '.join(stored)} from ({rows})"
        rows = f"select *, {', '.join(fixed)} from ({rows})"
        edits = [f"new_{at}" for at in range(len(columns))]
        document = f"'{{' || concat_ws(',', {', '.join(members)}) || '}}'"
        is_filled = sql.any_of(f"{edit} <> 'null'" for edit in edits)
        return f"""
            select {about}, coalesce({sql.any_of(changes)}, false) as is_changed, case
                when coalesce({", ".join(edits)}) is null then raw_values
                when {is_filled} or not ({raw_values.IS_EMPTY}) then {document}
            end as raw_values
            from ({rows}) order by {ROW}
        """

    def _read(self, path: Path) -> list[str]:
        """Gives the file's headings."""
        headings = [*map(export_layout.heading, self.columns), *ABOUT]
        declared = tuple(Column(heading, "varchar", optional=heading != ID) for heading in headings)
        with closing(stage(path, Contract(path.name, columns=declared), self._con)) as staged:
            batch = staged.typed({}, {})
            _refuse_faults(path, batch)
            items = [ROW, f"{sql.name(ID)} as id"]
            for at, field in enumerate(batch.fields):
                if field.name not in ABOUT:
                    items += [f"{_text(field)} as text_{at}", f"{_is_fraction(field)} as is_fraction_{at}"]
            self._con.execute(f"create temp table {_FILE} as select {', '.join(items)} from {batch.relation}")
        return [field.name for field in batch.fields]

    def _joined(self) -> str:
        return f"{_FILE} join {self._open_rows} using (id)"

    def _edit(self, position: int, stored: str, shown: str) -> str:
        """SQL for the new cell, or null if the owner left it alone.

        A number was exported with a dot, so its edit has one too: as text, 1.240 might be read as 1240.
        A fraction that the file holds as a number stays one: it is in no batch's spelling.
        """
        given = f"text_{position}"
        exported = export_layout.written(shown, self._suffix)
        is_same_document = f"{raw_values.comparable(given)} = {raw_values.comparable(stored)}"
        return f"""case
            when malformed_line is null and coalesce({given}, '') = coalesce({exported}, '') then null
            when case when {raw_values.is_nested(stored)} then {is_same_document} end then null
            when coalesce({given}, '') = '' then 'null'
            when is_fraction_{position} and json_valid({given}) then {given}
            when {raw_values.is_number(stored)} and regexp_full_match({given}, '{_FRACTION}') then {given}
            else cast(to_json({export_layout.unguarded(given, self._suffix)}) as varchar)
        end"""


def _text(field: Field) -> str:
    return sql.name(field.name) if field.type == kinds.TEXT.sql else f"to_json({sql.name(field.raw)}) ->> '$'"


def _is_fraction(field: Field) -> str:
    return "false" if field.raw_type == kinds.TEXT.sql else f"json_type(to_json({sql.name(field.raw)})) = 'DOUBLE'"


def _key(name: str) -> str:
    return sql.literal(json.dumps(name) + ":")


def _as_json(cell: str) -> str:
    return f"case {cell} when 'nan' then 'NaN' when 'inf' then 'Infinity' when '-inf' then '-Infinity' else {cell} end"


def _differs(new: str, old: str) -> str:
    """1.50 for 1.5 is no change."""
    is_same_number = f"coalesce(try_cast({new} as double) = try_cast({old} as double), false)"
    return f"case when {new} is not null then {new} is distinct from {old} and not {is_same_number} end"


def _refuse_faults(path: Path, batch: Batch) -> None:
    blocking = [fault.found for fault in batch.faults if fault.blocks]
    if blocking and "`encoding`" in blocking[0]:  # that setting is for the table's own files
        raise ContractError(f"Can't replay {path}: it is not UTF-8 text. Save it as CSV UTF-8, or export to .xlsx.")
    if blocking or batch.malformed:
        cause = blocking[0].rstrip(".") if blocking else "it has malformed lines"
        raise ContractError(f"Can't replay {path}: {cause}. Start from a file that `dq quarantine export` wrote.")
