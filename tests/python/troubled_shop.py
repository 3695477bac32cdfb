"""A project in which each table has a trouble of its own, with the history that the real gate and real dbt wrote."""

import datetime as dt
import gc
import os
import shutil
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from projects import make_project, run, table, write

from python_gate import DataQualityError, Gate, cli

MARKUP = "</script><img src=x onerror=alert(1)><!-- $style \"'`&amp;"
CARD = "4111-secret"
FLAGS = ["a", "b", "c", "d", "e"]


def owned_by(owner, test, **arguments):
    return {test: {"config": {"meta": {"owner": owner}}, "arguments": arguments}}


def column(kind, *tests):
    return {"data_type": kind, "data_tests": [*tests]}


ID = {"id": column("bigint", "not_null")}
DATED = {"at": "timestamptz"}
FRESH = {"dq.freshness": {"arguments": {"column": '"at"', "max_lag_hours": 26}}}
HALF_A_DAY = {"count": 12, "period": "hour"}
QUARANTINE = {"row_failures": "quarantine", "max_quarantine_rate": 0.5}
ORDERS = {
    "id": column("bigint", "unique"),
    "email": column("varchar", {"not_null": {"description": "Receipts need it."}}),
    "coupon": column("varchar", owned_by("growth", "dq.null_rate", max_rate=0.9)),
    "card": {"data_type": "varchar", "config": {"meta": {"dq": {"sensitive": True}}}},
}
SOFT = {"not_null": {"config": {"severity": "warn", "meta": {"owner": "growth"}}}}
TABLES = [
    table("orders", ORDERS, {"min_rows": 2, "max_rows": 12}, owner="payments"),
    table("dead", ID, owner="crm"),
    table("weekly", ID, owner="crm"),
    table("mistyped", ID),
    table("late", DATED, data_tests=[FRESH]),
    table("stock", DATED, config={"loaded_at_field": '"at"', "freshness": {"warn_after": HALF_A_DAY}}),
    table("repeated", ID),
    table("ruled", ID),
    table("returns", {"id": column("bigint", owned_by("support", "not_null")), "n": "bigint"}, QUARANTINE),
    table("flags", {name: column("bigint", "not_null") for name in FLAGS}, QUARANTINE),
    table("undone", DATED | {"note": column("varchar", SOFT)}, data_tests=[FRESH]),
    table("warned", {"id": "bigint", "note": column("varchar", SOFT)}),
    table("merged", ID | {"n": "bigint"}, {"load": "merge", "key": ["id"], "undo_days": 0}),
    table("crashed", ID),
    table("faulty", dq={"no_such_setting": 1}),
    table("marked_up", {"id": column("bigint", "not_null"), "note": "varchar"}, owner=MARKUP) | {"description": MARKUP},
    table("unused", owner=None),
]


def model(name, tested, *tests, materialized="view", **meta):
    columns = [{"name": tested, "data_tests": [*tests]}]
    return {
        "name": name,
        "config": {"meta": {"owner": "finance", **meta}, "materialized": materialized},
        "columns": columns,
    }


RETURNED = "select nullif(count(*), 9) as total, 1 as day from {{ source('s', 'returns') }}"
MODELS = [
    model("stg_orders", "order_id", {"dq.accepted_range": {"arguments": {"min_value": 1}}}),
    model("revenue", "total", owned_by("audit", "not_null"), materialized="table"),
    model("bare", "total", "not_null", materialized="table", dq_audit=False),
    model("plain_view", "one"),
    model("broken", "one", "not_null", materialized="table"),
]
FILES = {
    "models/stg_orders.sql": "select id as order_id from {{ source('s', 'orders') }}",
    "models/revenue.sql": RETURNED,
    "models/bare.sql": RETURNED,
    "models/plain_view.sql": "select 1 as one",
    "models/broken.sql": "select absent as one",
    "models/models.yml": {"models": MODELS},
}


