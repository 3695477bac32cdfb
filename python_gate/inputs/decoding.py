"""JSON text to Python's values, with every digit. msgspec parses what it surely parses as Python's own parser does."""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any

import msgspec

FLOAT_LENGTH = 16  # characters; a float gives back the digits of any fraction that is no longer


def _number(text: str) -> float | Decimal:
    return float(text) if len(text) <= FLOAT_LENGTH and "e" not in text and "E" not in text else Decimal(text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


_decode = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object).decode
_decode_quickly = msgspec.json.Decoder(float_hook=_number).decode
_encode_quickly = msgspec.json.Encoder(decimal_format="number").encode


def value(text: str) -> Any:
    """Raises a ValueError or an ArithmeticError unless the text is JSON."""
    found = _quickly([text])
    return found[0] if found else _decode(text)


def record(line: str) -> dict[str, Any] | None:
    """None unless the line is one sound object."""
    try:
        item = _decode(line)
        if "\\ud" in line or "\\uD" in line:
            json.dumps(item, ensure_ascii=False, default=str).encode()  # half of a surrogate pair is no text
    except (ValueError, ArithmeticError):
        return None
    return item if isinstance(item, dict) else None


def records(lines: list[str]) -> list[dict[str, Any] | None]:
    """As `record` for each."""
    found: list[dict[str, Any] | None] = []
    for start in range(0, len(lines), 500):  # so that a bad line slows only its neighbours
        some = lines[start : start + 500]
        items = _quickly(some)
        found += items if items and set(map(type, items)) == {dict} else map(record, some)
    return found


def _quickly(texts: list[str]) -> list[Any] | None:
    """msgspec keeps the last of a repeated key. That shows when it writes the values back, with fewer quote marks."""
    try:
        values = list(map(_decode_quickly, texts))
        written = _encode_quickly(values)
    except (msgspec.MsgspecError, ValueError, ArithmeticError, RecursionError):
        return None
    given = "".join(texts)
    return values if written.count(b'"') == given.count('"') and "\\u0022" not in given else None
