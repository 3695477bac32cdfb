"""Translate a SodaCL file (Soda Core 3) to dbt's YAML. What has no equivalent is listed, never dropped."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from python_gate import draft, sql
from python_gate.errors import ContractError
from python_gate.soda import checks, values
from python_gate.soda.checks import NAME, Options, unquoted
from python_gate.soda.thresholds import Untranslatable, passing

_TABLE = rf"(?:({NAME})\.)?({NAME}|[\w-]+)"
_SECTION = re.compile(rf"(checks for|filter|configurations for)\s+{_TABLE}\s*(?:\[\s*(.+?)\s*\])?")
_METRIC = re.compile(r"(\w+)\s*(?:\((.*)\))?\s*((?:[<>=!]|between\b|not\s+between\b).*)?", re.S)
_NAMES = rf"\(?\s*({NAME}(?:\s*,\s*{NAME})*)\s*\)?"
_REFERENCE = re.compile(rf"values in\s*{_NAMES}\s*must\s+(not\s+)?exist in\s+{_TABLE}\s*{_NAMES}")
_OPTIONS = ("name", "filter", "warn", "fail", "fail condition", "fail query", *checks.VALIDITY)
_NO_VERDICT = ("samples limit", "samples columns", "collect failed rows", "failed rows query", "attributes", "identity")
# Soda accepts these under `configurations for`, and then applies them to no check.
_IGNORED_CONFIGURATIONS = ("invalid values", "invalid regex")
_REQUIRED = "fail: when required column missing"


def translate(path: Path, source: str = "raw") -> tuple[str, list[str]]:
    """The YAML, and a line for each check that it leaves out."""
    try:
        top = yaml.compose(path.read_text("utf-8-sig"), yaml.BaseLoader)
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise ContractError(f"Can't read {path} as YAML: {error}\nGive a SodaCL file of checks.") from None
    if not isinstance(top, yaml.MappingNode):
        raise ContractError(f"{path} has no section such as `checks for orders:`. Give a SodaCL file of checks.")
    reader = _Reader(path, source)
    for header, body in sorted(top.value, key=_reading_order):
        with reader.listing(header):
            reader.section(header, body)
    left_out = [line for _, line in sorted(reader.left_out)]
    return draft.document(reader.tables.values(), f"Translated from {path.name} by `dq import soda`."), left_out


def _reading_order(section: tuple[yaml.Node, yaml.Node]) -> int:
    """Checks use the variables, filters and configurations, wherever those stand."""
    header = str(section[0].value)
    if header == "variables":
        return 0
    return 2 if header.startswith("checks") else 1


class _Reader:
    def __init__(self, path: Path, source: str) -> None:
        self.path = path
        self.source = source
        self.tables: dict[tuple[str, str], draft.Table] = {}
        self.left_out: list[tuple[int, str]] = []
        self.variables: dict[str, str] = {}
        self.filters: dict[tuple[str, str, str], str] = {}  # by source, table and the filter's name
        # By source and table, then by column. Soda matches the names as they are written, with their case and quotes.
        self.configured: dict[tuple[str, str], dict[str, Options]] = {}
        self.names: set[str] = set()

    @contextmanager
    def listing(self, node: yaml.Node) -> Iterator[None]:
        try:
            yield
        except Untranslatable as why:
            first = node.value[0][0] if isinstance(node, yaml.MappingNode) and node.value else node
            line = node.start_mark.line + 1
            text = first.value if isinstance(first.value, str) else "..."
            self.left_out.append((line, f"{self.path}:{line}: `{text}`: {why}."))

    def value(self, node: yaml.Node) -> Any:
        """Dicts, lists and text. Only the items of a list may be numbers."""
        if isinstance(node, yaml.MappingNode):
            return {str(self.value(key)): self.value(item) for key, item in node.value}
        if isinstance(node, yaml.SequenceNode):
            return [self.list_item(item) for item in node.value]
        for name in re.findall(r"\$\{\s*(.*?)\s*\}", node.value):
            if name not in self.variables:
                raise Untranslatable(f"the variable {name} has no value here; give it one under `variables`")
        return re.sub(r"\$\{\s*(.*?)\s*\}", lambda found: self.variables[found[1]], node.value)

    def list_item(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.ScalarNode) and node.style is None and "${" not in node.value:
            return values.of_unquoted(node.value)
        return self.value(node)

    def table(self, schema: str | None, name: str) -> draft.Table:
        source = unquoted(schema) if schema else self.source
        name = unquoted(name)
        return self.tables.setdefault((source.lower(), name.lower()), draft.Table(source, name))

    def section(self, header: yaml.Node, body: yaml.Node) -> None:
        if header.value == "variables" and isinstance(body, yaml.MappingNode):
            for name, value in body.value:
                self.variables[str(name.value)] = str(self.value(value))
            return
        found = _SECTION.fullmatch(str(self.value(header)))
        if not found or not isinstance(body, yaml.SequenceNode if found[1] == "checks for" else yaml.MappingNode):
            raise Untranslatable("only lists under `checks for TABLE` are translated; move its checks to one")
        table = self.table(found[2], found[3])
        filter_key = (table.source, table.name, found[4])
        configured = self.configured.setdefault((table.source, found[3]), {})
        if found[1] == "filter":
            if isinstance(where := self.value(body).get("where"), str):
                self.filters[filter_key] = where
        elif found[1] == "configurations for":
            self.configure(configured, body)
        elif found[4] and filter_key not in self.filters:
            raise Untranslatable(f"the filter {found[4]} is missing or wasn't translated; declare it with a `where`")
        else:
            for node in body.value:
                with self.listing(node):
                    self.check(table, self.value(node), self.filters.get(filter_key), configured)

    def configure(self, configured: dict[str, Options], body: yaml.Node) -> None:
        for key, value in body.value:
            with self.listing(key):
                option, _, column = str(self.value(key)).partition(" for ")
                if option in _IGNORED_CONFIGURATIONS:
                    raise Untranslatable(f"Soda ignores `{option}` here; move it under each check that needs it")
                configured.setdefault(column.strip(), {})[option] = self.value(value)

    def check(self, table: draft.Table, check: Any, where: str | None, configured: dict[str, Options]) -> None:
        line, options = next(iter(check.items())) if isinstance(check, dict) and len(check) == 1 else (check, {})
        if not isinstance(line, str) or not isinstance(options := options or {}, dict):
            raise Untranslatable("a check is one line with its options indented under it; correct it")
        if line == "attributes":
            return
        if line == "schema":
            return self.schema(table, options)
        column, tests = self.tests(table, line.strip(), options, configured)
        if "fail query" in options and "fail condition" not in options:
            where = None  # Soda runs the query as it is written, without the table's filter
        filters = [text.strip() for text in (where, options.get("filter")) if text]
        if any("\\" in text for text in filters):
            raise Untranslatable("dbt rereads the backslashes of a `where`; write the filter without them")
        for test in tests:
            if conditions := [*filters, *filter(None, [test.config.get("where")])]:
                test.config["where"] = conditions[0] if len(conditions) == 1 else f"({') and ('.join(conditions)})"
            level = " warn" if len(tests) > 1 and test.config.get("severity") else ""
            test.name = self.new_name((options.get("name") or f"{table.name} {_subject(line)}") + level)
            test.description = options.get("name") or line
        if re.fullmatch(NAME, column):
            _column(table, column).tests += tests
            return
        for test in tests:
            if test.test in ("not_null", "accepted_values", "dq.null_rate", "dq.accepted_range"):
                test.arguments["column_name"] = draft.Jinja(f"({column})")  # dbt renders no column name
        table.tests += tests

    def tests(
        self, table: draft.Table, line: str, options: Options, configured: dict[str, Options]
    ) -> tuple[str, list[draft.Test]]:
        """What the check is about, which may be a column, and its tests."""
        if line == "failed rows":
            _refuse_filter(options, "`failed rows`")
            return "", [checks.failed_rows(table.name, _checked(options))]
        if found := _REFERENCE.fullmatch(line):
            _refuse_filter(options, "a reference check")
            if _checked(options).keys() & {"warn", "fail"}:
                raise Untranslatable("a reference check takes no `warn` or `fail`; remove it")
            parent = self.table(found[3], found[4])
            columns = re.findall(NAME, found[1])
            fields = re.findall(NAME, found[5])
            test = checks.reference(columns, f"source({parent.source!r}, {parent.name!r})", fields, bool(found[2]))
            if parent is table and test.test != "relationships":
                raise Untranslatable("only one column can refer to its own table; write it as a singular test")
            return found[1], [test]
        if not (found := _METRIC.fullmatch(line)):
            advice = "use `dq.reconciles`" if "same as" in line else "see `learn_volume` and `dq.change`"
            raise Untranslatable(f"no test means the same; {advice}")
        name = found[1]
        argument = (found[2] or "").strip()
        if f"{name} expression" in options:
            _refuse_filter(options, "a metric's own expression")
        shared = configured.get(argument, {})
        own = _checked(options, f"{name} expression")
        options = _checked(shared) | own
        options |= {key: own[key] + shared[key] for key in checks.LISTS if key in own and key in shared}
        if re.fullmatch("`[^`]+`", argument):
            argument = sql.name(unquoted(argument))
        return argument, checks.metric(name, argument, passing(found[3] or "", options), options)

    def schema(self, table: draft.Table, options: Options) -> None:
        rules: Options = {}
        for level in ("fail", "warn"):
            given = options.get(level, {})
            rules |= (
                {f"{level}: {rule}": value for rule, value in given.items()} if isinstance(given, dict) else {level: 0}
            )
        if required := rules.pop(_REQUIRED) if isinstance(rules.get(_REQUIRED), list) else None:
            counts = " + ".join(f"count({sql.name(_column(table, str(name)).name)})" for name in required)
            why = "The gate requires every declared column. This makes `dbt test` need them too."
            name = self.new_name(str(options.get("name") or f"{table.name} required columns"))
            table.tests.append(draft.Test("dq.aggregate", {"expression": counts, "min_value": 0}, {}, why, name))
        if rules or not required:
            raise Untranslatable(
                f"`{'`, `'.join(rules) or 'schema'}` has no equivalent; a declared column is required unless it is"
                " `optional`, `data_type` gives its type, and `extra_columns` says what happens to others"
            )

    def new_name(self, words: str) -> str:
        """dbt refuses two tests that differ in their config alone, unless they are named."""
        name = stem = re.sub(r"\W+", "_", words.lower()).strip("_")[:60] or "check"
        copy = 1
        while name in self.names:
            name = f"{stem}_{(copy := copy + 1)}"
        self.names.add(name)
        return name


def _subject(line: str) -> str:
    return re.split(r"[<>=!]|\b(?:not\s+)?between\b", line)[0]


def _refuse_filter(options: Options, check: str) -> None:
    """Soda logs an error and judges every row, so a test with the filter would pass where Soda fails."""
    if "filter" in options:
        raise Untranslatable(f"Soda applies no `filter` to {check}; remove it, or make it a filter of the table")


def _checked(options: Options, *more: str) -> Options:
    for key, value in options.items():
        if key in _NO_VERDICT:
            continue
        if key not in (*_OPTIONS, *more):
            advice = (
                f"use `{key.removesuffix('format')}regex`" if key.endswith(" format") else "write it as a singular test"
            )
            raise Untranslatable(f"`{key}` has no equivalent; {advice}")
        listed = key in checks.LISTS
        if not value or isinstance(value, list) != listed:
            raise Untranslatable(f"`{key}` must be {'a list of values' if listed else 'text'}; correct it")
        if isinstance(value, dict):
            raise Untranslatable(f"`{key}` must be one condition; split the check")
        if listed and not values.are_of_one_kind(value):
            raise Untranslatable(f"Soda takes only texts or only numbers as `{key}`; put all in quotes, or none")
    return options


def _column(table: draft.Table, written: str) -> draft.Column:
    name = unquoted(written)
    column = next((column for column in table.columns if column.name.lower() == name.lower()), None)
    if column is None:
        table.columns.append(column := draft.Column(name))
    column.quote |= name != written or not re.fullmatch(NAME, name)
    return column
