"""`dq init`"""

from __future__ import annotations

import argparse
from contextlib import suppress

from python_gate import cli
from python_gate.errors import ContractError
from python_gate.outputs.guards import summary
from python_gate.project.cache import dbt_variable, find_project
from python_gate.project.install import install
from python_gate.project.prepare import DbtOptions


def configure(parser: argparse.ArgumentParser) -> None:
    cli.command(parser, run, "dq init --project-dir analytics", as_json=True)


def run(args: argparse.Namespace) -> int:
    folder = find_project(args.project_dir or dbt_variable("PROJECT_DIR"))
    changes, notes = install(folder, DbtOptions(args.profiles_dir, args.target, cli.given_vars(args)))
    lines = [*changes, *(f"Note: {note}" for note in notes)]
    if changes:
        lines.append("Next: run `dbt build`, and commit these changes. After a clone, `dbt deps` installs the package.")
    else:
        lines.append("Nothing to change: the package and its hooks are there.")
    with suppress(ContractError):  # dbt can't parse the project, which a note has said
        lines.append(f"{summary(cli.open_gate(args).project)}. `dq explain` lists them.")
    cli.show(args, "\n".join(lines), {"changes": changes, "notes": notes})
    return 0
