"""One of dbt's test nodes -> a Test: with a rule of the gate's if it has one, else with the SQL that dbt compiles."""

from __future__ import annotations

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dbt.flags import get_flags
from sqlglot import exp

from python_gate.contract import Contract, Target, Test
from python_gate.errors import ContractError
from python_gate.project import environment, lines, macros, nodes, settings, sql_reader, tracing
from python_gate.project.arguments import Renderer
from python_gate.project.compiler import AskedForColumns, Compiler, Unfrozen, relation_of
from python_gate.project.overrides import Overrides
from python_gate.rules import MODEL, Placeholder, QueryRule, Rule, Template, inlined
from python_gate.sql import Relation

_CATALOG = re.compile(r"\b(information_schema|pg_catalog|duckdb_\w+\s*\(|pragma_\w+|query_table|describe\s)", re.I)
_OF_AGE = ("recency", "to_have_recent_data")  # how the names of dbt-utils' and dbt-expectations' freshness tests end


class TestReader:
    __test__ = False  # keeps pytest from collecting it

    def __init__(self, compiler: Compiler, target: Target) -> None:
        self.compiler = compiler
        self.overrides = Overrides(compiler)
        self.volatile: set[str] = set()  # the tests whose rule has the time of this parse in it
        self._target = target
        self._renderer = Renderer(compiler)
        self._packages: dict[str, set[str]] = defaultdict(set)
        for macro in compiler.manifest.macros.values():
            self._packages[macro.name].add(macro.package_name)
        flags = get_flags()
        self._warnings_fail = bool(flags.WARN_ERROR or flags.WARN_ERROR_OPTIONS.includes("LogTestResult"))

    def configured(self, node: Any, check_id: str, spot: lines.Spot, owner: str | None) -> Test:
        """A test with no SQL yet."""
        config = node.config
        meta = nodes.meta_of(node)
        subject = macros.call("subject", node.to_dict())
        return Test(
            name=node.name,
            test=subject["test"],
            id=check_id,
            columns=tuple(subject["columns"]),
            kind="freshness" if subject["test"].endswith(_OF_AGE) else "data",
            severity=config.severity.lower(),
            warning_fails=self._warnings_fail,
            warn_if=config.warn_if,
            error_if=config.error_if,
            fail_calc=config.fail_calc,
            where=config.where or None,
            limit=config.limit,
            owner=nodes.owner_in(meta) or owner,
            description=node.description,
            location=str(spot),
            unique_id=node.unique_id,
            **settings.checked(meta.get("dq"), settings.TEST, lambda name: str(spot)),
        )

    def with_sql(self, test: Test, node: Any, tested: Any) -> Test:
        """`tested` is the node of the table that the test belongs to, or None."""
        parents = self.compiler.parents(node)
        try:
            test = self._with_arguments(test, node)
            if reason := self._out_of_reach(parents, tested) or self.overrides.of_running(node):
                raise Unfrozen(reason)
            test = self._with_twin(test, node, tested) or self.compiled(test, node, tested)
        except AskedForColumns as reason:
            return self._asking(replace(test, needs_dbt=str(reason)), parents, tested)
        except Unfrozen as reason:
            others = [parent.relation_name for parent in parents if parent is not tested and parent.relation_name]
            return replace(test, needs_dbt=str(reason), references=tuple(others))
        assert test.rule
        return replace(test, references=references_of(test.rule))

    def compiled(self, test: Test, node: Any, tested: Any) -> Test:
        """Raises Unfrozen."""
        query = self.compiler.template(node)
        if tested:
            query = query.renamed(relation_of(tested), MODEL)
        query = query.inline(self.compiler.ephemeral_parents(node))
        if tested and _reads_past_placeholder(query, tested, self._target.adapter):
            raise Unfrozen("it looks its table up by name")
        words = test.as_written or macros.call("as_written", test.arguments)
        reads = sql_reader.reads_of_query(query, self._context(test, node, tested))
        return replace(test, rule=QueryRule(words, query, reads), source_columns=reads.columns)

    def with_rule(self, test: Test, macro: str, arguments: dict[str, Any], context: sql_reader.Context) -> Test:
        rule = sql_reader.rule(macro, arguments, context._replace(where=test.where, thresholds=_thresholds(test)))
        rule = rule._replace(expects=test.as_written or rule.expects)
        return replace(test, rule=rule, kind=sql_reader.kind_of(rule))

    def _with_arguments(self, test: Test, node: Any) -> Test:
        if not hasattr(node, "test_metadata"):
            return test
        name = node.test_metadata.name
        if not self._rule_name(node) and self._package(node) not in self._packages[f"test_{name}"]:
            advice = f"Did you mean dq.{name}?" if macros.has_rule(name) else "Check its name, and run `dbt deps`."
            raise ContractError(f"No such test is installed. {advice}")
        with self.compiler.watching() as watch:
            try:
                arguments = self._renderer.render(node)
            except AskedForColumns:  # by the name that the renderer's own `ref` gives, so only compiling can answer
                return test
        if watch.reads_clock and self._rule_name(node):
            self.volatile.add(node.unique_id)
        if environment.is_read(watch):
            test = replace(test, as_written=self._as_written(node))
        return replace(test, arguments=arguments)

    def _as_written(self, node: Any) -> str:
        """What a test expects, by its arguments before they are rendered."""
        written = {name: value for name, value in node.test_metadata.kwargs.items() if name != "model"}
        if macro := self._rule_name(node):
            with suppress(ContractError):  # it may insist on a number
                return str(macros.rule_fields(macro, written, self._target.adapter)["expects"])
        return str(macros.call("as_written", written))

    def _out_of_reach(self, parents: list[Any], tested: Any) -> str | None:
        for table in parents:
            database = self._target.find(table.database or "")
            if nodes.has_setting(table, "plugin"):
                return f"it reads {table.name}, which a plugin fills"
            if (
                database
                and database.unserved
                and table is not tested
                and not nodes.has_setting(table, "external_location")
            ):
                return f"it reads {table.name}, whose database is {database.unserved}"
        return None

    def _with_twin(self, test: Test, node: Any, tested: Any) -> Test | None:
        """A rule of the gate's shares one scan with the others. It won't do if the project has changed the test."""
        macro = self._rule_name(node)
        parents = self.compiler.parents(node)
        if not macro or not any(parent is tested for parent in parents):  # dbt may prefer another package's table
            return None
        if node.test_metadata.kwargs.keys() - {"model"} != test.arguments.keys():
            return None
        if self.overrides.of_macro(node, str(self._package(node)), test.arguments):
            return None
        if self.overrides.of_references(node, parents):
            return None
        test = self.with_rule(test, macro, test.arguments, self._context(test, node, tested))
        assert test.rule
        if any(not parent.relation_name for parent in parents if parent is not tested):
            test = replace(test, rule=inlined(test.rule, self.compiler.ephemeral_parents(node)))
        return test

    def _asking(self, test: Test, parents: list[Any], tested: Any) -> Test:
        """dbt's own tables have columns to ask for, and an ephemeral model has none."""
        built = [parent for parent in parents if parent.relation_name]
        names = {parent.relation_name: MODEL if parent is tested else parent.relation_name for parent in built}
        asked = {relation: Template(("select * from ", Placeholder(name))) for relation, name in names.items()}
        return replace(test, asks_columns=asked, references=tuple(name for name in names.values() if name != MODEL))

    def _context(self, test: Test, node: Any, tested: Any) -> sql_reader.Context:
        relations = tuple(map(relation_of, self.compiler.parents(node)))
        identifier = tested.identifier if tested else "batch"
        return sql_reader.Context(self._target.adapter, identifier, relations, thresholds=_thresholds(test))

    def _package(self, node: Any) -> str | None:
        """Whose macro a generic test is: that of its namespace, else the nearest that has one of its name."""
        defined = self._packages[f"test_{node.test_metadata.name}"]
        nearest = (node.package_name, self.compiler.config.project_name, "dbt")
        return node.test_metadata.namespace or next((package for package in nearest if package in defined), None)

    def _rule_name(self, node: Any) -> str | None:
        if not hasattr(node, "test_metadata"):
            return None
        package = self._package(node)
        name = node.test_metadata.name if package == "dq" else f"{package}_{node.test_metadata.name}"
        return str(name) if package in ("dq", "dbt", "dbt_utils") and macros.has_rule(name) else None


