"""The gate takes a profile as dbt does, or refuses it by name. Real dbt is the judge."""

import json
import os
import subprocess
import sys
import time

import duckdb
import pytest
from projects import dbt_results, make_project, named, query, run, table, verdicts, write

from python_gate import ContractError, DataQualityError, Gate, WarehouseError
from python_gate.cli import main
from python_gate.project import profile

HAS_ROWS = "{% test has_rows(model, least) %} select 1 from {{ model }} having count(*) < {{ least }} {% endtest %}"


def outputs(**targets):
    typed = {name: {"type": "duckdb", "keep_open": False, **output} for name, output in targets.items()}
    return {"customer": {"target": next(iter(targets)), "outputs": typed}}


@pytest.fixture(scope="module")
def attaching(tmp_path_factory):
    """Sources in the file that `database` names, and in each form of `attach`."""

    def parent(source):
        return named(f"in_{source}", "relationships", to=f"source('{source}', 'ids')", field="id")

    def source(name, database, **more):
        return {"name": name, "database": database, "schema": "main", "tables": [table("ids", **more)]}

    parents = [source("typed", "typed"), source("dotted", "my"), source("quoted", "a b"), source("optioned", "opt")]
    quarantining = {"row_failures": "quarantine", "max_quarantine_rate": 1}
    tests = ["not_null", parent("typed"), parent("dotted"), parent("quoted"), parent("optioned")]
    sources = [
        {"name": "s", "schema": "raw", "tables": [table("items", {"id": {"data_tests": tests}}), table("lone")]},
        source("landing", "landing", columns={"id": {"data_tests": ["not_null"]}}, dq=quarantining),
        source("slow", "landing", data_tests=[named("slow_has_rows", "has_rows", least=2)]) | {"schema": "slow"},
        source("macro", "landing", data_tests=[named("by_macro", "dq.expression", expression="is_ok(id)")])
        | {"schema": "macro"},
        source("astray", "nowhere"),
        *parents,
    ]
    attach = [
        {"path": "store.duckdb"},
        {"path": "landing.duckdb"},
        {"path": "typed.duckdb", "type": "duckdb", "read_only": True},
        {"path": "my.ids.duckdb"},
        {"path": "quoted.duckdb", "alias": '"a b"'},
        {"path": "optioned.duckdb", "alias": "opt", "options": {"type": "DuckDB", "read_only": True}},
    ]
    files = {
        "profiles.yml": outputs(dev={"path": "scratch.duckdb", "database": "store", "attach": attach}),
        "models/sources.yml": {"sources": sources},
        "macros/own.sql": HAS_ROWS,
    }
    folder = make_project(tmp_path_factory.mktemp("attaching"), files=files)
    for file in ("typed", "my.ids", "quoted", "optioned"):
        query(folder, "create table ids as select 1 as id", f"{file}.duckdb")
    return folder


def test_rows_land_in_the_file_that_dbt_reads(attaching):
    gate = Gate(attaching)
    orphan = gate.check("s.items", [{"id": 2}])
    failed = {name for name, verdict in verdicts(orphan).items() if verdict == ("fail", 1)}
    assert failed == {"in_dotted", "in_optioned", "in_quoted", "in_typed"}
    loaded = gate.load("s.items", [{"id": 1}])
    assert query(attaching, "select id from raw.items", "store.duckdb") == [(1,)]
    run(attaching, "dbt", "test", "--select", "source:s")
    assert dbt_results(attaching) == verdicts(loaded)


def test_a_source_in_an_attached_file_has_its_quarantine_and_history(attaching, capsys):
    gate = Gate(attaching)
    assert gate.load("landing.ids", [{"id": 1}, {"id": None}]).quarantined == 1
    assert gate.load("landing.ids", [{"id": 1}, {"id": None}]).status == "already_loaded"
    assert query(attaching, "select id from ids", "landing.duckdb") == [(1,)]
    assert [entry["table"] for entry in gate.quarantine.list()] == ["landing.ids"]
    assert len(gate.quarantined("landing.ids")) == 1
    with gate.history() as con:
        assert con.execute("select count(*) from runs where table_name = 'landing.ids'").fetchall() == [(2,)]
    assert gate.quarantine.discard("landing.ids", "no id") == 1
    with pytest.raises(DataQualityError):
        gate.load("landing.ids", [])
    assert main(["status", "--project-dir", str(attaching)]) == 1
    assert "landing.ids" in capsys.readouterr().out


