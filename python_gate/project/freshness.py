"""A source's own `freshness:`, which `dbt source freshness` would judge, as a test."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dbt_common.exceptions import DbtBaseException

from python_gate.contract import Contract, Test
from python_gate.errors import ContractError
from python_gate.project import lines, sql_reader
from python_gate.project.compiler import Unfrozen
from python_gate.project.data_tests import TestReader
from python_gate.rules import MODEL

_HOURS = {"minute": 1 / 60, "hour": 1, "day": 24}


def tests_of(source: Any, contract: Contract, spot: lines.Spot, reader: TestReader) -> tuple[Test, ...]:
    limits = {level: getattr(source.freshness, level, None) for level in ("warn_after", "error_after")}
    hours = {level: limit.count * _HOURS[limit.period] for level, limit in limits.items() if limit}
    if not hours:
        return ()
    field = source.loaded_at_field
    test = Test(
        name=f"source_freshness_{source.source_name}_{source.name}",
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
    context = sql_reader.Context(reader.compiler.config.credentials.type, contract.identifier, (contract.relation,))
    if source.loaded_at_query:
        query = sql_reader.template(_rendered(source, spot, reader), context)
        newest = query.bind({contract.relation: MODEL}) + "\n"
    elif field:
        condition = source.freshness.filter
        newest = f"select max({field}) from {MODEL}" + (f" where {condition}\n" if condition else "")
    else:
        return (replace(test, skip="the source has no `loaded_at_field` to judge freshness by"),)
    words = " and ".join(f"{level} {value:g} h" for level, value in hours.items())
    arguments = {"newest": newest, "seconds": min(hours.values()) * 3600, "words": f"fresh data: {words}"}
    return (reader.with_rule(test, "dbt_source_freshness", arguments, context),)


def _rendered(source: Any, spot: lines.Spot, reader: TestReader) -> str:
    with reader.compiler.watching() as watch:
        try:
            query = reader.compiler.render(source.loaded_at_query, source)
        except Unfrozen:
            raise ContractError(f"{spot}: `loaded_at_query` asks the warehouse in Jinja. Write it as SQL.") from None
        except DbtBaseException as error:
            raise ContractError(f"{spot}: `loaded_at_query` can't be rendered. Fix it.\n{error}") from None
    if watch.reads_clock:
        reader.volatile.add(source.unique_id)
    return query
