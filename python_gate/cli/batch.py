"""`dq check` and `dq load`."""

from __future__ import annotations

import argparse
import datetime as dt

from python_gate import cli
from python_gate.errors import DataQualityError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a source table, such as shop.orders")
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx; several are one batch"
    )
    parser.add_argument(
        "--as-of", type=moment, metavar="TIME", help="the clock for freshness and history (ISO; UTC unless it says)"
    )
    parser.add_argument("--batch-id", metavar="ID", help="a new one says that equal rows are a new batch")
    cli.command(parser, run, f"dq {parser.prog.split()[-1]} shop.orders orders.csv", as_json=True)


def moment(text: str) -> dt.datetime:
    time = dt.datetime.fromisoformat(text.replace("Z", "+00:00"))
    return time if time.tzinfo else time.replace(tzinfo=dt.timezone.utc)


def run(args: argparse.Namespace) -> int:
    try:
        result = getattr(cli.open_gate(args), args.command)(
            args.table, args.files, as_of=args.as_of, batch_id=args.batch_id
        )
    except DataQualityError as error:
        result = error.result
    cli.show(args, result, result.to_dict())
    return int(result.status == "blocked")
