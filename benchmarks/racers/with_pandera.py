"""Pandera on Polars, with `lazy=True` so that it reports every failure."""

import pandera.polars as pa
import polars as pl
import work
from pandera.errors import SchemaErrors
from racers.on_polars import CUSTOMERS, EMAIL, SCHEMA, from_records, oldest_fresh, read


def rule(name, passes):
    return pa.Check(lambda data: data.lazyframe.select(passes().fill_null(True)), error=name)


CHECKS = {
    **{name: pa.Check.in_range(*bounds, error=f"range_{name}") for name, bounds in work.RANGES.items()},
    **{name: pa.Check.isin(values, error=f"set_{name}") for name, values in work.SETS.items()},
    "email": pa.Check.str_matches(EMAIL, error="email"),
    "discount": rule("discount", lambda: pl.col("discount") <= pl.col("amount")),
    "customer_id": rule("customer", lambda: pl.col("customer_id").is_in(CUSTOMERS.implode())),
}
ORDERS = pa.DataFrameSchema(
    {
        name: pa.Column(kind, CHECKS.get(name), nullable=name not in work.REQUIRED, unique=name == "order_id")
        for name, kind in SCHEMA.items()
    },
    checks=[
        rule("volume", lambda: pl.len().is_between(work.MIN_ROWS, work.MAX_ROWS)),
        rule("freshness", lambda: pl.col("updated_at").max() >= oldest_fresh()),
    ],
)


def judge(frame):
    answer = dict.fromkeys(work.SOUND + work.FAULTS, 0)
    try:
        ORDERS.validate(frame, lazy=True)
    except SchemaErrors as errors:
        for column, check, rows in errors.failure_cases.group_by("column", "check").len().rows():
            name = {"not_nullable": f"null_{column}", "field_uniqueness": "unique"}.get(check, check)
            answer[name if name in answer else "types"] += rows
    return answer


def check(frame):
    return judge(pl.from_pandas(frame))


check_polars = judge


def check_records(records):
    return judge(from_records(records))


def check_file(form, paths, _):
    return judge(read(form, paths))
