"""Render a test's arguments, which the manifest keeps as written, in dbt's own context."""

from __future__ import annotations

import re
from typing import Any

from dbt.clients.jinja import get_rendered
from dbt_common.exceptions import DbtBaseException
from dbt_common.utils.dict import deep_map_render

from python_gate.errors import ContractError
from python_gate.project.compiler import Compiler, relation_of

_CALL = re.compile(r"\s*(env_var|ref|var|source|doc)\s*\(.+\)\s*")  # dbt renders these without braces


class Renderer:
    """Building a context is slow, so tests of one package share one."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._contexts: dict[str, dict[str, Any]] = {}

    def render(self, test: Any) -> dict[str, Any]:
        given = {key: value for key, value in test.test_metadata.kwargs.items() if key != "model"}
        try:
            return dict(deep_map_render(lambda value, path: self._value(value, path, test), given))
        except DbtBaseException as error:
            raise ContractError(str(getattr(error, "msg", error))) from None

    def _value(self, value: Any, path: tuple[Any, ...], test: Any) -> Any:
        if not isinstance(value, str) or path == ("column_name",):
            return value
        text = f"{{{{ {value} }}}}" if _CALL.fullmatch(value) else value
        if "{" not in text:
            return get_rendered(text, {}, test, native=True)
        if test.package_name not in self._contexts:
            self._contexts[test.package_name] = self._compiler.context(test)
        manifest = self._compiler.manifest
        scope = (self._compiler.config.project_name, test.package_name)

        def ref(*names: str, version: Any = None, v: Any = None) -> str:
            package = names[0] if len(names) == 2 else None
            return relation_of(manifest.resolve_ref(test, names[-1], package, version or v, *scope))

        def source(*names: str) -> str:
            return relation_of(manifest.resolve_source(*names, *scope))

        context = {**self._contexts[test.package_name], "ref": ref, "source": source}
        return get_rendered(text, context, test, native=True)
