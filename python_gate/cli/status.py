"""`dq status`"""

from __future__ import annotations

import argparse
import datetime as dt

from python_gate import cli
from python_gate.errors import GateError
from python_gate.outputs.problems import is_unaudited, problems
from python_gate.outputs.status import status, unaudited


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--owner", help="only what is this owner's")
    cli.command(parser, run, "dq status --owner payments", as_json=True)


def run(args: argparse.Namespace) -> int:
    gate, now = cli.open_gate(args), dt.datetime.now(dt.timezone.utc)
    project = gate.project
    with gate.history() as con:
        found = problems(project, con, now)
        recorded = con.execute("from runs limit 1").fetchall()
    bare = [table for table in project.tables.values() if is_unaudited(table)]
    if args.owner:
        known = {part.owner for table in project.tables.values() for part in table.tests if part.owner}
        known |= {table.owner for table in project.tables.values() if table.owner}
        known |= {owner for problem in found for owner in problem.owners}
        if args.owner not in known:  # a misspelt owner must not look healthy
            raise GateError(f"Nothing has the owner {args.owner!r}. Choose from: {', '.join(sorted(known)) or 'none'}.")
        found = [problem for problem in found if args.owner in problem.owners]
        bare = [table for table in bare if args.owner in (table.owner, *(test.owner for test in table.tests))]
    blocked = any(problem.blocks for problem in found)
    text = status(found, now) if found or recorded else "No run is recorded yet. Start with `dq load` or `dq test`."
    names = sorted(table.name for table in bare)
    if names:
        text += f"\n\n{unaudited(names)}"
    document = {"blocked": blocked, "problems": [problem.to_dict() for problem in found], "unaudited": names}
    cli.show(args, text, document)
    return int(blocked)
