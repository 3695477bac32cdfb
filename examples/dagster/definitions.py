"""The energy pipeline: four gated files, then dbt's models. Each rule is in the dbt project's YAML."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

from python_gate import Gate
from python_gate.integrations.dagster import gated_asset

ENERGY = Path(__file__).resolve().parents[1] / "energy"


class Downloads(dg.ConfigurableResource):
    folder: str


def pipeline(project_dir: Path) -> dg.Definitions:
    """The project needs its packages and a manifest: `dbt deps && dbt parse`."""
    gate, project = Gate(project_dir), DbtProject(project_dir)

    def source(table: str, file: str, **options: Any) -> dg.AssetsDefinition:
        def extract(context: dg.AssetExecutionContext) -> Path:
            return Path(context.resources.downloads.folder, file)

        return gated_asset(table, extract, gate=gate, required_resource_keys={"downloads"}, **options)

    population = source("energy.population", "population-with-un-projections.csv")
    consumption = source("energy.consumption", "primary-energy-cons.csv")
    shares = source("energy.renewable_share", "renewable-share-energy.csv")
    regions = source("energy.region_mapping", "regional-grouping.csv", deps=[consumption])  # its codes are looked up

    @dbt_assets(manifest=project.manifest_path, project=project)
    def models(context: dg.AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
        try:
            yield from dbt.cli(["build"], context=context).stream()
        finally:  # dbt can't page the owner of a model that it held back
            gate.announce()

    return dg.Definitions(
        assets=[population, consumption, shares, regions, models],
        jobs=[dg.define_asset_job("energy")],
        resources={
            "downloads": Downloads(folder=str(project_dir / "sample")),
            "dbt": DbtCliResource(project, dbt_executable=str(Path(sys.executable).with_name("dbt"))),
        },
    )


@dg.definitions
def defs() -> dg.Definitions:
    return pipeline(ENERGY)
