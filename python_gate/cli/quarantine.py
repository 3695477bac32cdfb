"""`dq quarantine`."""

from __future__ import annotations

import argparse
import datetime as dt
import shlex
from pathlib import Path

from python_gate import cli
from python_gate.errors import DataQualityError, GateError
from python_gate.result import plural


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: dq quarantine list"
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, purpose: str, example: str, table_is_optional: bool = False) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        added.add_argument(
            "table", metavar="TABLE", nargs="?" if table_is_optional else None, help="such as shop.orders"
        )
        cli.command(added, _ACTIONS[name], f"dq quarantine {name} {example}", as_json=True)
        return added

    action("list", "count open rows by table, reason and owner", "shop.orders", table_is_optional=True)
    export = action("export", "write open rows to a file, for their owner to fix", "shop.orders fix.xlsx")
    export.add_argument("file", metavar="FILE", help="a .csv, .xlsx or .parquet file")
    replay = action("replay", "send open rows, or a fixed export, through the gate", "shop.orders fix.xlsx")
    replay.add_argument("file", metavar="FILE", nargs="?", help="an export with fixes (default: the rows as they are)")
    replay.add_argument(
        "--output", "-o", metavar="FILE", help="for rows that were screened: a Parquet file of those that pass"
    )
    discard = action("discard", "close open rows for good", 'shop.orders --matching not_null --reason "test orders"')
    discard.add_argument("--reason", required=True, help="why they will never be loaded")
    discard.add_argument(
        "--id", nargs="+", action="extend", dest="ids", metavar="ID", help="only rows with these values of _reject_id"
    )
    discard.add_argument("--matching", metavar="TEXT", help="only rows whose reject_reason has this text")
    prune = action("prune", "remove closed rows and their files", "--older-than 30d", table_is_optional=True)
    prune.add_argument("--older-than", required=True, type=cli.age, metavar="AGE", help="such as 30d or 12h")
    prune.add_argument("--include-open", action="store_true", help="remove open rows of that age too")


def _list(args: argparse.Namespace) -> int:
    groups = cli.open_gate(args).quarantine.list(args.table)
    now = dt.datetime.now(dt.timezone.utc)
    rows = [("TABLE", "ROWS", "OLDEST", "OWNER", "REASON")]
    for group in groups:
        hours = max(0, int((now - group["oldest"]).total_seconds() // 3600))
        age = plural(hours, "hour") if hours < 48 else plural(hours // 24, "day")
        rows.append(
            (group["table"], f"{group['rows']:,}", age, group["owner"] or "-", " ".join(group["reason"].split()))
        )
    lines = [cli.aligned(rows)]
    lines += [
        f"Next: `dq quarantine export {shlex.quote(group['table'])} fix.xlsx`, `replay` or `discard`"
        for group in groups[:1]
    ]
    cli.show(args, "\n".join(lines) if groups else "No open rows.", groups)
    return 0


def _export(args: argparse.Namespace) -> int:
    count = cli.open_gate(args).quarantine.export(args.table, args.file)
    replay = shlex.join(["dq", "quarantine", "replay", args.table, args.file])
    cli.show(
        args, f"Wrote {plural(count, 'row')} to {args.file}.\nNext: fix them, then `{replay}`", {"exported": count}
    )
    return 0


def _replay(args: argparse.Namespace) -> int:
    quarantine = cli.open_gate(args).quarantine
    if args.output:
        _refuse_to_overwrite(args.output)
    elif quarantine.has_screened_rows(args.table):
        raise GateError("These rows were screened for another loader. Name a Parquet file for it with --output.")
    try:
        result = quarantine.replay(args.table, args.file)
    except DataQualityError as error:
        result = error.result
    if args.output and result.accepted is not None:
        import pyarrow.parquet as pq

        pq.write_table(result.accepted, args.output)
    cli.show(args, result, result.to_dict())
    return int(result.status == "blocked")


def _refuse_to_overwrite(path: str) -> None:
    """Before any row is closed. A file that is there may hold the rows of an earlier replay."""
    try:
        Path(path).touch(exist_ok=False)
        Path(path).unlink()
    except OSError as error:
        raise GateError(f"Can't write {path}: {error.strerror}. Name a new file with --output.") from None


def _discard(args: argparse.Namespace) -> int:
    count = cli.open_gate(args).quarantine.discard(args.table, args.reason, ids=args.ids, matching=args.matching)
    cli.show(args, f"Discarded {plural(count, 'row')}.", {"discarded": count})
    return 0


def _prune(args: argparse.Namespace) -> int:
    count = cli.open_gate(args).quarantine.prune(args.older_than, args.table, include_open=args.include_open)
    cli.show(args, f"Removed {plural(count, 'row')}.", {"removed": count})
    return 0


_ACTIONS = {"list": _list, "export": _export, "replay": _replay, "discard": _discard, "prune": _prune}
