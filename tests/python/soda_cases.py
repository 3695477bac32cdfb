"""SodaCL checks on a small table, each with Soda Core 3's verdict. The integration test asks Soda itself."""

import re

import duckdb
import yaml
from projects import dbt_results, make_project, run

# 20 orders. Plain SQL, as Soda Core 3 runs it on an older DuckDB.
DATA = """
create table orders as
select
    n as id, n % 18 as code, n % 5 as part, n / 4 as "Unit Price", 0.25 as a, 0.75 - (n = 7)::int / 10 as b,
    case when n > 0 then n % 4 end as customer, case when n < 17 then n % 17 end as sparse,
    case n when 0 then null when 1 then 'NA' when 2 then 'NO' when 3 then 'its' when 4 then '{{ x }}'
        when 5 then 'lost' when 6 then 'lost' else 'paid' end as status,
    now() at time zone 'UTC' - interval (n + 30) hour as seen_at,
    (now() at time zone 'UTC')::date - 2 as day
from range(20) numbers(n);
create table customers as select n as id, n + 1 as part from range(3) numbers(n);
create table many as select case when n >= 999 then n end as x from range(20000) numbers(n);
create table spot_checks as
select n as id, n as score, n as rank, n / 2 as half, n > 1 as done, '0' || n as code from range(1, 4) numbers(n);
"""

CASES = yaml.load(
    r"""
orders:
  - [pass, row_count > 0]
  - [fail, row_count > 20]
  - [pass, row_count = 20]
  - [fail, row_count != 20]
  - [pass, row_count between 10 and 20]
  - [fail, row_count between 10 and 20)]
  - [pass, row_count not between 1 and 5]
  - [warn, row_count, {warn: when < 21, fail: when = 0}]
  - [pass, row_count = 4, {filter: part = 1}]
  - [pass, missing_count(id) = 0]
  - [fail, missing_count(status) = 0]
  - [pass, missing_count(sparse) < 4]
  - [fail, missing_count(sparse) < 3]
  - [fail, missing_count(id) > 0]
  - [pass, missing_count(sparse) between 1 and 3]
  - [warn, missing_count(sparse), {warn: when > 0, fail: when > 3}]
  - [warn, missing_count(sparse), {warn: when between 2 and 4}]
  - [pass, missing_count(status) = 0, {filter: id > 0}]
  - [pass, missing_count(status) = 3, {missing values: [NA, NO]}]
  - [fail, missing_count(status) <= 2, {missing regex: ^N}]
  - [fail, missing_percent(status) < 5]
  - [pass, missing_percent(status) <= 5%]
  - [pass, missing_percent(status) between 4 and 6]
  - [fail, missing_percent(status) < 10, {filter: id < 10}]
  - [warn, missing_percent(status), {warn: when > 9, fail: when > 10, missing values: [NA]}]
  - [pass, duplicate_count(id) = 0]
  - [pass, duplicate_count(sparse) = 0]
  - [pass, duplicate_count(part) = 5]
  - [fail, duplicate_count(code) < 2]
  - [pass, "duplicate_count(sparse, a) = 0"]
  - [fail, "duplicate_count(code, b) = 0"]
  - [pass, "duplicate_count(code, b) <= 2"]
  - [pass, invalid_count(status) = 0, {valid values: [NA, NO, its, "{{ x }}", lost, paid]}]
  - [fail, invalid_count(status) = 0, {valid values: [paid]}]
  - [fail, invalid_count(status) < 2, {valid values: [NA, NO, its, "{{ x }}", paid]}]
  - [pass, invalid_count(part) = 0, {valid values: [0, 1, 2, 3, 4]}]
  - [pass, invalid_count(status) = 6, {valid regex: ai}]
  - [pass, invalid_count(status) = 3, {valid regex: '^\w{4}$', missing values: [NA]}]
  - [pass, invalid_count(status) = 2, {invalid values: [lost]}]
  - [pass, invalid_count(status) = 3, {valid min length: 3, valid max length: 4}]
  - [pass, invalid_count(id) = 3, {valid min: 1, valid max: 17}]
  - [fail, invalid_percent(id) < 5, {valid min: 1}]
  - [pass, 'min("Unit Price") >= 0']
  - [fail, 'min("Unit Price") > 0']
  - [fail, max(id) < 19]
  - [pass, max(id) = 10, {valid max: 10}]
  - [pass, avg(id) between 9 and 10]
  - [fail, avg(id) between (9.5 and 10]
  - [warn, sum(id), {warn: when not between 0 and 100, fail: when > 190}]
  - [pass, max_length(status) = 7]
  - [fail, least >= 0.99, {least expression: min(a + b)}]
  - [pass, freshness(seen_at) < 1d7h]
  - [fail, freshness(seen_at) < 29h30m]
  - [warn, freshness(seen_at), {warn: when > 1d, fail: when > 2d}]
  - [pass, freshness(day) < 2d]
  - [fail, freshness(day) < 1d]
  - [fail, failed rows, {fail condition: id > 18}]
  - [pass, failed rows, {fail condition: sparse > 16}]
  - [warn, failed rows, {fail condition: id > 17, warn: when > 1, fail: when > 2}]
  - [fail, failed rows, {fail query: select * from orders where status = 'lost'}]
  - [fail, values in (customer) must exist in customers (id)]
  - [pass, values in (customer) must exist in orders (id)]
  - [fail, "values in (customer, part) must exist in customers (id, part)"]
  - [fail, values in (customer) must not exist in customers (id)]
  - [pass, values in (a) must not exist in customers (id)]
  - [pass, schema, {fail: {when required column missing: [id, Unit Price]}}]
customers:
  - [pass, "values in (id, id) must exist in orders (id, part)"]
many:
  - [fail, missing_percent(x) < 5]
  - [pass, missing_percent(x) <= 5]
""",
    yaml.BaseLoader,
)

