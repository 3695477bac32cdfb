"""Time a merge of 10,000 rows into 10M with and without `undo_days`, and its undo, in turn."""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import data
import duckdb

from python_gate import Gate

CHANGED = 10_000


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    answer = call(*arguments)
    return time.perf_counter() - started, answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    merge = {"load": "merge", "key": "order_id"}
    tables = [data.contract("keeping", **merge), data.contract("forgetting", **merge, undo_days=0)]
    with tempfile.TemporaryDirectory(prefix="dq-undo-") as scratch:
        gate = Gate(data.project(Path(scratch, "shop"), tables))
        stored = data.export(data.orders(args.rows), Path(scratch, "orders.parquet"))
        for table in ("keeping", "forgetting"):
            gate.load(table, stored)
        picks = {"scattered keys": f"using sample {CHANGED} rows", "the newest keys": f"offset {args.rows - CHANGED}"}
        print("| The batch changes | Merge, keeping nothing | Merge | Added | Undo | In merges |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, pick in picks.items():
            times = []
            for turn in range(args.repeats + 1):
                batch = duckdb.sql(f"select * replace (amount + {turn + 1} as amount) from '{stored}' {pick}").df()
                bare, _ = timed(gate.load, "forgetting", batch)
                kept, result = timed(gate.load, "keeping", batch)
                undo, _ = timed(gate.undo, "keeping", result.batch_id, "a benchmark")
                times.append((bare, kept, undo))
            bare, kept, undo = (median(column) * 1000 for column in zip(*times[1:], strict=True))
            merges = f"{bare:.0f} ms | {kept:.0f} ms | {kept / bare - 1:.0%}"
            print(f"| {name} | {merges} | {undo:.0f} ms | {undo / kept:.2f} |")


if __name__ == "__main__":
    main()
