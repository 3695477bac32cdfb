"""From what was seen to what may be promised. Each promise leaves room for the next ordinary batch."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations
from typing import Any

from python_gate.draft import Column, Table, Test
from python_gate.result import plural
from python_gate.suggest.profile import Profile, Seen
from python_gate.suggest.reading import CODES, IDS, words

_PRIVATE = {"email", "phone", "ssn", "iban", "password", "secret", "token", "passport", "dob", "birth", "birthdate"}
_CHANGES = {"updated", "modified", "loaded", "changed"}
_VOLUME_ROOM = 20
_LARGEST = 1e15  # past this a number is a hash or an id, and dbt can't parse a bound beyond 64 bits


def guess(table: Table, seen: Profile, now: dt.datetime) -> None:
    _volume(table, seen.sizes)
    columns = {column.name: _column(column, seen.rows) for column in seen.columns}
    table.columns = list(columns.values())
    _key(table, seen, columns)
    _freshness(seen, columns, now.timestamp())


def _warning(test: str, why: str, **arguments: Any) -> Test:
    return Test(test, arguments, {"severity": "warn"}, why)


def _volume(table: Table, sizes: list[int]) -> None:
    least = min(sizes)
    most = max(sizes)
    table.settings |= {
        "min_rows": (
            max(least // _VOLUME_ROOM, 1),
            f"Batches of {_span(least, most)} rows. Only a size far off is blocked.",
        ),
        "max_rows": (max(most * _VOLUME_ROOM, 10_000), ""),
        "learn_volume": (True, "After 14 days of loads, a narrower band warns."),
    }
    if least >= 8:
        why = "A quarter of the smallest batch, for the days until then."
        table.tests.append(_warning("dq.aggregate", why, expression="count(*)", min_value=least // 4))


def _span(low: float, high: float) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _column(seen: Seen, rows: int) -> Column:
    why = f"{plural(seen.values, 'value')}, {seen.distinct:,} distinct" + (f"; {seen.why}." if seen.why else ".")
    column = Column(seen.name, seen.sql != seen.name, seen.type, why, dict(seen.settings))
    if not seen.null_rate:
        column.tests.append(_warning("not_null", f"No null in {plural(rows, 'row')}."))
    elif (limit := math.ceil(100 * min(2 * seen.null_rate + 0.05, (1 + seen.null_rate) / 2)) / 100) < 1:
        column.tests.append(
            _warning("dq.null_rate", f"Up to {seen.null_rate:.1%} of a batch was null.", max_rate=limit)
        )
    if _PRIVATE & {*(seen.words if seen.low is None else seen.words[-1:])}:  # `token_count` is no secret
        column.settings["sensitive"] = True
        column.why += " Its name sounds private, so its values are never shown."
    elif seen.words[-1] not in IDS | CODES:
        column.tests += [*_value_set(seen), *_range(seen)]
    return column


def _value_set(seen: Seen) -> Iterator[Test]:
    """A value seen once or twice says that others are yet to come."""
    rarest = min(seen.counts.values(), default=0)
    if rarest >= 3 and seen.values >= 20 and all(value.isprintable() and len(value) <= 60 for value in seen.counts):
        why = f"Only {plural(seen.distinct, 'value')}, the rarest in {rarest:,} rows."
        yield _warning("accepted_values", why, values=[value.replace("'", "''") for value in seen.counts])


def _range(seen: Seen) -> Iterator[Test]:
    if seen.low is None or seen.high is None or not -_LARGEST < seen.low <= seen.high < _LARGEST:
        return
    low = Fraction(seen.low)
    high = Fraction(seen.high)
    room = max(2 * (high - low) or abs(high) or 1, abs(high) / 100, Fraction(1, 10**9))
    step = Fraction(10) ** math.floor(math.log10(room))
    least = math.floor((low - room) / step) * step
    most = math.ceil((high + room) / step) * step
    bounds = {"min_value": max(least, Fraction(0)) if low >= 0 else least, "max_value": most}
    numbers = {name: int(bound) if bound.denominator == 1 else float(bound) for name, bound in bounds.items()}
    yield _warning("dq.accepted_range", f"Seen {_span(seen.low, seen.high)}, with room.", **numbers)


def _key(table: Table, seen: Profile, columns: dict[str, Column]) -> None:
    """A key blocks only where the name agrees with the data: `id`, or `order_id` in `orders`."""
    filled = [column for column in seen.columns if not column.null_rate and (column.is_label or column.type == "date")]
    ids = [column for column in filled if column.words[-1] in IDS | CODES and not column.repeats_in_a_file]
    subject = words(table.name)[-1]
    for column in ids:
        own = "".join(column.words[:-1])
        named = own and subject in (own, f"{own}s", f"{own}es", f"{own[:-1]}ies")
        resent = column.distinct < seen.rows
        if named or (column.words in (["id"], ["uuid"]) and not resent):
            advice = "" if resent else " Add `load: merge` if later batches send a row again."
            table.settings["key"] = ([column.name], f"Unique in each batch, and never null.{advice}")
            if resent:
                table.settings["load"] = ("merge", "Some keys are in several files.")
            columns[column.name].tests = [Test("not_null", why="The key, for dbt too."), Test("unique")]
            return
    if seen.rows < 10:
        return
    why = f"Unique in {plural(seen.rows, 'row')}. If it is the key, name it in `meta.dq.key`."
    for column in [*ids, *(column for column in filled[:1] if column is seen.columns[0])]:
        if column.distinct == seen.rows:
            columns[column.name].tests.append(_warning("unique", why))
            return
    # A column that is nearly unique alone would make any pair unique by chance.
    parts = [column for column in filled if 2 * column.distinct <= seen.rows][:5]
    for pair in combinations(parts, 2):
        if pair[0].distinct * pair[1].distinct >= seen.rows and seen.unique(pair):
            table.tests.append(_warning("dq.grain", why, columns=[column.sql for column in pair]))
            return


def _freshness(seen: Profile, columns: dict[str, Column], now: float) -> None:
    """On the column that best says when a batch was made. Due dates and birthdays don't."""
    ages = {}
    for column in seen.columns:
        hours = [(now - newest) / 3600 for newest in column.newest if newest is not None]
        if len(hours) == len(seen.sizes) and min(hours) > -24 and not _PRIVATE & {*column.words}:
            ages[column.name] = max(hours)
    if ages:
        name = min(ages, key=lambda name: (not _CHANGES & {*words(name)}, ages[name]))
        age = max(ages[name], 0)
        why = f"A batch's newest value was up to {age:,.0f} hours old."
        if age > 96:
            why += " That is long: for a daily feed, set 26."
        columns[name].tests.append(_warning("dq.freshness", why, max_lag_hours=24 * math.ceil(1.1 * age / 24 + 1)))
