"""Phrases that the outputs share. None holds a value of the data."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from python_gate.result import Check, plural


def label(test: str, columns: Iterable[str], name: str) -> str:
    """A check as people know it: `not_null(email)`, or a singular test's name."""
    listed = ", ".join(columns)
    return name if test == "singular" else f"{test}({listed})" if listed else test


def finding(check: Check) -> str:
    count = plural(check.failing_rows, "row") if check.failing_rows else plural(check.failures, "failure")
    stated = not (check.failing_rows or check.failures) or count in check.found
    # A measure that fails has one "failure", which says nothing beside its finding.
    measured = check.found and not check.failing_rows and check.failures == 1
    text = "; ".join(filter(None, [check.summary, "" if stated or measured else count])) or check.status
    return clip(f"{label(check.test, check.columns, check.name)}: {text}")


def rebuild(table: str) -> str:
    return f"fix the data or the model, then run `dbt build --select {shlex.quote(table + '+')}`"


def listing(lines: list[str], most: int) -> list[str]:
    return lines[:most] + [f"and {len(lines) - most:,} more"] * (len(lines) > most)


def clip(text: str, limit: int = 400) -> str:
    """One printable line."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * limit]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
