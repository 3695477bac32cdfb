"""`dq init`, and this repository as somebody's package."""

import json
import shutil

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import ROOT, make_project, query, run, write

from python_gate import cli
from python_gate.project import yaml_edit
from python_gate.project.install import AUDIT, BEGIN, RECORD

PROJECT = """\
name: customer  # ours
profile: customer
flags: {send_anonymous_usage_stats: false}

models:
  customer:
    +materialized: table
    +post-hook: "select 1"  # keep me

# the end
"""


def init(folder, capsys):
    code = cli.main(["init", "--project-dir", str(folder)])
    return code, "".join(capsys.readouterr())


def read(folder, name="dbt_project.yml"):
    return yaml.safe_load((folder / name).read_text())


def test_init_protects_a_project_and_a_clone_of_it(tmp_path, capsys):
    tested = {"models": [{"name": "orders", "columns": [{"name": "id", "data_tests": ["not_null"]}]}]}
    files = {"dbt_project.yml": PROJECT, "models/orders.sql": "select {{ var('id', 1) }} as id", "models/o.yml": tested}
    folder = make_project(tmp_path / "first", files=files, package=False)
    code, said = init(folder, capsys)
    assert code == 0
    assert all(words in said for words in ("dq_package/", "packages.yml", AUDIT, RECORD))
    text = (folder / "dbt_project.yml").read_text()
    assert all(comment in text for comment in ("customer  # ours", '"select 1"  # keep me', "# the end"))
    assert read(folder, "packages.yml") == {"packages": [{"local": "dq_package"}]}
    assert init(folder, capsys) == (
        0,
        "Nothing to change: the package and its hooks are there.\n"
        "0 tests now guard 0 of 0 sources. `dq explain` lists them.\n",
    )
    built = run(folder, "dbt", "build", "--warn-error")
    assert built.returncode == 0, built.stdout

    clone = shutil.copytree(folder, tmp_path / "clone", ignore=shutil.ignore_patterns("dbt_packages", "target"))
    shutil.rmtree(folder / "dq_package")
    assert run(clone, "dbt", "deps").returncode == 0
    assert "HELD BACK orders" in run(clone, "dbt", "build", "--vars", "{id: 'null::int'}").stdout
    assert query(folder, "select status from dq.runs order by recorded_at") == [("passed",), ("blocked",)]


def test_the_repository_as_a_package_brings_macros_alone(tmp_path, capsys):
    folder = make_project(tmp_path, files={"models/orders.sql": "select 1 as id"}, package=False)
    write(folder, {"packages.yml": {"packages": [{"local": str(ROOT)}]}, "dbt_packages/.keep": ""})
    (folder / "dbt_packages/dq").symlink_to(ROOT)
    done = run(folder, "dbt", "build", "--warn-error")
    manifest = json.loads((folder / "target/manifest.json").read_text())
    assert (done.returncode, "hook" in done.stdout) == (0, False), done.stdout
    assert [*manifest["nodes"], *manifest["sources"], *manifest["unit_tests"]] == ["model.customer.orders"]
    assert "macro.dq.audit" in manifest["macros"]

    assert "packages.yml" not in init(folder, capsys)[1]
    assert not (folder / "dq_package").exists()


def test_init_follows_the_projects_own_layout(tmp_path, capsys):
    project = {"name": "c", "packages-install-path": "{{ env_var('NOT_SET', 'lib') }}"}
    project["models"] = {"c": {"post_hook": ["select 1"]}}
    other = {"package": "some/other", "version": "1.0.0"}
    write(tmp_path, {"dbt_project.yml": project, "dependencies.yml": {"packages": [other]}, "snapshots/s.sql": ""})
    assert init(tmp_path, capsys)[0] == 0
    assert read(tmp_path, "dependencies.yml") == {"packages": [other, {"local": "dq_package"}]}
    assert read(tmp_path)["models"] == {"c": {"post_hook": ["select 1", AUDIT]}}
    assert read(tmp_path)["snapshots"] == {"c": {"+post-hook": [AUDIT]}}
    assert (tmp_path / "lib/dq/macros/audit/audit.sql").exists() and not (tmp_path / "packages.yml").exists()


