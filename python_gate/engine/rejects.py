"""The rows that are set aside, with their raw values and every reason."""

from __future__ import annotations

from collections.abc import Sequence

from python_gate import sql
from python_gate.batch import MALFORMED, ROW
from python_gate.engine.marks import Marks
from python_gate.engine.probe import Probe
from python_gate.engine.scene import Scene, only


def _reason(probe: Probe) -> str:
    test = probe.test
    if test.id.startswith("extra."):
        return f"extra({test.name})"
    return f"{test.test}({', '.join(test.columns) or probe.rule.expects})"


def query(scene: Scene, marks: Marks, rejecting: Sequence[Probe]) -> str | None:
    """In the shape of `Landing.rejected`."""
    raw, owner, parts = scene.raw_values(), sql.literal(scene.contract.owner), []
    if rejecting:
        pairs = [(marks.flag(probe), probe) for probe in rejecting]
        reasons = ", ".join(f"case when {flag} then {sql.literal(_reason(probe))} end" for flag, probe in pairs)
        owners = " ".join(f"when {flag} then {sql.literal(probe.test.owner)}" for flag, probe in pairs)
        reason, first_owner = f"concat_ws('; ', {reasons})", f"case {owners} end"
        parts.append((raw, "null", reason, first_owner, "'open'", marks.flagged(rejecting)))
    if scene.batch.malformed:
        known = scene.repeat.set_aside if scene.repeat else None  # when a batch lands again
        lines = sql.all_of([f"{MALFORMED} is not null", known and f"{MALFORMED} not in ({known})"])
        parts.append(("null", MALFORMED, "'format'", owner, "'open'", f"{scene.arrived} where {lines}"))
    if scene.superseded:
        parts.append((raw, "null", "'superseded'", owner, "'superseded'", only(scene.arrived, scene.superseded)))
    names = ("raw_values", "malformed_line", "reject_reason", "owner", "status")
    selects = []
    for *values, source in parts:
        columns = ", ".join(f"{value} as {name}" for value, name in zip(values, names, strict=True))
        selects.append(f"select {ROW} as number, {scene.batch.place} as place, {columns} from {source}")
    return " union all ".join(selects) or None
