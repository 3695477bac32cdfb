"""A type for a column that nobody declared. This only proposes: every value is then held to it by `fit`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from python_gate.inputs import spellings
from python_gate.inputs.fit import NULLS
from python_gate.inputs.kinds import BIGINT, DOUBLE, JSON, TEXT, TIMESTAMP, TIMESTAMPTZ, Type, named

# Narrower than what a declared number may look like: +4712345678, 12E3 and 192.168.100.200 are codes.
_WHOLE = r"-?(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)"
_DOT = rf"{_WHOLE}|(-?|{_WHOLE})\.\d+([eE][+-]?\d+)?|-?\d[eE][+-]\d+|-?inf|nan"
_COMMA = r"-?(0|[1-9]\d*)(,\d+)?|-?[1-9]\d{0,2}(\.\d{3}|([. " "\u00a0\u202f" r"]\d{3})+,\d+)"
ZONED = rf":\d\d(\.\d+)?{spellings.OFFSET}$"  # the end of a time that has a zone
SHAPES = {"boolean": "(?i)true|false", "integer": _WHOLE, "float": f"{_DOT}|{_COMMA}", "decimal": f"{_DOT}|{_COMMA}"}


def proposals(values: Sequence[str], cells: bool, infers: str, nulls: Sequence[str], zoned: bool) -> Iterator[Type]:
    """The types that may hold these values, the narrowest first. The last one holds anything."""
    if cells:
        if any(value[0] in "[{" for value in values):
            yield JSON
        strings = [value[1:-1] for value in values if value[0] == '"']
        if not strings or any(len(value) > 16 and re.fullmatch(_DOT, value) for value in strings):
            infers = "anything"  # long numbers are kept as strings
        elif infers == "nothing":
            infers = "times"
        values = [value.strip('"') for value in values]
    texts = {value.strip() for value in values} - {*NULLS, *nulls}

    if texts and infers == "anything":
        yield from _booleans_and_numbers(texts)
    if texts and infers != "nothing":
        yield from _times(texts, zoned)
    yield TEXT


def _all_match(texts: set[str], pattern: str) -> bool:
    return all(map(re.compile(pattern, re.ASCII).fullmatch, texts))


def _booleans_and_numbers(texts: set[str]) -> Iterator[Type]:
    if _all_match(texts, SHAPES["boolean"]):
        yield named("BOOLEAN")
    if _all_match(texts, _WHOLE):
        yield BIGINT
    if (_all_match(texts, _DOT) or _all_match(texts, _COMMA)) and not _all_match(texts, r"-?\d+"):
        yield DOUBLE
        scale = max(len(re.split("[.,]", text)[-1]) for text in texts if not text.lstrip("-").isdigit())
        if scale < 38:
            yield named(f"DECIMAL(38,{scale})")


def _times(texts: set[str], zoned: bool) -> Iterator[Type]:
    # 3:45 alone may be a score, or minutes.
    if _all_match(texts, spellings.TIME_OF_DAY) and _all_match(texts, r".*:.*:.*|.*[Mm]"):
        yield named("TIME")
    if not all(map(_is_date, texts)):
        return
    if not any(":" in text for text in texts):
        yield named("DATE")
    elif zoned or any(re.search(ZONED, text) for text in texts):
        yield from (TIMESTAMPTZ, named("TIMESTAMPTZ_NS"))
    else:
        yield from (TIMESTAMP, named("TIMESTAMP_NS"))


def _is_date(text: str) -> bool:
    code = re.fullmatch(r"\d+|\d\d?[.-]\d\d?[.-]\d\d", text)  # 20260213, or the version 1.2.10
    return not code and bool(re.fullmatch(spellings.iso(9), text) or spellings.candidates(text))


def has_values(values: Sequence[str], nulls: Sequence[str]) -> bool:
    return bool({value.strip('" ') for value in values} - {*NULLS, *nulls})
