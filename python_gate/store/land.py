"""Write a batch's good rows and its rejected rows. The caller holds the transaction."""

from __future__ import annotations

from python_gate import sql
from python_gate.contract import Contract
from python_gate.landing import Landing
from python_gate.store.history import History
from python_gate.store.warehouse import Connection


def write_rows(con: Connection, contract: Contract, stored: dict[str, str], landing: Landing) -> None:
    known = {name.lower() for name in stored}
    new = [f"{sql.name(name)} {kind}" for name, kind in landing.columns.items() if name.lower() not in known]
    if stored:
        statements = [f"alter table {contract.relation} add column {column}" for column in new]
    else:
        statements = [f"create schema if not exists {sql.name(contract.database, contract.schema)}"]
        statements += [f"create table {contract.relation} ({', '.join(new)})"]
    names = sql.names(landing.columns)
    if landing.updates_on:
        key = {name.lower() for name in contract.settings.key}
        changes = ", ".join(f"{sql.name(n)} = b.{sql.name(n)}" for n in landing.columns if n.lower() not in key)
        values = ", ".join(sql.name("b", name) for name in landing.columns)
        statements.append(f"""
            merge into {contract.relation} s using {landing.rows} b on {landing.updates_on}
            when matched then update set {changes} when not matched then insert ({names}) values ({values})
        """)
    else:
        statements += [f"delete from {contract.relation} where {landing.leaving}"] * bool(landing.leaving)
        statements += [f"insert into {contract.relation} ({names}) select {names} from {landing.rows}"]
    for statement in statements:
        con.execute(statement)


def write_rejected(history: History, landing: Landing) -> None:
    result = landing.result
    run, clock = sql.literal(result.run_id), sql.literal(result.as_of)
    history.con.execute(f"""
        insert into {history.rejected} by name
        select
            {run} || '-' || number as reject_id, {run} as run_id, {sql.literal(result.table)} as table_name,
            {sql.literal(result.batch_id)} as batch_id, {clock} as rejected_at, * exclude (number),
            case when status <> 'open' then {clock} end as closed_at,
            case when status <> 'open' then {run} end as closed_by
        from ({landing.rejected})
    """)
