"""On the same rows, a test has the same status and count in the gate, in `dq test` and in real `dbt test`."""

import pytest
from random_contracts import (
    OURS,
    SEED,
    as_dbt_reports,
    assert_each_passes_and_fails,
    before_landing,
    build,
    dbt_verdicts,
    write_csv_files,
)

from python_gate import Gate


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdicts")
    data = build(folder, OURS, tables=20, seed=SEED)
    return folder, data, dbt_verdicts(folder)


def test_every_test_passes_and_fails_somewhere(trial):
    _, _, by_dbt = trial
    assert_each_passes_and_fails(by_dbt, OURS)


def test_the_gate_agrees_with_dbt(trial):
    folder, data, by_dbt = trial
    assert before_landing(folder, data) == by_dbt


def test_the_gate_agrees_with_dbt_on_csv_files(trial, tmp_path):
    folder, data, by_dbt = trial
    files = write_csv_files(tmp_path, data)
    assert before_landing(folder, files) == by_dbt


def test_dq_test_agrees_with_dbt(trial):
    folder, _, by_dbt = trial
    checks = [check for result in Gate(folder).test() for check in result.checks]
    assert as_dbt_reports(checks) == by_dbt
    assert not [check.name for check in checks if check.found.startswith("dbt ")]
