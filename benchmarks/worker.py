"""One racer at one job, in its own environment: `worker.py RACER check|load FILE BUDGET`, or `RACER file FILE LIMIT`.

A racer is a module in racers/. It may have `check(frame)` and `check_file(path, memory_limit)`, which return the
failing rows by check, and `load(frame)`. What it does on import (its rules, its customers) is timed only with a file.
"""

import json
import sys
import time
from importlib import import_module


def timed(racer, job, path, budget):
    import duckdb
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq
    from processes import typical

    frame = pq.read_table(path).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    answers = []

    def once():
        start = time.perf_counter()
        answer = getattr(racer, job)(frame)
        seconds = time.perf_counter() - start
        if job == "load":
            with duckdb.connect("warehouse.duckdb") as con:
                answer = {"loaded": con.execute("select count(*) from raw.orders").fetchone()[0], "set_aside": answer}
                con.execute("drop table raw.orders; drop table if exists raw.rejected")
        answers.append(answer)
        return seconds

    return {"seconds": typical(once, budget), "answers": answers}


if __name__ == "__main__":
    name, job, path, option = sys.argv[1:]
    racer = import_module(f"racers.{name}")
    report = racer.check_file(path, option) if job == "file" else timed(racer, job, path, float(option))
    print("\n" + json.dumps(report, default=int))
