"""`dq suggest FILE...`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from python_gate import cli

_READING = {
    "encoding": "of text files (default: utf-8)",
    "header_rows": "0, 1 or 2",
    "skip_lines": "a regular expression for whole lines that are no records",
    "separator": "one character",
    "quote": "none or double",
    "escape": "backslash",
    "records_at": "the key that holds the rows in a JSON envelope",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="good batches, one a file")
    parser.add_argument("--table", metavar="SOURCE.TABLE", help="default: raw, and the first file's name")
    for setting, purpose in _READING.items():
        parser.add_argument(f"--{setting.replace('_', '-')}", help=purpose)
    parser.add_argument("--sheet", action="append", help="the workbook's sheet; repeat it for several")
    cli.command(parser, run, "dq suggest orders.csv --table shop.orders > models/shop.yml", project=False)


def run(args: argparse.Namespace) -> int:
    from python_gate.suggest import suggest

    reading = {setting: value for setting in (*_READING, "sheet") if (value := getattr(args, setting))}
    sys.stdout.buffer.write(suggest(args.files, args.table, **reading).encode())  # dbt reads UTF-8
    return 0
