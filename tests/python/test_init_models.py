"""What `dq init` does to a project's models, under real dbt: a green project stays green, and is protected."""

import json
from types import SimpleNamespace

import pytest
from projects import dbt_results, make_project, query, run

from python_gate.project import model_edit

ONE = "select 1 as id"
CHILD = "select id from {{ ref('input') }}"
# As dbt-utils' `equality` does, it asks the warehouse for the other table's columns.
SAME_COLUMNS = """{% test same_columns(model, other) %}
{% if execute and other.is_cte %}{{ exceptions.raise_compiler_error('is an ephemeral model') }}{% endif %}
select 1 where {{ adapter.get_columns_in_relation(model) | length != adapter.get_columns_in_relation(other) | length }}
{% endtest %}"""
SNAPSHOT = "{% snapshot NAME %}{{ config(unique_key='id', strategy='check', check_cols='all') }} SQL {% endsnapshot %}"
BATCHES = "materialized='incremental', incremental_strategy='microbatch', event_time='day', batch_size='year'"
HELD = ["of_seed", "of_incremental", "of_version", "of_package", "of_ephemeral", "in_python", "windows", "snap"]


def child_of(name, parent):
    test = {"relationships": {"name": f"{name}_has_parent", "arguments": {"to": f"ref({parent})", "field": "id"}}}
    return {"name": name, "columns": [{"name": "id", "data_tests": [test]}]}


IS_ONE = {"accepted_values": {"arguments": {"values": [1]}}}
MODELS = [
    child_of("of_seed", "'codes'"),
    child_of("of_incremental", "'growing'"),
    child_of("of_version", "'versioned', v=1"),
    child_of("of_package", "'other', 'theirs'"),
    child_of("of_ephemeral", "'inlined'"),
    child_of("in_python", "'codes'"),
    child_of("windows", "'codes'"),
    child_of("of_held", "'held'"),
    child_of("chicken", "'egg'"),
    child_of("egg", "'chicken'"),
    child_of("of_optional", "'optional'"),
    child_of("of_private", "'facade'"),
    {"name": "secret", "config": {"group": "hr", "access": "private"}},
    {"name": "facade", "config": {"group": "hr"}},
    {"name": "held", "columns": [{"name": "id", "data_tests": [IS_ONE]}]},
    {"name": "compared", "data_tests": [{"same_columns": {"arguments": {"other": "ref('codes')"}}}]},
    {"name": "versioned", "latest_version": 2, "versions": [{"v": 1}, {"v": 2}]},
    {"name": "exported", "columns": [{"name": "id", "data_tests": ["not_null"]}]},
    {"name": "looked_at", "columns": [{"name": "id", "data_tests": [IS_ONE]}]},
]
UNIT_TEST = {
    "name": "of_seed_copies",
    "model": "of_seed",
    "given": [{"input": "ref('input')", "rows": [{"id": 7}]}],
    "expect": {"rows": [{"id": 7}]},
}
IN_YAML = {"relation": "ref('growing')", "config": {"unique_key": "id", "strategy": "check", "check_cols": "all"}}
FILES = {
    **{f"models/{name}.sql": CHILD for name in ["of_seed", "of_incremental", "of_version", "of_package"]},
    **{f"models/{name}.sql": CHILD for name in ["of_ephemeral", "of_held", "held", "left", "right"]},
    **{f"models/{name}.sql": ONE for name in ["chicken", "egg", "of_optional", "compared", "versioned_v1", "base"]},
    "models/input.sql": "select {{ var('id', 1) }} as id",
    "models/of_private.sql": ONE,
    "models/secret.sql": ONE,
    "models/facade.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('secret') }}",
    "models/groups.yml": {"groups": [{"name": "hr", "owner": {"name": "hr"}}]},
    "models/versioned_v2.sql": "select 2 as id",
    "models/growing.sql": "{{ config(materialized='incremental', unique_key='id') }}" + ONE,
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('base') }}",
    "models/optional.sql": "{{ config(enabled=target.name == 'dev') }}" + ONE,
    "models/looked_at.sql": "{{ config(materialized='view') }}" + CHILD,
    "models/in_python.py": "def model(dbt, session):\n\trows = dbt.ref('input')\n\treturn (\n\t\trows\n\t)\n",
    "models/exported.sql": "{{ config(materialized='external', meta={'owner': 'finance'}) }}" + ONE,
    "models/batched.sql": f"{{{{ config({BATCHES}, begin=run_started_at.year ~ '-01-01') }}}} select now() as day",
    "models/models.yml": {"models": MODELS, "unit_tests": [UNIT_TEST]},
    "snapshots/both.sql": "\n".join(
        SNAPSHOT.replace("NAME", name).replace("SQL", CHILD) for name in ["snap_too", "snap"]
    ),
    "snapshots/all.yml": {"snapshots": [child_of("snap", "'codes'"), child_of("in_yaml", "'codes'") | IN_YAML]},
    "seeds/codes.csv": "id\n1\n",
    "seeds/sizes.csv": "id\n1\n",
    "seeds/seeds.yml": {"seeds": [child_of("sizes", "'codes'")]},
    "tests/sides_agree.sql": "from {{ ref('left') }} except from {{ ref('right') }}",
    "macros/same_columns.sql": SAME_COLUMNS,
    "dbt_packages/other/dbt_project.yml": {"name": "other"},
    "dbt_packages/other/models/theirs.sql": ONE,
}
WINDOWS = b"{{- config(tags=['crlf']) -}}\r\nselect id\r\nfrom {{ ref('input') }}\r\n"


