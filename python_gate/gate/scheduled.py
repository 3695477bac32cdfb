"""`dq test`: the project's data tests on the warehouse, by the gate's engine, with real dbt for the rest."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from python_gate.contract import Contract, Project, Test
from python_gate.database import Db
from python_gate.engine import checks, decide
from python_gate.engine.stored import run_tests
from python_gate.errors import SqlError, WarehouseError
from python_gate.job import Call
from python_gate.project import by_columns
from python_gate.result import Check, Result
from python_gate.sql import Relation
from python_gate.store import displaced
from python_gate.store.history import History

log = logging.getLogger("dq")


class _Selected(NamedTuple):
    contract: Contract
    tests: Sequence[Test]


def run(db: Db, project: Project, call: Call, chosen: frozenset[str] | None) -> list[Result]:
    """`chosen` has the unique ids of the selected tests, or is None for all."""
    tables = [selected for contract in project.tables.values() if (selected := _selected(contract, chosen)).tests]
    found: dict[str, Check] = {}
    with db.hold(write=False):
        History.of(db)  # refuses a newer format before any work is done
        tables = _with_columns(db, project, tables)
        for by_engine in db.side_by_side(partial(_by_engine, call), tables):
            found |= by_engine
    found |= _by_dbt(project, tables, found)
    results = [_result(table.contract, [found[test.unique_id] for test in table.tests], call) for table in tables]
    try:
        with db.hold(write=True):
            history = History.of(db).upgraded()
            with db.transaction():
                history = history.created()
                history.record(results)
                displaced.expire(history, call)
    except (SqlError, WarehouseError) as error:  # the verdicts matter more than their record
        log.warning("could not record the tests: %s", error)
    return results


def _selected(contract: Contract, chosen: frozenset[str] | None) -> _Selected:
    own = [test for test in contract.tests if test.unique_id and not test.via]
    return _Selected(contract, [test for test in own if chosen is None or test.unique_id in chosen])


def _with_columns(db: Db, project: Project, tables: list[_Selected]) -> list[_Selected]:
    """Tests that ask for columns get their SQL, for the tables as they are."""
    asked = {relation for table in tables for test in table.tests for relation in test.asks_columns}
    if not asked:
        return tables
    compiled = by_columns.compiled(project, {relation: _columns(db.as_dbt, Relation(relation)) for relation in asked})
    return [
        table._replace(tests=[compiled.get((table.contract.name, test.id), test) for test in table.tests])
        for table in tables
    ]


def _by_engine(call: Call, db: Db, table: _Selected) -> dict[str, Check]:
    """A test that raises here goes to dbt as well, whose profile may load what it needs: an extension, a plugin."""
    db = db.as_dbt
    contract = table.contract
    found = {test.unique_id: checks.of_test(test, "error", found=test.fault) for test in table.tests if test.fault}
    columns = _columns(db, contract.relation) if contract.relation else {}
    if (
        contract.relation
        and not columns
        and contract.materialized not in ("", "ephemeral")
        and _is_unbuilt(db, contract)
    ):
        advice = f"{contract.name} isn't built yet; run `dbt build --select +{contract.name}`"
        return {test.unique_id: checks.of_test(test, "error", found=advice) for test in table.tests}
    judged = run_tests(db, contract, table.tests, list(columns), call.clock)
    return {unique_id: check for unique_id, check in judged.items() if check.status != "error"} | found


def _columns(db: Db, relation: Relation) -> dict[str, str]:
    try:
        return db.columns(relation)
    except SqlError:  # a view or a file that can't be read: dbt says why
        return {}


def _is_unbuilt(db: Db, contract: Contract) -> bool:
    literal = db.dialect.literal
    is_listed = f"""exists (
        select 1 from information_schema.tables
        where lower(table_schema) = lower({literal(contract.schema)})
            and lower(table_name) = lower({literal(contract.identifier)})
    )"""
    return db.rows(f"select {literal(contract.database)} = current_database() and not {is_listed}") == [(True,)]


def _by_dbt(project: Project, tables: Sequence[_Selected], done: dict[str, Check]) -> dict[str, Check]:
    """The tests that the engine left, in one call of dbt."""
    left = [(table.contract, test) for table in tables for test in table.tests if test.unique_id not in done]
    if not left:
        return {}
    from python_gate.project.commands import verdicts

    said = verdicts(project, [test for _, test in left])
    return {test.unique_id: checks.by_dbt(test, said[test.unique_id], contract.sensitive) for contract, test in left}


def _result(contract: Contract, found: list[Check], call: Call) -> Result:
    status = decide.status_of(found)
    return Result(contract.name, status, 0, 0, 0, found, contract.owner, "test", call.run_id, as_of=call.clock)
