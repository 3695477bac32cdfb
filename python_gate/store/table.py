"""Write a batch's good rows. The caller holds the transaction."""

from __future__ import annotations

from python_gate.batch import LOADED_AT
from python_gate.change import Change, RowChange
from python_gate.contract import Contract
from python_gate.database import Db
from python_gate.errors import SqlError
from python_gate.store import displaced
from python_gate.store.displaced import Displaced
from python_gate.store.history import History


def write(history: History, change: Change) -> Displaced:
    db = history.db
    contract = change.contract
    rows = change.table
    assert rows, "a batch that could not be read is blocked"
    _make_room(db, change, rows)
    if not db.has_transactions:
        _insert_missing(db, change, rows)
        return Displaced()
    if contract.settings.undo_days and rows.displaces and rows.displaces == rows.deletes:
        found_once = db.pinned(contract.relation, rows.displaces)
        rows = rows._replace(displaces=found_once, deletes=found_once)
    kept = displaced.keep(history, change, rows)
    deleted = db.rows(f"delete from {contract.relation} where {rows.deletes}")[0][0] if rows.deletes else 0
    if rows.updates_on:
        [(written,)] = db.rows(_merge(db, contract, rows))
    else:
        names = db.dialect.names(rows.columns)
        [(written,)] = db.rows(f"insert into {contract.relation} ({names}) select {names} from {rows.rows}")
        kept = kept._replace(size=deleted if rows.displaces else 0)
    if written < change.result.loaded:
        raise SqlError("a trigger or a rule of the table dropped some of the rows", "dropped", "constraint")
    if not change.state.shape.columns:
        _index_new_table(db, change, rows)
    return kept


def old_columns(change: Change) -> dict[str, str | None] | None:
    """The type that each column had which the batch changes, or None for one that it adds. None for a new table."""
    shape = change.state.shape
    if not shape.columns:
        return None
    stored = {name.lower() for name in shape.columns}
    written = change.table.columns if change.table else {}
    return {**dict.fromkeys(name for name in written if name.lower() not in stored), **shape.retyped}


def note_removals(history: History, change: Change) -> None:
    if change.table and change.table.removals:
        run = ", ".join(map(history.db.dialect.literal, (change.result.run_id, change.contract.name)))
        columns = "batch_number, row_key, row_version"
        history.db.rows(f"""
            insert into {history.table("removals")} (run_id, table_name, {columns})
            select {run}, {columns} from {change.table.removals}
        """)


def _make_room(db: Db, change: Change, rows: RowChange) -> None:
    """Create the table, or give it the batch's types and columns."""
    contract = change.contract
    shape = change.state.shape
    stored = {name.lower() for name in shape.columns}
    new = {name: kind for name, kind in rows.columns.items() if name.lower() not in stored}
    if shape.is_left_over:
        db.rows(f"drop table {contract.relation}")
    if not stored:
        db.create_schema(db.dialect.name(*filter(None, [contract.database, contract.schema])))
        columns = ", ".join(f"{db.dialect.name(name)} {kind}" for name, kind in new.items())
        db.rows(f"create table {contract.relation} ({columns})")
        return
    for column in shape.retyped:
        kind = shape.columns[column]
        db.rows(db.dialect.retype(contract.relation, column, kind, f"cast({db.dialect.name(column)} as {kind})"))
    for statement in db.dialect.add_columns(contract.relation, new):
        db.rows(statement)


def _index_new_table(db: Db, change: Change, rows: RowChange) -> None:
    """Later batches look rows up by their key and their group."""
    settings = change.contract.settings
    written = {name.lower(): name for name in rows.columns}
    for columns in (settings.key, settings.replace_by) if settings.load != "replace" or settings.replace_by else ():
        if columns and all(column.lower() in written for column in columns):
            for statement in db.dialect.indexes(change.contract.relation, [written[each.lower()] for each in columns]):
                db.rows(statement)


def _merge(db: Db, contract: Contract, rows: RowChange) -> str:
    name = db.dialect.name
    key = {column.lower() for column in contract.settings.key}
    changes = ", ".join(f"{name(column)} = {name('b', column)}" for column in rows.columns if column.lower() not in key)
    values = ", ".join(name("b", column) for column in rows.columns)
    return f"""
        merge into {contract.relation} s using {rows.rows} b on {rows.updates_on}
        when matched then update set {changes}
        when not matched then insert ({db.dialect.names(rows.columns)}) values ({values})
    """


def _insert_missing(db: Db, change: Change, rows: RowChange) -> None:
    """The rows that `deletes` names are this batch's own, from an earlier try. They stay, and the rest is added."""
    table = change.contract.relation
    name = db.dialect.name
    types = {column.lower(): kind for column, kind in db.columns(table).items()}
    columns = [column for column in rows.columns if column != LOADED_AT]
    names = db.dialect.names(columns)
    typed = ", ".join(f"cast({name(column)} as {types[column.lower()]}) as {name(column)}" for column in columns)
    query = f"select {typed} from {rows.rows}"
    if rows.deletes:
        missing = db.keep(f"{query} except all select {names} from {table} where {rows.deletes}")
        query = f"select * from {missing.relation}"
    clock = db.dialect.literal(change.result.as_of)
    db.rows(f"insert into {table} ({names}, {LOADED_AT}) select *, {clock} from ({query}) landing")
