"""The cases of wide.py. Each prepares an input of some size, and returns the action to time, which checks itself."""

from __future__ import annotations

import contextlib
import io
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import data
import duckdb
import pandas as pd
import work

import python_gate
from python_gate import Gate
from python_gate.cli import main

Action = Callable[[], object]


def tables(sizes: dict[str, tuple[int, int]]) -> list[dict]:
    """The source tables of the shared project."""

    def table(name: str, columns: list[dict], **settings: object) -> dict:
        return {"name": name, "config": {"meta": {"dq": settings}}, "columns": columns}

    def ranged(number: int) -> dict:
        return {"dq.accepted_range": {"arguments": {"min_value": -number}}}

    typed = {"data_type": "bigint", "data_tests": ["not_null"]}
    return [
        data.contract(),
        data.contract("all_bad", work.FAULTS, max_quarantine_rate=1, min_rows=0),
        data.contract("merged", load="merge", key=["order_id"]),
        table("integer_key", [], key=["id"]),
        table("compound_key", [], key=["day", "shop", "line"]),
        *(table(f"columns_{n}", [{"name": f"c{i}", **typed} for i in range(n)]) for n in sizes.get("columns", ())),
        *(
            table(
                f"tests_{n}", [{"name": f"c{i}", "data_tests": list(map(ranged, range(i, n, 10)))} for i in range(10)]
            )
            for n in sizes.get("tests", ())
        ),
    ]


def frame(query: str) -> pd.DataFrame:
    with duckdb.connect() as con:
        return con.execute(f"set TimeZone = 'UTC'; {query}").df()


def numbers(rows: int, columns: int) -> pd.DataFrame:
    return frame(f"select {', '.join(f'range + {i} as c{i}' for i in range(columns))} from range({rows})")


def bad_rows(rows: int) -> int:
    return sum(work.failing_rows(rows).values())


def call(method: str, table: str, batch: object, quarantined: int = 0) -> Action:
    gate = Gate()

    def action() -> None:
        result = getattr(gate, method)(f"shop.{table}", batch)
        if result.status == "blocked" or result.quarantined != quarantined:
            raise AssertionError(f"Expected {quarantined} quarantined rows, not:\n{result}")

    return action


def dq(*words: str, codes: tuple[int, ...] = (0,)) -> Action:
    def action() -> None:
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
            if (code := main(words)) not in codes:
                raise AssertionError(f"`dq {' '.join(words)}` exited with {code}.")

    return action


def keyed(table: str, columns: str, rows: int) -> Action:
    return call("check", table, frame(f"select {columns} from range({rows}) order by hash(range)"))


def converted(convert: Callable[[pd.DataFrame], object], rows: int) -> Action:
    return call("check", "orders", convert(frame(data.orders(rows))), bad_rows(rows))


def objects(orders: pd.DataFrame) -> pd.DataFrame:
    return orders.astype({name: object for name, kind in work.TYPES.items() if kind == "varchar"})


def records(orders: pd.DataFrame) -> list[dict]:
    """As an API sends them: times are text, and None is null."""
    orders = orders.assign(updated_at=orders["updated_at"].astype(str))
    return orders.astype(object).where(orders.notna(), None).to_dict("records")


def workbook(orders: pd.DataFrame) -> Path:
    orders.assign(updated_at=orders["updated_at"].dt.tz_localize(None)).to_excel("orders.xlsx", index=False)
    return Path("orders.xlsx")


def on_file(words: str, suffix: str, rows: int) -> Action:
    return dq(*words.split(), str(data.export(data.orders(rows), Path(f"orders.{suffix}"))))


def all_bad(rows: int) -> Action:
    return call("load", "all_bad", frame(data.orders(rows)).assign(quantity=0), rows)


def merge(rows: int) -> Action:
    """A tenth of the table's size arrives, half of it new."""
    Gate().load("shop.merged", frame(data.orders(rows)))
    batch, start = rows // 1000 * 100 or 100, rows // 2000 * 1900
    return call("load", "merged", frame(data.orders(batch, start)).assign(discount=0.0), merged_bad(batch, start))


def merged_bad(rows: int, start: int) -> int:
    before, after = work.failing_rows(start), work.failing_rows(start + rows)
    return sum(after[fault] - before[fault] for fault in work.FAULTS if fault != "discount")


def quarantine(then: Action, rows: int) -> Action:
    all_bad(rows)()
    return then


def plain(name: str, rows: int) -> Action:
    orders = frame(f"select range as id, range % 100 as amount, now() as updated_at from range({rows})")
    config = python_gate.CheckConfig("plain", ["id"], ["id", "amount"], 1)
    arguments = {
        "run_checks": (config,),
        "guarded_load": (config, "warehouse.duckdb"),
        "assert_schema": ({"id": "int64", "amount": "int64"},),
        "check_null_rate": ("amount",),
        "check_range": ("amount", 0, 100),
        "check_referential": ("amount", pd.DataFrame({"id": range(100)}), "id"),
        "check_row_count": (1,),
    }
    return partial(getattr(python_gate, name), orders, *arguments[name])  # each raises on a failure


