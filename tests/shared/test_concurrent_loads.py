"""Eight loaders with overlapping keys, a reader and `dbt build`, all at once and under kills."""

import random
import subprocess
import sys
import threading
import time

import pytest
from projects import connect, make_project, query, run, table
from servers import KINDS

from python_gate import Gate

KEYS = 20
BATCHES = 2  # of each loader
LOADER = f"""
import random, sys
from python_gate import Gate
gate = Gate()
for number in range({BATCHES}):
    name = f"{{sys.argv[1]}}-{{number}}"
    new = random.Random(number).sample(range({KEYS}, 100), 5)  # which every loader brings
    rows = [{{"id": key, "writer": name}} for key in [*range({KEYS}), *new]] + [{{"id": None, "writer": name}}]
    print(flush=True)
    gate.load("s.accounts", rows, batch_id=name)
"""
COLUMNS = {"id": {"data_type": "integer", "data_tests": ["unique"]}, "writer": "varchar"}
# Each batch writes all the first keys, so a reader must see them from one batch, which the history has.
SEEN = f"""
    select count(*) - count(distinct id) as doubled, count(case when id < {KEYS} then 1 end) as keys,
        count(distinct case when id < {KEYS} then writer end) as writers,
        count(case when _batch_id not in (select batch_id from dq.runs where loaded > 0) then 1 end) as unrecorded
    from raw.accounts
"""


def start(folder, number):
    return subprocess.Popen([sys.executable, "-c", LOADER, str(number)], cwd=folder, stdout=subprocess.PIPE)


@pytest.mark.parametrize("kind", KINDS)
def test_no_key_is_stored_twice_and_no_read_is_torn(kind, tmp_path):
    accounts = table("accounts", COLUMNS, {"load": "merge", "key": "id", "row_failures": "quarantine"})
    files = {
        "models/totals.sql": "{{ config(materialized='table') }} select max(id) from {{ source('s', 'accounts') }}"
    }
    folder = make_project(tmp_path, [accounts], files, on=kind, **{"on-run-end": "{{ dq.record(results) }}"})
    Gate(folder).load("s.accounts", [{"id": key, "writer": "first"} for key in range(KEYS)])
    seen = []
    is_over = threading.Event()

    def read():
        with connect(folder) as con:
            text = f"from postgres_query('warehouse', $${SEEN}$$)" if kind == "postgres" else SEEN
            while not is_over.wait(0.2):
                seen.append(con.execute(text).fetchall()[0])

    reader = threading.Thread(target=read)
    reader.start()
    try:
        loaders = [start(folder, number) for number in range(8)]
        rng = random.Random(1)
        for number in range(4):
            loaders[number].stdout.readline()
            time.sleep(rng.uniform(0.1, 1))
            loaders[number].kill()
            loaders[number].wait()
            loaders[number] = start(folder, number)
        built = run(folder, "dbt", "build")
        assert [loader.wait(300) for loader in loaders] == [0] * 8
        assert reader.is_alive()
    finally:
        is_over.set()
        reader.join()
    assert built.returncode == 0, built.stdout
    assert set(seen) == {(0, KEYS, 1, 0)}
    counts = "select count(*), count(distinct batch_id) from dq.runs where layer = 'gate' and loaded > 0"
    assert query(folder, counts) == [(1 + 8 * BATCHES,) * 2]
    assert query(folder, "select count(*) from dq.rejected_rows") == [(8 * BATCHES,)]
