"""Run the rules that judge rows together: freshness, rates, counts, aggregates and changes."""

from __future__ import annotations

import datetime as dt

from python_gate.engine.marks import Subject
from python_gate.engine.probe import EXAMPLES, SAMPLE, Probe, shown
from python_gate.engine.session import Session, SqlError


def measure(db: Session, probe: Probe, subject: Subject, clock: dt.datetime, before: str | None = None) -> None:
    """Judge the subject. Failures that the relation `before` has as well are old faults, and don't count."""
    query = probe.measure(subject.relation, subject.alias, clock)
    try:
        if probe.is_plain and not db.rows(f"select 1 from ({query}) limit 1"):
            return  # the usual case, and much quicker to plan
        failing = probe.judge(db, query)
        if failing and before and db.rows(f"select 1 from {before} limit 1"):
            probe.failing_rows, spared, probe.spared = 0, probe.spared, None
            query = f"select * from ({query}) except all select * from ({probe.measure(before, subject.alias, clock)})"
            failing, probe.spared = probe.judge(db, query), spared
        if failing and not probe.touches(subject.sensitive):
            probe.sample = tuple(db.records(f"select * from ({query}) order by all limit {SAMPLE}"))
            probe.examples = tuple(map(shown, probe.sample[:EXAMPLES]))
    except SqlError as error:
        probe.fail(db, error, query)
