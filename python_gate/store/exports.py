"""`quarantine_uri`: a Parquet file for each batch's rejected rows.

The load's transaction names the file. Writing it comes after, and is marked when done, so any later run can finish it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from python_gate.change import Change
from python_gate.job import RejectedRow
from python_gate.store import quarantine, sheets
from python_gate.store.history import History
from python_gate.temporary import TemporaryFolder

_UNFINISHED = "export_uri is not null and exported_at is null"


class Export(NamedTuple):
    run_id: str
    table: str
    uri: str
    rows: Sequence[RejectedRow]


def file_uri(change: Change, project_folder: Path) -> str | None:
    """Where the change's rejected rows go, if it has any and the contract asks for that."""
    folder = change.contract.settings.quarantine_uri
    result = change.result
    if not folder or not change.rejects.added:
        return None
    options = ""
    if folder.startswith("s3://") and "?" in folder:
        folder, _, query = folder.partition("?")
        options = f"?{query}"
    folder = folder.removeprefix("file://").rstrip("/")
    if "{run_date}" not in folder:
        folder += "/run_date={run_date}"
    folder = folder.replace("{run_date}", f"{result.as_of:%Y-%m-%d}")
    name = re.sub(r"[^\w.-]", "_", f"{result.table}-{result.run_id}.parquet")
    if folder.startswith("s3://"):
        return f"{folder}/{name}{options}"
    return str(project_folder / Path(folder, name).expanduser())


def any_unfinished(history: History) -> bool:
    return bool(history.db.rows(f"select 1 from {history.table('runs')} where {_UNFINISHED} limit 1"))


def unfinished(history: History) -> list[Export]:
    if not history.exists:
        return []
    db = history.db
    runs = db.rows(f"select run_id, table_name, export_uri from {history.table('runs')} where {_UNFINISHED}")
    return [
        Export(run_id, table, uri, quarantine.rows(history, table, f"run_id = {db.dialect.literal(run_id)}"))
        for run_id, table, uri in runs
    ]


def publish(uri: str, rows: Sequence[RejectedRow]) -> None:
    """Write the file, or remove it when all its rows have been pruned."""
    if uri.startswith("s3://"):
        _publish_to_s3(uri, rows)
    elif rows:
        sheets.write(rows, Path(uri))
    else:
        Path(uri).unlink(missing_ok=True)


def _publish_to_s3(uri: str, rows: Sequence[RejectedRow]) -> None:
    from pyarrow import fs

    parts = urlsplit(uri)
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    options = {"endpoint_override": endpoint} | {
        name: value for name, value in parse_qsl(parts.query) if name in ("endpoint_override", "region", "scheme")
    }
    s3 = fs.S3FileSystem(**options, connect_timeout=5, retry_strategy=fs.AwsStandardS3RetryStrategy(2))
    key = parts.netloc + parts.path
    if not rows:
        if s3.get_file_info(key).is_file:
            s3.delete_file(key)
        return
    # An error while Parquet is written straight to S3 would publish a valid file with some of the rows.
    with TemporaryFolder() as folder:
        sheets.write(rows, local := folder / "rows.parquet")
        fs.copy_files(str(local), key, source_filesystem=fs.LocalFileSystem(), destination_filesystem=s3)


def mark_finished(history: History, export: Export) -> None:
    """Unless rows were pruned while the file was written."""
    literal = history.db.dialect.literal
    of_run = f"run_id = {literal(export.run_id)} and table_name = {literal(export.table)}"
    is_whole = f"(select count(*) from {history.table('rejected_rows')} where {of_run}) = {len(export.rows)}"
    history.db.rows(f"update {history.table('runs')} set exported_at = current_timestamp where {of_run} and {is_whole}")
