"""The gate before a dlt resource: `pipeline.run(screened(orders(), "shop.orders"))`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from python_gate.errors import DataQualityError
from python_gate.integrations import require, shared

require("dlt")

from dlt.common.exceptions import TerminalException  # noqa: E402
from dlt.extract import DltResource  # noqa: E402
from dlt.extract.exceptions import DltSourceException  # noqa: E402

if TYPE_CHECKING:
    from python_gate.gate import Gate
    from python_gate.result import Result


class Blocked(DataQualityError, DltSourceException, TerminalException):
    """dlt passes a source's own error on as it is, and retries no terminal one.

    It keeps an error's text in its trace, so this one quotes no value.
    """

    def __init__(self, result: Result) -> None:
        Exception.__init__(self, result)
        self.result = result
        self.results = {result.table: result}

    def __str__(self) -> str:
        return shared.refusal(self.result)


def screened(resource: DltResource, table: str, gate: Gate | None = None, **options: Any) -> DltResource:
    """The resource with only its good rows. All that it yields in a run is one batch. `options` go to `gate.screen`."""
    if not isinstance(resource, DltResource):
        raise TypeError(f"`screened` takes a dlt resource, not {type(resource).__name__}. Of a source, give each one.")

    def good_rows() -> Iterator[Any]:
        items = list(resource)
        if not items and resource.incremental:  # nothing is new, which is no batch
            return
        are_records = all(isinstance(item, dict) for item in items)
        try:
            result = shared.or_nearest(gate).screen(table, items if are_records else _one_table(items), **options)
        except DataQualityError as error:
            result = error.result
        if result.status == "blocked":
            shared.log.error("%s", result)
            raise Blocked(result)
        rows = _spelled_as(result.accepted, items)
        yield _records(rows, items) if are_records else rows

    # dlt has no public way to give one resource the hints of another.
    hints: Any = {
        name: hint for name, hint in (resource._hints or {}).items() if name not in ("incremental", "validator")
    }
    gated = DltResource.from_data(good_rows, resource.name, resource.section, hints)
    gated.source_name = resource.source_name
    return gated


def _one_table(items: list[Any]) -> Any:
    """Of frames, or of Arrow's tables and batches."""
    import pandas as pd
    import pyarrow as pa

    if all(isinstance(item, pd.DataFrame) for item in items):
        return pd.concat(items, ignore_index=items[0].index.name is None)
    return pa.concat_tables(map(pa.table, items), promote_options="permissive")


def _spelled_as(rows: Any, items: list[Any]) -> Any:
    """dlt makes `user_name` of `userName`, so the case that a name came in must stay."""
    given = {name.lower(): name for item in items for name in map(str, getattr(item, "column_names", item))}
    return rows.rename_columns([given.get(name.lower(), name) for name in rows.column_names])


def _records(rows: Any, items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Nested values go back as they came, not as JSON text, so that dlt makes the same tables of them."""
    nested = {key.lower() for item in items for key, value in item.items() if isinstance(value, dict | list)}
    as_json = [
        field.name for field in rows.schema if field.name.lower() in nested and field.type in ("string", "large_string")
    ]
    records: list[dict[str, Any]] = rows.to_pylist()
    for record in records:
        record.update({name: json.loads(record[name]) for name in as_json if record[name] is not None})
    return records
