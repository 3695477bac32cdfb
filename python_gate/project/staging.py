"""Which models are staging models: those that read one source, and keep or filter its rows one for one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from python_gate.contract import Contract, Lineage, StagingModel
from python_gate.project import model_reader
from python_gate.project.compiler import Compiler, Unfrozen, relation_of
from python_gate.project.model_reader import NotOneForOne
from python_gate.rules import MODEL, Template

_PLAIN = ("view", "table", "ephemeral", "external", "materialized_view")
_PREPARES = re.compile(r"(^|;)\s*(set|create|use)\s", re.IGNORECASE)
_CHANGES_ROWS = re.compile(r"\b(delete|update|insert|merge|truncate)\s", re.IGNORECASE)


class Staged(NamedTuple):
    model: StagingModel
    source: Any  # its node

    @property
    def stored(self) -> Template:
        """Its SQL, over the source's own table."""
        return self.model.query.renamed(MODEL, relation_of(self.source))


class Staging:
    def __init__(self, compiler: Compiler, contracts: Mapping[str, Contract]) -> None:
        """`contracts` go by unique id."""
        self._compiler = compiler
        self._contracts = contracts
        self._known: dict[str, Staged | str] = {}

    def below(self, source: Any, table: Any = None) -> Iterator[tuple[Any, Staged | str]]:
        """Each model that reads a source or a staging model of it, parents first. A text says why it is not one."""
        manifest = self._compiler.manifest
        for unique_id in sorted(manifest.child_map[(table or source).unique_id]):
            child = manifest.nodes.get(unique_id)
            if child and child.resource_type == "model":
                found = self.of(child)
                yield child, found
                if isinstance(found, Staged) and found.source is source:
                    yield from self.below(source, child)

    def of(self, node: Any) -> Staged | str:
        if node.unique_id not in self._known:
            try:
                self._known[node.unique_id] = self._read(node)
            except (NotOneForOne, Unfrozen) as reason:
                self._known[node.unique_id] = str(reason)
        return self._known[node.unique_id]

    def _read(self, node: Any) -> Staged:
        _refuse_by_config(node)
        parent, above = self._parent(node)
        query = self._compiler.template(node).renamed(relation_of(parent), MODEL)
        read = model_reader.read(query, above.model.lineage if above else Lineage(), self._compiler.adapter)
        contract = self._contracts[node.unique_id]
        model = StagingModel(
            contract.name,
            relation_of(node),
            (node.database, node.schema, node.identifier),
            query,
            read.numbered,
            read.lineage,
            read.names,
            read.ambiguous,
            read.filters,
            read.collates,
            location=node.original_file_path,
            owner=contract.owner,
        )
        if above is None:
            return Staged(model, parent)
        through_parent = model._replace(
            query=query.inline({MODEL: above.model.query}),
            numbered=read.numbered.inline({MODEL: above.model.numbered}),
            names=read.names | above.model.names,
            ambiguous=read.ambiguous | above.model.ambiguous,
            filters=read.filters or above.model.filters,
            collates=read.collates or above.model.collates,
            upstream=(*above.model.upstream, above.model.name),
        )
        return Staged(through_parent, above.source)

    def _parent(self, node: Any) -> tuple[Any, Staged | None]:
        """The one table that a model reads. `dq init` writes `depends_on` comments for others, which don't count."""
        parents = self._compiler.parents(node)
        if len(parents) > 1:
            query = self._compiler.template(node)
            parents = [parent for parent in parents if relation_of(parent) in query.placeholders]
        if len(parents) != 1:
            raise NotOneForOne("it reads more than one table" if parents else "it reads no source")
        [parent] = parents
        if parent.resource_type == "source":
            return parent, None
        above = self.of(parent)
        if isinstance(above, str):
            raise NotOneForOne(f"it reads {parent.name}, which is no staging model")
        return parent, above


def _refuse_by_config(node: Any) -> None:
    if node.resource_type != "model":
        raise NotOneForOne(f"it is a {node.resource_type}")
    if node.language != "sql":
        raise NotOneForOne("it is a Python model")
    if node.config.materialized not in _PLAIN:
        raise NotOneForOne(f"it is `{node.config.materialized}`")
    if node.config.get("sql_header"):
        raise NotOneForOne("it has a `sql_header`")
    if any(_CHANGES_ROWS.search(hook.sql) and "this" in hook.sql for hook in node.config.post_hook):
        raise NotOneForOne("a hook changes its rows")
    if any(_PREPARES.search(hook.sql) for hook in node.config.pre_hook):
        raise NotOneForOne("a hook sets or creates something for it")
