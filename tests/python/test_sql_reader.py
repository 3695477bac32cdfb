"""What a test's SQL reads, and where it names tables."""

import pytest

from python_gate.project import sql_reader
from python_gate.rules import MODEL

ORDERS = '"shop"."raw"."orders"'
CONTEXT = sql_reader.Context(identifier="orders", relations=(ORDERS,))
COLUMNS = ("id", "card", "unit price", "over")


def reads(expression, where=None):
    return sql_reader.rule("expression", {"expression": expression}, CONTEXT._replace(where=where)).reads


@pytest.mark.parametrize(
    ("expression", "columns"),
    [
        ("ID > 0 -- the card isn't over", ("id",)),
        ("/* it's */ card <> 'id' /* select */", ("card",)),
        ('"Unit Price" > id', ("unit price", "id")),
        ("card.lower() = $$id$$", ("card",)),
        ("orders.card is null", ("card",)),
        ("to_json(orders) is null", COLUMNS),
        ("columns('^c') is null", COLUMNS),
        ("to_json(orders.*) is null", COLUMNS),
        ("id >>> 'nothing can parse this", COLUMNS),
    ],
)
def test_the_columns_that_it_may_read(expression, columns):
    assert reads(expression).among(COLUMNS) == columns


@pytest.mark.parametrize(
    ("expression", "has_window", "has_subquery"),
    [
        ("\"over\" = 'select' -- over (select)", False, False),
        ("true -- don't\n and count(*) over () > 1 and card <> 'x'", True, False),
        ("id in (from other.parents)", False, True),
        ("id >>> 'nothing can parse this", True, True),
    ],
)
def test_windows_and_subqueries(expression, has_window, has_subquery):
    found = reads(expression)
    assert (found.has_window, found.has_subquery) == (has_window, has_subquery)


def test_a_filter_is_read_too():
    assert reads("id > 0", where="card is not null").among(COLUMNS) == ("id", "card")


@pytest.mark.parametrize(
    ("text", "bound"),
    [
        (f"(from {ORDERS})", '(from AFTER "orders")'),
        (f"(from {ORDERS} o)", "(from AFTER  o)"),
        ("(from RAW.orders as o where true)", "(from AFTER  as o where true)"),
        (f"(from {MODEL} where 1 < _dq_clock)", '(from ROWS "orders" where 1 < 5)'),
        (f"'{ORDERS} {MODEL}' -- {ORDERS}\n", None),
        ('(from "shop"."raw"."orders_2", other.raw.orders, orders)', None),
    ],
)
def test_only_a_table_is_bound(text, bound):
    assert sql_reader.template(text, CONTEXT).bind({ORDERS: "AFTER", MODEL: "ROWS"}, "5") == (bound or text)
