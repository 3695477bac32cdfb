"""Seeded random tables with random tests, to compare the gate's verdicts with dbt's."""

import datetime as dt
import os
import random
from collections import defaultdict
from decimal import Decimal

import duckdb
import pyarrow as pa
import yaml
from projects import connect, dbt_results, make_project, run, table, write

from python_gate import Gate

SEED = int(os.environ.get("DQ_TEST_SEED", 1))
NOW = dt.datetime.now(dt.timezone.utc).replace(tzinfo=None)
PARENTS = "source('other', 'parents')"
# Name: its SQL type, its Arrow type and the values that it draws from.
COLUMNS = {
    "n": ("integer", pa.int32(), [-3, 0, 1, 2, 2, 3, 7, 10]),
    "order": ("integer", pa.int32(), range(12)),
    "Unit Price": ("decimal(9,2)", pa.decimal128(9, 2), [Decimal(text) for text in ("0", "0.10", "2.50", "10", "-1")]),
    "share": ("double", pa.float64(), [0.0, 0.25, 0.5, 0.75, 1.0, 1.5]),
    "état": ("varchar", pa.string(), ["open", "Open", "done", "", " ", "Men's", "a1", "ü", "a1\n"]),
    "day": ("date", pa.date32(), [dt.date(2026, 3, day) for day in (1, 2, 3, 5, 8)]),
    "seen": ("timestamp", pa.timestamp("us"), [NOW - dt.timedelta(hours=hours) for hours in (-500, 5, 50, 500)]),
}
QUOTED = {"order", "Unit Price"}
NUMBERS = ["n", "order", "Unit Price", "share"]
EXPRESSIONS = ['n <= "order"', "n > 0 or share < 1", "état like '%n'", "n in (select id from other.parents)"]


def quoted(column):
    return f'"{column}"' if column in QUOTED else column


def some(rng, **options):
    """One value of each option; None leaves it out."""
    return {name: value for name, values in options.items() if (value := rng.choice(values)) is not None}


def key(rng):
    return rng.sample([*COLUMNS][:6], rng.randint(1, 3))


def value_list(rng):
    return rng.choice([
        ("état", {"values": rng.sample(["open", "done", "", "Men''s", "ü"], rng.randint(1, 4))}),
        ("n", {"values": [0, 1, 2], **some(rng, quote=[None, False])}),
        ("n", {"values": [0, 1, "null"], "quote": False}),
        ("day", {"values": ["2026-03-01", "2026-03-02"]}),
    ])  # fmt: skip


def bounds(rng):
    low = {"min_value": rng.choice([0, 1, "n - 1", "{{ var('low') }}"])}
    return rng.choice([low, {"max_value": 2}, {**low, "max_value": 2.5}]) | some(rng, inclusive=[None, False])


def rate(rng):
    return some(rng, max_rate=[None, None, 0, 0.25, 0.5])


def groups(rng, name):
    return some(rng, **{name: [None, "n", "day", ["état", "day"], '"order" % 2']})


# Test: a function that gives its column, if it has one, and its arguments.
OURS = {
    "not_null": lambda rng: (rng.choice([*COLUMNS]), {}),
    "unique": lambda rng: (rng.choice([*COLUMNS]), {}),
    "accepted_values": value_list,
    "relationships": lambda rng: (rng.choice(NUMBERS), {"to": PARENTS, "field": "id"}),
    "dq.grain": lambda rng: (None, {"columns": [*map(quoted, key(rng))]}),
    "dq.freshness": lambda rng: (None, {"column": "seen", "max_lag_hours": rng.choice([1, 26, 100])}),
    "dq.accepted_range": lambda rng: (rng.choice(NUMBERS), bounds(rng) | rate(rng)),
    "dq.matches": lambda rng: ("état", {"pattern": rng.choice(["[a-z]+", r"\w\d|open", ".*'s", ".*"])} | rate(rng)),
    "dq.expression": lambda rng: (
        None,
        {"expression": rng.choice([*EXPRESSIONS, "n >= avg(n) over (partition by day)"])} | rate(rng),
    ),
    "dq.sums_to": lambda rng: (
        None,
        {"columns": ["n", "share"], "total": rng.choice([2.5, '"order"'])} | some(rng, tolerance=[None, 3]),
    ),
    "dq.null_rate": lambda rng: (rng.choice([*COLUMNS]), {"max_rate": rng.choice([0, 0.2, 0.5])}),
    "dq.row_count": lambda rng: (
        None,
        {"min_rows": rng.choice([0, 1, 3])} | some(rng, max_rows=[None, 4]) | groups(rng, "partition_by"),
    ),
    "dq.aggregate": lambda rng: (
        None,
        {"expression": rng.choice(["avg(share)", "sum(n)"]), "min_value": 0.5} | groups(rng, "group_by"),
    ),
    "dq.reconciles": lambda rng: (
        None,
        {"expression": "sum(n)", "to": PARENTS, "to_expression": "sum(id)"}
        | some(rng, group_by=[None, "n"], tolerance=[None, 4]),
    ),
    "dq.change": lambda rng: (
        rng.choice(NUMBERS),
        {"order_by": "day", "max_change": rng.choice([0.5, 2])} | some(rng, partition_by=[None, "état"]),
    ),
}
DBT_UTILS = {
    "dbt_utils.accepted_range": lambda rng: (rng.choice(NUMBERS), bounds(rng)),
    "dbt_utils.expression_is_true": lambda rng: rng.choice(
        [(None, {"expression": rng.choice(EXPRESSIONS)}), ("n", {"expression": ">= 1"})]
    ),
    "dbt_utils.not_empty_string": lambda rng: ("état", some(rng, trim_whitespace=[None, False])),
    "dbt_utils.not_accepted_values": value_list,
    "dbt_utils.relationships_where": lambda rng: (
        "n",
        {"to": PARENTS, "field": "id"}
        | some(rng, from_condition=[None, "share > 0.3", "n = 7 or share = 1"], to_condition=[None, "id <> 2"]),
    ),
    "dbt_utils.unique_combination_of_columns": lambda rng: (
        None,
        {"combination_of_columns": key(rng), "quote_columns": True},
    ),
}


