"""In a source with a sensitive column, an undeclared name may be a value, such as the key of a JSON object."""

from __future__ import annotations

import re
from dataclasses import replace

from python_gate.engine.loading import Loading
from python_gate.result import READING, Check, plural

_NOT_NAMED = "An undeclared column is not named, as the source has a sensitive one."


def shown_name(load: Loading, column: str) -> str:
    """The column's name or, if that is hidden, its position."""
    if not load.contract.hidden_names([column]):
        return column
    for label, names in (("column", load.fields), ("stored column", load.stored_types)):
        if column.lower() in names:
            return f"{label} {list(names).index(column.lower()) + 1}"
    return load.contract.shown_name(column)


def without_hidden_names(load: Loading, check: Check) -> Check:
    """The check as it may be shown and stored. Words that may hold such a name are replaced whole."""
    if not load.contract.sensitive:
        return check
    if check.undeclared:
        return _by_position(load, check)
    has_cause = check.status in ("skipped", "error") and check.id != "learned_volume"
    if has_cause and _has_hidden_name(load, " ".join([check.found, *check.examples])):
        return replace(check, found=f"it could not run. {_NOT_NAMED} Declare it to see the cause.", examples=())
    return check


def _by_position(load: Loading, check: Check) -> Check:
    columns = list(dict.fromkeys(shown_name(load, column) for column in check.columns))
    name = ".".join([check.test, *columns])
    undeclared = tuple(column for column in columns if column not in check.columns)
    check = replace(check, name=name, id=name, columns=columns, undeclared=undeclared, found=_advice(load, check))
    if check.failing_rows:  # of a type's test, whose `expected` names the column
        found = f"found {plural(check.failing_rows, 'bad row')}. {check.found}"
        return replace(check, expected=READING["type"], found=found)
    return check


def _advice(load: Loading, check: Check) -> str:
    names = {name.lower() for name in check.undeclared}
    if names.isdisjoint(load.stored_types):
        return f"{_NOT_NAMED} Declare it, or set `extra_columns: ignore`."
    if names.isdisjoint(load.fields):
        return f"{_NOT_NAMED} If a batch may lack it, declare it `optional`."
    return f"{_NOT_NAMED} Declare it, with a `data_type`."


def _has_hidden_name(load: Loading, text: str) -> bool:
    names = load.contract.hidden_names([*load.fields, *load.stored_types])
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text.lower()) for name in names)
