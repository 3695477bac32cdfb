"""What a dbt project promises about its tables, rendered to SQL. Plain values: no dbt, no Jinja, no I/O."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, NamedTuple

from python_gate.errors import ContractError
from python_gate.result import CheckKind
from python_gate.rules import Rule, Template
from python_gate.sql import Relation

LoadMode = Literal["append", "merge", "replace"]
Place = tuple[str, str, str]  # of a table: database, schema and identifier
_NO_RELATION = Relation("")


@dataclass(frozen=True)
class Column:
    """A declared column, with its `meta.dq`."""

    name: str
    data_type: str | None = None
    description: str = ""
    location: str = ""
    from_: str | None = None  # the setting `from`: another heading, or a path into a nested record
    format: tuple[str, ...] = ()
    finer_digits: Literal["fail", "cut"] = "fail"
    decimal_mark: str | None = None
    unit: str | None = None
    negative: Literal["minus", "parentheses", "trailing"] = "minus"
    timezone: str | None = None
    optional: bool = False
    sensitive: bool | None = None  # False clears a column that may come from a sensitive one


class Settings(NamedTuple):
    """A table's `meta.dq`, laid over its source's."""

    load: LoadMode = "append"
    key: tuple[str, ...] = ()
    newer_by: str | None = None
    absent_keys: Literal["keep", "clear"] = "keep"
    deleted_when: str | None = None
    replace_by: tuple[str, ...] = ()
    undo_days: float = 7
    min_rows: int | None = None
    max_rows: int | None = None
    learn_volume: bool = False
    row_failures: str = "fail"
    max_quarantine_rate: float = 0.1
    quarantine_uri: str | None = None
    extra_columns: str = "add"
    null_values: tuple[str, ...] = ()
    encoding: str = "utf-8"
    sheet: tuple[str, ...] = ()
    header_rows: int | None = None  # None: one, unless the file looks as if it had two
    skip_lines: str | None = None
    separator: str | None = None
    quote: Literal["double", "none"] | None = None  # None: double, unless a quote mark may be text
    escape: Literal["double", "backslash"] = "double"
    records_at: str | None = None
    inherit: bool = True

    @property
    def identifying(self) -> tuple[str, ...]:
        """The columns that say which stored rows a batch's row takes the place of."""
        return tuple(filter(None, (*self.key, self.newer_by, *self.replace_by)))


_NO_SETTINGS = Settings()


@dataclass(frozen=True)
class Test:
    """One data test with dbt's configuration. With no `rule`, only real dbt can run it."""

    __test__ = False  # keeps pytest from collecting it

    name: str
    test: str
    id: str  # unique in its table, and unchanged when a threshold is edited
    columns: tuple[str, ...] = ()
    rule: Rule | None = None
    kind: CheckKind = "data"
    skip: str | None = None  # why it can't run on a batch
    needs_dbt: str | None = None  # why only real dbt can run it
    # The tables whose columns it asks for while it compiles, each as a query. It gets a rule once those are known.
    asks_columns: Mapping[str, Template] = field(default_factory=dict)
    fault: str | None = None  # what is wrong with it
    via: str | None = None  # the staging model that it is written on, if a source inherits it
    source_columns: tuple[str, ...] = ()  # the lower-case names of those that a message shows for a bad row
    inherit: bool = True
    reads_sensitive: bool = False  # another table that it reads has a sensitive column, or comes from one that has
    hides_count: bool = False  # its `fail_calc` may give a sensitive value
    as_written: str | None = None  # what it expects, if `env_var` fills in an argument or a setting
    hides_settings: bool = False  # `env_var` fills in its `where`, a threshold or its description
    severity: str = "error"
    warning_fails: bool = False  # under dbt's `warn_error`
    warn_if: str = "!= 0"
    error_if: str = "!= 0"
    fail_calc: str = "count(*)"
    where: str | None = None
    limit: int | None = None
    row_failures: str | None = None
    references: tuple[Relation, ...] = ()  # the stored tables that it reads besides the tested rows
    owner: str | None = None
    description: str = ""  # why it has this threshold
    arguments: dict[str, Any] = field(default_factory=dict)
    location: str = ""
    unique_id: str = ""  # dbt's; empty for a check that `dbt test` doesn't run

    @property
    def has_default_thresholds(self) -> bool:
        """Whether any failure at all counts, and each counts as one."""
        return (self.fail_calc, self.warn_if, self.error_if, self.limit) == ("count(*)", "!= 0", "!= 0", None)

    @property
    def expected(self) -> str:
        """What it asks for, in words that hold no value of the environment."""
        if not self.rule:
            return self.as_written or self.description or f"{self.name} to pass"
        words = self.as_written or self.rule.expects
        if self.hides_settings:
            return f"{words} (with settings from the environment)"
        if self.where:
            words += f", where {self.where}"
        if self.has_default_thresholds or not self.unique_id:  # a source's own freshness has its limits in its words
            return words
        limits = f"warn if {self.warn_if}"
        if self.severity == "error":
            limits += f", fail if {self.error_if}"
        return f"{words} ({limits})"

    @property
    def only_warns(self) -> bool:
        return self.severity == "warn" and not self.warning_fails

    @property
    def reject_reason(self) -> str:
        """How the quarantine names it."""
        subject = self.name if self.test == "singular" else ", ".join(self.columns)
        if not subject and self.rule:
            subject = self.rule.expects
        reason = f"{self.test}({subject})"
        return f"{reason} via {self.via}" if self.via else reason

    def may_wait_for_other_tables(self, known: Collection[Relation]) -> bool:
        """An inherited test only warns if it reads a table that isn't known as it will be: that may be loaded later."""
        return self.via is not None and any(relation not in known for relation in self.references)

    @property
    def tolerates_failures(self) -> bool:
        """Whether the verdict may depend on how many rows fail, and not just on whether any does."""
        conditions = {condition.replace(" ", "") for condition in (self.warn_if, self.error_if)}
        return self.fail_calc != "count(*)" or not conditions <= {"!=0", "<>0", ">0", ">=1"}


