"""Before version 16, Postgres wants a name for each query in a `from`. The engine's SQL gives many of them none."""

from __future__ import annotations

import re
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
    |[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"(?:[^"]|"")*"|(?P<tag>\$\w*\$).*?(?P=tag)
    |\w+|\S""",
    re.DOTALL | re.VERBOSE,
)
_STARTS_QUERY = {"select", "with", "values", "union", "except", "intersect"}
_HAS_FROM = {"select", "update", "delete", "merge"}
_IS_NO_ALIAS = {
    *("where", "group", "order", "having", "window", "limit", "offset", "union", "except", "intersect"),
    *("join", "inner", "left", "right", "full", "cross", "natural", "on", "using", ")", ",", ";", ""),
}


@dataclass
class _Bracket:
    is_table: bool = False  # it stands where a table may
    is_query: bool = False
    has_from: bool = False  # unlike in `extract(year from ...)`


def named(statement: str) -> str:
    tokens = [token for token in _TOKEN.finditer(statement) if not token["comment"]]
    words = ["", "", *(token[0].lower() for token in tokens), ""]
    brackets = [_Bracket()]
    parts: list[str] = []
    copied = 0
    for token, earlier, before, word, after in zip(tokens, words, words[1:], words[2:], words[3:], strict=False):
        inner = brackets[-1]
        if word == "(":
            is_table = (
                inner.has_from and before in ("from", "join", "using") and (earlier, before) != ("distinct", "from")
            )
            brackets.append(_Bracket(is_table))
        elif word == ")" and len(brackets) > 1:
            brackets.pop()
            if inner.is_query and after == ")" and not brackets[-1].has_from:  # a query in two pairs of brackets
                brackets[-1].is_query = True
            if inner.is_table and inner.is_query and after in _IS_NO_ALIAS:
                parts += [statement[copied : token.end()], f" _dq_t{len(parts)}"]
                copied = token.end()
        else:
            inner.is_query |= word in _STARTS_QUERY
            inner.has_from |= word in _HAS_FROM
    return "".join([*parts, statement[copied:]])
