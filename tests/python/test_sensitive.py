"""Which names hold a `sensitive` column's values downstream."""

import pytest
from projects import make_project, table

from python_gate import ContractError, Gate
from python_gate.project.macros import Macros

SECRET = {"config": {"meta": {"dq": {"sensitive": True}}}}


def hidden(*queries):
    nodes = {"0": {"unique_id": "0", "columns": {"email": {"name": "Email", **SECRET}}}}
    for at, query in enumerate(queries, 1):
        nodes[str(at)] = {"unique_id": str(at), "raw_code": query, "depends_on": {"nodes": [str(at - 1)]}}
    dq = Macros("duckdb", {"nodes": nodes, "sources": {}})
    return set(dq.sensitive_names({"depends_on": {"nodes": [str(len(queries))]}}))


@pytest.mark.parametrize(
    "query",
    [
        "select id, email as contact from t",
        'select id, EMAIL as "Contact" from t',
        "select id, lower(p.email) contact from t p",
        "select id, contact: email from t",
        "select distinct contact: email, id from t",
        "from t select id, email contact",
        "select id, case when id > 0 then email else 'x, y) -- from' end as contact from t",
        "select id, {'a': email, 'b': 1} as contact from t",
        "select id, [email, 'x'] as contact from t",
        "select id, email is distinct from 'x' as contact from t",
        "select id, email /* it's, */ as contact -- the user's\nfrom t",
        "select id, f(f(f(f(f(f(cast(email as text))))))) as contact from t",
        "select id, (select max(email) from t) as contact from t",
        "select id, {{ digest('email', 2) }} as contact from {{ ref('t') }}",
        "select id, {% if x %} email as contact {% else %} email as other {% endif %} from t",
        "select * replace (id + 1 as id, email as contact) from t",
        "select * rename (email as contact) from t",
        "select 1 as id, 'x' as contact union all select id, email from t",
        "with u as ((select id, u.contact from u) union all (select id, email from t)) select * from u",
    ],
)
def test_a_new_name_is_hidden_and_its_neighbour_is_not(query):
    names = hidden(query, "select id, upper(contact) shouted from m")
    assert {"email", "contact", "shouted"} <= names and "id" not in names


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("with u(n, contact) as (select id, email from t) select * from u", "contact"),
        ("select * from (select id, email from t) u(n, contact)", "contact"),
        ("select contact from t, unnest(split(email, ';')) as u(contact)", "contact"),
        ("unpivot t on email, phone into name kind value contact", "contact"),
        ("select * from t unpivot (contact for kind in (email, phone))", "contact"),
        ("select id, lower(email) from t", "lower(email)"),
    ],
)
def test_a_name_that_is_given_elsewhere_is_hidden(query, name):
    assert name in hidden(query)


def test_a_filter_or_a_join_hides_nothing_more():
    query = (
        "select id, sum(n) as total from t join (select * from u) using (id) where email like 'a%' group by id, email"
    )
    assert hidden(query) == {"email"}


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    known = {"relationships": {"arguments": {"to": "source('s', 'people')", "field": "email"}}}
    tables = [
        table("people", {"email": SECRET, "name": SECRET}),
        table("orders", {"buyer": {"data_tests": [known]}, "name": "varchar"}),
        table("loose", config={"dq": {"load": "replace"}}),
        table("loose_column", {"email": {"config": {"dq": {"sensitive": True}}}}),
    ]
    return Gate(make_project(tmp_path_factory.mktemp("sensitive"), tables, package=False))


def test_a_test_that_names_another_tables_column_inherits_that_one_alone(gate):
    assert gate.project.tables["s.orders"].sensitive == {"email"}


@pytest.mark.parametrize("name", ["s.loose", "s.loose_column"])
def test_settings_outside_meta_are_refused(gate, name):
    with pytest.raises(ContractError, match=r"sources.yml:\d+: `dq` is outside `meta`"):
        gate.check(name, [{"email": "a"}])