def config(rng, test):
    chosen = some(
        rng,
        severity=[None, None, "warn", "ERROR"],
        warn_if=[None, None, None, ">1", "between 2 and 3", "= 0"],
        error_if=[None, None, ">2", ">= {{ env_var('NO_SUCH_VARIABLE', 4) }}"],
        where=[None, None, "n > 0", "état <> 'open' or share is null"],
        limit=[None, None, None, 2],
    )
    if test in ("unique", "accepted_values") and rng.random() < 0.4:
        chosen["fail_calc"] = "coalesce(sum(n_records), 0)"
        chosen.pop("limit", None)  # which groups a limit leaves is up to chance, in dbt too
    return chosen


def rows(rng, number):
    size, nulls = [0, 1, 40][number] if number < 3 else rng.randint(2, 14), rng.choice([0, 0.2, 0.2, 0.6])
    drawn = {
        name: pa.array([None if rng.random() < nulls else rng.choice(values) for _ in range(size)], kind)
        for name, (_, kind, values) in COLUMNS.items()
    }
    return pa.table(drawn)


def source(rng, name, tests, draw_config=config):
    columns = {c: {"data_type": spec[0], "quote": c in QUOTED, "data_tests": []} for c, spec in COLUMNS.items()}
    own = []
    for test, draw in tests.items():
        column, arguments = draw(rng)
        settings = {
            "name": f"{name}_{test.replace('.', '_')}",
            "arguments": arguments,
            "config": draw_config(rng, test),
        }
        (columns[column]["data_tests"] if column else own).append({test: settings})
    return table(name, columns, {"min_rows": 0}, own)


def make_warehouses(folder, sources, data):
    """A project whose warehouse holds the data, and whose target `before` has only the parents."""
    other = {"sources": [{"name": "other", "tables": [{"name": "parents"}]}]}
    make_project(folder, sources, {"models/other.yml": other}, vars={"low": 1})
    profile = yaml.safe_load((folder / "profiles.yml").read_text())
    before = yaml.safe_load((make_project(folder / "before", package=False) / "profiles.yml").read_text())
    profile["customer"]["outputs"]["before"] = before["customer"]["outputs"]["dev"]
    write(folder, {"profiles.yml": profile})
    for place, stored in ((folder, data), (folder / "before", {})):
        with connect(place) as con:
            con.execute("create schema raw; create schema other")
            con.execute("create table other.parents as select id, id as n from unnest([0, 1, 2, 2, null]) t(id)")
            for name, arrow in stored.items():
                con.from_arrow(arrow).to_table(f"raw.{name}")


def build(folder, tests, tables, seed):
    """A project of random tables with random tests. Gives the rows."""
    rng = random.Random(seed)
    data = {f"t{number}": rows(rng, number) for number in range(tables)}
    make_warehouses(folder, [source(rng, name, tests) for name in data], data)
    return data


def write_csv_files(folder, data):
    """The rows are numbered, as a row of nothing but nulls would be an empty line, which the gate skips."""
    files = {name: folder / f"{name}.csv" for name in data}
    with duckdb.connect() as con:
        for name, arrow in data.items():
            numbered = arrow.append_column("line", pa.array(range(len(arrow)), pa.int32()))
            con.from_arrow(numbered).write_csv(str(files[name]))
    return files


def dbt_verdicts(folder):
    """Run real `dbt test`. Gives each test's status and count."""
    done = run(folder, "dbt", "test")
    assert (folder / "target/run_results.json").exists(), done.stdout
    return dbt_results(folder)


def assert_each_passes_and_fails(verdicts, tests):
    """A comparison proves little unless each test has both outcomes on some table, and none is an error."""
    seen = defaultdict(set)
    for name, (status, _) in verdicts.items():
        seen[name.split("_", 1)[1]].add(status)
    for statuses in seen.values():
        statuses.discard("warn")
    expected = {test.replace(".", "_"): {"pass", "fail"} for test in tests}
    assert seen == expected, dict(seen)


def as_dbt_reports(checks):
    """dbt reports no failures for a pass, even if there are some under the threshold."""
    return {
        c.name: (c.status, 0 if c.status == "pass" else c.failures)
        for c in checks
        if c.name[0] == "t" and "_" in c.name
    }


def before_landing(folder, data):
    gate = Gate(folder, target="before")
    return as_dbt_reports(check for name, batch in data.items() for check in gate.check(f"s.{name}", batch).checks)
