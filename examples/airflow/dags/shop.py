"""The shop's day: three exports through the gate, dbt's marts, and a task that reads them."""

import os
from pathlib import Path

import pendulum
from airflow.sdk import DAG, task

from python_gate.integrations.airflow import audited_build, gated_load

# The gate finds the dbt project by DBT_PROJECT_DIR.
with DAG("shop", schedule="0 6 * * *", start_date=pendulum.datetime(2026, 1, 1), max_active_runs=1):

    def export(name, dag_run):
        day = dag_run.logical_date or dag_run.run_after
        return Path(os.environ["SHOP_EXPORTS"], f"{day:%Y-%m-%d}", f"{name}.csv")

    customers, orders, items = (
        gated_load(f"shop.{name}", export, op_args=[name]) for name in ("customers", "orders", "order_items")
    )

    @task
    def report_revenue():
        from python_gate import Gate

        with Gate().history() as con:
            [(revenue,)] = con.execute("select sum(revenue) from warehouse.analytics.daily_revenue").fetchall()
        return f"{revenue:,} euros"

    # The gate has just run the sources' tests, so dbt needn't.
    (
        customers
        >> orders
        >> items
        >> audited_build("+customers +daily_revenue", exclude="source:shop")
        >> report_revenue()
    )
