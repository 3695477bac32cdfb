"""`quarantine_uri`: a Parquet file for each batch's rejected rows.

The load's transaction names the file. Writing it comes after, and is marked when done, so any later run can finish it.
"""

from __future__ import annotations

import datetime as dt
import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from python_gate import sql
from python_gate.store import quarantine, sheets
from python_gate.store.history import UNFINISHED, History
from python_gate.store.quarantine import Rejected


def file_uri(template: str, folder: Path, table: str, run_id: str, clock: dt.datetime) -> str:
    base, mark, options = template.partition("?") if template.startswith("s3://") else (template, "", "")
    base = base.removeprefix("file://").rstrip("/") + ("" if "{run_date}" in base else "/run_date={run_date}")
    name = re.sub(r"[^\w.-]", "_", f"{table}-{run_id}.parquet")
    uri = f"{base.replace('{run_date}', f'{clock:%Y-%m-%d}')}/{name}"
    return uri + mark + options if uri.startswith("s3://") else str(folder / Path(uri).expanduser())


def unfinished(history: History) -> list[tuple[str, str, list[Rejected]]]:
    """Run, file and rows of each."""
    query = f"select run_id, export_uri from {history.runs} where {UNFINISHED}"
    runs = history.con.execute(query).fetchall() if history.exists else []
    return [(run, uri, quarantine.rows(history, f"run_id = {sql.literal(run)}")) for run, uri in runs]


def publish(uri: str, rows: Sequence[Rejected]) -> None:
    """Write the file, or remove it when all its rows have been pruned."""
    if uri.startswith("s3://"):
        _publish_to_s3(uri, rows)
    elif rows:
        sheets.write(rows, Path(uri))
    else:
        Path(uri).unlink(missing_ok=True)


def _publish_to_s3(uri: str, rows: Sequence[Rejected]) -> None:
    import tempfile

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
    with tempfile.TemporaryDirectory(prefix="dq-") as folder:
        sheets.write(rows, local := Path(folder, "rows.parquet"))
        fs.copy_files(str(local), key, source_filesystem=fs.LocalFileSystem(), destination_filesystem=s3)


def mark(history: History, run_id: str, rows: int) -> None:
    """Unless rows were pruned while the file was written."""
    same = f"(select count(*) from {history.rejected} where run_id = $1) = $2"
    history.con.execute(f"update {history.runs} set exported_at = now() where run_id = $1 and {same}", [run_id, rows])
