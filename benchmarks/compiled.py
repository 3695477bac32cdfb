"""Time the tests that the gate has no rule for, and those that a source inherits. Every answer is checked.

1. Five of a project's own generic tests: compiled once, against the same tests where only real dbt can run them.
2. Nine of the race's tests on a staging model, against the same tests on the source.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import data
import duckdb
import yaml
from processes import duration

from python_gate import Gate

# Each becomes a generic test twice. The second copy queries while it compiles, which keeps it with real dbt.
OWN = {
    "positive": "select * from {{ model }} where not quantity > 0",
    "known": "with judged as (select currency != 'XXX' as ok from {{ model }}) select * from judged where not ok",
    "once": "select order_id from {{ model }} group by 1 having count(*) > 1",
    "usual_mean": "select 1 from {{ model }} having avg(amount) not between 1 and 1000",
    "enough": "select 1 from {{ model }} having count(*) < 10",
}
CHECKS = ["unique", "null_customer_id", "null_amount", "null_status", "range_amount", "range_quantity", "set_status"]
CHECKS += ["set_currency", "email"]
# For each kind of staging model: the SQL of the columns that it changes, and its filter.
MODELS = {
    "renames": ({}, None),
    "cleans": (
        {
            "amount": "cast(amount as decimal(12, 2))",
            "status": "lower(trim(status))",
            "updated_at": "cast(updated_at as date)",
        },
        "quantity != 20",
    ),
}


def project(folder: Path) -> Path:
    tables = [
        {"name": "compiled", "data_tests": [*OWN]},
        {"name": "by_dbt", "data_tests": [f"{x}_in_dbt" for x in OWN]},
    ]
    macros = [f"{{% test {name}(model) %}}{text}{{% endtest %}}" for name, text in OWN.items()]
    asking = "{% do run_query('select 1') %}"
    macros += [f"{{% test {name}_in_dbt(model) %}}{asking}{text}{{% endtest %}}" for name, text in OWN.items()]
    files = {"macros/own.sql": "\n".join(macros)}
    for kind in MODELS:
        pair, model_files = staging(kind)
        tables += pair
        files |= model_files
    data.project(folder, tables)
    (folder / "macros").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def staging(kind: str) -> tuple[list[dict], dict[str, str]]:
    """A source with the tests, another without, and the files of the model that lends them to that one."""
    changed, kept = MODELS[kind]
    direct = data.contract(f"{kind}_direct", CHECKS)
    bare = data.contract(f"{kind}_inherited", CHECKS)
    direct["data_tests"] = []
    described = []
    items = []
    for column, other in zip(direct["columns"], bare["columns"], strict=True):
        expression = changed.get(column["name"], column["name"])
        for [(test, entry)] in map(dict.items, column.pop("data_tests")):
            arguments = entry["arguments"] | {"column_name": expression}
            direct["data_tests"].append({test: entry | {"arguments": arguments, "config": {"where": kept}}})
        described.append({"name": f"the_{column['name']}", "data_tests": other.pop("data_tests")})
        items.append(f"{expression} as the_{column['name']}")
    query = f"select {', '.join(items)} from {{{{ source('shop', '{bare['name']}') }}}}"
    files = {
        f"models/{kind}.sql": f"{query} where {kept}" if kept else query,
        f"models/{kind}.yml": yaml.safe_dump({"models": [{"name": kind, "columns": described}]}),
    }
    return [direct, bare], files


def race(gate: Gate, tables: tuple[str, str], batch: object, repeats: int) -> list[float]:
    """The median time of each table's check. They take turns, and must count the same failures."""
    times: dict[str, list[float]] = {table: [] for table in tables}
    counts = {}
    for table in tables * (repeats + 1):
        start = time.perf_counter()
        result = gate.check(f"shop.{table}", batch)
        times[table].append(time.perf_counter() - start)
        counts[table] = sorted(check.failures for check in result.checks if check.kind == "data")
    if counts[tables[0]] != counts[tables[1]] or not any(counts[tables[0]]):
        raise SystemExit(f"The answers differ: {counts}")
    return [statistics.median(times[table][1:]) for table in tables]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 5_000_000])
    sizes = parser.parse_args().rows
    with tempfile.TemporaryDirectory(prefix="dq-compiled-") as name:
        folder = project(Path(name))
        gate = Gate(folder)
        # dbt judges the rows that would land, so none may be rejected before it.
        sound = (
            duckdb.sql(data.orders(1_000)).df().drop_duplicates("order_id").query("quantity > 0 and currency != 'XXX'")
        )
        ours, dbts = race(gate, ("compiled", "by_dbt"), sound.assign(amount=5_000.0), 3)
        print(
            f"Five own tests on 1,000 rows: {duration(ours)} compiled, {duration(dbts)} in dbt: 1/{dbts / ours:.0f}\n"
        )
        print("| The model | Batch | Rows | On the source | Inherited | Ratio |\n|---|---|--:|--:|--:|--:|")
        for rows in sizes:
            query = data.orders(rows)
            batches = {"frame": duckdb.sql(query).df(), "CSV": data.export(query, folder / "orders.csv")}
            for kind, form in itertools.product(MODELS, batches):
                tables = (f"{kind}_direct", f"{kind}_inherited")
                direct, inherited = race(gate, tables, batches[form], 3 if rows > 1_000_000 else 15)
                cells = [kind, form, f"{rows:,}", duration(direct), duration(inherited), f"{inherited / direct:.2f}"]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
