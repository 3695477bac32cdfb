"""A call that is killed or interrupted at any statement leaves all or nothing, and no trace that hinders the next."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from projects import connect, make_project, query, run, table, write
from test_format_1 import KEPT, restore

from python_gate import Gate

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
KEEP = {"row_failures": "quarantine", "max_quarantine_rate": 1}
CHILD = {"relationships": {"arguments": {"to": "source('s', 'parents')", "field": "id"}}}
COLUMNS = {"id": "integer", "parent": {"data_type": "integer", "data_tests": [CHILD]}}
# One task of DuckDB's, during which it looks for no signal.
ENDLESS = "id < (select count(*) from range(1000000) a, range(1000000) b where md5((a.range + b.range)::text) = '')"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    tables = [
        table("parents"),
        table("append", COLUMNS, KEEP),
        table("merge", COLUMNS, {**KEEP, "load": "merge", "key": "id"}),
        table("deleting", COLUMNS, {**KEEP, "load": "merge", "key": "id", "deleted_when": "id = 1 and parent = 9"}),
        table("groups", COLUMNS, {**KEEP, "load": "replace", "replace_by": "parent"}),
        table("replace", COLUMNS, {**KEEP, "load": "replace"}),
        table("endless", {"id": "integer"}, data_tests=[{"dq.expression": {"arguments": {"expression": ENDLESS}}}]),
    ]
    files = {"first.csv": "id,parent\n1,0\n2,1\n3,2\n", "second.csv": "id,parent,added\n1,0,x\n2,0,x\n4,1,x\n"}
    return make_project(tmp_path_factory.mktemp("interruptions"), tables, files)


@pytest.fixture
def project(made):
    for file in (*made.glob("warehouse.duckdb"), *made.glob("*.wal")):
        file.unlink()
    query(made, "create schema raw; create table raw.parents as select 0 as id")
    return made


def at_each_statement(how, project, folder, code):
    """The folders of what each try left. The last one was not broken into."""
    script = Path(__file__).with_name("statements.py")
    done = subprocess.run([sys.executable, script, how, folder, code], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return sorted(folder.iterdir())


def story(folder, name):
    """The table, the quarantine and the history, without what differs from run to run."""
    landed = "status in ('passed', 'warned', 'quarantined')"
    queries = [
        f"select * exclude (_batch_id, _loaded_at) from raw.{name} order by all",
        "select count(*) from raw.parents",
        "select raw_values, status from dq.rejected_rows order by all",
        f"select command, loaded from dq.runs where {landed} order by all",
        "select row_key from dq.removals order by all",
        "select run_id from dq.check_results except select run_id from dq.runs",
    ]
    with connect(folder) as con:
        tables = con.execute("select table_name from information_schema.tables order by all").fetchall()
        return [con.execute(each).fetchall() for each in queries] + tables if ("runs",) in tables else tables


def assert_all_or_nothing(project, folder, name, code, can_repeat=True):
    before = story(project, name)
    left = at_each_statement("kill", project, folder, code)
    after = story(left[-1], name)
    stories = [story(each, name) for each in left[:-1]]
    assert before != after and before in stories and after in stories
    assert [each for each in stories if each not in (before, after)] == []
    # From the last moment at which nothing was committed, and from the first at which all was.
    for each in left[stories.index(after) - 1 :][: 2 if can_repeat else 1]:
        shutil.copy(each / "warehouse.duckdb", project)
        subprocess.run(
            [sys.executable, "-c", f"from python_gate import Gate; gate = Gate(); {code}"], cwd=project, check=True
        )
        assert story(project, name)[:3] == after[:3]


def test_a_kill_after_each_statement_of_the_very_first_load(project, tmp_path):
    assert_all_or_nothing(project, tmp_path, "append", "gate.load('s.append', 'first.csv')")


@pytest.mark.parametrize("mode", ["replace", "groups"])
def test_a_kill_after_each_statement_of_a_load(project, tmp_path, mode):
    Gate(project).load(f"s.{mode}", project / "first.csv")
    assert_all_or_nothing(project, tmp_path, mode, f"gate.load('s.{mode}', 'second.csv')")


def test_a_kill_after_each_statement_of_two_tables_with_a_deletion(project, tmp_path):
    Gate(project).load("s.deleting", project / "first.csv")
    data = {"s.parents": [{"id": 1}], "s.deleting": [{"id": 1, "parent": 9}, {"id": 2, "parent": 1}]}
    assert_all_or_nothing(project, tmp_path, "deleting", f"gate.load_all({data})")


def test_a_kill_after_each_statement_of_an_undo(project, tmp_path):
    for file in ("first.csv", "second.csv"):
        Gate(project).load("s.merge", project / file, batch_id=file)
    assert_all_or_nothing(project, tmp_path, "merge", "gate.undo('s.merge', 'second.csv', 'bad')", can_repeat=False)


def test_a_kill_after_each_statement_of_a_replay(project, tmp_path):
    for file in ("first.csv", "second.csv"):
        Gate(project).load("s.append", project / file)
    query(project, "insert into raw.parents values (1)")
    assert_all_or_nothing(project, tmp_path, "append", "gate.quarantine.replay('s.append')")


def test_a_kill_after_each_statement_of_the_migration(tmp_path):
    project = restore(shutil.copytree(KEPT / "project", tmp_path / "project"))
    (tmp_path / "left").mkdir()
    left = at_each_statement("kill", project, tmp_path / "left", "gate.load('s.merged', 'tuesday.csv')")
    shape = "select (select max(version) from dq.format), count(*) from duckdb_columns() where schema_name = 'dq'"
    shapes = [query(each, shape)[0] for each in left]
    assert [version for version, _ in dict.fromkeys(shapes)] == [1, 2]


def test_ctrl_c_at_each_statement_lets_go_of_the_file(project, tmp_path):
    """Each child checks that another process can lock the file, and then loads again."""
    Gate(project).load("s.append", project / "first.csv")
    left = at_each_statement("interrupt", project, tmp_path, "gate.load('s.append', 'second.csv')")
    assert len(left) > 40
    after = story(left[-1], "append")
    assert [each.name for each in left if story(each, "append") != after] == []


@pytest.mark.parametrize("words", [["load", "s.endless", "first.csv"], ["test", "--select", "source:s.endless"]])
def test_ctrl_c_during_a_query_exits_130(project, words):
    query(project, "create table raw.endless as select 1 as id")
    command = [Path(sys.executable).with_name("dq"), *words]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            wait_until_busy(process)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30) == (b"", None)
        finally:
            process.kill()
    assert process.returncode == 130


def wait_until_busy(process):
    """Until it has used more CPU time than all but the endless query needs."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline and process.poll() is None:
        if cpu_seconds(process.pid) > 2:
            return
        time.sleep(0.1)
    pytest.fail("the command never got busy")


