"""Tests that ask for a table's columns while they compile. dbt compiles them once for each set of columns."""

from __future__ import annotations

import hashlib
import os
import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from python_gate.contract import Contract, Project, Test
from python_gate.errors import ContractError

_KEPT = 100  # files

Compiled = Mapping[tuple[str, str], Test]  # by the table's name and the test's id


def compiled(project: Project, columns: Mapping[str, Mapping[str, str]]) -> Compiled:
    """`columns` has the names and types of each relation that a test asks about."""
    digest = hashlib.sha256(repr(sorted(columns.items())).encode()).hexdigest()[:20]
    file = Path(f"{project.cache}-{digest}.tests")
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        return dict(pickle.loads(file.read_bytes()))
    from python_gate.project import commands

    asking = [(table.name, test.id) for table in project.tables.values() for test in table.tests if test.asks_columns]
    function = "python_gate.project.parse:with_columns"
    answer = commands.call(function, [columns, asking], commands.options_of(project), project.folder)
    if isinstance(answer, str):
        raise ContractError(
            f"dbt can't compile the tests of {project.folder}:\n{answer}\nFix that; `dbt test` shows it too."
        )
    with suppress(OSError):  # then the next call compiles them again
        draft = file.with_suffix(f".{os.urandom(8).hex()}")
        draft.write_bytes(pickle.dumps(answer))
        draft.replace(file)
        for old in sorted(file.parent.glob("*.tests"), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()
    return dict(answer)


def completed(contract: Contract, tests: Compiled) -> Contract:
    """One that still asks for columns, of some other table, stays with real dbt."""
    found = (
        replace(tests.get((contract.name, test.id), test), asks_columns=test.asks_columns) for test in contract.tests
    )
    return replace(contract, tests=tuple(found))
