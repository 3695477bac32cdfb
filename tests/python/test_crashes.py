"""Real processes that are killed, run out of disk, or run at the same time."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pytest
from projects import make_project, query, run, table, write

from python_gate import DataQualityError, Gate, WarehouseError

ROWS, BAD = 60_000, 600
LOAD = """
import os, resource, signal, sys
from python_gate import Gate, GateError
gate = Gate()
gate.project
import filelock, jinja2, numpy, pyarrow.parquet
if limit := int(os.environ.get("FILE_LIMIT", 0)):  # a write past it fails as on a full disk
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
print("ready", flush=True)
try:
    print(gate.load(sys.argv[1], sys.argv[2]).status, flush=True)
except GateError as error:
    print(error)
    sys.exit(error.exit_code)
"""
HOLD = (
    "import duckdb, sys; con = duckdb.connect('warehouse.duckdb', read_only=True); print(flush=True); sys.stdin.read()"
)
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def project_in(folder, **files):
    columns = {
        "id": {"data_type": "integer", "data_tests": ["unique"]},
        "note": {"data_type": "varchar", "data_tests": ["not_null"]},
    }
    keep = {"row_failures": "quarantine", "quarantine_uri": "rejects"}
    tables = [table("events", columns, keep), table("strict", columns)]
    return make_project(folder, tables, files, package=False)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = project_in(tmp_path_factory.mktemp("crashes"))
    assert Gate(folder).project.tables
    return folder


@pytest.fixture
def project(made):
    for path in [
        *made.glob("warehouse.duckdb"),
        *made.glob("*.wal"),
        *made.glob("rejects/*/*"),
        *made.glob("*.duckdb.dq/*/*"),
    ]:
        path.unlink()
    return made


def batch(folder, number, rows=ROWS):
    path = folder / f"batch{number}.parquet"
    ids = f"range({number * rows}, {(number + 1) * rows}) t(id)"
    duckdb.connect().sql(
        f"select id::integer id, case when id % 100 > 0 then md5(id::varchar) end note from {ids}"
    ).write_parquet(str(path))
    return path


def start(folder, *args, script=LOAD, **env):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, args)], cwd=folder, env={**os.environ, **env}, **pipes
    )


def landed_batches(folder):
    """The table, the quarantine and the history must tell one story."""
    [(stored, distinct, rejected, loaded, quarantined)] = query(folder, """
        select (select count(*) from raw.events), (select count(distinct id) from raw.events),
            (select count(*) from dq.rejected_rows), sum(loaded), sum(quarantined) from dq.runs
    """)  # fmt: skip
    assert (stored, distinct, rejected) == (loaded, loaded, quarantined)
    assert stored * BAD == rejected * (ROWS - BAD)
    return rejected // BAD


@posix
def test_a_kill_in_the_middle_of_a_statement_loses_nothing(project):
    """test_interruptions.py kills between statements. This one kills by the clock, and so also during a checkpoint."""
    rng, gate = random.Random(5), Gate(project)
    with start(project, "s.events", batch(project, 0)) as first:
        first.stdout.readline()
        began = time.monotonic()
        assert first.stdout.readline() == "quarantined\n"
        takes = time.monotonic() - began
    for number in range(1, 11):
        path = batch(project, number)
        with start(project, "s.events", path) as doomed:
            doomed.stdout.readline()
            time.sleep(rng.uniform(0, takes * 0.8))
            doomed.kill()
        assert landed_batches(project) in (number, number + 1)
        assert gate.load("s.events", path).status in ("quarantined", "already_loaded")
        assert landed_batches(project) == number + 1
    assert len(pd.read_parquet(project / "rejects")) == 11 * BAD


@posix
def test_a_crashed_run_shows_as_crashed(project):
    script = """
import os
from python_gate import Gate
def pages():
    yield {"id": 1, "note": "a"}
    os.kill(os.getpid(), 9)