# Cases that need their own sections, or YAML's own spelling of a value. A name starts with the verdict.
# Soda measures two checks once if they differ only in `invalid values`, or in the quotes of a value: avoid such pairs.
AS_WRITTEN = """
filter spot_checks [first]:
  where: id = 1
checks for spot_checks [first]:
  - failed rows: {name: fail_query_ignores_the_filter, fail query: select * from spot_checks where id = 3}
  - failed rows: {name: pass_condition_keeps_the_filter, fail condition: id = 3}
  - failed rows: {name: pass_condition_beats_query, fail condition: id = 3, fail query: select 1}
checks for spot_checks:
  - invalid_count(id) = 0: {name: fail_fraction, valid values: [1, 2, 2.6]}
  - invalid_count(id) = 1: {name: pass_fraction_counted, valid values: [1, 2, 2.6]}
  - invalid_percent(id) < 10: {name: fail_fraction_percent, valid values: [1, 2, 26e-1]}
  - invalid_count(id) = 0: {name: pass_invalid_fraction, invalid values: [2.6]}
  - missing_count(id) = 0: {name: pass_missing_fraction, missing values: [2.6]}
  - invalid_count(id) = 0: {name: fail_missing_fraction, valid max: 2, missing values: [2.6]}
  - max(id) < 3: {name: fail_aggregate_with_fraction, missing values: [2.6]}
  - invalid_count(id) = 0: {name: pass_quoted_fraction, valid values: ["1", "2", "2.7"]}
  - invalid_count(id) = 0: {name: pass_spellings, valid values: [0x1, 0o2, +3.0]}
  - invalid_count(id) = 0: {name: fail_fractional_limit, valid max: 2.6}
  - max(id) <= 2.6: {name: fail_fractional_threshold}
  - invalid_count(half) = 0: {name: pass_doubles, valid values: [.5, 1, 1.5]}
  - invalid_count(done) = 1: {name: pass_boolean, valid values: [true]}
  - invalid_count(code) = 0: {name: fail_numbers_on_text, invalid values: [3]}
  - invalid_count(code) = 0: {name: pass_leading_zeros, valid values: [01, 02, 03]}
  - invalid_count(id) = 1: {name: pass_valid_and_invalid, valid min: 1, invalid values: [3]}
  - max(id) < 3: {name: fail_aggregate_ignores_invalid, valid min: 1, invalid values: [3]}
  - valid_count(id) < 3: {name: fail_count_ignores_invalid, valid min: 1, invalid values: [3]}
  - sum(id) = 3: {name: pass_aggregate_with_invalid_alone, invalid values: [3]}
  - missing_count(score) = 0: {name: fail_configured_later}
  - max(rank) < 3: {name: fail_configured_in_another_case}
checks for "spot_checks":
  - max(score) < 3: {name: fail_configured_without_quotes}
configurations for spot_checks:
  missing values for score: [3]
  valid max for RANK: 2
"""


def sodacl():
    """The checks as a SodaCL file, and the verdict of each by its name."""
    sections, verdicts = {}, {}
    for table, cases in CASES.items():
        for verdict, line, *options in cases:
            name = f"case_{len(verdicts):03}"
            verdicts[name] = verdict
            sections.setdefault(f"checks for {table}", []).append({line: {"name": name, **dict(*options)}})
    for name in re.findall(r"name: (\w+)", AS_WRITTEN):
        verdicts[name] = name.partition("_")[0]
    return yaml.safe_dump(sections, sort_keys=False, width=200) + AS_WRITTEN, verdicts


def strongest(statuses):
    """By check, from the statuses of tests: a check with two levels may have become two tests."""
    order = ["pass", "warn", "fail", "error"]
    ranked = sorted(statuses.items(), key=lambda pair: order.index(pair[1]))
    return {name.removesuffix("_warn"): status for name, status in ranked}


def imported_project(folder, text):
    """A new project with the data, and the translation of the SodaCL text."""
    make_project(folder, files={"checks.yml": text})
    imported = run(folder, "dq", "import", "soda", "checks.yml", "--source", "main")
    assert imported.returncode == 0, imported.stderr
    (folder / "models").mkdir()
    (folder / "models/sources.yml").write_text(imported.stdout, encoding="utf-8")
    with duckdb.connect(str(folder / "warehouse.duckdb")) as con:
        con.execute(DATA)
    return folder


def dbt_verdicts(folder):
    tested = run(folder, "dbt", "test")
    assert tested.returncode == 1, tested.stdout
    return strongest({name: status for name, (status, _) in dbt_results(folder).items()})
