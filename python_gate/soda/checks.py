"""One SodaCL check -> the dbt tests that give Soda Core 3's verdict."""

from __future__ import annotations

import math
import re
from typing import Any

from python_gate import sql
from python_gate.draft import Jinja, Test, escaped
from python_gate.project import sql_reader
from python_gate.soda import values
from python_gate.soda.thresholds import Untranslatable, Zone, number, passing

NAME = r"""(?:"(?:[^"]|"")+"|`[^`]+`|[^\W\d][\w$]*)"""
LISTS = ("valid values", "invalid values", "missing values")
_LIMITS = {
    "valid min": "{} >= {}",
    "valid max": "{} <= {}",
    "valid length": "length({}) = {}",
    "valid min length": "length({}) >= {}",
    "valid max length": "length({}) <= {}",
}
VALIDITY = (*LISTS, *_LIMITS, "valid regex", "invalid regex", "missing regex")
_AGGREGATES = {
    **{name: f"{name}({{}})" for name in ("min", "max", "avg", "sum")},
    **{name: f"{name}({{}})" for name in ("stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp")},
    **{f"{name}_length": f"{name}(length({{}}))" for name in ("min", "max", "avg")},
    "valid_count": "count({})",
}
_SIMPLE_QUERY = re.compile(rf"select\s([^()]+?)\sfrom\s+({NAME})\s+where\s(.+)", re.I | re.S)

Options = dict[str, Any]
Levels = dict[str, Zone]


def unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name[:1] in ('"', "`") else name


def metric(name: str, argument: str, levels: Levels, options: Options) -> list[Test]:
    """The tests for `name(argument)`."""
    if f"{name} expression" in options:
        return _measured(options[f"{name} expression"], levels)
    if name == "row_count":
        return [_row_count(severity, zone.for_counts()) for severity, zone in levels.items()]
    if not argument:
        raise Untranslatable(f"`{name}` needs a column, or a `{name} expression`; add one")
    if name == "freshness":
        return [_freshness(argument, severity, zone) for severity, zone in levels.items()]
    if name == "duplicate_count":
        return [_duplicates(argument, levels)]
    # A row of several columns is never null, so its test would always pass.
    if name.startswith(("missing_", "invalid_", "valid_")) and re.match(rf"{NAME}\s*,", argument):
        raise Untranslatable(f"`{name}` takes one column; write a check for each")
    if name in ("missing_count", "missing_percent"):
        plain = len(missing := _missing(argument, options)) == 1
        keeps = f"not ({' or '.join(missing)})"
        if name == "missing_percent":
            return [_percent(keeps, plain, severity, zone) for severity, zone in levels.items()]
        return [_counted(Test("not_null") if plain else Test("dq.expression", {"expression": keeps}), levels)]
    if name in ("invalid_count", "invalid_percent"):
        return _invalid(argument, name == "invalid_percent", levels, options)
    if name in _AGGREGATES:
        if options.keys() & VALIDITY:
            # Here Soda uses what is invalid only if nothing says what is valid.
            conditions = _valid(argument, options) or _not_invalid(argument, options)
            kept = " and ".join([f"not ({' or '.join(_missing(argument, options))})", *conditions])
            argument = f"case when {kept} then {argument} end"
        return _measured(_AGGREGATES[name].format(argument), levels)
    raise Untranslatable(f"there is no test for `{name}`; write it as a `dq.aggregate` or as a singular test")


def failed_rows(table: str, options: Options) -> Test:
    condition = options.get("fail condition") or _condition_of(options.get("fail query", ""), table)
    end = "\n" if "--" in condition else ""
    test = Test("dq.expression", {"expression": f"not ({condition.strip()}{end})"})
    return _counted(test, passing("" if options.keys() & {"warn", "fail"} else "= 0", options))