Gate().load("s.events", pages())
"""
    with start(project, script=script) as doomed:
        assert doomed.wait() == -9
    for _ in range(2):
        with Gate(project).history() as con:
            assert con.execute("select table_name, status from runs").fetchall() == [("s.events", "crashed")]


@posix
def test_a_full_disk_loses_nothing(project):
    gate = Gate(project)
    gate.load("s.events", batch(project, 0))
    for number, room in enumerate([1_000, 400_000, (project / "warehouse.duckdb").stat().st_size * 3], 1):
        path = batch(project, number)
        with start(project, "s.events", path, FILE_LIMIT=str(room)) as cramped:
            said = cramped.communicate()[0]
        assert cramped.returncode == 0 or (cramped.returncode == 3 and "Nothing was lost" in said)
        assert number > 1 or cramped.returncode == 3
        assert landed_batches(project) == number + (cramped.returncode == 0)
        gate.load("s.events", path)
        assert landed_batches(project) == number + 1


def test_eight_scripts_on_a_cold_cache_beside_dbt_build(tmp_path):
    project_in(
        tmp_path, **{"models/slow.sql": "{{ config(materialized='table') }} select count(*) n from range(300000000)"}
    )
    paths = [batch(tmp_path, number) for number in range(7)]
    scripts = [start(tmp_path, "s.events", path) for path in [*paths, paths[0]]]
    while not (tmp_path / "warehouse.duckdb").exists() and scripts[0].poll() is None:
        time.sleep(0.05)
    build = run(tmp_path, "dbt", "build", "--select", "slow")
    statuses = sorted(script.communicate()[0].split()[-1] for script in scripts)
    assert build.returncode == 0, build.stdout
    assert statuses == ["already_loaded"] + ["quarantined"] * 7
    assert landed_batches(tmp_path) == 7


def test_two_batches_that_share_a_key_never_both_land(project):
    for number in range(4):
        write(project, {f"rival{number}.csv": f"id,note\n1,from {number}\n"})
    scripts = [start(project, "s.strict", f"rival{number}.csv") for number in range(4)]
    assert sorted((script.communicate(), script.returncode)[1] for script in scripts) == [0, 1, 1, 1]
    assert query(project, "select count(*) from raw.strict") == [(1,)]


def test_threads_share_a_gate(project):
    gate = Gate(project)

    def load(number):
        gate.check("s.strict", [{"id": number, "note": "x"}])
        try:
            return gate.load("s.strict", pd.DataFrame({"id": [number // 2], "note": [str(number)]})).status
        except DataQualityError:
            return "blocked"

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(load, range(24))) == ["blocked"] * 12 + ["passed"] * 12
    assert query(project, "select count(*), count(distinct id) from raw.strict") == [(12, 12)]


def test_the_gate_waits_for_a_reader_then_names_it(project):
    write(project, {"one.csv": "id,note\n1,a\n"})
    query(project, "select 1")
    with start(project, script=HOLD) as reader:
        reader.stdout.readline()
        refused = run(project, "dq", "load", "s.strict", "one.csv", env={"DQ_LOCK_TIMEOUT": "0.2"})
        assert (refused.returncode, refused.stdout) == (3, "")
        assert f"PID {reader.pid}" in refused.stderr and "DQ_LOCK_TIMEOUT" in refused.stderr
        with start(project, "s.strict", "one.csv") as patient:
            patient.stdout.readline()
            time.sleep(0.5)
            assert patient.poll() is None
            reader.stdin.close()
            assert patient.communicate()[0] == "passed\n"
    assert query(project, "select status from dq.runs") == [("passed",)]


def test_the_callers_own_connection_is_no_obstacle(project):
    gate = Gate(project)
    with duckdb.connect(project / "warehouse.duckdb") as own:
        gate.load("s.strict", [{"id": 1, "note": "a"}])
        assert own.execute("select id from raw.strict").fetchall() == [(1,)]
    with duckdb.connect(project / "warehouse.duckdb", read_only=True):
        assert gate.check("s.strict", [{"id": 1, "note": "b"}]).status == "blocked"
        with pytest.raises(WarehouseError, match=r"connection of this process(.|\n)*Close it"):
            gate.load("s.strict", [{"id": 2, "note": "b"}])


def test_threads_load_beside_the_callers_own_connection(project):
    gate = Gate(project)
    with duckdb.connect(project / "warehouse.duckdb") as own, ThreadPoolExecutor(8) as pool:
        statuses = pool.map(lambda number: gate.load("s.strict", [{"id": number, "note": "a"}]).status, range(24))
        assert set(statuses) == {"passed"}
        assert own.execute("select count(*) from raw.strict").fetchall() == [(24,)]


def test_a_connection_that_cannot_be_shared_is_named_with_the_way_out(project):
    gate = Gate(project)
    rows = [{"id": 1, "note": "a"}]
    with duckdb.connect(project / "warehouse.duckdb", config={"threads": 1}):
        with pytest.raises(WarehouseError, match=r"(?s)opened with `config=`.*with SET") as raised:
            gate.load("s.strict", rows)
        assert "read-only" not in str(raised.value)
    with duckdb.connect(project / "warehouse.duckdb") as own:
        own.execute("set threads = 1")
        assert gate.load("s.strict", rows).status == "passed"


def test_a_load_while_another_thread_imports_pandas(project):
    script = """
import sys, threading
from python_gate import Gate
gate = Gate()
gate.project
half_way = threading.Event()

class Slow:
    def find_spec(self, name, *rest):
        if name == "pandas.core":
            half_way.set()
            threading.Event().wait(0.5)

sys.meta_path.insert(0, Slow())
threading.Thread(target=__import__, args=["pandas"]).start()
half_way.wait()
print(gate.load("s.strict", [{"id": 1, "note": "a"}]).status)
"""
    with start(project, script=script) as process:
        assert process.communicate()[0] == "passed\n"
