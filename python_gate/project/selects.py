"""What one `select` of sqlglot's tree does to the rows that it reads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope

from python_gate.project import sql_reader
from python_gate.rules import MODEL

# The clauses by which a row's fate depends on other rows, or a row becomes several, in a user's words.
_CLAUSES = {
    "group": "a `group by`",
    "having": "a `having`",
    "distinct": "`distinct`",
    "qualify": "a window",
    "limit": "a limit",
    "offset": "a limit",
    "sample": "a sample",
    "laterals": "a join",
    "pivots": "a pivot",
}
_EXPANDING = ("generate_subscripts", "regexp_split_to_table", "unlist")


def root_scope(statement: str, adapter: str) -> Scope | None:
    """None if sqlglot can't parse the query."""
    tree = sql_reader.tree_of(statement, adapter)
    try:
        return tree and build_scope(tree.unnest())
    except Exception:  # as in parsing
        return None


def own(select: Any, *kinds: Any) -> Iterator[Any]:
    """The nodes of these kinds that belong to this `select`, and not to one inside it."""
    return (node for node in select.find_all(*kinds) if node.find_ancestor(exp.Select) is select)


def inputs(scope: Scope) -> list[tuple[Any, Any]]:
    """What follows `from` and each `join`: its node, and the Scope or the Table that it stands for."""
    select: Any = scope.expression
    clauses = [*own(select, exp.From), *select.args.get("joins", ())]
    return [(clause.this, scope.sources.get(clause.this.alias_or_name, clause.this)) for clause in clauses]


def is_tested(source: Any) -> bool:
    return isinstance(source, exp.Table) and source.name == MODEL


def aggregates(select: Any) -> bool:
    return any(call.find_ancestor(exp.Window, exp.Select) is select for call in select.find_all(exp.AggFunc))


def passes_all_of(select: Any, alias: str) -> bool:
    """Whether a star passes on the columns of that input."""
    return any(isinstance(item, exp.Star) or (item.is_star and item.table == alias) for item in _stars(select))


def _stars(select: Any) -> Iterator[Any]:
    return (item for item in select.expressions if isinstance(item, exp.Star | exp.Column))


def mixes_rows(select: Any) -> str | None:
    """Why it doesn't keep or filter rows one for one, joins and subqueries aside. None if it does."""
    if words := next((words for clause, words in _CLAUSES.items() if select.args.get(clause)), None):
        return words
    if any(own(select, exp.Window)):
        return "a window"
    if aggregates(select):
        return "an aggregate"
    calls = (call.name.lower() for call in own(select, exp.Anonymous))
    if any(own(select, exp.Unnest, exp.Explode)) or any(name in _EXPANDING for name in calls):
        return "`unnest`"
    return None
