"""A rejection changes the table as it will be, and so can fail more rows. Follow that until nothing changes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence

from python_gate.batch import ROW
from python_gate.engine.marks import Marks
from python_gate.engine.probe import Probe
from python_gate.engine.scene import Scene, without

_ROUNDS = 3  # after these, a chain of self-references is followed to its end at once


def staying(scene: Scene, probe: Probe, rejected: str | None) -> str | None:
    """The stored rows that stay, if a landing row could share this rule's key with one."""
    return scene.stored(scene.leaving(rejected)) if probe.rule.key and not scene.replaces_by(probe.rule.key) else None


def settle(scene: Scene, marks: Marks, rejecting: Callable[[], Sequence[Probe]]) -> None:
    table = scene.contract.relation
    # Under `merge` and `replace`, a rejected row's stored version stays, and may hold a value that is unique.
    keeps = scene.mode != "append" and scene.stored_types
    open_ended = [
        p
        for p in marks.probes
        if table in p.test.references or (keeps and p.rule.key and not scene.replaces_by(p.rule.key))
    ]
    for number in itertools.count(1):
        rejected, more = marks.numbers(rejecting()) if open_ended else None, False
        if rejected is None:
            return
        landing, will_be = without(scene.tested, rejected), scene.will_be(rejected)
        for probe in open_ended:
            if probe.rule.parents:
                query = marks.orphans(probe, probe.rule.parents.replace(table, will_be), landing)
            elif stored := staying(scene, probe, rejected):
                query = marks.clashes(probe, stored, landing)
            else:
                query = marks.alone(probe, (probe.rule.fails or "false").replace(table, will_be), landing)
            if marks.add(probe, f"select {ROW} from {without(f'({query})', marks.numbers([probe]))}"):
                more = True
                if number >= _ROUNDS and scene.db.is_local and probe.rule.parents and probe in rejecting():
                    probe.hits.append(_descendants(scene, probe, landing, marks.subject.alias))
        if not more:
            return
        marks.scan()


def _descendants(scene: Scene, probe: Probe, landing: str, alias: str) -> str:
    """Every row below the newest orphans, through parents that no other row and no stored row can stand in for."""
    rule, stored = probe.rule, scene.stored(scene.own_rows)
    value = f"select {rule.parent} as _dq_value"
    parents = f"{value}, min({ROW}) as _dq_above from {landing} {alias} group by 1 having count(*) = 1"
    if stored and scene.mode != "replace":
        parents = f"select * from ({parents}) anti join ({value} from {stored} {alias}) using (_dq_value)"
    children = f"select {ROW}, {rule.child} as _dq_value from {probe.scope(landing, alias)} where {rule.among}\n"
    below = defaultdict(list)
    for parent, child in scene.db.rows(f"select _dq_above, {ROW} from ({children}) join ({parents}) using (_dq_value)"):
        below[parent].append(child)
    lost = [number for (number,) in scene.db.rows(f"select {ROW} from {probe.hits[-1]}")]
    for number in lost:
        lost.extend(below.pop(number, ()))
    return scene.db.keep_numbers(lost)