def references_of(rule: Rule) -> tuple[Relation, ...]:
    return tuple(Relation(name) for name in sorted(rule.reads.tables))


def with_trace(test: Test, contract: Contract, adapter: str) -> Test:
    """For a source: a compiled test that can name its rows. One that tolerates some must count the stored ones too."""
    if not isinstance(test.rule, QueryRule):
        return test
    trace, row_by_row = tracing.traced(test.rule.query, adapter)
    reads_itself = any(
        relation in test.rule.reads.tables
        for relation in (contract.relation, *(model.relation for model in contract.models))
    )
    row_by_row = row_by_row and not test.tolerates_failures and not reads_itself
    return replace(test, rule=test.rule._replace(trace=trace, row_by_row=row_by_row))


def _thresholds(test: Test) -> tuple[str, ...]:
    return tuple(f"{test.fail_calc}\n {condition}" for condition in (test.warn_if, test.error_if))


def _reads_past_placeholder(query: Template, tested: Any, adapter: str) -> bool:
    """Whether the SQL may reach the stored table in a way in which the batch can't stand in for it."""
    texts = [part for part in query.parts if isinstance(part, str)]
    if any(_CATALOG.search(text) for text in texts):
        return True
    tree = sql_reader.tree_of(query.bind(dict.fromkeys(map(Relation, query.placeholders), MODEL)), adapter)
    if tree is None:
        return False
    own = {cte.alias for cte in tree.find_all(exp.CTE)}
    name = tested.identifier.lower()
    return name not in own and any(table.name == name and not table.db for table in tree.find_all(exp.Table))