def _condition_of(query: str, table: str) -> str:
    """The `where` of a query that returns one row for each bad row of the table."""
    if found := _SIMPLE_QUERY.fullmatch(query.strip().rstrip(";")):
        selected, source, condition = found.groups()
        is_one_select = not re.search(r"\b(distinct|from|select)\b", selected, re.I)
        reads_table = unquoted(source).lower() == table.lower()
        names = sql_reader.names_in(condition)
        if is_one_select and reads_table and names is not None and table.lower() not in names:
            return condition
    raise Untranslatable("only a condition on this table's rows is a test; save the query as a singular test")


def reference(columns: list[str], parent: str, fields: list[str], absent: bool) -> Test:
    """`parent` is a call of `source`. A row is judged if any of its columns has a value."""
    if len(columns) != len(fields):
        raise Untranslatable("its two lists of columns differ in length; correct them")
    if len(columns) == 1 and not absent:
        return Test("relationships", {"to": Jinja(parent), "field": fields[0]})
    found = escaped(f"{' is not null and '.join(columns)} is not null and ({', '.join(columns)}) in ")
    found += f"(select {escaped(', '.join(fields))} from {{{{ {parent} }}}})"
    empty = escaped(f"{' is null and '.join(columns)} is null")
    expression = f"({found}) is not true" if absent else f"({empty}) or ({found}) is true"
    return Test("dq.expression", {"expression": Jinja(expression)})


def _level(test: str, arguments: Options, severity: str, why: str = "") -> Test:
    return Test(test, arguments, {"severity": "warn"} if severity == "warn" else {}, why)


def _bounds(zone: Zone, low: str, high: str) -> Options:
    return {name: value for name, value in ((low, zone.low), (high, zone.high)) if value is not None}


def _counted(test: Test, levels: Levels) -> Test:
    """Set the thresholds of a test whose count of failures is Soda's metric."""
    alarms = {}
    for severity, zone in levels.items():
        zone = zone.for_counts()
        if zone.low is None:
            alarms[severity] = f"> {zone.high}"
        elif zone.high is None:
            alarms[severity] = f"< {zone.low}"
        else:
            alarms[severity] = f"{'' if zone.outside else 'not '}between {zone.low} and {zone.high}"
    # dbt's default is to warn of any failure under the error's threshold; Soda passes those.
    config = {"severity": "error" if "error" in alarms else "warn", "error_if": alarms.get("error", "> 0")}
    config["warn_if"] = alarms.get("warn", config["error_if"])
    test.config |= {name: value for name, value in config.items() if value not in ("error", "> 0")}
    return test


def _aggregate(expression: str, severity: str, zone: Zone) -> Test:
    if zone.low_open or zone.high_open or zone.outside:  # the test's own bounds are inclusive
        expression = f"cast({zone.sql(f'({expression})')} as integer)"
        zone = Zone(low=1)
    return _level("dq.aggregate", {"expression": expression, **_bounds(zone, "min_value", "max_value")}, severity)


def _measured(expression: str, levels: Levels) -> list[Test]:
    return [_aggregate(expression.strip(), severity, zone) for severity, zone in levels.items()]


def _row_count(severity: str, zone: Zone) -> Test:
    bounds = _bounds(zone, "min_rows", "max_rows")
    if zone.outside or min(bounds.values()) < 0:
        return _aggregate("count(*)", severity, zone)
    return _level("dq.row_count", bounds, severity)


def _freshness(column: str, severity: str, zone: Zone) -> Test:
    if zone.low is not None or not re.fullmatch(NAME, column):
        raise Untranslatable("freshness takes one column and a greatest age; write it as `freshness(column) < 1d`")
    if re.search(r"(_at|_ts|time|timestamp)$", unquoted(column), re.I):
        return _level("dq.freshness", {"max_lag_hours": zone.high}, severity)
    arguments = {"column": f"{column} + to_days((typeof({column}) = 'DATE')::int)", "max_lag_hours": zone.high}
    return _level("dq.freshness", arguments, severity, "Soda ages a date from its end. For a time, drop `column`.")


