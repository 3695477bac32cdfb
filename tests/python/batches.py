"""Stages data as the gate does, and reads the batch back into plain values."""

import json
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal

import duckdb

from python_gate import sql
from python_gate.batch import MALFORMED, ROW, Batch
from python_gate.contract import Column, Contract, Settings
from python_gate.inputs import stage
from python_gate.inputs.replays import source_of, typed_again
from python_gate.store.quarantine import decoded

DATABASE = duckdb.connect()
DATABASE.execute("set global TimeZone = 'UTC'")
MISFIT = "<misfit>"


@dataclass
class Read:
    batch: Batch
    columns: dict  # each typed value as text, or MISFIT
    raw: list  # each row as the quarantine would keep it
    places: list
    malformed: list

    @property
    def types(self):
        return {field.name: field.type for field in self.batch.fields}

    @property
    def rows(self):
        return list(zip(*self.columns.values(), strict=True))

    def fault(self, test, blocks=True):
        (found,) = self.batch.faults
        assert (found.test, found.blocks) == (test, blocks)
        return found.found


def contract(columns=None, **settings):
    """`columns` maps a name to its data_type, or to a dict of the fields of `Column`."""
    specs = {name: spec if isinstance(spec, dict) else {"data_type": spec} for name, spec in (columns or {}).items()}
    declared = tuple(Column(name, location="sources.yml:7", **listed(spec)) for name, spec in specs.items())
    return Contract("s.t", columns=declared, settings=Settings(**listed(settings)))


def listed(settings):
    """As in YAML, one `format` or `sheet` needn't be in a list."""
    lists = {name: value for name, value in settings.items() if name in ("format", "sheet") and value}
    return settings | {name: (value,) if isinstance(value, str) else tuple(value) for name, value in lists.items()}


def read(data, columns=None, *, stored=None, remembered=None, replay=False, **settings):
    declared = contract(columns, **settings)
    with DATABASE.cursor() as con:
        if replay:
            return unpack(typed_again(as_rejected(data, con), declared, con, stored or {}, remembered or {}), con)
        with closing(stage(data, declared, con)) as staged:
            return unpack(staged.typed(stored or {}, remembered or {}), con)


def as_rejected(records, con):
    """The source that a replay makes of these raw values."""
    texts = [as_json(record) for record in records]
    rows = f"select unnest($1) as raw_values, generate_subscripts($1, 1)::bigint as {ROW}"
    con.execute(f"create temp table rejected as {rows}", [texts])
    return source_of(con, "rejected", list(records[0]))


def as_json(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def unpack(batch, con):
    if batch.relation is None:
        return Read(batch, {}, [], [], [])
    raw = ", ".join(f"{sql.literal(field.name)}, {sql.name(field.raw)}" for field in batch.fields)
    values = [batch.place, MALFORMED if batch.malformed else "null", f"json_object({raw})"]
    for field in batch.fields:
        values += [f"{sql.name(field.name)}::varchar", field.misfit or "false"]
    rows = con.execute(f"select {', '.join(values)} from {batch.relation} order by {ROW}").fetchall()
    found = con.sql(f"from {batch.relation}")
    types = dict(zip(found.columns, map(str, found.types), strict=True))
    assert len(rows) == batch.rows
    columns = {}
    for at, field in enumerate(batch.fields):
        pairs = [row[3 + 2 * at : 5 + 2 * at] for row in rows]
        assert types[field.name] == field.type
        assert all(misfit is False or (misfit and value is None) for value, misfit in pairs)
        columns[field.name] = [MISFIT if misfit else value for value, misfit in pairs]
    kept = [decoded(row[2]) for row in rows]
    return Read(batch, columns, kept, [row[0] for row in rows], [row[1] for row in rows if row[1] is not None])


def write(folder, name, content, encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def column_file(folder, values, separator=","):
    """A CSV file whose column `v` holds these texts."""
    cells = ('"' + value.replace('"', '""') + '"' if value else "" for value in values)
    return write(folder, "a.csv", f"n{separator}v\n" + "".join(f"1{separator}{cell}\n" for cell in cells))
