"""The docs say what the product does."""

import re

import duckdb
import pytest
import yaml
from projects import ROOT, dbt_results, make_project, query, run, write

from python_gate import ContractError, Gate
from python_gate.cli import COMMANDS, main
from python_gate.project import macros, settings

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")]
EXAMPLE = re.compile(r"### (\w+)\n.*?```yaml\n(.*?)```\n```csv\n(.*?)```\nFailures: (\d+)", re.DOTALL)
EXAMPLES = EXAMPLE.findall((ROOT / "docs/checks.md").read_text())


def first_block(page, kind):
    return re.search(f"```{kind}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_every_check_has_an_example():
    assert sorted(name for name, *_ in EXAMPLES) == sorted(path.stem for path in ROOT.glob("macros/checks/*.sql"))


def test_the_examples_fail_as_they_say_in_both_layers(tmp_path):
    tables = {name: yaml.safe_load(text)[0] for name, text, _, _ in EXAMPLES}
    make_project(tmp_path, tables.values())
    query(tmp_path, "create schema raw")
    for name, _, rows, failures in EXAMPLES:
        table, file = tables[name]["name"], tmp_path / f"{name}.csv"
        write(tmp_path, {file.name: rows})
        [check] = [check for check in Gate(tmp_path).check(f"s.{table}", file).checks if check.test == name]
        assert (name, check.status, check.failures) == (name, "fail", int(failures))
        with duckdb.connect(tmp_path / "warehouse.duckdb") as con:
            con.read_csv(str(file), header=True).to_table(f"raw.{table}")
    run(tmp_path, "dbt", "test")
    by_dbt = dbt_results(tmp_path)
    for name, _, _, failures in EXAMPLES:
        assert [said for test, said in by_dbt.items() if f"source_{name}_s_" in test] == [("fail", int(failures))]


@pytest.mark.parametrize(
    ("test", "arguments", "named"),
    [
        ("grain", {}, "`columns`"),
        ("grain", {"columns": {"a": 1}}, "`columns`"),
        ("freshness", {"max_lag_hours": 1}, "`column`"),
        ("freshness", {"column": "a", "max_lag_hours": "1 day"}, "`max_lag_hours`"),
        ("accepted_range", {"min_value": 1}, "under a column"),
        ("accepted_range", {"column_name": "a"}, "`min_value` or `max_value`"),
        ("accepted_range", {"column_name": "a", "min_value": 2, "max_value": 1}, "`min_value` is above"),
        ("accepted_range", {"column_name": "a", "max_value": [1]}, "`max_value`"),
        ("accepted_range", {"column_name": "a", "min_value": 1, "inclusive": "no"}, "`inclusive`"),
        ("matches", {"column_name": "a"}, "`pattern`"),
        ("matches", {"column_name": "a", "pattern": "x", "max_rate": 5}, "`max_rate`"),
        ("expression", {"expresion": "a"}, "'expresion'"),
        ("sums_to", {"columns": ["a"]}, "`total`"),
        ("sums_to", {"columns": ["a"], "total": 1, "tolerance": -1}, "`tolerance`"),
        ("null_rate", {"column_name": "a"}, "`max_rate`"),
        ("row_count", {"min_rows": "many"}, "`min_rows`"),
        ("aggregate", {"min_value": 1}, "`expression`"),
        ("reconciles", {"expression": "sum(a)"}, "`to`"),
        ("change", {"column_name": "a", "max_change": 1}, "`order_by`"),
        ("dbt_accepted_values", {"column_name": "a"}, "values"),
        ("dbt_accepted_values", {"column_name": "a", "values": "open"}, "`values`"),
        ("dbt_relationships", {"column_name": "a", "to": "b"}, "field"),
    ],
)
def test_a_wrong_argument_is_named(test, arguments, named):
    with pytest.raises(ContractError, match=named):
        macros.rule_fields(test, arguments)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_an_example_and_a_place_in_the_docs(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"dq {command}" in capsys.readouterr().out.partition("example")[2]
    assert f"`dq {command}" in (ROOT / "docs/python.md").read_text()


def test_every_setting_and_variable_is_documented():
    contracts, everything = (ROOT / "docs/contracts.md").read_text(), "".join(page.read_text() for page in PAGES)
    assert [name for name in (*settings.TABLE, *settings.COLUMN) if f"`{name}`" not in contracts] == []
    code = "".join(path.read_text() for path in ROOT.glob("python_gate/**/*.py"))
    assert {name for name in re.findall(r"\bDQ_[A-Z]+(?:_[A-Z]+)*", code) if name not in everything} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readmes_call_prints_what_it_shows(tmp_path):
    model, schema, script, output = (first_block("README.md", kind) for kind in ("sql", "yaml", "python", "text"))
    make_project(tmp_path, files={"models/stg_sales.sql": model, "models/schema.yml": schema}, package=False)
    assert run(tmp_path, "python", "-c", script).stdout == output


def test_the_python_pages_call_prints_what_it_shows(tmp_path):
    contract = first_block("docs/contracts.md", "yaml")
    make_project(tmp_path, files={"models/sources.yml": contract}, package=False)
    printed = run(tmp_path, "python", "-c", first_block("docs/python.md", "python")).stdout
    assert printed == first_block("docs/python.md", "text")
