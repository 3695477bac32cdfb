"""A source inherits the tests of its staging models, in a project that has never heard of the package."""

import json

import pandas as pd
import pytest
from projects import make_project, query, run, table, write

from python_gate import DataQualityError, Gate
from python_gate.cli import main

QUARANTINE = {"row_failures": "quarantine", "max_quarantine_rate": 1}
ORDERS = """
with source as (select * from {{ source('s', 'orders') }}),
renamed as (
    select id as order_id, lower(trim(status)) as state, cast(amount as integer) as cents, buyer -- the end
    from source
    where not is_test
)
select * from renamed
"""
MODELS = """
models:
  - name: stg_orders
    config: {meta: {owner: sales}}
    columns:
      - name: order_id
        data_tests: [unique]
      - name: state
        data_tests:
          - accepted_values: {arguments: {values: [new, paid]}}
          - not_null: {config: {meta: {dq: {inherit: false}}}}
      - name: buyer
        data_tests:
          - relationships: {arguments: {to: "ref('stg_buyers')", field: buyer_id}}
          - relationships: {arguments: {to: "ref('grouped')", field: id}}
  - name: paid_orders
    columns: [{name: euros, data_tests: [small]}]
  - name: stg_buyers
    columns:
      - name: contact
        config: {meta: {dq: {sensitive: true}}}
        data_tests: [unique]
  - name: stg_codes
    columns: [{name: number, data_tests: [unique]}]
  - name: stg_staff
    columns: [{name: boss, data_tests: [{relationships: {arguments: {to: "ref('stg_staff')", field: person}}}]}]
  - name: stg_leads
    data_tests: [{same_as: {arguments: {other: "ref('stg_buyers')"}}}]
    columns: [{name: id, data_tests: [unique]}]
  - name: stg_near
    data_tests: [{under_twice_the_least: {arguments: {again: "ref('stg_near')"}}}]
  - name: stg_off
    config: {meta: {dq: {inherit: false}}}
    columns: [{name: id, data_tests: [not_null]}]
  - name: stg_deaf
    columns: [{name: id, data_tests: [not_null]}]
  - name: stg_foreign
    columns: [{name: id, data_tests: [not_null]}]
  - name: stg_slow
    data_tests: [asks, has_two_columns]
"""
MACROS = """
{% test small(model, column_name) %} select 1 from {{ model }} where {{ column_name }} > 10 {% endtest %}
{% test asks(model) %}
  select 1 where {{ run_query('select max(twice) from ' ~ model)[0][0] if execute }} > 5
{% endtest %}
{% test same_as(model, other) %} from {{ other }} except select id, source from {{ model }} {% endtest %}
{% test under_twice_the_least(model, again) %}
  select 1 from {{ model }} where id > 2 * (select min(id) from {{ again }})
{% endtest %}
{% test has_two_columns(model) %}
  select 1 where {{ adapter.get_columns_in_relation(model) | length if execute else 0 }} != 2
{% endtest %}
"""
OTHER = "{{ source('s', 'other') }}"
# Models that lend nothing, with the reason.
OTHERS = {
    "joined": (f"select a.id from {OTHER} a join {OTHER} b using (id)", "a join"),
    "grouped": (f"select id from {OTHER} group by 1", "a `group by`"),
    "summed": (f"select sum(id) as id from {OTHER}", "an aggregate"),
    "windowed": (f"select id from {OTHER} qualify row_number() over (partition by id) = 1", "a window"),
    "deduplicated": (f"with a as (select distinct id from {OTHER}) select * from a", "`distinct`"),
    "stacked": (f"select id from {OTHER} union all select id from {OTHER}", "a union"),
    "unnested": (f"select unnest([id, id]) as id from {OTHER}", "`unnest`"),
    "limited": (f"select * from (select id from {OTHER} limit 5)", "a limit"),
    "newest": (f"select id from {OTHER} where id = (select max(id) from {OTHER})", "a subquery"),
    "hashed": (f"select md5(o::varchar) as id from (select id from {OTHER}) o", "the whole row"),
    "placed": (f"select rowid as id from {OTHER}", "`rowid`"),
    "prepared": (f"{{{{ config(pre_hook='set variable least = 5') }}}} select id from {OTHER}", "a hook"),
    "patterned": (f"select columns('.*d.*') from {OTHER}", "a pattern"),
    "increments": (f"{{{{ config(materialized='incremental') }}}} select id from {OTHER}", "`incremental`"),
    "cleaned": (f"{{{{ config(post_hook='delete from {{{{ this }}}}') }}}} select id from {OTHER}", "a hook"),
    "querying": (f"{{% do run_query('select 1') %}} select id from {OTHER}", "queries the warehouse"),
    "garbled": (f"select id from {OTHER} where where", "can't be parsed"),
    "both": (f"select id from {OTHER}, {{{{ source('s', 'off') }}}}", "more than one table"),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    models = {
        "stg_orders": ORDERS,
        "paid_orders": "{{ config(materialized='ephemeral') }}"
        "select o.cents / 100 as euros from {{ ref('stg_orders') }} as o where state = 'paid'",
        "stg_buyers": "select id as buyer_id, lower(email) as contact from {{ source('s', 'buyers') }} where id > 0",
        "stg_codes": "from {{ source('s', 'codes') }} select code::integer as number",
        "stg_staff": "select id as person, above as boss from {{ source('s', 'staff') }} where id < 50",
        "stg_leads": "with source as (from {{ source('s', 'leads') }})select id, source::varchar as source from source",
        "stg_near": "select id from {{ source('s', 'near') }}",
        "stg_off": "select * from {{ source('s', 'off') }}",
        "stg_deaf": "select * from {{ source('s', 'deaf') }}",
        "stg_foreign": "select only_in_the_cloud(id) as id from {{ source('s', 'foreign') }}",
        "stg_slow": "select id, id * 2 as twice from {{ source('s', 'slow') }}",
        **{name: text for name, (text, _) in OTHERS.items()},
    }
    digits = {
        "code": {
            "data_type": "varchar",
            "data_tests": [{"accepted_values": {"arguments": {"values": ["1", "01", "y"]}}}],
        }
    }
    tables = [
        table("orders", dq=QUARANTINE),
        table("codes", digits, dq=QUARANTINE),
        table("staff", dq=QUARANTINE | {"load": "merge", "key": "k"}),
        table("deaf", dq={"inherit": False}),
        *map(table, ["buyers", "off", "other", "foreign", "slow", "leads", "near"]),
    ]
    files = {f"models/{name}.sql": text for name, text in models.items()}
    files |= {"models/models.yml": MODELS, "macros/own.sql": MACROS}
    return make_project(tmp_path_factory.mktemp("inherited"), tables, files, package=False)


@pytest.fixture
def gate(made):
    (made / "warehouse.duckdb").unlink(missing_ok=True)
    return Gate(made)


def order(number, **changes):
    return {"id": number, "status": " Paid", "amount": "100", "buyer": 1, "is_test": False} | changes


def load(gate, name, rows):
    try:
        return gate.load(name, rows)
    except DataQualityError as error:
        return error.result


def statuses(result):
    return {(check.via, check.test): check.status for check in result.checks if check.via and check.status != "pass"}


@pytest.mark.parametrize("form", [list, pd.DataFrame, "csv"])
def test_a_models_test_quarantines_the_sources_row(gate, made, form, tmp_path):
    gate.load("buyers", [{"id": 1, "email": "a"}])
    rows = [order(1), order(2, status="Lost"), order(3, status="lost", is_test=True), order(4, amount="5000")]
    pd.DataFrame(rows).to_csv(tmp_path / "orders.csv", index=False)
    result = gate.load("orders", tmp_path / "orders.csv" if form == "csv" else form(rows))
    assert query(made, "select id from raw.orders order by id") == [(1,), (3,)]
    assert list(gate.quarantined("orders")["reject_reason"]) == [
        "accepted_values(state) via stg_orders",
        "small(euros) via paid_orders",
    ]
    [check] = [check for check in result.to_dict()["checks"] if check["test"] == "accepted_values"]
    assert (check["via"], check["owner"], check["failing_rows"]) == ("stg_orders", "sales", 1)
    assert all(word in check["message"] for word in ["stg_orders", "models/models.yml:10", "status='Lost'"])
    assert query(made, "select via from dq.check_results where status = 'quarantine' order by 1") == [
        ("paid_orders",),
        ("stg_orders",),
    ]


def test_a_key_is_unique_among_the_rows_that_the_model_keeps(gate):
    gate.load("orders", [order(1), order(2, is_test=True)])
    result = gate.load("orders", [order(1), order(2), order(3), order(3, is_test=True)])
    assert list(gate.quarantined("orders")["id"]) == [1]
    assert result.loaded == 3


def test_a_replay_is_held_to_them(gate, tmp_path):
    gate.load("orders", [order(1), order(2, status="lost")])
    assert gate.quarantine.replay("orders").loaded == 0
    gate.quarantine.export("orders", tmp_path / "fix.csv")
    (tmp_path / "fix.csv").write_text((tmp_path / "fix.csv").read_text("utf-8").replace("lost", "new"), "utf-8")
    assert gate.quarantine.replay("orders", tmp_path / "fix.csv").loaded == 1


def test_a_model_that_raises_blocks_and_names_the_rows(gate):
    result = load(gate, "orders", [order(n, amount="ten" if n in (70, 81) else "1") for n in range(1, 100)])
    assert result.status == "blocked"
    [check] = [check for check in result.checks if check.status == "fail"]
    assert (check.via, check.failing_rows, check.location) == ("stg_orders", 2, "models/stg_orders.sql")
    assert "row 70" in check.message and "row 81" in check.message and "amount='ten'" in check.message


def test_a_row_that_another_test_rejects_does_not_stop_the_model(gate):
    result = load(gate, "codes", [{"code": "1"}, {"code": "x"}, {"code": "01"}])
    assert (result.loaded, result.quarantined) == (0, 0)  # nothing is left
    assert statuses(result) == {("stg_codes", "unique"): "quarantine"}
    assert load(gate, "codes", [{"code": "1"}, {"code": "x"}]).loaded == 1
    assert load(gate, "codes", [{"code": "y"}]).status == "blocked"


def test_stored_rows_that_break_the_model_only_warn(gate, made):
    query(made, "create schema raw; create table raw.codes as select 'x' as code")
    assert load(gate, "codes", [{"code": "1"}]).status == "warned"


def test_a_column_that_the_model_needs_must_be_there(gate):
    lacking = [{key: value for key, value in order(2).items() if key != "status"}]
    first = load(gate, "orders", lacking)
    gate.load("orders", [order(1)])
    for result in (first, load(gate, "orders", lacking)):
        [check] = [check for check in result.checks if check.status in ("fail", "error")]
        assert (result.status, check.via) == ("blocked", "stg_orders")
        assert "status" in check.message


def test_a_test_that_reads_another_table_only_warns(gate):
    def relationships(result):
        return [check.status for check in result.checks if check.test == "relationships"]

    assert relationships(gate.load("orders", [order(1)])) == ["skipped", "skipped"]
    gate.load("buyers", [{"id": 1, "email": "a"}, {"id": 0, "email": "b"}])
    assert relationships(gate.load("orders", [order(2)])) == ["pass", "skipped"]
    result = gate.load("orders", [order(3, buyer=0)])  # which stg_buyers filters out
    assert (result.status, result.loaded, relationships(result)) == ("warned", 1, ["warn", "skipped"])


def test_a_reference_to_the_model_itself_is_no_other_table(gate):
    result = gate.load("staff", [{"k": n, "id": n, "above": above} for n, above in [(1, 1), (2, 9), (3, 2), (4, 1)]])
    assert (result.loaded, result.quarantined) == (2, 2)


def test_a_batch_may_not_make_stored_rows_fail(gate):
    gate.load("staff", [{"k": 1, "id": 1, "above": None}, {"k": 2, "id": 2, "above": 1}])
    result = load(gate, "staff", [{"k": 1, "id": 99, "above": None}])  # which the model filters out
    assert statuses(result) == {("stg_staff", "relationships"): "fail"}
    assert "1 stored row" in str(result)
    gate.load("near", [{"id": 10}, {"id": 11}])
    assert load(gate, "near", [{"id": 1}]).status == "blocked"


def test_a_column_may_have_the_name_of_what_it_is_selected_from(gate):
    assert load(gate, "leads", [{"id": 1, "source": "a"}] * 2).status == "blocked"
    result = gate.check("leads", [{"id": 1}] * 2)  # here it is the whole row, which the row's number would change
    assert result.status == "warned" and "whole row" in str(result)


def test_another_tables_sensitive_values_are_not_shown(gate):
    gate.load("buyers", [{"id": 1, "email": "ZQ-1"}])
    result = gate.load("leads", [{"id": 1, "source": "a"}])
    assert statuses(result) == {("stg_leads", "same_as"): "warn"}
    assert "zq-1" not in repr(result).lower()


def test_a_column_that_the_model_calls_sensitive_is_not_shown(gate):
    result = load(gate, "buyers", [{"id": 1, "email": "ZQ-1"}, {"id": 2, "email": "zq-1"}])
    assert statuses(result) == {("stg_buyers", "unique"): "fail"}
    assert "zq-1" not in repr(result).lower()


def test_it_can_be_turned_off(gate):
    assert [gate.check(name, [{"id": None}]).status for name in ("off", "deaf")] == ["passed", "passed"]
    assert gate.check("orders", [order(1, status=None)]).loaded == 1


def test_sql_that_the_gate_cannot_run_is_not_held_against_the_batch(gate):
    result = gate.check("foreign", [{"id": 1}])
    assert result.status == "warned" and "only_in_the_cloud" in str(result)


def test_tests_that_need_dbt_get_the_model_before_it_is_built(gate):
    assert statuses(gate.check("slow", [{"id": 3}])) == {("stg_slow", "asks"): "fail"}


def explained(capsys, folder, *words):
    code = main(["explain", *words, "--project-dir", str(folder)])
    return code, capsys.readouterr().out


def test_explain_gives_each_test_its_effect(made, capsys):
    tests = json.loads(explained(capsys, made, "orders", "--json")[1])["tests"]
    assert [(test["via"], test["test"], test["effect"]) for test in tests] == [
        ("stg_orders", "unique", "quarantines"),
        ("stg_orders", "accepted_values", "quarantines"),
        ("stg_orders", "not_null", "left to dbt"),
        ("stg_orders", "relationships", "warns"),
        ("stg_orders", "relationships", "left to dbt"),
        ("paid_orders", "small", "quarantines"),
    ]
    assert "it reads grouped, which is no staging model" in tests[4]["reason"]
    assert "NEEDS REAL DBT asks via stg_slow\n    it queries the warehouse" in explained(capsys, made, "s.slow")[1]
    assert "BLOCKS unique (contact) via stg_buyers" in explained(capsys, made, "buyers")[1]
    assert "It lends its tests to s.orders." in explained(capsys, made, "stg_orders")[1]


def test_explain_says_why_a_model_lends_nothing(made, capsys):
    models = json.loads(explained(capsys, made, "other", "--json")[1])["models"]
    reasons = {model["name"]: model["reason"] for model in models}
    assert reasons.keys() == OTHERS.keys()
    assert {name: reasons[name] for name, (_, words) in OTHERS.items() if words not in (reasons[name] or "")} == {}


def test_explain_serves_in_ci_and_init_counts_the_tests(tmp_path, capsys):
    staged = {"models/stg.sql": "from {{ source('s', 'a') }}"}
    staged["models/stg.yml"] = {"models": [{"name": "stg", "columns": [{"name": "id", "data_tests": ["unique"]}]}]}
    make_project(tmp_path, [table("a"), table("b")], staged, package=False)
    assert run(tmp_path, "dq", "init").stdout.endswith("1 test now guards 1 of 2 sources. `dq explain` lists them.\n")
    assert explained(capsys, tmp_path) == (
        0,
        "s.a: 1 test, 1 inherited: 1 blocking\ns.b: no test\n1 test now guards 1 of 2 sources.\n",
    )
    faulty = [table("a", dq={"inherit": "no"}), table("b", {"id": "integr"})]
    write(tmp_path, {"models/sources.yml": {"sources": [{"name": "s", "tables": faulty}]}})
    code, out = explained(capsys, tmp_path)
    assert code == 2 and "`inherit` must be true or false" in out and "'integr'" in out
