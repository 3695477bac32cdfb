"""dbt's manifest -> a Contract for each table."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from python_gate import sql
from python_gate.contract import Column, Contract, Settings, Target, Test
from python_gate.errors import ContractError
from python_gate.project import environment, freshness, lines, macros, nodes, settings, sql_reader
from python_gate.project.compiler import Columns, Compiler, Unfrozen
from python_gate.project.data_tests import TestReader
from python_gate.project.inheritance import Inheritance
from python_gate.rules import BlamingRule
from python_gate.sql import Relation

_SOURCE = re.compile(r"source\('(.*)', '(.*)'\)")
_SINGULAR = "it reads other tables, so this singular test runs in `dbt test`, after the load"


class Reader:
    def __init__(self, config: Any, manifest: Any, target: Target, columns: Columns) -> None:
        """`columns` are for the tests that ask for some."""
        self.config = config
        self.manifest = manifest
        self.adapter = target.adapter
        manifest.build_flat_graph()
        manifest.build_parent_and_child_maps()
        self.tests = TestReader(Compiler(config, manifest, columns), target)
        self.with_graph = macros.Macros(self.adapter, manifest.flat_graph, config.project_name)
        built = [node for node in manifest.nodes.values() if node.resource_type in ("model", "seed", "snapshot")]
        self.tables = {node.unique_id: node for node in (*manifest.sources.values(), *built)}
        self.environment = {**manifest.env_vars, **config.project_env_vars}
        described = (column for node in self.tables.values() for column in node.columns.values())
        self.has_sensitive = any("sensitive" in str(nodes.meta_of(column)) for column in described)

    def contracts(self) -> dict[str, Contract]:
        own, readers = self.tests_by_table()
        found = {key: self.contract(node, own[key], readers[key]) for key, node in self.tables.items()}
        inheritance = Inheritance(self.tests, dict(found))
        for unique_id, source in self.manifest.sources.items():
            if not found[unique_id].fault:
                found[unique_id] = inheritance.completed(source)
        contracts = list(found.values())
        if loose := [node for node in own[None] if node.config.enabled]:  # singular tests that name no table
            project = Contract(self.name(self.config.project_name), "project")
            contracts.append(self.with_tests(project, None, loose, lines.Spot("")))
        return {contract.name: _with_hidden_counts(contract) for contract in contracts}

    def tests_by_table(self) -> tuple[dict[str | None, list[Any]], dict[str | None, list[Any]]]:
        """Each table's own test nodes, and the singular tests of other tables that read it."""
        own = defaultdict(list)
        readers = defaultdict(list)
        for node in self.manifest.nodes.values():
            if node.resource_type != "test":
                continue
            if hasattr(node, "test_metadata"):
                own[self.tested_id(node)].append(node)
            elif node.config.enabled:
                first, *others = sorted({*node.depends_on.nodes} & self.tables.keys()) or [None]
                own[first].append(node)
                for other in others:
                    readers[other].append(node)
        return own, readers

    def tested_id(self, test: Any) -> str | None:
        """The table that a generic test is written on. A source's test says so only in its argument `model`."""
        if source := _SOURCE.search(test.test_metadata.kwargs.get("model", "")):
            found = self.manifest.resolve_source(source[1], source[2], self.config.project_name, test.package_name)
            return getattr(found, "unique_id", None)
        return test.attached_node  # type: ignore[no-any-return]

    def name(self, unique_id: str) -> str:
        return str(self.with_graph.table_name(self.with_graph.graph_node(unique_id)))

    def contract(self, node: Any, tests: list[Any], readers: list[Any]) -> Contract:
        is_source = node.resource_type == "source"
        file = nodes.file_of(node, self.config)
        parent = file["sources"].named(node.source_name) if is_source else file
        spot = parent["tables" if is_source else f"{node.resource_type}s"].named(node.name)
        meta = nodes.meta_of(getattr(node, "source_meta", {}), node)
        contract = Contract(
            name=self.name(node.unique_id),
            kind=str(node.resource_type),
            relation=Relation(node.relation_name or self.ephemeral_query(node, tests)),
            database=node.database or "",
            schema=node.schema,
            identifier=node.identifier,
            owner=nodes.owner_in(meta),
            meta=meta,
            description=node.description,
            location=str(spot),
            unique_id=node.unique_id,
            is_external=nodes.has_setting(node, "external_location"),
            materialized="" if is_source else node.config.materialized,
            audited=not is_source and _is_audited(node),
            sensitive_upstream=self.has_sensitive and self.with_graph.any_sensitive(node.depends_on_nodes),
        )

        def locate(name: str) -> str:
            return str(spot.setting(name) or parent.setting(name) or spot)

        try:
            described = node.columns.items()
            columns = tuple(_column(column, spot["columns"].named(name), self.adapter) for name, column in described)
            contract = self.with_tests(replace(contract, columns=columns), node, tests, spot)
            _refuse_misplaced(spot, parent)
            if is_source:
                chosen = settings.table_settings(meta.get("dq"), locate)
                chosen = settings.with_names_of(chosen, columns, self.adapter)
                keys = settings.key_tests(chosen, locate("key"), contract.owner, self.adapter)
                contract = self.as_source(replace(contract, settings=chosen, key_tests=keys), node, readers, spot)
            else:
                contract = replace(contract, settings=Settings(**settings.model_settings(meta.get("dq"), locate)))
            if fault := next((test.fault for test in contract.tests if test.fault), None):
                raise ContractError(fault)
        except ContractError as error:
            cause = environment.unsaid(str(error), self.environment)
            return replace(contract, fault=f"The contract of {contract.name} is faulty. {cause}")
        return contract

    def ephemeral_query(self, node: Any, tests: list[Any]) -> str:
        compiler = self.tests.compiler
        try:
            return f"({compiler.template(node).inline(compiler.ephemeral_parents(node)).bind({})}\n)" if tests else ""
        except Unfrozen:
            return ""

    def as_source(self, contract: Contract, node: Any, readers: list[Any], spot: lines.Spot) -> Contract:
        of_others = [
            self.tests.configured(each, each.name, lines.Spot(each.original_file_path), None) for each in readers
        ]
        tests = [*contract.tests, *(replace(test, unique_id="", skip=_SINGULAR) for test in of_others)]
        tests += freshness.tests_of(node, contract, spot, self.tests)
        volatile = not self.tests.volatile.isdisjoint([node.unique_id, *(test.unique_id for test in tests)])
        if contract.is_external:
            contract = replace(contract, reader=sql_reader.around_path(contract.relation))
        contract = replace(contract, tests=tuple(tests), downstream=self.downstream(node), volatile=volatile)
        return replace(contract, unserved=self.unserved(node, contract))

    def downstream(self, node: Any) -> tuple[str, ...]:
        found: set[str] = set()
        waiting = [node.unique_id]
        while waiting:
            children = {child for child in self.manifest.child_map[waiting.pop()] if child in self.tables} - found
            found |= children
            waiting += children
        return tuple(sorted(map(self.name, found)))

    def unserved(self, source: Any, contract: Contract) -> str | None:
        if nodes.has_setting(source, "plugin"):
            return (
                f"{contract.location}: dbt fills {contract.name} through its `plugin`, which the gate doesn't serve. "
                "Remove that setting to have the gate load the table."
            )
        children = (self.manifest.nodes.get(child) for child in self.manifest.child_map[source.unique_id])
        reader = next(filter(None, children), None)
        given = reader and self.tests.overrides.redirected(reader, source)
        if given and contract.relation not in given:
            return (
                f"For {contract.name}, the project's own `source` macro gives {given.strip()}, so dbt would not read "
                f"rows that land in {contract.relation}. Name that table in the source's YAML instead."
            )
        return None

    def with_tests(self, contract: Contract, table: Any, tests: list[Any], table_spot: lines.Spot) -> Contract:
        ids = macros.call("check_ids", [node.to_dict() for node in tests if node.config.enabled])
        placed: list[tuple[int, str, Test]] = []
        for node in tests:
            if not node.config.enabled and contract.kind != "source":
                continue
            spot = nodes.spot_of_test(node, table_spot)
            test = self.tests.configured(node, ids.get(node.unique_id, node.name), spot, contract.owner)
            try:
                if not node.config.enabled:
                    raise ContractError(
                        "dbt disabled the test, as its ref() or source() names nothing that is enabled."
                    )
                test = self.tests.with_sql(test, node, table)
                test = environment.with_settings_unsaid(test, spot, self.environment.values())
            except ContractError as error:
                cause = environment.unsaid(str(error), self.environment)
                test = replace(test, fault=f"{spot}, {test.test}: {cause} Fix the test there.")
            if self.has_sensitive:
                test = replace(
                    test, reads_sensitive=self.with_graph.reads_sensitive(node.to_dict(), contract.unique_id)
                )
            placed.append((spot.line or 0, test.id, test))
        ordered = tuple(test for *_, test in sorted(placed, key=lambda entry: entry[:2]))
        return replace(contract, tests=ordered, volatile=any(test.unique_id in self.tests.volatile for test in ordered))


