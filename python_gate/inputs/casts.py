"""The most usual texts, typed by Arrow's casts. All other values are left null, for `fit` to judge.

Arrow reads 0x1F as 31 and 1e-400 as 0, so a cast gets only text whose bytes show that `fit` would give the same value.
A property test holds the two equal.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from python_gate.inputs import vectors
from python_gate.inputs.fit import DOT, FILLED, THREE_DECIMALS, Reading
from python_gate.inputs.kinds import DOUBLE, JSON, TIMESTAMP, TIMESTAMPTZ
from python_gate.inputs.spellings import COMMA_MARK, PLAIN

_PIECE = 32_768  # values that are cast together: enough to repay the calls, and few enough for the processor's cache
_SURE_DIGITS = 15  # a double gives back any number of so many characters
_DAY_OR_MONTH_FIRST = re.compile(r"%(?:d(?=.%m)|m(?=.%d))([-/.])%.\1%Y")
_MINUS, _POINT, _COMMA, _ZERO, _NINE, _COLON, _QUOTE, _BACKSLASH = b'-.,09:"\\'


class Unusual(Exception):
    """Some value is not written in the most usual way."""


class Cast(NamedTuple):
    values: Any
    seen: int  # the bits of `fit`, over these values


class _Rule(NamedTuple):
    cast: Callable[[Any, Reading], Cast]  # takes all the values, or raises
    likely: str  # a pattern for the values to try again by themselves


def usual(array: Any, reading: Reading) -> Cast | None:
    """Of a column of text or of JSON cells. None if this reading has no usual values."""
    rule = _rule(reading)
    if rule is None:
        return None
    pieces = [_of_piece(piece, rule, reading) for piece in _pieces(vectors.storage(array))]
    values = pa.chunked_array([piece.values for piece in pieces], vectors.storage_type(reading.target))
    seen = FILLED if values.null_count < len(values) else 0
    for piece in pieces:
        seen |= piece.seen
    return Cast(values, seen)


def _rule(reading: Reading) -> _Rule | None:
    target = reading.target
    if reading.stored or reading.null_numbers or reading.unit or reading.zone:
        return None
    if target.kind in ("integer", "decimal") or target == DOUBLE:
        mark = "," if _has_commas(reading) else r"\."
        fraction = "" if target.kind == "integer" else f"({mark}[0-9]{{1,{target.scale or 30}}})?"
        return _Rule(_numbers, f"-?(0|[1-9][0-9]{{0,17}}){fraction}")
    if target == JSON:
        return _Rule(_nested, r"(?s)[\[{].*") if reading.cells else None
    if target.kind == "text":
        rule = _Rule(_texts, r'[^"\\]*')
    elif target.kind == "date" and (day := _day_pattern(reading)):
        rule = _Rule(_dates, day)
    elif target in (TIMESTAMP, TIMESTAMPTZ) and (day := _day_pattern(reading)):
        seconds = r"[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d(:?\d\d)?)?"
        rule = _Rule(_moments, day + (seconds if _written(reading) == PLAIN else r" \d\d:\d\d:\d\d"))
    else:
        return None
    if reading.cells:
        return _Rule(lambda cells, reading: rule.cast(_unquoted(cells), reading), f'"{rule.likely}"')
    return rule


def _pieces(array: Any) -> Iterator[Any]:
    waiting: list[Any] = []
    for chunk in array.chunks:
        for start in range(0, len(chunk), 2 * _PIECE):
            waiting.append(chunk.slice(start, 2 * _PIECE))
            if sum(map(len, waiting)) >= _PIECE:
                yield pa.concat_arrays(waiting) if len(waiting) > 1 else waiting[0]
                waiting = []
    if waiting:
        yield pa.concat_arrays(waiting)


def _of_piece(texts: Any, rule: _Rule, reading: Reading) -> Cast:
    nothing = Cast(pa.nulls(len(texts), vectors.storage_type(reading.target)), 0)
    if texts.null_count == len(texts):
        return nothing
    try:
        return rule.cast(texts, reading)
    except (Unusual, pa.ArrowInvalid):
        is_likely = pc.match_substring_regex(texts, rf"\A(?:{rule.likely})\z").fill_null(False)
    if not is_likely.true_count:
        return nothing
    try:
        likely = rule.cast(texts.filter(is_likely), reading)
    except (Unusual, pa.ArrowInvalid):
        return nothing
    return likely._replace(values=pc.replace_with_mask(nothing.values, is_likely, likely.values))


class _Bytes:
    """An array of text as it lies in memory. `starts` and `ends` are of the values that aren't null."""

    def __init__(self, texts: Any) -> None:
        bounds = vectors.bounds(texts)
        _require(bounds[-1] > bounds[0])
        self.data = np.frombuffer(texts.buffers()[2], "uint8")[bounds[0] : bounds[-1]]
        self._bounds = bounds - bounds[0]
        self._texts = texts
        self.starts = self._bounds[:-1].astype(np.intp)
        self.ends = self._bounds[1:].astype(np.intp)
        if texts.null_count:
            is_filled = texts.is_valid().to_numpy(zero_copy_only=False)
            _require(np.array_equal(is_filled, self.ends > self.starts))  # a null may hide bytes
            self.starts = self.starts[is_filled]
            self.ends = self.ends[is_filled]
        self.lengths = self.ends - self.starts

    def at(self, positions: Any) -> Any:
        return self.data.take(positions, mode="clip")

    def has_at(self, position: int, byte: int) -> bool:
        """Whether every value has this byte there."""
        return bool(self.lengths.min() > position and (self.at(self.starts + position) == byte).all())

    def with_data(self, data: Any) -> Any:
        """The array with other bytes in the same places."""
        valid = self._texts.is_valid().buffers()[1] if self._texts.null_count else None
        buffers = [valid, pa.py_buffer(self._bounds), pa.py_buffer(data)]
        return pa.Array.from_buffers(self._texts.type, len(self._texts), buffers)


