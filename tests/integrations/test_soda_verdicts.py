"""Real Soda Core 3 and real dbt judge the same rows, one by the SodaCL and one by its translation."""

import json
import os
import subprocess
import sys

import pytest
from projects import ROOT, write
from soda_cases import DATA, dbt_verdicts, imported_project, sodacl

REQUIREMENTS = ["soda-core-duckdb==3.5.6", "setuptools"]  # Soda 3 imports distutils
SCAN = """
import json, sys, duckdb
from soda.scan import Scan

con = duckdb.connect()
con.execute(open("data.sql").read())
scan = Scan()
scan.add_duckdb_connection(con)
scan.set_data_source_name("duckdb")
scan.add_sodacl_yaml_file("checks.yml")
scan.execute()
print(json.dumps({check["name"]: check["outcome"] for check in scan.get_scan_results()["checks"]}))
sys.exit(scan.get_error_logs_text() or 0)
"""


@pytest.fixture(scope="module")
def soda_python():
    """Soda 3 needs an older DuckDB than ours, so it has its own environment."""
    folder = ROOT / ".venv-soda"
    python, stamp = folder / "bin/python", folder / "requirements.txt"
    if not stamp.exists() or stamp.read_text().split() != REQUIREMENTS:
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS], check=True)
        stamp.write_text("\n".join(REQUIREMENTS))
    return python


def test_soda_gives_the_verdicts_of_the_translation(soda_python, tmp_path):
    text, expected = sodacl()
    home = tmp_path / "soda"
    write(home, {"checks.yml": text, "data.sql": DATA, ".soda/config.yml": {"send_anonymous_usage_stats": False}})
    environment = {**os.environ, "HOME": str(home), "SODA_CORE_TELEMETRY_ENABLED": "false"}
    scan = subprocess.run([soda_python, "-c", SCAN], cwd=home, env=environment, text=True, capture_output=True)
    assert scan.returncode == 0, scan.stderr
    soda = json.loads(scan.stdout)
    assert soda == expected
    assert dbt_verdicts(imported_project(tmp_path / "project", text)) == soda
