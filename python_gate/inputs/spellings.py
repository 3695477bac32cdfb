"""The ways in which numbers and times are written as text.

A spelling is a short string that the history keeps for ever: PLAIN, DOT_MARK or COMMA_MARK, CLOCK_12, JSON_TEXT, or the
strptime format of a date, which any time of day may follow.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from python_gate.sql import literal

PLAIN = "plain"
DOT_MARK = "1,234.5"
COMMA_MARK = "1.234,5"
CLOCK_12 = "%I:%M %p"
JSON_TEXT = "json text"
UNPROVEN = "?"  # before a spelling that served one batch, but must not decide for the next

_SPACES = " \u00a0\u202f'\u2019"
_SIGN = "[+\u2212-]?"
_LAKHS = r"[1-9]\d?(,\d\d)+,\d{3}"
_POWER = r"([eE][+-]?\d+)?"
NUMBERS = {
    PLAIN: rf"{_SIGN}(\d+\.?\d*|\.\d+){_POWER}",
    DOT_MARK: rf"{_SIGN}((\d+|[1-9]\d{{0,2}}([,{_SPACES}]\d{{3}})+|{_LAKHS})(\.\d*)?|\.\d+){_POWER}",
    COMMA_MARK: rf"{_SIGN}(\d+|[1-9]\d{{0,2}}([.{_SPACES}]\d{{3}})+)(,\d+)?{_POWER}",
}
OFFSET = r" ?([Zz]|UTC|GMT|[+-]([01]\d|2[0-3])(:?[0-5]\d)?)"
TIME_OF_DAY = r"\d\d?:\d\d(:\d\d(\.\d{1,6})?)?( ?[AaPp][Mm])?"
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f %p")
_DATES = {  # S is the separator, and Y the year's format
    r"\d{4}(?P<S>[-/.])\d\d?(?P=S)\d\d?": ["%YS%mS%d"],
    r"\d\d?(?P<S>[-/.]|\. )\d\d?(?P=S)(?P<Y>\d{4}|\d\d)": ["%dS%mS%Y", "%mS%dS%Y"],
    r"\d\d?(?P<S>[-/ ]?)[A-Za-z]{3,9}(?P=S)(?P<Y>\d{4}|\d\d)": ["%dS%bS%Y"],
    r"[A-Za-z]{3,9} \d\d?(?P<S>,? )\d{4}": ["%b %dS%Y"],
    r"(19|20)\d{6}(?P<S>)": ["%Y%m%d"],
}


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def clock(digits: int) -> str:
    return rf"([01]?\d|2[0-3]):\d\d(:\d\d(\.\d{{1,{digits}}}0*)?)?"


def iso(digits: int) -> str:
    return rf"\d{{4}}-\d\d-\d\d([T ]{clock(digits)}({OFFSET})?)?"


def plain_number(text: str, spelling: str) -> str:
    """SQL for the number in the plain spelling; null if it isn't written in this one."""
    plain = f"replace({text}, '\u2212', '-')"
    if spelling != PLAIN:
        groups = literal(("," if spelling == DOT_MARK else ".") + _SPACES)
        plain = f"translate(translate({text}, {groups}, ''), ',\u2212', '.-')"
    return f"case when {matches(text, NUMBERS[spelling])} then {plain} end"


def candidates(text: str) -> list[str]:
    """The spellings of a date or time that this text may have."""
    if re.fullmatch(TIME_OF_DAY, text):
        return [CLOCK_12]
    for pattern, shapes in _DATES.items():
        if found := re.fullmatch(f"{pattern}((,? |T){TIME_OF_DAY})?", text, re.ASCII):
            year = "%y" if len(found.groupdict().get("Y", "")) == 2 else "%Y"
            return [shape.replace("S", found["S"]).replace("%Y", year) for shape in shapes]
    return []


def formats(spelling: str) -> list[str]:
    if spelling == CLOCK_12:
        return list(_CLOCKS)
    dates = dict.fromkeys([spelling, spelling.replace("%b", "%B")])
    times = ["", *(f"{gap}{each}" for gap in (" ", ", ") for each in _CLOCKS), "T%H:%M:%S"]
    return [date + time for time in times for date in dates]


def parse_time(text: str, written: Sequence[str]) -> str:
    """SQL for the timestamp of a text in one of these formats."""
    parsed = f"try(make_timestamp(epoch_us(try_strptime({text}, [{', '.join(map(literal, written))}]))))"
    # strptime reads `epoch` in any format, and 24 as the year 24.
    digits = r"\d{4}" if "%Y" in written[0] else r"\d"
    return f"case when regexp_matches({text}, '{digits}') then {parsed} end"