class Shop:
    def __init__(self, folder):
        """The history is written by a process of its own, which imports dbt once and keeps it from the tests."""
        hooks = {"on-run-end": "{{ dq.record(results) }}", "models": {"+post-hook": "{{ dq.audit() }}"}}
        self.folder = make_project(folder, TABLES, FILES, **hooks)
        done = run(folder, "python", __file__)
        assert done.returncode == 0, done.stdout + done.stderr
        self.warehouse = self.folder / "warehouse.duckdb"
        self.gate = Gate(folder)

    def dq(self, *words):
        return cli.main([*map(str, words), "--project-dir", str(self.folder)])

    def edited(self, name, **changes):
        """The project with another contract for one table. It spares the tests a parse."""
        project = self.gate.project
        return project._replace(tables=project.tables | {name: replace(project.tables[name], **changes)})

    @contextmanager
    def borrowed(self):
        """Afterwards the warehouse is as it was."""
        copy = Path(shutil.copy(self.warehouse, self.folder / "copy"))
        try:
            yield self
        finally:
            copy.replace(self.warehouse)


def ago(days):
    return dt.datetime.now(dt.timezone.utc) - dt.timedelta(days=days)


def load(gate, name, data, days=0, **options):
    with suppress(DataQualityError):
        gate.load(f"s.{name}", data, as_of=ago(days), **options)


def orders(first, count, email="a@b.c"):
    return [{"id": first + number, "email": email, "coupon": "c", "card": CARD} for number in range(count)]


def no_sevens(frame):
    """no id to be seven."""
    return frame["id"] == 7


def _load_the_past(gate):
    load(gate, "orders", orders(1, 1), 50)
    for days in (5, 4, 3):
        load(gate, "orders", orders(100 * days, days + 4), days, batch_id=f"day-{days}")
    write(".", {"broken.csv": f"id,email,coupon,card\n7001,,c,{CARD}\n7002,,c,{CARD}\n7003,a@b.c,c,{CARD}\n"})
    load(gate, "orders", "broken.csv", 2, batch_id="broken")
    load(gate, "orders", orders(8001, 1, email=None) + orders(8002, 5), 1, batch_id="one-bad-row")
    for days in (43, 42, 41):
        load(gate, "dead", [{"id": days}], days)
    for days in (20, 13, 6):
        load(gate, "weekly", [{"id": days}], days)
    load(gate, "late", [{"at": ago(5)}], 5)
    for days in (2, 1, -3650):
        load(gate, "mistyped", [{"id": days}], days)
    for days in (2, 1):
        load(gate, "repeated", [{"id": 1}], days)
    load(gate, "ruled", [{"id": 6}], 2)
    load(gate, "ruled", [{"id": 7}], 1, extra=[no_sevens])
    load(gate, "returns", [{"id": number or None, "n": 1} for number in range(5)], 3)
    mixes = [dict(zip(FLAGS, values, strict=True)) for values in product([1, None], repeat=len(FLAGS))]
    load(gate, "flags", mixes[:1] * 30 + mixes[1:23], 1)  # 22 rows, each rejected for other reasons
    load(gate, "warned", [{"id": 1, "note": None}], 1)
    load(gate, "undone", [{"at": ago(9), "note": "fine"}], 9, batch_id="fine")
    load(gate, "undone", [{"at": ago(0), "note": None}], batch_id="wrong")
    gate.undo("s.undone", "wrong", "sent in cents")
    load(gate, "merged", [{"id": 1, "n": 1}], 2, batch_id="first")
    load(gate, "merged", [{"id": 1, "n": 2}], 1, batch_id="overwrites")
    load(gate, "marked_up", [{"id": 1, "note": ""}], 2)
    load(gate, "marked_up", [{"id": None, "note": MARKUP}, {"id": None, "note": "w" * 300}], 1, batch_id=MARKUP)
    load(gate, "crashed", [{"id": 1}], 1)


def _interrupt(frame):
    raise KeyboardInterrupt


def _story():
    from dbt.cli.main import dbtRunner

    gate = Gate()
    _load_the_past(gate)
    with suppress(KeyboardInterrupt):
        load(gate, "crashed", [{"id": 2}], extra=[_interrupt])
    dbt = dbtRunner()
    assert dbt.invoke(["build", "--quiet", "--select", "revenue"]).success
    load(gate, "returns", [{"id": number, "n": 1} for number in range(5, 10)])  # its ninth row makes `total` null
    assert dbt.invoke(["build", "--quiet", "--exclude", "source:s.flags"]).exception is None
    with gate.history():  # which records the crash
        pass


if __name__ == "__main__":
    gc.disable()  # which saves dbt a fifth of its time
    _story()
    os._exit(0)  # dbt takes a second to clean up
