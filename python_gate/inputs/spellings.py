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

ISO = "iso"
SINCE_1970 = {"unix_seconds": 6, "unix_milliseconds": 3}  # with the digits from each down to a microsecond
CLEAR_ZONE = r"(^|[^A-Za-z/])(UTC|GMT)($|[^A-Za-z+-])|[A-Z][a-z]+/[A-Z]"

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


def significant_digits(number: str) -> str:
    return f"trim(regexp_replace(cast({number} as varchar), '[eE].*|\\D', '', 'g'), '0')"


def has_own_digits(number: str, float_: str) -> str:
    """A float may be written with more digits than it needs, as long as they are its own."""
    written = significant_digits(number)
    longer = f"printf('%.' || least(greatest(length({written}) - 1, 0), 99) || 'e', {float_})"
    return f"{significant_digits(longer)} = {written}"


def plain_numbers(texts: Sequence[str]) -> list[str]:
    return [text for text in texts if re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d{1,18})?", text, re.ASCII)]


def bare_number(text: str, unit: str | None, negative: str) -> str:
    """SQL for the text without its unit, and with its minus in front."""
    gap = "[ \u00a0\u202f]*"
    steps = []
    if unit:
        symbol = re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", unit)
        steps.append((f"^([-+\u2212(]?){gap}{symbol}{gap}(.*\\d.*)$|^(.*\\d.*?){gap}{symbol}([-)]?)$", r"\1\2\3\4"))
    if negative == "parentheses":
        steps.append((rf"^\({gap}([\d.,].*?){gap}\)$", r"-\1"))
    if negative == "trailing":
        steps.append((f"^([\\d.,].*?){gap}[-\u2212]$", r"-\1"))
    bare = f"trim({text})" if steps else text
    for pattern, replacement in steps:
        bare = f"regexp_replace({bare}, {literal(pattern)}, {literal(replacement)})"
    return bare


def cut(text: str, digits: int) -> str:
    """SQL for a time's text with at most so many digits of a second."""
    kept = rf"\.\d{{{digits}}})\d+" if digits else r")\.\d+"
    return f"regexp_replace({text}, {literal(f'(:[0-9][0-9]{kept}')}, '\\1')"


def since_1970(text: str, format_: str, cuts: bool) -> str:
    """SQL for a timestamp. Today's milliseconds have too many digits to pass for seconds."""
    digits = SINCE_1970[format_]
    fraction = r"\d+" if cuts else rf"\d{{1,{digits}}}0*"
    is_number = matches(text, rf"-?\d{{1,{17 - digits}}}(\.{fraction})?")
    micros = f"try_cast(trunc(try_cast({text} as decimal(30, 12)) * {10**digits}) as bigint)"
    return f"case when {is_number} then try(make_timestamp({micros})) end"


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
