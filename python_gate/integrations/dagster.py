"""A Dagster asset that loads through the gate, with an asset check for each test of its contract."""

# Dagster reads the annotation of `context` at run time, so this module doesn't postpone annotations.
import datetime as dt
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from python_gate.contract import Contract, Test
from python_gate.errors import ContractError
from python_gate.gate import Gate
from python_gate.integrations import require, shared
from python_gate.result import BLOCKING, Check, Result

require("dagster")

import dagster as dg  # noqa: E402

_OWN = {
    "format": "Every row can be read.",
    "schema": "The batch has the contract's columns.",
    "type": "Every value fits its column's type.",
    "volume": "The number of rows is between `min_rows` and `max_rows`.",
    "learned_volume": "The number of rows is about as usual.",
    "quarantine_rate": "The share of rejected rows is at most `max_quarantine_rate`.",
    "repeat": "The batch is new, or a retry.",
}


def gated_asset(
    table: str,
    extract: Callable[..., Any],
    *,
    gate: Gate | None = None,
    batch_id: Callable[[dg.AssetExecutionContext], str] | None = None,
    **options: Any,
) -> dg.AssetsDefinition:
    """An asset that loads what `extract()` or `extract(context)` returns. `options` go to `dagster.asset`."""
    loader = shared.or_nearest(gate)
    project = loader.project
    # A faulty contract fails its own asset when that runs, and not the whole code location.
    named = project.tables.get(table)
    contract = named if named and named.kind == "source" else project.source(table)
    key = dg.AssetKey.from_coercible(options.pop("key", None) or _key(contract))
    specs = _specs(key, contract)
    parameters = inspect.signature(extract).parameters.values()
    takes_context = any(
        p.name == "context" or (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD) for p in parameters
    )

    def load(context: dg.AssetExecutionContext) -> Iterator[Any]:
        try:
            loader.project.source(table)
            data = extract(context) if takes_context else extract()
            result = shared.load(loader, table, data, _as_of(context), batch_id(context) if batch_id else None)
        except ContractError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        outcomes = [_outcome(spec, _found(result, check_id), result) for check_id, spec in specs.items()]
        metadata: dict[str, Any] = {name: value for name, value in shared.document(result).items() if name != "checks"}
        metadata["skipped_lines"] = metadata.pop("skipped")
        if skipped := {check.name: check.without_data().found for check in result.checks if check.status == "skipped"}:
            metadata["skipped"] = skipped
        if result.status == "blocked":
            # A failed blocking check alone would leave a materialization on record.
            yield from outcomes
            raise dg.Failure(shared.refusal(result), metadata, allow_retries=False)
        yield dg.MaterializeResult(metadata=metadata, check_results=outcomes)

    defaults: dict[str, Any] = {"description": contract.description or None, "kinds": {"duckdb"}}
    asset: dg.AssetsDefinition = dg.asset(key=key, check_specs=[*specs.values()], **(defaults | options))(load)
    return asset


def _key(contract: Contract) -> list[str] | str:
    """As dagster-dbt does it: the table's `meta.dagster.asset_key`, else the source's and the table's names."""
    return (contract.meta.get("dagster") or {}).get("asset_key") or contract.name.split(".", 1)


def _specs(key: dg.AssetKey, contract: Contract) -> dict[str, dg.AssetCheckSpec]:
    """By the id of the test."""
    settings = contract.settings
    applies = {
        "learned_volume": settings.learn_volume,
        "quarantine_rate": "quarantine" in (settings.row_failures, *(test.row_failures for test in contract.tests)),
        "repeat": settings.load == "append",
    }
    own = [
        Test(name, name, name, severity="warn" if name == "learned_volume" else "error", description=words)
        for name, words in _OWN.items()
        if applies.get(name, True)
    ]
    specs = {}
    taken = set()
    # A test that no batch can run, such as a singular one, would be a check that never passes.
    for test in (*own, *contract.key_tests, *(test for test in contract.tests if not test.skip)):
        # The name that dbt makes up changes with a threshold, which would cut the check's history.
        made_up = f"source_{test.test}_" in test.name or f"{test.test}_{test.via}_" in test.name
        name = re.sub(r"\W+", "_", test.id if made_up else test.name, flags=re.ASCII)
        while name in taken:
            name += "_"
        taken.add(name)
        specs[f"own {test.id}" if test in own else test.id] = dg.AssetCheckSpec(
            name,
            asset=key,
            description=test.description or (f"Expects {test.rule.expects}." if test.rule else None),
            blocking=test.severity == "error",
            metadata={"owner": test.owner or contract.owner, "location": test.location or contract.location},
        )
    return specs


def _found(result: Result, check_id: str) -> list[Check]:
    """The checks behind an asset check; `type` has one for each bad column."""
    own = check_id.removeprefix("own ")
    checks = [c for c in result.checks if (c.test == own if own != check_id else c.id == check_id)]
    # The gate reports `repeat` only when it fails, and judges it whenever it judges the volume.
    if check_id == "own repeat" and not checks and any(check.test == "volume" for check in result.checks):
        return [Check("repeat", "repeat", "pass", owner=result.owner)]
    why = "it didn't run: the batch could not be read, or the contract has changed since this code was loaded"
    return checks or [Check(own, own, "skipped", owner=result.owner, found=why)]


def _outcome(spec: dg.AssetCheckSpec, checks: list[Check], result: Result) -> dg.AssetCheckResult:
    worst = max(checks, key=lambda check: (check.status in BLOCKING, check.status != "pass"))
    passed = worst.status == "pass"
    # Rows that went to quarantine failed an `error` test, and yet stop nothing.
    blocks = spec.blocking if passed else worst.status in BLOCKING and result.status == "blocked"
    message = "\n".join(check.without_data().summary for check in checks)
    return dg.AssetCheckResult(
        check_name=spec.name,
        passed=passed,
        severity=dg.AssetCheckSeverity.ERROR if blocks else dg.AssetCheckSeverity.WARN,
        description=message or None,
        metadata={
            "status": worst.status,
            "failures": sum(check.failures for check in checks),
            "failing_rows": sum(check.failing_rows for check in checks),
            "owner": worst.owner,
            "message": message,
        },
    )


def _as_of(context: dg.AssetExecutionContext) -> dt.datetime | None:
    partitions = context.assets_def.partitions_def
    timed = isinstance(partitions, dg.TimeWindowPartitionsDefinition) or (
        isinstance(partitions, dg.MultiPartitionsDefinition) and partitions.has_time_window_dimension
    )
    return shared.clock(context.partition_time_window.end) if timed else None
