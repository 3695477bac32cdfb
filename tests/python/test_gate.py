"""The gate in a project: where it finds things, what it caches, and how the command answers."""

import datetime as dt
import json
import pickle
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from projects import make_project, query, run, table, write

from python_gate import ContractError, DataQualityError, Gate, WarehouseError
from python_gate.cli import main

SOURCES = """
sources:
  - name: s
    schema: raw
    config: {meta: {owner: stock, dq: {max_rows: 3, min_rows: 2}}}
    tables:
      - name: items
        config: {meta: {dq: {min_rows: 1}}}
        columns:
          - name: id
            data_type: integer
            data_tests:
              - not_null
              - accepted_values:
                  arguments: {values: [1, 2, "{{ env_var('ALSO_ALLOWED', 3) }}"]}
                  config: {meta: {owner: buying}}
              - accepted_values: {arguments: {values: [9]}, config: {enabled: false}}
      - name: strict
        columns:
          - {name: id, data_type: integer}
          - {name: card, config: {meta: {dq: {sensitive: true, optional: true}}}}
"""
MODELS = """
models:
  - name: renamed
    config: {meta: {dq: {inherit: false}}}
    columns:
      - {name: number, data_tests: [unique]}
      - {name: id, data_tests: [{not_null: {config: {tags: [quick]}}}, is_small]}
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A project that has never heard of the package."""
    files = {
        "models/sources.yml": SOURCES,
        "models/models.yml": MODELS,
        "models/renamed.sql": "select id, card as number from {{ source('s', 'strict') }}",
        "tests/no_sevens.sql": "select * from {{ source('s', 'items') }} where id = 7",
        "macros/own.sql": "{% test is_small(model, column_name) %} from {{ model }} where id > 1 {% endtest %}",
        "profiles.yml": {
            "customer": {"target": "dev", "outputs": {"dev": {"type": "duckdb", "path": "warehouse.duckdb"}}}
        },
        "good.csv": "id\n1\n2\n",
        "bad.csv": "id\n1\n8\n",
        "random.py": "raise SystemExit('a script of the user, not the standard library')",
    }
    return make_project(
        tmp_path_factory.mktemp("plain"), files=files, package=False, data_tests={"customer": {"+error_if": ">0"}}
    )


@pytest.fixture
def project(made, monkeypatch):
    (made / "warehouse.duckdb").unlink(missing_ok=True)
    shutil.rmtree(made / "warehouse.duckdb.dq", ignore_errors=True)
    monkeypatch.chdir(made / "models")
    return made


def dq(capsys, *words):
    return main([*map(str, words)]), *capsys.readouterr()


def test_a_failure_reads_in_order(project, capsys):
    code, out, _ = dq(capsys, "load", "s.items", project / "bad.csv")
    assert (code, out) == (1, """\
BLOCKED s.items: 6 of 7 checks passed
2 rows arrived; nothing was loaded, and the table is as it was.
  FAIL accepted_values (id)
    expected id to be one of 1, 2, {{ env_var('ALSO_ALLOWED', 3) }} (warn if != 0, fail if >0)
    found 1 bad row
      bad.csv line 3: id='8'
    models/sources.yml:14
Owner: buying
Next: fix the data or the contract, then try it with `dq check s.items FILE`
""")  # fmt: skip
    assert query(project, "select status, arrived, loaded from dq.runs") == [("blocked", 2, 0)]
    assert query(project, "select check_id, owner from dq.check_results where status = 'fail'") == [
        ("accepted_values.id", "buying")
    ]


def test_check_writes_nothing_and_json_is_one_document(project, capsys):
    code, out, _ = dq(capsys, "check", "items", project / "good.csv", "--json", "--as-of", "2026-03-02")
    result = json.loads(out)
    assert (code, result["status"], result["loaded"]) == (0, "passed", 2)
    assert [*result["checks"][0]] == [
        "name",
        "test",
        "columns",
        "status",
        "failures",
        "failing_rows",
        "owner",
        "message",
        "via",
    ]
    assert not [*project.rglob("*.duckdb*"), *project.glob("target"), *project.glob("logs")]


