"""JSON and JSON Lines. Python parses them, as DuckDB's parser rounds long numbers and accepts broken documents."""

from __future__ import annotations

import json
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from python_gate.contract import Contract
from python_gate.inputs import presence, records
from python_gate.inputs.envelopes import Envelopes
from python_gate.inputs.source import MAX_DEPTH, MAX_LINE, Source, Unreadable

MAX_DOCUMENT = 2**30


def _number(text: str) -> float | Decimal:
    return float(text) if len(text) <= 16 and "e" not in text and "E" not in text else Decimal(text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


_decode = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object).decode


def read(path: Path, name: str, lines: bool, contract: Contract, wanted: set[str], con: DuckDBPyConnection) -> Source:
    """`lines` is what the file's name says. What it holds counts for more."""
    envelopes = Envelopes(contract, wanted, con)
    try:
        with path.open(encoding="utf-8-sig") as file:
            opening = [line.strip() for line in file.readlines(2**16) if line.strip()][:2]
            opening += [file.read(1024).strip()]
        one_a_line = bool(len(opening) > 1 and opening[1] and isinstance(_parsed(opening[0]), dict))
        is_list = opening[0].startswith("[") and not (opening[0].endswith("]") and opening[1])
        if one_a_line or (lines and not is_list):
            unit = "line"
            if not envelopes.records_at:
                _check_first_line(opening, name, envelopes)
            chunks = _lines(path, name, envelopes)
        else:
            unit = "record"
            items = _rows(_document(path, name), name, envelopes)
            starts = range(0, len(items) or 1, records.CHUNK)
            chunks = (records.Chunk(items[at : at + records.CHUNK]) for at in starts)
        source = records.from_chunks(chunks, con, False, name, presence.matters(contract))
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


def _check_first_line(opening: list[str], name: str, envelopes: Envelopes) -> None:
    first = _parsed(opening[0])
    if isinstance(first, dict) and not any(opening[1:]):
        envelopes.refuse_table(first, name)
    envelopes.refuse_envelope(first, name)


def _lines(path: Path, name: str, envelopes: Envelopes) -> Iterator[records.Chunk]:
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
                yield records.Chunk(items, numbers)
                items, numbers, size = [], [], 0
            item = _parsed(line)
            size += len(line)
            if envelopes.records_at:  # pages of an API, one envelope a line
                items += map(_row, envelopes.page(item, f"{name} line {number}"))
            else:
                items.append(item)
            numbers += [number] * (len(items) - len(numbers))
    yield records.Chunk(items, numbers)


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


def _rows(document: Any, name: str, envelopes: Envelopes) -> list[Any]:
    if not isinstance(document, dict | list):
        raise Unreadable(f"{name} holds a single value, not a list of objects. Check that it is the right file.")
    if isinstance(document, dict) and envelopes.records_at:
        items = envelopes.page(document, name)
    elif isinstance(document, dict):
        envelopes.refuse_table(document, name)
        items = [document]
    elif envelopes.records_at:
        items = [
            item for number, page in enumerate(document, 1) for item in envelopes.page(page, f"{name} page {number}")
        ]
    else:
        envelopes.refuse_envelope(next(iter(document), None), name)
        items = document
    return list(map(_row, items))


def _row(item: Any) -> Any:
    return item if isinstance(item, dict) else records.Malformed(json.dumps(item, default=str))