def _require(holds: object) -> None:
    if not holds:
        raise Unusual


def _require_no_null_values(texts: Any, reading: Reading) -> None:
    _require(not reading.nulls or not pc.is_in(texts, pa.array(reading.nulls, texts.type)).true_count)


def _has_commas(reading: Reading) -> bool:
    """A number in JSON has a point, however the strings beside it are written."""
    return reading.spelling == COMMA_MARK and not reading.cells


def _numbers(texts: Any, reading: Reading) -> Cast:
    """Digits with no leading zero, perhaps after a minus, perhaps with a fraction."""
    _require_no_null_values(texts, reading)
    text = _Bytes(texts)
    if _has_commas(reading):
        _require(_POINT not in text.data)
        texts = text.with_data(np.where(text.data == _COMMA, np.uint8(_POINT), text.data))
        text = _Bytes(texts)
    _require(text.data.min() >= _MINUS and text.data.max() <= _NINE)
    first = text.starts + (text.at(text.starts) == _MINUS)
    leading = text.at(first)
    _require(leading.min() >= _ZERO and text.at(text.ends - 1).min() >= _ZERO)
    after_zero = first[leading == _ZERO] + 1
    _require(((after_zero == text.ends[leading == _ZERO]) | (text.at(after_zero) == _POINT)).all())
    target = reading.target
    if target.kind == "decimal":
        _require(text.lengths.max() <= min(_SURE_DIGITS, 38 - target.scale))
    values = texts.cast(vectors.storage_type(target))
    if target == DOUBLE and text.lengths.max() > _SURE_DIGITS:
        is_short = pc.less_equal(pc.binary_length(texts), _SURE_DIGITS)
        values = pc.if_else(pc.or_(is_short, pc.equal(values.cast(texts.type), texts)), values, None)
    has_points = target.kind != "integer" and not reading.cells and not _has_commas(reading)
    return Cast(values, _points(text) if has_points else 0)


