"""Three deliveries through the energy pipeline in Dagster, on a scratch copy of the project."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dagster as dg
import pandas as pd
from definitions import ENERGY, pipeline


def deliveries(folder: Path) -> Iterator[tuple[str, dg.ExecuteInProcessResult]]:
    local = shutil.ignore_patterns("dbt_packages", "package-lock.yml", "target", "logs", ".dq", "*.duckdb*")
    project = shutil.copytree(ENERGY, folder / "energy", ignore=local)
    (project / "packages.yml").write_text(f"packages: [{{local: '{ENERGY.parents[1]}'}}]\n")
    for command in ("deps", "parse"):
        subprocess.run([Path(sys.executable).with_name("dbt"), command, "--quiet"], cwd=project, check=True)
    job = pipeline(project).resolve_job_def("energy")
    file = project / "sample/primary-energy-cons.csv"
    sample = pd.read_csv(file)
    in_gwh = sample.assign(primary_energy_consumption__twh=sample.primary_energy_consumption__twh * 1000)
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    for title, consumption in {
        "A good batch. One of dbt's warn tests fails, as it does for the real Canada.": sample,
        "The consumption file has a new column: a warning, which stops nothing.": sample.assign(method="direct"),
        "The consumption file is in gigawatt-hours: blocked, and dbt doesn't run.": in_gwh,
    }.items():
        consumption.to_csv(file, index=False)
        yield title, job.execute_in_process(quiet, raise_on_error=False)


def main() -> None:
    # The user's settings could point at real alert channels, or at a real warehouse.
    for name in [name for name in os.environ if name.startswith(("DQ_", "DBT_"))]:
        del os.environ[name]
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        for title, run in deliveries(Path(folder)):
            made = sorted(event.asset_key.to_user_string() for event in run.get_asset_materialization_events())
            print(f"\n{title}\n  run: {'success' if run.success else 'failed'}\n  materialized: {', '.join(made)}")
            for check in run.get_asset_check_evaluations():
                if not check.passed:
                    print(f"  {check.severity.value} {check.asset_key.to_user_string()}: {check.check_name}")


if __name__ == "__main__":
    main()
