"""What kind of data this is, and the reader that it gets."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import duckdb

from python_gate.batch import Batch
from python_gate.contract import Contract
from python_gate.database import Extract
from python_gate.errors import ContractError
from python_gate.inputs import external, matching, presence
from python_gate.inputs.attempts import Attempt
from python_gate.inputs.delimited import Irregular
from python_gate.inputs.files import Files
from python_gate.inputs.memory import NotInMemory
from python_gate.inputs.source import Source, Unreadable
from python_gate.inputs.typer import Typer
from python_gate.job import Replay


class Staged:
    """Data that can be typed, more than once. Close it when its batches are no longer needed."""

    def __init__(self, data: Source | Files | Unreadable, contract: Contract, con: duckdb.DuckDBPyConnection):
        self._data = data
        self._contract = contract
        self._con = con

    def typed(self, stored: Mapping[str, str], remembered: Mapping[str, str]) -> Batch:
        """`stored` has the types of the table's columns, and `remembered` the spellings of earlier batches."""

        def batch(source: Source) -> Batch:
            return Typer(source, self._contract, self._con, replay=False).batch(stored, remembered)

        def prepared(source: Source) -> Source:
            return matching.prepared(source, self._contract, stored, self._con)

        data = self._data
        if not isinstance(data, Files):
            return batch(prepared(data)) if isinstance(data, Source) else Batch(None, faults=(data.fault,))
        wanted = matching.wanted(self._contract, stored)

        def of_files(attempt: Attempt) -> Batch:
            read = batch(data.read(wanted, prepared, attempt))
            return read._replace(changed=data.changed, files=data.identities)

        try:
            with suppress(Irregular, duckdb.InvalidInputException):
                with suppress(NotInMemory):
                    return of_files(data.attempt(in_arrow=True))
                return of_files(data.attempt())
            return of_files(data.attempt(careful=True))
        except Unreadable as error:
            return Batch(None, faults=(error.fault,))
        except duckdb.Error as error:  # its text may quote the data
            if type(error) not in (duckdb.Error, duckdb.InvalidInputException):
                raise
            return Batch(None, faults=(Unreadable(f"{data} is damaged part of the way in. Fetch it again.").fault,))

    def close(self) -> None:
        if isinstance(self._data, Files):
            self._data.close()


def stage(data: object, contract: Contract, con: duckdb.DuckDBPyConnection) -> Extract:
    """Takes hold of the data. `con` must be in UTC, outside a transaction, and preserve the order of insertion."""
    for column in contract.columns:
        matching.declared_type(column, con)
    if isinstance(data, Replay):
        from python_gate.inputs.replays import Replayed

        return Replayed(data, contract, con)
    try:
        return Staged(_read(data, contract, con), contract, con)
    except Unreadable as error:
        return Staged(error, contract, con)


def _read(data: Any, contract: Contract, con: duckdb.DuckDBPyConnection) -> Source | Files:
    if contract.reader and (given := external.paths_in(data)):
        data = external.read(given, contract.reader, con)
    if isinstance(data, str | os.PathLike):
        return Files([data], contract, con)
    is_frame = _is_pandas_frame(data)
    is_column = type(data).__name__ in ("Series", "ChunkedArray")
    if is_frame or (hasattr(data, "__arrow_c_stream__") and not is_column):
        from python_gate.inputs import frames

        return frames.from_pandas(data, con) if is_frame else frames.from_stream(data, con)
    if is_column or not isinstance(data, Iterable) or isinstance(data, Mapping | bytes | bytearray | io.IOBase):
        raise ContractError(
            f"The gate can't read data of type {type(data).__name__}. Give a pandas frame, an object with an Arrow "
            "stream, an iterable of dicts, a path or a list of paths."
        )
    items = iter(data)
    first = [item for _, item in zip(range(1), items, strict=False)]
    if first and isinstance(first[0], str | os.PathLike):
        paths = [*first, *items]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise ContractError("The data mixes paths with other things. Give only paths, or only dicts.")
        return Files(paths, contract, con)
    from python_gate.inputs import records

    rows: Iterable[Any] = chain(first, items)
    if not isinstance(data, list | tuple):  # a generator may fill one dict again for each row
        rows = (dict(row) if isinstance(row, dict) else row for row in rows)
    return records.from_records(rows, con, decimals=True, notes_keys=presence.matters(contract))


def _is_pandas_frame(data: object) -> bool:
    """By its classes' names: pandas may not be imported, or another thread may be half way through importing it."""
    return any(cls.__name__ == "DataFrame" and cls.__module__.split(".")[0] == "pandas" for cls in type(data).__mro__)
