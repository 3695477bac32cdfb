"""Whatever is loaded, retried, edited, replayed, discarded and undone, each row is accounted for, and tests hold."""

import contextlib
import copy
import csv
import json
import os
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
from projects import empty_warehouse, make_project, query, run, table, write

from python_gate import DataQualityError, Gate

MODES = {
    "append": {},
    "keyed_append": {"key": ["id"]},
    "merge": {"load": "merge", "key": ["id"]},
    "newest": {"load": "merge", "key": ["id"], "newer_by": "version"},
    "deleting": {"load": "merge", "key": ["id"], "newer_by": "version", "deleted_when": "amount = 4"},
    "groups": {"load": "replace", "replace_by": ["version"], "key": ["id"]},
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
    "id": st.sampled_from([*range(6), None]),
    "version": st.integers(1, 3),
    "badge": st.sampled_from([None, None, *range(8)]),
    "amount": st.sampled_from([0, 1, 2, 3, 4, -1, "many"]),
    "parent": st.sampled_from([None, 0, 1, 2]),
})  # fmt: skip


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def tables(columns, **settings):
    grain = [{"dq.grain": {"arguments": {"columns": ["id"]}}}]
    keep = {"row_failures": "quarantine", "max_quarantine_rate": 1, "min_rows": 1, **settings}
    return [*(table(name, columns, keep | dq, grain) for name, dq in MODES.items()), table("parents")]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The project, a gate for each version of its contracts, and the SQL that real dbt compiled from the tests.

    Each version is a project of its own on the one warehouse, which spares a parse at each edit.
    """
    folder = make_project(tmp_path_factory.mktemp("accounts"), tables(COLUMNS))
    edited = tables({**COLUMNS, "version": "bigint"}, null_values=["many"])
    other = make_project(tmp_path_factory.mktemp("edited"), edited)
    write(other, {"profiles.yml": (folder / "profiles.yml").read_text()})
    assert run(folder, "dbt", "compile").returncode == 0
    nodes = json.loads((folder / "target/manifest.json").read_text())["nodes"].values()
    compiled = {name: [n["compiled_code"] for n in nodes if f'"raw"."{name}"' in n["compiled_code"]] for name in MODES}
    return folder, [Gate(folder), Gate(other)], compiled


class Pipeline(RuleBasedStateMachine):
    def __init__(self, mode, folder, gates, tests):
        super().__init__()
        self.mode = mode
        self.name = f"s.{mode}"
        self.folder = folder
        self.gates = gates
        self.gate = gates[0]
        self.tests = tests
        self.serials = 0
        self.batches = []  # the rows of each accepted batch; its batch_id is its last serial, plus one
        self.batch_of = {}  # by serial
        self.in_table = {}
        self.displaced = set()
        self.deletions = set()  # the serials of those that were accepted
        self.undoable = []  # each run that landed, with what was known before it

    def sql(self, *statements):
        with self.gate.history(write=True) as con:
            con.execute("use warehouse")
            return [con.execute(statement).fetchall() for statement in statements]

    @initialize()
    def start(self):
        empty_warehouse(self.folder)
        query(self.folder, "create schema raw; create table raw.parents as select 0 as id")

    def age(self, serial, version):
        return (version if self.mode in ("newest", "deleting") else 0, self.batch_of[serial])

    def remembered(self):
        stored = self.sql(f"select serial, _batch_id from raw.{self.mode} order by 1") if self.batches else [[]]
        names = ("batches", "batch_of", "in_table", "displaced", "deletions")
        return {name: copy.copy(getattr(self, name)) for name in names}, stored

    def note(self, result, before):
        """A row may leave the table only for a newer version of its key, a deletion, or under a load that replaces."""
        stored, rejects, removed = self.sql(
            f"select serial, id, version from raw.{self.mode}",
            "select (raw_values ->> 'serial')::integer, status from dq.rejected_rows",
            f"select (row_key ->> 'id')::integer from dq.removals where run_id = '{result.run_id}'",
        )
        if result.run_id:
            self.undoable.append((result.batch_id, *before))
        now = {serial: (key, self.age(serial, version)) for serial, key, version in stored}
        landed = now.keys() - self.in_table.keys()
        newest = dict(now[serial] for serial in landed)
        assert len(landed) == result.loaded
        assert "replace" not in self.mode or all(self.batch_of[serial] == len(self.batches) - 1 for serial in landed)
        aside = {serial for serial, status in rejects if status != "replayed"}
        deletions = self.batch_of.keys() - {*now, *self.in_table, *self.displaced, *self.deletions, *aside}
        assert len(deletions) == result.deleted and (not deletions or self.mode == "deleting")
        self.deletions |= deletions
        for serial in self.in_table.keys() - now.keys():
            key, age = self.in_table[serial]
            is_replaced = ("replace" in self.mode and result.command == "load") or self.mode == "groups"
            is_replaced |= (key,) in removed
            assert is_replaced or ("append" not in self.mode and newest[key] >= age)
            self.displaced.add(serial)
        self.in_table = now

    @rule(rows=st.lists(ROW, min_size=1, max_size=6), parent=st.sampled_from([None, None, 1, 2]))
    def load(self, rows, parent):
        """With a parent, the two tables land together or not at all."""
        before = self.remembered()
        parents = self.sql("select count(*) from raw.parents")[0][0][0]
        data = {"s.parents": [{"id": parent, "serial": self.serials}]} if parent else {}
        rows = [{**row, "serial": self.serials + number} for number, row in enumerate(rows)]
        self.serials += len(rows)
        with contextlib.suppress(DataQualityError):
            result = self.gate.load_all({self.name: rows, **data}, batch_id=self.serials)[self.name]
            assert result.loaded + result.quarantined + result.deleted == len(rows)
            parents += len(data)
            self.batch_of |= {row["serial"]: len(self.batches) for row in rows}
            self.batches.append(rows)
            self.note(result, before)
        assert self.sql("select count(*) from raw.parents") == [[(parents,)]]

    @precondition(lambda self: self.undoable)
    @rule()
    def undo_the_latest(self):
        batch_id, known, stored = self.undoable.pop()
        self.gate.undo(self.name, batch_id, "a test")
        assert self.sql(f"select serial, _batch_id from raw.{self.mode} order by 1") == stored
        vars(self).update(known)
        if "replace" in self.mode:  # which keeps only its last version
            self.undoable.clear()

    @rule()
    def edit_the_contract(self):
        self.gate = next(gate for gate in self.gates if gate is not self.gate)

    @precondition(lambda self: self.batches)
    @rule()
    def repeat_as_a_file(self):
        write_csv(self.folder / "again.csv", self.batches[-1][::-1])
        assert self.gate.load(self.name, self.folder / "again.csv").status == "already_loaded"

    @precondition(lambda self: self.batches)
    @rule(choice=st.integers(0, 9))
    def retry_late(self, choice):
        rows = self.batches[choice % len(self.batches)]
        assert self.gate.load(self.name, rows, batch_id=rows[-1]["serial"] + 1).status == "already_loaded"

    @precondition(lambda self: self.batches)
    @rule(parent=st.sampled_from([0, 1, 2]))
    def replay(self, parent):
        self.sql(f"insert into raw.parents (id) values ({parent})")
        before = self.remembered()
        self.note(self.gate.quarantine.replay(self.name), before)

    @precondition(lambda self: self.batches)
    @rule(rng=st.randoms(use_true_random=False))
    def fix_and_replay_a_subset(self, rng):
        path = self.folder / "fix.csv"
        self.gate.quarantine.export(self.name, path)
        exported = csv.DictReader(path.read_text("utf-8-sig").splitlines())
        fixed = [row | {"amount": 1, "parent": 0, "id": row["id"] or 0} for row in exported if rng.random() < 0.5]
        if fixed:
            write_csv(path, fixed)
            before = self.remembered()
            self.note(self.gate.quarantine.replay(self.name, path), before)

    @precondition(lambda self: self.batches)
    @rule(matching=st.sampled_from(["grain", "unique", "type"]))
    def discard(self, matching):
        self.gate.quarantine.discard(self.name, "no use", matching=matching)

    @precondition(lambda self: self.batches)
    @invariant()
    def each_row_is_in_one_place(self):
        stored, rejected, *failures = self.sql(
            f"select serial from raw.{self.mode}",
            "select (raw_values ->> 'serial')::integer, status from dq.rejected_rows where status != 'undone'",
            *self.tests,
        )
        assert len(failures) == 5 and not any(failures)
        landed = [serial for (serial,) in stored] + [*self.displaced, *self.deletions]
        rejected = [(serial, status) for serial, status in rejected if status != "discarded" or serial in self.batch_of]
        aside = [serial for serial, status in rejected if status != "replayed"]
        assert Counter(landed + aside) == Counter(self.batch_of.keys())
        assert len({serial for serial, _ in rejected}) == len(rejected)
        assert {serial for serial, status in rejected if status == "replayed"} <= set(landed)


@pytest.mark.parametrize("mode", MODES)
def test_nothing_is_lost_or_doubled(shop, mode):
    folder, gates, compiled = shop
    runs = settings(max_examples=int(os.environ.get("DQ_TEST_EXAMPLES", 6)), stateful_step_count=16)
    run_state_machine_as_test(lambda: Pipeline(mode, folder, gates, compiled[mode]), settings=runs)
