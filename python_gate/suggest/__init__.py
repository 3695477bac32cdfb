"""Draft a source's contract from good batches, one a file."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from python_gate import draft
from python_gate.errors import ContractError
from python_gate.inputs.workbench import scratch
from python_gate.project import settings
from python_gate.result import plural
from python_gate.suggest import layout
from python_gate.suggest.guesses import guess
from python_gate.suggest.profile import profile


def suggest(files: Sequence[Path], table: str | None = None, **reading: Any) -> str:
    """A whole `sources:` document. `table` is `SOURCE.TABLE`; `reading` holds settings such as `encoding`."""
    source, _, name = (table or _table_name(files[0])).rpartition(".")
    if not re.fullmatch(r"(\w+\.)?\w+", table or name):
        raise ContractError(f"{table!r} is not a table's name. Give one such as shop.orders.")
    given = settings.checked(reading, settings.TABLE, lambda setting: f"--{setting.replace('_', '-')}")
    with scratch() as con:
        seen = profile(con, files, layout.find(con, files, given))
        drafted = draft.Table(source or "raw", name)
        for setting, value in seen.layout.settings.items():
            written = list(value) if isinstance(value, tuple) else value
            drafted.settings[setting] = (written, seen.layout.reasons.get(setting, ""))
        guess(drafted, seen, dt.datetime.now(dt.timezone.utc))
    evidence = f"{plural(seen.rows, 'row')} in {plural(len(files), 'file')}"
    return draft.document(
        [drafted], f"Suggested from {evidence}. Guesses only warn: drop `severity` to make one block."
    )


def _table_name(file: Path) -> str:
    """orders_2026-03-01.csv and orders/2026-03-01.csv both hold `orders`."""
    for text in (file.name.split(".")[0], file.resolve().parent.name):
        if words := re.findall(r"\b[a-z][a-z0-9]*", text.lower().replace("_", " ")):
            return "_".join(words)
    return "batch"