@dataclass(frozen=True)
class Sensitive:
    """The columns of a table whose values are never shown, by lower-case name. It is false if there are none.

    Any name but those in `shown` is among them, since a feed or a model may give a secret a new name.
    """

    shown: frozenset[str] | None = None  # None: every column
    cleared: frozenset[str] = frozenset()  # those marked `sensitive: false`

    def __bool__(self) -> bool:
        return self.shown is not None

    def __contains__(self, name: object) -> bool:
        return self.shown is not None and name not in self.shown

    def for_test(self, test: Test) -> Sensitive:
        return Sensitive(self.cleared, self.cleared) if test.reads_sensitive else self


class Lineage(NamedTuple):
    """Where a model's columns come from. Names are in lower case. The default is that of the source itself."""

    inputs: Mapping[str, tuple[str, ...]] = {}  # for each column that the SQL names, those of the source that it reads
    copies: Mapping[str, str] = {}  # of these, the ones that are a column of the source as it is
    passes_rest: bool = True  # a star passes on all the others

    def of(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(found for name in names for found in self.inputs.get(name, (name,))))

    def copy_of(self, name: str) -> str | None:
        return self.copies.get(name) if name in self.inputs or not self.passes_rest else name


class StagingModel(NamedTuple):
    """A model that keeps or filters the rows of one source, one for one. In its SQL, MODEL is the source."""

    name: str
    relation: Relation
    place: Place
    query: Template
    numbered: Template  # the same, passing on each row's number
    lineage: Lineage
    names: frozenset[str]  # all that its SQL has, in lower case
    ambiguous: frozenset[str] = frozenset()  # names that mean a whole row unless the source has such a column
    filters: bool = True
    collates: bool = True
    upstream: tuple[str, ...] = ()  # the staging models between it and the source
    location: str = ""
    owner: str | None = None


