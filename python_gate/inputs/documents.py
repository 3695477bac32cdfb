"""JSON and JSON Lines. DuckDB doesn't parse them, as it rounds long numbers and accepts broken documents."""

from __future__ import annotations

import codecs
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from python_gate.contract import Contract
from python_gate.inputs import decoding, presence, records, uniform
from python_gate.inputs.attempts import Attempt
from python_gate.inputs.envelopes import Envelopes
from python_gate.inputs.source import MAX_DEPTH, MAX_LINE, Source, Unreadable

MAX_DOCUMENT = 2**30
_PIECE = 2**18  # bytes that are read at once


def read(path: Path, name: str, lines: bool, contract: Contract, wanted: set[str], attempt: Attempt) -> Source:
    """`lines` is what the file's name says. What it holds counts for more."""
    envelopes = Envelopes(contract, wanted, attempt.con)
    try:
        with path.open(encoding="utf-8-sig") as file:
            opening = [line.strip() for line in file.readlines(2**16) if line.strip()][:2]
            opening += [file.read(1024).strip()]
        one_a_line = bool(len(opening) > 1 and opening[1] and decoding.record(opening[0]) is not None)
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
        source = records.from_chunks(chunks, attempt.con, False, name, presence.matters(contract), attempt.allowance)
    except RecursionError:
        raise Unreadable(f"{name} is nested deeper than the limit of {MAX_DEPTH}. Flatten it.") from None
    return source._replace(name=name, unit=unit, infers="times")


def _check_first_line(opening: list[str], name: str, envelopes: Envelopes) -> None:
    first = decoding.record(opening[0])
    if isinstance(first, dict) and not any(opening[1:]):
        envelopes.refuse_table(first, name)
    envelopes.refuse_envelope(first, name)


def _lines(path: Path, name: str, envelopes: Envelopes) -> Iterator[records.Chunk]:
    above = 0
    with path.open("rb") as file:
        for block in _blocks(file):
            if not block.isascii():
                block.decode()  # raises unless it is UTF-8
            if not envelopes.records_at and (columns := uniform.columns(block)):
                size = len(next(iter(columns.values())))
                yield records.Chunk([], range(above + 1, above + size + 1), columns)
            else:
                texts = io.StringIO(block.decode(), newline=None).readlines()
                size = len(texts)
                yield from _parsed(texts, above, name, envelopes)
            above += size


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    """Of CHUNK whole lines each, or of fewer if those are long. There is one at least."""
    rest = file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    while True:
        pieces = [rest]
        lines = rest.count(b"\n")
        size = len(rest)
        while lines < records.CHUNK and size <= 2 * MAX_LINE and (piece := file.read(_PIECE)):
            pieces.append(piece)
            lines += piece.count(b"\n")
            size += len(piece)
        if lines >= records.CHUNK:
            rest = pieces[-1].split(b"\n", pieces[-1].count(b"\n") - (lines - records.CHUNK))[-1]
            yield b"".join([*pieces[:-1], pieces[-1].removesuffix(rest)])
        elif size > 2 * MAX_LINE:
            block = b"".join(pieces)
            end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
            rest = block[end:]
            yield block[:end] if end else b"x" * size  # it will be refused for its length, and may end mid-character
        else:
            yield b"".join(pieces)
            return


def _parsed(texts: list[str], above: int, name: str, envelopes: Envelopes) -> Iterator[records.Chunk]:
    if max(map(len, texts), default=0) > MAX_LINE:
        number = above + 1 + texts.index(max(texts, key=len))
        raise Unreadable(f"{name} line {number} is over the limit of {MAX_LINE >> 20} MiB. Put one record on a line.")
    numbers = [number for number, text in enumerate(texts, above + 1) if not text.isspace()]
    texts = [text for text in texts if not text.isspace()]
    if not envelopes.records_at:
        found = zip(decoding.records(texts), texts, strict=True)
        items = [records.Malformed(text.rstrip("\n")) if item is None else item for item, text in found]
        yield records.Chunk(items, numbers)
        return
    page_items: list[Any] = []  # pages of an API, one envelope a line
    page_numbers: list[int] = []
    for number, text in zip(numbers, texts, strict=True):
        if len(page_items) >= records.CHUNK:
            yield records.Chunk(page_items, page_numbers)
            page_items = []
            page_numbers = []
        [envelope] = decoding.records([text])
        page_items += map(_row, envelopes.page(envelope, f"{name} line {number}"))
        page_numbers += [number] * (len(page_items) - len(page_numbers))
    yield records.Chunk(page_items, page_numbers)


def _document(path: Path, name: str) -> Any:
    if path.stat().st_size > MAX_DOCUMENT:
        raise Unreadable(f"{name} is one JSON document of over 1 GiB. Save it as JSON Lines, which has no limit.")
    try:
        return decoding.value(path.read_text(encoding="utf-8-sig"))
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
