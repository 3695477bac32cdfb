"""What dbt does for a batch: compile the tests that ask for columns, and run those whose SQL can't be kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from python_gate import sql
from python_gate.change import Change
from python_gate.contract import Contract, Place, Project
from python_gate.database import Db
from python_gate.engine.dbts_view import tables_after
from python_gate.errors import SqlError
from python_gate.project import by_columns
from python_gate.result import Verdict
from python_gate.rules import MODEL
from python_gate.sql import Relation


def compiled_for(db: Db, project: Project, change: Change, changes: Sequence[Change]) -> Contract:
    """The contract, with SQL for the columns that the tables will have. `changes` are all of the call."""
    contract = change.contract
    if change.dbts_view is None or not any(test.asks_columns for test in contract.tests):
        return contract
    asked = {relation: query for test in contract.tests for relation, query in test.asks_columns.items()}
    tables = {**tables_after(changes), MODEL: change.dbts_view.after}
    columns = {name: db.as_dbt.columns(sql.subquery(query.bind(tables) + "\n")) for name, query in asked.items()}
    return by_columns.completed(contract, by_columns.compiled(project, columns))


def verdicts(db: Db, project: Project, change: Change, changes: Sequence[Change]) -> dict[str, Verdict]:
    """On the table as it will be. Tests that fail run again on the stored one, to see whether their fault is old."""
    contract = change.contract
    if change.dbts_view is None:
        return {}
    tests = contract.tests_for_dbt
    others: dict[Place, Relation] = {}
    for other in changes:
        if other is not change and other.table_after and other.result.status != "already_loaded":
            others |= _places(db, other.contract, other.table_after)
    found = db.ask_dbt(project, contract, others | _places(db, contract, change.dbts_view.after), tests)
    failed = [
        test
        for test in tests
        if test.unique_id in found and found[test.unique_id].status == "fail" and test.kind != "freshness"
    ]
    if failed and change.dbts_view.before:
        before = _places(db, contract, change.dbts_view.before)
        for unique_id, old in db.ask_dbt(project, contract, before, failed).items():
            is_old = old.status == "fail" and old.failures >= found[unique_id].failures
            found[unique_id] = replace(found[unique_id], is_old=is_old)
    return found


def _places(db: Db, contract: Contract, table: Relation) -> dict[Place, Relation]:
    """The source with these rows, and its staging models."""
    tables = {(contract.database, contract.schema, contract.identifier): table}
    for model in contract.models:
        try:
            tables[model.place] = db.as_dbt.keep(model.query.bind({MODEL: table})).relation
        except SqlError:  # which the model's own check reports
            continue
    return tables
