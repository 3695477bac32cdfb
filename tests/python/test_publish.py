"""What `audited_build` runs, under real dbt and without Airflow."""

from projects import make_project, query, table

from python_gate import Gate
from python_gate.integrations import publish


def related(name, to, severity="error"):
    test = {"name": name, "arguments": {"to": to, "field": "id"}, "config": {"severity": severity}}
    return {"relationships": test}


def described(name, *tests):
    return {"name": name, "columns": [{"name": "id", "data_tests": [*tests]}]}


def test_excluding_a_source_leaves_the_models_their_tests(tmp_path):
    known = "source('s', 'known')"
    own = [{"not_null": {"name": "of_the_source"}}, related("source_to_model", "ref('sound')")]
    models = [
        described("orphans", related("orphans_are_known", "source('s', 'not_upstream')")),
        described("sound", related("soft", known, "warn"), related("named", known)),
        described("left_out", related("of_the_excluded_model", "ref('sound')")),
    ]
    rows = "select 2 as id -- {{ source('s', 'known') }}\n"
    files = {f"models/our marts/{name}.sql": rows for name in ["orphans", "by_singular", "sound", "left_out"]}
    files["models/our marts/models.yml"] = {"models": models}
    files["tests/singular.sql"] = "from {{ ref('by_singular') }} except from {{ source('s', 'known') }}"
    settings = {"+materialized": "table", "+post-hook": "{{ dq.audit() }}"}
    sources = [table("known", {"id": {"data_tests": own}}), table("not_upstream")]
    folder = make_project(tmp_path, sources, files, models=settings)
    query(folder, "create schema raw; create table raw.known as select unnest([1, null]) as id")
    query(folder, "create table raw.not_upstream as select 1 as id")
    gate = Gate(folder)
    exclude = ["source:s", "left_out", "named"]

    statuses = publish.build(gate, ["+orphans", "+by_singular", "+sound", "left_out"], exclude, None)
    assert {key.split(".")[2]: status for key, status in statuses.items()} == {
        "orphans": "error",
        "orphans_are_known": "skipped",
        "by_singular": "error",
        "singular": "skipped",
        "sound": "success",
    }
    assert query(folder, "show tables") == [("sound",)]

    results = publish.soft_checks(gate, ["+sound"], exclude, None)
    assert [(check.name, check.status) for result in results for check in result.checks] == [("soft", "warn")]
