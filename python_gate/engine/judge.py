"""Judge one batch: the row tests on it as it arrived, then the batch tests on the rows that would land."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from python_gate import sql
from python_gate.batch import BATCH_ID, MALFORMED, ROW, Batch
from python_gate.contract import Contract, Rule, Test
from python_gate.engine import cascade, decision, extra, rejects
from python_gate.engine.marks import Marks, Subject
from python_gate.engine.measures import measure
from python_gate.engine.probe import EXAMPLES, Probe, by_dbt, outcome, shown
from python_gate.engine.scene import Scene
from python_gate.engine.session import Session
from python_gate.errors import ContractError
from python_gate.landing import Call, Landing, Standing
from python_gate.result import Check, Result, Verdict, plural

_OWN = {"format": "rows that can be read", "schema": "the contract's columns", "type": "values that fit their types"}


def judge(
    db: Session,
    contract: Contract,
    batch: Batch,
    standing: Standing,
    call: Call,
    functions: Sequence[extra.Extra] = (),
    verdicts: Mapping[str, Verdict] | None = None,
    marking: type[Marks] = Marks,
) -> Landing:
    """`verdicts` are real dbt's, on the tests that only it can run."""
    checks = [decision.fault(contract, fault) for fault in batch.faults]
    if batch.relation is None:
        skipped = [
            outcome(test, "skipped", found="the batch could not be read")
            for test in (*contract.key_tests, *contract.tests)
        ]
        return Landing(_result(contract, call, "blocked", (batch.rows, 0, 0), checks + skipped, call.batch_id))
    return _Trial(Scene(db, contract, batch, standing, call), verdicts or {}, marking).run(checks, functions)


def _result(
    contract: Contract, call: Call, status: str, counts: tuple[int, int, int], checks: list[Check], batch_id: str | None
) -> Result:
    return Result(
        contract.name, status, *counts, checks, contract.owner, call.command, call.run_id, batch_id, call.clock
    )


