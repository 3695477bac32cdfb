"""Phrases that the outputs share. None holds a value of the data."""

from __future__ import annotations

import datetime as dt
import re
import shlex
from collections.abc import Iterable

from python_gate.contract import Project, Test
from python_gate.result import Check, plural
from python_gate.rules import QueryRule


def label(test: str, columns: Iterable[str], name: str) -> str:
    """A check as people know it: `not_null(email)`, or a singular test's name."""
    listed = ", ".join(columns)
    if test == "singular":
        return name
    return f"{test}({listed})" if listed else test


def finding(check: Check) -> str:
    count = plural(check.failing_rows, "row") if check.failing_rows else plural(check.failures, "failure")
    stated = not (check.failing_rows or check.failures) or count.split()[0] in check.found.split()
    # A measure that fails has one "failure", which says nothing beside its finding.
    measured = check.found and not check.failing_rows and check.failures == 1
    text = "; ".join(filter(None, [check.summary, "" if stated or measured else count])) or check.status
    return clip(f"{label(check.test, check.columns, check.name)}: {text}")


def after_hold_back(is_view: bool) -> str:
    """What readers get from a model that was held back."""
    if is_view:
        return "The view, if any, keeps its old definition but shows its parents' rows, so readers may see bad ones."
    return "Readers keep the last good table, if any."


def rebuild(table: str) -> str:
    return f"fix the data or the model, then run `dbt build --select {shlex.quote(table + '+')}`"


def span(length: dt.timedelta) -> str:
    minutes = max(0, int(length.total_seconds() // 60))
    if minutes < 120:
        return plural(minutes, "minute")
    return plural(minutes // 60, "hour") if minutes < 72 * 60 else plural(minutes // 1440, "day")


def listing(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return list(lines)
    return [*lines[:most], f"and {len(lines) - most:,} more"]


def clip(text: str, limit: int = 400) -> str:
    """One printable line."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * limit]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def threshold(test: Test, project: Project) -> str:
    """What a test asks for. It names no database, which differs from one target to the next."""
    if test.as_written:
        return test.expected
    if test.rule and not (isinstance(test.rule, QueryRule) and not test.via):
        asked = test.rule.expects
    else:
        given = [f"{name}: {value}" for name, value in test.arguments.items() if name not in ("model", "column_name")]
        asked = ", ".join(given) or "its query to return no rows"
    for table in project.tables.values() if test.references else ():
        if table.relation in test.references:
            for spelling in (table.relation, table.relation.replace('"', "")):
                asked = re.sub(re.escape(spelling) + r"(?!\w)", table.name.replace("\\", r"\\"), asked)
    if test.where:
        asked += f", where {test.where}"
    if test.test == "source_freshness":  # its words have its limits
        return asked
    limits = {"warns": test.warn_if}
    if test.severity == "error":
        limits["fails"] = test.error_if
    counts = [f"{verb} if failures {limit}" for verb, limit in limits.items() if limit.replace(" ", "") != "!=0"]
    return "; ".join([asked, *counts])
