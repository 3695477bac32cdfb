import socket
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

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


@pytest.mark.parametrize(("variable", "value"), [("DQ_STATSD", "127.0.0.1:port"), ("DQ_PROMETHEUS_DIR", __file__)])
def test_a_bad_setting_is_logged_and_stops_nothing(monkeypatch, caplog, variable, value):
    monkeypatch.setenv(variable, value)
    announce([BLOCKED], None)
    assert f"metrics to {variable}, which must be" in caplog.text
