"""The floor of any load: an insert with no check. Peers land their rows the same way."""

import duckdb
import pyarrow as pa


def insert(**tables):
    with duckdb.connect("warehouse.duckdb") as con:
        con.begin()
        for name, rows in tables.items():
            con.register("batch", rows)
            con.execute(f"create table raw.{name} as from batch")
        con.commit()


def load(frame):
    insert(orders=pa.Table.from_pandas(frame, preserve_index=False))
    return 0
