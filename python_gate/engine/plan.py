"""Step 1: for each test, what the engine will run, or why it runs nothing."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from python_gate import sql
from python_gate.contract import Sensitive, StagingModel, Test
from python_gate.engine import checks
from python_gate.engine.loading import Loading
from python_gate.engine.outcome import can_plan
from python_gate.errors import ContractError
from python_gate.job import RuleFunction
from python_gate.result import Check, Verdict
from python_gate.rules import MeasureRule, QueryRule, Reads, RowRule, Rule, Template
from python_gate.sql import Predicate, Relation


@dataclass(frozen=True, eq=False)
class PlannedTest:
    test: Test
    rule: Rule
    flag: str  # the name of the column that marks its rows
    columns: tuple[str, ...] = ()  # of the tested table, that it reads, in lower case
    misfits: tuple[str, ...] = ()  # flags of values that failed their type, and are not blamed again
    quarantines: bool = False  # if it fails, its rows are set aside and the batch goes on
    function: RuleFunction | None = None  # finds the bad rows, in place of the rule's SQL
    is_indirect: bool = False  # its SQL runs on other rows than the batch's own: see `indirect.py`
    is_model: bool = False  # it tests that a staging model's SQL runs

    def filter(self, tables: Mapping[Relation, Relation]) -> Predicate:
        """The test's `where`, in which `tables` stand in for those that it names."""
        return sql.all_of([self.rule.where.bind(tables)]) if self.rule.where else sql.TRUE

    def applies(self, tables: Mapping[Relation, Relation]) -> Predicate:
        """Holds of the rows that it judges."""
        return sql.all_of([self.filter(tables), *(f"not {misfit}" for misfit in self.misfits)])

    def may_show_values(self, sensitive: Sensitive) -> bool:
        """Whether what its SQL returns or raises can't hold a sensitive value. A model may rename any column."""
        sensitive = sensitive.for_test(self.test)
        if not sensitive:
            return True
        reads = self.rule.reads
        if self.test.via or self.test.reads_sensitive or self.test.hides_count:
            return False
        if isinstance(self.rule, QueryRule) or reads.any_column or reads.other_tables:
            return False
        return not any(column in sensitive for column in (*self.columns, *reads.other_columns))

    @property
    def judges_batch(self) -> bool:
        """Whether it judges the rows that would land as a whole, and rejects none of them."""
        if isinstance(self.rule, RowRule):
            return self.rule.counts_when is not None
        return isinstance(self.rule, MeasureRule)


class Plan(NamedTuple):
    steps: tuple[PlannedTest | Check, ...]  # in the order of the result; a Check is settled already

    @property
    def row_tests(self) -> list[PlannedTest]:
        return [step for step in self.steps if isinstance(step, PlannedTest) and not step.judges_batch]

    @property
    def batch_tests(self) -> list[PlannedTest]:
        return [step for step in self.steps if isinstance(step, PlannedTest) and step.judges_batch]


def plan_tests(load: Loading, verdicts: Mapping[str, Verdict]) -> Plan:
    """`verdicts` are real dbt's, on the tests that only it can run."""
    blamed = (fault.columns for fault in load.batch.faults if fault.blocks and fault.test != "format")
    unreadable = {column.lower() for columns in blamed for column in columns}
    steps: list[PlannedTest | Check] = [*_type_tests(load)]
    for model in load.contract.models:
        steps.append(_model_test(load, model, flag(len(steps)), unreadable))
    for test in (*load.contract.key_tests, *load.contract.tests):
        steps.append(_plan(load, test, flag(len(steps)), unreadable, verdicts))
    for function in _functions(load):
        steps.append(_function_test(load, function, flag(len(steps))))
    return Plan(tuple(steps))


def flag(position: int) -> str:
    return f"_dq_f{position}"


def quarantines(load: Loading, test: Test | None = None) -> bool:
    """Whether bad rows are quarantined. A replay's always are, as they are there already. A file for dbt keeps them."""
    policy = (test and test.row_failures) or load.contract.settings.row_failures
    return load.job.is_replay or (policy == "quarantine" and not load.contract.is_external)


def missing_reference(load: Loading, test: Test) -> Check | None:
    for relation in test.references:
        will_exist = relation == load.contract.relation or relation in load.tables
        if not will_exist and not can_plan(load.db.as_dbt, f"select * from {relation}"):
            found = f"the table {relation} that it refers to doesn't exist yet; load or build it first"
            return checks.of_test(test, "skipped" if test.only_warns else "error", found=found, warns=True)
    return None