def test_real_dbt_tests_a_batch_for_an_attached_file(attaching):
    assert verdicts(Gate(attaching).check("slow.ids", [{"id": 1}])) == {"slow_has_rows": ("fail", 1)}


def test_unqualified_names_are_those_of_the_profiles_path(attaching):
    query(attaching, "create macro is_ok(n) as n > 1", "scratch.duckdb")
    query(attaching, "create macro is_ok(n) as true", "landing.duckdb")
    assert verdicts(Gate(attaching).check("macro.ids", [{"id": 1}])) == {"by_macro": ("fail", 1)}


def test_rejects_stay_within_reach_when_their_source_moves_to_another_file(tmp_path):
    tables = [
        table("items", {"id": {"data_tests": ["not_null"]}}, {"row_failures": "quarantine", "max_quarantine_rate": 1})
    ]
    make_project(tmp_path, tables, package=False, profile_settings={"attach": [{"path": "landing.duckdb"}]})
    gate = Gate(tmp_path)
    gate.load("items", [{"id": 1}, {"id": None}])
    write(tmp_path, {"models/sources.yml": {"sources": [{"name": "s", "database": "landing", "tables": tables}]}})
    assert gate.quarantine.export("items", tmp_path / "rows.csv") == 1
    with pytest.raises(ContractError, match=r"1 row.*in the database warehouse.*discard"):
        gate.quarantine.replay("items")
    assert gate.quarantine.discard("items", "moved") == 1
    gate.load("items", [{"id": 2}])
    (tmp_path / "warehouse.duckdb").unlink()
    assert [result.status for result in gate.test()] == ["passed"]


def test_a_database_that_is_read_only_or_not_attached_is_refused(attaching):
    gate = Gate(attaching)
    assert gate.check("typed.ids", [{"id": 2}]).status == "passed"
    with pytest.raises(ContractError, match=r"attaches typed as `read_only`"):
        gate.load("typed.ids", [{"id": 2}])
    with pytest.raises(ContractError, match=r"database nowhere.*`attach`"):
        gate.check("astray.ids", [{"id": 2}])


def test_a_locked_attachment_is_waited_for_by_the_tests_that_read_it(attaching, monkeypatch):
    gate = Gate(attaching)
    assert gate.project.tables
    hold = "import duckdb, sys; con = duckdb.connect('quoted.duckdb'); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", f"{hold}; import time; time.sleep(1)"], cwd=attaching, **pipes
    ) as holder:
        holder.stdout.readline()
        monkeypatch.setenv("DQ_LOCK_TIMEOUT", "0.1")
        assert gate.check("s.lone", [{"id": 1}]).status == "passed"
        with pytest.raises(WarehouseError, match=r"quoted\.duckdb is held by"):
            gate.check("s.items", [{"id": 1}])
        monkeypatch.setenv("DQ_LOCK_TIMEOUT", "60")
        holder.stdin.close()
        started = time.monotonic()
        assert verdicts(gate.check("s.items", [{"id": 1}]))["in_quoted"] == ("pass", 0)
        assert time.monotonic() - started > 0.5


def test_the_attachments_are_there_beside_the_callers_own_connection(attaching):
    with duckdb.connect(attaching / "store.duckdb") as own:
        assert verdicts(Gate(attaching).check("s.items", [{"id": 1}]))["in_typed"] == ("pass", 0)
        assert own.execute("select database_name from duckdb_databases() where not internal").fetchall() == [("store",)]


@pytest.fixture(scope="module")
def unserved(tmp_path_factory):
    targets = outputs(
        dev={"path": "warehouse.duckdb"},
        memory={"path": ":memory:"},
        cloud={"path": "md:shop?motherduck_token=ZQ-1"},
        lake={"path": "ducklake:md:lake"},
        bad={"path": "warehouse.duckdb", "settings": {"TimeZone": "Mars/Olympus"}},
        new={"path": "new.duckdb", "config_options": {"storage_compatibility_version": "latest"}},
    )
    even = named("even", "dq.expression", expression="id % 2 < 2")
    tables = [table("items", data_tests=[even]), table("csv"), table("jsonl")]
    tables.append({"name": "sheet", "config": {"meta": {"plugin": "excel"}}})
    return make_project(tmp_path_factory.mktemp("unserved"), tables, {"profiles.yml": targets})


