"""The gate's twins of dbt-utils' row tests, against the real package.

dbt_utils_verdicts.json holds what dbt-utils 1.4.1 said of the seeded tables. To take it anew, delete it and run this
module where the package can be installed, or with DQ_TEST_DBT_UTILS naming a checkout of it.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from projects import ROOT, dbt_results, run, write
from random_contracts import DBT_UTILS, before_landing, build

from python_gate import Gate

KEPT = Path(__file__).with_name("dbt_utils_verdicts.json")
SEEDED = {"tests": DBT_UTILS, "tables": 24, "seed": 2}


def kept():
    return {name: tuple(verdict) for name, verdict in json.loads(KEPT.read_text()).items()}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """examples/dbt_utils with its packages installed."""
    folder = tmp_path_factory.mktemp("live") / "example"
    shutil.copytree(
        ROOT / "examples/dbt_utils",
        folder,
        ignore=shutil.ignore_patterns("dbt_packages", "*.duckdb*", ".dq", "*-lock.yml"),
    )
    real = yaml.safe_load((folder / "packages.yml").read_text())["packages"][0]
    checkout = os.environ.get("DQ_TEST_DBT_UTILS")
    write(folder, {"packages.yml": {"packages": [{"local": checkout} if checkout else real, {"local": str(ROOT)}]}})
    try:
        installed = run(folder, "dbt", "deps", timeout=40).returncode == 0
    except subprocess.TimeoutExpired:
        installed = False
    if not installed:
        pytest.skip("dbt deps could not install dbt-utils from the hub, and DQ_TEST_DBT_UTILS names no checkout")
    return folder


def test_the_real_package_still_says_so(example, tmp_path):
    build(tmp_path, **SEEDED)
    shutil.copytree(
        example / "dbt_packages/dbt_utils", tmp_path / "dbt_packages/dbt_utils", ignore=shutil.ignore_patterns(".git")
    )
    run(tmp_path, "dbt", "test")
    if not KEPT.exists():
        lines = (
            f"{json.dumps(name)}: {json.dumps(verdict)}" for name, verdict in sorted(dbt_results(tmp_path).items())
        )
        KEPT.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert dbt_results(tmp_path) == kept()


def test_the_gate_agrees_with_the_kept_verdicts(tmp_path):
    assert before_landing(tmp_path, build(tmp_path, **SEEDED)) == kept()
    for test in DBT_UTILS:
        statuses = {status for name, (status, _) in kept().items() if name.endswith(test.replace(".", "_"))}
        assert statuses == {"pass", "warn", "fail"}


def test_the_example_quarantines_what_dbt_would_fail(example):
    gate = Gate(example)
    gate.load("tills.shops", example / "data/shops.csv")
    result = gate.load("tills.takings", example / "data/takings.csv")
    assert (result.loaded, result.quarantined) == (3, 7)
    assert {check.test: check.status for check in result.checks}["at_least_one"] == "pass"
    assert run(example, "dbt", "test").returncode == 0
