"""The columns that arrived, matched with the contract's and the table's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

import duckdb

from python_gate import sql
from python_gate.batch import BATCH_ID, LOADED_AT, Fault
from python_gate.contract import Column, Contract
from python_gate.errors import ContractError
from python_gate.inputs import kinds, naming, spellings
from python_gate.inputs.kinds import Type
from python_gate.inputs.source import Arrived, Source, fold, loose, slot
from python_gate.result import plural

_NAMED_FORMATS = "iso, unix_seconds or unix_milliseconds"
ONCE = "each column once"  # what the check of names expects
_OURS = (BATCH_ID, LOADED_AT)
_checked: dict[Column, Type | None] = {}


@dataclass(frozen=True)
class Match:
    index: int
    name: str
    arrived: Arrived
    column: Column | None
    declared: Type | None
    stored: Type | None

    @property
    def extra(self) -> bool:
        return self.column is None and self.stored is None


def declared_type(column: Column, con: duckdb.DuckDBPyConnection) -> Type | None:
    """The column's `data_type`, once it and the settings beside it have proved usable."""
    if column in _checked:
        return _checked[column]
    where = ": ".join(filter(None, [column.location, f"column {column.name} has"]))
    found = None
    patterns = [each for each in column.format if each != spellings.ISO and each not in spellings.SINCE_1970]
    try:
        problem = f"the data_type {column.data_type!r}, which DuckDB doesn't know. Use one such as varchar or bigint"
        if column.data_type:
            found = kinds.named(str(con.sqltype(column.data_type)))
            if found.kind == "text" and (length := re.search(r"\(\s*(\d+)\s*\)", column.data_type)):
                found = found._replace(length=int(length[1]))
        problem = f"the timezone {column.timezone!r}, which is unknown. Use a name such as Europe/Oslo"
        if column.timezone and "/" not in column.timezone and column.timezone.upper() not in ("UTC", "GMT"):
            raise ContractError(
                f"{where} the timezone {column.timezone!r}, which may mean several. Name one as in Europe/Oslo."
            )
        if column.timezone:
            con.execute(f"select epoch(timezone({sql.literal(column.timezone)}, timestamp '2000-01-01'))").fetchall()
        for each in patterns:
            problem = f"the format {each!r}, which strptime can't use. Write it like %d/%m/%Y, or give {_NAMED_FORMATS}"
            con.execute(f"select try_strptime('', {sql.literal(each)}) is null").fetchall()
    except duckdb.Error:
        raise ContractError(f"{where} {problem}.") from None
    if any("%" not in each for each in patterns):
        raise ContractError(f"{where} {problem}.")
    if column.decimal_mark not in (None, ".", ","):
        raise ContractError(f'{where} the decimal_mark {column.decimal_mark!r}. Use "." or ",".')
    _checked[column] = found
    return found


def declared_columns(contract: Contract) -> dict[str, Column]:
    """By folded name; `key`, `newer_by` and `replace_by` declare their columns too."""
    columns = {fold(column.name): column for column in contract.columns}
    for name in contract.settings.identifying:
        column = columns.get(fold(name), Column(name))
        columns[fold(name)] = replace(column, optional=False) if column.optional else column
    return columns


def wanted(contract: Contract, stored: Mapping[str, str]) -> set[str]:
    """The `loose` names by which a reader knows a header, or a record."""
    columns = declared_columns(contract).values()
    headings = [column.from_ for column in columns if column.from_]
    names = [*(column.name for column in columns), *stored, *headings, *(path.split(".")[0] for path in headings)]
    return set(map(loose, names)) - {""}


def prepared(
    source: Source, contract: Contract, stored: Mapping[str, str], con: duckdb.DuckDBPyConnection, replay: bool = False
) -> Source:
    """One file, frame or stream, with its columns under the contract's names."""
    declared = declared_columns(contract)
    source = naming.named(source, list(declared.values()), list(stored), con, replay)
    if source.arrow is None or source.name:  # a file's times have no zone but UTC
        return source
    types = {fold(name): kind for name, kind in stored.items()}
    types |= {key: found.sql for key, column in declared.items() if (found := declared_type(column, con))}
    dates = [at for at, each in enumerate(source.columns) if each.type.aware and types.get(fold(each.name)) == "DATE"]
    return _with_local_times(source, dates) if dates else source


def _with_local_times(source: Source, positions: list[int]) -> Source:
    """A date is the day that the frame shows. Only as text does a time keep its zone in DuckDB."""
    import pyarrow as pa

    table = source.arrow
    columns = list(source.columns)
    for at in positions:
        name = slot(at)
        table = table.set_column(table.column_names.index(name), name, table[name].cast(pa.large_string()))
        columns[at] = columns[at]._replace(type=kinds.TEXT)
    return source._replace(arrow=table, columns=columns)


