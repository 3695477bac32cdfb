"""One test on its way to a Check: what it touches, what was found, and dbt's way of judging that."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass, field

from python_gate import sql
from python_gate.contract import CLOCK, MODEL, Rule, Test
from python_gate.engine.session import Session
from python_gate.result import Check, Verdict, plural

EXAMPLES, SAMPLE = 3, 5


@dataclass(eq=False)
class Probe:
    test: Test
    rule: Rule
    mentions: list[str]  # the tested table's columns that its SQL names, in lower case
    spared: str | None = None  # a predicate, false where a value failed its type: that is not blamed again
    hits: list[str] = field(default_factory=list)  # relations of row numbers, from queries of its own
    inline: list[str] = field(default_factory=list)  # predicates for the shared scan
    status: str = "pass"
    failures: int = 0
    failing_rows: int = 0
    first_rows: list[int] = field(default_factory=list)
    found: str = ""
    examples: tuple[str, ...] = ()
    sample: tuple[dict[str, str | None], ...] = ()
    raised: str | None = None  # the database's words
    unplannable: bool = False

    @classmethod
    def of(cls, test: Test, rule: Rule, columns: Collection[str]) -> Probe:
        return cls(test, rule, [word for word in rule.words(test.where) if word in columns])

    @property
    def needs_own_query(self) -> bool:
        """A window must see only the rows that `where` leaves, and a subquery plans best as a filter."""
        return bool({"over", "select"} & set(self.rule.words()))

    @property
    def is_plain(self) -> bool:
        test = self.test
        return (test.fail_calc, test.warn_if, test.error_if, test.limit) == ("count(*)", "!= 0", "!= 0", None)

    def touches(self, columns: Collection[str]) -> bool:
        """Whether its SQL names any of these, of this table or of another."""
        named = {*self.mentions, *self.rule.words(self.test.where), *sql.words(self.rule.parent or "")}
        return not named.isdisjoint(columns)

    def scope(self, relation: str, alias: str) -> str:
        """The rows that the test judges, for a `from`."""
        conditions = [self.test.where, self.spared]
        filtered = f"(select * from {relation} {alias} where {sql.all_of(conditions)})" if any(conditions) else relation
        return f"{filtered} {alias}"

    def guarded(self, predicate: str) -> str:
        """The predicate, evaluated only for the rows that the test judges."""
        conditions = [self.test.where, self.spared]
        return f"case when {sql.all_of(conditions)} then {predicate} else false end" if any(conditions) else predicate

    @property
    def key_columns(self) -> str:
        return ", ".join(f"{part} as _dq_k{i}" for i, part in enumerate(self.rule.key))

    def keys_of(self, stored: str, alias: str) -> str:
        return f"select {self.key_columns} from {stored} {alias} where {sql.all_of([self.test.where, self.rule.among])}"

    def measure(self, relation: str, alias: str, clock: dt.datetime) -> str:
        query = str(self.rule.query).replace(CLOCK, repr(clock.timestamp()))
        return query.replace(MODEL, self.scope(relation, alias)) + "\n"

    def judge(self, db: Session, failures: str) -> int:
        """Count and judge a query of failures as dbt does. Gives the number of its rows."""
        test, rule = self.test, self.rule
        calc, limit = test.fail_calc, "" if test.limit is None else f" limit {test.limit}"
        columns = (
            f"{calc}, {calc} {test.warn_if}, {calc} {test.error_if}, count(*), {rule.rows or 0}, {rule.found or 'null'}"
        )
        [(count, warns, errs, size, rows, found)] = db.rows(
            f"select {columns} from (select * from ({failures}){limit})"
        )
        self.settle(int(count or 0), bool(warns), bool(errs))
        self.failing_rows = self.failing_rows or int(rows or 0)
        self.found = found if size and found else ""
        return int(size)

    def settle(self, failures: int, warns: bool, errs: bool) -> None:
        self.failures = failures
        self.status = "fail" if errs and self.test.severity == "error" else "warn" if warns else "pass"

    def fail(self, db: Session, error: Exception, query: str) -> None:
        self.status, self.raised, self.unplannable = "error", str(error), db.plan_error(query) is not None
        self.inline, self.hits = [], []

    def check(self, sensitive: Collection[str]) -> Check:
        found, examples = self.found, self.examples
        if self.raised:
            found = "the test could not run" if self.unplannable else "the test raised an error on this data"
            examples = (self.raised,) if self.unplannable or not self.touches(sensitive) else ()
        elif not found and (self.failures or self.failing_rows):
            counted = f" ({plural(self.failures, 'failure')} as dbt counts)" * (self.failures != self.failing_rows)
            found = f"found {plural(self.failing_rows, 'bad row')}{counted}"
            found = found if self.failing_rows else f"found {plural(self.failures, 'failure')}"
        expected = self.rule.expects + (f", where {self.test.where}" if self.test.where else "")
        if not self.is_plain and self.test.test != "source_freshness":
            errs = f", fail if {self.test.error_if}" * (self.test.severity == "error")
            expected += f" (warn if {self.test.warn_if}{errs})"
        return outcome(
            self.test,
            self.status,
            failures=self.failures,
            failing_rows=self.failing_rows,
            expected=expected,
            found=found,
            examples=examples,
            sample=self.sample,
        )


def outcome(test: Test, status: str, **details: object) -> Check:
    about = {"owner": test.owner, "id": test.id, "severity": test.severity, "location": test.location}
    return Check(test.name, test.test, status, list(test.columns), **about, **details)  # type: ignore[arg-type]


def by_dbt(test: Test, verdict: Verdict | None, sensitive: Collection[str]) -> Check:
    """The outcome of a test that real dbt ran. Its error may quote a value, and it isn't known of which column."""
    expected = test.description or f"{test.name} to pass"
    if verdict is None:
        return outcome(
            test,
            "skipped",
            expected=expected,
            found="only dbt can run it, which on Spark it does after the load",
            warns=True,
        )
    if verdict.status == "error":
        examples = () if sensitive else (str(verdict.message).strip(),)
        return outcome(test, "error", expected=expected, found="dbt could not run the test", examples=examples)
    found = f"dbt found {plural(verdict.failures, 'failure')}" if verdict.failures else ""
    return outcome(test, verdict.status, failures=verdict.failures, expected=expected, found=found)


def shown(record: dict[str, str | None]) -> str:
    """Values for a message: short, on one line, and with no control character that a terminal would obey."""
    texts = {
        name: "null" if value is None else repr(value[:60] + "…" * (len(value) > 60)) for name, value in record.items()
    }
    return " ".join(f"{name}={text}" for name, text in texts.items())
