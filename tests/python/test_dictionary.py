import re
from dataclasses import replace
from functools import partial

import pytest
from histories import History, a_rule, a_table, a_test
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from python_gate.contract import Column, Project, Settings, Target
from python_gate.outputs.dictionary import outdated

PARENT = '"dev"."raw"."customers"'
ORDERS = a_table(
    "shop.orders",
    a_test("not_null.email", error_if="> 10", where="paid", description="Receipts need it."),
    a_test(
        "relationships.id", rule=a_rule("each id to be in dev.raw.customers"), references=(PARENT,), severity="warn"
    ),
    a_test("is_even.id", rule=None, arguments={"column_name": "id", "step": 2}),
    description="One row for each order.",
    columns=(Column("email", "varchar", "Where receipts go.", sensitive=True),),
    settings=Settings("merge", ("id",), min_rows=1000, row_failures="quarantine"),
    key_tests=(a_test("key.id"),),
)


@pytest.fixture
def history(tmp_path):
    return History(tmp_path, ORDERS, a_table("shop.customers", relation=PARENT, owner=None))


@pytest.fixture
def dictionary(history, monkeypatch, capsys):
    return partial(history.dq, monkeypatch, capsys, "dictionary")


def test_a_page_has_columns_owner_and_checks(dictionary, tmp_path):
    assert dictionary()[0] == 0
    lines = (tmp_path / "docs/data-dictionary/shop.orders.md").read_text().splitlines()
    assert {"- **Owner:** payments", "- **Rows in a batch:** at least 1,000"} < set(lines)
    assert "| email | varchar | sensitive | Where receipts go. |" in lines
    assert lines[lines.index("## Quality checks") + 4 :] == [
        "| key | id | key.id to hold | error |  |",
        "| not_null | email | not_null.email to hold, where paid; fails if failures > 10 | error | Receipts need it. |",
        "| relationships | id | each id to be in shop.customers | warn |  |",
        "| is_even | id | step: 2 | error |  |",
    ]


def test_check_fails_on_a_missing_changed_or_leftover_page(history, dictionary, tmp_path):
    folder = tmp_path / "docs/data-dictionary"
    assert dictionary("--check")[0] == 1 and not folder.exists()
    dictionary()
    (folder / "notes.md").write_text("Our own notes.")
    assert dictionary("--check")[0] == 0
    history.project.tables["shop.orders"] = replace(ORDERS, owner="growth")
    del history.project.tables["shop.customers"]
    code, text = dictionary("--check")
    assert code == 1 and "shop.customers.md\n  shop.orders.md\nNext: run `dq dictionary`" in text
    dictionary()
    assert sorted(path.name for path in folder.iterdir()) == ["README.md", "notes.md", "shop.orders.md"]
    assert dictionary("--check")[0] == 0


def test_someones_own_file_is_never_overwritten(dictionary, tmp_path):
    (tmp_path / "shop.orders.md").write_text("Ours.")
    code, text = dictionary("--output", tmp_path)
    assert code == 2 and "was not written by `dq dictionary`" in text
    assert (tmp_path / "shop.orders.md").read_text() == "Ours."
    code, text = dictionary("--output", tmp_path / "shop.orders.md")
    assert code == 2 and text.startswith("Can't use")


def test_a_faulty_contract_costs_only_its_own_page(history, dictionary, tmp_path):
    dictionary()
    page = tmp_path / "docs/data-dictionary/shop.orders.md"
    before = page.read_text()
    history.project.tables["shop.orders"] = a_table("shop.orders", fault="sources.yml:4 is wrong. Fix it.")
    history.project.tables["revenue"] = a_table("revenue")
    code, text = dictionary()
    assert code == 2 and "sources.yml:4 is wrong" in text
    assert page.read_text() == before and page.with_name("revenue.md").exists()


TEXT = st.lists(st.sampled_from([*"\\`*_[]()<>|~&#!-+.1a/ \n", "<b>", "&amp;", "readme"]), min_size=1).map("".join)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(text=TEXT.filter(str.strip))
def test_any_name_or_description_stays_text(text, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "absent"
    table = a_table(text, description=text, columns=(Column("c", None, text),))
    pages = outdated(Project("p", folder, folder, Target(), {text: table}), folder)
    assert len({path.name.lower() for path in pages}) == 2 and {path.parent for path in pages} == {folder}
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(next(iter(pages.values())))
    runs = [token.children for token in tokens if token.children]
    shown = ["".join(part.content for part in run) for run in runs if all(part.type == "text" for part in run)]
    assert " ".join(text.split()) in shown[1:]
    paragraphs = [" ".join(part.split()) for part in re.split(r"\n\s*\n", text) if part.strip()]
    assert shown[: 1 + len(paragraphs)] == [" ".join(text.split()), *paragraphs]
