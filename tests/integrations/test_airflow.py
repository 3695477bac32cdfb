"""The example's DAGs, and a few of our own, in real Airflow in this process."""

import datetime as dt
import json
import os
import runpy
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest import mock

import duckdb
import pytest
from projects import ROOT, make_project, query, table

from python_gate import ContractError, Gate, WarehouseError
from python_gate.integrations import publish

SECRET = "a-value-of-the-data"
DAGS = """
import json, os
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from python_gate import Gate
from python_gate.integrations.airflow import audited_build, gated_load, warehouse_tests

gate = Gate({project!r})

def extract(ti):
    if ti.try_number > 1 and "HOLDER" in os.environ:
        os.kill(int(os.environ.pop("HOLDER")), 15)
        os.environ["DQ_LOCK_TIMEOUT"] = "30"
    return json.loads(os.environ["ROWS"])

with DAG("load"):
    gated_load("s.orders", extract, gate=gate, batch_id="{{{{ run_id }}}}") >> EmptyOperator(task_id="after")
with DAG("typo", default_args={{"retries": 7}}):
    gated_load("s.ordres", extract, gate=gate)
with DAG("build"):
    audited_build("orders+", gate=gate) >> EmptyOperator(task_id="after")
untested = DAG("untested")
audited_build("untested", gate=gate, dag=untested)
with DAG("tests"):
    warehouse_tests("orders", gate=gate)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("airflow")
    known = {"accepted_values": {"arguments": {"values": ["new", "paid"]}}}
    source = table(
        "orders", {"amount": "integer", "status": {"data_tests": [known]}}, {"load": "replace", "inherit": False}
    )
    soft = {"arguments": {"max_value": 100}, "config": {"severity": "warn", "meta": {"owner": "sales"}}}
    checks = [{"dq.accepted_range": soft}, {"dq.accepted_range": {"arguments": {"min_value": 0}}}]
    columns = [{"name": "amount", "data_tests": checks}]
    models = [
        {"name": name, "config": {"meta": {"owner": "finance"}}, "columns": columns} for name in ("orders", "bare")
    ]
    files = {
        "models/orders.sql": "{{ config(post_hook='{{ dq.audit() }}') }} select *, '{{ var('dq_as_of', '') }}' as clock"
        " from {{ source('s', 'orders') }}",
        "models/bare.sql": "select 1 as amount",
        "models/untested.sql": "select 1 as n",
        "models/models.yml": {"models": models},
    }
    settings = {"models": {"+materialized": "table"}, "on-run-end": "{{ dq.record(results) }}"}
    project = make_project(folder / "project", [source], files, **settings)
    with mock.patch.dict(os.environ), mock.patch.object(sys, "path", [*sys.path]):
        demo = SimpleNamespace(**runpy.run_path(str(ROOT / "examples/airflow/demo.py")))
        demo.set_up(folder)
        (folder / "airflow/dags/ours.py").write_text(DAGS.format(project=str(project)))
        yield SimpleNamespace(folder=folder, project=project, demo=demo)


@pytest.fixture
def alerts(monkeypatch):
    """What each owner's webhook was sent."""
    received = []

    class Slack(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path[1:], self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Slack) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for owner in ("sales", "finance"):
            monkeypatch.setenv(f"DQ_SLACK_WEBHOOK_{owner.upper()}", f"http://127.0.0.1:{server.server_port}/{owner}")
        yield received
        server.shutdown()


def dag(name):
    from airflow.dag_processing.dagbag import DagBag

    return DagBag().dags[name]


def run(name, rows=(), logical_date=None):
    """The run's state, and its tasks' states, tries, XComs and errors."""
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session

    chosen, errors = dag(name), {}
    for task in chosen.tasks:
        task.on_failure_callback = [lambda context: errors.update({context["ti"].task_id: context["exception"]})]
    with mock.patch.dict(os.environ, ROWS=json.dumps(rows)):
        done = chosen.test(logical_date=logical_date)
    with create_session() as session:
        stored = session.query(XComModel).filter_by(dag_id=name, run_id=done.run_id, key="return_value")
        xcoms = {row.task_id: json.loads(row.value) if isinstance(row.value, str) else row.value for row in stored}
    tasks = done.get_task_instances()
    states, tries = ({task.task_id: getattr(task, name) for task in tasks} for name in ("state", "try_number"))
    return SimpleNamespace(state=done.state, states=states, tries=tries, xcoms=xcoms, errors=errors, id=done.run_id)


def land(home, amount):
    Gate(home.project).load("s.orders", [{"amount": amount, "status": "new"}])


def test_importing_a_dag_needs_neither_dbt_nor_duckdb(home):
    code = """if True:
        import runpy, sys
        started = []
        sys.addaudithook(lambda event, args: event == "subprocess.Popen" and started.append(args[1]))
        runpy.run_path(sys.argv[1])
        print([words for words in started if "dbt" in str(words)], {"dbt", "duckdb"} & set(sys.modules))"""
    command = [sys.executable, "-c", code, ROOT / "examples/airflow/dags/shop.py"]
    assert subprocess.run(command, text=True, capture_output=True).stdout.splitlines()[-1] == "[] set()"


def test_a_run_without_a_date_loads_and_leaves_its_result(home):
    done = run("load", [{"amount": 5, "status": "new"}])
    assert done.states == {"load_s_orders": "success", "after": "success"}
    result = done.xcoms["load_s_orders"]
    assert (result["status"], result["loaded"], result["batch_id"]) == ("passed", 1, done.id)


