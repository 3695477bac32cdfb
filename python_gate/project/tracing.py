"""Rewrite a test's query so that each failure carries the numbers of the rows that it came from.

No verdict comes from a trace, and the engine proves what one finds by testing the other rows again.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from python_gate.project import selects, sql_reader
from python_gate.rules import MODEL, ROWS, Template
from python_gate.sql import Relation


class Traced(NamedTuple):
    trace: Template | None = None
    row_by_row: bool = False


def traced(query: Template, adapter: str) -> Traced:
    scope = selects.root_scope(query.bind({MODEL: MODEL}), adapter)
    if scope is None:
        return Traced()
    row_by_row = _uses(scope) == 1 and _is_row_by_row(scope)
    if not _carry(scope, {}):
        return Traced()
    relations = tuple(Relation(name) for name in query.placeholders)
    context = sql_reader.Context(adapter, relations=relations)
    return Traced(sql_reader.template(scope.expression.sql(context.dialect, comments=False), context), row_by_row)


def _uses(source: Any) -> int:
    """How often a query reads the tested rows."""
    if not isinstance(source, Scope):
        return int(selects.is_tested(source))
    if isinstance(source.expression, exp.Select):
        parts = [*(each for _, each in selects.inputs(source)), *source.subquery_scopes]
    else:
        parts = [part for part in source.traverse() if part.parent is source and not part.is_cte]
    return sum(_uses(part) for part in parts if part is not source)


def _is_row_by_row(source: Any) -> bool:
    """Whether each row that comes out depends on one tested row only. It is asked of a query that reads them once."""
    if not isinstance(source, Scope):
        return True
    select = source.expression
    # A function that sqlglot doesn't know may be an aggregate.
    if not isinstance(select, exp.Select) or selects.mixes_rows(select) or any(selects.own(select, exp.Anonymous)):
        return False
    read = [each for _, each in selects.inputs(source)]
    joins = select.args.get("joins", ())
    if any(join.side in ("RIGHT", "FULL") or join.method in ("POSITIONAL", "ASOF") for join in joins):
        return False
    if read and _uses(read[0]):
        return _is_row_by_row(read[0])
    inner = [each for each, join in zip(read[1:], joins, strict=False) if not join.side and join.kind in ("", "INNER")]
    return any(_uses(each) and _is_row_by_row(each) for each in inner)


def _carry(source: Any, done: dict[int, bool]) -> bool:
    """Give a query the column ROWS, if its rows come from particular tested rows. Says whether it has it."""
    if not isinstance(source, Scope):
        return selects.is_tested(source)
    if id(source) not in done:
        done[id(source)] = False
        done[id(source)] = isinstance(source.expression, exp.Select) and _carry_through(source, done)
    return done[id(source)]


def _carry_through(scope: Scope, done: dict[int, bool]) -> bool:
    select: Any = scope.expression
    is_grouped = _has_groups(select)
    if not is_grouped and (selects.aggregates(select) or select.args.get("having")):  # all rows would be to blame
        return False
    node = next((node for node, source in selects.inputs(scope) if _carry(source, done)), None)
    if node is None:
        return False
    has_star = selects.passes_all_of(select, node.alias_or_name)
    numbers: Any = exp.column(ROWS, node.alias_or_name or None)
    distinct = select.args.get("distinct")
    if distinct and not distinct.args.get("on") and not is_grouped and not has_star:
        select.set("distinct", None)
        select.set("group", exp.Group(expressions=[exp.convert(at + 1) for at in range(len(select.expressions))]))
        is_grouped = True
    if is_grouped:
        numbers = exp.Anonymous(this="string_agg", expressions=[numbers, exp.convert(",")])
    if not has_star:
        select.select(exp.alias_(numbers, ROWS), copy=False)
    return True


def _has_groups(select: Any) -> bool:
    """Packages group by a constant where the user gives no columns."""
    group = select.args.get("group")
    if not group:
        return False
    constants = {item.alias for item in select.expressions if isinstance(item.unalias(), exp.Literal)}
    constants |= {str(at) for at, item in enumerate(select.expressions, 1) if isinstance(item.unalias(), exp.Literal)}
    return not group.expressions or any(key.name not in constants for key in group.expressions)
