"""Read a model's SQL: whether it keeps or filters rows one for one, and where its columns come from.

Verdicts come from this SQL, so sqlglot never writes it. The row's number is put into dbt's own text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope

from python_gate.batch import ROW
from python_gate.contract import Lineage
from python_gate.project import selects, sql_reader
from python_gate.rules import MODEL, Template

_WHOLE_ROW = "a value that is made of the whole row"
_MARK = re.compile(r"_dq_at_(\d+)")  # a comment after a `select`, with its place in the text


class NotOneForOne(Exception):
    """The text says why."""


class Read(NamedTuple):
    numbered: Template
    lineage: Lineage
    names: frozenset[str]
    ambiguous: frozenset[str]
    filters: bool
    collates: bool


def read(query: Template, of_parent: Lineage, adapter: str) -> Read:
    """In the query, MODEL is the model's one parent."""
    text = query.bind({MODEL: MODEL})
    context = sql_reader.Context(adapter)
    scope = selects.root_scope(_marked(text, context.dialect), adapter)
    if scope is None:
        raise NotOneForOne("its SQL can't be parsed")
    chain = list(_chain(scope))
    lineage = of_parent
    ambiguous = set()
    for select, alias in reversed(chain):
        if alias in _bare_names(select) and alias not in lineage.inputs:  # DuckDB takes it for a column if it can
            if not lineage.passes_rest:
                raise NotOneForOne(f"it has {_WHOLE_ROW}")
            ambiguous.add(alias)
        lineage = _through(select, alias, lineage)
    for at in sorted((_place(select) for select, alias in chain if not selects.passes_all_of(select, alias)))[::-1]:
        text = f"{text[:at]} {ROW}, {text[at:]}"
    filters = any(select.args.get("where") for select, _ in chain)
    collates = scope.expression.find(exp.Collate) is not None
    names = frozenset(word.name.lower() for word in scope.expression.find_all(exp.Identifier))
    return Read(sql_reader.template(text, context), lineage, names, frozenset(ambiguous), filters, collates)


def _marked(text: str, dialect: str) -> str:
    """sqlglot's tree has no places, but it keeps comments."""
    try:
        tokens = sqlglot.tokenize(text, dialect)
    except SqlglotError:
        return text
    for token, following in reversed(list(pairwise(tokens))):
        if token.token_type == TokenType.SELECT:
            items_start = (following if following.token_type == TokenType.ALL else token).end + 1
            text = f"{text[: token.end + 1]} /* _dq_at_{items_start} */ {text[token.end + 1 :]}"
    return text


def _place(select: Any) -> int:
    if found := _MARK.search(" ".join(select.comments or ())):
        return int(found[1])
    raise NotOneForOne("its SQL can't be parsed")


def _chain(source: Any) -> Iterator[tuple[Any, str]]:
    """Each `select` from the outermost to the one that reads the parent, with its name for what it reads."""
    while isinstance(source, Scope):
        select = source.expression
        if isinstance(select, exp.SetOperation):
            raise NotOneForOne("it has a union")
        read = selects.inputs(source) if isinstance(select, exp.Select) else []
        if len(read) != 1:
            raise NotOneForOne("it has a join" if read else "its rows don't come from the source")
        [(node, source)] = read
        if words := selects.mixes_rows(select) or _hides_columns(select, node):
            raise NotOneForOne(f"it has {words}")
        yield select, node.alias_or_name
    if not selects.is_tested(source):
        raise NotOneForOne("its rows don't come from the source")


def _hides_columns(select: Any, node: Any) -> str | None:
    """What reads other rows, or would take the row's number for one of the columns."""
    expressions = [*select.expressions, *filter(None, [select.args.get("where")])]
    if any(expression.find(exp.Table) for expression in expressions):
        return "a subquery"
    if node.args.get("sample") or node.args.get("pivots"):
        return "a sample or a pivot"
    renames = node.alias_column_names or (isinstance(select.parent, exp.CTE) and select.parent.alias_column_names)
    if renames or any(selects.own(select, exp.Columns, exp.PositionalColumn)):
        return "columns that are picked by a pattern or a position"
    values = [expression for expression in expressions if not expression.is_star]
    if any(value.find(exp.Star) for value in values):
        return _WHOLE_ROW
    return "`rowid`" if "rowid" in _bare_names(select) else None


def _bare_names(select: Any) -> set[str]:
    return {column.name for column in selects.own(select, exp.Column) if not column.table}


def _through(select: Any, alias: str, below: Lineage) -> Lineage:
    """The lineage of what a `select` gives, from that of what it reads."""
    has_star = selects.passes_all_of(select, alias)
    inputs = dict(below.inputs) if has_star else {}
    copies = dict(below.copies) if has_star else {}
    earlier: dict[str, tuple[str, ...]] = {}
    for name, value in _items(select):
        columns = [*value.find_all(exp.Column)]
        # With another qualifier than the table's, it is a field of a column.
        names = [column.name if column.table in ("", alias) else column.table for column in columns]
        read = (found for each in names for found in (*below.of([each]), *earlier.get(each, ())))
        is_bare = isinstance(value, exp.Column) and value.table in ("", alias)
        # Of two columns with one name, the first keeps it, and a star may bring that one.
        original = below.copy_of(value.name) if is_bare and not has_star and name not in earlier else None
        inputs[name] = earlier[name] = tuple(dict.fromkeys(read))
        copies.pop(name, None)
        if original:
            copies[name] = original
    return Lineage(inputs, copies, has_star and below.passes_rest)


def _items(select: Any) -> Iterator[tuple[str, Any]]:
    """Each name that the select list gives, takes away or changes, with its expression."""
    for item in select.expressions:
        if not item.is_star:
            yield item.alias_or_name, item.unalias()
            continue
        star = item if isinstance(item, exp.Star) else item.this
        for key, changes in star.args.items():
            for change in changes if isinstance(changes, list) else ():
                if key == "rename":
                    yield change.this.name, exp.null()
                yield change.alias_or_name, change.this if change.alias else exp.null()