def own_files(folder):
    ignored = {"target", "logs", "dbt_packages"}
    files = [file for file in folder.rglob("*") if file.is_file() and ignored.isdisjoint(file.parts)]
    return {file: file.read_bytes() for file in files}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """`dq init` twice, a good build, and a run in which `input` has an id that no parent has."""
    folder = make_project(
        tmp_path_factory.mktemp("init"), files=FILES, package=False, models={"+materialized": "table"}
    )
    (folder / "models/windows.sql").write_bytes(WINDOWS)
    first = run(folder, "dq", "init")
    edited = own_files(folder)
    again = json.loads(run(folder, "dq", "init", "--json").stdout)
    unchanged = own_files(folder) == edited
    good = run(folder, "dbt", "build")
    bad = run(folder, "dbt", "build", "--vars", "{id: 2}", "--exclude-resource-type", "unit_test")
    statuses = {name: status for name, (status, _) in dbt_results(folder).items()}
    return SimpleNamespace(**locals())


def test_a_green_project_stays_green(project):
    assert project.first.returncode == 0, project.first.stderr
    assert project.good.returncode == 0, project.good.stdout
    assert "PASS of_seed::of_seed_copies" in project.good.stdout


@pytest.mark.parametrize("name", HELD)
def test_a_table_with_orphans_is_held_back(project, name):
    assert f"HELD BACK {name}:" in project.bad.stdout
    assert query(project.folder, f"select id from {name}") == [(1,)]


def test_the_child_of_a_held_back_parent_is_not_published(project):
    assert (project.statuses["held"], project.statuses["of_held"]) == ("error", "skipped")
    assert query(project.folder, "select id from of_held") == [(1,)]


def test_a_singular_test_of_two_siblings_orders_them(project):
    assert "ref('right')" in (project.folder / "models/left.sql").read_text()
    assert (project.folder / "models/right.sql").read_text() == CHILD


def test_what_the_audit_does_not_cover_is_named(project):
    late = "_has_parent may run only after"
    assert project.again["notes"] == [
        f"egg{late} egg is published: it reads chicken, and egg is built before that.",
        f"in_yaml{late} in_yaml is published: it reads codes, and in_yaml has no place for a `depends_on` line.",
        f"of_optional{late} of_optional is published: it reads optional,"
        " and of_optional can't depend on a table that its `enabled` setting may switch off.",
        f"of_private{late} of_private is published: it reads secret,"
        " and of_private can't depend on a private model of another group.",
        f"sizes{late} sizes is published: it reads codes, and sizes has no place for a `depends_on` line.",
    ]
    assert "Note: batched is published unaudited: dbt commits each `microbatch` batch" in project.first.stdout
    assert "Note: exported is published unaudited: a rollback does not undo the file" in project.first.stdout


def test_a_second_init_changes_nothing(project):
    assert project.again["changes"] == [] and project.unchanged


def test_a_file_keeps_its_line_endings(project):
    line = b"{% if not execute %}-- depends_on: {{ ref('codes') }}{% endif %}\r\n"
    assert (project.folder / "models/windows.sql").read_bytes() == line + WINDOWS


def test_the_status_tells_the_truth_of_a_view_and_of_an_unaudited_table(project):
    assert query(project.folder, "select id from looked_at") == [(2,)]
    status = json.loads(run(project.folder, "dq", "status", "--json", "--owner", "finance").stdout)
    assert status["unaudited"] == ["exported"]
    status = json.loads(run(project.folder, "dq", "status", "--json").stdout)
    said = {problem["table"]: problem["summary"] for problem in status["problems"]}
    assert "readers may see bad ones" in said["looked_at"] and "last good" not in said["looked_at"]
    assert "last good table" in said["held"]


def test_init_takes_back_edits_that_stop_dbt(tmp_path):
    files = {"models/orders.sql": "{{ config(post_hook='commit') }}" + ONE}
    folder = make_project(tmp_path, files=files, package=False)
    before = own_files(folder)
    done = run(folder, "dq", "init")
    assert done.returncode == 2
    assert "took its edits back" in done.stderr and "Give that hook `transaction: false`" in done.stderr
    assert own_files(folder) == before and not (folder / "dbt_packages/dq").is_symlink()


@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("m.sql", b"\xef\xbb\xbfselect 1", b"\xef\xbb\xbfS\nselect 1"),
        ("s.sql", b"{# {% snapshot m %} #}{%- snapshot m -%}x", b"{# {% snapshot m %} #}{%- snapshot m -%}\nSx"),
        ("m.py", b"def model(dbt, s):\r\n  return 1", b"def model(dbt, s):\r\n  P\r\n  return 1"),
        ("m.py", b"def model(dbt, s): return 1", None),
    ],
)
def test_the_line_finds_its_place(file, before, after):
    node = {"name": "m", "original_file_path": file, "resource_type": "snapshot" if file == "s.sql" else "model"}
    assert model_edit.add(before, node, model_edit.Line("S", "P")) == after
