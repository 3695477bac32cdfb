"""dataframely: a schema with rules, and `filter`. It raises when a type is wrong."""

import dataframely as dy
import polars as pl
import work
from racers.on_polars import CUSTOMERS, EMAIL, from_records, oldest_fresh, read

NAMES = {
    "primary_key": "unique",
    "nullability": "null_{}",
    "min": "range_{}",
    "max": "range_{}",
    "check": "set_{}",
    "regex": "email",
    "within_amount": "discount",
    "known_customer": "customer",
}


class Orders(dy.Schema):
    order_id = dy.String(primary_key=True)
    customer_id = dy.Int64(nullable=False)
    amount = dy.Float64(nullable=False, min=work.RANGES["amount"][0], max=work.RANGES["amount"][1])
    discount = dy.Float64(nullable=True)
    quantity = dy.Int32(nullable=True, min=work.RANGES["quantity"][0], max=work.RANGES["quantity"][1])
    status = dy.String(nullable=False, check=lambda value: value.is_in(work.SETS["status"]))
    currency = dy.String(nullable=True, check=lambda value: value.is_in(work.SETS["currency"]))
    email = dy.String(nullable=True, regex=EMAIL)
    updated_at = dy.Datetime(nullable=True, time_zone="UTC")

    @dy.rule()
    def within_amount(cls):
        return pl.col("discount") <= pl.col("amount")

    @dy.rule()
    def known_customer(cls):
        return pl.col("customer_id").is_in(CUSTOMERS.implode())


def batch_faults(frame):
    return {
        "volume": int(not work.MIN_ROWS <= frame.height <= work.MAX_ROWS),
        "freshness": int(frame["updated_at"].max() < oldest_fresh()),
    }


def judge(frame):
    answer = dict.fromkeys(work.SOUND + work.FAULTS, 0) | batch_faults(frame)
    for rule, rows in Orders.filter(frame)[1].counts().items():
        column, _, kind = rule.rpartition("|")
        answer[NAMES[kind].format(column)] += rows
    return answer


def check(frame):
    return judge(pl.from_pandas(frame))


check_polars = judge


def check_records(records):
    return judge(from_records(records))


def check_file(form, paths, _):
    return judge(read(form, paths))


def load(frame):
    from racers.bare import insert

    frame = pl.from_pandas(frame)
    if any(batch_faults(frame).values()):
        raise ValueError("The batch is blocked.")
    good, failure = Orders.filter(frame)
    insert(orders=good.to_arrow(), rejected=failure.details().to_arrow())
    return len(failure)
