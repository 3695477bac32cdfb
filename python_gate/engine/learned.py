"""The band of rows that a table's next batch should fall in, learned from its earlier batches.

Each earlier day is represented by its batch nearest to this time of day, so hourly and irregular batches become a
daily series too. The forecast is the median of the same weekdays, each scaled to today's level, and the band is as
wide as that forecast's own past errors. All is in logarithms and medians: a few bad batches move nothing.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone
from statistics import median
from typing import NamedTuple

WINDOW = timedelta(weeks=13)

_DAYS_NEEDED = 14
_SPARSE_NEEDED = 6  # enough for a table that is loaded too seldom to see 14 days soon
_WEEKS = 6  # same weekdays in a forecast
_LEVEL = 7  # days that set the level
_ERRORS = 56  # days whose errors set the width
_SPREADS = 4.5  # half the width, in median errors
_NARROWEST = math.log(1.25)
_WEEKDAYS = ("Mondays", "Tuesdays", "Wednesdays", "Thursdays", "Fridays", "Saturdays", "Sundays")


class Band(NamedTuple):
    low: int
    high: int
    words: str


class Learning(NamedTuple):
    words: str


def learn(history: Sequence[tuple[datetime, int]], now: datetime) -> Band | Learning:
    """`history` is the clock and the rows of each batch in the `WINDOW` before `now`, oldest first."""
    sizes = _daily(history, now)
    if len(sizes) < (_SPARSE_NEEDED if max(sizes, default=0) >= 7 * _SPARSE_NEEDED else _DAYS_NEEDED):
        return Learning(f"learning: {len(sizes)} of {_DAYS_NEEDED} days seen")

    days = list(sizes)
    centre = _forecast(sizes, 0, days)
    errors = [abs(sizes[day] - _forecast(sizes, day, days[i + 1 :])) for i, day in enumerate(days[:-1][:_ERRORS])]
    # Chance alone moves a small count by about its square root.
    width = max(_NARROWEST, _SPREADS * median(errors), min(3.5 * math.exp(-centre / 2), 2))
    low = _rounded(math.expm1(centre - width), math.floor)
    high = _rounded(math.expm1(centre + width), math.ceil)
    return Band(low, high, f"{_subject(history, sizes, now)} usually bring {low:,} to {high:,}")


def _daily(history: Sequence[tuple[datetime, int]], now: datetime) -> dict[int, float]:
    """By days ago, newest first: the logarithm of the size of the batch nearest to this time on that day."""
    sizes = {}
    for day in range(1, WINDOW.days + 1):
        then = now - timedelta(days=day)
        after = bisect_right(history, then, key=lambda batch: batch[0])
        near = [(abs(clock - then), rows) for clock, rows in history[max(after - 1, 0) : after + 1]]
        if near and min(near)[0] < timedelta(hours=12):
            sizes[day] = math.log1p(min(near)[1])
    return sizes


def _weeks_back(sizes: dict[int, float], day: int) -> list[int]:
    return [back for back in range(7, 7 * _WEEKS + 1, 7) if day + back in sizes]


def _forecast(sizes: dict[int, float], day: int, before: list[int]) -> float:
    """Each earlier same weekday, grown as the days before it have grown since. Without any, the latest days."""
    guesses = []
    for back in _weeks_back(sizes, day):
        growth = [sizes[recent] - sizes[recent + back] for recent in before[:_LEVEL] if recent + back in sizes]
        guesses.append(sizes[day + back] + median(growth or [0]))
    return median(guesses or [sizes[recent] for recent in before[:_LEVEL]])


def _rounded(rows: float, towards: Callable[[float], int]) -> int:
    """To three significant digits, away from the centre."""
    step: int = 10 ** max(len(str(int(rows))) - 3, 0)
    return max(towards(rows / step) * step, 0)


def _subject(history: Sequence[tuple[datetime, int]], sizes: dict[int, float], now: datetime) -> str:
    if not _weeks_back(sizes, 0):
        return "batches"
    now = now.astimezone(timezone.utc)
    several_a_day = len(history) > 1.5 * len(sizes) + 1
    return _WEEKDAYS[now.weekday()] + (f" around {now:%H:%M} UTC" if several_a_day else "")
