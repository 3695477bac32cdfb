"""JSON Lines that all have the same keys in the same order, cut into columns with no Python object for a value.

One pattern proves that each line of a block is sound JSON with the first line's keys. Where each value lies then
follows from where the keys end. A column whose values aren't the most usual ones is parsed in Python, by itself.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from python_gate.inputs import decoding, objects, vectors
from python_gate.inputs.source import MAX_LINE, Unreadable

_MOST_KEYS = 1_000  # beyond these, RE2 runs out of memory for its quickest way to match
_MOST_OBJECTS = 100  # in a line, which is then within the limit of nesting
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_SCALAR = rf"(?:{_STRING}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null)"
_VALUE = rf"(?:{_SCALAR}|\[(?:{_SCALAR}(?:, ?{_SCALAR})*)?\])"
# What Python would write back just as it is: no escapes, and no fraction that is long, tiny or ends in 0.
_FRACTION = r"-?(?:[1-9]\d{0,7}\.(?:0|\d{0,5}[1-9])|0\.(?:0|0{0,3}[1-9](?:\d{0,8}[1-9])?))"
_AS_WRITTEN = rf'(?:"[^"\\]*"|0|-?[1-9]\d{{0,17}}|{_FRACTION}|true|false|null)'
_QUOTE, _COLON, _SPACE, _POINT, _BACKSLASH = b'": .\\'


class _Marks(NamedTuple):
    """How the lines are punctuated."""

    colon: str
    comma: str
    ending: str


def columns(block: bytes) -> dict[str, Any] | None:
    """Of whole lines, each as `objects.column` would make it. None unless the lines are uniform."""
    line = block[: block.find(b"\n") + 1].decode()
    first = decoding.record(line)
    if not first or line.count("{") > _MOST_OBJECTS or (width := _count_keys(first)) > _MOST_KEYS:
        return None
    is_spaced = line.startswith(f"{{{_quoted(next(iter(first)))}: ")
    marks = _Marks(*((": ", ", ") if is_spaced else (":", ",")), ending="\r\n" if line.endswith("\r\n") else "\n")
    if not vectors.is_match(block, f"(?:{_pattern(first, marks)}{marks.ending})*"):
        return None
    data = np.frombuffer(block, "uint8")
    colons = np.flatnonzero(data == _COLON)
    colons = colons[data[colons - 1] == _QUOTE]
    if len(colons) != width * np.count_nonzero(data == ord("\n")):  # a string has a quote mark and a colon in it
        return None
    colons = np.ascontiguousarray(colons.reshape(-1, width).T)
    if np.diff(colons[0], append=len(block) + colons[0][0]).max() > MAX_LINE:
        return None
    try:
        places = _places(first, marks, colons, len(block))
        return {key: _column(data, starts, ends, key) for key, starts, ends in places}
    except (ValueError, ArithmeticError, Unreadable):  # some line is malformed after all
        return None


def _count_keys(value: Any) -> int:
    return len(value) + sum(map(_count_keys, value.values())) if isinstance(value, dict) else 0


def _quoted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)


def _pattern(value: Any, marks: _Marks) -> str:
    if not isinstance(value, dict):
        return _VALUE
    members = []
    for key, item in value.items():
        literal = "".join(f"\\x{byte:02x}" for byte in _quoted(key).encode())
        members.append(literal + marks.colon + _pattern(item, marks))
    return rf"\{{{marks.comma.join(members)}\}}"


def _places(first: dict[str, Any], marks: _Marks, colons: Any, size: int) -> Iterator[tuple[str, Any, Any]]:
    """Each key, and where its values start and end. `colons` has a row for each key, inner ones included."""
    keys = list(first)
    at = 0
    for key, following in zip(keys, [*keys[1:], None], strict=True):
        starts = colons[at] + len(marks.colon)
        at += 1 + _count_keys(first[key])
        if following is None:
            line_ends = np.append(colons[0][1:] - colons[0][0], size)
            yield key, starts, line_ends - len("}" + marks.ending)
        else:
            yield key, starts, colons[at] - len((marks.comma + _quoted(following)).encode())


def _column(data: Any, starts: Any, ends: Any, key: str) -> Any:
    openings = data[starts]
    is_filled = openings != ord("n")
    kinds = set(np.flatnonzero(np.bincount(openings[is_filled])).tolist())
    if not kinds:
        return pa.nulls(len(starts))
    if kinds <= set(b"tf"):
        return pa.array(openings == ord("t"), mask=~is_filled)
    if kinds == {_QUOTE}:
        strings = _cut(data, starts + 1, ends - 1, is_filled)
        if _BACKSLASH not in _bytes(strings):
            return strings
    texts = _cut(data, starts, ends, is_filled)
    if kinds <= set(b"-0123456789"):
        found = _numbers(texts, int((ends - starts).max()))
    else:
        found = None if kinds == {_QUOTE} else _as_written(texts)
    if found is not None:
        return found
    listed = f"[{','.join(texts.fill_null('null').to_pylist())}]"
    return objects.column(decoding.value(listed), key, decimals=False)


def _cut(data: Any, starts: Any, ends: Any, is_filled: Any) -> Any:
    """Seen as an array, the block has each value and each gap in turn."""
    bounds = np.column_stack([starts, ends]).ravel().astype(np.int64, copy=False)
    spans = pa.Array.from_buffers(pa.large_string(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])
    return spans.take(pa.array(np.arange(0, len(bounds), 2), mask=None if is_filled.all() else ~is_filled))


def _bytes(texts: Any) -> Any:
    return np.frombuffer(texts.buffers()[2], "uint8")[: vectors.bounds(texts)[-1]]


def _numbers(texts: Any, longest: int) -> Any:
    data = _bytes(texts)
    if longest > decoding.FLOAT_LENGTH or data.max() > ord("9"):  # an exponent
        return None
    points = np.count_nonzero(data == _POINT)
    if 0 < points < len(texts) - texts.null_count:
        return _as_written(texts)
    return texts.cast(pa.float64() if points else pa.int64())


def _as_written(texts: Any) -> Any:
    """Values of several types, or nested ones, as JSON: if Python would write them just so, spaces aside."""
    data = _bytes(texts)
    if _SPACE in data:
        is_gap = (data == _SPACE) & ~np.logical_xor.accumulate(data == _QUOTE)
        bounds = vectors.bounds(texts)
        bounds = bounds - np.searchsorted(np.flatnonzero(is_gap), bounds)
        buffers = [texts.buffers()[0], pa.py_buffer(bounds), pa.py_buffer(data[~is_gap])]
        texts = pa.Array.from_buffers(texts.type, len(texts), buffers)
    pattern = rf"\A(?:[\[\]{{}},]|{_AS_WRITTEN}[\]}},:])*{_AS_WRITTEN}?\z"
    return None if pc.match_substring_regex(texts, pattern).false_count else vectors.as_json(texts)
