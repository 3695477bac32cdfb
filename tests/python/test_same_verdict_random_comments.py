"""On seeded random tables, comments in a test's SQL mean as little to the gate as they do to dbt."""

import random

import pytest
from random_comments import COMMENTED, commented_config
from random_contracts import (
    SEED,
    as_dbt_reports,
    assert_each_passes_and_fails,
    before_landing,
    dbt_verdicts,
    make_warehouses,
    rows,
    source,
    write_csv_files,
)

from python_gate import Gate

TABLES = 20


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random_comments")
    rng = random.Random(SEED)
    data = {}
    sources = []
    for kind, tests in COMMENTED.items():
        for number in range(TABLES):
            name = f"t{number}{kind}"
            data[name] = rows(rng, number)
            sources.append(source(rng, name, tests, commented_config))
    make_warehouses(folder, sources, data)
    return folder, data, dbt_verdicts(folder)


def of_kind(named, kind):
    """The tables of one kind, or the verdicts on them."""
    return {name: value for name, value in named.items() if name.split("_")[0].endswith(kind)}


@pytest.mark.parametrize("kind", COMMENTED)
def test_every_test_passes_and_fails_somewhere(trial, kind):
    _, _, by_dbt = trial
    assert_each_passes_and_fails(of_kind(by_dbt, kind), COMMENTED[kind])


@pytest.mark.parametrize("kind", COMMENTED)
def test_the_gate_agrees_with_dbt(trial, kind):
    folder, data, by_dbt = trial
    assert before_landing(folder, of_kind(data, kind)) == of_kind(by_dbt, kind)


@pytest.mark.parametrize("kind", COMMENTED)
def test_the_gate_agrees_with_dbt_on_csv_files(trial, kind, tmp_path):
    folder, data, by_dbt = trial
    files = write_csv_files(tmp_path, of_kind(data, kind))
    assert before_landing(folder, files) == of_kind(by_dbt, kind)


def test_dq_test_agrees_with_dbt(trial):
    folder, _, by_dbt = trial
    checks = [check for result in Gate(folder).test() for check in result.checks]
    assert as_dbt_reports(checks) == by_dbt
