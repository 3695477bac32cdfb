"""Step 5: put each outcome into words, and list the checks of a batch in the order in which they are read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from python_gate.batch import BATCH_ID, MALFORMED, ROW
from python_gate.contract import Sensitive
from python_gate.engine import checks
from python_gate.engine.arrival import Arrival
from python_gate.engine.examples import shift_flags, shown
from python_gate.engine.loading import Loading
from python_gate.engine.outcome import EXAMPLES, Outcome, Raised
from python_gate.engine.plan import Plan, PlannedTest, missing_reference, quarantines
from python_gate.errors import ContractError
from python_gate.result import READING, Check, plural
from python_gate.rules import MeasureRule


def explain(arrival: Arrival, plan: Plan, outcomes: Mapping[PlannedTest, Outcome]) -> list[Check]:
    """First how the batch was read, then its tests."""
    load = arrival.load
    tested = [step if isinstance(step, Check) else _of_batch(load, step, outcomes[step]) for step in plan.steps]
    tested = [check for check in tested if not (check.kind == "gate" and check.via and check.status == "pass")]
    of_types = [check for check in tested if check.kind == "gate" and check.test == "type"]
    faults = [checks.of_fault(load.contract, fault) for fault in load.batch.faults]
    if not arrival.only_deletes:
        faults += _vanished_columns(load)
    faults += _malformed_lines(arrival)
    faults += [checks.with_undeclared(load.contract, check) for check in of_types if check.status != "pass"]
    reading = []
    for test, expected in READING.items():
        own = [check for check in faults if check.test == test]
        reading += own or [checks.own(load.contract, test, "pass", expected)]
    return reading + tested[len(of_types) :]


def check_of(planned: PlannedTest, outcome: Outcome, sensitive: Sensitive) -> Check:
    found = outcome.found or _count_in_words(outcome)
    examples = outcome.examples
    if raised := outcome.raised:
        found = outcome.found or (
            "the test could not run" if raised.on_any_data else "the test raised an error on this data"
        )
        is_safe = raised.on_any_data or planned.may_show_values(sensitive)
        examples = (_cause(raised, sensitive),) if is_safe else ()
    return checks.of_test(
        planned.test,
        outcome.status,
        failures=outcome.failures,
        failing_rows=outcome.failing_rows,
        expected=replace(planned.test, rule=planned.rule).expected,
        found=found,
        examples=examples,
        sample=outcome.sample,
        warns=outcome.status == "skipped",
    )


def _cause(raised: Raised, sensitive: Sensitive) -> str:
    """After its first line, a database's error suggests columns, whose names may have come with the data."""
    return raised.text.partition("\n")[0] if sensitive else raised.text


def _count_in_words(outcome: Outcome) -> str:
    failures = plural(outcome.failures, "failure")
    if not outcome.failing_rows:
        return f"found {failures}" if outcome.failures else ""
    found = f"found {plural(outcome.failing_rows, 'bad row')}"
    return found if outcome.failures == outcome.failing_rows else f"{found} ({failures} as dbt counts)"


def _of_batch(load: Loading, planned: PlannedTest, outcome: Outcome) -> Check:
    """A test that can't run is the contract's fault, unless a missing table or a guessed type may be the cause."""
    test = planned.test
    sensitive = load.contract.sensitive
    if outcome.raised and outcome.raised.on_any_data:
        if missing := missing_reference(load, test):
            return missing
        if test.via:  # it isn't the source's contract that is faulty, and perhaps the batch lacks a column
            is_left_to_dbt = outcome.raised.is_foreign or test.severity == "warn"
            return check_of(planned, outcome._replace(status="skipped") if is_left_to_dbt else outcome, sensitive)
        texts = _guessed_text_columns(load, planned)
        if not texts or load.dialect.text_type.upper() not in outcome.raised.text.upper():
            cause = _cause(outcome.raised, sensitive)
            raise ContractError(f"{test.location}: the test {test.name} can't be planned. Fix it.\n{cause}")
        advice = f"{', '.join(texts)} arrived as text; with a data_type, the rows that don't fit would be named"
        outcome = Outcome("error", raised=Raised(advice, on_any_data=True))
    check = check_of(planned, outcome, sensitive)
    if shift_flags(load) and _may_quote_a_misfit_row(load, planned, outcome):
        return replace(check, examples=(), sample=())
    return check


def _may_quote_a_misfit_row(load: Loading, planned: PlannedTest, outcome: Outcome) -> bool:
    """An error or a measure doesn't say which row a value is from. No measure sees a row that is quarantined."""
    if outcome.raised:
        return not outcome.raised.on_any_data
    return isinstance(planned.rule, MeasureRule) and not quarantines(load)


def _guessed_text_columns(load: Loading, planned: PlannedTest) -> list[str]:
    declared = {column.name.lower() for column in load.contract.columns if column.data_type}
    known = {*declared, *load.stored_types, BATCH_ID}
    guessed = [column for column in planned.columns if column not in known]
    return [column for column in guessed if load.dialect.is_text(load.columns[column].type)]


def _vanished_columns(load: Loading) -> list[Check]:
    """A declared column that is missing blocks the batch, unless it is optional."""
    identifying = load.contract.settings.identifying
    declared = {column.name.lower() for column in load.contract.columns} | {*map(str.lower, identifying)}
    filled = {*load.fields, *load.stamps, *declared, *load.definition.defaults, *load.definition.generated}
    names = [name for name in load.state.shape.columns if name.lower() not in filled]
    if not names or load.job.is_replay or load.batch.rows == load.batch.malformed:
        return []
    found = f"the batch lacks {', '.join(names[:10])}. If a batch may, declare that `optional`."
    return [
        checks.own(load.contract, "schema", "warn", "the table's columns", found, columns=names[:10], severity="warn")
    ]


def _malformed_lines(arrival: Arrival) -> list[Check]:
    load = arrival.load
    count = load.batch.malformed
    if not count:
        return []
    lines = f"select {load.batch.place}, {MALFORMED} from {arrival.everything} where {MALFORMED} is not null"
    examples = []
    for place, text in load.db.rows(f"{lines} order by {ROW} limit {EXAMPLES}"):
        examples.append(place if load.contract.sensitive else f"{place}: {shown({'text': text})}")
    check = checks.own(
        load.contract,
        "format",
        "quarantine" if quarantines(load) else "fail",
        "rows that can be read (in a file, `skip_lines` passes over lines that are no records)",
        f"found {plural(count, 'malformed line')}",
        failures=count,
        failing_rows=count,
        examples=tuple(examples),
    )
    return [check]
