"""Real dbt, for what only it can do. It has global state, so it always runs in a process of its own."""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from python_gate.contract import Project, Test
from python_gate.errors import ContractError
from python_gate.result import Verdict
from python_gate.temporary import TemporaryFolder

_DBT = "dbt.cli.main"
# A quarter of a short run of dbt is Python looking for garbage.
SELDOM_COLLECTS = "import atexit, gc; gc.set_threshold(200_000); atexit.register(gc.freeze)"


def options_for(folder: Path, profiles_dir: Path, target: str | None, variables: Mapping[str, Any]) -> list[str]:
    """The options that name a project to dbt."""
    options = ["--project-dir", str(folder), "--profiles-dir", str(profiles_dir)]
    if target:
        options += ["--target", target]
    if variables:
        import yaml

        try:
            options += ["--vars", yaml.safe_dump(dict(variables))]
        except yaml.YAMLError:
            raise ContractError("`vars` must hold what YAML can: texts, numbers, dates, lists and dicts.") from None
    return options


def options_of(project: Project, **more_vars: Any) -> list[str]:
    return options_for(project.folder, project.profiles_dir, project.target.name, {**project.vars, **more_vars})


def run_dbt(program: list[str], options: list[str], folder: Path, work: Path) -> str:
    """Run a module that takes dbt's options, with its artifacts in `work`, not the user's target folder."""
    quiet = ["--no-send-anonymous-usage-stats", "--no-use-colors", "--log-format", "text", "--log-level-file", "none"]
    paths = ["--target-path", str(work / "target"), "--log-path", str(work)]
    # With `-m`, Python would look in the project's folder first, and take a user's `random.py` for its own.
    start = f"{SELDOM_COLLECTS}; import runpy, sys; del sys.path[0]; "
    start += "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
    command = [sys.executable, "-W", "ignore", "-c", start, *program, *options, *quiet, *paths]
    environment = {**os.environ, "PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL
    )
    return (done.stdout + done.stderr).strip()


def call(function: str, arguments: Sequence[Any], options: list[str], folder: Path, work: Path | None = None) -> Any:
    """Call `module:function` with dbt's options and these arguments. If its process dies, this gives the output."""
    with TemporaryFolder() as exchange:
        (exchange / "arguments").write_bytes(pickle.dumps(arguments))
        output = run_dbt(["python_gate.project.in_dbt", function, str(exchange)], options, folder, work or exchange)
        answer = exchange / "answer"
        return pickle.loads(answer.read_bytes()) if answer.exists() else output


def listed(words: list[str], options: list[str], folder: Path, work: Path) -> tuple[list[dict[str, Any]], str]:
    """The nodes that `dbt ls` prints, and all of its output."""
    output = run_dbt([_DBT, "ls", "--quiet", "--log-level", "info", "--output", "json", *words], options, folder, work)
    return [json.loads(line) for line in output.splitlines() if line.startswith('{"')], output


def executed(words: list[str], options: list[str], folder: Path, work: Path) -> tuple[list[dict[str, Any]], str]:
    """The results of a dbt command, none if it stopped early, and its output."""
    output = run_dbt([_DBT, *words, "--write-json"], options, folder, work)
    report = work / "target/run_results.json"
    return json.loads(report.read_bytes())["results"] if report.exists() else [], output


def selected(project: Project, select: Sequence[str], exclude: Sequence[str]) -> frozenset[str]:
    """The unique ids of the data tests that dbt's `--select` and `--exclude` pick."""
    words = ["--resource-type", "test", "--output-keys", "unique_id"]
    words += [*(["--select", *select] if select else []), *(["--exclude", *exclude] if exclude else [])]
    with TemporaryFolder() as work:
        nodes, output = listed(words, options_of(project), project.folder, work)
    found = frozenset(node["unique_id"] for node in nodes)
    if not found:
        raise ContractError(
            f"The selection picks no test. Try it with `dbt ls --resource-type test`.\n{output}".strip()
        )
    return found


def verdicts(
    project: Project, tests: Sequence[Test], function: str = "python_gate.project.dbt_tests:run", *arguments: Any
) -> dict[str, Verdict]:
    """dbt's verdict on each test by unique id, from one `dbt test`."""
    unique_ids = [test.unique_id for test in tests]
    answer = call(function, [unique_ids, *arguments], options_of(project), project.folder)
    if isinstance(answer, str):
        return dict.fromkeys(unique_ids, Verdict("error", 0, answer))
    return {unique_id: answer.get(unique_id, Verdict("error", 0, "dbt did not run it")) for unique_id in unique_ids}
