"""The energy example, in a copy that installs this repository as its package."""

import json
import shutil
import subprocess
import sys

import pytest
from projects import ROOT, query, run, write


def extract(folder, *args):
    return subprocess.run([sys.executable, "extract.py", *args], cwd=folder, text=True, capture_output=True)


@pytest.fixture(scope="module")
def energy(tmp_path_factory):
    """The sample, and a bad 2024: Spain triples, Portugal's share is unknown, Mexico is absent, nobody is counted."""
    local = shutil.ignore_patterns("dbt_packages", "package-lock.yml", "target", "logs", ".dq", "*.duckdb*")
    folder = shutil.copytree(ROOT / "examples/energy", tmp_path_factory.mktemp("examples") / "energy", ignore=local)
    write(folder, {"packages.yml": {"packages": [{"local": str(ROOT)}]}})
    done = extract(folder)
    assert (done.returncode, done.stdout.count("PASSED")) == (0, 4), done.stdout + done.stderr
    later = shutil.copytree(folder / "sample", folder / "later")
    with (later / "primary-energy-cons.csv").open("a") as file:
        file.write("Spain,ESP,2024,4500\nPortugal,PRT,2024,310\nCanada,CAN,2024,4500\nUnited States,USA,2024,26000\n")
    with (later / "renewable-share-energy.csv").open("a") as file:
        file.write("Spain,ESP,2024,25\nCanada,CAN,2024,34\nUnited States,USA,2024,16\n")
    assert extract(folder, "later").returncode == 0
    return folder


def findings(folder):
    results = json.loads((folder / "target/run_results.json").read_text())
    this_run = f"run_id = '{results['metadata']['invocation_id']}' and status in ('warn', 'fail')"
    rows = query(folder, f"select check_name, status, failures from dq.check_results where {this_run}")
    return {name: (status, failures) for name, status, failures in rows}


def test_the_report_is_right_up_to_the_last_good_year(energy):
    done = run(energy, "dbt", "build", "--vars", "{last_year: 2023}")
    assert done.returncode == 0, done.stdout
    assert findings(energy) == {"use_per_person_is_plausible": ("warn", 3)}
    # Iberia in 2021: 1,500 TWh at 20% and 300 TWh at 40%, for 60 million people.
    assert query(energy, "from analytics.energy_report where year = 2021 order by 1") == [
        ("Iberia", 2021, pytest.approx(30), pytest.approx(420 / 18)),
        ("North America", 2021, pytest.approx(64.6), pytest.approx(4620 / 323)),
    ]


def test_each_check_can_fail(energy):
    done = run(energy, "dbt", "build")
    assert (done.returncode, "HELD BACK region_energy" in done.stdout) == (1, True)
    assert findings(energy) == {
        "every_region_has_population": ("fail", 2),
        "shares_sum_to_one": ("fail", 2),
        "regions_match_their_countries": ("fail", 1),
        "consumption_moves_gradually": ("warn", 1),
        "use_per_person_is_plausible": ("warn", 3),
    }


def test_a_folder_without_the_files_is_bad_data(energy):
    done = extract(energy, "models")
    assert (done.returncode, "population-with-un-projections.csv" in done.stderr) == (1, True)
