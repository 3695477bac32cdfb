"""Plain functions, for a script with no dbt project. Each builds a contract and calls the engine."""

from __future__ import annotations

import datetime as dt
import logging
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from python_gate import sql
from python_gate.contract import Column, Contract, Database, Project, Settings, Target, Test
from python_gate.destinations.duckdb.warehouse import no_warehouse, warehouse
from python_gate.engine import checks, decide
from python_gate.engine.dtypes import dtype_faults
from python_gate.errors import ContractError, DataQualityError
from python_gate.gate import flow
from python_gate.job import Call, Job
from python_gate.outputs.announce import notify as notify
from python_gate.project import lines, settings, sql_reader
from python_gate.result import Check, Result
from python_gate.sql import Relation

log = logging.getLogger("dq")


@dataclass(frozen=True)
class CheckConfig:
    table: str
    key: str | Sequence[str]
    required: Sequence[str]
    min_rows: int
    max_rows: int | None = None
    amount_col: str | None = "amount"
    ts_col: str | None = "updated_at"
    max_lag: dt.timedelta = dt.timedelta(hours=26)
    row_failures: str = "fail"
    quarantine_uri: str | None = None

    @classmethod
    def from_yaml(cls, path: str | Path) -> CheckConfig:
        try:
            given = yaml.safe_load(Path(path).read_bytes())
            top = lines.read(Path(path), str(path))
        except (OSError, yaml.YAMLError) as error:
            raise ContractError(f"Can't read {path}: {error}") from None
        values = settings.checked(given, settings.PLAIN, lambda name: str(top[name]), "the file")
        if missing := [name for name in ("table", "key") if name not in values]:
            raise ContractError(f"{path} has no `{missing[0]}`. Add it.")
        values.pop("batch_failures", None)
        lag = {"max_lag": dt.timedelta(hours=values.pop("max_lag_hours"))} if "max_lag_hours" in values else {}
        lists = {name: list(values.get(name, ())) for name in ("key", "required")}
        return cls(**{"min_rows": 1, **values, **lists, **lag})


def run_checks(df: pd.DataFrame, cfg: CheckConfig) -> Result:
    """Check the key, the required columns, the volume, the amounts and freshness, and report every failure at once."""
    return _judge(_contract(df, cfg, "warehouse"), df)


def guarded_load(df: pd.DataFrame, cfg: CheckConfig, database: str | Path | None = None) -> Result:
    """Check the frame, then merge it on its key into `cfg.table` of `database`, DQ_DATABASE or warehouse.duckdb."""
    if not isinstance(database, str | os.PathLike | None) or str(database).startswith(":memory:"):
        raise ContractError("`database` must be the path of a DuckDB file. Give the path, not a connection.")
    path = Path(database or os.environ.get("DQ_DATABASE") or "warehouse.duckdb").expanduser().resolve()
    file = Database(path.name.split(".")[0] or "warehouse", path)
    target = Target(database=file.name, databases=(file,))
    project = Project.bare(target)
    job = Job(_contract(df, cfg, target.database), df)
    try:
        [result] = flow.run(warehouse(project, file), project, [job], Call.new("load"))
    except DataQualityError as error:  # the alert has gone out; as in it, no value of the data is logged
        failed = [
            f"{check.name}: {check.summary}" for check in error.result.checks if check.status in ("fail", "error")
        ]
        log.error("%s was blocked. %s", cfg.table, ". ".join(failed))
        raise
    return result


def assert_schema(df: pd.DataFrame, dtypes: Mapping[str, Any]) -> Result:
    """Logical types are compared: `string` accepts `str` and object text, and `int64` accepts `Int32`."""
    contract = Contract("frame")
    found = [checks.of_fault(contract, fault) for fault in dtype_faults(_frame(df), dtypes)]
    return _raised(_result(df, found or [checks.own(contract, "schema", "pass", "the given dtypes")]))


def check_null_rate(df: pd.DataFrame, column: str, threshold: float = 0.05, severity: str = "fail") -> Result:
    return _one(df, _test("null_rate", column, severity, max_rate=threshold))


def check_range(
    df: pd.DataFrame, column: str, min_val: Any = None, max_val: Any = None, severity: str = "fail"
) -> Result:
    """The bounds are allowed values. Nulls pass."""
    test = _test("accepted_range", column, severity, min_value=_bound(min_val), max_value=_bound(max_val))
    is_numeric = any(isinstance(bound, numbers.Real | Decimal) for bound in (min_val, max_val))
    return _one(df, test, columns=_numeric_if_blank(_frame(df), column) if is_numeric else ())


def check_referential(
    df: pd.DataFrame,
    fk_column: str,
    reference_df: pd.DataFrame | Callable[[], pd.DataFrame],
    pk_column: str,
    severity: str = "fail",
) -> Result:
    """A null foreign key passes. If `reference_df` is a function that raises, the check warns and goes on."""
    test = _test("dbt_relationships", fk_column, severity, to="reference", field=sql.name(pk_column))
    try:
        reference = reference_df() if callable(reference_df) else reference_df
    except Exception as error:  # its text may hold a connection string
        found = f"the reference could not be fetched ({type(error).__name__})"
        return _raised(_result(df, [Check(test.name, test.test, "skipped", [fk_column], found=found, warns=True)]))
    reference = _frame(reference, "reference_df")
    if pk_column not in (*reference.columns, *reference.index.names):
        raise ContractError(
            f"The reference has no column {pk_column!r}. Name one of: {', '.join(map(str, reference))}."
        )
    return _one(df, test, {"reference": _narrowed(reference, [pk_column])})


