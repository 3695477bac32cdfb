"""Judge a table where it is stored, as `dbt test` would."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from python_gate import sql
from python_gate.batch import ROW
from python_gate.contract import Contract, Test
from python_gate.engine.marks import Marks, Subject
from python_gate.engine.measures import measure
from python_gate.engine.probe import Probe
from python_gate.engine.session import Session, SqlError
from python_gate.result import Check


def run_tests(
    db: Session, contract: Contract, tests: Sequence[Test], columns: Sequence[str], clock: dt.datetime
) -> dict[str, Check]:
    """The outcomes by unique id. A test that is left out has to go to real dbt."""
    raw = {name.lower(): (name, name) for name in columns}
    probes = [Probe.of(test, test.rule, raw) for test in tests if test.rule]
    try:
        relation, size = _numbered(db, contract, raw)
    except SqlError:
        return {}
    subject = Subject(
        relation,
        size,
        sql.name(contract.identifier),
        raw,
        contract.sensitive,
        leading=[c.lower() for c in contract.settings.key if c.lower() in raw],
    )
    marks = Marks(db, subject, [probe for probe in probes if not probe.rule.query])
    for probe in probes:
        if probe.rule.query:
            measure(db, probe, subject, clock)
        else:
            marks.prepare(probe)
    marks.scan()
    marks.illustrate()
    return {probe.test.unique_id: probe.check(contract.sensitive) for probe in probes}


def _numbered(db: Session, contract: Contract, raw: dict[str, tuple[str, str]]) -> tuple[str, int]:
    """A table has row ids. A view is computed once, for all of its tests."""
    if "rowid" not in raw and not db.plan_error(query := f"select *, rowid as {ROW} from {contract.relation}"):
        return f"({query})", db.rows(f"select count(*) from {contract.relation}")[0][0]
    return db.keep(f"select *, row_number() over () as {ROW} from {contract.relation}")
