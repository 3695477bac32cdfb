"""Records that share few of their keys, which make a table far larger than themselves."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from batches import read

from python_gate.inputs import records

SCRIPT = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from batches import read

data = [{"id": n, f"k{n % 4000}": 1} for n in range(50_000)]
if path := sys.argv[1]:
    with open(path, "w") as file:
        file.write("\\n".join(map(json.dumps, data)) if path.endswith("l") else json.dumps(data))
print(read(path or data).fault("format"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", ""])
def test_sparse_records_are_refused_in_little_memory(tmp_path, name):
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command = [sys.executable, "-c", SCRIPT, name]
    env = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60, check=False)
    assert "4,001 different keys" in done.stdout and "1 in 200" in done.stdout, done.stderr[-500:]


def test_the_limit_is_on_the_whole_batch(monkeypatch):
    monkeypatch.setattr(records, "CHUNK", 50)
    data = [{f"k{number}": 1} for number in range(250)]
    assert read(data).batch.rows == 250
    monkeypatch.setattr(records, "MAX_CELLS", 1_000)
    assert read(data[:200]).batch.rows == 200
    assert "Nest" in read(data).fault("format")


def test_wide_records_are_converted_a_few_at_a_time(monkeypatch):
    sizes = []
    from_lists = records.from_lists

    def watched(columns, rows, *others):
        sizes.append(len(columns) * rows)
        return from_lists(columns, rows, *others)

    data = [{"id": number, f"k{number % 4}": "x"} for number in range(9)] + ["no record"]
    whole = read(data)
    monkeypatch.setattr(records, "MAX_CELLS", 15)
    monkeypatch.setattr(records, "from_lists", watched)
    pieces = read(data)
    assert (pieces.columns, pieces.places, pieces.malformed) == (whole.columns, whole.places, whole.malformed)
    assert max(sizes) <= 15
