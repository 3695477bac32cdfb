"""A dlt pipeline with the gate before its resource."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dlt

from python_gate import Gate
from python_gate.integrations.dlt import screened

HERE = Path(__file__).parent
os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"


@dlt.resource
def orders() -> Iterator[list[dict[str, Any]]]:
    yield [{"id": 1, "amount": "9.50"}, {"id": 2, "amount": "-4.00"}]
    yield [{"id": 3, "amount": "12.00"}]


if __name__ == "__main__":
    gate = Gate(HERE)
    warehouse = dlt.destinations.duckdb(str(HERE / "warehouse.duckdb"))
    pipeline = dlt.pipeline("shop", str(HERE / ".dlt"), destination=warehouse, dataset_name="raw")
    pipeline.run(screened(orders(), "shop.orders", gate))
    with pipeline.sql_client() as client:
        print("Loaded by dlt:", [row[0] for row in client.execute_sql("select id from orders order by id")])
    print("In quarantine:", gate.quarantined("shop.orders")[["id", "reject_reason"]].to_dict("records"))
