"""The orders in each form that people bring them in, and the contract that reads that form."""

from __future__ import annotations

from pathlib import Path

import data
import duckdb
import work

_FILES = 200
_SUFFIXES = {"gzip": "csv.gz", "jsonl": "jsonl", "nested": "jsonl", "xlsx": "xlsx", "parquet": "parquet"}
_FILLERS = {"bigint": "hash(email, {}) % 100000", "double": "hash(email, {}) % 100000 / 100", "varchar": "status"}


def contract(form: str) -> dict:
    table = data.contract()
    if form == "wide":
        table["columns"] += [{"name": name, "data_type": kind} for name, kind in work.MORE_TYPES.items()]
    for column in table["columns"]:
        if form == "nested" and column["name"] in work.NESTED:
            column["config"] = {"meta": {"dq": {"from": ".".join(work.NESTED[column["name"]])}}}
    return table


def write(form: str, folder: Path, rows: int) -> list[Path]:
    path = folder / f"orders.{_SUFFIXES.get(form, 'csv')}"
    orders = data.orders(rows)
    if form == "many":
        size = rows // _FILES
        return [data.export(data.orders(size, at * size), folder / f"orders_{at:03}.csv") for at in range(_FILES)]
    if form == "xlsx":
        with duckdb.connect() as con:
            con.execute("set TimeZone = 'UTC'")
            frame = con.execute(f"select * replace (updated_at::timestamp as updated_at) from ({orders})").df()
        frame.to_excel(path, index=False, engine="xlsxwriter")
    elif form == "european":
        data.export(_european(orders), path, "(delimiter ';')")
    elif form == "wide":
        more = (f"{_FILLERS[kind].format(at)} as {name}" for at, (name, kind) in enumerate(work.MORE_TYPES.items()))
        data.export(f"select *, {', '.join(more)} from ({orders})", path)
    else:
        data.export(_as_json(orders, form == "nested") if path.suffix == ".jsonl" else orders, path)
    if form == "malformed":
        text = path.read_bytes()
        middle = text.index(b"\n", len(text) // 2)
        path.write_bytes(text[:middle] + b"\nORD-X,1,2.5,0,1,paid,EUR,a,b@example.com,2026-01-01" + text[middle:])
    return [path]


def _european(orders: str) -> str:
    """No setting names these spellings. One old order shows that the day comes first, whatever today is."""
    moment = "if(order_id = 'ORD-0000000000', timestamptz '2020-01-31', updated_at)"
    return f"""
        select * replace (
            replace(amount::varchar, '.', ',') as amount,
            replace(discount::varchar, '.', ',') as discount,
            strftime({moment}, '{work.DAY_FIRST}') as updated_at
        ) from ({orders})"""


def _as_json(orders: str, is_nested: bool) -> str:
    orders = f"select * replace (strftime(updated_at, '%Y-%m-%dT%H:%M:%SZ') as updated_at) from ({orders})"
    if not is_nested:
        return orders
    holders: dict[str, list[str]] = {}
    for name, (holder, key) in work.NESTED.items():
        holders.setdefault(holder, []).append(f"'{key}': {name}")
    objects = ", ".join(f"{{{', '.join(members)}}} as {holder}" for holder, members in holders.items())
    return f"select * exclude ({', '.join(work.NESTED)}), {objects} from ({orders})"
