"""Scratch dbt projects that use this one as a customer would."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import servers
import yaml

from python_gate.project.commands import SELDOM_COLLECTS

START_DBT = "from dbt.cli.main import cli; cli(prog_name='dbt')"  # as its own script does
ROOT = Path(__file__).resolve().parents[2]


def run(folder, program, *args, env=None, **options):
    """Run `dbt` or `dq` of this environment."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, args)]
    if program == "dbt":
        command[:1] = [sys.executable, "-c", f"{SELDOM_COLLECTS}; import sys; del sys.path[0]; {START_DBT}"]
    environment = {**os.environ, "DO_NOT_TRACK": "1", **(env or {})}
    return subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True, **options)


def write(folder, files):
    """Write files: text as it is, anything else as YAML."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        path.write_text(text, encoding="utf-8")


def table(name, columns=None, dq=None, data_tests=(), config=None, owner="stock"):
    """A source table's YAML. A column is its type, or a dict of its YAML."""
    described = [
        {"name": column, **({"data_type": spec} if isinstance(spec, str) else spec or {})}
        for column, spec in (columns or {}).items()
    ]
    meta = {"owner": owner, "dq": dq or {}}
    return {"name": name, "config": {"meta": meta, **(config or {})}, "columns": described, "data_tests": [*data_tests]}


def make_project(
    folder, tables=(), files=None, package=True, profile_settings=None, on=servers.DESTINATION, **settings
):
    """A project with the source `s` in the schema `raw`. The package is put where `dbt deps` would put it."""
    folder = Path(folder)
    output = {"type": "duckdb", "path": str(folder / "warehouse.duckdb"), "threads": 2, "keep_open": False}
    output["retries"] = {"connect_attempts": 7, "retryable_exceptions": ["IOException", "ResourceInUseException"]}
    if on != "duckdb":
        output = servers.output(on, folder)
    output |= profile_settings or {}
    source = {"name": "s", "schema": "raw", "tables": [*tables]}
    flags = {"send_anonymous_usage_stats": False}
    write(folder, {
        "dbt_project.yml": {"name": "customer", "profile": "customer", "flags": flags, **settings},
        "profiles.yml": {"customer": {"target": "dev", "outputs": {"dev": output}}},
        **({"models/sources.yml": {"sources": [source]}} if tables else {}),
        **({"packages.yml": {"packages": [{"local": str(ROOT)}]}} if package else {}),
        **(files or {}),
    })  # fmt: skip
    if package:
        shutil.copytree(ROOT / "macros", folder / "dbt_packages/dq/macros")
        shutil.copy(ROOT / "dbt_project.yml", folder / "dbt_packages/dq")
    return folder


def connect(folder, file="warehouse.duckdb"):
    shared = _shared_output(folder)
    return servers.connect(shared, folder) if shared else duckdb.connect(str(Path(folder, file)))


def query(folder, text, file="warehouse.duckdb"):
    with connect(folder, file) as con:
        con.execute("set TimeZone = 'UTC'")
        return con.execute(text).fetchall()


def empty_warehouse(folder):
    if shared := _shared_output(folder):
        servers.empty(shared, folder)
    Path(folder, "warehouse.duckdb").unlink(missing_ok=True)


def _shared_output(folder):
    """If `servers` wrote the project's profile."""
    profiles = Path(folder, "profiles.yml")
    text = profiles.read_text() if profiles.exists() else ""
    is_shared = "dbname: db_" in text or ("alias: warehouse" in text and "ducklake:" in text)
    return yaml.safe_load(text)["customer"]["outputs"]["dev"] if is_shared else None


def dbt_results(folder):
    """The last dbt run's status and count, by node name."""
    results = json.loads(Path(folder, "target/run_results.json").read_text())["results"]
    return {result["unique_id"].split(".")[2]: (result["status"], result["failures"]) for result in results}


def named(name, test, **arguments):
    """A test's YAML, under a name by which its verdict can be found."""
    return {test: {"name": name, "arguments": arguments}}


def verdicts(*results):
    """The status and count of each of dbt's tests in some results of the gate, as `dbt_results` gives them."""
    checks = [check for result in results for check in result.checks if check.kind != "gate"]
    return {check.name: (check.status, 0 if check.status == "pass" else check.failures) for check in checks}
