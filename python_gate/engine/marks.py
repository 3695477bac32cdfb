"""What marking rows means, whether SQL does it or Arrow's kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from python_gate import sql
from python_gate.batch import ROW
from python_gate.database import Db
from python_gate.engine.outcome import Raised
from python_gate.sql import Predicate, Relation

if TYPE_CHECKING:
    from python_gate.engine.plan import PlannedTest


class Rows(NamedTuple):
    """The rows under test."""

    relation: Relation  # has the column ROW
    size: int
    alias: str  # the name by which a test's SQL may call them
    # The same rows and any malformed lines as a pyarrow table, if they are one. Position n has the number n + 1.
    arrow: Any = None
    padding: tuple[str, ...] = ()  # the items that `relation` selects beside that table's columns

    def judged(self, applies: Predicate) -> Relation:
        """Those that a test judges."""
        return self.relation if applies == sql.TRUE else sql.where(f"{self.relation} {self.alias}", applies)

    def part(self, relation: Relation, size: int) -> Rows:
        """Some of these rows."""
        return self if size == self.size else self._replace(relation=relation, size=size, arrow=None)


class Tally(NamedTuple):
    failing_rows: int = 0
    failures: int = 0  # as dbt counts: distinct values, for some tests
    first_rows: tuple[int, ...] = ()


class Record(NamedTuple):
    place: str | None
    values: Sequence[str | None]


class Marks(Protocol):
    """Which rows each test blames."""

    @property
    def tallies(self) -> Mapping[PlannedTest, Tally | Raised]: ...

    def also(self, more: Sequence[tuple[PlannedTest, Relation | Raised]]) -> Marks:
        """These marks, and for some tests the numbers of more rows, or an error."""

    def count(self, tests: Sequence[PlannedTest]) -> int:
        """How many rows any of the tests blames."""

    def numbers(self, tests: Sequence[PlannedTest]) -> Relation | None:
        """The numbers of those rows, if there are any."""

    def positions(self, tests: Sequence[PlannedTest]) -> Any:
        """Those numbers less one, rising, if they are at hand without a query. Else None."""

    def flagged(self, tests: Sequence[PlannedTest]) -> Relation:
        """Those rows, with the columns that arrived and each test's flag. Each test must blame some."""

    def rest(self, tests: Sequence[PlannedTest]) -> Relation:
        """The other rows."""

    def failing(self, test: PlannedTest) -> Relation:
        """The rows that one test blames, with every column."""

    def records(self, numbers: Sequence[int], columns: Sequence[str], place: str) -> dict[int, Record]:
        """Some blamed rows as text, by their rising numbers. `place` is SQL for where a row came from."""


def records_of(db: Db, rows: Relation, numbers: Sequence[int], columns: Sequence[str], place: str) -> dict[int, Record]:
    values = [f"{db.dialect.name(column)} as _dq_v{at}" for at, column in enumerate(columns)]
    selected = ", ".join([ROW, f"{place} as _dq_place", *values])
    found = db.records(f"select {selected} from {rows} where {ROW} in ({', '.join(map(str, numbers))})")
    return {int(str(number)): Record(where, texts) for number, where, *texts in map(dict.values, found)}
