"""`dq digest`"""

from __future__ import annotations

import argparse
import datetime as dt

from python_gate import cli
from python_gate.outputs.announce import alerts_are_on
from python_gate.outputs.digest import gather
from python_gate.outputs.outbox import Outbox
from python_gate.result import plural


def configure(parser: argparse.ArgumentParser) -> None:
    backlog = "mention a table's quarantine above this many open rows (default: 100), or once a row is a week old"
    parser.add_argument("--backlog", type=int, default=100, metavar="ROWS", help=backlog)
    parser.add_argument("--dry-run", action="store_true", help="print the messages; send and remember nothing")
    cli.command(parser, run, "DQ_SLACK_WEBHOOK=$URL dq digest --backlog 500")


def run(args: argparse.Namespace) -> int:
    gate = cli.open_gate(args)
    project = gate.project
    outbox = Outbox(gate.state_dir)
    state = outbox.read()
    with gate.history() as con:
        digest = gather(project, con, dt.datetime.now(dt.timezone.utc), state.digested, args.backlog)
    if args.dry_run or not alerts_are_on():
        messages = digest.post(state)
        outcome = "Nothing was sent" + ("." if args.dry_run else ": set DQ_SLACK_WEBHOOK or DQ_NOTIFY.")
    else:
        with outbox.sending() as state:
            messages = digest.post(state)
        outcome = f"Sent {plural(outbox.delivered, 'message')}."
        if outbox.undelivered:
            outcome += f" {outbox.undelivered:,} could not be sent; the next run tries again."
        if outbox.refused:
            outcome += f" {outbox.refused:,} refused as invalid, for some or all recipients, and given up."
    print("\n\n".join(map(str, messages)) or "There is nothing new to tell.", outcome, sep="\n\n")
    return 0