def _duplicates(argument: str, levels: Levels) -> Test:
    if not re.fullmatch(rf"{NAME}(\s*,\s*{NAME})*", argument):
        raise Untranslatable("duplicates are counted on columns; use `unique` with the expression as its `column_name`")
    columns = re.findall(NAME, argument)
    if len(columns) == 1:
        return _counted(Test("unique"), levels)
    # Soda leaves out rows with a null, and counts a repeated key once.
    config = {"where": " is not null and ".join(columns) + " is not null"}
    if any(zone.for_counts() != Zone(high=0) for zone in levels.values()):
        config["fail_calc"] = f"count(distinct ({argument}))"
    return _counted(Test("dq.grain", {"columns": columns}, config), levels)


def _percent(keeps: str, nulls: bool, severity: str, zone: Zone) -> Test:
    """A limit on the percentage of rows where `keeps` is false."""
    if zone.high is None or zone.outside or (zone.low is not None and (zone.low > 0 or zone.low_open)):
        last = -1
    else:
        last = int(Zone(high=round(zone.high * 100, 6), high_open=zone.high_open).for_counts().high or 0)
    if not 0 <= last < 10_000:
        return _aggregate(f"coalesce(round(100 * avg(cast(not ({keeps}) as integer)), 2), 0)", severity, zone)
    edge = (2 * last + 1) / 200
    rate = round(edge / 100 - (0 if math.isclose(round(edge, 2), last / 100) else 1e-12), 12)
    why = f"Up to {last / 100:g}% after Soda's rounding to two decimals."
    test, arguments = ("dq.null_rate", {}) if nulls else ("dq.expression", {"expression": keeps})
    return _level(test, {**arguments, "max_rate": rate}, severity, why)


def _invalid(column: str, percent: bool, levels: Levels, options: Options) -> list[Test]:
    valid = [*_valid(column, options), *_not_invalid(column, options)]
    if not valid:
        raise Untranslatable("nothing says what is valid; add `valid values`, `valid regex` or a limit")
    keeps = " or ".join([*_missing(column, options), " and ".join(valid)])
    if percent:
        return [_percent(keeps, False, severity, zone) for severity, zone in levels.items()]
    given = options.keys() & VALIDITY
    if given <= {"valid min", "valid max"}:
        bounds = {f"{key[-3:]}_value": number(options[key]) for key in ("valid min", "valid max") if key in given}
        test = Test("dq.accepted_range", bounds)
    elif given == {"valid values"} and all(zone.for_counts() == Zone(high=0) for zone in levels.values()):
        # It counts distinct values where Soda counts rows, so it is the same only at zero.
        test = _accepted_values(options["valid values"])
    else:
        test = Test("dq.expression", {"expression": keeps})
    return [_counted(test, levels)]


def _accepted_values(accepted: list[values.Value]) -> Test:
    if all(isinstance(value, str) for value in accepted):
        return Test("accepted_values", {"values": [str(value).replace("'", "''") for value in accepted]})
    unquoted_values = [values.literal(value) if isinstance(value, str) else value for value in accepted]
    return Test("accepted_values", {"values": unquoted_values, "quote": False})


def _named(column: str, options: Options, kind: str) -> list[str]:
    """The predicates for `KIND values` and `KIND regex`. Soda looks for a regex anywhere in the value."""
    predicates = []
    if listed := options.get(f"{kind} values"):
        predicates.append(f"{column} in ({', '.join(map(values.literal, listed))})")
    if regex := options.get(f"{kind} regex"):
        predicates.append(f"regexp_matches({column}::varchar, {sql.literal(regex)})")
    return predicates


def _missing(column: str, options: Options) -> list[str]:
    return [f"{column} is null", *_named(column, options, "missing")]


def _valid(column: str, options: Options) -> list[str]:
    limits = [form.format(column, number(options[key])) for key, form in _LIMITS.items() if key in options]
    return [*_named(column, options, "valid"), *limits]


def _not_invalid(column: str, options: Options) -> list[str]:
    return [f"not {invalid}" for invalid in _named(column, options, "invalid")]
