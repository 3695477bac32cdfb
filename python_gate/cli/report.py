"""`dq report`"""

from __future__ import annotations

import argparse
import datetime as dt
from pathlib import Path

from python_gate import cli
from python_gate.errors import GateError
from python_gate.outputs.report import report


def configure(parser: argparse.ArgumentParser) -> None:
    where = "the file to write (default: dq-report.html)"
    parser.add_argument("--output", "-o", type=Path, default=Path("dq-report.html"), metavar="FILE", help=where)
    cli.command(parser, run, "dq report --output public/health.html")


def run(args: argparse.Namespace) -> int:
    gate = cli.open_gate(args)
    project = gate.project
    with gate.history() as con:
        page = report(project, con, dt.datetime.now(dt.timezone.utc))
    try:
        args.output.parent.mkdir(parents=True, exist_ok=True)
        args.output.write_text(page, encoding="utf-8", newline="\n")
    except OSError as error:
        raise GateError(f"Can't write {args.output}: {error.strerror}. Choose a file with --output.") from None
    print(f"Wrote {args.output}. Open it in a browser.")
    return 0
