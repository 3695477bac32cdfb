"""A batch that goes into a table with rows gets the verdicts that real dbt gives on the resulting table.

dbt knows nothing of batches, so its copy of the project says what docs/loading.md does. A test of the batch gets
`where is_new`, so the stored rows' faults don't count. A test of the table sees all rows, and the stored ones pass it.
"""

import copy
import datetime as dt
import random
from dataclasses import dataclass
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from random_contracts import (
    COLUMNS,
    NOW,
    NUMBERS,
    OURS,
    PARENTS,
    SEED,
    as_dbt_reports,
    assert_each_passes_and_fails,
    config,
    dbt_verdicts,
    groups,
    make_warehouses,
    rows,
    some,
    source,
)

from python_gate import DataQualityError, Gate

TABLES = 12  # for each mode
MODES = ["append", "merge"]
OF_THE_TABLE = {"unique", "dq.grain", "dq.row_count", "dq.reconciles", "dq.change"}
# No value repeats, no day is missing, nothing moves by over half, and n adds up to the parents' 5.
STORED_VALUES = {
    "n": [2, 3],
    "order": [4, 5],
    "Unit Price": [Decimal("2.50"), Decimal("3")],
    "share": [0.75, 1.0],
    "état": ["open", "done"],
    "day": [dt.date(2026, 3, 1), dt.date(2026, 3, 2)],
    "seen": [NOW, NOW - dt.timedelta(hours=5)],
}


@dataclass(frozen=True)
class Trial:
    by_dbt: dict
    into_no_table: dict
    into_stored_rows: dict


def row_count(rng):
    return None, {"min_rows": 1, "max_rows": rng.choice([2, 4, 8])} | groups(rng, "partition_by")


def reconciles(rng):
    arguments = {"expression": "sum(n)", "to": PARENTS, "to_expression": "sum(id)"}
    return None, arguments | some(rng, tolerance=[None, 4, 10])


def change(rng):
    """In the order of the ids, a row of the batch follows any stored row that stays."""
    return rng.choice(NUMBERS), {"order_by": "id", "max_change": 0.5}


TESTS = OURS | {"dq.row_count": row_count, "dq.reconciles": reconciles, "dq.change": change}


def stored_config(rng, test):
    """A test of the table gets nothing that would fail the stored rows, count them or hide them."""
    chosen = config(rng, test)
    if test == "unique":
        chosen.pop("fail_calc", None)
    if test in OF_THE_TABLE:
        chosen.pop("limit", None)
    if test in ("dq.row_count", "dq.reconciles", "dq.change"):
        chosen.pop("where", None)
    return chosen


def identified(arrow, ids, is_new):
    arrow = arrow.append_column("id", pa.array(ids, pa.int32()))
    return arrow.append_column("is_new", pa.array([is_new] * len(ids), pa.bool_()))


def stored_rows():
    arrays = {name: pa.array(STORED_VALUES[name], kind) for name, (_, kind, _) in COLUMNS.items()}
    return identified(pa.table(arrays), [1, 2], is_new=False)


def batch_rows(rng, number):
    """Its ids are distinct, and may be those of both stored rows, of one or of none."""
    arrow = rows(rng, number)
    if number % 2:  # a copy of a stored row's values repeats any key
        copied = stored_rows().select(arrow.column_names).slice(0, 1)
        arrow = pa.concat_tables([arrow, copied])
    ids = rng.sample(range(1, 2 * len(arrow) + 2), len(arrow))
    return identified(arrow, ids, is_new=True)


def resulting_rows(batch, mode):
    staying = stored_rows()
    if mode == "merge":
        replaced = pc.is_in(staying["id"], batch["id"])
        staying = staying.filter(pc.invert(replaced))
    return pa.concat_tables([staying, batch])


def contract(rng, name, mode):
    drawn = source(rng, name, TESTS, stored_config)
    drawn["columns"] += [{"name": "id", "data_type": "integer"}, {"name": "is_new", "data_type": "boolean"}]
    if mode == "merge":
        drawn["config"]["meta"]["dq"] |= {"load": "merge", "key": ["id"]}
    return drawn


def for_dbt(drawn, batch):
    """The same contract, which blames only the batch's rows. An empty batch is as fresh as the table."""
    drawn = copy.deepcopy(drawn)
    for owner in (drawn, *drawn["columns"]):
        for entry in owner.get("data_tests", ()):
            [(test, settings)] = entry.items()
            chosen = settings["config"]
            if test == "dq.grain":
                chosen["fail_calc"] = "count(case when is_new then 1 end)"
            if test not in OF_THE_TABLE and (len(batch) or test != "dq.freshness"):
                chosen["where"] = f"is_new and ({chosen.get('where', 'true')})"
    return drawn


def loaded(gate, name, batch):
    try:
        return gate.load(f"s.{name}", batch)
    except DataQualityError as blocked:
        return blocked.result


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    rng = random.Random(SEED)
    batches = {}
    results = {}
    contracts = []
    for mode in MODES:
        for number in range(TABLES):
            name = f"t{number}{mode}"
            batches[name] = batch_rows(rng, number)
            results[name] = resulting_rows(batches[name], mode)
            contracts.append(contract(rng, name, mode))

    judge = tmp_path_factory.mktemp("by_dbt")
    make_warehouses(judge, [for_dbt(drawn, batches[drawn["name"]]) for drawn in contracts], results)

    folder = tmp_path_factory.mktemp("stored")
    make_warehouses(folder, contracts, {})
    gate = Gate(folder)
    alone = [check for name, batch in batches.items() for check in gate.check(f"s.{name}", batch).checks]
    with duckdb.connect(folder / "warehouse.duckdb") as con:
        for name in batches:
            con.from_arrow(stored_rows()).to_table(f"raw.{name}")
    beside = [check for name, batch in batches.items() for check in loaded(gate, name, batch).checks]
    return Trial(dbt_verdicts(judge), as_dbt_reports(alone), as_dbt_reports(beside))


def of_mode(verdicts, mode):
    return {name: verdict for name, verdict in verdicts.items() if f"{mode}_" in name}


def test_every_test_passes_and_fails_somewhere(trial):
    assert_each_passes_and_fails(trial.by_dbt, TESTS)


@pytest.mark.parametrize("mode", MODES)
def test_the_stored_rows_matter(trial, mode):
    """They change a verdict of each test of the table somewhere, and of no test of a batch that has rows."""
    changed = set()
    for name, verdict in of_mode(trial.by_dbt, mode).items():
        if verdict != trial.into_no_table[name] and name != f"t0{mode}_dq_freshness":  # that batch is empty
            changed.add(name.split("_", 1)[1])
    assert changed == {test.replace(".", "_") for test in OF_THE_TABLE}


@pytest.mark.parametrize("mode", MODES)
def test_a_load_agrees_with_dbt(trial, mode):
    by_dbt = of_mode(trial.by_dbt, mode)
    assert {status for status, _ in by_dbt.values()} == {"pass", "warn", "fail"}
    assert of_mode(trial.into_stored_rows, mode) == by_dbt
