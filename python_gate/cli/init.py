"""`dq init`"""

from __future__ import annotations

import argparse

from python_gate import cli
from python_gate.project.cache import dbt_variable, find_project
from python_gate.project.install import install


def configure(parser: argparse.ArgumentParser) -> None:
    cli.command(parser, run, "dq init --project-dir analytics", as_json=True)


def run(args: argparse.Namespace) -> int:
    changes = install(find_project(args.project_dir or dbt_variable("PROJECT_DIR")))
    done = "Next: run `dbt build`, and commit these changes. After a clone, `dbt deps` installs the package."
    text = "\n".join([*changes, done]) if changes else "Nothing to change: the package and both hooks are there."
    cli.show(args, text, {"changes": changes})
    return 0
