import math
import random
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from python_gate.engine.learned import WINDOW, Band, Learning, learn

MONDAY = datetime(2026, 1, 5, 6, tzinfo=timezone.utc)
WEEK = [1.0, 1.05, 1.1, 1.05, 1.2, 0.45, 0.3]


def series(hours, size, noise=0.03):
    """Batches at these hours after MONDAY, with `size(clock)` rows and seeded noise."""
    rng = random.Random(1)
    clocks = [MONDAY + timedelta(hours=hour) for hour in hours]
    return [(clock, round(size(clock) * rng.lognormvariate(0, noise))) for clock in clocks]


def weekly(clock):
    return 10_000 * WEEK[clock.weekday()]


def flagged(batches, factor=1.0, last=100):
    """The share of the last batches that leave their band when scaled."""
    outside = []
    for now, rows in batches[-last:]:
        band = learn([batch for batch in batches if now - WINDOW <= batch[0] < now], now)
        outside.append(not band.low <= rows * factor <= band.high)
    return sum(outside) / len(outside)


def test_it_learns_for_fourteen_days():
    batches = series(range(0, 24 * 15, 24), weekly)
    assert learn([], MONDAY) == Learning("learning: 0 of 14 days seen")
    assert learn(batches[:5], batches[5][0]) == Learning("learning: 5 of 14 days seen")
    assert isinstance(learn(batches[:13], batches[13][0]), Learning)
    assert isinstance(learn(batches[:14], batches[14][0]), Band)


def test_many_batches_in_two_days_are_not_fourteen_days():
    assert learn(series(range(48), weekly), MONDAY + timedelta(days=2)) == Learning("learning: 2 of 14 days seen")


def test_the_words_name_the_weekday_and_for_hourly_batches_the_hour():
    now = MONDAY + timedelta(days=22)
    daily = learn(series(range(0, 24 * 22, 24), lambda _: 10_000, noise=0), now)
    assert daily.words == f"Tuesdays usually bring {daily.low:,} to {daily.high:,}"
    assert 7_500 < daily.low < 9_000 and 11_000 < daily.high < 13_500
    assert learn(series(range(24 * 22), weekly), now).words.startswith("Tuesdays around 06:00 UTC usually bring ")


def irregular(mean_hours, days):
    rng = random.Random(2)
    return sorted(rng.uniform(0, 24 * days) for _ in range(round(24 * days / mean_hours)))


SHAPES = {
    "daily": series(range(0, 24 * 130, 24), weekly),
    "growing 1% a day": series(range(0, 24 * 130, 24), lambda t: weekly(t) * 1.01 ** (t - MONDAY).days),
    "working days": series([24 * day for day in range(180) if day % 7 < 5], weekly),
    "around midnight": series(
        [24 * day - 6 + (-1) ** day / 4 for day in range(130)], lambda t: weekly(t + timedelta(hours=1))
    ),
    "hourly": series(range(24 * 30), lambda t: weekly(t) * (1.2 + math.sin(t.hour / 24 * math.tau))),
    "weekly": series(range(0, 168 * 110, 168), weekly),
    "irregular, several a day": series(irregular(5, 60), lambda _: 5_000),
    "irregular, every few days": series(irregular(72, 400), lambda _: 5_000),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_ordinary_batches_pass_and_doubled_or_short_ones_do_not(shape):
    assert flagged(SHAPES[shape]) <= 0.01
    assert flagged(SHAPES[shape], 2) == flagged(SHAPES[shape], 0.5) == 1
    assert flagged(SHAPES[shape], 0.7) >= 0.9


def test_one_bad_batch_moves_nothing():
    batches = series(range(0, 24 * 50, 24), weekly)
    batches[-10] = (batches[-10][0], 0)
    assert flagged(batches, last=9) == 0


def test_a_lasting_step_is_normal_within_a_week():
    batches = series(range(0, 24 * 120, 24), lambda t: weekly(t) * (2 if (t - MONDAY).days >= 60 else 1))
    assert flagged(batches[:61], last=1) == 1
    assert flagged(batches, last=54) == 0


def test_small_counts_get_room_for_chance():
    band = learn(series(range(0, 24 * 30, 24), lambda _: 4, noise=0), MONDAY + timedelta(days=30))
    assert band.low <= 1 and 8 <= band.high < 40


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, WINDOW.days * 24), st.integers(0, 10**12)), min_size=10, max_size=80))
def test_any_history_gives_an_ordered_band_or_learning(batches):
    answer = learn(sorted((MONDAY - timedelta(hours=hours), rows) for hours, rows in batches), MONDAY)
    assert isinstance(answer, Learning) or 0 <= answer.low <= answer.high
