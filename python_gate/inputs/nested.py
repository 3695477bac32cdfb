"""JSON text as a list, a struct or a map. What a cast drops or rounds is missing when its result is written back."""

from __future__ import annotations

from collections.abc import Callable

from python_gate.inputs import raw_values
from python_gate.inputs.kinds import Type
from python_gate.inputs.spellings import has_own_digits, significant_digits
from python_gate.sql import literal

_NUMBER = r"-?[0-9][0-9.eE+-]*"
_FRACTION = r"-?[0-9]+[.eE][0-9.eE+-]+"
_TOKEN = rf'{raw_values.STRING}|{_NUMBER}|[^"0-9-]+|.'
_MAY_LOSE_DIGITS = "[0-9.]{16}|[0-9][eE]"  # as a double, which is how DuckDB reads and compares JSON's numbers


def parsed(text: str, target: Type, let: Callable[[str], str]) -> str:
    """SQL for the value, which is null unless it has all that the text has. `let` names an expression."""
    source = text
    if "DECIMAL" in target.sql and "JSON" not in target.sql:  # from a string, a decimal gets every digit
        source = raw_values.outside_strings(text, _FRACTION, '"', '"')
    value = let(f"try_cast(try_cast({source} as json) as {target.sql})")
    back = let(f"cast(to_json({value}) as varchar)")
    given_trimmed = _without_zeros(text)
    back_trimmed = _without_zeros(back)
    has_long_number = f"regexp_matches({given_trimmed} || {back_trimmed}, '{_MAY_LOSE_DIGITS}')"
    is_whole = f"""case
        when replace({text}, ' ', '') = {back} then true
        when {has_long_number} then try(json_contains({_exact(back)}, {_exact(text, "DOUBLE" in target.sql)}))
        else try(json_contains({back_trimmed}, {given_trimmed}))
    end"""
    return f"case when {is_whole} then {value} end"


def _without_zeros(json: str) -> str:
    """With 4.00 written as 4, and 4.50 as 4.5."""
    return rf"regexp_replace({json}, '(\d)(?:\.0+|(\.\d*[1-9])0+)(\s*[,\]}}])', '\1\2\3', 'g')"


def _exact(json: str, has_floats: bool = False) -> str:
    """With a string in place of each number, which is the same just where the numbers are equal."""
    double = "(try_cast(token as double) + 0)"  # -0.0 + 0 is 0.0
    digits = significant_digits("token")
    if has_floats:
        is_float = f"contains(token, '.') and {has_own_digits('token', double)}"
        digits = f"case when {is_float} then {significant_digits(double)} else {digits} end"
    number = f"""concat('"number ', {digits}, ' ', {double}, '"')"""
    each = f"case when regexp_full_match(token, '{_NUMBER}') then {number} else token end"
    return f"array_to_string(list_transform(regexp_extract_all({json}, {literal(_TOKEN)}), lambda token: {each}), '')"
