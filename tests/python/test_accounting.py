"""Whatever is loaded, repeated, replayed and discarded, each row is accounted for once, and dbt's tests hold."""

import contextlib
import json
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from projects import make_project, query, run, table

from python_gate import DataQualityError, Gate

MODES = {
    "append": {},
    "keyed_append": {"key": ["id"]},
    "merge": {"load": "merge", "key": ["id"]},
    "newest": {"load": "merge", "key": ["id"], "newer_by": "version"},
    "replace": {"load": "replace"},
    "keyed_replace": {"load": "replace", "key": ["id"]},
}
COLUMNS = {
    "serial": "integer",  # tells each row that ever arrives from every other
    "id": {"data_type": "integer", "data_tests": ["not_null"]},
    "version": "integer",
    "badge": {"data_type": "integer", "data_tests": ["unique"]},
    "amount": {"data_type": "integer", "data_tests": [{"dq.accepted_range": {"arguments": {"min_value": 0}}}]},
    "parent": {
        "data_type": "integer",
        "data_tests": [{"relationships": {"arguments": {"to": "source('s', 'parents')", "field": "id"}}}],
    },
}
ROW = st.fixed_dictionaries({
    "id": st.sampled_from([*range(12), None]),
    "version": st.integers(1, 3),
    "badge": st.sampled_from([None, None, *range(8)]),
    "amount": st.sampled_from([0, 1, 2, 3, 4, -1, "many"]),
    "parent": st.sampled_from([None, 0, 1, 2]),
})  # fmt: skip


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The project, and for each table the SQL that real dbt compiled from its tests."""
    grain = [{"dq.grain": {"arguments": {"columns": ["id"]}}}]
    keep = {"row_failures": "quarantine", "max_quarantine_rate": 1, "min_rows": 1}
    tables = [table(name, COLUMNS, keep | dq, grain) for name, dq in MODES.items()]
    folder = make_project(tmp_path_factory.mktemp("accounts"), [*tables, table("parents")])
    assert run(folder, "dbt", "compile").returncode == 0
    nodes = json.loads((folder / "target/manifest.json").read_text())["nodes"].values()
    compiled = {name: [n["compiled_code"] for n in nodes if f'"raw"."{name}"' in n["compiled_code"]] for name in MODES}
    return folder, Gate(folder), compiled


class Pipeline(RuleBasedStateMachine):
    def __init__(self, mode, folder, gate, tests):
        super().__init__()
        self.mode, self.name, self.folder, self.gate, self.tests = mode, f"s.{mode}", folder, gate, tests
        self.serials, self.last = 0, None
        self.arrived, self.in_table, self.displaced = set(), {}, set()

    def sql(self, *statements):
        with self.gate.history(write=True) as con:
            con.execute("use warehouse")
            return [con.execute(statement).fetchall() for statement in statements]

    @initialize()
    def empty_warehouse(self):
        (self.folder / "warehouse.duckdb").unlink(missing_ok=True)
        query(self.folder, "create schema raw; create table raw.parents as select 0 as id")

    def note(self, result):
        """A row may leave the table only for a newer version of its key, or under a load that replaces."""
        now = {
            serial: (key, version)
            for serial, key, version in self.sql(f"select serial, id, version from raw.{self.mode}")[0]
        }
        new = {now[serial][0]: now[serial][1] for serial in now.keys() - self.in_table.keys()}
        assert len(now.keys() - self.in_table.keys()) == result.loaded
        for serial in self.in_table.keys() - now.keys():
            key, version = self.in_table[serial]
            replaced = "replace" in self.mode and result.command == "load"
            assert replaced or ("append" not in self.mode and key in new)
            assert self.mode != "newest" or new[key] >= version
            self.displaced.add(serial)
        self.in_table = now

    @rule(rows=st.lists(ROW, min_size=1, max_size=6))
    def load(self, rows):
        rows = [{**row, "serial": self.serials + number} for number, row in enumerate(rows)]
        self.serials += len(rows)
        with contextlib.suppress(DataQualityError):
            result = self.gate.load(self.name, rows)
            assert result.loaded + result.quarantined == len(rows)
            self.last = rows
            self.arrived |= {row["serial"] for row in rows}
            self.note(result)

    @precondition(lambda self: self.last)
    @rule()
    def repeat(self):
        assert self.gate.load(self.name, self.last[::-1]).status == "already_loaded"

    @precondition(lambda self: self.last)
    @rule(parent=st.sampled_from([0, 1, 2]))
    def replay(self, parent):
        self.sql(f"insert into raw.parents values ({parent})")
        self.note(self.gate.quarantine.replay(self.name))

    @precondition(lambda self: self.last)
    @rule(matching=st.sampled_from(["grain", "unique", "type"]))
    def discard(self, matching):
        self.gate.quarantine.discard(self.name, "no use", matching=matching)

    @precondition(lambda self: self.last)
    @invariant()
    def each_row_is_in_one_place(self):
        stored, rejected, *failures = self.sql(
            f"select serial from raw.{self.mode}",
            "select (raw_values ->> 'serial')::integer, status from dq.rejected_rows",
            *self.tests,
        )
        assert len(failures) == 5 and not any(failures)
        landed = [serial for (serial,) in stored] + [*self.displaced]
        aside = [serial for serial, status in rejected if status != "replayed"]
        assert Counter(landed + aside) == Counter(self.arrived)
        assert len({serial for serial, _ in rejected}) == len(rejected)
        assert {serial for serial, status in rejected if status == "replayed"} <= set(landed)


@pytest.mark.parametrize("mode", MODES)
def test_nothing_is_lost_or_doubled(shop, mode):
    folder, gate, compiled = shop
    runs = settings(max_examples=6, stateful_step_count=14)
    run_state_machine_as_test(lambda: Pipeline(mode, folder, gate, compiled[mode]), settings=runs)
