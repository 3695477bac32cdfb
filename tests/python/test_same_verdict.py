"""On the same rows, a test has the same status and count in the gate, in `dq test` and in real `dbt test`."""

import os
from collections import defaultdict

import pytest
from projects import dbt_results, run
from random_contracts import OURS, as_dbt_reports, before_landing, build

from python_gate import Gate


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdicts")
    data = build(folder, OURS, tables=20, seed=int(os.environ.get("DQ_TEST_SEED", 1)))
    done = run(folder, "dbt", "test")
    assert (folder / "target/run_results.json").exists(), done.stdout
    return folder, data, dbt_results(folder)


def test_every_test_passes_and_fails_somewhere(trial):
    seen = defaultdict(set)
    for name, (status, _) in trial[2].items():
        seen[name.split("_", 1)[1]].add(status)
    assert len(seen) == len(OURS)
    assert {
        name: statuses for name, statuses in seen.items() if not {"pass", "fail"} <= statuses or "error" in statuses
    } == {}


def test_the_gate_agrees_with_dbt(trial):
    folder, data, by_dbt = trial
    assert before_landing(folder, data) == by_dbt


def test_dq_test_agrees_with_dbt(trial):
    folder, _, by_dbt = trial
    checks = [check for result in Gate(folder).test() for check in result.checks]
    assert as_dbt_reports(checks) == by_dbt
    assert not [check.name for check in checks if check.found.startswith("dbt ")]
