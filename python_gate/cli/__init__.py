"""The `dq` command. Each subcommand is a module here, imported only when called, with `configure(parser)`."""

from __future__ import annotations

import argparse
import datetime as dt
import gc
import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from python_gate.errors import GateError
from python_gate.result import printable

if TYPE_CHECKING:
    from python_gate.gate import Gate

# Command: its module, and what it does.
COMMANDS = {
    "check": ("batch", "judge files by a source's contract, and write nothing"),
    "load": ("batch", "judge files by a source's contract, and land them"),
    "batches": ("batches", "list a table's batches, with their files, counts and status"),
    "undo": ("undo", "make a table what it would be had a batch never come"),
    "backtest": ("backtest", "hold a table's stored batches to today's contract, and write nothing"),
    "test": ("test", "run the project's data tests on the warehouse"),
    "explain": ("explain", "show which tests guard a table, and what a failure of each does"),
    "status": ("status", "show what is blocked, stale, failing or piling up"),
    "quarantine": ("quarantine", "list, export, replay, discard or prune rejected rows"),
    "history": ("history", "prune old history"),
    "report": ("report", "write the data health report, one HTML file"),
    "digest": ("digest", "send each owner what nobody has told them yet"),
    "dictionary": ("dictionary", "write a Markdown page for each table"),
    "suggest": ("suggest", "print a contract that fits some good files"),
    "import": ("soda", "print the dbt YAML for another tool's checks"),
    "init": ("init", "add the package and its hooks to a dbt project"),
}


def command(
    parser: argparse.ArgumentParser,
    run: Callable[[argparse.Namespace], int],
    example: str,
    *,
    project: bool = True,
    as_json: bool = False,
) -> None:
    """Give a parser its action, its example and the options that commands share."""
    parser.set_defaults(run=run)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = f"example:\n  {example}"
    if project:
        parser.add_argument("--project-dir", metavar="DIR", help="the dbt project (default: the nearest one)")
        parser.add_argument("--profiles-dir", metavar="DIR", help="the folder of profiles.yml")
        parser.add_argument("--target", "-t", help="the profile's target")
        parser.add_argument("--vars", metavar="YAML", help="dbt's variables, such as '{region: north}'")
    if as_json:
        parser.add_argument("--json", action="store_true", help="print one JSON document and nothing else")


def age(text: str) -> dt.timedelta:
    """An option's value such as 30d."""
    found = re.fullmatch(r"(\d{1,4}) ?([hdw])", text)
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not an age; write one such as 30d, 12h or 4w")
    return dt.timedelta(hours=int(found[1]) * {"h": 1, "d": 24, "w": 168}[found[2]])


def open_gate(args: argparse.Namespace) -> Gate:
    from python_gate.gate import Gate

    return Gate(args.project_dir, profiles_dir=args.profiles_dir, target=args.target, vars=given_vars(args))


def given_vars(args: argparse.Namespace) -> Any:
    if not args.vars:
        return None
    import yaml

    try:
        return yaml.safe_load(args.vars)
    except yaml.YAMLError:
        raise GateError("--vars is not valid YAML. Write it as for dbt, such as '{region: north}'.") from None


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Cells as the lines of a table."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)


def show(args: argparse.Namespace, text: object, document: object) -> None:
    print(json.dumps(document, indent=2, default=str) if args.json else _for_terminal(text))


def _for_terminal(text: object) -> str:
    """A heading or a file's name may hold control characters."""
    return "\n".join(map(printable, str(text).split("\n")))


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return 130


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="dq",
        description="Your dbt tests, run before the data lands.",
        epilog="Exit codes: 0 accepted, 1 bad data, 2 bad contract or usage, 3 the warehouse is unavailable.",
    )
    parser.add_argument("--version", action="version", version=_version() if "--version" in words else "")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module, purpose) in COMMANDS.items():
        subparser = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if words[:1] == [name]:
            import_module(f"{__name__}.{module}").configure(subparser)
    args = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="dq: %(message)s", level=logging.WARNING)
    try:
        return int(args.run(args))
    except GateError as error:
        print(_for_terminal(error), file=sys.stderr)
        if getattr(args, "json", False):
            print(json.dumps({"error": type(error).__name__, "message": str(error)}))
        return error.exit_code
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _version() -> str:
    from importlib.metadata import version  # it is slow to import

    return f"dq-gate {version('dq-gate')}"


def program() -> int:
    """`main` as a process of its own, whose start and end would otherwise be spent looking for garbage."""
    gc.set_threshold(200_000)
    if sys.argv[1:2] in (["check"], ["load"], ["suggest"]):
        import_module("python_gate.inputs.startup").as_command()
    code = main()
    gc.freeze()
    return code
