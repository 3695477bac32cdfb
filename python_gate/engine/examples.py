"""Show a few failing rows, as they arrived and without their sensitive values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from python_gate.contract import Sensitive
from python_gate.engine.loading import Loading
from python_gate.engine.outcome import EXAMPLES, Outcome
from python_gate.engine.plan import PlannedTest
from python_gate.engine.row_tests import Marked
from python_gate.result import printable

_SAMPLE_COLUMNS = 8  # beside those that the test reads
_LONGEST = 60  # characters of a value in a message
_MAY_HAVE_MOVED = "no value is shown, as a sensitive one may have moved"


class Label(NamedTuple):
    name: str
    raw: str  # the column that has the value to show


class Labels(NamedTuple):
    """How the rows under test are shown. Columns go by their lower-case names."""

    columns: Mapping[str, Label]
    sensitive: Sensitive
    key: Sequence[str] = ()  # identifies a row to its owner, so it comes first
    place: str = "null"  # SQL for where a row came from
    shifted: Sequence[str] = ()  # see `shift_flags`

    @classmethod
    def of_batch(cls, load: Loading) -> Labels:
        columns = {lower: Label(column.name, column.name) for lower, column in load.columns.items()}
        columns |= {lower: Label(field.name, field.raw) for lower, field in load.fields.items()}
        key = [column.lower() for column in load.key]
        return cls(columns, load.contract.sensitive, key, load.batch.place, shift_flags(load))

    def visible(self, test: PlannedTest, columns: Sequence[str]) -> list[str]:
        sensitive = self.sensitive.for_test(test.test)
        return [column for column in dict.fromkeys(columns) if column not in sensitive]


def shift_flags(load: Loading) -> list[str]:
    """The flags of rows in which a sensitive value may be in any column: a misfit is a sign that cells have moved."""
    return load.misfits if load.contract.sensitive else []


def illustrated(marked: Marked, labels: Labels) -> dict[PlannedTest, Outcome]:
    """The outcomes, with examples and a sample for each test that blames rows."""
    outcomes = dict(marked.outcomes)
    own_columns = {test: labels.visible(test, test.columns) for test, outcome in outcomes.items() if outcome.first_rows}
    if not own_columns:
        return outcomes
    context = {test: labels.visible(test, [*labels.key, *labels.columns])[:_SAMPLE_COLUMNS] for test in own_columns}
    wanted = list(dict.fromkeys(column for test in own_columns for column in (*context[test], *own_columns[test])))
    numbers = sorted({number for test in own_columns for number in outcomes[test].first_rows})
    read = [*(labels.columns[column].raw for column in wanted), *labels.shifted]
    records = marked.marks.records(numbers, read, labels.place)
    texts = {
        number: dict(zip([*wanted, *labels.shifted], each.values, strict=True)) for number, each in records.items()
    }

    shifted = {number for number in texts if any(texts[number][flag] == "true" for flag in labels.shifted)}

    def values(number: int, columns: Sequence[str]) -> dict[str, str | None]:
        if number in shifted:
            return {}
        return {labels.columns[column].name: texts[number][column] for column in columns}

    for test, columns in own_columns.items():
        first_rows = outcomes[test].first_rows
        examples = []
        for number in first_rows[:EXAMPLES]:
            words = _MAY_HAVE_MOVED if number in shifted else shown(values(number, columns))
            examples.append(": ".join(filter(None, [records[number].place, words])))
        sample = tuple(filter(None, (values(number, [*context[test], *columns]) for number in first_rows)))
        outcomes[test] = outcomes[test]._replace(
            examples=(*filter(None, examples), *outcomes[test].examples), sample=sample
        )
    return outcomes


def shown(record: Mapping[str, str | None]) -> str:
    """Values for a message: short, on one line, and with no control character that a terminal would obey."""
    return " ".join(f"{printable(name)}={_short(value)}" for name, value in record.items())


def _short(value: str | None) -> str:
    if value is None:
        return "null"
    return repr(value if len(value) <= _LONGEST else f"{value[:_LONGEST]}…")