@dataclass(frozen=True)
class Contract:
    """One table: a source table (`shop.orders`), or a model, seed or snapshot (`orders`)."""

    name: str
    kind: str = "source"
    relation: Relation = _NO_RELATION  # of an ephemeral model: its query, if that can be compiled
    database: str = ""
    schema: str = "main"
    identifier: str = ""
    columns: tuple[Column, ...] = ()
    tests: tuple[Test, ...] = ()
    settings: Settings = _NO_SETTINGS
    key_tests: tuple[Test, ...] = ()  # what `key`, `newer_by` and `replace_by` ask for
    owner: str | None = None
    description: str = ""
    meta: dict[str, Any] = field(default_factory=dict)  # all of it, for what other tools keep there
    location: str = ""
    unique_id: str = ""
    is_external: bool = False  # a source that dbt reads from files; `relation` is the SQL that reads them
    reader: tuple[str, str] | None = None  # of such a source: that SQL before and after its one path
    unserved: str | None = None  # why no batch can be judged for this source, though dbt can test it
    materialized: str = ""  # as dbt builds it; empty for a source
    audited: bool = False  # whether `dq.audit()` tests it before it is published
    models: tuple[StagingModel, ...] = ()  # of a source: those whose tests it inherits, parents first
    other_models: tuple[tuple[str, str], ...] = ()  # those that read it and lend nothing, each with the reason
    downstream: tuple[str, ...] = ()  # of a source: the names of all tables that are built from it
    sensitive_upstream: bool = False  # a table that it is built from has a sensitive column
    sensitive_in_models: frozenset[str] = frozenset()  # of a source: its columns that a staging model marks
    fault: str | None = None  # what is wrong with this contract; other tables still work
    volatile: bool = False  # an argument may render differently next time, so the cache doesn't hold

    @property
    def tests_for_dbt(self) -> list[Test]:
        """Those that guard a batch, and have no SQL here."""
        return [test for test in self.tests if not test.rule and not test.skip]

    @property
    def reads_other_tables(self) -> bool:
        """Whether a test may read a table or a file besides this one."""
        return any(test.rule is None or test.rule.reads.other_tables for test in self.tests if not test.skip)

    @property
    def sensitive(self) -> Sensitive:
        """`macros/history/sensitive.sql` has the same rule for dbt's own runs."""
        marked = self.sensitive_in_models | {column.name.lower() for column in self.columns if column.sensitive}
        cleared = frozenset(column.name.lower() for column in self.columns if column.sensitive is False) - marked
        if not marked and not self.sensitive_upstream:
            return Sensitive(None, cleared)
        if self.kind in ("source", "seed"):
            return Sensitive(frozenset(column.name.lower() for column in self.columns) - marked, cleared)
        return Sensitive(cleared, cleared)

    def undeclared(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those of these columns that the contract doesn't name."""
        declared = {name.lower() for name in (*(column.name for column in self.columns), *self.settings.identifying)}
        return tuple(name for name in names if name.lower() not in declared)

    def hidden_names(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those of these columns whose very names may be sensitive values, such as the keys of a JSON object."""
        return self.undeclared(names) if self.sensitive else ()

    def shown_name(self, column: str) -> str:
        return "undeclared column" if self.hidden_names([column]) else column


class Lake(NamedTuple):
    """Where a profile has a DuckLake. Its connection string may hold a password, and isn't kept."""

    position: int  # 0 for the profile's `path`, else its place in `attach`, from 1
    catalog: Path | None  # if that is a file


class Database(NamedTuple):
    """One of the catalogs of a dbt-duckdb profile: its `path`, or an entry of `attach`."""

    name: str
    path: Path | None = None  # None unless it is a local DuckDB file
    read_only: bool = False
    storage_version: str | None = None  # for a new file, if the profile asks for one
    unserved: str | None = None  # what it is instead of such a file, in words
    lake: Lake | None = None

    @property
    def file(self) -> Path | None:
        """Its own, or its catalog's."""
        return self.lake.catalog if self.lake else self.path


class Target(NamedTuple):
    """The part of a dbt profile that the gate needs. It holds no credentials."""

    adapter: str = "duckdb"
    database: str = "memory"  # where dbt builds, and records its runs
    schema: str = "main"
    profile: str = ""
    name: str = ""
    databases: tuple[Database, ...] = ()  # the first is the one that unqualified names refer to
    settings: tuple[tuple[str, str], ...] = ()  # those that change what SQL means
    login: tuple[tuple[str, Any], ...] = ()  # of Postgres
    has_extras: bool = False  # DuckDB needs the profile's `extensions` or `secrets`
    unloaded: tuple[str, ...] = ()  # the profile's keys for what dbt loads into DuckDB, and the gate doesn't

    def find(self, database: str) -> Database | None:
        """DuckDB ignores the case of names."""
        return next((each for each in self.databases if each.name.lower() == database.lower()), None)

    @property
    def path(self) -> Path | None:
        found = self.find(self.database)
        return found.path if found else None


class Project(NamedTuple):
    name: str
    folder: Path
    profiles_dir: Path
    target: Target
    tables: dict[str, Contract]  # by name, which no two share
    default_selector: str | None = None  # its definition
    vars: Mapping[str, Any] = {}  # as the caller gave them
    cache: Path | None = None  # how the names start of the files that hold for this parse
    named_target: str | None = None  # if the caller named one, so that a suggested command must too
    home: Path = Path(".dq")  # the folder of the cache

    @classmethod
    def bare(cls, target: Target) -> Project:
        """For calls that have no dbt project."""
        return cls("", Path.cwd(), Path.cwd(), target, {})

    def state_dir(self, server: str) -> Path:
        """For the small files of state of a warehouse that is no file. `server` tells it from others."""
        return self.home / f"state-{zlib.crc32(repr((self.target.name, server)).encode()):08x}"

    def databases_with_history(self, write: bool = False) -> list[str]:
        """A source's runs and rejects are kept in its own file, as a transaction can write to only one."""
        sources = (table for table in self.tables.values() if table.kind == "source" and not table.is_external)
        found = (self.target.find(name) for name in (self.target.database, *(table.database for table in sources)))
        others = [
            each
            for each in found
            if each and (each.path or each.lake) and each != self.target.find(self.target.database)
        ]
        return [self.target.database, *dict.fromkeys(each.name for each in others if not (write and each.read_only))]

    def sources_named(self, table: str) -> list[Contract]:
        """By `source.table` or, failing that, by `table`."""
        sources = {name: contract for name, contract in self.tables.items() if contract.kind == "source"}
        if table in sources:
            return [sources[table]]
        return [contract for name, contract in sources.items() if name.split(".", 1)[1] == table]

    def source(self, table: str) -> Contract:
        """The sound contract of the one source table of that name."""
        named = self.sources_named(table)
        if len(named) != 1:
            sources = [name for name, contract in self.tables.items() if contract.kind == "source"]
            near = [contract.name for contract in named] or get_close_matches(table, sources, 3, 0.5) or sources[:10]
            advice = f"Did you mean {' or '.join(near)}?" if near else "Declare one: `dq suggest FILE` prints its YAML."
            raise ContractError(f"The dbt project in {self.folder} has no source table {table!r}. {advice}")
        [contract] = named
        if refusal := contract.fault or contract.unserved:
            raise ContractError(refusal)
        return contract
