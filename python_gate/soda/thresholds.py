"""SodaCL's thresholds: `< 5`, `between (0 and 10]`, `fail: when > 1d`."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_VALUE = rf"((?:\d+[dhm])+|{NUMBER})\s*%?"
_COMPARISON = re.compile(rf"(<=|>=|!=|<>|<|>|=)\s*{_VALUE}")
_BETWEEN = re.compile(rf"(not\s+)?between\s*([(\[]?)\s*{_VALUE}\s*and\s+{_VALUE}\s*([)\]]?)")
_HOURS = {"d": 24, "h": 1, "m": 1 / 60}


class Untranslatable(Exception):
    """Says why a check has no equivalent, and what to do instead."""


@dataclass(frozen=True)
class Zone:
    """The values between two bounds or, if `outside`, all others. Durations are in hours."""

    low: float | None = None
    high: float | None = None
    low_open: bool = False
    high_open: bool = False
    outside: bool = False

    def __invert__(self) -> Zone:
        if self.low is None:
            return Zone(low=self.high, low_open=not self.high_open)
        if self.high is None:
            return Zone(high=self.low, high_open=not self.low_open)
        return replace(self, outside=not self.outside)

    def for_counts(self) -> Zone:
        """The same counts, between whole and closed bounds. No count is below 0, so that bound goes."""
        low = self.low
        high = self.high
        if low is not None:
            low = math.floor(low) + 1 if self.low_open else math.ceil(low)
        if high is not None:
            high = math.ceil(high) - 1 if self.high_open else math.floor(high)
        if low is not None and high is not None and low <= 0:
            return Zone(low=high + 1) if self.outside else Zone(high=high)
        return Zone(low, high, outside=self.outside)

    def sql(self, value: str) -> str:
        sides = [f"{value} {'>' if self.low_open else '>='} {self.low}"] if self.low is not None else []
        if self.high is not None:
            sides.append(f"{value} {'<' if self.high_open else '<='} {self.high}")
        return f"not ({' and '.join(sides)})" if self.outside else " and ".join(sides)


def number(text: str) -> float:
    if parts := re.findall(r"(\d+)([dhm])", text):
        value = float(sum(int(count) * _HOURS[unit] for count, unit in parts))
    elif re.fullmatch(NUMBER, text):
        value = float(text)
    else:
        raise Untranslatable(f"`{text}` is not a number; correct it")
    return int(value) if value.is_integer() else value


def zone(text: str) -> Zone:
    if found := _COMPARISON.fullmatch(text.strip()):
        sign = found[1]
        value = number(found[2])
        if sign in ("=", "!=", "<>"):
            return Zone(value, value, outside=sign != "=")
        return Zone(high=value, high_open=sign == "<") if "<" in sign else Zone(low=value, low_open=sign == ">")
    if found := _BETWEEN.fullmatch(text.strip()):
        low = number(found[3])
        high = number(found[4])
        if low <= high:
            return Zone(low, high, found[2] == "(", found[5] == ")", bool(found[1]))
    raise Untranslatable(f"`{text}` is not a fixed threshold; write one such as `< 5` or `between 1 and 9`")


def passing(threshold: str, options: dict[str, str]) -> dict[str, Zone]:
    """By dbt's severity, the values that raise no alarm. A threshold on the check's own line wins, as in Soda."""
    if threshold:
        return {"error": zone(threshold)}
    levels = {"error": options.get("fail"), "warn": options.get("warn")}
    if not any(levels.values()):
        raise Untranslatable("it has no threshold; add one")
    return {severity: ~zone(re.sub(r"^when\s", "", text)) for severity, text in levels.items() if text}
