"""Rules that SQL can't state: a function gets the batch as a frame, and returns a mask of bad rows or a verdict."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from python_gate import sql
from python_gate.batch import ROW
from python_gate.contract import Rule, Test
from python_gate.engine.probe import Probe
from python_gate.engine.scene import Scene
from python_gate.errors import ContractError

Extra = Callable[[Any], Any]
_ANSWERS = "it must return True, False, or one boolean for each row (True for a bad one) with the frame's own index"


def run(scene: Scene, functions: Sequence[Extra]) -> list[Probe]:
    """A probe for each function. One that returned a verdict, or raised, comes back already judged."""
    import numpy as np

    functions = [functions] if callable(functions) else functions
    if not isinstance(functions, Collection) or not all(map(callable, functions)):
        raise ContractError("`extra` must be a list of functions. Pass each one itself, without calling it.")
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
            elif (mask := _mask(answer, frame.index)) is not None:
                probe.hits = [scene.db.keep_numbers(numbers[mask])]
            else:
                probe.status, probe.found = "error", f"it returned {type(answer).__name__}; {_ANSWERS}"
        except Exception as error:
            probe.status, probe.raised = "error", f"{type(error).__name__}: {error}"
            probe.mentions = list(scene.columns)  # the text may quote any of them
    return probes


def _mask(answer: Any, index: Any) -> Any:
    """The answer as booleans in the frame's order, or None if it can't be matched to the rows."""
    import numpy as np
    import pandas as pd

    if isinstance(answer, pd.Series):
        # The labels of `set_index` or `groupby` are values, which may look like row numbers.
        if answer.index.names != [None] or len(answer) != len(index) or not index.isin(answer.index).all():
            return None
        answer = answer.reindex(index)
    if np.shape(answer) != (len(index),) or (
        len(index) and pd.api.types.infer_dtype(answer) not in ("boolean", "empty")
    ):
        return None
    return pd.array(answer, "boolean").to_numpy(bool, na_value=False)
