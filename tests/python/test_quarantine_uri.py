"""Each spelling of `quarantine_uri` is served or refused, and the URIs in an older history are finished and pruned."""

import datetime as dt
import socket

import pyarrow as pa
import pytest
from moto.server import ThreadedMotoServer
from projects import make_project, query, table
from pyarrow import fs, parquet

from python_gate import ContractError, Gate
from python_gate.project import settings

MONDAY = dt.datetime(2026, 3, 2, 8, tzinfo=dt.timezone.utc)
DAY = "run_date=2026-03-02"
# By table: the setting, and the folder of its files. ROOT stands for a folder outside the project.
FOLDERS = {
    "one_slash": ("file:ROOT/one", f"one/{DAY}"),
    "three_slashes": ("file://ROOT/three/", f"three/{DAY}"),
    "localhost": ("file://LocalHostROOT/host", f"host/{DAY}"),
    "upper_file": ("FILE://ROOT/Upper", f"Upper/{DAY}"),
    "escapes": ("file://ROOT/a%20%23%3F%C3%A9%2520/%7Brun_date%7D", "a #?é%20/2026-03-02"),
    "plain": ("ROOT/a%20b #1?x:y", f"a%20b #1?x:y/{DAY}"),
}
PREFIXES = {
    "hash": ("s3://rejects/team#1/bad", f"team#1/bad/{DAY}"),
    "percent": ("s3://rejects/a%20b c/", f"a%20b c/{DAY}"),
    "upper_s3": ("S3://rejects/Upper", f"Upper/{DAY}"),
    "options": ("s3://rejects/x#y/{run_date}?region=us-east-1&scheme=http", "x#y/2026-03-02"),
    "bucket": ("s3://rejects", DAY),
}


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


@pytest.fixture(scope="module")
def project(tmp_path_factory, outside):
    keep = {"row_failures": "quarantine", "max_quarantine_rate": 1}
    tables = [
        table(name, {"n": "integer"}, {**keep, "quarantine_uri": uri.replace("ROOT", str(outside))})
        for name, (uri, _) in (FOLDERS | PREFIXES).items()
    ]
    return make_project(tmp_path_factory.mktemp("project"), [*tables, table("unfiled", {"n": "integer"}, keep)])


@pytest.fixture
def gate(project):
    (project / "warehouse.duckdb").unlink(missing_ok=True)
    return Gate(project)


@pytest.fixture(scope="module")
def endpoint():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{port}"
    server.stop()


