"""Which keys each record came with. A merge keeps the stored value of a key that a record lacks."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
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
    if KEYS not in source.extras:
        return list(fields)
    found = []
    for field in fields:
        path = declared[fold(field.name)].from_ if field.heading == "" else None
        has_key = [f"contains({KEYS}, {sql.literal(_line(key))})" for key in _keys(source, field.name, path)]
        found.append(f"coalesce(not {sql.any_of(has_key)}, false)" if has_key else "false")
    lacks = ", ".join(f"bool_or({each})" for each in found)
    [is_lacked] = con.execute(f"select [{lacks}]::boolean[] from (select distinct {KEYS} from {relation})").fetchall()[
        0
    ]
    marked = zip(fields, found, is_lacked, strict=True) if fields else ()
    return [field._replace(absent=absent if is_ever_absent else None) for field, absent, is_ever_absent in marked]


def _keys(source: Source, name: str, path: str | None) -> Iterable[str]:
    """The keys under which the files have this column or, for a path, the value that holds it."""
    columns = [column for part in source.parts or [source] for column in part.columns if column.heading != ""]
    if path:
        return {key for each in columns if loose(key := each.heading or each.name) == loose(path.split(".")[0])}
    return {each.heading or each.name for each in columns if fold(each.name) == fold(name)}


def _line(key: object) -> str:
    """JSON has no line break inside a text, so one key is never found within another."""
    return f"\n{json.dumps(fold(str(key)))}\n"
