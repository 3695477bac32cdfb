"""Which spelling a column of text is written in. Only the text's shape counts, never whether it would fit the type."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from python_gate.inputs import spellings
from python_gate.inputs.kinds import Type
from python_gate.inputs.spellings import CLOCK_12, COMMA_MARK, DOT_MARK, NUMBERS, PLAIN, matches

STRAYS = 10  # a spelling holds "throughout" if it has over this many values for each one written another way
_TWO_READINGS = r"\D?[1-9]\d{0,2}[.,]\d{3}"


class Finding(NamedTuple):
    spelling: str = PLAIN
    shown: bool = False  # by this batch or an earlier one, so it is worth remembering
    doubt: str | None = None  # two readings fit: which setting decides
    doubtful: str = "true"  # SQL for the values of `text` that have two readings


def numbers(con: DuckDBPyConnection, texts: str, remembered: str | None, wary: bool) -> Finding:
    """`texts` has each `text`, and the number `n` of its rows. When `wary`, 1.500 may be fifteen hundred."""
    dot, comma, plain = (matches("text", NUMBERS[each]) for each in (DOT_MARK, COMMA_MARK, PLAIN))
    either = matches("text", _TWO_READINGS)
    shape = f"""case
        when {either} then if(contains(text, '.'), '1.500', '1,500')
        when {plain} then if(contains(text, '.'), '1.5', '15') || if(regexp_matches(text, '^.?\\d{{4}}'), ' long', '')
        when {dot} then if({comma}, '1 500', '1,500.5')
        when {comma} then if(contains(text, '.'), '1.500,5', '1,5') end"""
    n = Counter(dict(con.execute(f"select {shape}, sum(n) from {texts} group by 1").fetchall()))
    dots = n["1.5"] + n["1.5 long"] + n["1,500.5"]
    commas = n["1,5"] + n["1.500,5"]
    grouped = n["1,500.5"] + n["1,500"] + n["1 500"]
    ungrouped = n["1.5 long"] + n["15 long"]
    doubt = Finding(doubt='`decimal_mark: "."` or `decimal_mark: ","`', doubtful=either)
    if commas > STRAYS * dots:
        if remembered == COMMA_MARK or (commas * STRAYS >= n["1.500"] and (wary or n["1.500,5"] or not n["1.500"])):
            return Finding(COMMA_MARK, True)
        return doubt if wary or commas * STRAYS >= n["1.500"] else Finding()
    if dots:
        if n["1.500"] and (commas > dots or (remembered == COMMA_MARK and dots * STRAYS < n["1.500"])):
            return doubt
        if grouped and dots > STRAYS * commas and (grouped >= ungrouped or remembered == DOT_MARK):
            return Finding(DOT_MARK, True)
        if commas and n["1,500"] > STRAYS * dots:
            return doubt
        return Finding(PLAIN, dots > commas)
    if remembered == COMMA_MARK:
        return Finding(COMMA_MARK, True)
    if remembered in NUMBERS:
        return Finding(DOT_MARK if grouped else PLAIN, True)
    if grouped and grouped * STRAYS < ungrouped:
        return Finding()
    if n["1,500"] or (n["1.500"] and (wary or grouped)):
        return doubt
    return Finding(DOT_MARK) if grouped else Finding(PLAIN, bool(n["1.500"]))


def contradicts(con: DuckDBPyConnection, texts: str, stated: str) -> bool:
    """Whether values with the other decimal mark are more than strays, and make a misreading likely."""
    own, other = (matches("text", NUMBERS[each]) for each in (stated, DOT_MARK if stated == COMMA_MARK else COMMA_MARK))
    counted = (f"{own} and not {other}", f"{other} and not {own}", matches("text", _TWO_READINGS), "text != ''")
    query = f"select {', '.join(f'coalesce(sum(n) filter ({each}), 0)' for each in counted)} from {texts}"
    [(for_it, against_it, at_stake, filled)] = con.execute(query).fetchall()
    return bool(against_it and against_it * STRAYS >= for_it and (at_stake or against_it > max(1, filled / 2)))


def times(con: DuckDBPyConnection, texts: str, samples: list[str], target: Type, remembered: str | None) -> Finding:
    """`samples` are values that the plain spelling could not read."""
    likely = Counter(tuple(spellings.candidates(text)) for text in samples)
    shapes = [each for each, _ in likely.most_common() if each and (each == (CLOCK_12,)) == (target.kind == "time")]
    if not shapes:
        return Finding()
    # The day first and the month first, if the shape allows both.
    first = shapes[0][0]
    second = shapes[0][-1]
    a, b = (spellings.parse_time("text", spellings.formats(each)) for each in (first, second))
    iso = matches("text", spellings.clock(9) if target.kind == "time" else spellings.iso(9))
    iso += f" and try_cast(text as {'time' if target.kind == 'time' else 'timestamp'}) is not null"
    plain, read, only_a, only_b, differ = con.execute(f"""
        select {", ".join(f"coalesce(sum(n) filter ({each}), 0)" for each in _COUNTS)}
        from (select n, {iso} as iso, {a} as a, {b} as b from {texts})
    """).fetchall()[0]
    if read <= STRAYS * plain:
        return Finding(PLAIN, plain > read)
    choices = " or ".join(f'`format: "{each}"`' for each in shapes[0])
    doubt = Finding(doubt=choices + (", followed by the time's" if ":" in samples[0] and first != CLOCK_12 else ""))
    if "%y" in first:  # the century is anyone's guess
        return doubt
    if first == second:
        return Finding(first, True)
    known = {"%d": first, "%m": second}.get((remembered or "")[:2]) if "%m" in (remembered or "") else None
    for spelling, own, other in ((first, only_a, only_b), (second, only_b, only_a)):
        if own > STRAYS * other:
            # One mistyped date must not turn a whole column round.
            return doubt if known not in (None, spelling) and own * STRAYS < differ else Finding(spelling, True)
    if known or not (differ or only_a):
        return Finding(known or first, bool(known))
    return doubt if differ or only_a == only_b else Finding(first if only_a > only_b else second)


_COUNTS = (
    "iso and a is null and b is null",
    "not iso and coalesce(a, b) is not null",
    "a is not null and b is null",
    "b is not null and a is null",
    "a != b",
)
