"""`dq test`: the project's data tests on the warehouse, by the gate's engine, with real dbt for the rest."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import duckdb

from python_gate import sql
from python_gate.contract import Contract, Project, Test
from python_gate.engine import decision
from python_gate.engine.probe import by_dbt, outcome
from python_gate.engine.session import Session
from python_gate.engine.stored import run_tests
from python_gate.errors import WarehouseError
from python_gate.gate.passage import history_ddl
from python_gate.landing import Call
from python_gate.result import Check, Result
from python_gate.store.history import History
from python_gate.store.warehouse import Connection, Warehouse, columns, transaction

log = logging.getLogger("dq")
_TABLES_AT_ONCE = 3


def run(
    project: Project, warehouse: Warehouse, call: Call, chosen: frozenset[str] | None, options: list[str]
) -> list[Result]:
    """`chosen` has the unique ids of the selected tests, or is None for all. `options` name the project to dbt."""
    if not warehouse.exists:
        raise WarehouseError(f"There is no DuckDB file at {project.target.path}. Load or build something first.")
    plan = [(contract, tests) for contract in project.tables.values() if (tests := _selected(contract, chosen))]
    checks: dict[str, Check] = {}
    with warehouse.session() as con:
        with warehouse.attached(con):
            History(con, project.target.database)  # refuses a newer format before any work is done
            # DuckDB plans a query on one core, and on small tables planning is most of the work.
            with ThreadPoolExecutor(_TABLES_AT_ONCE) as pool:
                for judged in pool.map(lambda job: _by_engine(con, project, job[0], job[1], call), plan):
                    checks |= judged
        if rest := [test for _, tests in plan for test in tests if test.unique_id not in checks]:
            from python_gate.project.commands import verdicts

            said = verdicts(rest, options, project.folder)
            for contract, tests in plan:
                checks |= {
                    t.unique_id: by_dbt(t, said[t.unique_id], contract.sensitive) for t in tests if t.unique_id in said
                }
        results = [_result(contract, [checks[test.unique_id] for test in tests], call) for contract, tests in plan]
        try:
            with warehouse.attached(con, write=True):
                history = History(con, project.target.database)
                with transaction(con):
                    history.ensure(history_ddl)
                    history.record(results)
        except (duckdb.Error, WarehouseError) as error:  # the verdicts matter more than their record
            log.warning("could not record the tests: %s", error)
    return results


def _selected(contract: Contract, chosen: frozenset[str] | None) -> list[Test]:
    return [test for test in contract.tests if test.unique_id and (chosen is None or test.unique_id in chosen)]


def _by_engine(
    shared: Connection, project: Project, contract: Contract, tests: Sequence[Test], call: Call
) -> dict[str, Check]:
    """A test that raises here goes to dbt as well, whose profile may load what it needs: an extension, a plugin."""
    faulty = {test.unique_id: outcome(test, "error", found=test.fault) for test in tests if test.fault}
    with shared.cursor() as con:
        con.execute(f"use {sql.name(project.target.database)}; set TimeZone = 'UTC'; set enable_progress_bar = false")
        stored = columns(con, contract.relation) if contract.relation else {}
        if not stored and contract.kind != "source" and _is_unbuilt(con, contract):
            found = f"{contract.name} isn't built yet; run `dbt build --select +{contract.name}`"
            return {test.unique_id: outcome(test, "error", found=found) for test in tests}
        judged = run_tests(Session(con), contract, tests, list(stored), call.clock) if stored else {}
    return {unique_id: check for unique_id, check in judged.items() if check.status != "error"} | faulty


def _is_unbuilt(con: Connection, contract: Contract) -> bool:
    named = "lower(table_schema) = lower($2) and lower(table_name) = lower($3)"
    query = f"select $1 = current_database() and not exists (from information_schema.tables where {named})"
    place = [contract.database, contract.schema, contract.identifier]
    return bool(contract.relation) and con.execute(query, place).fetchall() == [(True,)]


def _result(contract: Contract, checks: list[Check], call: Call) -> Result:
    status = decision.verdict(checks, 0, already_loaded=False)
    return Result(contract.name, status, 0, 0, 0, checks, contract.owner, "test", call.run_id, as_of=call.clock)
