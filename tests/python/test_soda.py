import operator

import duckdb
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from soda_cases import imported_project, sodacl, strongest

from python_gate import Gate
from python_gate.cli import main
from python_gate.soda.thresholds import zone

# Besides the shared cases: what Soda itself can't parse, and the sections that checks draw on.
MORE = """
checks for main.orders [early]:
  - row_count = ${few}: {name: filtered}
  - min(a + b) >= 0.99: {name: filtered expression}
checks for "orders":
  - min(a + b) >= 0.99: {name: expression}
  - missing_count(sparse + 1) = 3: {name: missing expression}
  - invalid_count(status) = 0: {name: apostrophe, valid values: ["it's", lost], filter: id = 5}
checks for main.orders:
  - invalid_count(code) = 16: {name: configured, valid values: [1]}
filter orders [early]:
  where: id < ${few}
configurations for orders:
  valid values for code: [0]
variables:
  few: 7
"""
MORE_VERDICTS = dict.fromkeys(
    ["filtered", "filtered_expression", "missing_expression", "configured", "apostrophe"], "pass"
)


def test_the_translation_gives_sodas_verdicts(tmp_path):
    text, expected = sodacl()
    expected |= MORE_VERDICTS | {"expression": "fail"}
    results = Gate(imported_project(tmp_path, text + MORE)).test()
    assert strongest({check.name: check.status for result in results for check in result.checks}) == expected


def test_a_fraction_among_the_valid_values_lets_no_integer_land(tmp_path):
    gate = Gate(imported_project(tmp_path, "checks for t:\n  - invalid_count(n) = 0: {valid values: [1, 2.6]}"))
    assert gate.check("main.t", [{"n": 1}]).status == "passed"
    assert gate.check("main.t", [{"n": 1}, {"n": 3}]).status == "blocked"


@pytest.fixture
def imported(tmp_path, capsys):
    def run(text):
        (tmp_path / "checks.yml").write_text(text)
        code = main(["import", "soda", str(tmp_path / "checks.yml")])
        printed = capsys.readouterr()
        return code, yaml.safe_load(printed.out), printed.err

    return run


def test_usual_checks_become_the_usual_tests(imported):
    code, document, errors = imported("""
checks for orders:
  - row_count > 0
  - missing_count(id) = 0:
      name: Every order has an id
  - duplicate_count(id) = 0
  - values in (customer) must exist in customers (id)
  - schema:
      fail:
        when required column missing: [id, note]
""")
    assert (code, errors) == (0, "")
    orders, customers = document["sources"][0]["tables"]
    assert customers == {"name": "customers"}
    assert orders["data_tests"][0]["dq.row_count"]["arguments"] == {"min_rows": 1}
    key, customer, note = orders["columns"]
    assert key["data_tests"] == [
        {"not_null": {"name": "every_order_has_an_id", "description": "Every order has an id"}},
        {"unique": {"name": "orders_duplicate_count_id", "description": "duplicate_count(id) = 0"}},
    ]
    assert customer["data_tests"][0]["relationships"]["arguments"] == {
        "to": "source('raw', 'customers')",
        "field": "id",
    }
    assert note == {"name": "note"}


@pytest.mark.parametrize(
    ("check", "says"),
    [
        ("anomaly detection for row_count", "learn_volume"),
        ("change for row_count < 50", "dq.change"),
        ("row_count same as other", "dq.reconciles"),
        ("percentile(a, 0.5) > 1", "no test for `percentile`"),
        ("row_count", "no threshold"),
        ("row_count > many", "not a fixed threshold"),
        ("row_count between 9 and 1", "not a fixed threshold"),
        ("row_count > ${LEAST}", "variable LEAST"),
        ("missing_count = 0", "needs a column"),
        ("missing_count(a, b) = 0", "takes one column"),
        ("invalid_count(a) = 0", "nothing says what is valid"),
        ("invalid_count(a) = 0: {valid format: email}", "use `valid regex`"),
        ("invalid_count(a) = 0: {valid min: low}", "not a number"),
        ("invalid_count(a) = 0: {valid values: x}", "must be a list"),
        ("row_count: {warn: {when > 1: x}}", "one condition"),
        ("row_count > 0: {filter: a ~ '\\d'}", "backslashes"),
        ("row_count > 0: [x]", "options indented"),
        ("freshness(a, NOW) < 1d", "one column"),
        ("duplicate_count(lower(a)) = 0", "counted on columns"),
        ("failed rows: {fail query: select a from t where a > 0 group by a}", "singular test"),
        ("failed rows: {fail query: select * from other where a > 0}", "singular test"),
        ("failed rows: {fail query: select * from other union select * from t where a > 0}", "singular test"),
        ("failed rows: {fail query: select  distinct a from t where a > 0}", "singular test"),
        ("failed rows: {fail condition: a > 0, filter: b = 1}", "Soda applies no `filter`"),
        ("values in (a) must exist in u (a): {filter: b = 1}", "Soda applies no `filter`"),
        ("least > 0: {least expression: min(a), filter: b = 1}", "Soda applies no `filter`"),
        ("invalid_count(a) = 0: {valid values: [1.5, '2']}", "only texts or only numbers"),
        ("missing_count(a) = 0: {missing values: [NA, null]}", "only texts or only numbers"),
        ("values in (a, b) must exist in u (a)", "differ in length"),
        ("values in (a, b) must exist in t (c, d)", "its own table"),
        ("values in (a) must exist in u (a): {warn: when > 1}", "takes no `warn`"),
        ("schema: {warn: {when forbidden column present: [a]}}", "when forbidden column present"),
    ],
)
def test_what_has_no_equivalent_is_listed_and_the_rest_is_printed(imported, check, says):
    code, document, errors = imported(f"checks for t:\n  - row_count > 0\n  - {check}\n")
    assert code == 2
    assert "1 check not translated" in errors and "checks.yml:3" in errors and says in errors
    assert len(document["sources"][0]["tables"][0]["data_tests"]) == 1


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("for each dataset T:\n  datasets: [a]\n  checks: [row_count > 0]", "for each dataset T"),
        ("checks for t [daily]: [row_count > 0]", "filter daily is missing"),
        ("configurations for t:\n  invalid values for a: [1]", "Soda ignores `invalid values` here"),
        ("configurations for t:\n  invalid regex for a: x", "Soda ignores `invalid regex` here"),
        ("filter a.t [x]: {where: n > 0}\nchecks for b.t [x]: [row_count > 0]", "filter x is missing"),
        ("checks for t: [", "as YAML"),
        ("", "no section"),
    ],
)
def test_sections_and_files_that_cannot_be_translated(imported, text, says):
    code, _, errors = imported(text)
    assert code == 2 and says in errors


SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "!=": operator.ne}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(list(SIGNS)), st.integers(0, 8).map(lambda n: n / 2), st.booleans())
def test_a_threshold_keeps_its_counts_when_inverted_and_rounded(sign, limit, inverted):
    parsed = zone(f"{sign} {limit}")
    inside = (~parsed if inverted else parsed).for_counts().sql("n")
    counts = duckdb.sql(f"select n from range(7) counts(n) where {inside} order by n").fetchall()
    assert counts == [(n,) for n in range(7) if SIGNS[sign](n, limit) != inverted]
