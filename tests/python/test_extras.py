"""The core needs no scheduler, and says how to get one."""

import subprocess
import sys

import pytest
from projects import ROOT


@pytest.mark.parametrize("extra", ["dagster", "airflow"])
def test_without_its_extra_a_module_says_what_to_install(extra):
    # None in sys.modules hides a package, also where it is installed.
    code = f"import sys; sys.modules[{extra!r}] = None; import python_gate.integrations.{extra}"
    done = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True)
    last = done.stderr.splitlines()[-1]
    assert last.startswith("ModuleNotFoundError") and last.endswith(f'pip install ".[{extra}]"')
    assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()