def test_a_tables_settings_override_its_sources_one_by_one(project):
    gate = Gate()
    assert [
        gate.check(name, [{"id": 1}] * n).status for name, n in [("s.items", 1), ("s.items", 4), ("s.strict", 1)]
    ] == ["passed", "blocked", "blocked"]


def test_a_warm_check_of_a_file_imports_only_duckdb(project):
    assert Gate().project.tables
    script = (
        "import sys; from python_gate.cli import main; main(['check', 's.items', '../good.csv']); print(*sys.modules)"
    )
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "duckdb" in imported
    assert not {
        "dbt",
        "dbt_common",
        "jinja2",
        "pandas",
        "numpy",
        "pyarrow",
        "yaml",
        "pyspark",
        "python_gate.destinations.spark",
        "sqlglot",
    } & set(imported)


def test_each_fault_has_its_exit_code_and_next_step(project, capsys, monkeypatch, tmp_path):
    good = project / "good.csv"
    faults = {
        "Did you mean s.items": ["s.item", good],
        "--project-dir": ["s.items", good, "--project-dir", tmp_path],
        "--profiles-dir": ["s.items", good, "--profiles-dir", tmp_path],
        "does not have a target named 'prod'": ["s.items", good, "--target", "prod"],
    }
    for words, arguments in faults.items():
        code, out, err = dq(capsys, "load", *arguments)
        assert (code, out) == (2, "") and words in err
    for name in ("DQ_LOCK_TIMEOUT", "DQ_MEMORY_LIMIT"):
        with monkeypatch.context() as patch:
            patch.setenv(name, "plenty")
            code, out, err = dq(capsys, "load", "s.items", good, "--json")
            assert (code, json.loads(out)["error"]) == (2, "ContractError") and name in err
    assert dq(capsys, "test")[0] == 3
    (project / "warehouse.duckdb").write_text("not a database")
    code, _, err = dq(capsys, "load", "s.items", good)
    assert code == 3 and "Check the profile's `path`" in err


def test_a_cache_that_cannot_be_written_is_named(project, monkeypatch):
    monkeypatch.setenv("DQ_CACHE_DIR", str(project / "good.csv"))
    with pytest.raises(ContractError, match="Set DQ_CACHE_DIR"):
        Gate().check("s.items", [])


def test_a_newer_history_is_refused(project):
    gate = Gate()
    gate.load("s.items", [{"id": 1}])
    query(project, "update dq.format set version = version + 1")
    with pytest.raises(ContractError, match="Upgrade dq-gate"):
        gate.load("s.items", [{"id": 2}])
    assert query(project, "select count(*) from raw.items") == [(1,)]


def test_the_clock_must_be_aware(project):
    with pytest.raises(ContractError, match="time zone"):
        Gate().check("s.items", [], as_of=dt.datetime(2026, 3, 2))


def test_errors_results_and_gates_pickle(project):
    gate = Gate()
    with pytest.raises(DataQualityError) as raised:
        gate.load("s.items", [{"id": 8}])
    for error in (raised.value, ContractError("a"), WarehouseError("b")):
        assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert pickle.loads(pickle.dumps(gate)).check("s.items", [{"id": 1}]).status == "passed"


def test_a_constraint_of_the_stored_table_blocks_and_is_recorded(project):
    query(project, "create schema raw; create table raw.strict (id integer primary key)")
    with pytest.raises(DataQualityError, match="the table refused them"):
        Gate().load("s.strict", [{"id": 1}, {"id": 1}])
    assert query(project, "select status, (select count(*) from raw.strict) from dq.runs") == [("blocked", 0)]


def test_a_file_that_changes_after_it_was_checked_is_not_loaded(project, tmp_path):
    path = tmp_path / "growing.parquet"
    pd.DataFrame({"id": [1, 2]}, dtype="int32").to_parquet(path)

    def meanwhile(frame):
        pd.DataFrame({"id": [2, 1]}, dtype="int32").to_parquet(path)
        return True

    with pytest.raises(DataQualityError, match="changed while it was read"):
        Gate().load("s.strict", path, extra=[meanwhile])


