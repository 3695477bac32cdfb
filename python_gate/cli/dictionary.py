"""`dq dictionary`"""

from __future__ import annotations

import argparse
from pathlib import Path

from python_gate import cli
from python_gate.errors import ContractError, GateError
from python_gate.outputs.dictionary import outdated
from python_gate.result import plural


def configure(parser: argparse.ArgumentParser) -> None:
    where = "where the pages go (default: docs/data-dictionary in the project)"
    parser.add_argument("--output", "-o", type=Path, metavar="DIR", help=where)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a page is out of date")
    cli.command(parser, run, "dq dictionary --check")


def run(args: argparse.Namespace) -> int:
    project = cli.open_gate(args).project
    folder = args.output or project.folder / "docs" / "data-dictionary"
    try:
        changes = outdated(project, folder)
        if args.check and changes:
            print(f"Out of date in {folder}:", *sorted(path.name for path in changes), sep="\n  ")
            print("Next: run `dq dictionary` without --check, and commit the result")
            return 1
        for path, text in changes.items():
            if text is None:
                path.unlink()
            else:
                folder.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise GateError(f"Can't use {error.filename}: {error.strerror}. Choose a folder with --output.") from None
    if faults := [table.fault for table in project.tables.values() if table.fault]:
        raise ContractError("\n".join([*faults, "The pages of the other tables are up to date."]))
    print(f"Updated {plural(len(changes), 'page')} in {folder}." if changes else f"{folder} is up to date.")
    return 0