def cpu_seconds(pid):
    stat = Path(f"/proc/{pid}/stat")
    if not stat.exists():
        pytest.skip("needs /proc")
    return int(stat.read_text().rpartition(")")[2].split()[11]) / os.sysconf("SC_CLK_TCK")


def test_the_next_run_removes_what_a_killed_one_left_in_the_temporary_folder(project, tmp_path):
    (project / "secret.csv.gz").write_bytes(gzip.compress(b"id,parent,note\n1,0,ZQ-secret\n"))
    script = """
import sys
from python_gate import Gate
def wait(frame):
    print(flush=True)
    sys.stdin.read()
Gate().check("s.append", "secret.csv.gz", extra=[wait])
"""
    write(tmp_path, {"dq-notes/keep.txt": "somebody else's"})
    environment = {"TMPDIR": str(tmp_path)}

    def copies():
        return [path for path in tmp_path.rglob("*") if path.is_file() and b"ZQ-secret" in path.read_bytes()]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=project, env=os.environ | environment, **pipes) as doomed:
        doomed.stdout.readline()
        assert run(project, "dq", "check", "s.append", "first.csv", env=environment).returncode == 0
        assert copies(), "a live run keeps its files"
        doomed.kill()
    assert copies()
    assert run(project, "dq", "check", "s.append", "first.csv", env=environment).returncode == 0
    assert [path.name for path in tmp_path.rglob("*")] == ["dq-notes", "keep.txt"]
