"""Every generic test of dbt-expectations and dbt-utils, on a batch and in real dbt.

DQ_TEST_PACKAGES names a folder with checkouts of dbt-expectations, dbt-date and dbt-utils. With -s it prints counts.
"""

import datetime as dt
import os
from pathlib import Path

import pytest
import yaml
from projects import dbt_results, make_project, query, run, table, verdicts

from python_gate import Gate
from python_gate.project import commands

CHECKOUTS = os.environ.get("DQ_TEST_PACKAGES")
pytestmark = pytest.mark.skipif(not CHECKOUTS, reason="DQ_TEST_PACKAGES names no folder of checkouts")

PLAIN_NAMES = ("equal_expression", "expression_between", "expression_is_true")
LISTED = yaml.safe_load(Path(__file__).with_name("package_tests.yml").read_text())
CASES = {
    f"{package[4]}_{name}": (
        f"{package}.{'' if package == 'dbt_utils' or name in PLAIN_NAMES else 'expect_'}{name}",
        *case,
    )
    for package, cases in LISTED.items()
    for name, case in cases.items()
}
FAULTS = {
    3: {"state": "odd"},
    4: {"state": None},
    5: {"high": 9},
    7: {"amount": -1},
    9: {"note": " "},
    11: {"amount": 900},
    13: {"code": "C12"},
    15: {"code": "x"},
    17: {"city": "OSLO"},
    20: {"rising": 19},
    21: {"falling": -20},
    30: {"day": dt.date(2020, 2, 9)},
}


def row(n):
    values = {"id": n, "amount": 10 + n % 3, "state": ["new", "paid"][n % 2], "code": f"C{n:02}", "city": "Oslo"}
    values |= {"low": 2 * n, "high": 2 * n + 1, "rising": n, "falling": -n, "team": 100 + n % 2, "note": None}
    return values | {"day": dt.date(2020, 1, n)} | FAULTS.get(n, {})


ROWS = [row(n) for n in range(1, 31)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Each test has a source table of its own, and all of them are one table."""
    tables = [table("other")]
    for name, (test, arguments, *_) in CASES.items():
        entry = {test: {"name": name, "arguments": arguments}}
        tables.append(table(name, {"amount": "integer"}, data_tests=[entry]) | {"identifier": "items"})
    tables.append(table("items", {"amount": "integer"}))
    folder = make_project(
        tmp_path_factory.mktemp("packages"), tables, package=False, vars={"dbt_date:time_zone": "UTC"}
    )
    (folder / "dbt_packages").mkdir()
    for name in ("dbt-expectations", "dbt-date", "dbt-utils"):
        (folder / "dbt_packages" / name).symlink_to(Path(CHECKOUTS, name))
    query(folder, "create schema raw; create table raw.other as select range as id, 1 as amount from range(1, 29)")
    return folder


def test_each_gives_dbts_verdict_and_most_need_no_dbt(project, monkeypatch):
    gate = Gate(project)
    assert gate.project.tables
    started = []
    call = commands.call
    monkeypatch.setattr(commands, "call", lambda function, *rest: started.append(function) or call(function, *rest))
    found = {}
    with_dbt = {}
    named = {}
    for name in CASES:
        started.clear()
        result = gate.check(f"s.{name}", ROWS)
        found |= verdicts(result)
        if started or gate.project.source(f"s.{name}").tests_for_dbt:  # one start may compile for several tables
            with_dbt[name] = "runs" if any("run_tests" in function for function in started) else "compiles"
        [check] = [check for check in result.checks if check.name == name]
        if check.failing_rows:
            named[name] = (check.failing_rows, sorted(int(record["id"]) for record in check.sample))
    gate.load("s.items", ROWS)
    run(project, "dbt", "test")
    by_dbt = dbt_results(project)
    exact = [name for name, (_, _, *bad) in CASES.items() if bad and named.get(name) == (len(bad[0]), bad[0])]
    same = sum(found[name] == by_dbt[name] for name in CASES)
    print(f"\nOf {len(CASES)}: {same} as dbt, {len(CASES) - len(with_dbt)} without it, {len(exact)} name their rows")
    print("dbt started for", with_dbt, "\nother rows named by", {name: named[name] for name in named.keys() - exact})
    print("errors in dbt:", [name for name, (status, _) in by_dbt.items() if status == "error"])
    assert found == by_dbt
    assert verdicts(*gate.test()) == by_dbt
    assert [*named] == exact == [name for name, case in CASES.items() if len(case) == 3]
    assert len(CASES) - len(with_dbt) >= 60
