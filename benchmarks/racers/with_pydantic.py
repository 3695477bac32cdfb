"""pydantic: a model for one record, and plain Python for what spans records."""

from collections import Counter
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Literal

import work
from pydantic import AliasPath, BaseModel, Field, ValidationError, model_validator

CUSTOMERS = set(map(int, Path("customers.csv").read_text().split()[1:]))
NAMES = {"greater_than_equal": "range_{}", "less_than_equal": "range_{}", "literal_error": "set_{}"}
NAMES |= {"string_pattern_mismatch": "email", "value_error": "discount"}
BY_PATH = {path: name for name, path in work.NESTED.items()}


def model(paths):
    def field(name, **rules):
        return Field(validation_alias=AliasPath(*paths[name]) if name in paths else None, **rules)

    class Order(BaseModel):
        order_id: str
        customer_id: int = field("customer_id")
        amount: float = field("amount", ge=work.RANGES["amount"][0], le=work.RANGES["amount"][1])
        discount: float | None = field("discount")
        quantity: int | None = field("quantity", ge=work.RANGES["quantity"][0], le=work.RANGES["quantity"][1])
        status: Literal[tuple(work.SETS["status"])]
        currency: Literal[tuple(work.SETS["currency"])] | None = field("currency")
        email: str | None = field("email", pattern=f"^{work.EMAIL}$")
        updated_at: datetime | None

        @model_validator(mode="after")
        def within_amount(self):
            if self.discount is not None and self.discount > self.amount:
                raise ValueError
            return self

    return Order


FLAT = model({})


def judge(validate, items):
    answer = Counter(dict.fromkeys(work.SOUND + work.FAULTS, 0))
    orders = []
    for item in items:
        try:
            orders.append(validate(item))
        except ValidationError as errors:
            for error in errors.errors():
                column = BY_PATH.get(error["loc"]) or "".join(error["loc"])
                name = "null_{}" if error["input"] is None else NAMES.get(error["type"], "types")
                answer[name.format(column)] += 1
    age = datetime.now(timezone.utc) - max(order.updated_at for order in orders)
    answer["unique"] = sum(copies for copies in Counter(order.order_id for order in orders).values() if copies > 1)
    answer["customer"] = sum(order.customer_id not in CUSTOMERS for order in orders)
    answer["volume"] = int(not work.MIN_ROWS <= len(orders) <= work.MAX_ROWS)
    answer["freshness"] = int(age > timedelta(hours=work.MAX_LAG_HOURS))
    return answer


def check_records(records):
    return judge(FLAT.model_validate, records)


def check_file(form, paths, _):
    order = model(work.NESTED) if form == "nested" else FLAT
    with open(paths[0], "rb") as lines:
        return judge(order.model_validate_json, lines)
