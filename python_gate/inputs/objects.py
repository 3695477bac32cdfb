"""Python values become an Arrow column. Arrow is trusted only with values of one type: given several, it bends them."""

from __future__ import annotations

import dataclasses
import datetime as dt
import json
import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from python_gate.inputs import vectors
from python_gate.inputs.source import MAX_DEPTH, Unreadable

_PLAIN = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), bytes: pa.large_binary()}
_PLAIN[dt.date] = pa.date32()
_BARE = {str, int, bool, bytes, dict, list, dt.date, dt.datetime, dt.time}  # `_bare` leaves these as they are
_MISSING = ("NoneType", "NAType", "NaTType")  # by name, so that records don't need pandas
_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+.*>")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class _Unstorable(Exception):
    """Its text says what a column has, and what to do about it."""


def column(values: Sequence[Any], name: str, decimals: bool = True) -> Any:
    """An array of the values' one type, or else of JSON. Without `decimals`, a Decimal is only a JSON number."""
    try:
        classes = set(map(type, values)) - {type(None)}
        if classes == {int, float} and (numbers := _numbers(values)) is not None:
            return numbers
        if classes != {float} and not classes <= _BARE:
            values = [_bare(value) for value in values]
            classes = set(map(type, values)) - {type(None)}
        if not classes:
            return pa.nulls(len(values))
        if len(classes) == 1 and (decimals or Decimal not in classes):
            array = _of_one_class(values, classes.pop())
            if array is not None:
                return array
        return vectors.as_json(pa.array(map(_cell, values), _PLAIN[str]))
    except UnicodeError:
        raise Unreadable.in_column(
            name, "holds half of a surrogate pair, which is no text. Fix its encoding."
        ) from None
    except _Unstorable as error:
        raise Unreadable.in_column(name, f"has {error}") from None
    except RecursionError:
        raise Unreadable.in_column(name, f"is nested deeper than the limit of {MAX_DEPTH}. Flatten it.") from None


def _numbers(values: Sequence[Any]) -> Any:
    """Whole numbers and floats as JSON, all written in one call. None if one is NaN, infinite or huge."""
    try:
        texts = pa.array(_encode(list(values))[1:-1].split(","), pa.large_string())
    except ValueError:
        return None
    return vectors.as_json(pc.if_else(pc.equal(texts, "null"), None, texts))


def _bare(value: Any) -> Any:
    """The value without NumPy's or an enum's wrapping, and None for every way of saying that it is missing."""
    if type(value) is str or type(value) is int or value is None:
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        import pandas as pd

        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    elif isinstance(value, np.generic):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    elif isinstance(value, Enum):
        return _bare(value.value)
    if isinstance(value, float | Decimal):
        return None if (value.is_nan() if isinstance(value, Decimal) else math.isnan(value)) else value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    return None if type(value).__name__ in _MISSING else value


def _of_one_class(values: Sequence[Any], cls: type) -> Any:
    try:
        if cls in _PLAIN:
            return pa.array(values, _PLAIN[cls])
        filled = [value for value in values if value is not None]
        if cls is Decimal and all(value.is_finite() for value in filled):
            array = pa.array(values)
            return (
                array if pa.types.is_decimal128(array.type) and 0 <= array.type.scale <= array.type.precision else None
            )
        if issubclass(cls, dt.timedelta) and not any(getattr(value, "nanoseconds", 0) for value in filled):
            return pa.array(values, pa.duration("us"))
        if issubclass(cls, dt.datetime | dt.time):
            naive = {value.tzinfo is None for value in filled}
            if cls is dt.time:
                return pa.array(values, pa.time64("us")) if naive == {True} else None
            if naive == {False} and any(map(_may_be_a_day, filled)):
                return None  # as text it keeps its offset, and a date is the day that was written
            unit = "ns" if any(getattr(value, "nanosecond", 0) for value in filled) else "us"
            return pa.array(values, pa.timestamp(unit, None if True in naive else "UTC")) if len(naive) == 1 else None
    except (OverflowError, pa.ArrowInvalid):
        pass  # too large for Arrow's type, but not for JSON
    return None


def _may_be_a_day(moment: dt.datetime) -> bool:
    """Whether it is midnight either in its own zone or in UTC, but not in both."""
    offset = moment.utcoffset()
    since_midnight = dt.timedelta(hours=moment.hour, minutes=moment.minute, seconds=moment.second)
    return offset is not None and bool(offset) and not (since_midnight and (since_midnight - offset).seconds)


def _cell(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, Decimal) and value.is_finite() and Decimal(repr(float(value))) != value:
        return f'"{value}"'  # DuckDB would round it to a double on the way to the quarantine
    if isinstance(value, dict | list):
        try:
            text = _encode(value)
            if text.count("[") + text.count("{") <= MAX_DEPTH:
                return text
        except (TypeError, ValueError):
            pass  # it holds something that the fast encoder doesn't know
    return _json(value, 0)


def _json(value: Any, depth: int) -> str:
    if depth > MAX_DEPTH:
        raise RecursionError
    value = _bare(value)
    if value is None or isinstance(value, str | bool):
        return _encode(value)
    if isinstance(value, int):
        return str(Decimal(value)) if value.bit_length() > 999 else int.__repr__(value)  # str() refuses a huge int
    if isinstance(value, float | Decimal):
        return f'"{value}"' if value in (math.inf, -math.inf) else str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_encode(str(key))}:{_json(item, depth + 1)}" for key, item in value.items()) + "}"
    if isinstance(value, set | frozenset):
        return "[" + ",".join(sorted(_json(item, depth + 1) for item in value)) + "]"
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return "[" + ",".join(_json(item, depth + 1) for item in value) + "]"
    return _as_text(value)


def _as_text(value: Any) -> str:
    """A JSON string, for a value of a type that JSON lacks."""
    if isinstance(value, bytes):  # as DuckDB writes and reads a blob
        return _encode("".join(chr(b) if 32 <= b < 127 and b not in b"\\'\"" else f"\\x{b:02X}" for b in value))
    if isinstance(value, dt.timedelta):
        if getattr(value, "nanoseconds", 0):
            raise _Unstorable("durations finer than DuckDB's microsecond. Round them.")
        return f'"{value.days} days {value.seconds}.{value.microseconds:06} seconds"'
    text = str(value)
    if _ADDRESS.fullmatch(text):
        raise _Unstorable(f"a {type(value).__name__}, whose text is its address in memory. Convert it to plain values.")
    return _encode(text)
