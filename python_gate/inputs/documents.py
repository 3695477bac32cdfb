"""JSON and JSON Lines. Python parses them, as DuckDB's parser rounds long numbers and accepts broken documents."""

from __future__ import annotations

import json
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from python_gate.inputs import records
from python_gate.inputs.source import MAX_DEPTH, MAX_LINE, Source, Unreadable, loose

MAX_DOCUMENT = 2**30


def _number(text: str) -> float | Decimal:
    return float(text) if len(text) <= 16 and "e" not in text and "E" not in text else Decimal(text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


_decode = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object).decode


def read(
    path: Path, name: str, lines: bool, records_at: str | None, wanted: set[str], con: DuckDBPyConnection
) -> Source:
    """`lines` is what the file's name says. What it holds counts for more."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            opening = [line.strip() for line in file.readlines(2**16) if line.strip()][:2]
            opening += [file.read(1024).strip()]
        one_a_line = bool(len(opening) > 1 and opening[1] and isinstance(_parsed(opening[0]), dict))
        is_list = opening[0].startswith("[") and not (opening[0].endswith("]") and opening[1])
        if one_a_line or (lines and not is_list):
            source, unit = records.gather(_lines(path, name, records_at, con), con, name), "line"
        else:
            items = _rows(_document(path, name), name, records_at, wanted)
            starts = range(0, len(items) or 1, records.CHUNK)
            chunks = (records.from_chunk(items[at : at + records.CHUNK], con, False) for at in starts)
            source, unit = records.gather(chunks, con, name), "record"
    except RecursionError:
        raise Unreadable(f"{name} is nested deeper than the limit of {MAX_DEPTH}. Flatten it.") from None
    return source._replace(name=name, unit=unit, infers="times")


def _parsed(line: str) -> Any:
    try:
        item = _decode(line)
        if "\\ud" in line or "\\uD" in line:
            json.dumps(item, ensure_ascii=False, default=str).encode()  # half of a surrogate pair is no text
    except (ValueError, ArithmeticError):
        item = None
    return item if isinstance(item, dict) else records.Malformed(line.rstrip("\r\n"))


def _lines(path: Path, name: str, records_at: str | None, con: DuckDBPyConnection) -> Iterator[Source]:
    items: list[Any] = []
    numbers: list[int] = []
    size = 0
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise Unreadable(
                    f"{name} line {number} is over the limit of {MAX_LINE >> 20} MiB. Put one record on a line."
                )
            if line.isspace():
                continue
            if len(items) >= records.CHUNK or size > 2 * MAX_LINE:
                yield records.from_chunk(items, con, False, numbers)
                items, numbers, size = [], [], 0
            item = _parsed(line)
            size += len(line)
            page = _at(item, records_at) if records_at else None  # pages of an API, one envelope a line
            items += map(_row, page) if isinstance(page, list) else [item]
            numbers += [number] * (len(items) - len(numbers))
    yield records.from_chunk(items, con, False, numbers)


def _document(path: Path, name: str) -> Any:
    if path.stat().st_size > MAX_DOCUMENT:
        raise Unreadable(f"{name} is one JSON document of over 1 GiB. Save it as JSON Lines, which has no limit.")
    try:
        return _decode(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise
    except (ValueError, ArithmeticError) as error:
        cause = error if isinstance(error, ValueError) else "a number is out of range"
        raise Unreadable(f"{name} is not valid JSON ({cause}). Export it again.") from None


def _rows(document: Any, name: str, records_at: str | None, wanted: set[str]) -> list[Any]:
    if isinstance(document, dict):
        lists = [key for key, value in document.items() if isinstance(value, list)]
        advice = f" Its lists are at: {', '.join(lists[:10])}." if lists else ""
        if records_at:
            document = _at(document, records_at)
            if not isinstance(document, list):
                raise Unreadable(f"{name} has no list at {records_at!r}. Correct `records_at`.{advice}")
        elif any(loose(key) not in wanted and _holds_rows(document[key], wanted, document) for key in lists):
            raise Unreadable(f"{name} wraps its rows in an object. Set `records_at` in the table's meta.dq.{advice}")
        else:
            document = [document]
    if not isinstance(document, list):
        raise Unreadable(f"{name} holds a single value, not a list of objects. Check that it is the right file.")
    return list(map(_row, document))


def _holds_rows(items: list[Any], wanted: set[str], envelope: dict[str, Any]) -> bool:
    """Whether a list looks more like the table than the object around it does."""
    if not items or not isinstance(items[0], dict):
        return False
    return len(wanted.intersection(map(loose, items[0]))) >= len(wanted.intersection(map(loose, envelope)))


def _at(document: Any, records_at: str) -> Any:
    if isinstance(document, dict) and records_at in document:
        return document[records_at]
    for key in records_at.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _row(item: Any) -> Any:
    return item if isinstance(item, dict) else records.Malformed(json.dumps(item, default=str))
