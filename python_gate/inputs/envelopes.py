"""Where the records are in parsed JSON, and the shapes that hold a table but would land as one record."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from duckdb import DuckDBPyConnection

from python_gate.batch import Hint
from python_gate.contract import Contract
from python_gate.inputs import matching
from python_gate.inputs.source import Unreadable, loose

_PAGE_KEYS = {"data", "results", "records", "rows"}  # where APIs keep a page's records
_OWN_ID = re.compile(r"(?!request|response|trace|correlation)\w*id")  # a record has one, and an envelope doesn't
_ENVELOPE_KEYS = 12  # an object with more is a record


class Envelopes:
    """Judges JSON by what the contract expects. Each `where` is a place for messages, such as `a.jsonl line 3`."""

    def __init__(self, contract: Contract, wanted: set[str], con: DuckDBPyConnection):
        self.records_at = contract.settings.records_at
        self._wanted = wanted
        self._nested: set[str] = set()  # keys that the contract says hold nested values
        self._flat: set[str] = set()  # and those that it says don't
        for column in contract.columns:
            key, *path = (column.from_ or column.name).split(".")
            declared = matching.declared_type(column, con)
            if path or (declared and declared.kind in ("json", "nested")):
                self._nested.add(loose(key))
            elif declared:
                self._flat.add(loose(key))

    def page(self, envelope: Any, where: str) -> list[Any]:
        """The list at `records_at`. A page without one stands for rows that are missing, so it blocks."""
        rows = _at(envelope, self.records_at or "")
        if not isinstance(rows, list):
            raise _with_lists(
                envelope,
                f"{where} has no list at {self.records_at!r}. If it is an error or was cut off, fetch it again. "
                "Otherwise correct or remove `records_at`.",
            )
        if not rows and (envelope.get("error") or envelope.get("errors")):
            raise Unreadable(f"{where} holds an error and no records. Fetch it again.")
        return rows

    def refuse_envelope(self, item: Any, where: str) -> None:
        """For the first of several items: is it a page, with all of the contract's names further in?"""
        if not isinstance(item, dict) or self._matches(item):
            return
        is_named_inside = any(self._matches(rows[0]) for _, rows in _lists(item) if rows and isinstance(rows[0], dict))
        is_usual_page = not self._wanted and any(hint.value in _PAGE_KEYS for hint in _hints(item))
        if is_named_inside or is_usual_page:
            raise _wrapped(item, where, "If each is one record, declare its columns.")

    def refuse_table(self, document: dict[str, Any], where: str) -> None:
        """For a file's only object, which is one record unless it may be a whole table."""
        one_record = "If it is one record, put it in a list: [{...}]."
        if self._wraps_rows(document):
            raise _wrapped(document, where, one_record)
        if self._is_columns(document) or self._is_keyed_rows(document) or self._is_split(document):
            raise Unreadable(
                f"{where} looks like a table kept by column or by index, not as records. Save it as a list of "
                f'objects, as pandas\' to_json(orient="records") does. {one_record}'
            )

    def _matches(self, keys: Iterable[str]) -> set[str]:
        return self._wanted.intersection(map(loose, keys))

    def _wraps_rows(self, document: dict[str, Any]) -> bool:
        """Whether a list looks as much like the table as the object around it does."""
        outer = len(self._matches(document))
        for path, rows in _lists(document):
            if self._matches(path[:1]) or not rows or not isinstance(rows[0], dict):
                continue
            inner = len(self._matches(rows[0]))
            is_own_value = len(path) > 1 and inner == outer > 0  # a list deep in a record may have an `id` too
            if inner >= outer and not is_own_value:
                return True
        return False

    def _is_columns(self, document: dict[str, Any]) -> bool:
        named = self._matches(document)
        if named & self._nested and not named & self._flat:
            return False
        declared = [value for key, value in document.items() if loose(key) in named]
        return _line_up(list(document.values())) or (len(declared) > 1 and _line_up(declared))

    def _is_keyed_rows(self, document: dict[str, Any]) -> bool:
        """As in {"0": {"id": 1}, "1": {"id": 2}}."""
        if not document or self._matches(document):
            return False
        return all(isinstance(row, dict) and self._matches(row) for row in document.values())

    def _is_split(self, document: dict[str, Any]) -> bool:
        """As in {"columns": ["id"], "data": [[1], [2]]}."""
        names = document.get("columns")
        rows = document.get("data")
        if "columns" in self._nested or not isinstance(names, list) or not isinstance(rows, list):
            return False
        return all(isinstance(row, list) for row in rows)


def _line_up(values: list[Any]) -> bool:
    """Whether these could be a table's columns: lists of one length, or objects with the same keys or row numbers."""
    if all(isinstance(value, list) for value in values):
        return len(set(map(len, values))) == 1
    if not all(isinstance(value, dict) for value in values):
        return False
    same_keys = all(value.keys() == values[0].keys() for value in values)
    return same_keys or all(key.isdigit() for value in values for key in value)


def _at(document: Any, records_at: str) -> Any:
    if isinstance(document, dict) and records_at in document:
        return document[records_at]
    for key in records_at.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _lists(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Each list that `records_at` could name, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lists(item, (*path, key))
    elif isinstance(value, list) and path:
        yield path, value


def _hints(envelope: dict[str, Any]) -> list[Hint]:
    """The lists that may be its records; none if it looks like a record itself."""
    if len(envelope) > _ENVELOPE_KEYS or any(_OWN_ID.fullmatch(loose(key)) for key in envelope):
        return []
    paths = [".".join(path) for path, rows in _lists(envelope) if rows and isinstance(rows[0], dict)]
    return [Hint("records_at", path) for path in [path for path in paths if path in _PAGE_KEYS] or paths]


def _wrapped(envelope: Any, where: str, otherwise: str) -> Unreadable:
    message = f"{where} wraps its rows in an object. Set `records_at` in the table's meta.dq. {otherwise}"
    return _with_lists(envelope, message, *_hints(envelope))


def _with_lists(envelope: Any, message: str, *hints: Hint) -> Unreadable:
    paths = [".".join(path) for path, _ in _lists(envelope)]
    listed = f" Its lists are at: {', '.join(paths[:10])}." if paths else ""
    return Unreadable(message + listed, *hints, without_names=message)
