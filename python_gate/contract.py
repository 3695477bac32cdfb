"""What a dbt project promises about its tables, rendered to SQL. Plain values: no dbt, no Jinja, no I/O."""

from __future__ import annotations

from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NamedTuple

from python_gate.errors import ContractError
from python_gate.result import CheckKind
from python_gate.rules import Rule
from python_gate.sql import Relation

LoadMode = Literal["append", "merge", "replace"]
_NO_RELATION = Relation("")


@dataclass(frozen=True)
class Column:
    """A declared column, with its `meta.dq`."""

    name: str
    data_type: str | None = None
    description: str = ""
    location: str = ""
    format: str | None = None
    decimal_mark: str | None = None
    timezone: str | None = None
    optional: bool = False
    sensitive: bool = False


class Settings(NamedTuple):
    """A table's `meta.dq`, laid over its source's."""

    load: LoadMode = "append"
    key: tuple[str, ...] = ()
    newer_by: str | None = None
    min_rows: int | None = None
    max_rows: int | None = None
    learn_volume: bool = False
    row_failures: str = "fail"
    max_quarantine_rate: float = 0.1
    quarantine_uri: str | None = None
    extra_columns: str = "add"
    null_values: tuple[str, ...] = ()
    encoding: str = "utf-8"
    sheet: str | None = None
    records_at: str | None = None


_NO_SETTINGS = Settings()


@dataclass(frozen=True)
class Test:
    """One data test with dbt's configuration. With neither `rule` nor `skip`, only real dbt can run it."""

    __test__ = False  # keeps pytest from collecting it

    name: str
    test: str
    id: str  # unique in its table, and unchanged when a threshold is edited
    columns: tuple[str, ...] = ()
    rule: Rule | None = None
    kind: CheckKind = "data"
    skip: str | None = None  # why it can't run on a batch
    fault: str | None = None  # what is wrong with it
    severity: str = "error"
    warn_if: str = "!= 0"
    error_if: str = "!= 0"
    fail_calc: str = "count(*)"
    where: str | None = None
    limit: int | None = None
    row_failures: str | None = None
    references: tuple[Relation, ...] = ()  # the relations that it reads besides the tested rows
    owner: str | None = None
    description: str = ""  # why it has this threshold
    arguments: dict[str, Any] = field(default_factory=dict)
    location: str = ""
    unique_id: str = ""  # dbt's; empty for a check that `dbt test` doesn't run
    selector: str = ""  # selects it in dbt

    @property
    def has_default_thresholds(self) -> bool:
        """Whether any failure at all counts, and each counts as one."""
        return (self.fail_calc, self.warn_if, self.error_if, self.limit) == ("count(*)", "!= 0", "!= 0", None)


@dataclass(frozen=True)
class Contract:
    """One table: a source table (`shop.orders`), or a model, seed or snapshot (`orders`)."""

    name: str
    kind: str = "source"
    relation: Relation = _NO_RELATION
    database: str = ""
    schema: str = "main"
    identifier: str = ""
    columns: tuple[Column, ...] = ()
    tests: tuple[Test, ...] = ()
    settings: Settings = _NO_SETTINGS
    key_tests: tuple[Test, ...] = ()  # what `key` and `newer_by` ask for
    owner: str | None = None
    description: str = ""
    meta: dict[str, Any] = field(default_factory=dict)  # all of it, for what other tools keep there
    location: str = ""
    unique_id: str = ""
    materialized: str = ""  # as dbt builds it; empty for a source
    audited: bool = False  # whether `dq.audit()` tests it before it is published
    inherited: frozenset[str] = frozenset()  # the sensitive columns of a model's ancestors, under every alias
    fault: str | None = None  # what is wrong with this contract; other tables still work
    volatile: bool = False  # an argument may render differently next time, so the cache doesn't hold

    @property
    def sensitive(self) -> frozenset[str]:
        """The lower-case names of the columns whose values are never shown."""
        return self.inherited | {column.name.lower() for column in self.columns if column.sensitive}


class Target(NamedTuple):
    """The part of a dbt profile that the gate needs. It holds no credentials."""

    adapter: str = "duckdb"
    path: Path | None = None
    database: str = "memory"
    schema: str = "main"
    profile: str = ""
    name: str = ""
    attach: tuple[tuple[str, str], ...] = ()  # alias and path of other local DuckDB files


class Project(NamedTuple):
    name: str
    folder: Path
    profiles_dir: Path
    target: Target
    tables: dict[str, Contract]

    def source(self, table: str) -> Contract:
        """The sound contract of a source table, named `source.table` or, where that is unambiguous, `table`."""
        sources = [name for name, contract in self.tables.items() if contract.kind == "source"]
        named = [table] if table in sources else [name for name in sources if name.split(".", 1)[1] == table]
        if len(named) != 1:
            near = named or get_close_matches(table, sources, 3, 0.5) or sources[:10]
            advice = f"Did you mean {' or '.join(near)}?" if near else "Declare one: `dq suggest FILE` prints its YAML."
            raise ContractError(f"The dbt project in {self.folder} has no source table {table!r}. {advice}")
        contract = self.tables[named[0]]
        if contract.fault:
            raise ContractError(contract.fault)
        return contract
