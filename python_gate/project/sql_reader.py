"""Read a test's SQL with sqlglot: where it names tables, and what it reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sqlglot
from sqlglot import Token, TokenType, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from python_gate import sql
from python_gate.project import macros
from python_gate.result import CheckKind
from python_gate.rules import (
    ANYTHING,
    CLOCK,
    MODEL,
    MeasureRule,
    Placeholder,
    Reads,
    ReferenceRule,
    RowRule,
    Rule,
    Template,
    UniqueRule,
)

_SELECT = "select "  # put before an expression, to make it a statement
EPHEMERAL = "__dbt__cte__"  # how dbt's name for an ephemeral model starts
_NOW = {"now", "today", "get_current_timestamp", "transaction_timestamp", "clock_timestamp"}
_NAMES = (TokenType.VAR, TokenType.IDENTIFIER)


class Context(NamedTuple):
    """What a rule's SQL is written for."""

    adapter: str = "duckdb"
    identifier: str = "batch"  # the tested table's own name, by which SQL may call its rows
    relations: tuple[str, ...] = ()  # the tables that it may name, as dbt names them
    where: str | None = None  # the test's filter
    thresholds: tuple[str, ...] = ()  # its conditions on the failures, which may name their columns

    @property
    def quote_mark(self) -> str:
        return macros.quote_mark(self.adapter)

    @property
    def dialect(self) -> str:
        """sqlglot's name for the adapter's SQL."""
        return self.adapter if self.adapter in ("spark", "postgres") else "duckdb"


def rule(macro: str, arguments: dict[str, Any], context: Context) -> Rule:
    """Render the macro `rule_<macro>`, and parse what it returns."""
    fields = macros.rule_fields(macro, arguments, context.adapter)
    if context.where:
        fields["where"] = f"{context.where}\n"  # in case it ends in a comment
    templates = {
        name: template(fields[name], context)
        for name in ("fails", "among", "parents", "query", "where")
        if fields.get(name)
    }
    given: dict[str, Any] = {**fields, **templates, "reads": _reads_of(fields, templates.values(), context)}
    for name in ("key", "per"):
        if name in fields:
            given[name] = tuple(fields[name])
    if "query" in fields:
        return MeasureRule(**given)
    if "parents" in fields:
        return ReferenceRule(**given)
    if "key" in fields:
        return UniqueRule(**given, key_columns=_bare_columns(fields["key"], context.dialect))
    return RowRule(**given)


def kind_of(rule: Rule) -> CheckKind:
    return "freshness" if isinstance(rule, MeasureRule) and rule.freshness else "data"


def template(text: str, context: Context) -> Template:
    """The SQL, cut wherever it names the tested rows, the clock or one of the context's tables."""
    statement = _SELECT + text
    parts: list[str | Placeholder] = []
    position = len(_SELECT)
    for start, end, placeholder in sorted([*_placeholders(statement, context), *_files(statement, context)]):
        parts += [statement[position:start], placeholder]
        position = end
    return Template((*parts, statement[position:]))


def reads_of_query(query: Template, context: Context) -> Reads:
    """Of a whole statement, with the test's thresholds."""
    return _reads_of({"query": f"select * from ({query.bind({})}\n)"}, [query], context._replace(where=None))


def around_path(relation: str) -> tuple[str, str] | None:
    """An external source's SQL before and after its path, if it is one path or a call whose first argument is."""
    tokens = _tokens(relation, "duckdb")
    at = 2 if len(tokens) > 2 and tokens[1].token_type == TokenType.L_PAREN else 0
    if len(tokens) <= at or tokens[at].token_type != TokenType.STRING:
        return None
    return relation[: tokens[at].start], relation[tokens[at].end + 1 :]


def names_in(condition: str) -> frozenset[str] | None:
    """The lower-case names in a condition on one row of DuckDB. None if the text is more than that."""
    statement = f"select 1 where {condition}"
    tree = _parsed(statement, "duckdb")
    found = _reads(statement, Context())
    if tree is None or found.has_window or found.has_subquery:
        return None
    clauses = {clause for clause, value in tree.args.items() if value}
    return frozenset(found.columns) if clauses == {"expressions", "where"} else None


