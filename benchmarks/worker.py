"""One racer at one job, in its own environment.

    worker.py RACER CALL FILE BUDGET REPEATS
    worker.py RACER file FORM MEMORY_LIMIT FILE...

A racer is a module in racers/. `check(frame)`, `check_polars(frame)`, `check_records(dicts)` and
`check_file(form, paths, memory_limit)` return the failing rows by check, and `load(frame)` the rows set aside.
What it does on import (its rules, its customers) is timed only with a file.
"""

import json
import sys
import time
from importlib import import_module


def given(call, path):
    """The orders, as this call takes them."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    if call == "check_polars":
        import polars as pl

        return pl.read_parquet(path)
    table = pq.read_table(path)
    if call == "check_records":  # as an API sends them: times are text
        times = pc.strftime(table["updated_at"].cast(pa.timestamp("s", "UTC")), "%Y-%m-%dT%H:%M:%SZ")
        records = table.drop_columns("updated_at").append_column("updated_at", times).to_pylist()
        return json.loads(json.dumps(records))
    return table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def timed(racer, call, path, budget, repeats):
    import duckdb
    from processes import Effort, Times, typical

    orders = given(call, path)
    answers = []

    def once():
        wall = time.perf_counter()
        cpu = time.process_time()
        answer = getattr(racer, call)(orders)
        times = Times(time.process_time() - cpu, time.perf_counter() - wall)
        if call == "load":
            with duckdb.connect("warehouse.duckdb") as con:
                answer = {"loaded": con.execute("select count(*) from raw.orders").fetchone()[0], "set_aside": answer}
                con.execute("drop table raw.orders; drop table if exists raw.rejected")
        answers.append(answer)
        return times

    return {"times": typical(once, Effort(float(budget), int(repeats))), "answers": answers}


if __name__ == "__main__":
    name, call, *arguments = sys.argv[1:]
    racer = import_module(f"racers.{name}")
    if call == "file":
        form, limit, *paths = arguments
        report = racer.check_file(form, paths, limit)
    else:
        report = timed(racer, call, *arguments)
    print("\n" + json.dumps(report, default=int))
