"""Rules that SQL can't state: a function gets the batch as a frame, and returns a mask of bad rows or a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from python_gate.batch import ROW
from python_gate.engine.loading import Loading
from python_gate.engine.outcome import Outcome, Raised, errored
from python_gate.engine.plan import PlannedTest
from python_gate.engine.searches import Listed
from python_gate.sql import Relation

_ANSWERS = "it must return True, False, or one boolean for each row (True for a bad one) with the frame's own index"


def run(load: Loading, tests: Sequence[PlannedTest], rows: Relation) -> dict[PlannedTest, Listed | Outcome]:
    """For each test that is a function, its bad rows. One that gave a verdict, or raised, has its outcome instead."""
    functions = {test: test.function for test in tests if test.function}
    if not functions:
        return {}
    import numpy as np

    db = load.db
    names = load.dialect.names(field.name for field in load.batch.fields)
    frame = db.frame(f"select {ROW}, {names} from {rows} order by {ROW}")
    numbers = frame.pop(ROW).to_numpy()
    answers: dict[PlannedTest, Listed | Outcome] = {}
    for test, function in functions.items():
        try:
            answer = function(frame.copy())
            if isinstance(answer, bool | np.bool_):
                answers[test] = Outcome() if answer else Outcome("fail", failures=1)
            elif (mask := _mask(answer, frame.index)) is not None:
                answers[test] = Listed(db.row_numbers(numbers[mask]))
            else:
                answers[test] = Outcome("error", found=f"it returned {type(answer).__name__}; {_ANSWERS}")
        except Exception as error:
            answers[test] = errored(Raised(f"{type(error).__name__}: {error}"))
    return answers


def _mask(answer: Any, index: Any) -> Any:
    """The answer as booleans in the frame's order, or None if it can't be matched to the rows."""
    import numpy as np
    import pandas as pd

    if isinstance(answer, pd.Series):
        # The labels of `set_index` or `groupby` are values, which may look like row numbers.
        if answer.index.names != [None] or len(answer) != len(index) or not index.isin(answer.index).all():
            return None
        answer = answer.reindex(index)
    if np.shape(answer) != (len(index),):
        return None
    if len(index) and pd.api.types.infer_dtype(answer) not in ("boolean", "empty"):
        return None
    return pd.array(answer, "boolean").to_numpy(bool, na_value=False)
