"""The gate agrees with real dbt on both sides of each size at which it reads or judges a batch another way."""

from dataclasses import dataclass

import duckdb
import pytest
from projects import table
from random_contracts import PARENTS, as_dbt_reports, dbt_verdicts, make_warehouses

from python_gate import Gate

FRAME_SIZES = [19_999, 20_000, 29_999, 30_000, 122_880, 122_881, 250_000, 250_001, 499_999, 500_000]
RECORD_SIZES = [50_000, 50_001]
PARQUET_SIZES = [99_999, 100_000]
CSV_BYTES = [8 * 2**20, 8 * 2**20 + 1]
CSV_ROWS = 60_000
BAD_COUNTS = [100, 101]
FEW_ROWS = 2_000
SLICE_SIZES = [250_000, 250_001]  # the larger is judged in slices, of the columns that a test names
# The rows on both sides of each of these are bad, as are the first and the last.
BOUNDARIES = [20_000, 30_000, 50_000, 100_000, 122_880, 245_760, 250_000, 368_640, 491_520]

TYPES = {
    "id": "bigint",
    "code": "bigint",
    "weight": "double",
    "amount": "decimal(9,2)",
    "status": "varchar",
    "parent": "integer",
    "note": "varchar",
}
ROWS = """
    select
        id,
        case when bad then -(id % 3) else id end as code,
        cast(case when bad then 0 else id end as double) as weight,
        cast(case when bad then -1 else id % 100 / 4 end as decimal(9,2)) as amount,
        case when bad then 'lost ' || id % 3 when id % 2 = 0 then 'open' else 'done' end as status,
        cast(case when bad then 99 else id % 3 end as integer) as parent,
        case when not bad then 'x' end as note
    from (select id, {bad} as bad from generate_series(1, {size}) numbers(id))
    order by id
"""
# This count differs if the right number of wrong rows is blamed.
BY_ID = {"fail_calc": "coalesce(sum(id), 0)"}

# Name: the test, its arguments and its configuration. Each fails on every table.
FAILING = {
    "null": ("not_null", {"column_name": "note"}, {}),
    "unique": ("unique", {"column_name": "code"}, {"fail_calc": "coalesce(sum(n_records), 0)"}),
    "grain": ("dq.grain", {"columns": ["weight", "parent"]}, BY_ID),
    "values": ("accepted_values", {"column_name": "status", "values": ["open", "done"]}, {}),
    "parents": ("relationships", {"column_name": "parent", "to": PARENTS, "field": "id"}, {}),
    "range": ("dq.accepted_range", {"column_name": "amount", "min_value": 0}, BY_ID | {"where": "id > 1"}),
    "matches": ("dq.matches", {"column_name": "status", "pattern": "[a-z]+"}, BY_ID),
    "rate": ("dq.expression", {"expression": "code = id", "max_rate": 0}, {}),
    "window": ("dq.expression", {"expression": "code > min(code) over ()"}, {"where": "code >= -1"}),
}
PASSING = {
    "id": ("unique", {"column_name": "id"}, {}),
    "cap": ("dq.accepted_range", {"column_name": "amount", "max_value": 25}, {}),
}
# An apostrophe in a comment must not hide the column or the window that follows it.
FAILING_COMMENTED = {
    "bounds": (
        "dq.accepted_range",
        {"column_name": "code", "min_value": "1 -- refunds don't count", "max_value": "id -- the row's number"},
        BY_ID,
    ),
    "columns": ("dq.expression", {"expression": "id > 0 -- refunds don't count\nand status in ('open', 'done')"}, {}),
    "window": (
        "dq.expression",
        {"expression": "-- refunds don't count\ncode > min(code) over () or status = 'void'"},
        {"where": "code >= -1"},
    ),
}
PASSING_COMMENTED = {
    "cap": ("dq.expression", {"expression": 'amount <= 25 /* 5" over */ and "parent" >= 0 -- select few'}, {}),
}


@dataclass(frozen=True)
class Trial:
    gate: Gate
    con: duckdb.DuckDBPyConnection
    by_dbt: dict


def bad_at_the_edges(size):
    ids = {1, 2, 3, size - 1, size}
    for boundary in BOUNDARIES:
        ids |= {boundary, boundary + 1}
    return ROWS.format(size=size, bad=f"id in {tuple(sorted(ids))}")


def bad_at_both_ends(count):
    return ROWS.format(size=FEW_ROWS, bad=f"id <= 50 or id > {FEW_ROWS - (count - 50)}")


def write_csv(con, name, path):
    con.table(f"raw.{name}").write_csv(str(path))
    return path.stat().st_size


