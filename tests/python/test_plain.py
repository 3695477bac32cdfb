"""The functions that need no dbt project."""

import dataclasses
import datetime as dt
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from projects import query

from python_gate import (
    CheckConfig,
    ContractError,
    DataQualityError,
    assert_schema,
    check_null_rate,
    check_range,
    check_referential,
    check_row_count,
    guarded_load,
    run_checks,
)

CONFIG = CheckConfig("raw.orders", ["id"], ["customer"], min_rows=2)
FRAME = pd.DataFrame({"n": [1, 5, None, 9], "day": pd.date_range("2026-03-01", periods=4), "_batch_id": "any"})
PARENTS = pd.DataFrame({"id": [1, 5]})


def orders(**changes):
    now = pd.Timestamp.now("UTC").floor("s")
    return pd.DataFrame({"id": [1, 2, 3], "customer": list("abc"), "amount": [1.5, 0, 2], "updated_at": now, **changes})


def failed(call, *args, **options):
    with pytest.raises(DataQualityError) as raised:
        call(*args, **options)
    return pickle.loads(pickle.dumps(raised.value)).result


def test_every_failure_is_in_one_message():
    assert run_checks(orders(), CONFIG).status == "passed"
    bad = orders(id=[1, 1, None], customer=[None, "b", "c"], amount=-1, updated_at=pd.Timestamp("2020-01-01"))
    result = failed(run_checks, bad, dataclasses.replace(CONFIG, min_rows=5))
    assert [c.test for c in result.checks if c.status == "fail"] == [
        "key",
        "not_null",
        "accepted_range",
        "freshness",
        "volume",
    ]
    assert "dq check" not in str(result)


def test_an_absent_amount_is_skipped_and_an_absent_required_column_is_not():
    result = run_checks(orders().drop(columns=["amount", "updated_at"]), CONFIG)
    assert (result.status, [c.test for c in result.checks if c.status == "skipped"]) == (
        "passed",
        ["accepted_range", "freshness"],
    )
    assert "lacks customer" in str(failed(run_checks, orders().drop(columns="customer"), CONFIG))


def test_guarded_load_merges_and_leaves_the_table_when_blocked(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    guarded_load(orders(), CONFIG)
    guarded_load(orders(id=[3, 4, 5]), CONFIG, tmp_path / "warehouse.duckdb")
    failed(guarded_load, orders(amount=-7.25), CONFIG)
    assert "raw.orders was blocked" in caplog.text and "7.25" not in caplog.text
    assert query(tmp_path, "select string_agg(customer, '' order by id) from raw.orders") == [("ababc",)]
    with pytest.raises(ContractError, match="path of a DuckDB file"):
        guarded_load(orders(), CONFIG, ":memory:")


def test_a_config_from_yaml_can_quarantine(tmp_path):
    path = tmp_path / "orders.yml"
    path.write_text(
        "table: orders\nkey: [id]\nrequired: [n]\nmax_lag_hours: 2\n"
        f"row_failures: quarantine\nbatch_failures: fail\nquarantine_uri: {tmp_path}/bad\n"
    )
    config = CheckConfig.from_yaml(path)
    assert config.max_lag == dt.timedelta(hours=2)
    result = guarded_load(
        pd.DataFrame({"id": range(20), "n": [None, *range(19)]}), config, tmp_path / "warehouse.duckdb"
    )
    assert (result.loaded, result.quarantined, len(pd.read_parquet(tmp_path / "bad"))) == (19, 1, 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("table: t\nkey: id\nmin_row: 1", r"orders.yml:3.*`min_rows`"),
        ("table: t\nkey: id\nbatch_failures: quarantine", "must be one of 'fail'"),
        ("key: id", "has no `table`"),
        ("- table", "must hold settings"),
        ("table: [", "Can't read"),
    ],
)
def test_a_faulty_config_is_named(tmp_path, text, words):
    (tmp_path / "orders.yml").write_text(text)
    with pytest.raises(ContractError, match=words):
        CheckConfig.from_yaml(tmp_path / "orders.yml")


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        (check_null_rate, ("n", 0.25), ("n",)),
        (check_range, ("n", np.int64(1), float("inf")), ("n", 2, None)),
        (check_range, ("day", dt.date(2026, 3, 1), pd.Timestamp("2026-03-04")), ("day", None, "2026-03-03")),
        (check_referential, ("n", lambda: pd.DataFrame({"id": range(10)}), "id"), ("n", PARENTS, "id")),
        (check_row_count, (4, 4), (5,)),
    ],
)
def test_a_single_check_passes_fails_or_warns(check, passing, failing, caplog):
    assert check(FRAME, *passing).status == "passed"
    assert failed(check, FRAME, *failing).status == "blocked"
    assert check(FRAME, *failing, severity="warn").status == "warned"
    assert "expected" in caplog.text


def test_a_reference_that_cannot_be_had_warns(caplog):
    def down():
        raise ConnectionError("postgres://user:secret@host")

    assert check_referential(FRAME, "n", down, "id").status == "warned"
    assert "ConnectionError" in caplog.text and "secret" not in caplog.text


def test_wrong_arguments_are_not_bad_data():
    for words, call in {
        "no column 'code'": lambda: check_referential(FRAME, "n", PARENTS, "code"),
        "Use 'fail' or 'warn'": lambda: check_row_count(FRAME, 1, severity="error"),
        "no pandas dtype": lambda: assert_schema(FRAME, {"n": "number"}),
    }.items():
        with pytest.raises(ContractError, match=words):
            call()


def test_dtypes_are_compared_by_logical_type():
    frame = orders(
        id=pd.array([1, 2, None], "Int32"),
        customer=pd.Series(list("abc"), dtype=object),
        size=pd.Categorical(list("SML")),
    )
    fitting = {
        "id": "int64",
        "customer": "string",
        "amount": "float64",
        "updated_at": "datetime64[ns, UTC]",
        "size": "category",
    }
    assert assert_schema(frame, fitting).status == "passed"
    wrong = {"id": "float64", "customer": "int64", "updated_at": "datetime64[ns]", "absent": "bool"}
    assert [check.columns for check in failed(assert_schema, frame, wrong).checks] == [[name] for name in wrong]


def test_they_raise_under_python_dash_o(tmp_path):
    script = "import pandas, python_gate; python_gate.check_range(pandas.DataFrame({'n': [-1]}), 'n', 0, 1)"
    done = subprocess.run([sys.executable, "-O", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "DataQualityError" in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("values", [[], [np.nan], [None]])
def test_a_column_with_no_value_is_in_range(values):
    frame = pd.DataFrame({"id": range(len(values)), "amount": values})
    assert check_range(frame, "amount", 0, 5).status == "passed"
    assert run_checks(frame, CheckConfig("orders", "id", [], min_rows=0)).status == "passed"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: run_checks(None, CONFIG), "`df` is NoneType"),
        (lambda: check_range([{"n": 1}], "n", 0), "`df` is list"),
        (lambda: run_checks(FRAME, {"table": "orders"}), "`cfg` is dict"),
        (lambda: run_checks(FRAME, dataclasses.replace(CONFIG, max_lag=26)), "Give a timedelta"),
        (lambda: check_referential(FRAME, "n", lambda: None, "id"), "`reference_df` is NoneType"),
        (lambda: check_range(FRAME, "n", np.nan, 5), "A bound is nan"),
        (lambda: check_range(pd.DataFrame([[1]]), 0, 0, 5), "name 0 isn't text"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, words):
    with pytest.raises(ContractError, match=words):
        call()