def own_project(name: str, sources: list[dict], models: int = 0) -> Path:
    """A project apart from the shared one, made once."""
    folder = Path(name).resolve()
    if not folder.exists():
        data.project(folder, sources)
        for number in range(models):
            (folder / f"models/m{number}.sql").write_text("select * from {{ source('shop', 'customers') }}")
            tests = f"models: [{{name: m{number}, columns: [{{name: id, data_tests: [not_null, unique]}}]}}]"
            (folder / f"models/m{number}.yml").write_text(tests)
    return folder


def many_models(words: str, edit: bool, models: int) -> Action:
    folder = own_project(f"models_{models}", [data.contract()], models)
    data.export(data.orders(1000), Path("orders.csv"))
    action = dq(*words.split(), "--project-dir", str(folder))
    action()
    if edit:
        with (folder / "models/sources.yml").open("a") as file:
            file.write("# edited\n")
    return action


def history(words: str, days: int) -> Action:
    """Hourly loads of 100 tables with ten checks each: one real load, copied back through time."""
    checks = ["unique", "null_order_id", "null_amount", "range_amount", "set_status", "email"]
    folder = own_project("history", [data.contract(f"t{n}", checks, learn_volume=True) for n in range(100)])
    saved, warehouse = folder / f"{days}.duckdb", folder / "warehouse.duckdb"
    if not saved.exists():
        warehouse.unlink()
        Gate(folder).load("shop.t0", frame(data.orders(1000)))
        copies = f"range(100) tables(t), range({24 * days}, 0, -1) hours(h) order by h desc"
        moved = "md5(t || '-' || h) as run_id, 'shop.t' || t as table_name, run_at - to_hours(h) as run_at"
        runs = f"{moved}, recorded_at - to_hours(h) as recorded_at, fingerprint || h as fingerprint"
        runs += ", 'b' || h as batch_id"
        data.execute(folder, f"insert into dq.runs select runs.* replace ({runs}) from dq.runs, {copies}")
        data.execute(
            folder, f"insert into dq.check_results select c.* replace ({moved}) from dq.check_results c, {copies}"
        )
        shutil.copy(warehouse, saved)
    shutil.copy(saved, warehouse)
    data.export(data.orders(1000, 1000), Path("orders.csv"))
    return dq(*words.split(), "--project-dir", str(folder))


def soda(checks: int) -> Action:
    Path("soda.yml").write_text("checks for t:\n" + "".join(f"  - missing_count(c{n}) = 0\n" for n in range(checks)))
    return dq("import", "soda", "soda.yml")


PLAIN = "run_checks guarded_load assert_schema check_null_rate check_range check_referential check_row_count"
QUARANTINE = {
    "quarantined": lambda: Gate().quarantined("shop.all_bad"),
    "quarantine-list": dq("quarantine", "list", "shop.all_bad"),
    "quarantine-export": dq("quarantine", "export", "shop.all_bad", "rejected.csv"),
    "quarantine-replay": dq("quarantine", "replay", "shop.all_bad", codes=(0, 1)),
    "quarantine-discard": dq("quarantine", "discard", "shop.all_bad", "--reason", "benchmark"),
}
HISTORY = {
    "status": "status",
    "report": "report --output report.html",
    "digest": "digest",
    "load": "load shop.t0 orders.csv",
    "prune": "history prune --older-than 30d",
}
# Case: the smaller size, its unit, and the function.
CASES: dict[str, tuple[int, str, Callable[[int], Action]]] = {
    "integer-key": (500_000, "rows", partial(keyed, "integer_key", "range as id")),
    "compound-key": (
        500_000,
        "rows",
        partial(
            keyed,
            "compound_key",
            "current_date - range::int % 365 as day, 's' || range % 97 as shop, range // 365 as line",
        ),
    ),
    "object-strings": (100_000, "rows", partial(converted, objects)),
    "api-records": (20_000, "rows", partial(converted, records)),
    "xlsx": (5_000, "rows", partial(converted, workbook)),
    "columns": (50, "columns", lambda n: call("load", f"columns_{n}", numbers(10_000, n))),
    "tests": (30, "tests", lambda n: call("check", f"tests_{n}", numbers(100_000, 10))),
    "all-bad": (50_000, "rows", all_bad),
    "merge": (500_000, "rows", merge),
    "check-jsonl": (50_000, "rows", partial(on_file, "check shop.orders", "jsonl")),
    "load-csv-gz": (100_000, "rows", partial(on_file, "load shop.orders", "csv.gz")),
    "suggest": (100_000, "rows", partial(on_file, "suggest", "csv")),
    "import-soda": (100, "checks", soda),
    **{name: (200_000, "rows", partial(plain, name)) for name in PLAIN.split()},
    **{name: (10_000, "rows", partial(quarantine, action)) for name, action in QUARANTINE.items()},
    "models-check": (100, "models", partial(many_models, "check shop.orders orders.csv", False)),
    "models-check-after-edit": (100, "models", partial(many_models, "check shop.orders orders.csv", True)),
    "models-dictionary": (100, "models", partial(many_models, "dictionary", False)),
    **{f"history-{name}": (36, "days", partial(history, words)) for name, words in HISTORY.items()},
}
