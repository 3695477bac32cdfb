"""The way of one batch on Spark."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyspark.sql

from python_gate import sql
from python_gate.contract import Contract
from python_gate.engine import learned
from python_gate.engine.extra import Extra
from python_gate.engine.judge import judge
from python_gate.engine.session import SqlError
from python_gate.errors import ContractError, WarehouseError
from python_gate.gate.passage import announced
from python_gate.landing import Call, Standing
from python_gate.result import Result
from python_gate.spark import frames
from python_gate.spark.session import SparkMarks, SparkSession
from python_gate.spark.store import Store
from python_gate.store.quarantine import Rejected


@contextmanager
def _on(spark: Any, contract: Contract) -> Iterator[SparkSession]:
    try:
        with sql.for_spark(), closing(SparkSession(spark)) as db:
            yield db
    except SqlError as error:
        said = str(error).partition("]")[0] + "]" if contract.sensitive else error
        raise WarehouseError(f"Spark refused a statement: {said}\nFix that, then run this again.") from None


def _refuse_what_spark_lacks(contract: Contract, data: Any, call: Call, extra: Sequence[Extra]) -> None:
    settings = contract.settings
    if not isinstance(data, pyspark.sql.DataFrame):
        raise ContractError(
            "The dbt target is Spark, so the batch must be a Spark DataFrame. Read it with `spark.read`."
        )
    if data.isStreaming:
        raise ContractError("A stream has no end to judge. Call the gate on each batch, in `foreachBatch`.")
    if extra:
        raise ContractError("`extra` would bring the whole batch to the driver. State the rule as a `dq.expression`.")
    if call.command == "load" and settings.load != "append":
        raise ContractError(
            f"{contract.location}: on Spark the gate refuses `load: {settings.load}`, as it could not finish or undo "
            "one that was interrupted. Use `load: append`, and pick each key's newest row in a dbt model."
        )
    if call.command == "load" and settings.quarantine_uri:
        raise ContractError(
            f"{contract.location}: on Spark, dq.rejected_rows is in your lake already. Remove `quarantine_uri`."
        )


def run(contract: Contract, data: Any, call: Call, extra: Sequence[Extra], state_dir: Path) -> Result:
    _refuse_what_spark_lacks(contract, data, call, extra)
    with _on(data.sparkSession, contract) as db:
        contract = frames.in_spark_types(db, contract)
        store = Store(db, contract)
        batch = frames.batch(db, data, contract, store.columns)
        appends = contract.settings.load == "append" and bool(batch.fields)
        fingerprint = store.fingerprint(batch) if appends and (store.columns or call.command == "load") else ""
        earlier = store.earlier(batch, call, fingerprint) if fingerprint else None
        volumes = store.volumes(call.clock - learned.WINDOW, call.clock) if contract.settings.learn_volume else ()
        # Named by its rows, a batch that died before it was recorded is found again by its retry.
        call = replace(call, default_batch_id=fingerprint)
        landing = judge(db, contract, batch, Standing(store.columns, {}, earlier, volumes), call, marking=SparkMarks)
        result = replace(landing.result, in_project=False)  # the `dq` commands that it would suggest need DuckDB
        if call.command == "check":
            return result
        store.ensure_history()
        if landing.result.lands:
            if landing.rejected:
                store.set_aside(landing)
            store.land(landing, again=earlier is not None)
        store.record(landing, fingerprint=fingerprint)
    return announced(result, state_dir)


def open_rows(contract: Contract) -> Sequence[Rejected]:
    spark = pyspark.sql.SparkSession.getActiveSession()
    if spark is None:
        raise WarehouseError("The dbt target is Spark, and no session is active. Start one first.")
    with _on(spark, contract) as db:
        return Store(db, contract).open_rows()
