import socket
import time
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families
from statsd_server import statsd_on_loopback

from python_gate.outputs.announce import announce
from python_gate.result import Check, Result

CHECKS = [
    Check("a", "not_null", "pass", ["id"]),
    Check("b", "accepted_range", "fail", ["amount"]),
    Check("c", "accepted_range", "pass", ["amount"]),
    Check("d", "volume", "warn", severity="warn"),
    Check("e", "relationships", "skipped", ["customer"]),
    Check("f", "grain", "quarantine", ["größe", 'a:1|c\n"b.c']),
    Check("totals_agree", "singular", "error"),
]
BLOCKED = Result("shop.orders", "blocked", 50, 0, 0, CHECKS)


def test_statsd_gets_a_gauge_for_each_check_and_count(monkeypatch):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(10)
        monkeypatch.setenv("DQ_STATSD", f"127.0.0.1:{server.getsockname()[1]}")
        announce([BLOCKED], None)
        lines = []
        while len(lines) < 10:
            lines += server.recv(2048).decode().splitlines()
    gauges = dict(line.removeprefix("data_quality.shop.orders.").removesuffix("|g").split(":") for line in lines)
    assert 0 < int(gauges.pop("load.last_run_timestamp_seconds")) <= time.time()
    assert gauges == {
        "not_null.id": "0",
        "accepted_range.amount": "1",
        "volume.all": "1",
        "grain.gruf6udfe_a_1_c__b_c": "1",
        "totals_agree.all": "1",
        "load.blocked": "1",
        "load.rows_arrived": "50",
        "load.rows_loaded": "0",
        "load.rows_quarantined": "0",
    }


def test_prometheus_keeps_each_tables_last_run(monkeypatch, tmp_path):
    monkeypatch.setenv("DQ_PROMETHEUS_DIR", str(tmp_path / "metrics"))
    announce([Result("shop.orders", "passed", 9, 9, 0, [Check("old", "unique", "pass", ["id"])])], None)
    announce([BLOCKED], None)
    announce([Result(name, "passed", 0, 0, 0, CHECKS[:1], command="test") for name in ("../a", "__/a")], None)
    files = list(tmp_path.glob("metrics/*"))
    assert [file.suffix for file in files] == [".prom"] * 3
    families = [family for file in files for family in text_string_to_metric_families(file.read_text("utf-8"))]
    samples = [sample for family in families for sample in family.samples]
    assert all(sample.timestamp is None for sample in samples)
    orders = [sample for sample in samples if sample.labels["table"] == "shop.orders"]
    assert {(s.labels["check"], s.labels["column"]): s.value for s in orders if "check" in s.labels} == {
        ("not_null", "id"): 0,
        ("accepted_range", "amount"): 1,
        ("volume", ""): 1,
        ("grain", 'größe,a:1|c\n"b.c'): 1,
        ("totals_agree", ""): 1,
    }
    assert [sample.value for sample in orders if sample.name == "data_quality_rows_arrived"] == [50]


def prometheus(folder):
    [file] = folder.glob("*.prom")
    samples = [sample for family in text_string_to_metric_families(file.read_text()) for sample in family.samples]
    return {sample.labels.get("check", sample.name): sample.value for sample in samples}


@pytest.mark.parametrize("remembers", [True, False])
def test_a_good_load_leaves_no_statsd_gauge_at_1(monkeypatch, tmp_path, remembers):
    bad = [Check(f"{test}.amount", test, "fail", ["amount"], kind="gate") for test in ("type", "schema")]
    good = [Check(test, test, "pass", kind="gate") for test in ("type", "schema")]
    with statsd_on_loopback(monkeypatch) as sent:
        announce([Result("t", "blocked", 1, 0, 0, bad)], tmp_path if remembers else None)
        gauges = sent()
        assert gauges["t.type.all"] == gauges["t.schema.all"] == 1
        assert ("t.type.amount" in gauges) == remembers
        announce([Result("t", "passed", 1, 1, 0, good)], tmp_path if remembers else None)
        gauges |= sent()
    assert not any(value for name, value in gauges.items() if ".load." not in name)


def test_a_test_that_is_left_out_keeps_its_gauge_until_it_passes_or_is_removed(monkeypatch, tmp_path):
    monkeypatch.setenv("DQ_PROMETHEUS_DIR", str(tmp_path))
    low, high = (Check(name, "accepted_range", "pass", ["n"], id=name) for name in ("low", "high"))
    failing = replace(high, status="fail")

    def gauges(status, checks, *unselected):
        announce([Result("t", status, 0, 0, 0, checks, command="test", unselected=frozenset(unselected))], tmp_path)
        found = prometheus(tmp_path)
        return found["accepted_range"], found["data_quality_blocked"]

    assert gauges("blocked", [low, failing]) == (1, 1)
    assert gauges("passed", [low], "high") == (1, 1)
    assert gauges("passed", [high], "low") == (0, 0)
    assert gauges("blocked", [failing], "low") == (1, 1)
    assert gauges("passed", [low]) == (0, 0)


@pytest.mark.parametrize(("variable", "value"), [("DQ_STATSD", "127.0.0.1:port"), ("DQ_PROMETHEUS_DIR", __file__)])
def test_a_bad_setting_is_logged_and_stops_nothing(monkeypatch, caplog, variable, value):
    monkeypatch.setenv(variable, value)
    announce([BLOCKED], None)
    assert f"metrics to {variable}, which must be" in caplog.text
