"""What is particular to Postgres. The tests in tests/python run on it too: see `servers.py`."""

import datetime as dt
import logging
import subprocess
import threading
from decimal import Decimal

import pyarrow as pa
import pytest
from projects import make_project, run, table, write
from servers import Postgres

from python_gate import DataQualityError, Gate, WarehouseError
from python_gate.cli import main
from python_gate.destinations.postgres import aliases

KEEP = {"row_failures": "quarantine", "max_quarantine_rate": 1}
MERGE = {"load": "merge", "key": "ID"}
HALF = {"dq.expression": {"arguments": {"expression": "n / 2 = 0"}}}
TABLES = [
    table("typed", {}, KEEP),
    table("halves", {"n": "integer"}, data_tests=[HALF]),
    table("parents", {"ID": {"data_type": "integer", "data_tests": ["unique"]}, "Amount": "double"}, MERGE),
    table("snapshot", {"id": "integer"}, {"load": "replace"}),
    table("asked", {"id": "integer"}, data_tests=["only_dbt_runs"]),
]
FILES = {
    "macros/own.sql": """{% test only_dbt_runs(model) %}{% do run_query('select 1') %}
        select * from {{ model }} where id < 0 {% endtest %}""",
    "models/stg_parents.sql": "select id, region from {{ source('s', 'parents') }}",
}


@pytest.fixture(scope="module")
def server():
    """It takes only SSL, and the gate's user may do nothing until it takes its role."""
    server = Postgres("ssl=on", "ssl_cert_file=../cert", "ssl_key_file=../key", "timezone=Asia/Tokyo")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout - -out -"
    pair = subprocess.run(request.split(), capture_output=True, text=True, check=True).stdout
    for name in ("cert", "key"):
        server.give(name, pair)
    server.give("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256")
    server.start()
    server.rows(
        f"create role loader; create user visitor noinherit in role loader password '{server.login['password']}'"
    )
    yield server
    server.remove()


@pytest.fixture(scope="module")
def made(server, tmp_path_factory):
    folder = make_project(tmp_path_factory.mktemp("postgres"), TABLES, FILES, on="duckdb")
    login = server.login | {"user": "visitor", "password": "{{ env_var('DBT_ENV_SECRET_PASSWORD') }}"}
    output = {
        "type": "postgres",
        **login,
        "dbname": "postgres",
        "schema": "main",
        "role": "loader",
        "sslmode": "require",
    }
    write(folder, {"profiles.yml": {"customer": {"target": "dev", "outputs": {"dev": output}}}})
    return folder


