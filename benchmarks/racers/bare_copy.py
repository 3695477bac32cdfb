"""The floor of an export: DuckDB copies the quarantine's rows to a file, with a column for each raw value."""

import json

import duckdb
import work


def check_file(form, paths, _):
    shape = json.dumps(dict.fromkeys(work.TYPES, "varchar"))
    rows = f"select reject_id, reject_reason, unnest(from_json(raw_values, '{shape}')) from dq.rejected_rows"
    with duckdb.connect("warehouse.duckdb", read_only=True) as con:
        con.execute(f"copy ({rows}) to ?", paths)
