"""The open rows of the quarantine, by reason and by who owns them today."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from python_gate.contract import Contract, Project
from python_gate.outputs.problem import Problem, command, owners_of
from python_gate.outputs.samples import shown_words
from python_gate.outputs.wording import clip
from python_gate.result import plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TYPE_FAILURE = re.compile(r"\btype\((.*?)\)(?=; |$)", re.DOTALL)
_OPEN = """
    select table_name, coalesce(reject_reason, 'no given reason') as reason, rejected.owner, count(*) as n,
        min(least(rejected_at, recorded_at))
    from rejected_rows rejected left join runs using (run_id, table_name)
    where rejected.status = 'open' group by all order by n desc, reason
"""


class Waiting(NamedTuple):
    """Open rows of one table that have the same reason and owner."""

    reason: str
    owner: str | None
    rows: int
    oldest: dt.datetime


def waiting(project: Project, con: DuckDBPyConnection) -> dict[str, list[Waiting]]:
    """By table, the largest group first."""
    groups = defaultdict(list)
    for name, reason, owner, rows, oldest in con.execute(_OPEN).fetchall():
        if table := project.tables.get(name):
            shown = shown_reason(project, table, reason)
            groups[name].append(Waiting(shown, todays_owner(table, reason, owner), rows, oldest))
    return groups


def backlog(project: Project, con: DuckDBPyConnection) -> Iterator[Problem]:
    for name, groups in waiting(project, con).items():
        for owner in dict.fromkeys(group.owner for group in groups):
            own = [group for group in groups if group.owner == owner]
            rows = sum(group.rows for group in own)
            text = f"{plural(rows, 'row')} waiting in quarantine, most often for {clip(rows_by_reason(own)[0][0])}."
            step = f"`{command(project, 'dq', 'quarantine', 'list', name)}`"
            yield Problem("quarantine", name, owner, min(group.oldest for group in own), text, step, rows=rows)


def rows_by_reason(groups: list[Waiting]) -> list[tuple[str, int]]:
    """The most frequent first."""
    counts: Counter[str] = Counter()
    for group in groups:
        counts[group.reason] += group.rows
    return counts.most_common()


def shown_reason(project: Project, table: Contract, reason: str) -> str:
    """A column that failed its type may have got its name from the data."""
    return _TYPE_FAILURE.sub(lambda found: f"type({shown_words(project, table, 'type', found[1])})", reason)


def todays_owner(table: Contract, reason: str, stored: str | None) -> str | None:
    """That of the first check that rejected the row. The stored name may have been changed since."""
    tests = [test for test in table.tests if f"{reason}; ".startswith(f"{test.reject_reason}; ")]
    owners = [test.owner or table.owner for test in tests]
    if stored and stored in (owners or owners_of(table)):
        return stored
    return owners[0] if owners else table.owner
