"""Has the project changed what a test means? dbt says so: these render it, and see whose macros run."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from dbt.adapters.factory import get_adapter_package_names
from dbt.clients.jinja import MacroGenerator
from dbt_common.exceptions import DbtBaseException

from python_gate.project.compiler import Compiler, Unfrozen

_RUNNING = "{{ get_test_sql(get_limit_subquery_sql('', 1), '', '', '', none) }}"


class Overrides:
    """Each method gives the override in words, or None if there is none."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._dbts_own = set(get_adapter_package_names(compiler.config.credentials.type))
        self._known: dict[tuple[Any, ...], str | None] = {}

    def of_running(self, test: Any) -> str | None:
        """In how dbt turns a test's SQL into a verdict."""
        if test.config.get("sql_header"):
            return "it has a `sql_header`"
        key = (test.package_name,)
        if key not in self._known:
            self._known[key] = self._materialization or self._foreign(_RUNNING, test, self._compiler.context(test), ())
        return self._known[key]

    def of_macro(self, test: Any, package: str, arguments: dict[str, Any]) -> str | None:
        """In the SQL of a generic test, which is to be that package's."""
        key = (test.package_name, package, test.test_metadata.name, bool(test.config.where), *sorted(arguments))
        if key not in self._known:
            context = self._compiler.context(test)
            context["_dbt_generic_test_kwargs"] = arguments | {"model": "tested"}
            text = "{{ get_where_subquery('tested') }}" + test.raw_code
            self._known[key] = self._foreign(text, test, context, [package])
        return self._known[key]

    def of_references(self, reader: Any, tables: Iterable[Any]) -> str | None:
        """In what `source()` and `ref()` give a node for these tables."""
        return next(filter(None, (self.redirected(reader, table) for table in tables)), None)

    def redirected(self, reader: Any, table: Any) -> str | None:
        """What the project's own `source()` or `ref()` gives for a table, unless that is the table itself."""
        function = _function(table)
        if function not in self._macro_names:
            return None
        context = self._compiler.context(reader)
        if not isinstance(context[function], MacroGenerator):
            return None
        names = [table.source_name, table.name] if function == "source" else [table.name]
        version = {"version": table.version} if getattr(table, "version", None) else {}
        try:
            given = context[function](*names, **version)
            usual = context["builtins"][function](*names, **version)
        except (DbtBaseException, Unfrozen):
            return "what only dbt can tell"
        in_default_database = table.database == self._compiler.config.credentials.database
        spellings = {str(usual), str(usual.include(database=not in_default_database))}
        return None if str(given).strip() in spellings else str(given)

    @cached_property
    def _macro_names(self) -> set[str]:
        return {macro.name for macro in self._compiler.manifest.macros.values()}

    @cached_property
    def _materialization(self) -> str | None:
        config = self._compiler.config
        macro = self._compiler.manifest.find_materialization_macro_by_name(
            config.project_name, "test", config.credentials.type
        )
        # Elementary has every project wrap it, to store results. It changes no verdict.
        if macro.package_name in self._dbts_own or "elementary" in macro.package_name + macro.macro_sql:
            return None
        return f"{macro.package_name} overrides the `test` materialization"

    def _foreign(self, text: str, node: Any, context: dict[str, Any], packages: Collection[str]) -> str | None:
        with self._compiler.watching() as watch, suppress(DbtBaseException, Unfrozen):
            self._compiler.render(text, node, context)
        foreign = (macro for macro in watch.macros if macro.package_name not in (*self._dbts_own, *packages))
        return next((f"{macro.package_name} overrides the macro `{macro.name}`" for macro in foreign), None)


def _function(table: Any) -> str:
    return "source" if table.resource_type == "source" else "ref"
