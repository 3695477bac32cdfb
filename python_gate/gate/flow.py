"""The way of every batch, whatever the command and the destination. Only this file knows the order.

1. Read and type each job's data. That is the slow part, so it happens before the lock.
2. Hold the warehouse. For each job, parents first, look up the table's state and judge the batch: that gives a Change.
3. Commit all the changes in one transaction, unless the call only checks.
4. Let go, write the files under `quarantine_uri`, and tell whoever should know.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

from python_gate import temporary
from python_gate.batch import BATCH_ID, LOADED_AT, Batch, Fault
from python_gate.change import Change
from python_gate.contract import Contract, Project
from python_gate.database import Db, Destination, Extract
from python_gate.engine import decide, growth, learned
from python_gate.engine.dbts_view import shrinking, tables_after
from python_gate.engine.judge import judge
from python_gate.engine.loading import Loading
from python_gate.errors import DataQualityError, SqlError, WarehouseError
from python_gate.gate import catch_up, exporting, screening, with_dbt
from python_gate.gate.jobs import parents_first, read_each_other, refuse_unsupported, statements_worded
from python_gate.job import Call, Job, TableShape, TableState
from python_gate.outputs.announce import announce
from python_gate.result import Result, Verdict
from python_gate.store import commit, crashes, exports, ledger
from python_gate.store.history import History

log = logging.getLogger("dq")
_TOGETHER = "together"


class _Typed(NamedTuple):
    """A job whose data has been read."""

    job: Job
    extract: Extract
    shape: TableShape  # of the table that the batch was typed for
    batch: Batch
    verdicts: Mapping[str, Verdict] = {}  # real dbt's, on the tests that only it can run

    def under(self, contract: Contract) -> _Typed:
        return self._replace(job=self.job._replace(contract=contract))


def run(destination: Destination, project: Project, jobs: Sequence[Job], call: Call) -> list[Result]:
    """Gives the results, parents first. A blocked batch is a result of `check`, and an error of any other command."""
    with ExitStack() as stack:
        db = stack.enter_context(destination.connect(any(job.contract.reads_other_tables for job in jobs)))
        stack.enter_context(statements_worded(db, jobs))
        refuse_unsupported(db, jobs, call)
        if call.writes:
            temporary.remove_abandoned()
            if destination.crash_dir:
                stack.enter_context(crashes.noted(destination.crash_dir, jobs, call))

        def read(job: Job) -> _Typed:
            extract = stack.enter_context(closing(db.stage(job)))
            return _typed(db, call, job, extract, _expected_shape(destination, db, job))

        batches = [
            read(catch_up.before_reading(db, call, job, lambda alone: read(alone).batch)) for job in parents_first(jobs)
        ]
        batches = _with_dbts_help(destination, db, project, call, batches)

        with db.hold(call.writes, [job.contract.name for job in jobs]):
            history = History.of(db).upgraded() if call.writes else History.of(db)
            changes = _judge_all(destination, history, call, batches)
            if not call.writes:
                return _results(db, project, changes)
            changes = [screening.with_accepted(db, change) for change in changes]
            changes, recorded_in = _commit(history, call, changes, project)
            has_files_to_write = _tidy_up(destination, recorded_in, call)

    if has_files_to_write:
        exporting.finish_exports(destination)
    return _announced(destination, _results(db, project, changes))


def _expected_shape(destination: Destination, db: Db, job: Job) -> TableShape:
    if shape := destination.known_shapes.get(job.contract.relation):
        return shape
    with db.hold(write=False):
        return ledger.shape(History.of(db), job.contract)


def _typed(db: Db, call: Call, job: Job, extract: Extract, shape: TableShape) -> _Typed:
    stored = {name: kind for name, kind in shape.columns.items() if name not in (BATCH_ID, LOADED_AT)}
    batch = extract.typed(stored, shape.spellings)
    try:
        batch = db.settled(batch)
        if call.command == "load" and batch.relation:
            batch = batch._replace(fingerprint=db.fingerprint(batch))
    except SqlError as error:
        batch = _damaged(batch, error)
    if call.writes and not call.screens and job.contract.settings.load == "append":
        for file in batch.files:  # so that the warehouse isn't held for it
            file.digest()
    return _Typed(job, extract, shape, batch)


def _with_dbts_help(
    destination: Destination, db: Db, project: Project, call: Call, batches: list[_Typed]
) -> list[_Typed]:
    """For the tests that have no SQL yet. dbt reads the warehouse, so no writer may hold that."""
    if not any(typed.job.contract.tests_for_dbt for typed in batches):
        return batches
    with db.hold(write=False):
        history = History.of(db)
        if any(test.asks_columns for typed in batches for test in typed.job.contract.tests):
            changes = _judge_all(destination, history, call, batches)
            contracts = [with_dbt.compiled_for(db, project, change, changes) for change in changes]
            batches = [typed.under(contract) for typed, contract in zip(batches, contracts, strict=True)]
        if any(typed.job.contract.tests_for_dbt for typed in batches):
            changes = _judge_all(destination, history, call, batches)
            verdicts = [with_dbt.verdicts(db, project, change, changes) for change in changes]
            batches = [typed._replace(verdicts=own) for typed, own in zip(batches, verdicts, strict=True)]
    return batches


def _judge_all(destination: Destination, history: History, call: Call, batches: Sequence[_Typed]) -> list[Change]:
    """Each job's tests see the other jobs' tables as they will be. Either all land, or none does."""
    batches = [_up_to_date(destination, history, call, typed) for typed in batches]
    if not read_each_other([typed.job for typed in batches]):
        return _all_or_none(_judge_in_turn(history, call, batches, []))
    # Start from every row landing. A rejection in one table can cause more in another, so go on until none does.
    untested = [typed.under(replace(typed.job.contract, tests=())) for typed in batches]
    changes = _judge_in_turn(history, call, untested, [])
    seen: list[object] = []
    while (outcome := [(change.result.status, change.result.loaded) for change in changes]) not in seen[1:]:
        seen.append(outcome)
        changes = _judge_in_turn(history, call, batches, changes)
    return _all_or_none(changes)


def _judge_in_turn(history: History, call: Call, batches: Sequence[_Typed], last_round: list[Change]) -> list[Change]:
    changes: list[Change] = []
    for at, typed in enumerate(batches):
        others = [*changes, *last_round[at + 1 :]]
        changes.append(_judge(history, call, typed, others, has_company=len(batches) > 1))
    return changes


def _up_to_date(destination: Destination, history: History, call: Call, typed: _Typed) -> _Typed:
    """Another writer may have changed the table while the data was read."""
    job = catch_up.under_lock(history, call, typed.job, typed.batch)
    shape = ledger.shape(history, job.contract)
    destination.known_shapes[job.contract.relation] = shape
    if job.left_out and not job.data:
        return typed._replace(job=job, batch=Batch(None))
    if shape != typed.shape:
        typed = _typed(history.db, call, job, typed.extract, shape)._replace(verdicts=typed.verdicts)
    typed = _grown(history.db, call, typed)
    if not call.screens:
        return typed
    contract, batch = screening.before_loader(job.contract, typed.shape, typed.batch)
    return typed.under(contract)._replace(batch=batch)


def _grown(db: Db, call: Call, typed: _Typed) -> _Typed:
    """The batch typed for the table as it will be, if a column's type is to change."""
    shape = typed.shape

    def typed_for(columns: Mapping[str, str]) -> _Typed:
        return _typed(db, call, typed.job, typed.extract, shape._replace(columns=columns))

    types = growth.new_types(db, typed.job.contract, shape, typed.batch, lambda columns: typed_for(columns).batch)
    if not types:
        return typed
    grown = typed_for({**shape.columns, **types})
    warnings = () if call.screens else (growth.warning(shape, types),)
    batch = grown.batch._replace(faults=(*grown.batch.faults, *warnings))
    return grown._replace(
        shape=grown.shape._replace(retyped={name: shape.columns[name] for name in types}),
        batch=batch,
        verdicts=typed.verdicts,
    )


