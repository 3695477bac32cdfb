"""Amounts that were read as text, because of a unit, a sign or the way in which their digits are grouped."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from python_gate.inputs.fit import NULLS

_UNIT = r"[^\d\s.,()+\u2212-]{1,3}\.?"
_AMOUNT = re.compile(
    rf"(?P<open>[-+\u2212(]?)\s*(?P<before>{_UNIT})?\s*(?P<sign>[-+\u2212(]?)(?P<digits>[.,]?\d(?:[\d.,'\u2019\s]*\d)?)"
    rf"(?P<close>[-)]?)\s*(?P<after>{_UNIT})?(?P<end>[-)]?)"
)
_DECIMALS = re.compile(r"[^.,]*([.,])(\d{1,2}|\d{4,})|[\d\s']*\d,[\d,]+(\.)\d+|[\d\s']*\d\.[\d.]+(,)\d+|0([.,])\d+")


def settings_for(values: Sequence[str]) -> dict[str, str] | None:
    """The column's settings, if all of these texts are amounts that are written alike."""
    found = [_AMOUNT.fullmatch(value.strip()) for value in values if value.strip() not in NULLS]
    amounts = [amount for amount in found if amount]
    if not amounts or len(amounts) < len(found):
        return None
    units = {unit for amount in amounts for unit in (amount["before"], amount["after"]) if unit}
    marks = {mark for amount in amounts if (mark := _decimal_mark(amount["digits"]))}
    is_money = any(unicodedata.category(symbol) == "Sc" or symbol == "%" for unit in units for symbol in unit)
    # Without decimals or a currency's symbol, A17 and +4712345678 are codes.
    if len(units) > 1 or len(marks) > 1 or not (marks or is_money):
        return None
    if not marks and any(re.search("[.,]", amount["digits"]) for amount in amounts):
        return None  # $1,500 has two readings
    settings = {setting: min(seen) for setting, seen in (("unit", units), ("decimal_mark", marks)) if seen}
    if any("(" in amount["open"] + amount["sign"] for amount in amounts):
        settings["negative"] = "parentheses"
    elif any("-" in amount["close"] + amount["end"] for amount in amounts):
        settings["negative"] = "trailing"
    return settings


def _decimal_mark(digits: str) -> str | None:
    found = _DECIMALS.fullmatch(digits)
    return next(mark for mark in found.groups() if mark in (".", ",")) if found else None
