"""Render a test's arguments, which the manifest keeps as written, in dbt's own context."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import jinja2.meta
from dbt.context.providers import generate_runtime_model_context
from dbt_common.clients.jinja import get_environment
from dbt_common.exceptions import DbtBaseException
from dbt_common.utils.dict import deep_map_render

from python_gate.errors import ContractError

_CALL = re.compile(r"\s*(env_var|ref|var|source|doc)\s*\(.+\)\s*")  # dbt renders these without braces
# What these give is covered by the cache's stamp.
_STEADY = {"var", "env_var", "ref", "source", "target", "dbt", "doc", "this"}


@dataclass
class Rendered:
    arguments: dict[str, Any] = field(default_factory=dict)
    references: list[Any] = field(default_factory=list)  # the nodes of each ref() and source()
    volatile: bool = False


class Renderer:
    """Building a context is slow, so tests of one package share one."""

    def __init__(self, config: Any, manifest: Any) -> None:
        self.config, self.manifest = config, manifest
        self.contexts: dict[str, dict[str, Any]] = {}

    def render(self, test: Any) -> Rendered:
        rendered = Rendered()
        given = {key: value for key, value in test.test_metadata.kwargs.items() if key != "model"}
        try:
            rendered.arguments = deep_map_render(lambda value, path: self._value(value, path, test, rendered), given)
        except DbtBaseException as error:
            raise ContractError(str(getattr(error, "msg", error))) from None
        return rendered

    def _value(self, value: Any, path: tuple[Any, ...], test: Any, rendered: Rendered) -> Any:
        from dbt.clients.jinja import get_rendered

        if not isinstance(value, str) or path == ("column_name",):
            return value
        text = f"{{{{ {value} }}}}" if _CALL.fullmatch(value) else value
        if "{" not in text:
            return get_rendered(text, {}, test, native=True)
        if test.package_name not in self.contexts:
            self.contexts[test.package_name] = generate_runtime_model_context(test, self.config, self.manifest)
        context, scope = self.contexts[test.package_name], (self.config.project_name, test.package_name)

        def relation(node: Any) -> str:
            rendered.references.append(node)
            return str(node.relation_name)

        def ref(*names: str, version: Any = None, v: Any = None) -> str:
            package = names[0] if len(names) == 2 else None
            return relation(self.manifest.resolve_ref(test, names[-1], package, version or v, *scope))

        def var(name: str, *args: Any, **kwargs: Any) -> Any:
            rendered.volatile |= is_volatile(str(context["var"]._merged.get(name, "")))
            return context["var"](name, *args, **kwargs)

        def source(*names: str) -> str:
            return relation(self.manifest.resolve_source(*names, *scope))

        rendered.volatile |= is_volatile(text)
        return get_rendered(text, {**context, "ref": ref, "source": source, "var": var}, test, native=True)


def is_volatile(text: str) -> bool:
    """Whether the text may render differently with the same files and variables, as `run_started_at` does."""
    return "{" in text and not jinja2.meta.find_undeclared_variables(get_environment().parse(text)) <= _STEADY
