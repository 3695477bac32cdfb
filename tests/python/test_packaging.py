"""What the package, its lock and the Makefile say about versions."""

import re
import subprocess
import sys
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from projects import ROOT

from python_gate.cli import main

PYTHONS = ["3.10", "3.11", "3.12", "3.13"]


def versions_allowed(lines, name, python):
    environment = {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
    named = [requirement for requirement in map(Requirement, lines) if requirement.name == name]
    [requirement] = [each for each in named if not each.marker or each.marker.evaluate(environment)]
    return requirement.specifier


def make(folder, *arguments):
    command = ["make", "--file", ROOT / "Makefile", *arguments]
    return subprocess.run(command, cwd=folder, text=True, capture_output=True, timeout=60)


def pretended_python(path, version):
    """A program that runs `-c CODE` as if it were that version of Python."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "import sys; sys.version_info = {version}; $2"\n')
    path.chmod(0o755)
    return path


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "requirements.lock").touch()
    return tmp_path


@pytest.mark.parametrize("python", PYTHONS)
def test_duckdb_1_5_is_allowed_and_the_lock_has_the_newest(python):
    assert "1.5.6" in versions_allowed(metadata.requires("dq-gate"), "duckdb", python)
    locked = versions_allowed((ROOT / "requirements.lock").read_text().splitlines(), "duckdb", python)
    assert str(locked).startswith("==1.5." if python == "3.10" else "==2.")


def test_the_package_names_the_pythons_that_dbt_starts_on():
    allowed = SpecifierSet(metadata.metadata("dq-gate")["Requires-Python"])
    assert [*allowed.filter(["3.9", *PYTHONS, "3.14"])] == PYTHONS


@pytest.mark.parametrize("target", ["demo", "test"])
@pytest.mark.parametrize("minor", [9, 14])
def test_make_names_a_python_that_cannot_run_the_gate(clone, target, minor):
    python = pretended_python(clone / "python", (3, minor, 0))
    made = make(clone, target, f"PYTHON={python}")
    assert made.returncode != 0
    assert f"is Python 3.{minor}." in made.stderr
    assert f"make {target} PYTHON=python3.13" in made.stderr
    assert not (clone / ".venv").exists()


def test_make_names_an_environment_left_by_such_a_python(clone):
    pretended_python(clone / ".venv/bin/python", (3, 14, 0))
    (clone / ".venv/bin/uv").touch()
    assert "is Python 3.14." in make(clone, "demo").stderr


def test_the_docs_give_the_line_that_ci_runs_for_dbt_1_12():
    recipe = make(ROOT, "--dry-run", "test-dbt-1.12").stdout.replace(str(ROOT), "/path/to/clone")
    recipe = recipe.replace('"', "")
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    line = re.compile(r"uv pip install [^`\n]*--overrides [^`\s]+")
    documented = {found for page in pages for found in line.findall(page.read_text())}
    assert documented == {line.findall(recipe)[0]}
    assert "make test-dbt-1.12" in (ROOT / ".ci/run").read_text()


def test_the_command_tells_its_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"dq-gate {metadata.version('dq-gate')}\n"
