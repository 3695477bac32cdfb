"""What can go wrong, by who has to act. Each `GateError` carries the exit code of the `dq` command."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from python_gate.result import Result


class GateError(Exception):
    """Any error that the gate words itself. Its text names the cause and the next step."""

    exit_code = 2


class DataQualityError(GateError):
    """The batch was blocked. `result` holds every check, and `results` has each table of the call by name."""

    exit_code = 1

    def __init__(self, result: Result, results: Mapping[str, Result] | None = None) -> None:
        super().__init__(result)
        self.result = result
        self.results = dict(results or {result.table: result})


class ContractError(GateError):
    """The project, the contract or the call is faulty, whatever the data."""


class WarehouseError(GateError):
    """The warehouse is locked, down or out of room. This is the one error that is worth a retry."""

    exit_code = 3


# A row broke a constraint; a name or a type doesn't suit the table; a file is damaged; a transaction met
# another, and may be tried again; or anything else.
SqlErrorKind = Literal["constraint", "mismatch", "damaged input", "conflict", "other"]


class SqlError(Exception):
    """A destination refused a statement. Callers never see it, as its text may quote a value of the data."""

    def __init__(self, text: str, code: str, kind: SqlErrorKind = "other", is_foreign: bool = False) -> None:
        super().__init__(text)
        self.code = code  # the destination's name for the error, which quotes nothing
        self.kind = kind
        self.is_foreign = is_foreign  # it has a function, a table or syntax that this connection doesn't know