@pytest.mark.parametrize(
    ("target", "words"), [("memory", "`:memory:`"), ("cloud", "`md:`"), ("lake", "MotherDuck"), ("bad", "`TimeZone`")]
)
def test_what_is_not_served_is_refused_by_name(unserved, target, words):
    gate = Gate(unserved, target=target)
    for call in (gate.check, gate.load):
        with pytest.raises(ContractError, match=words):
            call("s.items", [{"id": 1}])
    assert not any(b"ZQ-1" in path.read_bytes() for path in unserved.glob(".dq/*/*.pickle"))


def test_a_plugins_source_is_refused(unserved):
    with pytest.raises(ContractError, match=r"sources\.yml:\d+.*`plugin`"):
        Gate(unserved).check("s.sheet", [{"id": 1}])


def storage_version(path):
    with duckdb.connect(path) as con:
        [(tags,)] = con.execute("select tags from duckdb_databases() where not internal").fetchall()
    return tuple(map(int, tags["storage_version"].strip("v+").split(".")[:2]))


def test_a_new_file_needs_no_hard_link_and_opens_in_duckdb_1_5(unserved, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    gate = Gate(unserved)
    assert gate.project.tables
    (unserved / "warehouse.duckdb").unlink(missing_ok=True)
    monkeypatch.setattr(os, "link", refuse)
    gate.load("s.items", [{"id": 1}])
    assert storage_version(unserved / "warehouse.duckdb") <= (1, 5)
    Gate(unserved, target="new").load("s.items", [{"id": 1}])
    assert storage_version(unserved / "new.duckdb") == tuple(map(int, duckdb.__version__.split(".")[:2]))


@pytest.mark.parametrize("name", ["csv", "jsonl"])
def test_a_table_may_have_the_name_of_a_file_format(unserved, name, monkeypatch):
    monkeypatch.chdir(unserved)
    (unserved / "warehouse.raw.csv").write_text("other\n1\n")
    assert Gate().load(f"s.{name}", [{"id": 1}]).status == "passed"
    assert query(unserved, f"select id from raw.{name}") == [(1,)]


SETTINGS = {"default_collation": "nocase", "integer_division": True, "s3_region": "ZQ-2", "memory_limit": "2GB"}
ROWS = "id,code,at\n1,a,2026-03-01T23:30:00Z\n3,A,2026-03-01 10:00:00\n"


@pytest.fixture(scope="module")
def with_settings(tmp_path_factory):
    code = {"data_tests": [named("once", "unique"), named("listed", "accepted_values", values=["A"])]}
    tests = [
        named("halves", "dq.expression", expression="id / 2 * 2 = id"),
        named("first_day", "dq.expression", expression="\"at\"::date = date '2026-03-01'"),
    ]
    columns = {"id": "integer", "code": code, "at": "timestamptz"}
    tables = [
        table("tested", columns, data_tests=tests),
        table("kept", {"id": "integer", "at": "timestamptz"}, dq={"load": "merge", "key": "code"}),
    ]
    plain = {"path": "warehouse.duckdb"}
    targets = outputs(dev=plain, set=plain | {"settings": SETTINGS | {"TimeZone": "Asia/Tokyo"}})
    del targets["customer"]["outputs"]["set"]["settings"]["s3_region"]  # dbt would download an extension for it
    targets["customer"]["outputs"] |= outputs(s3=plain | {"settings": SETTINGS})["customer"]["outputs"]
    folder = make_project(tmp_path_factory.mktemp("settings"), tables, {"profiles.yml": targets, "rows.csv": ROWS})
    types = "{'id': 'int', 'at': 'timestamptz'}"
    query(folder, f"create schema raw; create table raw.tested as from read_csv('{folder}/rows.csv', types = {types})")
    return folder


def judged_by_dq(folder, *words, env=None):
    answer = json.loads(run(folder, "dq", *words, "--json", env=env).stdout)
    return {check["name"]: (check["status"], check["failures"]) for check in answer["checks"]}


@pytest.mark.parametrize(("target", "zone"), [("set", "UTC"), ("dev", "Asia/Tokyo")])
def test_tests_run_with_the_settings_and_the_zone_that_dbt_has(with_settings, target, zone, tmp_path):
    env = {"DBT_TARGET": target, "TZ": zone}
    run(with_settings, "dbt", "test", env=env)
    by_dbt = dbt_results(with_settings)
    assert by_dbt["first_day"] == ("fail", 1)
    assert by_dbt["halves"] == (("fail", 2) if target == "set" else ("pass", 0))
    assert judged_by_dq(with_settings, "test", env=env) == by_dbt
    os.rename(with_settings / "warehouse.duckdb", tmp_path / "away")
    checked = judged_by_dq(with_settings, "check", "s.tested", "rows.csv", env=env)
    os.rename(tmp_path / "away", with_settings / "warehouse.duckdb")
    assert {name: checked[name] for name in by_dbt} == by_dbt


def test_settings_hold_for_a_frame_and_for_a_key_but_change_no_value(with_settings):
    gate = Gate(with_settings, target="set")
    rows = [{"id": 2, "code": "a", "at": "2026-03-01 10:00:00"}]
    assert verdicts(gate.check("s.tested", rows))["listed"] == ("pass", 0)
    gate.load("s.kept", rows)
    gate.load("s.kept", [rows[0] | {"code": "A"}])
    assert query(with_settings, 'select code, "at"::varchar from raw.kept') == [("A", "2026-03-01 10:00:00+00")]


def test_other_settings_are_neither_applied_nor_cached(with_settings):
    assert Gate(with_settings, target="s3").check("s.kept", [{"id": 1, "code": "a", "at": None}]).status == "passed"
    assert not any(b"ZQ-2" in path.read_bytes() for path in with_settings.glob(".dq/*/*.pickle"))


def test_every_setting_of_duckdb_that_is_about_sql_is_known():
    """A new DuckDB may bring another. It belongs in `profile.MEANINGFUL` if it can change a query's result."""
    harmless = """
        alloc arrow_ cache checkpoint compress debug_ extension file_system filesystem http_ log memory prefetch profil
        progress python_ secret storage temp_ thread threshold wal_ write buffer block _dependencies optimizer shred
        access allowed_ user password duckdb_api error_max errors_as explain_ fsst fsync invalidation lock_conf
        transaction index_scan materialization segment max_execution vacuum pandas_ parquet_ prefer_range read_ahead
        insertion_order scheduler show_behavior vector_size metrics warnings_as zstd_ crs geometry catalog_ encrypt
    """
    names = [name.lower() for (name,) in duckdb.sql("select name from duckdb_settings()").fetchall()]
    assert {name for name in names if not any(map(name.count, harmless.split()))} <= profile.MEANINGFUL


def test_a_profile_that_dbt_would_find_elsewhere_is_asked_for(unserved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"profiles.yml": {"another": {}}})
    assert Gate(unserved).project.profiles_dir == unserved
    write(tmp_path, {"profiles.yml": outputs(dev={"path": "elsewhere.duckdb"})})
    assert f"file at {tmp_path}" in run(tmp_path, "dbt", "debug", "--project-dir", unserved).stdout
    with pytest.raises(ContractError, match=f"dbt would read {tmp_path}.*--profiles-dir"):
        Gate(unserved)
    assert Gate(unserved, profiles_dir=unserved).project.profiles_dir == unserved


@pytest.mark.parametrize(("secret", "place"), [("@77123", "line 5"), ("77123", "`path`")])
def test_a_faulty_profile_is_not_quoted(tmp_path, secret, place):
    profiles = f"customer:\n  outputs:\n    default:\n      type: duckdb\n      path: {secret}"
    make_project(tmp_path, files={"profiles.yml": profiles}, package=False)
    with pytest.raises(ContractError, match=place) as raised:
        Gate(tmp_path).test()
    assert "77123" not in str(raised.value)
