"""Time loads into Postgres beside a bare `COPY` and dlt, and small merges into large tables. Needs both extras."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import data
import duckdb
import psycopg
import work
import yaml

from python_gate import Gate

sys.path.append(str(data.ROOT / "tests/python"))
from servers import Postgres

COLUMNS = ", ".join(f"{name} {kind.replace('double', 'float8')}" for name, kind in work.TYPES.items())


def seconds(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def bare_copy(server: Postgres, folder: str, rows: Any) -> None:
    """DuckDB writes CSV quicker than pyarrow or pandas."""
    path = Path(folder, "rows.csv")
    duckdb.from_arrow(rows).write_csv(str(path), header=False)
    with psycopg.connect(**server.login, dbname="postgres") as con, path.open("rb") as file:
        con.execute(f"create table raw.copied ({COLUMNS})")
        with con.cursor().copy("copy raw.copied from stdin (format csv)") as copy:
            while block := file.read(2**20):
                copy.write(block)


def with_dlt(server: Postgres, folder: str, rows: Any) -> None:
    """As CSV, which is dlt's quickest way into Postgres."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt

    destination = dlt.destinations.postgres(
        "postgresql://{user}:{password}@{host}:{port}/postgres".format(**server.login)
    )
    pipeline = dlt.pipeline("race", tempfile.mkdtemp(dir=folder), destination=destination, dataset_name="by_dlt")
    pipeline.run(rows, table_name="orders", loader_file_format="csv")


def race(server: Postgres, gate: Gate, folder: str, size: int, repeats: int) -> None:
    rows = duckdb.sql(data.orders(size)).to_arrow_table()
    racers = {
        "A bare `COPY`": lambda: bare_copy(server, folder, rows),
        "dlt, which tests nothing": lambda: with_dlt(server, folder, rows),
        "The gate, with types and four `not_null` tests": lambda: gate.load("light", rows),
        "The gate, with all tests of the race": lambda: gate.load("orders", rows),
    }
    times: dict[str, list[float]] = {name: [] for name in racers}
    for _ in range(repeats):
        for name, racer in racers.items():
            server.rows(
                "drop table if exists raw.copied, raw.orders, raw.light; drop schema if exists dq, by_dlt cascade"
            )
            server.rows("checkpoint")
            times[name].append(seconds(racer))
    bare = min(times["A bare `COPY`"])
    print(f"| {size:,} rows | Time | In bare copies |\n|---|--:|--:|")
    for name, own in times.items():
        print(f"| {name} | {min(own):.2f} s | {min(own) / bare:.2f} |", flush=True)


def merges(server: Postgres, gate: Gate, sizes: list[int]) -> None:
    print("\n| Stored rows | Merging 1,000 |\n|--:|--:|")
    server.rows(f"create table raw.merged ({COLUMNS}); create index on raw.merged (order_id)")
    stored = 0
    for size in sizes:
        numbers = f"generate_series({stored + 1}, {size}) n"
        made = f"select 'X-' || n, 1, 10, 1, 1, 'paid', 'EUR', 'a@b.cd', now() from {numbers}"
        server.rows(f"insert into raw.merged {made}; analyze raw.merged")
        stored = size
        times = []
        for turn in range(7):
            keys = f"'X-' || (1 + row_number() over () * {size // 1001} + {turn}) as order_id"
            batch = duckdb.sql(f"select * replace ({keys}) from ({data.orders(1000)})").to_arrow_table()
            times.append(seconds(lambda batch=batch: gate.load("merged", batch)))
        print(f"| {size:,} | {median(times) * 1000:.0f} ms |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stored", type=int, nargs="*", default=[1_000_000, 10_000_000])
    args = parser.parse_args()
    tables = [data.contract(), data.contract("light", [f"null_{name}" for name in work.REQUIRED])]
    tables.append(data.contract("merged", load="merge", key="order_id"))
    server = Postgres("max_wal_size=8GB").start()
    try:
        with tempfile.TemporaryDirectory(prefix="dq-postgres-") as scratch:
            project = data.project(Path(scratch, "shop"), tables)
            output = {"type": "postgres", **server.login, "dbname": "postgres", "schema": "main"}
            (project / "profiles.yml").write_text(
                yaml.safe_dump({"bench": {"target": "dev", "outputs": {"dev": output}}})
            )
            customers = f"select generate_series(0, {work.CUSTOMERS - 1})::bigint as id"
            server.rows(f"create schema raw; create table raw.customers as {customers}")
            server.rows("alter table raw.customers add primary key (id); analyze")
            gate = Gate(project)
            gate.check("orders", duckdb.sql(data.orders(1000)).to_arrow_table())
            race(server, gate, scratch, args.rows, args.repeats)
            merges(server, gate, args.stored)
    finally:
        server.remove()


if __name__ == "__main__":
    main()
