"""A contract that is yet to be pasted into a project, and its dbt YAML with comments."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from python_gate import sql


class Jinja(str):
    """Text that dbt should render. All other text is escaped, so that it stays as it is."""


@dataclass
class Test:
    __test__ = False  # keeps pytest from collecting it

    test: str
    arguments: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    why: str = ""
    name: str = ""
    description: str = ""


@dataclass
class Column:
    name: str
    quote: bool = False
    data_type: str = ""
    why: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    tests: list[Test] = field(default_factory=list)


@dataclass
class Table:
    source: str
    name: str
    settings: dict[str, tuple[Any, str]] = field(default_factory=dict)  # `meta.dq`: each value with its reason
    tests: list[Test] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)


def escaped(text: str) -> str:
    """dbt renders Jinja in YAML, and takes an argument that looks like `var(...)` for a call."""
    text = re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)
    return "{{ '' }}" + text if re.match(r"\s*(env_var|ref|var|source|doc)\s*\(", text) else text


def document(tables: Iterable[Table], heading: str) -> str:
    by_source: dict[str, list[Table]] = {}
    for table in tables:
        by_source.setdefault(table.source, []).append(table)
    lines = [*_comment(heading), "sources:" if by_source else "sources: []"]
    for source, own in by_source.items():
        lines += [f"  - name: {_flow(source)}", "    tables:"]
        lines += _indented(6, (line for table in own for line in _table(table)))
    return "\n".join(lines) + "\n"


def _table(table: Table) -> Iterator[str]:
    yield f"- name: {_flow(table.name)}"
    if table.settings:
        yield from ("  config:", "    meta:", "      dq:")
    for name, (value, why) in table.settings.items():
        yield from _indented(8, [*_comment(why), f"{name}: {_flow(value)}"])
    yield from _indented(2, _tests(table.tests))
    if table.columns:
        yield "  columns:"
    for column in table.columns:
        yield from _indented(4, _column(column))


def _column(column: Column) -> Iterator[str]:
    yield from _comment(column.why)
    # Quotes around a whole name are taken for SQL's.
    yield "- name: " + _flow(f'"{column.name}"' if re.fullmatch('["`].*["`]', column.name) else column.name)
    config = column.settings and {"meta": {"dq": column.settings}}
    yield from _indented(2, _pairs(quote=column.quote, data_type=column.data_type, config=config))
    # dbt's `quote` doesn't double a quote mark, but an argument overrides what it wrote.
    yield from _indented(
        2, _tests(column.tests, {"column_name": Jinja(sql.name(column.name))} if '"' in column.name else {})
    )


def _tests(tests: list[Test], extra: dict[str, Any] | None = None) -> Iterator[str]:
    if tests:
        yield "data_tests:"
    for test in tests:
        arguments = test.arguments | (extra or {})
        body = _pairs(name=test.name, description=test.description, arguments=arguments, config=test.config)
        yield from _indented(2, [*_comment(test.why), f"- {test.test}{':' if body else ''}", *_indented(4, body)])


def _pairs(**values: Any) -> list[str]:
    return [f"{key}: {_flow(value)}" for key, value in values.items() if value]


def _indented(spaces: int, lines: Iterable[str]) -> list[str]:
    return [" " * spaces + line for line in lines]


def _comment(text: str) -> list[str]:
    return ["# " + "".join(char if char.isprintable() else " " for char in text)] if text else []


def _flow(value: Any) -> str:
    """A value as one line of YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    style = None
    if isinstance(value, str):
        value = str(value) if isinstance(value, Jinja) else escaped(value)
        style = '"' if "'" in value or not value.isprintable() else None
    dumped = yaml.safe_dump([value], default_flow_style=True, default_style=style, allow_unicode=True, width=math.inf)
    return dumped.strip()[1:-1]