def _judge(history: History, call: Call, typed: _Typed, others: Sequence[Change], has_company: bool) -> Change:
    job = typed.job
    try:
        state = ledger.state(history, call, job, typed.batch, typed.shape, since=call.clock - learned.WINDOW)
        load = Loading(history.db, call, job, typed.batch, state, tables_after(others), has_company, shrinking(others))
        return judge(load, typed.verdicts)
    except SqlError as error:
        state = TableState(typed.shape, job.batch_id or call.run_id)
        return judge(Loading(history.db, call, job, _damaged(typed.batch, error), state), {})


def _damaged(batch: Batch, error: SqlError) -> Batch:
    """A file that is read where it lies may turn out damaged at any scan."""
    if error.kind != "damaged input":
        raise error
    fault = Fault("format", "data that can be read", f"{str(error).splitlines()[0]}; have it written again")
    return Batch(None, batch.rows, faults=(fault,))


def _all_or_none(changes: Sequence[Change]) -> list[Change]:
    blocked = [change.contract.name for change in changes if change.result.status == "blocked"]
    if not blocked:
        return list(changes)
    cause = Fault(_TOGETHER, "every table of the call to be accepted", f"{', '.join(blocked)} was blocked")
    return [decide.blocked(change, cause) if change.result.lands else change for change in changes]


def _commit(
    history: History, call: Call, changes: list[Change], project: Project
) -> tuple[list[Change], History | None]:
    """Gives the changes as they were carried out, and the history if it has them."""
    if any(change.result.lands for change in changes):
        try:
            return changes, commit.commit(history, call, changes, project.folder)
        except commit.Refused as refused:
            failed = decide.blocked(refused.change, refused.fault)
            changes = _all_or_none([failed if change is refused.change else change for change in changes])
    try:  # nothing lands, so this only records
        return changes, commit.commit(history, call, changes, project.folder)
    except (SqlError, WarehouseError) as error:  # the verdict matters more than its record
        log.warning("could not record the run of %s: %s", changes[0].contract.name, error)
        return changes, None


def _tidy_up(destination: Destination, history: History | None, call: Call) -> bool:
    """Record the runs that crashed before this one. Says whether `quarantine_uri` lacks any file."""
    if history is None or not history.db.has_transactions:
        return False
    crashes.record(history, crashes.abandoned(destination.crash_dir, but=call.run_id))
    return exports.any_unfinished(history)


def _results(db: Db, project: Project, changes: Sequence[Change]) -> list[Result]:
    """The `dq` commands that a result suggests need a dbt project, and can't be given a Spark frame."""
    in_project = not db.is_distributed and bool(changes[0].contract.unique_id)
    return [replace(change.result, in_project=in_project, target=project.named_target) for change in changes]


def _announced(destination: Destination, results: list[Result]) -> list[Result]:
    announce(results, destination.state_dir)
    if blocked := [result for result in results if result.status == "blocked"]:
        at_fault = (result for result in blocked if all(check.id != _TOGETHER for check in result.checks))
        raise DataQualityError(next(at_fault), {result.table: result for result in results})
    for result in results:
        log.info("%s", result)
    return results
