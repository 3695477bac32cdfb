"""What the history stored, as today's contract lets it be shown. A column may have been marked `sensitive` since."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from python_gate.contract import Contract, Project, Test
from python_gate.result import HIDDEN_COUNT, READING, Check, printable
from python_gate.rules import BlamingRule

_LONGEST = 200  # characters of a value
_WITHHELD = "(not shown, as it may hold a sensitive value)"
_COUNT = re.compile(r"(dbt )?found -?[\d,]+ (bad row|failing row|failure|malformed line)s?( \(.* as dbt counts\))?")
_POSITION = re.compile(r"(stored )?column \d+|undeclared column")  # what the gate stores for a hidden name
_OF_OWN_ROWS = ("type.", "extra.")  # how the ids start of the gate's own checks that have samples


def shown_sample(project: Project, table: Contract, check_id: str, sample: str | None) -> list[dict[str, str | None]]:
    """The records of a stored `check_results.sample`, with the columns that may be shown."""
    if not sample or table.fault:  # of a faulty contract, nobody knows which columns are sensitive
        return []
    test = _test(table, check_id)
    sensitive = table.sensitive.for_test(test) if test else table.sensitive
    if test:
        has_own_names = isinstance(test.rule, BlamingRule)
        if sensitive and not has_own_names:  # its query may give any value any name
            return []
    elif not check_id.startswith(_OF_OWN_ROWS) and _has_secrets(project):
        return []  # the test is gone, so nobody knows which tables it read
    elif check_id.startswith("type.") and sensitive:
        return []  # a value that doesn't fit may be another column's
    records = [
        {printable(name): _text(value) for name, value in record.items() if name.lower() not in sensitive}
        for record in json.loads(sample)
    ]
    return [record for record in records if record]


def shown_words(project: Project, table: Contract, check_id: str, text: str | None) -> str:
    """A stored `expected`, `found` or column name."""
    if not text:
        return ""
    test = _test(table, check_id)
    if _COUNT.fullmatch(text):
        may_hide = test.hides_count if test else _is_gone(check_id) and _has_secrets(project)
        return HIDDEN_COUNT if may_hide else text
    if test and test.as_written and not _is_own_words(test, text):
        return test.expected
    is_of_reading = check_id.partition(".")[0] in READING
    if is_of_reading and (table.sensitive or table.fault):
        is_known = text in READING.values() or all(map(_POSITION.fullmatch, table.undeclared(text.split(", "))))
        return text if is_known else _WITHHELD
    return "\n".join(map(printable, text.splitlines()))


def told_check(table: Contract, stored: Check) -> Check:
    """A check from the history, for an alert. What it expected is taken from today's contract."""
    test = _test(table, stored.id)
    if test is None and _is_gone(stored.id):
        return replace(stored, expected="", found="", failures=0)
    if test is None:
        return replace(stored, kind="gate", undeclared=table.undeclared(stored.columns)).without_data()
    if test.hides_count and stored.failures:
        stored = replace(stored, failures=1, found=HIDDEN_COUNT)
    return replace(stored, expected=test.expected).without_data()


def _test(table: Contract, check_id: str) -> Test | None:
    return next((test for test in (*table.key_tests, *table.tests) if test.id == check_id), None)


def _is_gone(check_id: str) -> bool:
    """For a check that the contract lacks: whether it was a test, and not one of the gate's own."""
    own = (*READING, "extra", "volume", "learned_volume", "quarantine_rate", "repeat")
    return check_id.partition(".")[0] not in own and not check_id.endswith(":model")


def _has_secrets(project: Project) -> bool:
    return any(table.sensitive or table.fault for table in project.tables.values())


def _is_own_words(test: Test, text: str) -> bool:
    """Whether a text is the test's columns or the gate's finding, and so no `expected` with a rendered argument."""
    finding = r"it is [\d.]+ hours old|found [\d, ]+(of \d+ rows null)?|(it|the test|dbt) could not run[\w ;']*"
    return text in (*test.columns, ", ".join(test.columns), HIDDEN_COUNT) or bool(re.fullmatch(finding, text))


def _text(value: object) -> str | None:
    return None if value is None else str(value)[:_LONGEST]
