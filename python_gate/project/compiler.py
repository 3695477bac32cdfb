"""Render SQL in dbt's own context, with the warehouse out of reach."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from dbt.adapters.factory import get_adapter
from dbt.clients import jinja
from dbt.context.providers import RuntimeProvider, SourceContext, generate_runtime_model_context
from dbt.flags import get_flags
from dbt_common.exceptions import DbtBaseException

from python_gate.project import sql_reader
from python_gate.rules import Template
from python_gate.sql import Relation

Columns = Mapping[str, Mapping[str, str]]  # by relation: the name and type of each column

_OF_THE_RUN = re.compile(r"\b(run_started_at|invocation_id|thread_id)\b|\|\s*random\b")
_NOW = re.compile(r"\b(now|today|utcnow)\b")


class Unfrozen(BaseException):
    """The SQL can't be kept, and the text says why. It is no Exception, as dbt would take that for a macro's fault."""


class AskedForColumns(Unfrozen):
    pass


@dataclass
class Watch:
    """What ran during some rendering, after `dispatch` and overrides had their say."""

    macros: list[Any] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)

    @property
    def reads_clock(self) -> bool:
        """Whether the same files and variables may give other SQL next time."""
        texts = {*self.texts, *(macro.macro_sql for macro in self.macros)}
        return any(_OF_THE_RUN.search(text) or ("modules.datetime" in text and _NOW.search(text)) for text in texts)


def relation_of(node: Any) -> Relation:
    """What `ref()` or `source()` writes for a table."""
    return Relation(node.relation_name or sql_reader.EPHEMERAL + node.identifier)


class Compiler:
    """Make one in a process, after dbt has parsed. `columns` answer the macros that ask for some."""

    def __init__(self, config: Any, manifest: Any, columns: Columns) -> None:
        self.config = config
        self.manifest = manifest
        self.adapter: str = config.credentials.type
        self._columns = columns
        self._watch = Watch()
        self._templates: dict[str, Template] = {}
        for flags in (get_flags(), config.args):  # some packages' tests do nothing under any other command
            object.__setattr__(flags, "WHICH", "test")
            object.__setattr__(flags, "which", "test")
        self._cut_off_warehouse()
        self._watch_jinja()

    def context(self, node: Any) -> dict[str, Any]:
        """What dbt renders a node's SQL in. Building it takes milliseconds."""
        if node.resource_type == "source":
            return dict(SourceContext(node, self.config, self.manifest, RuntimeProvider(), None).to_dict())
        return generate_runtime_model_context(node, self.config, self.manifest)

    def render(self, text: str, node: Any, context: dict[str, Any] | None = None) -> str:
        return str(jinja.get_rendered(text, context or self.context(node), node))

    def template(self, node: Any) -> Template:
        """The SQL of a test or a model, cut where it names the tables that it depends on. Raises Unfrozen."""
        if node.unique_id not in self._templates:
            relations = tuple(map(relation_of, self.parents(node)))
            self._templates[node.unique_id] = sql_reader.template(
                self._compiled(node), sql_reader.Context(self.adapter, relations=relations)
            )
        return self._templates[node.unique_id]

    def ephemeral_parents(self, node: Any) -> dict[str, Template]:
        """The query of each, with its own ephemeral parents inside it. Raises Unfrozen."""
        parents = (parent for parent in self.parents(node) if not parent.relation_name)
        return {relation_of(each): self.template(each).inline(self.ephemeral_parents(each)) for each in parents}

    def parents(self, node: Any) -> list[Any]:
        """The tables that a node reads."""
        found = (self.manifest.nodes.get(each) or self.manifest.sources.get(each) for each in node.depends_on_nodes)
        return list({parent.unique_id: parent for parent in found if parent}.values())

    @contextmanager
    def watching(self) -> Iterator[Watch]:
        self._watch = Watch()
        try:
            yield self._watch
        finally:
            self._watch = Watch()

    def _compiled(self, node: Any) -> str:
        with self.watching() as watch:
            try:
                context = self.context(node)
                if hasattr(node, "test_metadata"):
                    jinja.add_rendered_test_kwargs(context, node)
                text = self.render(node.raw_code, node, context)
            except DbtBaseException as error:
                cause = str(getattr(error, "msg", error)).strip().partition("\n")[0]
                raise Unfrozen(f"it doesn't compile by itself: {cause}") from None
        if watch.reads_clock:
            raise Unfrozen("it writes the time of the run into its SQL")
        return text

    def _cut_off_warehouse(self) -> None:
        adapter: Any = get_adapter(self.config)

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            raise Unfrozen("it queries the warehouse while it compiles")

        def columns_of(_: Any, relation: Any) -> list[Any]:
            if str(relation) not in self._columns:
                raise AskedForColumns("it asks the warehouse for a table's columns")
            return [adapter.Column(name, kind) for name, kind in self._columns[str(relation)].items()]

        connections = type(adapter.connections)
        connections.open = connections.get_thread_connection = refuse
        type(adapter).get_columns_in_relation = columns_of

    def _watch_jinja(self) -> None:
        module: Any = jinja
        call_macro = module.MacroGenerator.call_macro
        get_template = module.get_template

        def noting_macro(generator: Any, *args: Any, **kwargs: Any) -> Any:
            self._watch.macros.append(generator.macro)
            return call_macro(generator, *args, **kwargs)

        def noting_text(text: str, *args: Any, **kwargs: Any) -> Any:
            self._watch.texts.add(text)
            return get_template(text, *args, **kwargs)

        module.MacroGenerator.call_macro = noting_macro
        module.get_template = noting_text