@pytest.fixture
def s3(endpoint, monkeypatch):
    """An empty bucket, `rejects`."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    s3 = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True, allow_bucket_deletion=True)
    s3.create_dir("rejects")
    s3.delete_dir_contents("rejects")
    return s3


def objects(s3):
    found = s3.get_file_info(fs.FileSelector("rejects", recursive=True))
    return sorted(info.path.removeprefix("rejects/") for info in found if info.is_file)


def reject(gate, name, value="bad"):
    """Load a batch with one bad row. Returns the name of its file."""
    result = gate.load(f"s.{name}", [{"n": "1"}, {"n": value}], as_of=MONDAY)
    assert result.quarantined == 1
    return f"s.{name}-{result.run_id}.parquet"


def prune(gate):
    gate.quarantine.prune(dt.timedelta(0), include_open=True)


def finish(gate):
    gate.load("s.unfiled", [{"n": "2"}])


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_gets_the_file_until_it_is_pruned(gate, outside, name):
    file = outside / FOLDERS[name][1] / reject(gate, name)
    assert file.is_file()
    prune(gate)
    assert not file.exists()


@pytest.mark.parametrize("name", PREFIXES)
def test_each_batch_gets_its_own_object_until_it_is_pruned(gate, s3, name):
    files = [reject(gate, name, "bad"), reject(gate, name, "worse")]
    assert objects(s3) == sorted(f"{PREFIXES[name][1]}/{file}" for file in files)
    prune(gate)
    assert objects(s3) == []


def test_a_failed_export_to_s3_is_finished_by_the_next_run(gate, s3, caplog):
    s3.delete_dir("rejects")
    file = f"{DAY}/{reject(gate, 'bucket')}"
    assert "the next run tries again" in caplog.text
    s3.create_dir("rejects")
    finish(gate)
    assert objects(s3) == [file]
    assert parquet.read_table(f"rejects/{file}", filesystem=s3)["n"].to_pylist() == ["bad"]


@pytest.mark.parametrize(
    ("uri", "says"),
    [
        ("file://server/share", "names a host"),
        ("file://rejects", "names a host"),
        ("file:////server/share", "names a host"),
        ("file://me:secret@server/x", "names a host"),
        ("file:rejects", "no absolute path"),
        ("file://", "no absolute path"),
        ("file:///a#b", "%23"),
        ("file:///a?b", "%3F"),
        ("file:///a%FF", "escape"),
        ("file:///a%00", "escape"),
        ("s3:/bucket/x", "no bucket"),
        ("S3:bucket", "no bucket"),
        ("s3:///x", "no bucket"),
        ("s3://bucket#x/y", "no bucket"),
        ("S3://key:secret@bucket/x", "AWS_"),
        ("s3://key:secret/more@bucket/x", "AWS_"),
        ("s3://bucket/x?endpoint_override=http://me:secret@127.0.0.1", "AWS_"),
        ("s3://bucket/x?secret_key=secret", "AWS_"),
        ("s3://bucket/what?/x", "after its `?`"),
        ("s3://bucket/x?region=", "after its `?`"),
        ("s3://bucket/x?region=a#b", "after its `?`"),
        ("s3://bucket/x?scheme=ftp", "after its `?`"),
        ("s3://bucket/a//b", "empty"),
        ("s3://bucket/a/../b", "empty"),
        ("gs:/bucket/x", "`gs:`"),
        ("HTTPS://me:secret@example.com/x", "`https:`"),
        ("s3a://bucket/x", "`s3a:`"),
        ("abfs+x://bucket/x", "`abfs+x:`"),
        (" s3://bucket/x", "space"),
        ("rejects\n", "space"),
        ("a\0b", "control character"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(uri, says):
    with pytest.raises(ContractError) as raised:
        settings.table_settings({"quarantine_uri": uri}, lambda name: "sources.yml:7")
    message = str(raised.value)
    assert message.startswith("sources.yml:7: `quarantine_uri`")
    assert says in message
    assert "secret" not in message


@pytest.mark.parametrize("folder", ["rejects", "C:/rejects", "C:\\rejects", "./gs:/x", "bad:rows", "~/rejects"])
def test_a_colon_alone_makes_no_uri(folder):
    assert settings.table_settings({"quarantine_uri": folder}, str).quarantine_uri == folder


def store(project, uri, exported_at="null"):
    query(project, f"update dq.runs set export_uri = '{uri}', exported_at = {exported_at}")


@pytest.mark.parametrize(
    ("stored", "key"),
    [
        ("s3://rejects/a#b/f.parquet", "a#b/f.parquet"),
        ("s3://rejects/#b/f.parquet", "#b/f.parquet"),
        ("s3://rejects/a%20b/f.parquet", "a%20b/f.parquet"),
        ("s3://rejects/a//b/f.parquet", "a/b/f.parquet"),
        ("s3://rejects/f.parquet?unknown=1&scheme=http#x", "f.parquet"),
    ],
)
def test_an_earlier_releases_object_is_finished_and_pruned(gate, project, s3, stored, key):
    reject(gate, "unfiled")
    store(project, stored)
    finish(gate)
    assert objects(s3) == [key]
    prune(gate)
    assert objects(s3) == []
    assert query(project, "select 1 from dq.runs where export_uri is not null and exported_at is null") == []


def test_an_earlier_releases_file_is_finished_and_pruned(gate, project):
    reject(gate, "unfiled")
    store(project, file := project / "file:/a%20b/f.parquet")
    finish(gate)
    assert file.is_file()
    prune(gate)
    assert not file.exists()


def test_pruning_finds_what_an_earlier_release_wrote_before_the_hash(gate, project, s3):
    file = reject(gate, "hash")
    s3.move(f"rejects/team#1/bad/{DAY}/{file}", "rejects/whole")
    store(project, f"s3://rejects/whole#1/{file}", "now()")
    prune(gate)
    assert objects(s3) == []


@pytest.mark.parametrize("content", [b"notes", {"n": ["1"]}, {"_reject_id": ["another-run-1"]}, {"_reject_id": []}])
def test_another_object_before_the_hash_is_left_alone(gate, project, s3, content):
    with s3.open_output_stream("rejects/theirs") as stream:
        if isinstance(content, bytes):
            stream.write(content)
        else:
            parquet.write_table(pa.table(content), stream)
    reject(gate, "unfiled")
    store(project, "s3://rejects/theirs#1/f.parquet", "now()")
    prune(gate)
    assert objects(s3) == ["theirs"]
    assert query(project, "select 1 from dq.runs where export_uri is not null and exported_at is null") == []
