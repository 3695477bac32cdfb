"""Add a line to the file of a model or a snapshot. The line changes neither the compiled SQL nor the other lines."""

from __future__ import annotations

import ast
import codecs
import json
import re
from typing import NamedTuple

from python_gate.project.graph import Node


class Line(NamedTuple):
    """One statement, as each language spells it."""

    sql: str
    python: str


OPT_OUT = Line("{{ config(meta={'dq_audit': false}) }}", 'dbt.config(meta={"dq_audit": False})')


def depends_on(parent: Node, project: str) -> Line:
    names = [parent["name"]] if parent["package_name"] == project else [parent["package_name"], parent["name"]]
    arguments = ", ".join(map(json.dumps, names))
    if parent.get("version") is not None:
        arguments += f", v={json.dumps(parent['version'])}"
    # A bare comment would be run as well, and each unit test of the model would then need rows for the parent.
    sql = "{% if not execute %}-- depends_on: {{ ref(" + arguments.replace('"', "'") + ") }}{% endif %}"
    return Line(sql, f"dbt.ref({arguments})  # depends_on: a test of this model reads it")


def add(content: bytes, node: Node, line: Line) -> bytes | None:
    """The node's file with the line in it. None if it has no place for one, as a seed or a snapshot in YAML hasn't."""
    newline = b"\r\n" if b"\r\n" in content else b"\n"
    file = node["original_file_path"]
    if file.endswith(".py"):
        return _before_return(content, line.python.encode() + newline)
    if not file.endswith(".sql"):
        return None
    if node["resource_type"] == "snapshot":
        return _in_snapshot(content, node["name"], newline + line.sql.encode())
    start = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    return content[:start] + line.sql.encode() + newline + content[start:]


def _in_snapshot(content: bytes, name: str, line: bytes) -> bytes | None:
    tag = rb"\{%-?\s*snapshot\s+" + re.escape(name.encode()) + rb"\s*-?%\}"
    for found in re.finditer(rb"(?s)\{#.*?#\}|(" + tag + rb")", content):
        if found[1]:  # and not in a comment
            return content[: found.end()] + line + content[found.end() :]
    return None


def _before_return(content: bytes, line: bytes) -> bytes | None:
    """dbt requires a function `model` whose last statement is its `return`."""
    functions = [node for node in ast.walk(ast.parse(content)) if isinstance(node, ast.FunctionDef)]
    last = next(function for function in functions if function.name == "model").body[-1]
    lines = content.splitlines(keepends=True)
    indent = lines[last.lineno - 1][: last.col_offset]
    if not indent.isspace():  # the `return` shares its line
        return None
    lines.insert(last.lineno - 1, indent + line)
    return b"".join(lines)
