"""`dq batches`"""

from __future__ import annotations

import argparse
from typing import Any

from python_gate import cli

_COUNTS = ("rows", "loaded", "quarantined", "deleted")
_NAMED_FILES = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a source table, such as shop.orders")
    cli.command(parser, run, "dq batches shop.orders", as_json=True)


def run(args: argparse.Namespace) -> int:
    batches = cli.open_gate(args).batches(args.table)
    rows = [("BATCH", "TIME (UTC)", "STATUS", *map(str.upper, _COUNTS), "FILES"), *map(_cells, batches)]
    cli.show(args, cli.aligned(rows) if batches else "No batch is recorded yet.", batches)
    return 0


def _cells(batch: dict[str, Any]) -> tuple[str, ...]:
    files = ", ".join(batch["files"][:_NAMED_FILES])
    if len(batch["files"]) > _NAMED_FILES:
        files += f" and {len(batch['files']) - _NAMED_FILES:,} more"
    counts = (f"{batch[name] or 0:,}" for name in _COUNTS)
    return (batch["batch_id"] or "-", f"{batch['time']:%Y-%m-%d %H:%M}", batch["status"], *counts, files or "-")