def test_bad_data_fails_at_once_and_no_value_leaves_the_log(home):
    done = run("load", [{"amount": 5, "status": SECRET}])
    assert (done.states, done.tries["load_s_orders"]) == ({"load_s_orders": "failed", "after": "upstream_failed"}, 1)
    result, error = done.xcoms["load_s_orders"], done.errors["load_s_orders"]
    [check] = [check for check in result["checks"] if check["status"] == "fail"]
    assert (result["status"], check["failures"], check["owner"]) == ("blocked", 1, "stock")
    assert "accepted_values(status)" in str(error) and error.__context__ is None
    assert SECRET not in f"{result}{error}"


def test_a_locked_warehouse_is_tried_again(home, monkeypatch):
    hold = "import duckdb, sys; con = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", hold, home.project / "warehouse.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        monkeypatch.setenv("HOLDER", str(holder.pid))
        monkeypatch.setenv("DQ_LOCK_TIMEOUT", "0")
        done = run("load", [{"amount": 6, "status": "new"}])
    assert (done.state, done.tries["load_s_orders"]) == ("success", 2)


def test_a_faulty_call_is_not_tried_again_whatever_the_dag_allows(home):
    done = run("typo")
    assert (dag("typo").tasks[0].retries, done.state, done.tries) == (7, "failed", {"load_s_ordres": 1})
    assert "Did you mean s.orders" in str(done.errors["load_s_ordres"])


def test_a_soft_failure_alerts_its_owner_and_a_hard_one_stops_what_follows(home, alerts):
    land(home, 777)
    day = dt.datetime(2026, 2, 1, tzinfo=dt.timezone.utc)
    soft = run("build", logical_date=day)
    assert soft.states == {"dbt.build": "success", "dbt.soft_checks": "failed", "after": "success"}
    assert (soft.state, soft.tries["dbt.soft_checks"]) == ("success", 1)
    [(owner, text)] = alerts
    assert (owner, "WARNING orders" in text, "at most 100" in text, "777" in text) == ("sales", True, True, False)
    assert run("tests").state == "success"

    land(home, -424242)
    hard = run("build")
    assert hard.states == {"dbt.build": "failed", "dbt.soft_checks": "upstream_failed", "after": "upstream_failed"}
    assert (hard.state, hard.tries["dbt.build"]) == ("failed", 1)
    assert "model orders (owner: finance)" in str(hard.errors["dbt.build"])
    assert hard.xcoms["dbt.build"]["model.customer.orders"] == "error"
    assert query(home.project, "select amount, clock from orders") == [(777, day.isoformat())]
    assert [(owner, "NOT PUBLISHED orders" in text) for owner, text in alerts[1:]] == [("finance", True)]
    assert "424242" not in f"{hard.xcoms}{hard.errors}{alerts}"


def test_a_selection_without_tests_has_no_soft_failure(home):
    assert run("untested").states == {"dbt.build": "success", "dbt.soft_checks": "success"}


@pytest.mark.parametrize(("select", "words"), [("bare", "bare would be published before"), ("typo", "picks nothing")])
def test_a_build_that_would_protect_nothing_is_refused(home, select, words):
    with pytest.raises(ContractError, match=words):
        publish.build(Gate(home.project), [select], [], None)


def test_dbt_is_worth_a_retry_only_when_it_lost_the_file(tmp_path):
    """Both happen between the listing and the build."""
    project = make_project(tmp_path, files={"models/one.sql": "select 1 as n"}, package=False)
    output = {"type": "duckdb", "path": "warehouse.duckdb"}
    (project / "profiles.yml").write_text(json.dumps({"customer": {"target": "dev", "outputs": {"dev": output}}}))
    gate = Gate(project)
    lost = pytest.raises(WarehouseError, match="from dbt")
    with mock.patch.object(gate, "history"), duckdb.connect(project / "warehouse.duckdb"), lost:
        publish.build(gate, [], [], None)
    with mock.patch.object(gate, "history") as history, pytest.raises(ContractError, match="dbt stopped before"):
        history.return_value.__enter__.side_effect = lambda: (project / "models/one.sql").write_text("{{ ref('no') }}")
        publish.build(gate, [], [], None)


def test_the_example(home):
    good, warned, blocked, hourly = (states for _, states in home.demo.days())
    loads = ["load_shop_customers", "load_shop_orders", "load_shop_order_items"]
    assert good == dict.fromkeys(["run", *loads, "dbt.build", "dbt.soft_checks", "report_revenue"], "success")
    assert warned == good | {"dbt.soft_checks": "failed"}
    assert blocked == dict.fromkeys(good, "upstream_failed") | {
        "run": "failed",
        loads[0]: "success",
        loads[1]: "failed",
    }
    assert hourly == {"run": "failed", "dq_test": "failed"}
    shop = home.folder / "shop"
    assert query(shop, "select distinct order_id[:4] from analytics.orders order by 1") == [("O000",), ("O001",)]
    clocks = "select distinct hour(run_at), current_date - run_at::date from dq.runs where command = 'load' order by 2"
    assert [hour for hour, _ in query(shop, clocks)] == [6, 6, 6]
    assert query(shop, "select test from dq.check_results where layer = 'warehouse' and status = 'fail'") == [
        ("freshness",)
    ]
