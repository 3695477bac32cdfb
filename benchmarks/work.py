"""The work that every racer does, and its right answer. Racers import this, so it needs no library."""

from __future__ import annotations

CUSTOMERS = 100_000
MIN_ROWS, MAX_ROWS = 10, 1_000_000_000
MAX_LAG_HOURS = 26
REQUIRED = ["order_id", "customer_id", "amount", "status"]
RANGES = {"amount": (0, 10_000), "quantity": (1, 100)}
SETS = {"status": ["placed", "paid", "shipped", "delivered", "returned"], "currency": ["EUR", "GBP", "USD"]}
EMAIL = r"[a-z0-9.]+@[a-z]+\.[a-z]+"
TYPES = {
    "order_id": "varchar",
    "customer_id": "bigint",
    "amount": "double",
    "discount": "double",
    "quantity": "integer",
    "status": "varchar",
    "currency": "varchar",
    "email": "varchar",
    "updated_at": "timestamptz",
}
# The wide file's other columns, which have no test but their type.
MORE_TYPES = {f"field_{at}": ("bigint", "double", "varchar")[at % 3] for at in range(400 - len(TYPES))}
# Where the nested file has a column.
NESTED = {
    "customer_id": ("customer", "id"),
    "email": ("customer", "email"),
    "amount": ("payment", "amount"),
    "discount": ("payment", "discount"),
    "currency": ("payment", "currency"),
}
DAY_FIRST = "%d.%m.%Y %H:%M:%S"
# Every hundredth row has one of these faults, in turn.
FAULTS = [
    "unique",
    "null_customer_id",
    "null_amount",
    "null_status",
    "range_amount",
    "range_quantity",
    "set_status",
    "set_currency",
    "email",
    "discount",
    "customer",
]
SOUND = ["types", "volume", "freshness", "null_order_id"]


def types(form: str) -> dict[str, str]:
    return TYPES | MORE_TYPES if form == "wide" else TYPES


def failing_rows(rows: int) -> dict[str, int]:
    """By check, from how the data is made. Both copies of a repeated key fail."""
    faulty = len(range(7, rows, 100))
    counts = {fault: len(range(turn, faulty, len(FAULTS))) for turn, fault in enumerate(FAULTS)}
    return dict.fromkeys(SOUND, 0) | counts | {"unique": 2 * counts["unique"]}
