"""Add an item to a list in a YAML file's text, and leave its comments and layout alone.

A library that loads and dumps YAML, such as ruamel.yaml, also rewrites lines that weren't to change.
"""

from __future__ import annotations

import json
import textwrap
from collections.abc import Sequence
from typing import Any

import yaml


def append(text: str, path: Sequence[str], item: Any) -> str | None:
    """The text with `item` last in the list under `path`. None if that would change anything else, as an alias can."""
    plain = text.replace("\r\n", "\n")
    if plain and not plain.endswith("\n"):
        plain += "\n"
    try:
        edited = _edit(plain, path, item)
        if yaml.safe_load(edited) != _with(yaml.safe_load(plain), path, item):
            return None
    except (yaml.YAMLError, TypeError):
        return None
    return edited.replace("\n", "\r\n") if "\r\n" in text else edited


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _with(document: Any, path: Sequence[str], item: Any) -> Any:
    if not path:
        return [*as_list(document), item]
    return {**(document or {}), path[0]: _with(dict(document or {}).get(path[0]), path[1:], item)}


def block(path: Sequence[str], item: Any) -> str:
    """The YAML of a list with this one item, under `path`."""
    if path:
        key = yaml.safe_dump([path[0]], allow_unicode=True)[2:-1]
        return f"{key}:\n{textwrap.indent(block(path[1:], item), '  ')}"
    return f"- {json.dumps(item)}\n" if isinstance(item, str) else yaml.safe_dump([item])


def _edit(text: str, path: Sequence[str], item: Any) -> str:
    node = yaml.compose(text, yaml.SafeLoader)
    column = -2
    in_flow = False
    rest = list(path)
    while rest and isinstance(node, yaml.MappingNode):
        found = [(key, value) for key, value in node.value if key.value == rest[0]]
        if not found:
            break
        column = found[-1][0].start_mark.column
        in_flow = bool(node.flow_style)
        node = found[-1][1]
        del rest[0]
    if node is None:
        return text + block(rest, item)
    start = node.start_mark.index
    end = _end(node)
    inline = json.dumps(_with(None, rest, item))

    def below(indent: int, gap: str = "") -> str:
        at = text.index("\n", end - 1) + 1
        return text[:at] + gap + textwrap.indent(block(rest, item), " " * indent) + text[at:]

    if node.tag.endswith(":null"):
        return below(column + 2) if start == end and not in_flow else f"{text[:start]} {inline}{text[end:]}"
    if rest or isinstance(node, yaml.SequenceNode):
        if not isinstance(node, yaml.CollectionNode):
            raise TypeError
        if not node.flow_style:
            first = node.value[0][0] if rest else node
            return below(first.start_mark.column, "\n" if len(rest) == len(path) else "")
        at = _end(node.value[-1][1] if rest else node.value[-1]) if node.value else end - 1
        return f"{text[:at]}{', ' if node.value else ''}{inline[1:-1]}{text[at:]}"
    # One value where a list may stand: make it a list first.
    old = text[start:end]
    head = text[:start].rstrip(" ")
    if in_flow:
        return _edit(f"{text[:start]}[{old}]{text[end:]}", path, item)
    lead = text[:start] if head.endswith("\n") else f"{head}\n{' ' * (column + 2)}"
    return _edit(f"{lead}- {textwrap.indent(old, '  ')[2:]}{text[end:]}", path, item)


def _end(node: yaml.Node) -> int:
    """Where a node's own text ends. A block's end mark lies past the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
    return int(node.end_mark.index)
