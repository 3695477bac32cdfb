"""`dq history prune`"""

from __future__ import annotations

import argparse

from python_gate import cli
from python_gate.result import plural


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    purpose = "Delete old runs and check results. Landed batches and each table's latest state stay."
    prune = actions.add_parser("prune", help="delete old runs and check results", description=purpose)
    prune.add_argument("--older-than", required=True, type=cli.age, metavar="AGE", help="such as 90d")
    cli.command(prune, run, "dq history prune --older-than 90d", as_json=True)
    parser.epilog = prune.epilog
    parser.formatter_class = prune.formatter_class


def run(args: argparse.Namespace) -> int:
    deleted = cli.open_gate(args).prune_history(args.older_than)
    text = f"Deleted {plural(deleted['runs'], 'run')} and {plural(deleted['check_results'], 'check result')}."
    cli.show(args, text, deleted)
    return 0
