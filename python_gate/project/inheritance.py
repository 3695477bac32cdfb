"""A source inherits the tests of its staging models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from python_gate.contract import Contract, StagingModel, Test
from python_gate.project.compiler import Unfrozen, relation_of
from python_gate.project.data_tests import TestReader, references_of, with_trace
from python_gate.project.staging import Staged, Staging
from python_gate.rules import MODEL, MeasureRule, Placeholder, QueryRule, RowRule, Rule, Template, UniqueRule, inlined

_OFF = "`inherit: false` is set on"


class Inheritance:
    def __init__(self, reader: TestReader, contracts: Mapping[str, Contract]) -> None:
        """`contracts` go by unique id."""
        self._reader = reader
        self._manifest = reader.compiler.manifest
        self._contracts = contracts
        self._staging = Staging(reader.compiler, contracts)

    def completed(self, source: Any) -> Contract:
        """The source's contract with all that guards a batch."""
        contract = self._contracts[source.unique_id]
        lending = {}
        others = {}
        for node, found in self._staging.below(source):
            own = self._contracts[node.unique_id]
            if isinstance(found, str) or found.source is not source:
                others[own.name] = found if isinstance(found, str) else "its rows don't come from the source"
            elif not contract.settings.inherit or not own.settings.inherit:
                others[own.name] = f"{_OFF} {'it' if contract.settings.inherit else 'the source'}"
            else:
                lending[node.unique_id] = found.model
        contract = replace(contract, models=tuple(lending.values()), other_models=tuple(others.items()))
        inherited = []
        sensitive = set[str]()
        for unique_id, model in lending.items():
            own = self._contracts[unique_id]
            sensitive.update(model.lineage.of(column.name.lower() for column in own.columns if column.sensitive))
            inherited += [self._inherited(test, contract, model, unique_id) for test in own.tests]
        names = {test.name for test in inherited}
        own_tests = [
            self._own(test, contract, source) for test in contract.tests if test.unique_id or test.name not in names
        ]
        return replace(
            contract,
            tests=tuple(with_trace(test, contract, self._reader.compiler.adapter) for test in (*own_tests, *inherited)),
            sensitive_in_models=frozenset(sensitive),
            volatile=contract.volatile or any(test.unique_id in self._reader.volatile for test in inherited),
        )

    def _own(self, test: Test, contract: Contract, source: Any) -> Test:
        """The engine reads the source's staging models through their SQL, so they needn't be built."""
        if not test.unique_id or not (test.rule is None or isinstance(test.rule, QueryRule)):
            return test
        through_sql = {model.relation for model in contract.models}
        test = replace(test, references=tuple(name for name in test.references if name not in through_sql))
        if test.test == "singular" and (test.references or not (test.rule or test.asks_columns)):
            reason = "it reads other tables" if test.references else test.needs_dbt
            return replace(test, skip=f"{reason}, so this singular test runs in `dbt test`, after the load")
        for table in self._reader.compiler.parents(self._manifest.nodes[test.unique_id]):
            if relation_of(table) not in through_sql and self._is_view_of(table, source):
                return replace(test, rule=None, asks_columns={}, needs_dbt=f"it reads the source through {table.name}")
        return test

    def _is_view_of(self, table: Any, source: Any) -> bool:
        if table.resource_type != "model" or table.config.materialized not in ("view", "ephemeral"):
            return False
        parents = self._reader.compiler.parents(table)
        return any(parent is source or self._is_view_of(parent, source) for parent in parents)

    def _inherited(self, test: Test, contract: Contract, model: StagingModel, model_id: str) -> Test:
        test = replace(test, id=f"{model.name}:{test.id}", via=model.name, owner=test.owner or contract.owner)
        if not test.inherit or test.fault:
            reason = "it is faulty, and `dq explain` of the model says how" if test.fault else f"{_OFF} it"
            return _left_to_dbt(test, reason)
        node = self._manifest.nodes[test.unique_id]
        queries = {}
        for table in self._reader.compiler.parents(node):
            found = self._staging.of(table) if table.resource_type == "model" else None
            if isinstance(found, Staged):
                queries[str(relation_of(table))] = found.stored
            elif found:
                return _left_to_dbt(test, f"it reads {table.name}, which is no staging model")
        if test.rule:
            try:
                return self._with_rule(test, contract, model, queries, self._manifest.nodes[model_id])
            except Unfrozen as reason:
                test = replace(test, rule=None, needs_dbt=str(reason))
        return self._without_rule(test, contract, model, queries)

    def _with_rule(
        self, test: Test, contract: Contract, model: StagingModel, queries: Mapping[str, Template], tested: Any
    ) -> Test:
        """A plain rule runs on the model's rows of the batch. Any other becomes a query of the source as it will be."""
        assert test.rule
        source_columns = model.lineage.of(test.rule.reads.columns)
        if _needs_whole_table(test, test.rule):
            test = self._reader.compiled(test, self._manifest.nodes[test.unique_id], tested)
        assert test.rule
        rule = inlined(_as_query(test.rule), queries)
        if isinstance(rule, QueryRule):
            query = rule.query.inline({MODEL: model.query}).renamed(contract.relation, MODEL)
            rule = inlined(rule._replace(query=query), {})
        elif isinstance(rule, UniqueRule):
            copied = map(model.lineage.copy_of, rule.key_columns)
            rule = rule._replace(key_columns=frozenset(filter(None, copied)))
        return replace(test, rule=rule, references=references_of(rule), source_columns=source_columns)

    def _without_rule(
        self, test: Test, contract: Contract, model: StagingModel, queries: Mapping[str, Template]
    ) -> Test:
        own = {contract.relation, *(each.relation for each in contract.models)}
        if test.asks_columns:
            asked = {
                relation: query.inline({MODEL: model.query}).inline(queries).renamed(contract.relation, MODEL)
                for relation, query in test.asks_columns.items()
            }
            return replace(test, asks_columns=asked, references=())
        if test.test == "singular" or not own.issuperset(test.references):
            return _left_to_dbt(test, str(test.needs_dbt))
        return replace(test, references=())


def _left_to_dbt(test: Test, reason: str) -> Test:
    skip = f"{reason}, so it runs in `dbt test`, after the load"
    return replace(test, rule=None, skip=skip, fault=None, asks_columns={}, references=())


def _needs_whole_table(test: Test, rule: Rule) -> bool:
    """Whether batches that pass the rule one by one could fail it together."""
    if isinstance(rule, MeasureRule | QueryRule):
        return False
    is_rate = isinstance(rule, RowRule) and rule.counts_when is not None
    return is_rate or test.tolerates_failures or rule.reads.has_window


def _as_query(rule: Rule) -> Rule:
    if not isinstance(rule, MeasureRule):
        return rule
    query = rule.query
    if rule.where:
        query = query.inline({MODEL: Template(("select * from ", Placeholder(MODEL), " where ", *rule.where.parts))})
    return QueryRule(rule.expects, query, rule.reads, found=rule.found)
