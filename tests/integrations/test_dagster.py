"""Gated assets in real Dagster, in this process."""

import datetime as dt
import json
import os
import runpy
from unittest import mock

import dagster as dg
import pytest
import yaml
from dagster_dbt import DagsterDbtTranslator
from projects import ROOT, make_project, query, run, table

from python_gate import ContractError, Gate, WarehouseError
from python_gate.integrations.dagster import gated_asset

SECRET = "a-value-of-the-data"
UTC = dt.timezone.utc


@pytest.fixture(scope="module", autouse=True)
def environment(tmp_path_factory):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("DQ_", "DBT_", "DAGSTER_"))}
    home = {"DAGSTER_HOME": str(tmp_path_factory.mktemp("dagster")), "DAGSTER_DISABLE_TELEMETRY": "1"}
    with mock.patch.dict(os.environ, kept | home, clear=True):
        yield


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    known = {"accepted_values": {"arguments": {"values": ["new", "paid"]}}}
    small = {"arguments": {"max_value": 100}, "config": {"severity": "warn", "meta": {"owner": "finance"}}}
    columns = {
        "id": {"data_type": "integer", "data_tests": [{"not_null": {"name": "has_an_id"}}]},
        "status": {"data_type": "varchar", "data_tests": [known]},
        "amount": {"data_type": "integer", "data_tests": [{"dq.accepted_range": small}]},
    }
    fresh = {"dq.freshness": {"arguments": {"column": "seen", "max_lag_hours": 6}}}
    renamed = table("renamed", {"größe": {"data_tests": ["not_null"]}, "grüße": {"data_tests": ["not_null"]}})
    renamed["config"]["meta"]["dagster"] = {"asset_key": ["lake", "things"]}
    tables = [
        table("orders", columns, {"load": "merge", "key": ["id"]}),
        table("lenient", {"id": "integer", "n": "integer"}, {"row_failures": "quarantine", "max_quarantine_rate": 0.5}),
        table("events", {"seen": "timestamptz"}, {"learn_volume": True}, [fresh]),
        table("faulty", {"id": "integer"}, {"lod": "merge"}),
        renamed,
    ]
    singular = {"tests/no_negatives.sql": "select * from {{ source('s', 'orders') }} where amount < 0"}
    singular["tests/across.sql"] = "from {{ source('s', 'orders') }}, {{ source('s', 'renamed') }}"
    return Gate(make_project(tmp_path_factory.mktemp("project"), tables, singular))


def materialize(asset, partition_key=None):
    """The run, whether an asset downstream ran, and the checks by name."""

    @dg.asset(deps=[asset])
    def downstream():
        pass

    done = dg.materialize([asset, downstream], partition_key=partition_key, raise_on_error=False)
    checks = {check.check_name: check for check in done.get_asset_check_evaluations()}
    return done, "downstream" in made(done), checks


def made(done):
    return {event.asset_key.to_user_string() for event in done.get_asset_materialization_events()}


def failed(done):
    return {check.check_name: check.severity.value for check in done.get_asset_check_evaluations() if not check.passed}


def values(metadata):
    return {name: entry.value for name, entry in metadata.items()}


def order(number, **changes):
    return [{"id": number, "status": "new", "amount": 5} | changes]


def test_each_test_is_a_check_that_blocks_by_its_severity(gate):
    asset = gated_asset("s.orders", list, gate=gate)
    blocking = ["format", "schema", "type", "volume", "key", "has_an_id", "accepted_values_status", "no_negatives"]
    expected = dict.fromkeys(blocking, True) | {"accepted_range_amount": False}
    assert {spec.name: spec.blocking for spec in asset.check_specs} == expected


def test_keys_are_those_of_dagster_dbt(gate):
    assert run(gate.project.folder, "dbt", "parse").returncode == 0
    sources = json.loads((gate.project.folder / "target/manifest.json").read_text())["sources"].values()
    theirs = {f"s.{source['name']}": DagsterDbtTranslator().get_asset_key(source) for source in sources}
    assert {name: gated_asset(name, list, gate=gate).key for name in theirs} == theirs
    assert theirs["s.renamed"].path == ["lake", "things"]
    assert gated_asset("orders", list, gate=gate, key=["my", "own"]).key.path == ["my", "own"]


def test_checks_whose_names_would_clash_stay_apart(gate):
    done, _, _ = materialize(gated_asset("s.renamed", lambda: [{"größe": 1, "grüße": None}], gate=gate))
    assert failed(done) == {"not_null_gr_e_": "ERROR"}


def test_a_good_batch_lands_once_and_what_follows_runs_each_time(gate):
    asset = gated_asset("s.orders", lambda: order(1), gate=gate)
    for status in ("passed", "already_loaded"):
        done, followed, checks = materialize(asset)
        landed = values(done.asset_materializations_for_node("s__orders")[0].metadata)
        assert (done.success, followed, failed(done), landed["status"]) == (True, True, {}, status)
        assert ({*checks}, [*landed["skipped"]]) == ({spec.name for spec in asset.check_specs}, ["across"])
    assert query(gate.project.folder, "select count(*) from raw.orders where id = 1") == [(1,)]


def test_a_warning_has_counts_owner_and_message_and_stops_nothing(gate):
    done, followed, checks = materialize(gated_asset("s.orders", lambda: order(2, amount=777), gate=gate))
    assert (done.success, followed, failed(done)) == (True, True, {"accepted_range_amount": "WARN"})
    assert values(checks["accepted_range_amount"].metadata) == {
        "status": "warn",
        "failures": 1,
        "failing_rows": 1,
        "owner": "finance",
        "message": "expected amount to be at most 100; found 1 bad row",
    }


