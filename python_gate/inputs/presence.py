"""Which keys each record came with. A merge keeps the stored value of a key that a record lacks."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import Field
from python_gate.contract import Column, Contract
from python_gate.inputs.source import KEYS, Source, fold, loose


def matters(contract: Contract) -> bool:
    return contract.settings.load == "merge" and contract.settings.absent_keys == "keep"


def keys_of(items: Sequence[Mapping[Any, Any]]) -> list[str]:
    """The values of the column KEYS. Records mostly share a few sets of keys."""
    keys = list(map(tuple, items))
    texts = {each: "".join(map(_line, each)) for each in set(keys)}
    return [texts[each] for each in keys]


def with_absences(
    fields: Sequence[Field], source: Source, declared: Mapping[str, Column], relation: str, con: DuckDBPyConnection
) -> list[Field]:
    """The fields, with `absent` where some record lacks the key. A row that is no record has no KEYS."""
    if KEYS not in source.extras or not fields:
        return list(fields)
    headings = _headings(source)
    found = []
    for field in fields:
        keys = headings[fold(field.name)]
        if field.heading == "":  # it is as absent as the value that holds it
            holder = loose(str(declared[fold(field.name)].from_).split(".")[0])
            keys = {key for each in headings.values() for key in each if loose(key) == holder}
        has_key = [f"contains({KEYS}, {sql.literal(_line(key))})" for key in keys]
        found.append(f"coalesce(not {sql.any_of(has_key)}, false)" if has_key else "false")
    lacks = ", ".join(f"bool_or({each})" for each in found)
    query = f"select [{lacks}]::boolean[] from (select distinct {KEYS} from {relation})"
    [is_lacked] = con.execute(query).fetchall()[0]
    marked = zip(fields, found, is_lacked, strict=True)
    return [field._replace(absent=absent if is_ever_absent else None) for field, absent, is_ever_absent in marked]


def _headings(source: Source) -> defaultdict[str, set[str]]:
    """By a column's folded name, the keys under which the files have it."""
    headings = defaultdict(set)
    for part in source.parts or [source]:
        for column in part.columns:
            if column.heading != "":
                headings[fold(column.name)].add(column.heading or column.name)
    return headings


def _line(key: object) -> str:
    """JSON has no line break inside a text, so one key is never found within another."""
    return f"\n{json.dumps(fold(str(key)))}\n"
