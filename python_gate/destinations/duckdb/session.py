"""The settings of dbt's connection. Tests run with them; the gate's own SQL runs with DuckDB's defaults, in UTC."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import NamedTuple

import duckdb

from python_gate import sql
from python_gate.batch import Batch
from python_gate.contract import Database, Target
from python_gate.errors import ContractError
from python_gate.inputs.workbench import Connection, machine_zone

_INSTANT = "TIMESTAMP WITH TIME ZONE"


class Session(NamedTuple):
    catalog: str  # the default one, as SQL
    settings: Mapping[str, str]  # by the profile's name; none if they are the gate's own
    unloaded: tuple[str, ...]  # in words: what dbt has loaded, and the gate hasn't
    guard: Callable[[], AbstractContextManager[None]] = nullcontext  # round each statement

    @classmethod
    def of(cls, target: Target, default: Database) -> Session:
        """Unless the profile sets a time zone, dbt has the machine's."""
        settings = dict(target.settings)
        has_zone = "timezone" in map(str.lower, settings)
        if target.profile and not has_zone and machine_zone() not in ("UTC", "Etc/UTC"):
            settings["TimeZone"] = machine_zone()
        return cls(sql.name(default.name), settings, tuple(f"the profile's `{key}`" for key in target.unloaded))

    @property
    def collation(self) -> str | None:
        return next((value for name, value in self.settings.items() if name.lower() == "default_collation"), None)

    def changes(self, batch: Batch) -> bool:
        """Whether a batch could be typed or compared differently under these settings."""
        if any(name.lower() not in ("timezone", "file_search_path") for name in self.settings):
            return True
        # Typing names its zone, except where it prints an instant or reads one inside a nested value.
        converted = (field for field in batch.fields if field.raw != field.name and field.type != _INSTANT)
        return bool(self.settings) and any(_INSTANT in field.raw_type + field.type for field in converted)

    @contextmanager
    def applied(self, con: Connection) -> Iterator[None]:
        if not self.settings:
            yield
            return
        try:
            for name, value in self.settings.items():
                _set(con, name, value)
            yield
        finally:
            for name in self.settings:
                with suppress(duckdb.Error):  # it could not be set either
                    con.execute(self._undo(name))

    def _undo(self, name: str) -> str:
        if name.lower() in ("search_path", "schema"):
            return f"use {self.catalog}"
        return "set session TimeZone = 'UTC'" if name.lower() == "timezone" else f"reset session {name}"


def _set(con: Connection, name: str, value: str) -> None:
    try:
        con.execute(f"set session {name} = {sql.literal(value)}")
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        raise ContractError(
            f"The gate can't run tests with the profile's setting `{name}`: {str(error).splitlines()[0]}\n"
            "Correct it, or remove it from the target."
        ) from None