def match(
    source: Source, contract: Contract, stored: Mapping[str, str], con: duckdb.DuckDBPyConnection
) -> tuple[list[Match], list[Fault]]:
    declared = declared_columns(contract)
    in_table = {fold(name): name for name in stored}
    matches: dict[str, Match] = {}
    faults = []
    for index, arrived in enumerate(source.columns):
        if not arrived.name.strip():
            arrived = arrived._replace(name=f"column_{index + 1}")
        key = fold(arrived.name)
        if key in matches and matches[key].extra and contract.settings.extra_columns == "ignore":
            arrived = arrived._replace(name=f"{arrived.name.strip()} (column {index + 1})")
            key = fold(arrived.name)
        if key in matches:
            both = " and ".join(repr(each.heading or each.name) for each in (matches[key].arrived, arrived))
            found = f"{both} are one name, as case and outer spaces don't count. Rename or drop one"
            if key in declared and declared[key].from_:
                found += ", or declare another column `from` the heading that is left over"
            found += ", or set `extra_columns: ignore`." if matches[key].extra else "."
            faults.append(Fault("schema", ONCE, found, (matches[key].name,)))
        elif key in _OURS or key.startswith("_dq_") or "\0" in key:
            found = f"the batch has a column {arrived.name!r}, a name that the gate can't give it. Rename or drop it."
            if contract.sensitive:
                found = f"column {index + 1} has a name that the gate can't give it. Rename or drop it."
            faults.append(Fault("schema", f"no column named {BATCH_ID}, {LOADED_AT} or _dq_...", found))
        else:
            column = declared.get(key)
            kept = in_table.get(key)
            name = column.name if column else kept or arrived.name.strip()
            types = declared_type(column, con) if column else None, kinds.named(stored[kept]) if kept else None
            matches[key] = Match(index, name, arrived, column, *types)
    faults += _look_alikes(declared, matches)
    needed = {key: column.name for key, column in declared.items() if not column.optional and key not in _OURS}
    for part in source.parts or [source]:
        has = {fold(column.name) for column in part.columns}
        missing = [name for key, name in needed.items() if key not in has]
        if missing and (part.columns or part.rows):
            others = [key for key in has if key not in declared]
            faults.append(_missing(contract, missing, part, others, is_header=bool(has & set(declared))))
        # A merge keeps a stored value only if the whole batch lacks its column.
        erased = [each.name for key, each in matches.items() if each.stored and key not in has and key not in needed]
        if erased and source.parts and part.columns and contract.settings.load == "merge":
            found = f"{part.name} lacks {_listed(erased)}, so a merge would erase stored values. Load it by itself."
            faults.append(Fault("schema", "the same columns in each file", found, tuple(erased)))
    return list(matches.values()), faults


def _look_alikes(declared: Mapping[str, Column], matches: Mapping[str, Match]) -> list[Fault]:
    """An optional column that several headings fit would stay empty unseen."""
    faults = []
    absent = [column.name for key, column in declared.items() if column.optional and key not in matches]
    for name in absent:
        alike = [each.name for each in matches.values() if each.extra and loose(each.name) == loose(name)]
        if alike:
            found = f"{' and '.join(map(repr, alike))} could each be {name}, or another column. Name one with `from`."
            faults.append(Fault("schema", "one heading for each column", found, (name,)))
    return faults


def _missing(contract: Contract, missing: list[str], part: Source, others: list[str], is_header: bool) -> Fault:
    found = f"{part.name or 'the batch'} lacks {_listed(missing)}"
    has_look_alike = not set(map(loose, missing)).isdisjoint(map(loose, others))
    # With no name in common, the first line of a file may be data, which a message must not hold.
    if is_header or has_look_alike or part.infers != "anything":
        if others and contract.sensitive:
            found += f" and has {plural(len(others), 'undeclared column')}"
        elif others:
            near = [close for name in missing[:10] for close in get_close_matches(fold(name), others, 1)]
            found += f" and has {_listed(list(dict.fromkeys(near + sorted(others))))}"
        advice = "Give the column its heading with `from`, or declare it `optional`."
        if has_look_alike:
            advice = "If that heading has landed as a column before, rename that column in the table; else set `from`."
        elif contract.sensitive and part.infers == "anything":  # the reader can't see that the headings are values
            advice += " If the file has no header, set `header_rows: 0`."
    else:
        advice = "No line near its top names any declared column: check that it is the right file."
        advice += " If it has no header, set `header_rows: 0`; if its cells aren't split, set `separator`."
    return Fault("schema", "every declared column", f"{found}. {advice}", tuple(missing), is_lack=True)


def extra_columns(names: list[str], contract: Contract, table_exists: bool) -> list[Fault]:
    expected = "only columns that the contract or the table has"
    mode = contract.settings.extra_columns
    if names and mode == "fail":
        found = f"found {_listed(names)}. Declare what is new, or set `extra_columns` to add or ignore."
        return [Fault("schema", expected, found, tuple(names))]
    if names and mode == "add" and table_exists:
        found = f"the table gains {_listed(names)}. Declare what is new, or set `extra_columns: ignore`."
        return [Fault("schema", expected, found, tuple(names), blocks=False)]
    return []


def _listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")