def _placeholders(statement: str, context: Context) -> Iterator[tuple[int, int, Placeholder]]:
    """Each placeholder, after its start and its end in the text."""
    known = _known_names(context)
    for name in _dotted_names(_tokens(statement, context.dialect)):
        if placeholder := known.get(name.lower_parts):
            if name.has_alias:
                placeholder = placeholder._replace(alias="")
            yield name.words[0].start, name.words[-1].end + 1, placeholder
        elif len(name.words) > 2 and (placeholder := known.get(name.lower_parts[:-1])):
            yield name.words[0].start, name.words[-2].end + 1, placeholder._replace(is_qualifier=True)


def _files(statement: str, context: Context) -> Iterator[tuple[int, int, Placeholder]]:
    """As `_placeholders`, for external sources: each is a path, or SQL that reads one."""
    tokens = _tokens(statement, context.dialect)
    for relation in dict.fromkeys(context.relations):
        own = _tokens(relation, context.dialect)
        if _is_a_name(own):
            continue
        for at, before in enumerate(tokens):
            words = tokens[at + 1 : at + 1 + len(own)]
            is_read = before.token_type in (TokenType.FROM, TokenType.JOIN, TokenType.COMMA)
            if is_read and [word.text for word in words] == [word.text for word in own]:
                yield words[0].start, words[-1].end + 1, Placeholder(relation)


def _is_a_name(tokens: Sequence[Token]) -> bool:
    return not any(token.token_type in (TokenType.STRING, TokenType.L_PAREN) for token in tokens)


def _known_names(context: Context) -> dict[tuple[str, ...], Placeholder]:
    known: dict[tuple[str, ...], Placeholder] = {
        (MODEL,): Placeholder(MODEL, sql.name(context.identifier, mark=context.quote_mark)),
        (CLOCK,): Placeholder(CLOCK),
    }
    for relation in context.relations:
        tokens = _tokens(relation, context.dialect)
        if _is_a_name(tokens) and (len(tokens) > 1 or relation.startswith(EPHEMERAL)):
            [name] = _dotted_names(tokens)
            placeholder = Placeholder(relation, sql.name(name.words[-1].text, mark=context.quote_mark))
            known[name.lower_parts] = placeholder
            known.setdefault(name.lower_parts[-2:], placeholder)  # it may be written without its database
    return known


class _DottedName(NamedTuple):
    words: tuple[Token, ...]
    has_alias: bool

    @property
    def lower_parts(self) -> tuple[str, ...]:
        return tuple(word.text.lower() for word in self.words)


def _dotted_names(tokens: Sequence[Token]) -> list[_DottedName]:
    """Each name, with all the words that dots join to it."""
    names: list[_DottedName] = []
    types = [None, *(token.token_type for token in tokens), None]
    for before, token, after in zip(types, tokens, types[2:], strict=False):
        has_alias = after in (TokenType.ALIAS, *_NAMES)
        if before == TokenType.DOT and names:
            names[-1] = _DottedName((*names[-1].words, token), has_alias)
        elif token.token_type in _NAMES or after == TokenType.DOT:
            names.append(_DottedName((token,), has_alias))
    return names


@lru_cache(maxsize=4096)
def _tokens(text: str, dialect: str) -> Sequence[Token]:
    try:
        return sqlglot.tokenize(text, dialect)
    except SqlglotError:  # such as a quote that is never closed, which the warehouse will report
        return ()


