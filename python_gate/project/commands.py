"""Real dbt, for what only it can do: select tests, and run those that the gate doesn't know."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from python_gate.contract import Project, Test
from python_gate.errors import ContractError
from python_gate.result import CheckStatus, Verdict
from python_gate.temporary import TemporaryFolder

_DBT = "dbt.cli.main"
_STATUS: dict[str, CheckStatus] = {"pass": "pass", "warn": "warn", "fail": "fail"}


def run_dbt(program: list[str], options: list[str], folder: Path, work: Path) -> str:
    """Run a module that takes dbt's options, with its artifacts in `work`, not the user's target folder."""
    quiet = ["--no-send-anonymous-usage-stats", "--no-use-colors", "--log-level-file", "none"]
    paths = ["--target-path", str(work / "target"), "--log-path", str(work)]
    # With `-m`, Python would look in the project's folder first, and take a user's `random.py` for its own.
    start = "import runpy, sys; del sys.path[0]; runpy.run_module(sys.argv.pop(1), run_name='__main__')"
    command = [sys.executable, "-W", "ignore", "-c", start, *program, *options, *quiet, *paths]
    environment = {**os.environ, "PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL
    )
    return (done.stdout + done.stderr).strip()


def listed(words: list[str], options: list[str], folder: Path, work: Path) -> tuple[list[dict[str, Any]], str]:
    """The nodes that `dbt ls` prints, and all of its output."""
    output = run_dbt([_DBT, "ls", "--quiet", "--output", "json", *words], options, folder, work)
    return [json.loads(line) for line in output.splitlines() if line.startswith('{"')], output


def executed(words: list[str], options: list[str], folder: Path, work: Path) -> tuple[list[dict[str, Any]], str]:
    """The results of a dbt command, none if it stopped early, and its output."""
    output = run_dbt([_DBT, *words, "--write-json"], options, folder, work)
    report = work / "target/run_results.json"
    return json.loads(report.read_bytes())["results"] if report.exists() else [], output


def selected(options: list[str], folder: Path, select: Sequence[str], exclude: Sequence[str]) -> frozenset[str]:
    """The unique ids of the data tests that dbt's `--select` and `--exclude` pick."""
    words = ["--resource-type", "test", "--output-keys", "unique_id"]
    words += [*(["--select", *select] if select else []), *(["--exclude", *exclude] if exclude else [])]
    with TemporaryFolder() as work:
        nodes, output = listed(words, options, folder, work)
    found = frozenset(node["unique_id"] for node in nodes)
    if not found:
        raise ContractError(
            f"The selection picks no test. Try it with `dbt ls --resource-type test`.\n{output}".strip()
        )
    return found


def verdicts(tests: Sequence[Test], options: list[str], folder: Path) -> dict[str, Verdict]:
    """dbt's verdict on each test by unique id, from one `dbt test`. The gate records them, so `dq.record` doesn't."""
    words = ["test", "--quiet", "--no-fail-fast", "--indirect-selection", "empty"]
    words += ["--vars", "{dq_record: false}", "--select", *(test.selector for test in tests)]
    with TemporaryFolder() as work:
        results, output = executed(words, options, folder, work)
    ran = {
        result["unique_id"]: Verdict(_STATUS.get(result["status"], "error"), result["failures"] or 0, result["message"])
        for result in results
    }
    return {
        test.unique_id: ran.get(test.unique_id, Verdict("error", 0, output or "dbt did not run it")) for test in tests
    }


def verdicts_on_copy(tests: Sequence[Test], project: Project, copy: Path, attach: dict[str, str]) -> dict[str, Verdict]:
    """As `verdicts`, with the scratch database `copy` standing in for the warehouse, and other files read-only."""
    target = project.target
    output = {
        "type": "duckdb",
        "path": str(copy),
        "schema": target.schema,
        "threads": 2,
        "settings": {"TimeZone": "UTC"},
        "attach": [{"path": path, "alias": f'"{alias}"', "read_only": True} for alias, path in attach.items()],
    }
    profile = {target.profile: {"target": target.name, "outputs": {target.name: output}}}
    copy.with_name("profiles.yml").write_text(json.dumps(profile))
    options = ["--project-dir", str(project.folder), "--profiles-dir", str(copy.parent), "--target", target.name]
    return verdicts(tests, options, project.folder)
