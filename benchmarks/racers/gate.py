"""The gate, through its public interface and the contract of data.py."""

from uuid import uuid4

from racers.answers import from_checks

from python_gate import Gate

GATE = Gate()


def check(frame):
    return from_checks(GATE.check("shop.orders", frame).to_dict()["checks"])


check_polars = check_records = check


def load(frame):
    return GATE.load("shop.orders", frame, batch_id=uuid4().hex).quarantined  # a new batch, not a retry
