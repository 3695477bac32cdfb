"""Compare a frame's dtypes with expected ones by logical type, so that the verdict is the same in pandas 2 and 3."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from pandas.api import types

from python_gate.batch import Fault
from python_gate.errors import ContractError

_OF_OBJECTS = {"string": "text", "floating": "float", "mixed-integer-float": "float"}


def _logical(dtype: Any) -> str:
    if dtype.kind == "M":
        aware = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)
        return "datetime with a time zone" if aware else "datetime"
    kinds = {"b": "boolean", "i": "integer", "u": "integer", "f": "float", "m": "timedelta"}
    return kinds.get(dtype.kind) or ("text" if types.is_string_dtype(dtype) else str(dtype))


def _is(column: pd.Series[Any], wanted: Any) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return isinstance(wanted, pd.CategoricalDtype) or _is(pd.Series(column.dtype.categories), wanted)
    if not types.is_object_dtype(column.dtype):
        return _logical(column.dtype) == _logical(wanted)
    held = types.infer_dtype(column)
    return types.is_object_dtype(wanted) or held == "empty" or _OF_OBJECTS.get(held, held) == _logical(wanted)


def dtype_faults(frame: pd.DataFrame, dtypes: Mapping[str, Any]) -> Iterator[Fault]:
    for name, dtype in dtypes.items():
        try:
            wanted = types.pandas_dtype(dtype)
        except TypeError:
            raise ContractError(
                f"{dtype!r}, for {name}, is no pandas dtype. Use one such as int64 or string."
            ) from None
        column = frame[name] if name in frame.columns else frame.index.to_frame().get(name)
        if not isinstance(column, pd.Series):
            yield Fault(
                "schema", f"one column {name}", "it is missing" if column is None else "it is there twice", (name,)
            )
        elif not _is(column, wanted):
            held = f" ({types.infer_dtype(column)})" if types.is_object_dtype(column.dtype) else ""
            yield Fault("schema", f"{name} to be {dtype}", f"it is {column.dtype}{held}", (name,))