@pytest.fixture
def gate(server, made, monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_PASSWORD", server.login["password"])
    server.rows("drop schema if exists raw, dq, main cascade")
    for schema in ("raw", "dq", "main"):  # it may create no schema
        server.rows(f"create schema {schema} authorization loader")
    return Gate(made)


def test_a_value_that_postgres_would_bend_or_refuse_is_a_bad_row(server, gate):
    server.rows("""
        set role loader;
        create type raw.mood as enum ('calm');
        create domain raw.positive as integer check (value > 0);
        create table raw.typed (
            n int, share float8, price numeric(5, 2), any_number numeric, code varchar(2), note text, at timestamp(0),
            mood raw.mood, size raw.positive, tags text[], doc jsonb, bytes bytea
        )
    """)
    good = {
        **{"n": 0, "share": 7, "price": "1.50", "any_number": "1.25", "code": "ab", "note": '\\.\n"', "mood": "calm"},
        **{"at": "2026-03-02 08:00:00", "size": 1, "tags": ['a"\\', None], "doc": {"k": [1]}, "bytes": b"\0x"},
    }
    bad = {"price": "1.239", "code": "ab ", "note": "a\0b", "at": "2026-03-02 08:00:00.5", "mood": "cross", "size": 0}
    bad |= {"doc": {"k": "\0"}}
    result = gate.load("s.typed", [good, *(good | {"n": 1, name: value} for name, value in bad.items())])
    assert (result.loaded, result.quarantined) == (1, len(bad))
    landed = good | {"price": Decimal("1.50"), "at": dt.datetime(2026, 3, 2, 8), "any_number": "1.25"}
    columns = ", ".join(good).replace("any_number", "any_number::text")
    assert server.rows(f"select {columns} from raw.typed") == [tuple(landed.values())]
    rejected = gate.quarantined("s.typed")
    assert list(rejected["reject_reason"]) == [f"type({name})" for name in bad]
    assert rejected["note"][2] == "a\0b"


def test_a_type_of_postgres_own_rounds_and_cuts_nothing(server, gate):
    columns = {
        "price raw.price": ("1.2", "1.239"),
        "code raw.code": ("abc", "abcdef"),
        "hundreds numeric(5, -2)": ("1200", "1234"),
        "cash money": ("1.23", "1.234"),
        "days interval day": ("1 day", "1 day 05:00:00"),
        "bits bit(3)": ("101", "10"),
        "codes varchar(2)[]": (["ab"], ["abc"]),
    }
    domains = "create domain raw.price as numeric(5, 2); create domain raw.code as varchar(3)"
    server.rows(f"set role loader; {domains}; create table raw.typed ({', '.join(columns)})")
    good = {name.split()[0]: value for name, (value, _) in columns.items()}
    result = gate.load("s.typed", [good, *(good | {name.split()[0]: bad} for name, (_, bad) in columns.items())])
    assert (result.loaded, result.quarantined) == (1, len(columns))
    assert gate.check("s.typed", [{"xmin": 1}]).status == "blocked"


@pytest.mark.parametrize(
    "refusal",
    [
        "create table raw.none (id int primary key); alter table raw.snapshot add foreign key (id) references raw.none "
        "deferrable initially deferred",
        "create function raw.drop_row() returns trigger language plpgsql as 'begin return null; end';"
        "create trigger dropping before insert on raw.snapshot for each row execute function raw.drop_row()",
    ],
)
def test_rows_that_the_table_does_not_keep_block_the_batch(server, gate, refusal):
    server.rows(f"set role loader; create table raw.snapshot (id int); {refusal}")
    with pytest.raises(DataQualityError, match="the table refused them"):
        gate.load("s.snapshot", [{"id": 1}])


def test_numbers_that_json_has_no_words_for(gate):
    gate.load("s.typed", [{"n": 1, "doc": {"k": "NaN"}}])
    rows = pa.table({"n": [2.0, float("inf"), 3.0], "doc": [{"k": 1.0}, {"k": 1.0}, {"k": float("inf")}]})
    assert gate.load("s.typed", rows).loaded == 1


def test_a_repeated_key_among_many(gate):
    result = gate.check("s.parents", [{"id": n or 7, "amount": n, "region": "a"} for n in range(12_000)])
    assert {check.test: check.failing_rows for check in result.checks if check.status == "fail"} == {
        "key": 2,
        "unique": 2,
    }


def test_the_verdict_is_postgres_own(gate):
    assert gate.check("s.halves", [{"n": 1}]).status == "passed"  # in DuckDB, 1 / 2 is 0.5


def test_names_that_need_no_quotes_in_duckdb_need_none_here(made, gate):
    gate.load("s.parents", [{"Id": 1, "AMOUNT": 1.5, "Region": "north"}])
    assert run(made, "dbt", "build", "--select", "source:s.parents+").returncode == 0


def test_no_load_sets_off_a_foreign_keys_cascade(server, gate):
    gate.load("s.parents", [{"id": 1, "amount": 1, "region": "a"}])
    gate.load("s.snapshot", [{"id": 1}])
    server.rows("""
        alter table raw.parents add primary key (id); alter table raw.snapshot add primary key (id);
        create table raw.children (
            a int references raw.parents on delete cascade, b int references raw.snapshot on delete cascade
        );
        insert into raw.children values (1, 1); grant select on raw.children to loader
    """)
    merged = gate.load("s.parents", [{"id": 1, "amount": 2, "region": "a"}])
    with pytest.raises(DataQualityError):
        gate.load("s.snapshot", [{"id": 1}, {"id": 2}])
    assert (
        main(["undo", "s.parents", merged.batch_id, "--reason", "a test", "--project-dir", str(gate.project.folder)])
        == 2
    )
    assert server.rows("select a, amount from raw.children, raw.parents") == [(1, 2)]


def test_real_dbt_judges_a_copy_that_is_gone_afterwards(server, gate):
    assert gate.check("s.asked", [{"id": -1}]).status == "blocked"
    assert server.rows("select tablename from pg_tables where schemaname in ('main', 'raw')") == []


def test_a_load_holds_only_its_own_table(server, gate, monkeypatch):
    monkeypatch.setenv("DQ_LOCK_TIMEOUT", "0.2")
    gate.load("s.halves", [{"n": 0}])
    is_judging, may_go_on = threading.Event(), threading.Event()

    def waits(frame):
        is_judging.set()
        return may_go_on.wait(60)

    slow = threading.Thread(target=gate.load, args=("s.halves", [{"n": 1}]), kwargs={"extra": [waits]})
    slow.start()
    try:
        assert is_judging.wait(60)
        assert gate.load("s.snapshot", [{"id": 1}]).loaded == gate.check("s.halves", [{"n": -1}]).loaded == 1
        with pytest.raises(WarehouseError, match=r"has held s\.halves"):
            gate.load("s.halves", [{"n": -1}])
    finally:
        may_go_on.set()
        slow.join()
    assert server.rows("select n from raw.halves order by 1") == [(0,), (1,)]


def test_the_commands_that_read_the_history(made, gate, tmp_path, capsys):
    options = ["--project-dir", str(made)]
    assert main(["status", *options]) == 0
    gate.load("s.parents", [{"id": 1, "amount": 1, "region": "a"}])
    with pytest.raises(DataQualityError):
        gate.load("s.halves", [{"n": 5}])
    assert main(["test", "--select", "source:s.parents", *options]) == 0
    assert main(["history", "prune", "--older-than", "30d", *options]) == 0
    capsys.readouterr()
    assert main(["status", *options]) == 1 and "s.halves" in capsys.readouterr().out
    gate.load("s.typed", [{"n": 1}])
    gate.load("s.typed", [{"n": 2}, {"n": "many"}])
    assert main(["digest", "--dry-run", "--backlog", "0", *options]) == 0 and "s.typed" in capsys.readouterr().out
    assert main(["report", "-o", str(tmp_path / "report.html"), *options]) == 0
    assert "s.halves" in (tmp_path / "report.html").read_text()


def test_a_server_that_drops_or_is_down(server, made, gate, tmp_path, capsys, caplog):
    caplog.set_level(logging.DEBUG)
    gate.load("s.snapshot", [{"id": 1}])
    server.rows("""
        create function raw.drop_out() returns trigger language plpgsql security definer
            as 'begin perform pg_terminate_backend(pg_backend_pid()); return null; end';
        create trigger last_statement after insert on dq.runs execute function raw.drop_out()
    """)
    write(tmp_path, {"two.csv": "id\n2\n"})
    load = ["load", "s.snapshot", str(tmp_path / "two.csv"), "--project-dir", str(made)]
    assert main(load) == 3
    assert server.rows("select id, (select count(*) from dq.check_results) from raw.snapshot") == [(1, 4)]
    server.rows("drop trigger last_statement on dq.runs")
    server.stop()
    assert main(load) == 3
    server.start()
    assert main(load) == 0
    assert ("crashed",) in server.rows("select status from dq.runs")
    password = server.login["password"]
    assert password not in "".join(capsys.readouterr()) + caplog.text
    assert [path for path in made.rglob("*") if path.is_file() and password.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("select * from (select 1) join ((select 2) union (select 3)) on true", 2),
        ("select * from (select 1) a, (select 'from (select 1) where') \"b\" -- from (select 1)", 0),
        ("select extract(year from (select current_date)) where 1 is distinct from (select 2)", 0),
    ],
)
def test_only_a_subquery_that_needs_a_name_gets_one(server, query, names):
    assert aliases.named(query).count("_dq_t") == names
    assert server.rows(aliases.named(query))