def _points(text: _Bytes) -> int:
    """The bits for numbers that have one point at most, and a digit on each side of it."""
    points = np.count_nonzero(text.data == _POINT)
    if not points:
        return 0
    near_end = sum(np.count_nonzero((text.at(text.ends - back) == _POINT) & (text.lengths > back)) for back in (2, 3))
    return DOT | THREE_DECIMALS if points > near_end else DOT


def _written(reading: Reading) -> str:
    """How the column's days are written: PLAIN, or a format. Empty if a declared format is more than a usual one."""
    if not reading.formats:
        return reading.spelling
    [format_, *others] = reading.formats
    clock = "" if reading.target.kind == "date" else " %H:%M:%S"
    return format_[:8] if not others and format_[8:] == clock and _DAY_OR_MONTH_FIRST.fullmatch(format_[:8]) else ""


def _day_pattern(reading: Reading) -> str | None:
    if _written(reading) == PLAIN:
        return r"\d{4}-\d\d-\d\d"
    found = _DAY_OR_MONTH_FIRST.fullmatch(_written(reading))
    return rf"\d\d[{found[1]}]\d\d[{found[1]}]\d{{4}}" if found else None


def _as_iso(texts: Any, reading: Reading, length: int) -> tuple[Any, _Bytes]:
    """With each day in ISO's order. If it wasn't, every value must have this length."""
    _require_no_null_values(texts, reading)
    text = _Bytes(texts)
    written = _written(reading)
    if written == PLAIN:
        _require(text.has_at(4, _MINUS))  # a cast is slow to refuse each value
        return texts, text
    _require((text.lengths == length).all())
    given = text.data.reshape(-1, length)
    _require((given[:, [2, 5]] == ord(written[2])).all() and (given[:, 10:11] == ord(" ")).all())
    day = written.index("%d")
    month = written.index("%m")
    iso = given.copy()
    iso[:, :10] = given[:, [6, 7, 8, 9, 2, month, month + 1, 5, day, day + 1]]
    iso[:, [4, 7]] = _MINUS
    return text.with_data(iso), text


def _dates(texts: Any, reading: Reading) -> Cast:
    texts, _ = _as_iso(texts, reading, len("2026-03-01"))
    return Cast(texts.cast(pa.date32()), 0)


def _moments(texts: Any, reading: Reading) -> Cast:
    """Times to the second at least, all with an offset or all without."""
    to_seconds = len("2026-03-01 10:00:00")
    texts, text = _as_iso(texts, reading, to_seconds)
    _require(text.has_at(13, _COLON) and text.has_at(16, _COLON))
    has_offset = not set(b"Z+-").isdisjoint(text.data[text.starts[0] + to_seconds : text.ends[0]].tobytes())
    values = texts.cast(pa.timestamp("us", "UTC" if has_offset else None))
    return Cast(values.view(vectors.storage_type(reading.target)), 0)


def _texts(texts: Any, reading: Reading) -> Cast:
    if reading.nulls:
        texts = pc.if_else(pc.is_in(texts, pa.array(reading.nulls, texts.type)), None, texts)
    if reading.target.length is not None:
        texts = pc.if_else(pc.less_equal(pc.binary_length(texts), reading.target.length), texts, None)
    return Cast(texts.cast(pa.large_string()), 0)


def _unquoted(cells: Any) -> Any:
    """JSON strings that have no escapes."""
    text = _Bytes(cells)
    _require(text.has_at(0, _QUOTE) and _BACKSLASH not in text.data)
    return pc.utf8_slice_codeunits(cells, 1, -1)


def _nested(cells: Any, reading: Reading) -> Cast:
    """Objects and lists, which are JSON as they are."""
    text = _Bytes(cells)
    _require(np.isin(text.at(text.starts), list(b"[{")).all())
    return Cast(cells.cast(pa.large_string()), 0)
