"""An invented shop's exports. The same day's number always gives the same rows."""

from __future__ import annotations

import datetime as dt
import random
from dataclasses import dataclass
from typing import Any

Rows = list[dict[str, Any]]
COUNTRIES = ["DE", "DE", "DK", "ES", "FR", "FR", "IT", "NL", "PL", "SE"]
CENTS = {"MUG-01": 1250, "TEA-02": 690, "POT-03": 3900, "TIN-04": 450, "SET-05": 6400}
ORDERS_BY_WEEKDAY = [420, 440, 430, 410, 380, 290, 260]
NEW_CUSTOMERS = 120


@dataclass
class Day:
    customers: Rows
    orders: Rows
    items: Rows


def day(number: int, end: dt.datetime) -> Day:
    """What the shop's systems export at `end`, on its `number`th day."""
    chance, exports = random.Random(number), Day([], [], [])

    def during_the_day(share_gone: float) -> str:
        return (end - dt.timedelta(days=1 - share_gone)).isoformat(timespec="seconds")

    for customer in range(number * NEW_CUSTOMERS, (number + 1) * NEW_CUSTOMERS):
        exports.customers.append({
            "customer_id": f"C{customer:05}",
            "email": f"c{customer:05}@example.com" if chance.random() < 0.8 else None,
            "country_code": chance.choice(COUNTRIES),
            "updated_at": during_the_day(chance.random()),
        })  # fmt: skip
    count = round(ORDERS_BY_WEEKDAY[end.weekday()] * chance.uniform(0.96, 1.04))
    for order in range(1, count + 1):
        order_id = f"O{number:03}-{order:04}"
        basket = {sku: chance.randint(1, 3) for sku in chance.sample(list(CENTS), chance.randint(1, 3))}
        exports.items += [
            {"order_id": order_id, "line_number": line, "sku": sku, "quantity": units, "unit_price": euros(CENTS[sku])}
            for line, (sku, units) in enumerate(basket.items(), 1)
        ]
        exports.orders.append({
            "order_id": order_id,
            "customer_id": f"C{chance.randrange((number + 1) * NEW_CUSTOMERS):05}",
            "status": chance.choices(["placed", "shipped", "delivered", "cancelled"], [50, 35, 12, 3])[0],
            "amount": euros(sum(CENTS[sku] * units for sku, units in basket.items())),
            "ordered_at": during_the_day(order / count),
        })  # fmt: skip
    return exports


def euros(cents: int) -> str:
    return f"{cents / 100:.2f}"


def messy(orders: Rows) -> Rows:
    """The export after somebody edited it by hand."""
    slips = {16: {"amount": "-39.00"}, 57: {"amount": "tbc"}, 101: {"status": "shiped"}, 188: {"customer_id": "C99999"}}
    return [order | slips.get(row, {}) for row, order in enumerate(orders)]


def with_country_spelled_out(customers: Rows) -> Rows:
    """One more customer, who has ordered nothing yet."""
    return [*customers, customers[0] | {"customer_id": "C99999", "country_code": "Norway"}]


def broken(orders: Rows) -> Rows:
    """The export when its job died early: only the oldest rows, and those in cents."""
    return [order | {"amount": order["amount"].replace(".", "")} for order in orders[:40]]
