"""Render SQL in dbt's own context, with the warehouse out of reach."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from dbt.adapters.factory import get_adapter
from dbt.clients.jinja import MacroGenerator, get_rendered
from dbt.context.providers import RuntimeProvider, SourceContext, generate_runtime_model_context


class Queried(BaseException):
    """A macro asked the warehouse. It is no Exception, as dbt would take that for the macro's own fault."""


class Compiler:
    """Make one in a process, after dbt has parsed."""

    def __init__(self, config: Any, manifest: Any) -> None:
        self.config = config
        self.manifest = manifest
        self._called: list[Any] = []
        connections: Any = type(get_adapter(config).connections)
        connections.open = connections.get_thread_connection = _refuse_to_query
        call = MacroGenerator.call_macro

        def call_macro(generator: Any, *args: Any, **kwargs: Any) -> Any:
            self._called.append(generator.macro)
            return call(generator, *args, **kwargs)

        MacroGenerator.call_macro = call_macro  # type: ignore[method-assign,assignment]

    def context(self, node: Any) -> dict[str, Any]:
        """What dbt renders a node's SQL in. Building it takes milliseconds."""
        if node.resource_type == "source":
            return dict(SourceContext(node, self.config, self.manifest, RuntimeProvider(), None).to_dict())
        return generate_runtime_model_context(node, self.config, self.manifest)

    def render(self, text: str, node: Any, context: dict[str, Any] | None = None) -> str:
        return str(get_rendered(text, context or self.context(node), node))

    @contextmanager
    def macros_called(self) -> Iterator[list[Any]]:
        """A list that gains each macro that runs, after `dispatch` and overrides have had their say."""
        self._called = []
        yield self._called
        self._called = []


def _refuse_to_query(*args: Any, **kwargs: Any) -> NoReturn:
    raise Queried
