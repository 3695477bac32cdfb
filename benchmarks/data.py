"""Make the orders and the dbt projects that the benchmarks use."""

from __future__ import annotations

import shutil
from pathlib import Path

import duckdb
import work
import yaml

ROOT = Path(__file__).resolve().parents[1]
CUSTOMERS = f"select range as id from range({work.CUSTOMERS})"


def orders(rows: int, start: int = 0) -> str:
    """A query of orders. Multiplying modulo a prime shuffles the keys and keeps them distinct."""
    return f"""
        select
            'ORD-' || lpad(((n - (fault = 'unique')::int) * 2654435761 % 9999999967)::varchar, 10, '0') as order_id,
            case fault when 'null_customer_id' then null when 'customer' then -1
                else (hash(n, 1) % {work.CUSTOMERS})::bigint end as customer_id,
            case fault when 'null_amount' then null when 'range_amount' then 99999
                else (1000 + hash(n, 2) % 50000) / 100 end as amount,
            case fault when 'discount' then 20000 else hash(n, 3) % 1000 / 100 end as discount,
            case fault when 'range_quantity' then 0 else 1 + hash(n, 4) % 20 end::integer as quantity,
            case fault when 'null_status' then null when 'set_status' then 'lost'
                else {work.SETS["status"]}[1 + (hash(n, 5) % 5)::int] end as status,
            case fault when 'set_currency' then 'XXX'
                else {work.SETS["currency"]}[1 + (hash(n, 6) % 3)::int] end as currency,
            'user' || hash(n, 7) % 1000000 || if(fault = 'email', ' at ', '@') || 'example.com' as email,
            date_trunc('second', now()) - to_seconds((hash(n, 8) % 72000)::bigint) as updated_at
        from (
            select n, case when n % 100 = 7 then {work.FAULTS}[1 + n // 100 % {len(work.FAULTS)}] else '' end as fault
            from range({start}, {start + rows}) numbers(n)
        )"""


def export(query: str, path: Path, options: str = "") -> Path:
    with duckdb.connect() as con:
        con.execute("set TimeZone = 'UTC'")
        con.execute(f"copy ({query}) to ? {options}", [str(path)])
    return path


def contract(table: str = "orders", only: list[str] | None = None, **settings: object) -> dict:
    """The source table's YAML. A test is named `<table>__<check>`."""
    tests = {
        "unique": ("order_id", "unique", {}),
        **{f"null_{name}": (name, "not_null", {}) for name in work.REQUIRED},
        **{
            f"range_{name}": (name, "dq.accepted_range", {"min_value": low, "max_value": high})
            for name, (low, high) in work.RANGES.items()
        },
        **{f"set_{name}": (name, "accepted_values", {"values": values}) for name, values in work.SETS.items()},
        "email": ("email", "dq.matches", {"pattern": work.EMAIL}),
        "discount": ("discount", "dq.expression", {"expression": "discount <= amount"}),
        "freshness": ("updated_at", "dq.freshness", {"max_lag_hours": work.MAX_LAG_HOURS}),
        "customer": ("customer_id", "relationships", {"to": "source('shop', 'customers')", "field": "id"}),
    }
    columns = {name: {"name": name, "data_type": kind, "data_tests": []} for name, kind in work.TYPES.items()}
    for check in only or tests:
        column, test, arguments = tests[check]
        columns[column]["data_tests"].append({test: {"name": f"{table}__{check}", "arguments": arguments}})
    dq = {"min_rows": work.MIN_ROWS, "max_rows": work.MAX_ROWS, "row_failures": "quarantine", **settings}
    return {"name": table, "config": {"meta": {"owner": "sales", "dq": dq}}, "columns": list(columns.values())}


def project(folder: Path, tables: list[dict]) -> Path:
    """A customer's dbt project with these source tables, and a warehouse that holds the customers."""
    output = {"type": "duckdb", "path": str(folder / "warehouse.duckdb"), "threads": 2}
    files = {
        "dbt_project.yml": {"name": "bench", "profile": "bench", "flags": {"send_anonymous_usage_stats": False}},
        "profiles.yml": {"bench": {"target": "dev", "outputs": {"dev": output}}},
        "packages.yml": {"packages": [{"local": str(ROOT)}]},
        "models/sources.yml": {
            "sources": [{"name": "shop", "schema": "raw", "tables": [*tables, {"name": "customers"}]}]
        },
    }
    (folder / "models").mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content, sort_keys=False))
    shutil.copytree(ROOT / "macros", folder / "dbt_packages/dq/macros")
    shutil.copy(ROOT / "dbt_project.yml", folder / "dbt_packages/dq")
    execute(folder, f"create schema raw; create table raw.customers as {CUSTOMERS}")
    return folder


def execute(folder: Path, statements: str) -> list[tuple]:
    with duckdb.connect(str(folder / "warehouse.duckdb")) as con:
        return con.execute(statements).fetchall()
