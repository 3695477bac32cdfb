"""Have dbt run some tests. It runs in dbt's process: see `commands.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import yaml
from dbt.cli.main import dbtRunner

from python_gate.project.parse import complaint, manifest_of
from python_gate.result import CheckStatus, Verdict

_TAG = "_dq_chosen"
_STATUS: dict[str, CheckStatus] = {"pass": "pass", "warn": "warn", "fail": "fail"}


def run(
    options: list[str],
    unique_ids: Sequence[str],
    batch_for: str | None = None,
    redirect: Callable[[Any], None] = lambda manifest: None,
) -> dict[str, Verdict] | str:
    """The verdicts by unique id, or dbt's complaint.

    `batch_for` names the source for which a batch stands in, and `redirect` may point the manifest at its stand-in.
    """
    manifest = manifest_of(options)
    if isinstance(manifest, str):
        return manifest
    for unique_id in unique_ids:  # dbt has no selector for an id, and a name may hold anything
        if node := manifest.nodes.get(unique_id):
            node.tags.append(_TAG)
    if batch_for:
        _prepare_for_batch(manifest, manifest.sources[batch_for])
        redirect(manifest)
    words = ["test", "--select", f"tag:{_TAG}", "--indirect-selection", "empty", "--no-fail-fast", "--no-write-json"]
    outcome: Any = dbtRunner(manifest).invoke([*words, "--log-level", "none", *_without_recording(options)])
    if outcome.exception:
        return complaint(outcome.exception)
    results = outcome.result.results
    hooks = [result.message for result in results if result.node.resource_type == "operation" and result.failures]
    return {
        result.node.unique_id: Verdict(
            _STATUS.get(str(result.status), "error"),
            result.failures or 0,
            complaint(result.message or "; ".join(map(str, hooks))),
        )
        for result in results
    }


def _prepare_for_batch(manifest: Any, source: Any) -> None:
    """The batch isn't accepted yet, so no hook may see it and no failing row is stored."""
    for unique_id, node in list(manifest.nodes.items()):
        if node.resource_type == "operation":
            del manifest.nodes[unique_id]
        elif node.resource_type == "test":
            node.config.store_failures = False
    for settings in (source.meta, source.config.extra):  # dbt-duckdb would read the file, and not the batch
        settings.pop("external_location", None)


def _without_recording(options: list[str]) -> list[str]:
    """The gate records these verdicts itself. Of two `--vars`, dbt takes the last."""
    given = yaml.safe_load(options[options.index("--vars") + 1]) if "--vars" in options else {}
    return [*options, "--vars", yaml.safe_dump(given | {"dq_record": False})]