def check_row_count(df: pd.DataFrame, min_rows: int, max_rows: int | None = None, severity: str = "fail") -> Result:
    return _one(
        pd.DataFrame({"row": range(len(_frame(df)))}),
        _test("row_count", None, severity, min_rows=min_rows, max_rows=max_rows),
    )


def _frame(given: object, name: str = "df") -> pd.DataFrame:
    if not isinstance(given, pd.DataFrame):
        raise ContractError(f"`{name}` is {type(given).__name__}. Give a pandas DataFrame.")
    return given


def _numeric_if_blank(df: pd.DataFrame, name: str | None) -> tuple[Column, ...]:
    """A column with no value would count as text, which can't be compared with a number."""
    blank = [
        label for label in df.columns if str(label).lower() == str(name).lower() and df[label].isna().to_numpy().all()
    ]
    return tuple(Column(str(label), "double") for label in blank[:1])


def _bound(value: Any) -> Any:
    if value is not None and pd.isna(value) is True:
        raise ContractError(f"A bound is {value}. Give a value, or None for no bound.")
    if isinstance(value, numbers.Real | Decimal):
        if abs(value) == float("inf"):
            return None
        return value.item() if hasattr(value, "item") else value
    return None if value is None else sql.literal(str(value))


def _test(macro: str, column: str | None, severity: str = "fail", **arguments: Any) -> Test:
    if severity not in ("fail", "warn"):
        raise ContractError(f"severity is {severity!r}. Use 'fail' or 'warn'.")
    if not isinstance(column, str | None):
        raise ContractError(f"The column's name {column!r} isn't text. Use `df.rename(columns=str)`.")
    columns = (column,) if column else ()
    if column:
        arguments["column_name"] = sql.name(column)
    rule = sql_reader.rule(macro, arguments, sql_reader.Context())
    test = macro.removeprefix("dbt_")
    name = ".".join([test, *columns])
    severity = "warn" if severity == "warn" else "error"
    return Test(name, test, name, columns, rule, kind=sql_reader.kind_of(rule), severity=severity)


def _contract(df: pd.DataFrame, cfg: CheckConfig, database: str) -> Contract:
    if not isinstance(cfg, CheckConfig):
        raise ContractError(f"`cfg` is {type(cfg).__name__}. Give a CheckConfig.")
    if not isinstance(cfg.max_lag, dt.timedelta):
        raise ContractError(f"`max_lag` is {cfg.max_lag!r}. Give a timedelta, such as timedelta(hours=26).")
    df = _frame(df)
    given = {name: getattr(cfg, name) for name in ("key", "min_rows", "max_rows", "row_failures", "quarantine_uri")}
    chosen = settings.table_settings({**given, "load": "merge"}, lambda name: f"CheckConfig of {cfg.table}")
    required = [cfg.required] if isinstance(cfg.required, str) else cfg.required or ()
    tests = [_test("dbt_not_null", column) for column in required]
    present = {str(name).lower() for name in (*df.columns, *df.index.names)}
    optional = [
        _test("accepted_range", cfg.amount_col, min_value=0) if cfg.amount_col else None,
        _test("freshness", cfg.ts_col, max_lag_hours=cfg.max_lag / dt.timedelta(hours=1)) if cfg.ts_col else None,
    ]
    for test in filter(None, optional):
        tests.append(test if test.columns[0].lower() in present else replace(test, skip="the frame has no such column"))
    columns = [*map(Column, [*chosen.key, *required]), *_numeric_if_blank(df, cfg.amount_col)]
    schema, _, identifier = cfg.table.rpartition(".")
    return Contract(
        name=cfg.table,
        relation=Relation(sql.name(database, schema or "main", identifier)),
        database=database,
        schema=schema or "main",
        identifier=identifier,
        columns=tuple({column.name.lower(): column for column in columns}.values()),
        tests=tuple(tests),
        settings=chosen,
        key_tests=settings.key_tests(chosen, "", None),
    )


def _narrowed(df: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Other columns are no business of a check of one."""
    return df[list(columns)] if set(columns) <= set(df.columns) else df


def _one(
    df: pd.DataFrame, test: Test, beside: Mapping[str, pd.DataFrame] | None = None, columns: tuple[Column, ...] = ()
) -> Result:
    columns = columns or tuple(map(Column, test.columns))
    relation = Relation(sql.name("warehouse", "main", "frame"))
    contract = Contract("frame", relation=relation, columns=columns, tests=(test,), settings=Settings(min_rows=0))
    return _judge(contract, _narrowed(_frame(df), test.columns) if columns else df, beside)


def _judge(contract: Contract, df: pd.DataFrame, beside: Mapping[str, pd.DataFrame] | None = None) -> Result:
    nowhere = no_warehouse(os.getpid())
    job = Job(contract, df, frames=beside or {})
    [result] = flow.run(nowhere, nowhere.project, [job], Call.new("check"))
    return _raised(result)


def _result(df: pd.DataFrame, found: list[Check]) -> Result:
    status = decide.status_of(found)
    loaded = 0 if status == "blocked" else len(df)
    return Result("frame", status, len(df), loaded, 0, found, command="check")


def _raised(result: Result) -> Result:
    result = replace(result, in_project=False)
    if result.status == "blocked":
        raise DataQualityError(result)
    for check in result.checks:
        if check.status == "warn" or check.warns:
            log.warning("%s: %s", check.name, check.summary)
    return result
