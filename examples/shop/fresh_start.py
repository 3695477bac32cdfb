"""Give the demo an empty warehouse, without destroying anything that it didn't make."""

from __future__ import annotations

import datetime as dt
import shutil
from pathlib import Path

import duckdb

from python_gate import WarehouseError, sql
from python_gate.contract import Project

BATCH_PREFIX = "demo-"


def clear(project: Project, path: Path) -> Path | None:
    """Remove the warehouse if it is the demo's own. Otherwise rename it, and return its new path."""
    kept = None
    if path.exists() and not _only_the_demos(project, path):
        kept = path.with_stem(f"{path.stem}_kept_{dt.datetime.now():%Y%m%d_%H%M%S_%f}")
    for suffix in ("", ".wal", ".dq"):
        part = Path(f"{path}{suffix}")
        if kept and part.exists():
            part.rename(f"{kept}{suffix}")
        elif part.is_dir():
            shutil.rmtree(part)
        else:
            part.unlink(missing_ok=True)
    return kept


def _only_the_demos(project: Project, path: Path) -> bool:
    """Whether the demo has loaded here, and all that is here is its batches and what dbt builds from them."""
    try:
        con = duckdb.connect(path)  # for writing, so that nobody else has it open
    except duckdb.Error as error:
        raise WarehouseError(f"{error}\nClose or move {path.name}, then run the demo again.") from None
    with con:
        found = con.execute("select table_schema, table_name from information_schema.tables").fetchall()
        kinds = {(table.schema, table.identifier): table.kind for table in project.tables.values()}
        if ("dq", "runs") not in found or any(name not in kinds and name[0] != "dq" for name in found):
            return False
        batches = [f"select _batch_id from {sql.name(*name)}" for name in found if kinds.get(name) == "source"]
        batches += ["select batch_id from dq.runs where layer = 'gate' and batch_id is not null"]
        try:
            ids = con.execute(" union ".join(batches)).fetchall()
        except duckdb.Error:
            return False
        return bool(ids) and all(str(batch_id).startswith(BATCH_PREFIX) for (batch_id,) in ids)
