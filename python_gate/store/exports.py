"""`quarantine_uri`: a Parquet file for each batch's rejected rows.

The load's transaction names the file. Writing it comes after, and is marked when done, so any later run can finish it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from python_gate.change import Change
from python_gate.project import quarantine_uri
from python_gate.store import quarantine
from python_gate.store.history import History
from python_gate.temporary import TemporaryFolder

if TYPE_CHECKING:
    from pyarrow.fs import S3FileSystem

_UNFINISHED = "export_uri is not null and exported_at is null"
_ID = "_reject_id"  # the heading in the files of release 0.1.0


class Export(NamedTuple):
    run_id: str
    table: str
    uri: str
    rows: int
    download: Path  # has the rows


def file_uri(change: Change, project_folder: Path) -> str | None:
    """Where the change's rejected rows go, if it has any and the contract asks for that."""
    setting = change.contract.settings.quarantine_uri
    result = change.result
    if not setting or not change.rejects.added:
        return None
    place = quarantine_uri.parse(setting)
    folder = place.path.rstrip("/")
    if "{run_date}" not in folder:
        folder += "/run_date={run_date}"
    folder = folder.replace("{run_date}", f"{result.as_of:%Y-%m-%d}")
    name = re.sub(r"[^\w.-]", "_", f"{result.table}-{result.run_id}.parquet")
    if isinstance(place, quarantine_uri.S3Prefix):
        return f"s3://{folder}/{name}{place.options}"
    return str(project_folder / os.path.expanduser(folder) / name)


def any_unfinished(history: History) -> bool:
    return bool(history.db.rows(f"select 1 from {history.table('runs')} where {_UNFINISHED} limit 1"))


def unfinished(history: History, folder: Path) -> list[Export]:
    """Their rows are downloaded to the folder."""
    if not history.exists:
        return []
    db = history.db
    runs = db.rows(f"select run_id, table_name, export_uri from {history.table('runs')} where {_UNFINISHED}")
    found = []
    for number, (run_id, table, uri) in enumerate(runs):
        download = folder / f"{number}.parquet"
        rows = quarantine.download(history, table, download, f"run_id = {db.dialect.literal(run_id)}")
        found.append(Export(run_id, table, uri, rows, download))
    return found


def publish(export: Export, write: Callable[[Path], None]) -> None:
    """Write the file, or remove it when all its rows have been pruned. `write` makes it at a local path."""
    if export.uri.startswith("s3://"):
        _publish_to_s3(export, write)
    elif export.rows:
        write(Path(export.uri))
    else:
        Path(export.uri).unlink(missing_ok=True)


def _publish_to_s3(export: Export, write: Callable[[Path], None]) -> None:
    """The URI may be an earlier release's, so this takes what `quarantine_uri.parse` refuses."""
    from pyarrow import fs

    parts = urlsplit(export.uri, allow_fragments=False)
    key = re.sub("/+", "/", parts.netloc + parts.path)  # pyarrow refuses an empty part
    s3 = _connect(parts.query.partition("#")[0])
    if export.rows:
        # An error while Parquet is written straight to S3 would publish a valid file with some of the rows.
        with TemporaryFolder() as folder:
            write(local := folder / "rows.parquet")
            fs.copy_files(str(local), key, source_filesystem=fs.LocalFileSystem(), destination_filesystem=s3)
    elif s3.get_file_info(key).is_file:
        s3.delete_file(key)
    # Release 0.1.0 cut the key at a `#`. Pruned rows must not live on in what it wrote there.
    cut_key = key.partition("#")[0]
    if cut_key != key and _holds_rows_of(s3, cut_key, export.run_id):
        s3.delete_file(cut_key)


def _connect(query: str) -> S3FileSystem:
    from pyarrow import fs

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    given = {name: value for name, value in parse_qsl(query) if name in quarantine_uri.S3_OPTIONS}
    options = {"endpoint_override": endpoint} | given
    return fs.S3FileSystem(**options, connect_timeout=5, retry_strategy=fs.AwsStandardS3RetryStrategy(2))


def _holds_rows_of(s3: S3FileSystem, key: str, run_id: str) -> bool:
    from pyarrow import ArrowException, parquet

    try:
        with s3.open_input_file(key) as file:
            rows = parquet.ParquetFile(file).read([_ID]).to_pydict()
    except (OSError, ArrowException):  # not there, not ours to read, or not Parquet
        return False
    return any(str(reject_id).startswith(f"{run_id}-") for reject_id in rows.get(_ID, []))


def mark_finished(history: History, export: Export) -> None:
    """Unless rows were pruned while the file was written."""
    literal = history.db.dialect.literal
    of_run = f"run_id = {literal(export.run_id)} and table_name = {literal(export.table)}"
    is_whole = f"(select count(*) from {history.table('rejected_rows')} where {of_run}) = {export.rows}"
    history.db.rows(f"update {history.table('runs')} set exported_at = current_timestamp where {of_run} and {is_whole}")
