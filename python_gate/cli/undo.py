"""`dq undo`"""

from __future__ import annotations

import argparse

from python_gate import cli


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a source table, such as shop.orders")
    parser.add_argument("batch_id", metavar="BATCH_ID", help="as `dq batches` lists it")
    parser.add_argument("--reason", required=True, metavar="TEXT", help="what was wrong with it, for the history")
    cli.command(parser, run, 'dq undo shop.orders 20260302T080000-743b7930d5 --reason "cents"', as_json=True)


def run(args: argparse.Namespace) -> int:
    undone = cli.open_gate(args).undo(args.table, args.batch_id, args.reason)
    cli.show(args, undone, undone.to_dict())
    return 0
