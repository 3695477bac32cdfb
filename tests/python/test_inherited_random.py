"""After any accepted loads, `dbt build` of the staging models passes. DQ_TEST_SEED gives other models and batches."""

import os
import random

import pandas as pd
from projects import dbt_results, make_project, query, run, table

from python_gate import DataQualityError, Gate

SEED = int(os.environ.get("DQ_TEST_SEED", 1))
SOURCES = 14
MACROS = """
{% test once(model, column_name) %}
  select {{ column_name }} from {{ model }} where {{ column_name }} is not null group by 1 having count(*) > 1
{% endtest %}
{% test low_sum(model, column_name) %} select 1 from {{ model }} having sum({{ column_name }}) > 250 {% endtest %}
{% test no_leap(model, column_name) %}
  select * from (select number - lag(number) over (order by {{ column_name }}) as step from {{ model }})
  where step > 25
{% endtest %}
{% test not_big(model, column_name) %}
  with judged as (select {{ column_name }} < 36 as is_fine from {{ model }}) select * from judged where not is_fine
{% endtest %}
"""
NUMBERS = ["n", "n * 2", "n // 2", "coalesce(n, 0)", "cast(digits as integer)", "try_cast(digits as integer)", "id"]
TEXTS = ["word", "lower(trim(word))", "nullif(word, 'b')", "case when n > 20 then word end"]
FILTERS = ["", "", "where n > 5", "where word is distinct from 'c'", "where digits ~ '[0-9]+'"]
SHAPES = [
    "select {items} from {parent} {where}",
    "with a as (select * from {parent} {where}), b as (select {items} from a) select * from b",
    "select t.* from (select {items} from {parent} {where} order by 1) as t -- the end",
    "from {parent} select {items} {where}",
]
NUMBER_TESTS = [
    ("unique", {}),
    ("not_null", {}),
    ("once", {}),
    ("low_sum", {}),
    ("no_leap", {}),
    ("not_big", {}),
    ("dq.accepted_range", {"max_value": 35}),
    ("dq.null_rate", {"max_rate": 0.3}),
    ("relationships", {"to": "ref('{model}')", "field": "id"}),
]
TEXT_TESTS = [("not_null", {}), ("accepted_values", {"values": ["a", "b", "c"]}), ("dq.matches", {"pattern": "[a-c]"})]
CONFIGS = [{}, {}, {}, {"where": "id % 2 = 0"}, {"error_if": "> 2"}, {"error_if": "> 1", "limit": 5}]


def some_tests(rng, model):
    tests = []
    for column, choices, count in (("number", NUMBER_TESTS, 2), ("text", TEXT_TESTS, 1)):
        for test, given in rng.sample(choices, count):
            arguments = {key: value.format(model=model) if key == "to" else value for key, value in given.items()}
            entry = {"name": f"{model}_{len(tests)}", "arguments": arguments | {"column_name": column}}
            tests.append({test: entry | {"config": rng.choice(CONFIGS)}})
    return {"name": model, "data_tests": tests}


def a_project(rng, folder):
    tables = []
    files = {"macros/own.sql": MACROS}
    described = []
    for number in range(SOURCES):
        name = f"t{number}"
        mode = rng.choice([{}, {"load": "merge", "key": "id"}, {"load": "replace", "key": "id", "min_rows": 0}])
        policy = {"row_failures": "quarantine", "max_quarantine_rate": 1}
        tables.append(table(name, {"id": "integer", "n": "integer", "digits": "varchar"}, dq=mode | policy))
        items = f"id, {rng.choice(NUMBERS)} as number, {rng.choice(TEXTS)} as text"
        parent = f"{{{{ source('s', '{name}') }}}}"
        text = rng.choice(SHAPES).format(items=items, parent=parent, where=rng.choice(FILTERS))
        files[f"models/stg_{name}.sql"] = (
            f"{{{{ config(materialized='{rng.choice(['view', 'table', 'ephemeral'])}') }}}}{text}"
        )
        described.append(some_tests(rng, f"stg_{name}"))
        if number % 2:
            files[f"models/int_{name}.sql"] = (
                f"select * replace (number + 1 as number) from {{{{ ref('stg_{name}') }}}} where id > 3"
            )
            described.append(some_tests(rng, f"int_{name}"))
    return make_project(folder, tables, files | {"models/models.yml": {"models": described}})


def a_row(rng):
    number = rng.randrange(40)
    digits = "x" if rng.random() < 0.02 else str(number)
    word = rng.choice(["a", "a", "b", "b", "c", "c", " A", "d", None])
    return {"id": rng.randrange(30), "n": None if rng.random() < 0.1 else number, "digits": digits, "word": word}


def test_accepted_loads_leave_the_staging_models_green(tmp_path):
    rng = random.Random(SEED)
    gate = Gate(a_project(rng, tmp_path))
    columns = "id integer, n integer, digits varchar, word varchar"
    query(tmp_path, ";".join(["create schema raw", *(f"create table raw.t{n} ({columns})" for n in range(SOURCES))]))
    outcomes = []
    for _ in range(2):
        for number in [*range(SOURCES)] * 4:
            rows = [a_row(rng) for _ in range(rng.randint(2, 7))]
            try:
                result = gate.load(f"t{number}", rng.choice([list, pd.DataFrame])(rows))
            except DataQualityError as error:
                result = error.result
            assert result.status == "blocked" or all(check.status != "skipped" for check in result.checks), result
            outcomes.append(result.status)
        built = run(tmp_path, "dbt", "build")
        assert {status for status, _ in dbt_results(tmp_path).values()} <= {"success", "pass", "warn"}, built.stdout
    assert outcomes.count("quarantined") > len(outcomes) / 4