def _plan(
    load: Loading, test: Test, flag: str, unreadable: set[str], verdicts: Mapping[str, Verdict]
) -> PlannedTest | Check:
    if test.skip:
        return checks.of_test(test, "skipped", found=test.skip)
    if load.job.is_replay and test.kind == "freshness":
        return checks.of_test(test, "skipped", found="freshness doesn't apply to a replay")
    if test.may_wait_for_other_tables({load.contract.relation, *load.tables}):
        test = replace(test, severity="warn", warning_fails=False)
    rule = test.rule
    reads = rule.reads if rule else Reads(tuple(column.lower() for column in test.columns))
    if test.via:
        model = next(model for model in load.contract.models if model.name == test.via)
        reads = Reads((*model.names, *test.source_columns))
    if unreadable and (needed := unreadable.intersection(reads.among({*load.columns, *unreadable}))):
        return checks.of_test(test, "skipped", found=f"it needs {', '.join(sorted(needed))}, which could not be read")
    if rule is None:
        verdict = verdicts.get(test.unique_id)
        return missing_reference(load, test) or checks.by_dbt(test, verdict, load.contract.sensitive)
    if test.via or isinstance(rule, QueryRule):
        shown = Reads(test.source_columns).among(load.columns)
        return PlannedTest(test, rule, flag, shown, quarantines=quarantines(load, test), is_indirect=True)
    columns = reads.among(load.columns)
    misfits: tuple[str, ...] = ()
    if not (isinstance(rule, MeasureRule) and rule.whole_table):  # stored rows have no such flags
        fields = (load.fields[column] for column in columns if column in load.fields)
        misfits = tuple(field.misfit for field in fields if field.misfit)
    return PlannedTest(test, rule, flag, columns, misfits, quarantines(load, test))


def _model_test(load: Loading, model: StagingModel, flag: str, unreadable: set[str]) -> PlannedTest | Check:
    owner = model.owner or load.contract.owner
    name = f"{model.name}:model"
    test = Test(name, "model", name, kind="gate", via=model.name, owner=owner, location=model.location)
    if needed := unreadable & model.names:
        return checks.of_test(test, "skipped", found=f"it needs {', '.join(sorted(needed))}, which could not be read")
    computed = model.lineage.of(model.lineage.inputs.keys() - model.lineage.copies.keys())
    shown = [lower for lower in load.fields if lower in computed] or [
        lower for lower in load.fields if lower in model.names
    ]
    rule = RowRule(f"{model.name} to run on the batch", Template((sql.FALSE,)))
    return PlannedTest(test, rule, flag, tuple(shown), is_indirect=True, is_model=True)


def _type_tests(load: Loading) -> list[PlannedTest]:
    """One for each column in which a value doesn't fit."""
    contract = load.contract
    locations = {column.name.lower(): column.location for column in contract.columns}
    planned: list[PlannedTest] = []
    for lower, field in load.fields.items():
        if field.misfit and field.lands:
            name = f"type.{field.name}"
            location = locations.get(lower, contract.location)
            test = Test(name, "type", name, (field.name,), kind="gate", owner=contract.owner, location=location)
            expects = f"{field.name} to be {field.expects or field.type}"
            rule = RowRule(expects, Template((field.misfit,)), Reads((lower,)))
            planned.append(PlannedTest(test, rule, flag(len(planned)), (lower,), quarantines=quarantines(load)))
    return planned


def _functions(load: Loading) -> Collection[RuleFunction]:
    functions = load.job.functions or ()
    if callable(functions):
        return [functions]
    if not isinstance(functions, Collection) or not all(map(callable, functions)):
        raise ContractError("`extra` must be a list of functions. Pass each one itself, without calling it.")
    return functions


def _function_test(load: Loading, function: RuleFunction, flag: str) -> PlannedTest:
    name = getattr(function, "__name__", type(function).__name__)
    location = ""
    expects = ""
    if code := getattr(function, "__code__", None):
        location = f"{code.co_filename}:{code.co_firstlineno}"
        expects = (function.__doc__ or "").strip().partition("\n")[0].rstrip(".")
    test = Test(name, name, f"extra.{name}", kind="function", owner=load.contract.owner, location=location)
    rule = RowRule(expects or f"{name} to find no bad row", Template((sql.FALSE,)))
    return PlannedTest(test, rule, flag, quarantines=quarantines(load), function=function)