def pad_to(con, name, size, scratch):
    """Lengthen the notes until the table is a CSV file of just so many bytes."""
    missing = size - write_csv(con, name, scratch)
    [(notes,)] = con.execute(f"select count(note) from raw.{name}").fetchall()
    each, rest = divmod(missing, notes)
    con.execute(f"update raw.{name} set note = note || repeat('x', {each})")
    con.execute(f"""
        update raw.{name} set note = note || 'x'
        where id in (select id from raw.{name} where note is not null order by id limit {rest})
    """)


def contract(name, stored_as, tests):
    entries = []
    for label, (test, arguments, config) in tests.items():
        entries.append({test: {"name": f"{name}_{label}", "arguments": arguments, "config": config}})
    return table(name, TYPES, data_tests=entries) | {"identifier": stored_as}


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    queries = {f"t{size}": bad_at_the_edges(size) for size in FRAME_SIZES + RECORD_SIZES + PARQUET_SIZES}
    queries |= {f"t{size}bytes": bad_at_the_edges(CSV_ROWS) for size in CSV_BYTES}
    queries |= {f"t{count}bad": bad_at_both_ends(count) for count in BAD_COUNTS}

    sources = [contract(name, name, FAILING | PASSING) for name in queries]
    for size in SLICE_SIZES + PARQUET_SIZES:
        sources.append(contract(f"t{size}commented", f"t{size}", FAILING_COMMENTED | PASSING_COMMENTED))
    make_warehouses(folder, sources, {})
    with duckdb.connect(folder / "warehouse.duckdb") as con:
        for name, query in queries.items():
            con.execute(f"create table raw.{name} as {query}")
        for size in CSV_BYTES:
            pad_to(con, f"t{size}bytes", size, folder / "unpadded.csv")

    by_dbt = dbt_verdicts(folder)
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as con:
        yield Trial(Gate(folder, target="before"), con, by_dbt)


def assert_agrees(trial, name, batch, failing=FAILING, passing=PASSING):
    expected = {test: verdict for test, verdict in trial.by_dbt.items() if test.startswith(f"{name}_")}
    statuses = {test.split("_")[1]: status for test, (status, _) in expected.items()}
    assert statuses == dict.fromkeys(failing, "fail") | dict.fromkeys(passing, "pass")
    assert as_dbt_reports(trial.gate.check(f"s.{name}", batch).checks) == expected


def as_arrow(trial, name):
    return trial.con.table(f"raw.{name}").to_arrow_table().combine_chunks()


def write_parquet(trial, name, folder):
    path = folder / "batch.parquet"
    trial.con.table(f"raw.{name}").write_parquet(str(path))
    return path


@pytest.mark.parametrize("count", BAD_COUNTS)
def test_failing_rows(trial, count):
    name = f"t{count}bad"
    assert trial.by_dbt[f"{name}_null"] == ("fail", count)
    assert_agrees(trial, name, as_arrow(trial, name))


@pytest.mark.parametrize("size", FRAME_SIZES)
def test_arrow_tables(trial, size):
    name = f"t{size}"
    assert_agrees(trial, name, as_arrow(trial, name))


@pytest.mark.parametrize("size", FRAME_SIZES)
def test_pandas_frames(trial, size):
    name = f"t{size}"
    assert_agrees(trial, name, trial.con.table(f"raw.{name}").df())


@pytest.mark.parametrize("size", RECORD_SIZES)
def test_records(trial, size):
    name = f"t{size}"
    assert_agrees(trial, name, iter(as_arrow(trial, name).to_pylist()))


@pytest.mark.parametrize("size", [*PARQUET_SIZES, 499_999, 500_000])
def test_parquet_files(trial, size, tmp_path):
    name = f"t{size}"
    assert_agrees(trial, name, write_parquet(trial, name, tmp_path))


@pytest.mark.parametrize("size", CSV_BYTES)
def test_csv_files(trial, size, tmp_path):
    name = f"t{size}bytes"
    path = tmp_path / "batch.csv"
    assert write_csv(trial.con, name, path) == size
    assert_agrees(trial, name, path)


@pytest.mark.parametrize("size", SLICE_SIZES)
def test_comments_on_arrow_tables(trial, size):
    batch = as_arrow(trial, f"t{size}")
    assert_agrees(trial, f"t{size}commented", batch, FAILING_COMMENTED, PASSING_COMMENTED)


@pytest.mark.parametrize("size", PARQUET_SIZES)
def test_comments_on_parquet_files(trial, size, tmp_path):
    path = write_parquet(trial, f"t{size}", tmp_path)
    assert_agrees(trial, f"t{size}commented", path, FAILING_COMMENTED, PASSING_COMMENTED)
