"""`dq status`"""

from __future__ import annotations

import argparse
import datetime as dt

from python_gate import cli
from python_gate.contract import Project
from python_gate.errors import GateError
from python_gate.outputs.problem import owners_of
from python_gate.outputs.problems import is_unaudited, problems
from python_gate.outputs.status import status, unaudited
from python_gate.outputs.timeline import has_runs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--owner", help="only what concerns this owner's tables and checks")
    cli.command(parser, run, "dq status --owner payments", as_json=True)


def run(args: argparse.Namespace) -> int:
    gate = cli.open_gate(args)
    project = gate.project
    now = dt.datetime.now(dt.timezone.utc)
    with gate.history() as con:
        found = problems(project, con, now)
        is_recorded = has_runs(con)
    bare = [table for table in project.tables.values() if is_unaudited(table)]
    if args.owner:
        _refuse_unknown(project, args.owner)
        found = [problem for problem in found if args.owner in problem.concerns(project.tables[problem.table])]
        bare = [table for table in bare if args.owner in owners_of(table)]
    blocked = any(problem.blocks for problem in found)
    names = sorted(table.name for table in bare)
    parts = [f"Target: {project.target.name}", status(found, now, is_recorded)]
    if names:
        parts.append(unaudited(names))
    document = {
        "target": project.target.name,
        "blocked": blocked,
        "problems": [problem.to_dict() for problem in found],
        "unaudited": names,
    }
    cli.show(args, "\n\n".join(parts), document)
    return int(blocked)


def _refuse_unknown(project: Project, owner: str) -> None:
    """A misspelt owner must not look healthy."""
    known = {name for table in project.tables.values() for name in owners_of(table) if name}
    if owner not in known:
        raise GateError(f"Nothing has the owner {owner!r}. Choose from: {', '.join(sorted(known)) or 'none'}.")