def test_a_blocked_batch_is_not_materialized_retried_or_quoted(gate):
    extract = mock.Mock(return_value=order(3, status=SECRET))
    done, _, _ = materialize(gated_asset("s.orders", extract, gate=gate, retry_policy=dg.RetryPolicy(2)))
    assert (done.success, made(done), extract.call_count) == (False, set(), 1)
    assert failed(done) == {"accepted_values_status": "ERROR"}
    events = "".join(map(dg.serialize_value, done.all_events))
    assert "BLOCKED s.orders" in events and SECRET not in events


def test_a_batch_that_cannot_be_read_passes_no_check(gate, tmp_path):
    done, followed, checks = materialize(gated_asset("s.lenient", lambda: tmp_path / "missing.csv", gate=gate))
    assert (followed, failed(done)) == (False, dict.fromkeys(checks, "WARN") | {"format": "ERROR"})
    assert checks["volume"].metadata["status"].value == "skipped"


def test_an_edited_contract_holds_before_the_code_is_reloaded(gate):
    asset = gated_asset("s.orders", lambda: order(5, status="lost"), gate=gate)
    file = gate.project.folder / "models/sources.yml"
    before = file.read_text()
    edited = yaml.safe_load(before)
    edited["sources"][0]["tables"][0]["columns"][1]["data_tests"] = []
    file.write_text(yaml.safe_dump(edited))
    try:
        done, followed, _ = materialize(asset)
    finally:
        file.write_text(before)
    assert (followed, failed(done)) == (True, {"accepted_values_status": "WARN"})


def test_quarantined_rows_warn_until_there_are_too_many(gate):
    rows = [{"id": "x", "n": "1"}, {"id": "2", "n": "y"}, *({"id": str(n), "n": "1"} for n in (3, 4, 5))]
    done, followed, checks = materialize(gated_asset("s.lenient", lambda: rows, gate=gate))
    assert (followed, failed(done), checks["type"].metadata["failures"].value) == (True, {"type": "WARN"}, 2)
    assert checks["repeat"].passed
    done, followed, _ = materialize(gated_asset("s.lenient", lambda: rows[:3], gate=gate))
    assert (followed, failed(done)) == (False, {"type": "WARN", "quarantine_rate": "ERROR"})


def test_a_batch_id_is_for_one_batch(gate):
    for number, failures in ((10, {}), (11, {"repeat": "ERROR"})):
        asset = gated_asset("s.lenient", lambda n=number: [{"id": n, "n": 1}], gate=gate, batch_id=lambda context: "b")
        assert failed(materialize(asset)[0]) == failures


DAILY = dg.DailyPartitionsDefinition("2024-01-01", timezone="Europe/Berlin")
PLACES = dg.StaticPartitionsDefinition(["north"])


@pytest.mark.parametrize(
    ("partitions", "key", "day", "lands"),
    [
        (DAILY, "2024-03-01", 1, True),
        (dg.MultiPartitionsDefinition({"day": DAILY, "place": PLACES}), "2024-03-02|north", 2, True),
        (PLACES, "north", 3, False),
        (None, None, 4, False),
    ],
)
def test_a_partition_is_judged_as_of_its_end(gate, partitions, key, day, lands):
    def extract(context):
        return [{"seen": dt.datetime(2024, 3, day, 20, tzinfo=UTC), "run": context.run.run_id}]

    done, followed, _ = materialize(gated_asset("s.events", extract, gate=gate, partitions_def=partitions), key)
    assert (followed, "freshness_seen" in failed(done)) == (lands, not lands)
    if lands:
        clocks = query(gate.project.folder, "select run_at from dq.runs where table_name = 's.events'")
        assert (dt.datetime(2024, 3, day, 23, tzinfo=UTC),) in clocks


def test_a_locked_warehouse_is_left_to_the_retry_policy(gate):
    locked_once = mock.Mock(side_effect=[WarehouseError("held"), mock.DEFAULT], wraps=gate.load)
    with mock.patch.object(gate, "load", locked_once):
        _, followed, _ = materialize(
            gated_asset("s.orders", lambda: order(4), gate=gate, retry_policy=dg.RetryPolicy())
        )
    assert (followed, locked_once.call_count) == (True, 2)


def test_a_faulty_contract_fails_its_own_run_and_an_unknown_table_its_definition(gate):
    done, followed, _ = materialize(gated_asset("s.faulty", list, gate=gate))
    assert not followed and "lod" in done.failure_data_for_node("s__faulty").user_failure_data.description
    with pytest.raises(ContractError, match=r"Did you mean s\.orders"):
        gated_asset("s.ordres", list, gate=gate)


def test_the_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/dagster")
    demo = runpy.run_path(str(ROOT / "examples/dagster/demo.py"))
    good, warned, blocked = (done for _, done in demo["deliveries"](tmp_path))
    assert good.success and {"energy/consumption", "stg_consumption", "energy_report"} <= made(good)
    assert failed(good) == {"use_per_person_is_plausible": "WARN"}
    assert (warned.success, made(warned), failed(warned)) == (True, made(good), failed(good) | {"schema": "WARN"})
    assert (blocked.success, made(blocked)) == (False, {"energy/population", "energy/renewable_share"})
    # The column that the second delivery added is gone again, which warns.
    assert failed(blocked) == {"accepted_range_primary_energy_consumption__twh": "ERROR", "schema": "WARN"}
    assert query(tmp_path / "energy", "select max(primary_energy_consumption__twh) < 1e6 from raw.consumption") == [
        (True,)
    ]