def test_init_again_updates_the_copy(tmp_path, capsys):
    write(tmp_path, {"dbt_project.yml": "name: c"})
    init(tmp_path, capsys)
    write(tmp_path, {"dq_package/macros/gone.sql": "old"})
    assert init(tmp_path, capsys)[1].startswith("dq_package/: updated a copy of the package's macros\nNote: The models")
    assert not (tmp_path / "dbt_packages/dq/macros/gone.sql").exists()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"dbt_project.yml": "name: [c"}, "not valid YAML"),
        ({"dbt_project.yml": "- c"}, "not a YAML mapping"),
        ({"dbt_project.yml": "name: dq"}, "in your own dbt project"),
        ({"dbt_project.yml": "name: c\nseeds: &same {c: {}}\nmodels: *same"}, "Add this, then run again:\nmodels:"),
        ({"dbt_project.yml": "name: c\npackages-install-path: '{{ var(1) }}'"}, "Can't tell which folder"),
        ({"dbt_project.yml": "name: c", "dq_package/macros/mine.sql": "mine"}, "was not written by `dq init`"),
        ({"dbt_project.yml": "name: c", "packages.yml/file": ""}, "Can't use"),
    ],
)
def test_a_project_that_cannot_be_edited_is_left_alone(tmp_path, capsys, files, words):
    write(tmp_path, files)
    code, said = init(tmp_path, capsys)
    assert (code, words in said) == (2, True), said
    assert {
        str(file.relative_to(tmp_path)): file.read_text() for file in tmp_path.rglob("*") if file.is_file()
    } == files


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# only\n", '# only\na:\n  - "x"\n'),
        ("a:  # none\nb: 1", 'a:  # none\n  - "x"\nb: 1\n'),
        ("a: [y,]  # flow\n", 'a: [y, "x",]  # flow\n'),
        ("a:\r\n- y  # one\r\n# two\r\nb: 1\r\n", 'a:\r\n- y  # one\r\n- "x"\r\n# two\r\nb: 1\r\n'),
        ("a: |\n  grant\n  all\nb: 1\n", 'a:\n  - |\n    grant\n    all\n  - "x"\nb: 1\n'),
        ("a:\n  sql: y  # why\n  transaction: false\n", 'a:\n  - sql: y  # why\n    transaction: false\n  - "x"\n'),
    ],
)
def test_an_edit_keeps_comments_and_layout(before, after):
    assert yaml_edit.append(before, ["a"], "x") == after


HOOK = st.sampled_from(["select 1", "two\nlines\n", "# é: ['", {"sql": "y", "transaction": False}]).map(json.dumps)
HOOKS = st.none() | HOOK.map(json.loads) | st.lists(HOOK.map(json.loads), max_size=2)


def level(key, values):
    return st.none() | st.fixed_dictionaries({}, optional={"+": HOOKS, key: values, "z": HOOKS})


@settings(max_examples=300)
@given(level("a", level("b", HOOKS)), st.sampled_from([True, False, None]), st.sampled_from([2, 4]))
def test_any_layout_gains_the_item_and_nothing_else(document, flow, indent):
    document = document or {}
    edited = yaml_edit.append(yaml.safe_dump(document, default_flow_style=flow, indent=indent), ["a", "b"], AUDIT)
    inner = document.get("a") or {}
    assert yaml.safe_load(edited) == {**document, "a": {**inner, "b": [*yaml_edit.as_list(inner.get("b")), AUDIT]}}


def test_seeds_and_a_snapshot_among_the_models_get_the_hook(tmp_path):
    files = {"seeds/codes.csv": "code\n1\n", "models/all.yml": {"snapshots": [{"name": "past"}]}}
    folder = make_project(tmp_path, files=files, package=False)
    (folder / "profiles.yml").unlink()
    done = run(folder, "dq", "init", "--profiles-dir", folder)
    assert done.returncode == 0 and "Note: The models were not looked at" in done.stdout
    project = yaml.safe_load((folder / "dbt_project.yml").read_text())
    assert all("dq.audit" in str(project[kind]) for kind in ("models", "snapshots", "seeds"))
    assert project["seeds"]["customer"]["+pre-hook"] == [BEGIN]
