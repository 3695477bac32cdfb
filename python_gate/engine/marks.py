"""Run row rules. One scan copies the rows that fail any, with a flag for each; all else derives from that copy."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from python_gate import sql
from python_gate.batch import ROW
from python_gate.engine.probe import EXAMPLES, SAMPLE, Probe, shown
from python_gate.engine.session import Session, SqlError

_SAMPLE_COLUMNS = 8


@dataclass(frozen=True)
class Subject:
    """The rows under test."""

    relation: str  # has the column ROW
    size: int
    alias: str
    raw: Mapping[str, tuple[str, str]]  # by lower-case column: its name, and the column with the value to show
    sensitive: Collection[str]
    place: str = "null"
    leading: Sequence[str] = ()  # columns that identify a row to its owner


def _keys(probe: Probe) -> str:
    return ", ".join(f"{part} as _dq_k{i}" for i, part in enumerate(probe.rule.key))


def repeats(db: Session, probe: Probe, subject: Subject) -> str | None:
    """A query of the rows whose key repeats among the tested rows."""
    key = probe.rule.key
    suspects = db.suspects(f"{subject.relation} {subject.alias}", subject.size, key)
    if suspects is None:
        return None
    rows = f"{probe.scope(subject.relation, subject.alias)} where {sql.all_of([suspects, probe.rule.among])}"
    return f"select {ROW} from (select {ROW}, count(*) over (partition by {', '.join(key)}) as _dq_n from {rows}) where _dq_n > 1"


def clashes(probe: Probe, rows: str, stored: str, alias: str) -> str:
    """A query of the rows whose key is in the stored rows."""
    among = sql.all_of([probe.rule.among])
    mine = f"select {ROW}, {_keys(probe)} from {probe.scope(rows, alias)} where {among}"
    theirs = f"select {_keys(probe)} from {stored} {alias} where {sql.all_of([probe.test.where, probe.rule.among])}"
    equal = " and ".join(f"b._dq_k{i} is not distinct from s._dq_k{i}" for i in range(len(probe.rule.key)))
    return f"select {ROW} from ({mine}) b semi join ({theirs}) s on {equal}"


def orphans(probe: Probe, rows: str, parents: str, alias: str) -> str:
    children = (
        f"select {ROW}, {probe.rule.child} as _dq_child from {probe.scope(rows, alias)} where {probe.rule.among}\n"
    )
    return f"select {ROW} from ({children}) anti join ({parents}) on _dq_child = dq_parent"


class Marks:
    def __init__(self, db: Session, subject: Subject, probes: Sequence[Probe]) -> None:
        self.db, self.subject, self.probes = db, subject, probes
        self.bad: str | None = None
        self._kept: dict[str, tuple[str, int]] = {}

    def flag(self, probe: Probe) -> str:
        return f"_dq_f{next(i for i, other in enumerate(self.probes) if other is probe)}"

    def add(self, probe: Probe, query: str | None) -> bool:
        """Blame the rows that a query names. Says whether there were any."""
        if query is None or probe.raised:
            return False
        try:
            self._kept[query] = hits, count = self._kept.get(query) or self.db.keep(query)
        except SqlError as error:
            probe.fail(self.db, error, query)
            return False
        probe.hits += [hits] * bool(count)
        return bool(count)

    def prepare(self, probe: Probe, itself: tuple[str, str] | None = None) -> None:
        """Run what can't share the scan. `itself` is the table's name, and what stands in for it."""
        rule, subject, itself = probe.rule, self.subject, itself or ("", "")
        if rule.key:
            self.add(probe, repeats(self.db, probe, subject))
        if rule.parents:
            self.add(probe, orphans(probe, subject.relation, rule.parents.replace(*itself), subject.alias))
        if rule.fails and probe.needs_own_query:
            self.add(probe, self.alone(probe, rule.fails.replace(*itself)))
        elif rule.fails and not probe.raised:
            guard = sql.all_of([probe.test.where, probe.spared])
            probe.inline = rule.fails if guard == "(true)" else f"case when {guard} then {rule.fails} else false end"

    def alone(self, probe: Probe, fails: str, rows: str | None = None) -> str:
        scope = probe.scope(rows or self.subject.relation, self.subject.alias)
        return f"select {ROW} from (select {ROW}, ({fails}) as _dq_fails from {scope}) where _dq_fails"

    def scan(self) -> None:
        """Mark the rows, then count and judge each rule. If the scan raises, each rule runs alone, to find which did."""
        try:
            self._mark()
        except SqlError:
            for probe in self.probes:
                if probe.inline and probe.rule.fails:
                    probe.inline = None
                    self.add(probe, self.alone(probe, probe.rule.fails))
            self._mark()
        self._count()

    def _mark(self) -> None:
        flags = {}
        for number, probe in enumerate(self.probes):
            listed = " union all ".join(f"select {ROW} from {hits}" for hits in probe.hits)
            if tests := list(filter(None, [probe.inline, listed and f"{ROW} in ({listed})"])):
                flags[f"_dq_f{number}"] = sql.any_of(tests)
        self.bad, self.flagged = None, flags.keys()
        if flags:
            columns = ", ".join(f"{test} as {flag}" for flag, test in flags.items())
            marked = f"select *, {columns} from {self.subject.relation} {self.subject.alias}"
            bad, count = self.db.keep(f"select * from ({marked}) where {' or '.join(flags)}")
            self.bad = bad if count else None

    def _count(self) -> None:
        marked = {f"_dq_f{i}": probe for i, probe in enumerate(self.probes) if self.bad and f"_dq_f{i}" in self.flagged}
        columns = []
        for flag, probe in marked.items():
            rows = f"count(*) filter (where {flag})"
            distinct = f"count(distinct row({', '.join(probe.rule.per)})) filter (where {flag})"
            columns += [rows, distinct if probe.rule.per else rows, self.db.first_rows(flag, SAMPLE)]
        counts = iter(
            self.db.rows(f"select {', '.join(columns)} from {self.bad} {self.subject.alias}")[0] if marked else ()
        )
        for flag, probe in marked.items():
            probe.failing_rows, probe.failures, probe.first_rows = next(counts), next(counts), next(counts) or []
        for number, probe in enumerate(self.probes):
            if not probe.raised:
                self._judge(probe, f"_dq_f{number}" if probe.failing_rows else "false")

    def _judge(self, probe: Probe, flag: str) -> None:
        rule, subject = probe.rule, self.subject
        if rule.beyond and probe.failing_rows:
            scope = probe.scope(subject.relation, subject.alias)
            counts = f"select {probe.failing_rows} as dq_failing, count(*) as dq_rows from {scope}"
            [(beyond, total)] = self.db.rows(f"select {rule.beyond}, dq_rows from ({counts})")
            flag, probe.failures = (flag, probe.failures) if beyond else ("false", 0)
        if probe.is_plain:
            probe.settle(probe.failures, probe.failures > 0, probe.failures > 0)
        else:
            failures = f"select {rule.select} from {self.bad or subject.relation} {subject.alias} where {flag}"
            failures += f" group by {', '.join(rule.per)}" if rule.per else ""
            try:
                probe.judge(self.db, failures)
            except SqlError as error:
                probe.status, probe.raised, probe.unplannable = "error", str(error), True
        if rule.beyond and probe.failing_rows:
            probe.found = f"found {probe.failing_rows:,} of {total:,} rows bad"

    def numbers(self, probes: Sequence[Probe]) -> str | None:
        """A relation of the rows that any of these rules blames."""
        flags = [self.flag(probe) for probe in probes if probe.failing_rows]
        return f"(select {ROW} from {self.bad} where {' or '.join(flags)})" if flags else None

    def illustrate(self) -> None:
        """Give each failing rule its examples and its sample, with values as they arrived."""
        subject, failing = self.subject, [probe for probe in self.probes if probe.first_rows and not probe.raised]
        if not failing:
            return
        context = [
            column for column in dict.fromkeys([*subject.leading, *subject.raw]) if column not in subject.sensitive
        ]
        wanted = [column for probe in failing for column in probe.mentions if column not in subject.sensitive]
        wanted = list(dict.fromkeys([*context[:_SAMPLE_COLUMNS], *wanted]))
        numbers = ", ".join({str(number) for probe in failing for number in probe.first_rows})
        columns = [
            ROW,
            f"{subject.place} as _dq_place",
            *(f"{sql.name(subject.raw[c][1])} as _dq_v{i}" for i, c in enumerate(wanted)),
        ]
        records = {
            row[ROW]: row
            for row in self.db.records(f"select {', '.join(columns)} from {self.bad} where {ROW} in ({numbers})")
        }
        position = {column: f"_dq_v{i}" for i, column in enumerate(wanted)}

        def values(number: int, columns: Sequence[str]) -> dict[str, str | None]:
            return {subject.raw[c][0]: records[str(number)][position[c]] for c in columns if c in position}

        for probe in failing:
            places = [
                (records[str(number)]["_dq_place"], shown(values(number, probe.mentions)))
                for number in probe.first_rows
            ]
            probe.examples = tuple(filter(None, (": ".join(filter(None, parts)) for parts in places[:EXAMPLES])))
            probe.sample = tuple(values(n, [*context[:_SAMPLE_COLUMNS], *probe.mentions]) for n in probe.first_rows)
