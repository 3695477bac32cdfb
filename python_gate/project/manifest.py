"""dbt's manifest -> a Contract for each table."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from dbt.flags import get_flags
from dbt_common.exceptions import DbtBaseException

from python_gate.contract import Column, Contract, Target, Test
from python_gate.errors import ContractError
from python_gate.project import lines, macros, settings, sql_reader
from python_gate.project.arguments import Renderer, is_volatile
from python_gate.project.compiler import Compiler, Queried
from python_gate.project.overrides import Overrides
from python_gate.rules import MODEL
from python_gate.sql import Relation

_SOURCE = re.compile(r"source\('(.*)', '(.*)'\)")
_HOURS = {"minute": 1 / 60, "hour": 1, "day": 24}
_SINGULAR = "a singular test is SQL on the stored table, so it runs in `dbt test`, after the load"


def _meta(*nodes: Any) -> dict[str, Any]:
    """The `meta` of nodes, under `config` or not. Later ones win, key by key of `meta.dq` too."""
    merged: dict[str, Any] = {}
    for node in nodes:
        parts: Any = (
            [node] if isinstance(node, dict) else [getattr(node, "meta", None), getattr(node.config, "meta", None)]
        )
        for meta in filter(None, parts):
            old, new = merged.get("dq"), meta.get("dq")
            merged |= meta | ({"dq": old | new} if isinstance(old, dict) and isinstance(new, dict) else {})
    return merged


def _owner(meta: dict[str, Any]) -> str | None:
    owner = meta.get("owner")
    owner = owner.get("name") or owner.get("email") if isinstance(owner, dict) else owner
    return ", ".join(map(str, owner)) if isinstance(owner, list) else str(owner) if owner else None


def _is_audited(node: Any) -> bool:
    has_hook = any("dq.audit" in hook.sql for hook in node.config.post_hook)
    return has_hook and node.config.meta.get("dq_audit") is not False


def _refuse_misplaced(*spots: lines.Spot) -> None:
    """dbt lets an unknown key pass there, and the settings in it would do nothing."""
    for stray in (place["dq"] for spot in spots for place in (spot, spot["config"])):
        if stray.node:
            raise ContractError(f"{stray}: `dq` is outside `meta`. Move it to `config: {{meta: {{dq: ...}}}}`.")


def _tested_id(test: Any, manifest: Any) -> str | None:
    """The table that a generic test is written on. A source's test says so only in its argument `model`."""
    if source := _SOURCE.search(test.test_metadata.kwargs.get("model", "")):
        found = manifest.resolve_source(source[1], source[2], manifest.metadata.project_name, test.package_name)
        return getattr(found, "unique_id", None)
    return test.attached_node  # type: ignore[no-any-return]


def _dbt_duckdb_settings(source: Any) -> dict[str, Any]:
    return {**source.meta, **source.config.extra}