class _Trial:
    def __init__(self, scene: Scene, verdicts: Mapping[str, Verdict], marking: type[Marks]) -> None:
        self.marking = marking
        self.scene, self.db, self.contract, self.verdicts = scene, scene.db, scene.contract, verdicts
        self.replay = scene.call.command == "replay"
        self.policy = "quarantine" if self.replay else self.contract.settings.row_failures
        raw = {
            lower: (name, scene.fields[lower].raw if lower in scene.fields else name)
            for lower, (name, _) in scene.columns.items()
        }
        leading = [column.lower() for column in scene.key]
        alias = sql.name(self.contract.identifier or "batch")
        place = scene.batch.place
        arrow = scene.batch.arrow if scene.size == scene.batch.rows and place == Batch.place else None
        self.subject = Subject(
            scene.tested,
            scene.size,
            alias,
            raw,
            self.contract.sensitive,
            place,
            leading,
            arrow,
            str(scene.batch.relation),
        )
        blamed = (fault.columns for fault in scene.batch.faults if fault.blocks and fault.test != "format")
        self.unusable = {column.lower() for columns in blamed for column in columns}
        self.known = scene.columns.keys() | self.unusable

    def run(self, checks: list[Check], functions: Sequence[extra.Extra]) -> Landing:
        scene, contract = self.scene, self.contract
        steps = [*self.type_probes(), *map(self.plan, (*contract.key_tests, *contract.tests))]
        probes = [step for step in steps if isinstance(step, Probe)]
        extras = extra.run(scene, functions) if functions else []
        early = [probe for probe in probes if not probe.rule.query and not probe.rule.beyond]
        marks = self.run_row_tests(early + [probe for probe in extras if probe.hits])
        rejecting = self.rejecting(marks)
        needs_table = scene.mode != "append" or any(
            p.rule.whole_table or contract.relation in p.test.references for p in probes
        )
        rejected, refused = marks.numbers(rejecting) if needs_table else None, marks.count(rejecting)
        landing = replace(
            self.subject,
            relation=marks.rest(rejecting),
            size=scene.size - refused,
            arrow=None if refused else self.subject.arrow,
        )
        self.run_batch_tests([probe for probe in probes if probe.rule.query or probe.rule.beyond], landing, rejected)
        for probe in rejecting:
            probe.status = "quarantine"

        checks += self.malformed()
        judged = [self.reported(step) for step in (*steps, *extras)]
        checks += [check for check in judged if check.test == "type" and check.status != "pass"]
        checks += [
            decision.own(contract, test, "pass", words)
            for test, words in _OWN.items()
            if all(c.test != test for c in checks)
        ]
        checks.sort(key=lambda check: list(_OWN).index(check.test))
        checks += [check for check in judged if check.test != "type"]
        refused += scene.batch.malformed if self.policy == "quarantine" else 0
        set_aside = None if scene.call.command == "check" else rejects.query(scene, marks, rejecting)
        return self.conclude(checks, landing, refused, rejected, set_aside)

    def type_probes(self) -> list[Probe]:
        locations = {column.name.lower(): column.location for column in self.contract.columns}
        probes = []
        for lower, field in self.scene.fields.items():
            if field.misfit and field.lands:
                name, location = f"type.{field.name}", locations.get(lower, self.contract.location)
                test = Test(name, "type", name, (field.name,), owner=self.contract.owner, location=location)
                probes.append(
                    Probe(
                        test, Rule(f"{field.name} to be {field.expects or field.type}", sql.name(field.misfit)), [lower]
                    )
                )
        return probes

    def plan(self, test: Test) -> Probe | Check:
        """A probe, or the outcome of a test that the engine doesn't run."""
        if test.skip or (self.replay and test.test in decision.FRESHNESS):
            return outcome(test, "skipped", found=test.skip or "freshness doesn't apply to a replay")
        probe = Probe.of(
            test,
            test.rule or Rule("", " ".join(map(sql.name, test.columns))),
            self.known,
        )
        if unusable := self.unusable.intersection(probe.mentions):
            return outcome(test, "skipped", found=f"it needs {', '.join(sorted(unusable))}, which could not be read")
        if test.rule is None:
            return self.missing_reference(test) or by_dbt(
                test, self.verdicts.get(test.unique_id), self.contract.sensitive
            )
        if not test.rule.whole_table:
            misfits = [
                field.misfit for column in probe.mentions if (field := self.scene.fields.get(column)) and field.misfit
            ]
            probe.spared = f"not {sql.any_of(map(sql.name, misfits))}" if misfits else None
        return probe

    def missing_reference(self, test: Test) -> Check | None:
        for relation in test.references:
            if relation != self.contract.relation and self.db.plan_error(f"select * from {relation}"):
                found = f"the table {relation} that it refers to doesn't exist yet; load or build it first"
                return outcome(test, "skipped" if test.severity == "warn" else "error", found=found, warns=True)
        return None

    def reported(self, step: Probe | Check) -> Check:
        if not isinstance(step, Probe):
            return step
        if step.unplannable and (missing := self.missing_reference(step.test)):
            return missing
        if step.unplannable:
            self.refuse_bad_plan(step)
        return step.check(self.contract.sensitive)

    def run_row_tests(self, probes: list[Probe]) -> Marks:
        scene, table = self.scene, self.contract.relation
        marks = self.marks(self.subject, probes)
        for probe in probes:
            marks.prepare(probe, (table, scene.will_be(None)) if table in probe.test.references else None)
            if stored := cascade.staying(scene, probe, None):
                marks.mark_clashes(probe, stored)
        marks.scan()
        cascade.settle(scene, marks, lambda: self.rejecting(marks))
        marks.illustrate()
        return marks

    def marks(self, subject: Subject, probes: list[Probe]) -> Marks:
        if subject.arrow is None or not probes:
            return self.marking(self.db, subject, probes)
        from python_gate.engine.arrow_marks import ArrowMarks

        return ArrowMarks(self.db, subject, probes)

    def rejecting(self, marks: Marks) -> list[Probe]:
        """The failed rules whose rows go to quarantine."""
        failed = [probe for probe in marks.probes if probe.status == "fail" and probe.failing_rows]
        return [probe for probe in failed if self.replay or (probe.test.row_failures or self.policy) == "quarantine"]

    def run_batch_tests(self, probes: list[Probe], landing: Subject, rejected: str | None) -> None:
        scene, table = self.scene, self.contract.relation
        if not landing.size and scene.batch.rows and (self.replay or scene.batch.rows == scene.superseded_count):
            for probe in probes:
                probe.status, probe.found = "skipped", "no row is new, so there is nothing to judge"
            return
        rates = self.marks(landing, [probe for probe in probes if probe.rule.beyond])
        for probe in probes:
            itself = (table, scene.will_be(rejected)) if table in probe.test.references else None
            if probe.rule.beyond:
                rates.prepare(probe, itself)
                continue
            if itself:
                probe.rule = replace(probe.rule, query=str(probe.rule.query).replace(*itself))
            if probe.rule.whole_table:
                before = scene.stored(scene.own_rows) if scene.mode != "replace" else None
                measure(self.db, probe, replace(landing, relation=scene.will_be(rejected)), scene.call.clock, before)
            else:
                measure(self.db, probe, landing, scene.call.clock)
        rates.scan()
        rates.illustrate()

    def refuse_bad_plan(self, probe: Probe) -> None:
        """A test that can't be planned is the contract's fault, unless a type that the data gave may be the cause."""
        typed = {column.name.lower() for column in self.contract.columns if column.data_type}
        guessed = [column for column in probe.mentions if column not in (*typed, *self.scene.stored_types, BATCH_ID)]
        texts = [column for column in guessed if self.scene.columns[column][1].lower() == self.db.text]
        if not texts or self.db.text.upper() not in str(probe.raised):
            test = probe.test
            raise ContractError(f"{test.location}: the test {test.name} can't be planned. Fix it.\n{probe.raised}")
        probe.raised = f"{', '.join(texts)} arrived as text; with a data_type, the rows that don't fit would be named"

    def malformed(self) -> list[Check]:
        scene, count = self.scene, self.scene.batch.malformed
        if not count:
            return []
        first = (
            f"select {scene.batch.place}, {MALFORMED} from {scene.arrived} where {MALFORMED} is not null order by {ROW}"
        )
        examples = tuple(place if self.contract.sensitive else f"{place}: {shown({'text': text})}"
                         for place, text in self.db.rows(f"{first} limit {EXAMPLES}"))  # fmt: skip
        details = {"failures": count, "failing_rows": count, "examples": examples}
        return [
            decision.own(
                self.contract,
                "format",
                self.policy,
                _OWN["format"],
                f"found {plural(count, 'malformed line')}",
                **details,
            )
        ]

    def conclude(
        self, checks: list[Check], landing: Subject, refused: int, rejected: str | None, rejects: str | None
    ) -> Landing:
        scene, contract, call, settings = self.scene, self.contract, self.scene.call, self.contract.settings
        arrived, band = scene.batch.rows, (settings.min_rows, settings.max_rows)
        if not self.replay:
            replacing = scene.mode == "replace" and scene.stored_types
            replaced = self.db.rows(f"select count(*) from {contract.relation}")[0][0] if replacing else None
            checks.append(decision.volume(contract, arrived, arrived - refused, replaced))
            if settings.learn_volume:
                check, learned = decision.learned_volume(contract, arrived, scene.standing.volumes, call.clock)
                checks, band = [*checks, check], (learned.low, learned.high) if learned else band
            if "quarantine" in (self.policy, *(test.row_failures for test in contract.tests)):
                checks.append(decision.quarantine_rate(contract, arrived, refused))
            checks += decision.repeat(contract, call, scene.standing.earlier)

        aside = refused + scene.superseded_count + scene.held_count
        status = decision.verdict(checks, aside, already_loaded=scene.is_in_table(landing.relation))
        counts = (0, 0) if status in ("blocked", "already_loaded") else (landing.size, aside)
        result = _result(contract, call, status, (arrived, *counts), checks, scene.batch_id)
        result = replace(result, superseded=scene.superseded_count) if counts[1] else result
        return Landing(
            result,
            band,
            scene.written(),
            scene.stamped(landing.relation),
            scene.leaving(rejected),
            scene.updates_on(),
            rejects,
        )