def _reads_of(fields: dict[str, Any], templates: Iterable[Template], context: Context) -> Reads:
    expressions = [*fields.get("key", ()), fields.get("child"), fields.get("fails"), fields.get("among"), context.where]
    statements = [fields.get("query"), *(_SELECT + expression for expression in expressions if expression)]
    parts = [_reads(statement, context) for statement in statements if statement]
    other_statements = [fields.get("parents"), *(_SELECT + threshold for threshold in context.thresholds)]
    others = [_reads(statement, context) for statement in other_statements if statement]
    return Reads(
        columns=tuple(dict.fromkeys(name for part in parts for name in part.columns)),
        other_columns=tuple(name for part in others for name in part.columns),
        row_names=frozenset(name for part in parts for name in part.row_names),
        tables=frozenset(name for each in templates for name in each.placeholders) - {MODEL, CLOCK},
        has_window=any(part.has_window for part in parts),
        has_subquery=any(part.has_subquery for part in parts),
        any_column=any(part.any_column for part in (*parts, *others)),
        other_tables=any(part.other_tables for part in (*parts, *others)),
        today=any(part.today for part in parts),
    )


def tree_of(statement: str, adapter: str = "duckdb") -> Any:
    """A query to walk or to change, with its names in lower case. None if sqlglot can't parse it."""
    try:
        tree = normalize_identifiers(sqlglot.parse_one(statement, Context(adapter).dialect), Context(adapter).dialect)
    except Exception:  # sqlglot's builders of functions raise more than its own errors
        return None
    return tree if isinstance(tree, exp.Query) else None


@lru_cache(maxsize=4096)
def _parsed(statement: str, dialect: str) -> exp.Select | None:
    try:
        tree = sqlglot.parse_one(statement, dialect)
    except Exception:  # sqlglot's builders of functions raise more than its own errors
        return None
    return tree if isinstance(tree, exp.Select) else None


@lru_cache(maxsize=4096)
def _reads(statement: str, context: Context) -> Reads:
    tree = _parsed(statement, context.dialect)
    if tree is None:
        return ANYTHING
    words = sorted(tree.find_all(exp.Identifier, exp.Var), key=lambda word: word.meta.get("start", len(statement)))
    tables = {context.identifier.lower(), *(table.alias_or_name.lower() for table in tree.find_all(exp.Table))}
    own_tables = {MODEL, *(cte.alias for cte in tree.find_all(exp.CTE))}
    bare_columns = {column.name.lower() for column in tree.find_all(exp.Column) if not column.table}
    return Reads(
        columns=tuple(dict.fromkeys(word.name.lower() for word in words if not _names_a_table(word))),
        row_names=frozenset(bare_columns & tables),
        has_window=tree.find(exp.Window) is not None,
        has_subquery=any(query is not tree for query in tree.find_all(exp.Select)),
        any_column=tree.find(exp.Columns, exp.PositionalColumn) is not None or _has_open_star(tree),
        other_tables=any(table.db or table.name not in own_tables for table in tree.find_all(exp.Table)),
        today=_reads_today(tree),
    )


def _reads_today(tree: exp.Select) -> bool:
    calls = {call.name.lower() for call in tree.find_all(exp.Anonymous)}
    return bool(calls & _NOW) or any(type(node).__name__.startswith(("Current", "Localtime")) for node in tree.walk())


def _names_a_table(word: Any) -> bool:
    return isinstance(word.parent, exp.Table | exp.TableAlias)


def _has_open_star(tree: exp.Select) -> bool:
    """Whether a star may pass on columns that the SQL doesn't name. One over a subquery or a CTE doesn't."""
    own_tables = {cte.alias for cte in tree.find_all(exp.CTE)}
    for star in tree.find_all(exp.Star):
        select = star.parent
        if isinstance(select, exp.Count):
            continue
        if not isinstance(select, exp.Select):
            return True
        sources = [table for table in select.find_all(exp.Table) if table.parent_select is select]
        if any(table.name not in own_tables for table in sources):
            return True
    return False


def _bare_columns(expressions: Iterable[str], dialect: str) -> frozenset[str]:
    trees = (_parsed(_SELECT + expression, dialect) for expression in expressions)
    selected = [tree.expressions[0] for tree in trees if tree and tree.expressions]
    return frozenset(column.name.lower() for column in selected if isinstance(column, exp.Column) and not column.table)
