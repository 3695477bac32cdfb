"""The shop example and its demo, in a copy of this project."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from projects import ROOT, query


def script(folder, name, *args, **env):
    command = [sys.executable, f"examples/shop/{name}.py", *map(str, args)]
    return subprocess.run(command, cwd=folder, env={**os.environ, **env}, text=True, capture_output=True)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The demo, run by somebody who has a warehouse, a profile and an alert channel of their own."""
    folder, alerts = tmp_path_factory.mktemp("shop"), []
    for name in ("macros", "models", "seeds", "tests/dbt", "examples/shop"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("dbt_project.yml", "profiles.yml"):
        shutil.copy(ROOT / name, folder)
    query(folder, "create table mine as select 'precious' as note")

    class Channel(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Channel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        done = script(folder, "demo", DQ_SLACK_WEBHOOK=f"http://127.0.0.1:{server.server_port}/x", DBT_TARGET="prod")
        server.shutdown()
    assert done.returncode == 0, done.stdout + done.stderr
    runs = query(folder, "select table_name, status, quarantined from dq.runs where status <> 'passed' order by run_at")
    totals = query(folder, "select (select count(*) from raw.orders), (select count(*) from analytics.orders)")
    return SimpleNamespace(folder=folder, said=done.stdout, alerts=alerts, runs=runs, totals=totals[0])


def kept(shop):
    return sorted(shop.folder.glob("warehouse_kept_*.duckdb"))


def test_the_demo_tells_its_story_and_ends_green(shop):
    assert [run[:2] for run in shop.runs] == [
        ("shop.orders", "quarantined"),
        ("shop.order_items", "quarantined"),
        ("shop.customers", "quarantined"),
        ("shop.orders", "blocked"),
        ("orders", "blocked"),
    ]
    assert shop.runs[0][2] == 4
    assert shop.totals[0] == shop.totals[1] > 5000
    assert "HELD BACK orders" in shop.said
    assert "QUARANTINE has_length (country_code) via stg_customers" in shop.said
    assert "shop.orders" in (shop.folder / "dq-report.html").read_text(encoding="utf-8")


def test_the_demo_spares_the_users_data_and_channels(shop, tmp_path):
    shutil.copy(kept(shop)[0], tmp_path / "warehouse.duckdb")
    assert query(tmp_path, "from mine") == [("precious",)]
    assert kept(shop)[0].name in shop.said
    assert shop.alerts == []


def test_it_starts_over_on_its_own_data_alone(shop, tmp_path):
    before = len(kept(shop))
    quiet = script(shop.folder, "demo", "--load-only")
    assert (quiet.returncode, quiet.stdout, len(kept(shop))) == (0, "", before)
    assert query(shop.folder, "select status, count(*) from dq.runs group by 1") == [("passed", 9)]

    mine = "select 'mine' || order_id as order_id, customer_id, status, amount, ordered_at from raw.orders"
    query(shop.folder, f"copy ({mine} order by ordered_at desc limit 150) to '{tmp_path}/orders.csv'")
    assert "150 loaded" in script(shop.folder, "extract_orders", tmp_path / "orders.csv").stdout
    assert script(shop.folder, "demo", "--load-only").returncode == 0
    assert len(kept(shop)) == before + 1
