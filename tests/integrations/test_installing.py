"""Installed outside the checkout, the package works in somebody else's dbt project."""

import shutil
import subprocess
import sys
import sysconfig

import pytest
from projects import ROOT, make_project, query, run, table, write

UV = [sys.executable, "-m", "uv"]


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files of this checkout as a repository of one commit."""
    folder = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All"],
    ):
        call("git", *step, cwd=folder)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_gate_loads(repository, tmp_path, way):
    """The dependencies are this environment's, as installing them again would only test the installer."""
    wanted = f"dq-gate @ git+{repository.as_uri()}"
    if way == "wheel":
        call(*UV, "build", "--out-dir", tmp_path / "dist", repository)
        [wanted] = (tmp_path / "dist").glob("*.whl")
    call(*UV, "venv", "--python", sys.executable, tmp_path / "env")
    call(*UV, "pip", "install", "--no-deps", "--python", tmp_path / "env/bin/python", wanted)
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert (site / "python_gate/py.typed").exists()
    columns = {"n": {"data_type": "integer", "data_tests": [{"dq.accepted_range": {"arguments": {"min_value": 0}}}]}}
    keep = {"row_failures": "quarantine", "max_quarantine_rate": 1}
    project = make_project(tmp_path / "theirs", [table("t", columns, keep)], {"t.csv": "n\n1\n-1\n"}, package=False)
    assert str(site) in call(
        tmp_path / "env/bin/python", "-c", "import python_gate as p; print(p.__file__)", cwd=project
    )
    assert "1 loaded, 1 quarantined" in call(tmp_path / "env/bin/dq", "load", "s.t", "t.csv", cwd=project)
    assert query(project, "select n from raw.t") == [(1,)]


def test_as_a_dbt_package_it_brings_only_macros(repository, tmp_path):
    tests = {"models": [{"name": "orders", "data_tests": [{"dq.grain": {"arguments": {"columns": ["id"]}}}]}]}
    packages = {"packages": [{"git": repository.as_uri(), "warn-unpinned": False}]}
    make_project(tmp_path, files={"models/orders.sql": "select 1 as id", "models/orders.yml": tests}, package=False)
    write(tmp_path, {"packages.yml": packages})
    assert run(tmp_path, "dbt", "deps").returncode == 0
    built = run(tmp_path, "dbt", "build").stdout
    assert "Found 1 model, 1 test, " in built and "PASS=2 WARN=0 ERROR=0" in built and "source" not in built, built