class Reader:
    def __init__(self, config: Any, manifest: Any, target: Target) -> None:
        self.config = config
        self.manifest = manifest
        self.target = target
        self.adapter = target.adapter
        self.compiler = Compiler(config, manifest)
        self.overrides = Overrides(self.compiler)
        self.renderer = Renderer(config, manifest)
        self.read = cache(lines.read)
        manifest.build_flat_graph()
        manifest.build_parent_and_child_maps()
        self.with_graph = macros.Macros(self.adapter, manifest.flat_graph, config.project_name)
        built = [node for node in manifest.nodes.values() if node.resource_type in ("model", "seed", "snapshot")]
        self.tables = {node.unique_id: node for node in (*manifest.sources.values(), *built)}
        columns = (column for node in self.tables.values() for column in node.columns.values())
        self.has_sensitive = any("sensitive" in str(_meta(column)) for column in columns)
        self.macro_packages: dict[str, set[str]] = defaultdict(set)
        for macro in manifest.macros.values():
            self.macro_packages[macro.name].add(macro.package_name)
        flags = get_flags()
        self.warnings_fail = bool(flags.WARN_ERROR or flags.WARN_ERROR_OPTIONS.includes("LogTestResult"))

    def contracts(self) -> dict[str, Contract]:
        own = defaultdict(list)
        readers = defaultdict(list)
        for node in self.manifest.nodes.values():
            if node.resource_type != "test":
                continue
            if hasattr(node, "test_metadata"):
                own[_tested_id(node, self.manifest)].append(node)
            elif node.config.enabled:
                first, *others = sorted({*node.depends_on.nodes} & self.tables.keys()) or [None]
                own[first].append(node)
                for other in others:
                    readers[other].append(node)
        found = [self.contract(node, own[unique_id], readers[unique_id]) for unique_id, node in self.tables.items()]
        if loose := [node for node in own[None] if node.config.enabled]:  # singular tests that name no table
            tests = tuple(self.configured(node, node.name, lines.Spot(node.original_file_path), None) for node in loose)
            found.append(Contract(self.name(self.config.project_name), "project", tests=tests))
        return {contract.name: contract for contract in found}

    def name(self, unique_id: str) -> str:
        return str(self.with_graph.table_name(self.with_graph.graph_node(unique_id)))

    def spot(self, node: Any) -> lines.Spot:
        package, _, path = (getattr(node, "patch_path", None) or node.file_id).partition("://")
        root = Path(self.config.load_dependencies()[package].project_root)
        return self.read(root / path, path if package == self.config.project_name else f"{package}/{path}")

    def contract(self, node: Any, tests: list[Any], readers: list[Any]) -> Contract:
        is_source, top = node.resource_type == "source", self.spot(node)
        parent = top["sources"].named(node.source_name) if is_source else top
        spot = parent["tables" if is_source else f"{node.resource_type}s"].named(node.name)
        meta = _meta(getattr(node, "source_meta", {}), node)
        contract = Contract(
            name=self.name(node.unique_id),
            kind=str(node.resource_type),
            relation=Relation(node.relation_name or ""),
            database=node.database or "",
            schema=node.schema,
            identifier=node.identifier,
            owner=_owner(meta),
            meta=meta,
            description=node.description,
            location=str(spot),
            unique_id=node.unique_id,
            is_external=is_source and "external_location" in _dbt_duckdb_settings(node),
            materialized="" if is_source else node.config.materialized,
            audited=not is_source and _is_audited(node),
        )

        def locate(name: str) -> str:
            return str(spot.setting(name) or parent.setting(name) or spot)

        try:
            columns = tuple(self.column(column, spot["columns"].named(name)) for name, column in node.columns.items())
            contract = self.with_tests(replace(contract, columns=columns), tests, readers, spot)
            if self.has_sensitive and tests:
                contract = replace(contract, inherited=self.inherited(node, tests))
            if fault := next((test.fault for test in contract.tests if test.fault), None):
                raise ContractError(fault)
            if not is_source:
                return contract
            _refuse_misplaced(spot, parent)
            chosen = settings.table_settings(meta.get("dq"), locate)
            return replace(
                contract,
                settings=chosen,
                key_tests=settings.key_tests(chosen, locate("key"), contract.owner, self.adapter),
                tests=contract.tests + self.freshness(node, contract, spot),
                unserved=self.unserved(node, contract),
                volatile=contract.volatile or is_volatile(node.loaded_at_query or ""),
            )
        except ContractError as error:
            return replace(contract, fault=f"The contract of {contract.name} is faulty. {error}")

    def unserved(self, source: Any, contract: Contract) -> str | None:
        if "plugin" in _dbt_duckdb_settings(source):
            return (
                f"{contract.location}: dbt fills {contract.name} through its `plugin`, which the gate doesn't serve. "
                "Remove that setting to have the gate load the table."
            )
        children = (self.manifest.nodes.get(child) for child in self.manifest.child_map[source.unique_id])
        reader = next(filter(None, children), None)
        given = reader and self.overrides.redirected(reader, source)
        if given and contract.relation not in given:
            return (
                f"For {contract.name}, the project's own `source` macro gives {given.strip()}, so dbt would not read "
                f"rows that land in {contract.relation}. Name that table in the source's YAML instead."
            )
        return None

    def inherited(self, node: Any, tests: list[Any]) -> frozenset[str]:
        """The sensitive columns upstream of a table, and those of other tables that its tests name."""
        names = set(self.with_graph.sensitive_names({"depends_on": {"nodes": [node.unique_id]}}))
        for test in tests:
            others = [other for other in test.depends_on.nodes if other != node.unique_id]
            if others and hasattr(test, "test_metadata"):
                given = "\n".join(map(str, [*test.test_metadata.kwargs.values(), test.config.where]))
                theirs = self.with_graph.sensitive_names({"depends_on": {"nodes": others}})
                names.update(name for name in theirs if self.with_graph.mentions(given, name))
        return frozenset(names)

    def column(self, column: Any, spot: lines.Spot) -> Column:
        _refuse_misplaced(spot)
        chosen = settings.checked(
            _meta(column).get("dq"), settings.COLUMN, lambda name: str(spot.setting(name) or spot)
        )
        name = re.sub(r'^["`](.*)["`]$', r"\1", column.name)
        return Column(name, column.data_type, column.description, str(spot), **chosen)

    def with_tests(self, contract: Contract, nodes: list[Any], readers: list[Any], table: lines.Spot) -> Contract:
        ids = macros.call("check_ids", [node.to_dict() for node in nodes if node.config.enabled])
        placed, volatile = [], False
        for node in nodes:
            spot = self.test_spot(node, table)
            test = self.configured(node, ids.get(node.unique_id, node.name), spot, contract.owner)
            try:
                if not node.config.enabled and contract.kind != "source":
                    continue
                if not node.config.enabled:
                    raise ContractError(
                        "dbt disabled the test, as its ref() or source() names nothing that is enabled."
                    )
                if hasattr(node, "test_metadata"):
                    rendered = self.renderer.render(node)
                    volatile |= rendered.volatile
                    test = self.generic(contract, test, node, rendered.arguments, rendered.references)
            except ContractError as error:
                test = replace(test, fault=f"{spot}, {test.test}: {error} Fix the test there.")
            placed.append((spot.line or 0, test))
        others = [replace(self.configured(node, node.name, self.spot(node), None), unique_id="") for node in readers]
        ordered = [test for _, test in sorted(placed, key=lambda pair: (pair[0], pair[1].id))]
        return replace(contract, tests=(*ordered, *(others if contract.kind == "source" else ())), volatile=volatile)

    def test_spot(self, node: Any, table: lines.Spot) -> lines.Spot:
        if not hasattr(node, "test_metadata"):
            return lines.Spot(node.original_file_path)
        metadata = node.test_metadata
        column = table["columns"].named((node.column_name or "").strip('"`'))
        given = [*metadata.kwargs.values(), *node.unrendered_config.values(), node.name]
        values = {str(item) for value in given for item in (value if isinstance(value, list) else [value])}
        name = ".".join(filter(None, [metadata.namespace, metadata.name]))
        return (column if column.node else table).test(name, values)

    def configured(self, node: Any, check_id: str, spot: lines.Spot, owner: str | None) -> Test:
        config, meta, subject = node.config, _meta(node), macros.call("subject", node.to_dict())
        return Test(
            name=node.name,
            test=subject["test"],
            id=check_id,
            columns=tuple(subject["columns"]),
            skip=None if hasattr(node, "test_metadata") else _SINGULAR,
            severity=config.severity.lower(),
            warning_fails=self.warnings_fail,
            warn_if=config.warn_if,
            error_if=config.error_if,
            fail_calc=config.fail_calc,
            where=config.where or None,
            limit=config.limit,
            owner=_owner(meta) or owner,
            description=node.description,
            location=str(spot),
            unique_id=node.unique_id,
            **settings.checked(meta.get("dq"), settings.TEST, lambda name: str(spot)),
        )

    def generic(
        self, contract: Contract, test: Test, node: Any, arguments: dict[str, Any], references: list[Any]
    ) -> Test:
        test = replace(test, arguments=arguments, references=tuple(filter(None, (r.relation_name for r in references))))
        if test.test == "recency":  # dbt-utils' test of freshness, which has no rule to say so
            test = replace(test, kind="freshness")
        package = self.package_of(node)
        name = node.test_metadata.name
        rule = name if package == "dq" else f"{package}_{name}"
        has_rule = package in ("dq", "dbt", "dbt_utils") and macros.has_rule(rule)
        if not has_rule and package not in self.macro_packages[f"test_{name}"]:
            advice = f"Did you mean dq.{name}?" if macros.has_rule(name) else "Check its name, and run `dbt deps`."
            raise ContractError(f"No such test is installed. {advice}")
        if not has_rule:
            return replace(test, needs_dbt="the gate has no rule for it")
        if reason := self.why_only_dbt(contract, node, str(package), arguments):
            return replace(test, needs_dbt=reason)
        return self.with_rule(contract, test, rule, arguments)

    def why_only_dbt(self, contract: Contract, node: Any, package: str, arguments: dict[str, Any]) -> str | None:
        tables = [self.tables[unique_id] for unique_id in node.depends_on.nodes if unique_id in self.tables]
        if contract.unique_id not in node.depends_on.nodes:
            return "dbt runs it on another package's table of that name"
        for table in tables:
            database = self.target.find(table.database or "")
            if not table.relation_name:
                return f"it reads the ephemeral model {table.name}"
            if table.resource_type == "source" and "plugin" in _dbt_duckdb_settings(table):
                return f"it reads {table.name}, which a plugin fills"
            if database and database.unserved and table.unique_id != contract.unique_id:
                return f"it reads {table.name}, whose database is {database.unserved}"
        override = (
            self.overrides.of_running(node)
            or self.overrides.of_macro(node, package, arguments)
            or self.overrides.of_references(node, tables)
        )
        return override and f"its meaning is changed by {override}"

    def with_rule(self, contract: Contract, test: Test, macro: str, arguments: dict[str, Any]) -> Test:
        relations = (contract.relation, *test.references)
        thresholds = tuple(f"{test.fail_calc}\n {condition}" for condition in (test.warn_if, test.error_if))
        context = sql_reader.Context(self.adapter, contract.identifier, relations, test.where, thresholds)
        rule = sql_reader.rule(macro, arguments, context)
        return replace(test, rule=rule, kind=sql_reader.kind_of(rule))

    def package_of(self, node: Any) -> str | None:
        """Whose macro a generic test is: that of its namespace, else the nearest that has one of its name."""
        defined = self.macro_packages[f"test_{node.test_metadata.name}"]
        nearest = (package for package in (node.package_name, self.config.project_name, "dbt") if package in defined)
        return node.test_metadata.namespace or next(nearest, None)

    def freshness(self, node: Any, contract: Contract, spot: lines.Spot) -> tuple[Test, ...]:
        """The source's own `freshness:`, which `dbt source freshness` would judge."""
        limits = {level: getattr(node.freshness, level, None) for level in ("warn_after", "error_after")}
        hours = {level: limit.count * _HOURS[limit.period] for level, limit in limits.items() if limit}
        if not hours:
            return ()
        field, condition = node.loaded_at_field, node.freshness.filter
        test = Test(
            name=f"source_freshness_{node.source_name}_{node.name}",
            test="source_freshness",
            id="source_freshness",
            kind="freshness",
            columns=(field,) if field else (),
            severity="error" if "error_after" in hours else "warn",
            error_if=f"> 0 and coalesce(max(age), 1e18) > {hours.get('error_after', 0) * 3600}",
            owner=contract.owner,
            arguments={f"{level}_hours": value for level, value in hours.items()},
            location=str(spot["config"]["freshness"]),
        )
        if not field and not node.loaded_at_query:
            return (replace(test, skip="the source has no `loaded_at_field` to judge freshness by"),)
        newest = f"select max({field}) from {MODEL}" + (f" where {condition}\n" if condition else "")
        if node.loaded_at_query:
            newest = self.loaded_at_query(node, contract, spot)
        words = " and ".join(f"{level} {value:g} h" for level, value in hours.items())
        arguments = {"newest": newest, "seconds": min(hours.values()) * 3600, "words": f"fresh data: {words}"}
        return (self.with_rule(contract, test, "dbt_source_freshness", arguments),)

    def loaded_at_query(self, node: Any, contract: Contract, spot: lines.Spot) -> str:
        """As dbt renders it, with the tested rows in the source's place."""
        try:
            query = self.compiler.render(node.loaded_at_query, node)
        except Queried:
            raise ContractError(f"{spot}: `loaded_at_query` asks the warehouse in Jinja. Write it as SQL.") from None
        except DbtBaseException as error:
            raise ContractError(f"{spot}: `loaded_at_query` can't be rendered. Fix it.\n{error}") from None
        context = sql_reader.Context(self.adapter, contract.identifier, (contract.relation,))
        return sql_reader.template(query, context).bind({contract.relation: MODEL}) + "\n"
