"""The seam between the core and a destination. `engine/`, `store/` and `gate/flow.py` know no more of one than this."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from python_gate.batch import Batch, Fingerprint
from python_gate.contract import Column, Contract, Place, Project, Test
from python_gate.errors import SqlError
from python_gate.job import Job, TableShape
from python_gate.result import Verdict
from python_gate.sql import Dialect, Predicate, Relation

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Kept(NamedTuple):
    relation: Relation
    size: int

    @property
    def if_any(self) -> Relation | None:
        return self.relation if self.size else None


class Extract(Protocol):
    """A job's data, which has been taken hold of and can be typed more than once."""

    def typed(self, stored: Mapping[str, str], remembered: Mapping[str, str]) -> Batch:
        """`stored` has the types of the table's columns, and `remembered` the spellings of earlier batches."""

    def close(self) -> None: ...


class Db(Protocol):
    """One call's connection. A statement that fails raises SqlError, or WarehouseError if the machine is at fault."""

    name: str  # for messages
    dialect: Dialect
    history_schema: str
    has_transactions: bool  # without them it can only add rows, and a retry finishes what a crash left
    is_distributed: bool  # a batch's rows must not all come to this process
    default_collation: str | None  # if the profile sets one

    @property
    def as_dbt(self) -> Db:
        """The same connection with the settings that dbt's has. Tests run on it, and the gate's own SQL doesn't."""

    def hold(self, write: bool, tables: Sequence[str] = ()) -> AbstractContextManager[None]:
        """Keep other writers out, at least of these sources. Stored tables can be named only within it."""

    def claim(self, name: str, wait: bool = False) -> bool:
        """In a writer's transaction: hold one more source, or the history's definition. False if another has it."""

    def create_schema(self, schema: str) -> None:
        """Unless it exists. `schema` is SQL."""

    def transaction(self) -> AbstractContextManager[None]: ...

    def rows(self, query: str) -> list[tuple[Any, ...]]: ...

    def records(self, query: str) -> list[dict[str, str | None]]:
        """A small result, as text."""

    def keep(self, query: str) -> Kept:
        """Run a query once, for many uses. The result goes when the connection does."""

    def pinned(self, table: Relation, predicate: Predicate) -> Predicate:
        """Holds of the same stored rows, until the table is written. It may be quicker to evaluate again."""

    def forget(self) -> None:
        """Let go of all that was kept or staged so far."""

    def columns(self, relation: Relation) -> dict[str, str]:
        """Name and type of each column; none if there is no such table."""

    def describe(self, relation: Relation) -> dict[str, str]:
        """As `columns`, but SQL that can't be planned raises."""

    def arrow(self, query: str) -> Any:
        """The result as a pyarrow table."""

    def write_parquet(self, query: str, path: Path) -> int:
        """The result as a file on this machine, in its order. Gives the number of rows."""

    def frame(self, query: str) -> Any:
        """The result as a pandas frame."""

    def row_numbers(self, numbers: Any) -> Relation:
        """A relation with these numbers in the column ROW."""

    def texts(self, values: Sequence[str]) -> Relation:
        """A relation with these texts in the column `value`."""

    def shape(self, contract: Contract) -> TableShape:
        """The columns and the definition of a stored table."""

    def insert(self, table: Relation, rows: Sequence[Mapping[str, Any]]) -> None:
        """Add a few rows, which all have the same columns."""

    def stage(self, job: Job) -> Extract: ...

    def settled(self, batch: Batch) -> Batch:
        """The batch where it is judged, in a form whose values are the same under `as_dbt`."""

    def declared_type(self, column: Column) -> str:
        """A column's `data_type` as this destination names it, or text if it has none."""

    def fingerprint(self, batch: Batch) -> Fingerprint: ...

    def format_1_fingerprint(self, batch: Batch) -> Fingerprint:
        """As the runs of history format 1 have it: from the typed values."""

    def suspects(self, rows: str, size: int, key: Sequence[str]) -> Predicate | None:
        """A predicate that holds at least for every row whose key repeats, or None if no key does."""

    def side_by_side(self, work: Callable[[Db, Item], Answer], items: Sequence[Item]) -> list[Answer]:
        """Do the work for several items, at once where that is quicker. Call it within `hold`."""

    def ask_dbt(
        self, project: Project, contract: Contract, tables: Mapping[Place, Relation], tests: Sequence[Test]
    ) -> dict[str, Verdict]:
        """Real dbt's verdicts by unique id, with these rows in the tables' places. Call it within a reader's `hold`."""


class LocalDb(Db, Protocol):
    """A database in this process, which reads Arrow's memory where it lies."""

    def register(self, table: Any) -> Relation:
        """A name for a pyarrow table."""


class Destination(Protocol):
    """Where a dbt target's tables are."""

    known_shapes: dict[Relation, TableShape]  # as last seen: a guess that lets a batch be typed before the lock

    @property
    def state_dir(self) -> Path | None:
        """The folder for small files of state."""

    @property
    def crash_dir(self) -> Path | None:
        """The folder in which a load notes that it is running."""

    @property
    def exists(self) -> bool:
        """False until something has been written there."""

    def connect(self, reads_other_tables: bool = False) -> AbstractContextManager[Db]:
        """Other databases, which may be locked, are within reach only if the call may read them."""


def columns_if_any(db: Db, relation: Relation) -> dict[str, str]:
    """`Db.columns`, by way of `describe`."""
    try:
        return db.describe(relation)
    except SqlError as error:
        if error.kind == "mismatch":
            return {}
        raise


def survives(db: Db, rows: Relation, column: str, old: str, new: str) -> bool:
    """Whether every value of a column stays the same in another type."""
    value = db.dialect.name(column)
    is_changed = f"{db.dialect.try_cast(db.dialect.try_cast(value, new), old)} is distinct from {value}"
    return not db.rows(f"select 1 from {rows} where {is_changed} limit 1")
