"""Run row rules. One scan copies the rows that fail any, with a flag for each; all else derives from that copy."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from python_gate import sql
from python_gate.batch import ROW
from python_gate.engine.probe import EXAMPLES, SAMPLE, Probe, shown
from python_gate.engine.scene import without
from python_gate.engine.session import Session, SqlError

_SAMPLE_COLUMNS = 8
Record = tuple[str | None, dict[str, str | None]]  # a row's place, and its values by lower-case column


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
    arrow: Any = None  # the same rows as a pyarrow table, if they are one
    arrow_name: str = ""  # under which `relation` reads that table


class Marks:
    def __init__(self, db: Session, subject: Subject, probes: Sequence[Probe]) -> None:
        self.db, self.subject, self.probes = db, subject, probes
        self._flags = {probe: f"_dq_f{number}" for number, probe in enumerate(probes)}
        self._bad = subject.relation
        self._kept: dict[str, tuple[str, int]] = {}

    def flag(self, probe: Probe) -> str:
        return self._flags[probe]

    def prepare(self, probe: Probe, itself: tuple[str, str] | None = None) -> None:
        """Get a rule ready for `scan`. `itself` is the table's name, and what stands in for it."""
        rule, itself = probe.rule, itself or ("", "")
        if rule.key:
            self.mark_repeats(probe)
        if rule.parents:
            self.mark_orphans(probe, rule.parents.replace(*itself))
        if rule.fails and not probe.raised:
            self.mark_failing(probe, rule.fails.replace(*itself))

    def mark_repeats(self, probe: Probe) -> None:
        key, subject = probe.rule.key, self.subject
        if suspects := self.db.suspects(f"{subject.relation} {subject.alias}", subject.size, key):
            rows = f"{probe.scope(subject.relation, subject.alias)} where {sql.all_of([suspects, probe.rule.among])}"
            copies = f"count(*) over (partition by {', '.join(key)})"
            self.add(probe, f"select {ROW} from (select {ROW}, {copies} as _dq_n from {rows}) where _dq_n > 1")

    def mark_orphans(self, probe: Probe, parents: str) -> None:
        self.add(probe, self.orphans(probe, parents, self.subject.relation))

    def mark_clashes(self, probe: Probe, stored: str) -> None:
        self.add(probe, self.clashes(probe, stored, self.subject.relation))

    def mark_failing(self, probe: Probe, fails: str) -> None:
        if probe.needs_own_query:
            self.add(probe, self.alone(probe, fails))
        else:
            probe.inline.append(probe.guarded(fails))

    def alone(self, probe: Probe, fails: str, rows: str | None = None) -> str:
        """A query of the rows where a predicate holds."""
        scope = probe.scope(rows or self.subject.relation, self.subject.alias)
        return f"select {ROW} from (select {ROW}, ({fails}) as _dq_fails from {scope}) where _dq_fails"

    def orphans(self, probe: Probe, parents: str, rows: str) -> str:
        """A query of the rows that have no parent."""
        scope = probe.scope(rows, self.subject.alias)
        children = f"select {ROW}, {probe.rule.child} as _dq_child from {scope} where {probe.rule.among}\n"
        return f"select {ROW} from ({children}) anti join ({parents}) on _dq_child = dq_parent"

    def clashes(self, probe: Probe, stored: str, rows: str) -> str:
        """A query of the rows whose key a stored row has."""
        scope = probe.scope(rows, self.subject.alias)
        mine = f"select {ROW}, {probe.key_columns} from {scope} where {sql.all_of([probe.rule.among])}"
        equal = " and ".join(f"b._dq_k{i} is not distinct from s._dq_k{i}" for i in range(len(probe.rule.key)))
        return f"select {ROW} from ({mine}) b semi join ({probe.keys_of(stored, self.subject.alias)}) s on {equal}"

    def add(self, probe: Probe, query: str) -> bool:
        """Blame the rows that a query names. Says whether there were any."""
        if probe.raised:
            return False
        try:
            self._kept[query] = hits, count = self._kept.get(query) or self.db.keep(query)
        except SqlError as error:
            probe.fail(self.db, error, query)
            probe.unplannable = probe.unplannable or self._raises_on_nulls(probe, query)
            return False
        probe.hits += [hits] * bool(count)
        return bool(count)

    def _raises_on_nulls(self, probe: Probe, query: str) -> bool:
        """Some faults of a test, such as a bad pattern, show only when it runs, and then on any row."""
        if probe.rule.key or probe.rule.parents or probe.needs_own_query:  # these read other rows too
            return False
        rows = self.subject.relation
        try:
            nulls, _ = self.db.keep(f"select r.* from (select 1) left join (select * from {rows} limit 0) r on true")
            self.db.rows(query.replace(rows, nulls))
        except SqlError as error:
            probe.raised = str(error)
            return True
        return False

    def scan(self) -> None:
        """Mark the rows, then count and judge each rule. If the scan raises, each runs alone, to find which did."""
        try:
            marked = self._mark()
        except SqlError:
            for probe in self.probes:
                inline, probe.inline = probe.inline, []
                for predicate in inline:
                    self.add(probe, self.alone(probe, predicate))
            marked = self._mark()
        columns = []
        for probe in marked:
            rows = f"count(case when {self.flag(probe)} then 1 end)"
            distinct = f"count(distinct case when {self.flag(probe)} then {self.db.together(probe.rule.per)} end)"
            columns += [rows, distinct if probe.rule.per else rows, self.db.first_rows(self.flag(probe), SAMPLE)]
        if marked:
            counts = iter(self.db.rows(f"select {', '.join(columns)} from {self._bad} {self.subject.alias}")[0])
            for probe in marked:
                probe.failing_rows, probe.failures, probe.first_rows = next(counts), next(counts), next(counts) or []
        self._judge_all()

    def _mark(self) -> list[Probe]:
        """Copy the failing rows. Gives the rules that may have any."""
        tests = {}
        for probe in self.probes:
            listed = " union all ".join(f"select {ROW} from {hits}" for hits in probe.hits)
            if probe.inline or listed:
                tests[probe] = sql.any_of([*probe.inline, *([f"{ROW} in ({listed})"] if listed else [])])
        if not tests:
            return []
        columns = ", ".join(f"{test} as {self.flag(probe)}" for probe, test in tests.items())
        marked = f"select *, {columns} from {self.subject.relation} {self.subject.alias}"
        self._bad, count = self.db.keep(f"select * from ({marked}) where {' or '.join(map(self.flag, tests))}")
        return list(tests) if count else []

    def _judge_all(self) -> None:
        subject = self.subject
        for probe in (probe for probe in self.probes if not probe.raised):
            rule, tolerated = probe.rule, False
            if rule.beyond and probe.failing_rows:
                scope = probe.scope(subject.relation, subject.alias)
                counts = f"select {probe.failing_rows} as dq_failing, count(*) as dq_rows from {scope}"
                [(tolerated, total)] = self.db.rows(f"select not ({rule.beyond}), dq_rows from ({counts})")
            failures = 0 if tolerated else probe.failures
            probe.settle(failures, failures > 0, failures > 0)
            if not probe.is_plain:
                query = f"select {rule.select} from {self.failing(probe)}{' and false' * tolerated}"
                try:
                    probe.judge(self.db, query + (f" group by {', '.join(rule.per)}" if rule.per else ""))
                except SqlError as error:
                    probe.status, probe.raised, probe.unplannable = "error", str(error), True
            if rule.beyond and probe.failing_rows:
                probe.found = f"found {probe.failing_rows:,} of {total:,} rows bad"

    def failing(self, probe: Probe) -> str:
        """The rows that a rule blames, for a `from`, ending in a `where`."""
        return f"{self._bad} {self.subject.alias} where {self.flag(probe) if probe.failing_rows else 'false'}"

    def flagged(self, probes: Sequence[Probe]) -> str:
        """A relation of the rows that any of these failed rules blames, with a flag for each."""
        return f"(select * from {self._bad} where {' or '.join(map(self.flag, probes))})"

    def numbers(self, probes: Sequence[Probe]) -> str | None:
        failed = [probe for probe in probes if probe.failing_rows]
        return f"(select {ROW} from {self.flagged(failed)})" if failed else None

    def rest(self, probes: Sequence[Probe]) -> str:
        """A relation of the rows that none of these rules blames."""
        return without(self.subject.relation, self.numbers(probes))

    def count(self, probes: Sequence[Probe]) -> int:
        return int(self.db.rows(f"select count(*) from {self.flagged(probes)}")[0][0]) if probes else 0

    def records(self, numbers: Sequence[int], columns: Sequence[str]) -> list[Record]:
        """Failing rows by their rising numbers, with values as they arrived."""
        values = "".join(f", {sql.name(self.subject.raw[column][1])} as _dq_v{i}" for i, column in enumerate(columns))
        chosen = f"{self._bad} where {ROW} in ({', '.join(map(str, numbers))})"
        rows = self.db.records(f"select {ROW}, {self.subject.place} as _dq_place{values} from {chosen}")
        by_number = {
            number: (place, dict(zip(columns, rest, strict=True))) for number, place, *rest in map(dict.values, rows)
        }
        return [by_number[str(number)] for number in numbers]

    def illustrate(self) -> None:
        """Give each failing rule its examples and its sample."""
        subject, failing = self.subject, [probe for probe in self.probes if probe.first_rows and not probe.raised]
        if not failing:
            return
        visible = [
            column for column in dict.fromkeys([*subject.leading, *subject.raw]) if column not in subject.sensitive
        ]
        context, own = (
            visible[:_SAMPLE_COLUMNS],
            {probe: [c for c in probe.mentions if c not in subject.sensitive] for probe in failing},
        )
        numbers = sorted({number for probe in failing for number in probe.first_rows})
        wanted = list(dict.fromkeys([*context, *(column for columns in own.values() for column in columns)]))
        records = dict(zip(numbers, self.records(numbers, wanted), strict=True))

        def values(number: int, columns: Sequence[str]) -> dict[str, str | None]:
            return {subject.raw[column][0]: records[number][1][column] for column in columns}

        for probe in failing:
            examples = ([records[n][0], shown(values(n, own[probe]))] for n in probe.first_rows[:EXAMPLES])
            probe.examples = tuple(filter(None, (": ".join(filter(None, parts)) for parts in examples)))
            probe.sample = tuple(values(number, [*context, *own[probe]]) for number in probe.first_rows)
