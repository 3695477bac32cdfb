"""`dq backtest`"""

from __future__ import annotations

import argparse

from python_gate import cli


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a source table, such as shop.orders")
    parser.add_argument("--last", type=int, metavar="N", help="only the newest N batches (default: all)")
    cli.command(parser, run, "dq backtest shop.orders --last 30", as_json=True)


def run(args: argparse.Namespace) -> int:
    backtest = cli.open_gate(args).backtest(args.table, args.last)
    cli.show(args, backtest, backtest.to_dict())
    return int(not backtest.passed)