def test_functions_are_reported_like_any_check(project):
    def is_odd(frame):
        """No odd id."""
        return frame["id"].sort_values(ascending=False) % 2 == 1

    def raises(frame):
        raise ValueError(frame["card"][0])

    functions = [is_odd, lambda frame: True, lambda frame: frame["id"].sum() > 9, lambda frame: frame["id"], raises]
    result = Gate().check("s.strict", [{"id": 1, "card": "ZQ-1"}, {"id": 2}], extra=functions)
    checks = [check for check in result.checks if check.id.startswith("extra.")]
    assert [check.status for check in checks] == ["fail", "pass", "fail", "error", "error"]
    assert (checks[0].name, checks[0].message) == ("is_odd", "expected No odd id; found 1 bad row: row 1")
    assert "ZQ-1" not in repr(result)


def test_dq_test_runs_every_kind_of_test_and_records_each_once(project, capsys):
    query(project, """
        create schema raw; create table raw.items as select 7 as id;
        create table renamed as select range as id, 'ZQ-1' as number from range(4)
    """)  # fmt: skip
    code, out, _ = dq(capsys, "test", "--json")
    verdicts = {(c["table"], c["test"]): (c["status"], c["failures"]) for c in json.loads(out)["checks"]}
    assert (code, verdicts) == (
        1,
        {
            ("s.items", "singular"): ("fail", 1),
            ("s.items", "not_null"): ("pass", 0),
            ("s.items", "accepted_values"): ("fail", 1),
            ("renamed", "unique"): ("fail", 1),
            ("renamed", "not_null"): ("pass", 0),
            ("renamed", "is_small"): ("fail", 2),
        },
    )
    assert query(project, "select count(*), any_value(layer) from dq.check_results") == [(6, "warehouse")]
    assert "ZQ-1" not in out + str(query(project, "select * from dq.check_results"))
    assert dq(capsys, "test", "--select", "tag:quick")[:2] == (
        0,
        "1 test on 1 table: 1 pass, 0 warn, 0 fail, 0 error\n",
    )
    assert dq(capsys, "test", "--select", "tag:none")[0] == 2


def test_dq_test_says_that_a_model_is_not_built(project, capsys):
    query(project, "select 1")
    code, out, _ = dq(capsys, "test", "--select", "tag:quick")
    assert code == 1 and "renamed isn't built yet" in out


def test_a_terminal_that_lacks_a_character_gets_its_escape(project, tmp_path):
    (tmp_path / "a.csv").write_text("id\né\n", "utf-8")
    done = run(project, "dq", "check", "s.items", tmp_path / "a.csv", env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (1, "") and r"\xe9" in done.stdout


def test_an_edit_or_a_variable_takes_effect_on_the_next_call(project, monkeypatch):
    gate = Gate()
    assert gate.check("s.items", [{"id": 4}]).status == "blocked"
    monkeypatch.setenv("ALSO_ALLOWED", "4")
    assert gate.check("s.items", [{"id": 4}]).status == "passed"
    write(project, {"models/sources.yml": SOURCES.replace("[1, 2,", "[5, 2,")})
    assert gate.check("s.items", [{"id": 5}]).status == "passed"
    write(project, {"models/new/broken.yml": "sources: ["})
    with pytest.raises(ContractError, match=r"(?s)dbt can't parse.*broken\.yml"):
        gate.check("s.items", [{"id": 5}])
    (project / "models/new/broken.yml").unlink()
    write(project, {"models/sources.yml": SOURCES})


def test_what_the_project_redefines_or_the_clock_renders_is_not_cached(tmp_path):
    today = {"dq.accepted_range": {"arguments": {"max_value": "{{ run_started_at.timestamp() }}"}}}
    override = "{% macro default__test_not_null(model, column_name) %} select 1 where false {% endmacro %}"
    tables = [
        table("timed", {"at": {"quote": True, "data_tests": [today]}}),
        table("lax", {"n": {"data_tests": ["not_null"]}}),
    ]
    gate = Gate(make_project(tmp_path, tables, {"macros/own.sql": override}))
    assert gate.check("s.lax", [{"n": None}]).status == "passed"
    assert gate.check("s.timed", [{"at": dt.datetime.now().timestamp()}]).status == "passed"
