"""What is settled about a call's jobs before any data is read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from python_gate.database import Db
from python_gate.errors import ContractError, SqlError, WarehouseError
from python_gate.job import Call, Job


def parents_first(jobs: Sequence[Job]) -> list[Job]:
    """Each job comes after those whose tables its tests read. Tables that read each other keep the order given."""
    waiting = list(jobs)
    ordered = []
    while waiting:
        ready = (job for job in waiting if not any(_reads(job, other) for other in waiting if other is not job))
        ordered.append(next(ready, waiting[0]))
        waiting = [job for job in waiting if job is not ordered[-1]]
    return ordered


def read_each_other(ordered: Sequence[Job]) -> bool:
    return any(_reads(job, later) for at, job in enumerate(ordered) for later in ordered[at + 1 :])


def _reads(job: Job, other: Job) -> bool:
    theirs = {other.contract.relation, *(model.relation for model in other.contract.models)}
    return any(theirs.intersection(test.references) for test in job.contract.tests if not test.skip)


def refuse_mixed(jobs: Sequence[Job]) -> None:
    """For a call of several tables."""
    names = [job.contract.name for job in jobs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ContractError(f"{twice[0]} is named twice. Give all its data as one batch.")
    by_database = {job.contract.database.lower(): job.contract.name for job in jobs if not job.contract.is_external}
    if len(by_database) > 1:
        raise ContractError(
            f"{' and '.join(by_database.values())} are in different databases, and a transaction can write to only "
            "one. Load them in separate calls."
        )


def refuse_unsupported(db: Db, jobs: Sequence[Job], call: Call) -> None:
    for job in jobs:
        if call.writes and job.contract.is_external and not call.screens:
            raise ContractError(
                f"{job.contract.location}: dbt reads {job.contract.name} from its `external_location`, so there is no "
                "table to load. Judge a file with `dq check` before you put it there, or remove that setting."
            )
        if job.functions and db.is_distributed:
            raise ContractError(
                "`extra` would bring the whole batch to the driver. State the rule as a `dq.expression`."
            )
        if (call.screens or job.is_replay) and db.is_distributed:
            raise ContractError(
                f"On {db.name} the gate neither screens nor replays. Use `load`, with an export if need be."
            )
        if call.writes and not db.has_transactions:
            _refuse_what_needs_a_transaction(db, job)


def _refuse_what_needs_a_transaction(db: Db, job: Job) -> None:
    contract = job.contract
    if contract.settings.load != "append":
        raise ContractError(
            f"{contract.location}: on {db.name} the gate refuses `load: {contract.settings.load}`, as it could not "
            "finish or undo one that was interrupted. "
            "Use `load: append`, and pick each key's newest row in a dbt model."
        )
    if contract.settings.quarantine_uri:
        raise ContractError(
            f"{contract.location}: on {db.name}, dq.rejected_rows is in your lake already. Remove `quarantine_uri`."
        )


@contextmanager
def statements_worded(db: Db, jobs: Sequence[Job] = ()) -> Iterator[None]:
    """A refused statement that nothing has handled becomes a WarehouseError, which quotes no sensitive value."""
    try:
        yield
    except SqlError as error:
        said = error.code if any(job.contract.sensitive for job in jobs) else error
        raise WarehouseError(f"{db.name} refused a statement: {said}\nFix that, then run this again.") from None
