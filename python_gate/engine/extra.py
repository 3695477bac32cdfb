"""Rules that SQL can't state: a function gets the batch as a frame, and returns a mask of bad rows or a verdict."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from python_gate import sql
from python_gate.batch import ROW
from python_gate.contract import Rule, Test
from python_gate.engine.probe import Probe
from python_gate.engine.scene import Scene

Extra = Callable[[Any], Any]


def run(scene: Scene, functions: Sequence[Extra]) -> list[Probe]:
    """A probe for each function. One that returned a verdict, or raised, comes back already judged."""
    import numpy as np
    import pandas as pd

    names = sql.names(field.name for field in scene.batch.fields)
    frame = scene.db.frame(f"select {ROW}, {names} from {scene.tested} order by {ROW}")
    numbers, probes = frame.pop(ROW).to_numpy(), []
    for function in functions:
        name = getattr(function, "__name__", type(function).__name__)
        code = getattr(function, "__code__", None)
        location = f"{code.co_filename}:{code.co_firstlineno}" if code else ""
        test = Test(name, name, f"extra.{name}", owner=scene.contract.owner, location=location)
        words = (function.__doc__ or "").strip().partition("\n")[0].rstrip(".") if code else ""
        probe = Probe(test, Rule(words or f"{name} to find no bad row"), [])
        probes.append(probe)
        try:
            answer = function(frame.copy())
            if isinstance(answer, bool | np.bool_):
                probe.settle(int(not answer), not answer, not answer)
                continue
            mask: Any = (
                answer.reindex(frame.index) if isinstance(answer, pd.Series) and len(answer) == len(frame) else answer
            )
            if np.shape(mask) != (len(frame),) or pd.api.types.infer_dtype(mask) not in ("boolean", "empty"):
                raise TypeError("it must return True, False, or one boolean for each row (True for a bad one)")
            probe.hits = [scene.db.keep_numbers(numbers[pd.array(mask, "boolean").to_numpy(bool, na_value=False)])]
        except Exception as error:
            probe.status, probe.raised = "error", f"{type(error).__name__}: {error}"
            probe.mentions = list(scene.columns)  # the text may quote any of them
    return probes
