"""Time `check` and `load` of the race's orders, from Parquet, on DuckDB and on local Spark. Needs the extra `spark`."""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import data
import work
import yaml

from python_gate import Gate


def timed(gate: Gate, method: str, batch: object, rows: int) -> str:
    started = time.perf_counter()
    result = getattr(gate, method)("shop.orders", batch)
    if result.quarantined != sum(work.failing_rows(rows).values()):
        raise AssertionError(f"Wrong answer:\n{result}")
    return f"{time.perf_counter() - started:.1f} s"


def main() -> None:
    from pyspark.sql import SparkSession

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 10_000_000, 50_000_000])
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory(prefix="dq-scaling-") as scratch:
        project = data.project(Path(scratch, "shop"), [data.contract()])
        empty = shutil.copy(project / "warehouse.duckdb", scratch)
        profile = yaml.safe_load((project / "profiles.yml").read_text())
        profile["bench"]["outputs"]["spark"] = {"type": "spark", "method": "session", "host": "-", "schema": "main"}
        (project / "profiles.yml").write_text(yaml.safe_dump(profile))
        settings = {
            "spark.master": "local[*]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": "12g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.shuffle.partitions": "16",
            "spark.sql.warehouse.dir": str(Path(scratch, "lake")),
        }
        spark = SparkSession.builder.config(map=settings).getOrCreate()
        spark.sql("create schema raw")
        spark.range(work.CUSTOMERS).write.saveAsTable("raw.customers")
        on_duckdb, on_spark = Gate(project), Gate(project, target="spark")
        print("| Rows | DuckDB `check` | DuckDB `load` | Spark `check` | Spark `load` |\n|--:|--:|--:|--:|--:|")
        for number, rows in enumerate([1_000, *parser.parse_args().rows]):
            file = data.export(data.orders(rows), Path(scratch, f"orders_{rows}.parquet"))
            engines = [(on_duckdb, file), (on_spark, spark.read.parquet(str(file)))]
            times = [timed(gate, method, batch, rows) for gate, batch in engines for method in ("check", "load")]
            if number:  # the first round warms both
                print(f"| {rows:,} | {' | '.join(times)} |", flush=True)
            shutil.copy(empty, project)
            spark.sql("drop table raw.orders")


if __name__ == "__main__":
    main()