def _with_hidden_counts(contract: Contract) -> Contract:
    """dbt's count of failures is whatever `fail_calc` gives, such as the highest salary."""
    tests = []
    for test in contract.tests:
        if test.fail_calc != "count(*)" and (sensitive := contract.sensitive.for_test(test)):
            has_own_names = isinstance(test.rule, BlamingRule) and not test.via
            shown = list(sensitive.shown or ()) if has_own_names else []
            test = replace(test, hides_count=not macros.call("is_safe_count", test.fail_calc, test.test, shown))
        tests.append(test)
    return replace(contract, tests=tuple(tests))


def _column(column: Any, spot: lines.Spot, adapter: str) -> Column:
    _refuse_misplaced(spot)
    given = nodes.meta_of(column).get("dq")
    chosen = settings.checked(given, settings.COLUMN, lambda name: str(spot.setting(name) or spot))
    name = re.sub(r'^["`](.*)["`]$', r"\1", column.name)
    if name == column.name and not column.quote:
        name = sql.unquoted(name, adapter)
    heading = chosen.pop("from", None)
    return Column(name, column.data_type, column.description, str(spot), heading, **chosen)


def _is_audited(node: Any) -> bool:
    has_hook = any("dq.audit" in hook.sql for hook in node.config.post_hook)
    return has_hook and node.config.meta.get("dq_audit") is not False


def _refuse_misplaced(*spots: lines.Spot) -> None:
    """dbt lets an unknown key pass there, and the settings in it would do nothing."""
    for stray in (place["dq"] for spot in spots for place in (spot, spot["config"])):
        if stray.node:
            raise ContractError(f"{stray}: `dq` is outside `meta`. Move it to `config: {{meta: {{dq: ...}}}}`.")
