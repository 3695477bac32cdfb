"""Data goes stale between builds, so test the warehouse every hour."""

import pendulum
from airflow.sdk import DAG

from python_gate.integrations.airflow import warehouse_tests

with DAG("shop_tests", schedule="@hourly", start_date=pendulum.datetime(2026, 1, 1), catchup=False):
    warehouse_tests()
