"""`dbt build` for a scheduler's task: audited, without the `warn` tests, and with a verdict that holds no values."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from typing import Any

from python_gate.contract import Contract, Project, Test
from python_gate.errors import ContractError, WarehouseError
from python_gate.gate import Gate
from python_gate.integrations import selection
from python_gate.integrations.shared import log
from python_gate.project.commands import executed, listed, options_of
from python_gate.result import Result
from python_gate.temporary import TemporaryFolder

_LOCKED = "Could not set lock on file"


def build(gate: Gate, select: Sequence[str], exclude: Sequence[str], as_of: dt.datetime | None) -> dict[str, str]:
    """dbt's status of each node, by unique id."""
    project = gate.project
    options = options_of(project, dq_as_of=as_of.isoformat()) if as_of else options_of(project)
    # A `warn` test that can't run would fail the build. Under `--exclude`, the audit counts only the selected tests.
    exclude = [*exclude, "config.severity:warn"]
    with TemporaryFolder() as work:
        words = ["--write-json", "--output-keys", "unique_id", "config"]
        nodes, listing = listed(words, options + selection.as_given(select, exclude), project.folder, work)
        _refuse_unaudited(project, nodes, listing)
        options += selection.with_own_tests(select, exclude, {node["unique_id"] for node in nodes}, work)
        if project.target.adapter == "duckdb":
            with gate.history(write=True):  # waits for the file, which dbt does only if its profile says so
                pass
        results, output = executed(["build"], options, project.folder, work)
    log.info("%s", output)
    statuses = {result["unique_id"]: result["status"] for result in results}
    # What dbt's own retries got past is in its output too.
    errors = [result["message"] or "" for result in results if result["status"] == "error"] if results else [output]
    if any(_LOCKED in error for error in errors):
        raise WarehouseError(f"Another process took {project.target.path} from dbt. Close it, then run this again.")
    if not results:
        raise ContractError("dbt stopped before it built anything. Fix what its output, in this task's log, names.")
    gate.announce()
    return statuses


def soft_checks(gate: Gate, select: Sequence[str], exclude: Sequence[str], as_of: dt.datetime | None) -> list[Result]:
    """The results of the selection's tests on the tables as published, `warn` tests included."""
    if exclude:
        select = selection.tests_of(gate.project, select, exclude)
        if not select:
            return []
    try:
        return gate.test(select, as_of=as_of)
    except ContractError as error:
        if "picks no test" not in str(error):
            raise
        return []


def _refuse_unaudited(project: Project, nodes: list[dict[str, Any]], listing: str) -> None:
    """Without the hook, `dbt build` publishes a table first and tests it afterwards."""
    if not nodes:
        raise ContractError(f"The selection picks nothing. Try it with `dbt ls`.\n{listing}".strip())
    bare = {node["unique_id"] for node in nodes if _lacks_hook(node["config"])}
    names = [
        table.name
        for table in project.tables.values()
        if table.kind in ("model", "snapshot")
        and table.unique_id in bare
        and any(test.severity == "error" for test in table.tests)
    ]
    if names:
        raise ContractError(
            f"Nothing was built: {', '.join(names)} would be published before being tested. Add the hook `dq.audit()`"
            " with `dq init`, or opt a model out with config(meta={'dq_audit': false})."
        )


def _lacks_hook(config: dict[str, Any]) -> bool:
    exempt = config.get("materialized") in ("view", "ephemeral") or (config.get("meta") or {}).get("dq_audit") is False
    return not exempt and not any("dq.audit" in hook["sql"] for hook in config.get("post-hook", ()))


def failure(project: Project, statuses: dict[str, str]) -> str | None:
    """What failed, and whose it is. dbt's own messages may quote values."""
    known: dict[str, Contract | Test] = {table.unique_id: table for table in project.tables.values()}
    known |= {test.unique_id: test for table in project.tables.values() for test in table.tests}
    lines = []
    for unique_id, status in statuses.items():
        if status in ("error", "fail", "partial success"):
            node = known.get(unique_id)
            owner = f" (owner: {node.owner})" if node and node.owner else ""
            lines.append(f"- {unique_id.split('.')[0]} {node.name if node else unique_id.split('.', 2)[2]}{owner}")
    step = "Next: `dq status` and this task's log say why"
    return "\n".join(["dbt build failed:", *lines, step]) if lines else None
