"""Airflow 3 tasks that load through the gate, publish what passes, and test the warehouse."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from python_gate.errors import ContractError
from python_gate.integrations import require, shared
from python_gate.outputs.announce import alerts_are_on
from python_gate.result import BLOCKING, Check, Result, plural

require("airflow")

from airflow.providers.standard.operators.python import PythonOperator  # noqa: E402
from airflow.sdk import BaseOperator, Context, TaskGroup, TriggerRule  # noqa: E402
from airflow.sdk.exceptions import AirflowFailException  # noqa: E402

if TYPE_CHECKING:
    from python_gate.gate import Gate

RETRIES = 2  # Airflow's own default is none. As a parameter's default, it gives way to a DAG's `default_args`.
Selection = str | Sequence[str]
Value = TypeVar("Value")


def gated_load(
    table: str, extract: Callable[..., Any], *, gate: Gate | None = None, batch_id: str | None = None, **options: Any
) -> BaseOperator:
    """A task that loads what `extract` returns. That is called as a PythonOperator's, which takes the `options`."""
    options = {"task_id": f"load_{table.replace('.', '_')}", **options, "show_return_value_in_logs": False}
    return GatedLoad(table=table, python_callable=extract, gate=gate, batch_id=batch_id, **options)


def audited_build(
    select: Selection = (), *, exclude: Selection = (), gate: Gate | None = None, group_id: str = "dbt", **options: Any
) -> TaskGroup:
    """The tasks `build` and `soft_checks`. What follows the group waits for `build` alone. `options` go to both."""
    with TaskGroup(group_id, dag=options["dag"]) if "dag" in options else TaskGroup(group_id) as group:
        build = Build(task_id="build", select=select, exclude=exclude, gate=gate, **options)
        # Neither the group's followers nor the run's state heed a teardown. This one needs a build that succeeded.
        soft = SoftChecks(task_id="soft_checks", select=select, exclude=exclude, gate=gate, **options).as_teardown()
        soft.trigger_rule = TriggerRule.ALL_SUCCESS
        build >> soft
    return group


def warehouse_tests(
    select: Selection = (), *, exclude: Selection = (), gate: Gate | None = None, **options: Any
) -> BaseOperator:
    """`dq test` as a task. It judges the warehouse as of now, and fails when an `error` test does."""
    return WarehouseTests(select=select, exclude=exclude, gate=gate, **{"task_id": "dq_test", **options})


class GatedLoad(PythonOperator):
    template_fields = (*PythonOperator.template_fields, "batch_id")

    def __init__(
        self, *, table: str, gate: Gate | None, batch_id: str | None, retries: int = RETRIES, **options: Any
    ) -> None:
        super().__init__(retries=retries, **options)
        self.table = table
        self.gate = gate
        self.batch_id = batch_id

    def execute(self, context: Context) -> dict[str, Any]:
        with _opened(self.gate) as gate:
            gate.project.source(self.table)  # before a long extract
            result = shared.load(gate, self.table, super().execute(context), _as_of(context), self.batch_id)
        return _finish(context, shared.document(result), shared.refusal(result) if result.status == "blocked" else None)


class _OnSelection(BaseOperator):
    def __init__(
        self, *, select: Selection, exclude: Selection, gate: Gate | None, retries: int = RETRIES, **options: Any
    ) -> None:
        super().__init__(retries=retries, **options)
        self.select, self.exclude = (text.split() if isinstance(text, str) else [*text] for text in (select, exclude))
        self.gate = gate


class Build(_OnSelection):
    def execute(self, context: Context) -> dict[str, str]:
        from python_gate.integrations import publish

        with _opened(self.gate) as gate:
            statuses = publish.build(gate, self.select, self.exclude, _as_of(context))
            return _finish(context, statuses, publish.failure(gate.project, statuses))


class SoftChecks(_OnSelection):
    """It runs the `error` tests too, as their `warn_if` is a soft check."""

    def execute(self, context: Context) -> list[dict[str, Any]]:
        from python_gate.integrations import publish

        with _opened(self.gate) as gate:
            results = publish.soft_checks(gate, self.select, self.exclude, _as_of(context))
            _tell_owners(gate, results)
        return _finish_tests(context, results, ("warn", *BLOCKING))


class WarehouseTests(_OnSelection):
    def execute(self, context: Context) -> list[dict[str, Any]]:
        with _opened(self.gate) as gate:
            return _finish_tests(context, gate.test(self.select, self.exclude), BLOCKING)


@contextmanager
def _opened(gate: Gate | None) -> Iterator[Gate]:
    """No retry mends a faulty contract. A WarehouseError, or an extract's own, is left to Airflow's retries."""
    try:
        yield shared.or_nearest(gate)
    except ContractError as error:
        raise AirflowFailException(str(error)) from None


def _as_of(context: Context) -> dt.datetime | None:
    run = context["dag_run"]
    return shared.clock(run.data_interval_end or run.logical_date)


def _finish(context: Context, value: Value, failure: str | None) -> Value:
    if failure:
        context["ti"].xcom_push("return_value", value)
        raise AirflowFailException(failure)
    return value


def _finish_tests(context: Context, results: list[Result], failing: Sequence[str]) -> list[dict[str, Any]]:
    reports = []
    for result in results:
        shared.log.info("%s", result)
        if checks := [check for check in result.checks if check.status in failing]:
            reports.append(shared.report(f"{result.table}: {plural(len(checks), 'check')} failed", checks))
    return _finish(context, [*map(shared.document, results)], "\n".join(reports))


def _tell_owners(gate: Gate, results: list[Result]) -> None:
    """One message to each owner of a warning, which is never a page. The gate has paged what is worse."""
    warnings: dict[str | None, dict[str, list[Check]]] = {}
    for result in results:
        for check in result.checks:
            if check.status == "warn":
                warnings.setdefault(check.owner or result.owner, {}).setdefault(result.table, []).append(check)
    if warnings and alerts_are_on():
        from python_gate.outputs.channels import Message
        from python_gate.outputs.outbox import Outbox

        with Outbox(gate.state_dir).sending() as state:
            for owner, tables in warnings.items():
                parts = [shared.report(f"{table} is published, but:", checks) for table, checks in tables.items()]
                message = Message("digest", f"WARNING {', '.join(tables)}", "\n\n".join(parts))
                state.post(owner, message, f"soft checks {owner} {[*tables]}")
