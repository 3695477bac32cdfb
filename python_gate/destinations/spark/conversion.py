"""Spark SQL that converts a value only if nothing of it is lost. Spark's own casts round and cut.

The rule is that of `inputs/fit.py`, and tests/python/typing_cases.py holds both to it. No value makes this SQL
raise, and it doesn't depend on the session's time zone or ANSI mode.
"""

from __future__ import annotations

import re
import zoneinfo
from dataclasses import dataclass, replace
from functools import cache

from python_gate.destinations.spark.dialect import EXACT_TIMES, SPARK
from python_gate.inputs import spellings
from python_gate.inputs.fit import NULLS

_INTEGERS = ("tinyint", "smallint", "int", "bigint")
_FLOATS = ("float", "double")
_INSTANT = "timestamp"
_TIMES = ("date", "timestamp_ntz", _INSTANT)

# Any number of this many digits survives as a float, and the second count tells any two floats apart.
_SAFE_DIGITS = {"float": 6, "double": 15}
_MOST_DIGITS = {"float": 9, "double": 17}
_BIGINT_END = f"{2**63}d"
_MICROS_IN_A_MINUTE = 60_000_000
_MICROS_IN_A_DAY = 86_400_000_000

# DuckDB trims Unicode's spaces, but no tab or line break.
_SPACES = " \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_MINUS_SIGN = "\u2212"
# Finds the containers and the field names in a nested type.
_NESTING = re.compile(r"\w+<|>|[^<>,:]+:")


@dataclass(frozen=True)
class Conversion:
    """How one column is converted. Types have Spark's names."""

    source: str
    target: str
    declared: bool = True  # Without a `data_type`, 007 is a code and not a number.
    max_length: int | None = None
    timezone: str | None = None  # The zone of times that have no offset.
    grouped_digits: bool = False  # The column has `decimal_mark: "."`, so 1,500 is a number.
    null_values: tuple[str, ...] = ()

    @property
    def shifts_times(self) -> bool:
        return self.timezone is not None and self.source != _INSTANT and self.target in ("timestamp_ntz", _INSTANT)

    @property
    def changes_nothing(self) -> bool:
        return self.source == self.target and self.max_length is None and not (self.shifts_times or self.null_numbers)

    @property
    def null_numbers(self) -> list[str]:
        return spellings.plain_numbers(self.null_values) if is_number(self.source) or is_number(self.target) else []

    @property
    def type_name(self) -> str:
        return self.target if self.max_length is None else f"varchar({self.max_length})"


def is_integer(kind: str) -> bool:
    return kind in _INTEGERS


def is_number(kind: str) -> bool:
    return kind in _INTEGERS or kind in _FLOATS or kind.startswith("decimal")


def is_time(kind: str) -> bool:
    return kind in _TIMES


def without_nulls(raw: str, conversion: Conversion) -> str:
    """The raw value, or null where it stands for null. Outside text columns, text also loses its outer spaces."""
    if conversion.null_numbers:
        kept = without_nulls(
            raw, replace(conversion, null_values=tuple({*conversion.null_values} - {*conversion.null_numbers}))
        )
        number = "_dq_given" if is_number(conversion.source) else "try_cast(_dq_given as decimal(38, 18))"
        kind = conversion.source if conversion.source in _FLOATS else "decimal(38, 18)"
        markers = ", ".join(f"cast('{each}' as {kind})" for each in conversion.null_numbers)
        return _let("_dq_given", kept, f"if({number} in ({markers}), null, _dq_given)")
    if conversion.source in _FLOATS:
        return f"nanvl({raw}, cast(null as {conversion.source}))"
    if conversion.source != "string":
        return raw
    text = _null_if_among(raw, conversion.null_values)
    if conversion.target in ("string", "binary"):
        return text
    words = (*NULLS, *conversion.null_values)
    if conversion.target in _FLOATS:
        words = (*words, "nan")
    return _null_if_among(f"btrim({text}, {SPARK.literal(_SPACES)})", words)


def converted(value: str, conversion: Conversion) -> str:
    """A value from `without_nulls` in the target type, or null where it doesn't fit."""
    if replace(conversion, null_values=()).changes_nothing:
        return value
    if conversion.source == "void":
        return f"cast(null as {conversion.target})"
    value = _unless_digits_lost(value, conversion)
    if conversion.target == "string":
        return _within_length(_as_text(value, conversion.source), conversion.max_length)
    if conversion.source == "string":
        return _from_text(value, conversion)
    if is_time(conversion.source) and is_time(conversion.target):
        return _time_as_time(value, conversion)
    if is_number(conversion.source) and is_number(conversion.target):
        return _number_as_number(value, conversion.source, conversion.target)
    if conversion.source == "boolean" and conversion.target in _INTEGERS:
        return f"cast({value} as {conversion.target})"
    if _is_nested(conversion.source):
        return _nested_as_nested(value, conversion.source, conversion.target)
    return _from_text(_as_text(value, conversion.source), conversion)


def _unless_digits_lost(value: str, conversion: Conversion) -> str:
    """A large float stands for several whole numbers."""
    may_be_an_id = (conversion.source, conversion.target) == ("double", "string")
    if not (may_be_an_id or (conversion.source in _FLOATS and _is_whole(conversion.target))):
        return value
    lowest = 2**24 if conversion.source == "float" else 2**53
    highest = "1e21" if conversion.target == "string" else "double('inf')"
    return f"if(abs({value}) between {lowest} and {highest}, null, {value})"


def _is_whole(kind: str) -> bool:
    return kind in _INTEGERS or bool(re.fullmatch(r"decimal(\(\d+(, ?0)?\))?", kind))


def type_before_insert(to_table: Conversion) -> str:
    """The type that a column keeps until it is inserted, by a plain cast, in a table that has another.

    That is the declared type, unless the cast would use the session's time zone.
    """
    if _INSTANT in (to_table.source, to_table.target) and to_table.source != "string":
        return to_table.target
    return to_table.source


def fitted_to_table(value: str, to_table: Conversion) -> str:
    """A converted value as `type_before_insert`, or null where it doesn't fit the table's column too."""
    stored = to_table.target
    if type_before_insert(to_table) == stored:
        return converted(value, to_table)
    if to_table.source != "string":
        return _let("_dq_typed", value, f"if({converted('_dq_typed', to_table)} is null, null, _dq_typed)")
    if _is_nested(stored):
        return "cast(null as string)"

    # The insert's cast would refuse 4.0 as an integer, or misread a time, so such text is written out again.
    as_stored = converted(without_nulls("_dq_typed", to_table), to_table)
    rewritten = _as_text("_dq_stored", stored)
    text = f"if(try_cast(_dq_typed as {stored}) = _dq_stored, _dq_typed, {rewritten})"
    return _let("_dq_typed", value, _let("_dq_stored", as_stored, text))


def _let(name: str, value: str, body: str) -> str:
    """`body`, in which `name` is `value`. Spark would otherwise plan and compute the value at each mention."""
    return f"transform(array({value}), {name} -> {body})[0]"


def _matches(text: str, pattern: str) -> str:
    whole = rf"\A(?:{pattern})\z"
    return f"regexp_like({text}, {SPARK.literal(whole)})"


def _without(text: str, pattern: str) -> str:
    return f"regexp_replace({text}, {SPARK.literal(pattern)}, '')"


def _null_if_among(text: str, words: tuple[str, ...]) -> str:
    if not words:
        return text
    listed = ", ".join(SPARK.literal(word) for word in words)
    return f"if({text} in ({listed}), null, {text})"


def _is_nested(kind: str) -> bool:
    return "<" in kind


def _nested_as_nested(value: str, source: str, target: str) -> str:
    # Spark casts a struct by position, whatever its fields are called.
    if _NESTING.findall(source.lower()) != _NESTING.findall(target.lower()):
        return f"cast(null as {target})"
    cast = f"try_cast({value} as {target})"
    # Maps can't be compared, but their text can.
    back = f"cast(try_cast({cast} as {source}) as string)"
    return f"case when {back} = cast({value} as string) then {cast} end"


def _as_text(value: str, source: str) -> str:
    if _is_nested(source):
        return f"to_json({value}, map({EXACT_TIMES}))"
    if source in _FLOATS:
        return _float_as_text(value, source)
    if source == _INSTANT:
        # Spark would write it in the session's zone, and not say which.
        return f"(cast({_naive_in_utc(value)} as string) || '+00')"
    if source == "binary":
        return f"try_validate_utf8(cast({value} as string))"
    # Outside ANSI mode, `cast` writes a small decimal with an exponent, and `try_cast` doesn't.
    return f"try_cast({value} as string)"


def _within_length(text: str, max_length: int | None) -> str:
    if max_length is None:
        return text
    return f"case when length({text}) <= {max_length} then {text} end"


def _float_as_text(value: str, source: str) -> str:
    """As DuckDB writes it, and 7.0 as 7: ids that became floats must still match their keys. Java writes 1.0E7."""
    fixed = _without("try_cast(try_cast(_dq_shortest as decimal(38, 21)) as string)", r"\.?0*\z")
    scientific = _without("_dq_shortest", r"\.?0*(?=e)")
    text = f"""case
        when {value} = double('inf') then 'inf'
        when {value} = double('-inf') then '-inf'
        when {value} = 0 then replace(cast({value} as string), '.0', '')
        when abs(try_cast(_dq_shortest as double)) >= 1e16 then {scientific}
        when abs(try_cast(_dq_shortest as double)) < 1e-4 then {scientific}
        else {fixed} end"""
    return _let("_dq_shortest", _shortest_digits(value, source), text)


def _rounded(value: str, digits: int) -> str:
    """A float in scientific notation, with this many significant digits."""
    return f"format_string('%.{digits - 1}e', cast({value} as double))"


def _shortest_digits(value: str, source: str) -> str:
    """A float in scientific notation, with just the digits that tell it apart. Java 17 prints more for some."""
    branches = [f"when {value} is null then null"]
    for digits in range(_SAFE_DIGITS[source], _MOST_DIGITS[source]):
        text = _rounded(value, digits)
        branches.append(f"when try_cast({text} as {source}) = {value} then {text}")
    return f"case {' '.join(branches)} else {_rounded(value, _MOST_DIGITS[source])} end"


def _from_text(text: str, conversion: Conversion) -> str:
    target = conversion.target
    if is_number(target):
        return _text_as_number(text, conversion)
    if is_time(target):
        return _text_as_time(text, conversion)
    if target == "boolean":
        yes = _matches("_dq_text", r"(?i)true|t|yes|y|1(\.0+)?")
        no = _matches("_dq_text", r"(?i)false|f|no|n|0(\.0+)?")
        return _let("_dq_text", text, f"case when {yes} then true when {no} then false end")
    if target == "binary":
        return f"cast({text} as binary)"
    return f"cast(null as {target})"


def _text_as_number(text: str, conversion: Conversion) -> str:
    target = conversion.target
    pattern = spellings.NUMBERS[spellings.PLAIN]
    plain = f"replace(_dq_text, {SPARK.literal(_MINUS_SIGN)}, '-')"
    if conversion.grouped_digits:
        pattern = spellings.NUMBERS[spellings.DOT_MARK]
        plain = _without(plain, r"[^-+.eE\d]")
    if not conversion.declared:
        pattern = rf"(?![+-]?0\d){pattern}"

    number = _let("_dq_number", plain, _plain_text_as_number("_dq_number", target))
    branches = [f"when {_matches('_dq_text', pattern)} then {number}"]
    if target in _FLOATS:
        infinite = _matches("_dq_text", "[+-]?(inf|Inf|Infinity)")
        branches.append(f"when {infinite} then try_cast(_dq_text as {target})")
    return _let("_dq_text", text, f"case {' '.join(branches)} end")


def _significant_digits(number: str) -> str:
    digits = _without(f"cast({number} as string)", "[eE].*|[^0-9]")
    return f"btrim({digits}, '0')"


def _plain_text_as_number(text: str, target: str) -> str:
    """Text that is known to be a plain number, as the target, if its significant digits survive."""
    if target in _FLOATS:
        return _plain_text_as_float(text, target)
    value = f"try_cast({text} as {target})"
    if target in _INTEGERS:
        # Spark reads 4.0 and 1e3 only as decimals.
        value = f"try_cast(try_cast({text} as decimal(38, 0)) as {target})"
    printed_alike = f"cast({value} as string) = {text}"
    same_digits = f"{_significant_digits(value)} = {_significant_digits(text)}"
    size = f"abs(try_cast({text} as double))"
    written = f"length({_without(text, '[eE].*|[^0-9]')})"
    lost_digits = f"{_matches(text, '.*[eE].*')} and {size} >= greatest(1e11, pow(10, {written}))"
    if target in _INTEGERS:
        is_a_float = f"try_cast(cast({value} as double) as {target}) = {value}"
        lost_digits += f" or endswith({text}, '.0') and {size} >= {2**53} and {is_a_float}"
    return f"case when {lost_digits} then null when {printed_alike} or {same_digits} then {value} end"


def _plain_text_as_float(text: str, target: str) -> str:
    """A float may be written with more digits than it needs, as long as they are its own."""
    value = f"try_cast({text} as {target})"
    count = "length(_dq_digits)"
    as_long = f"format_string('%.' || greatest({count} - 1, 0) || 'e', cast({value} as double))"
    fits = [
        f"{_significant_digits(value)} = _dq_digits",
        f"{_significant_digits(as_long)} = _dq_digits",
    ]
    if target == "double":
        # Java pads a double with zeros where its last digits should be. A bigint has those of a whole number,
        # and a fraction is judged by how many it has.
        whole = _matches(text, r"[-+]?\d+(\.0*)?")
        as_bigint = f"try_cast({value} as bigint)"
        fits.append(f"{whole} and {value} < {_BIGINT_END} and {_significant_digits(as_bigint)} = _dq_digits")
        fits.append(f"not {whole} and {count} in (16, 17) and abs({value}) > 1e-307")
    checked = f"case when abs({value}) < double('inf') and ({' or '.join(fits)}) then {value} end"
    return _let("_dq_digits", _significant_digits(text), checked)


def _number_as_number(value: str, source: str, target: str) -> str:
    cast = f"try_cast({value} as {target})"
    if source == "double" and target.startswith("decimal"):
        return _double_as_decimal(value, target)
    if source == "float" and target.startswith("decimal"):
        return _let("_dq_number", _shortest_digits(value, source), _plain_text_as_number("_dq_number", target))
    if source.startswith("decimal") and target in _FLOATS:
        return _plain_text_as_float(_as_text(value, source), target)
    if source == "double" and target == "float":
        as_written = f"try_cast({_shortest_digits(cast, target)} as double)"
        return f"case when {cast} = {value} or {as_written} = {value} then {cast} end"

    fits = f"try_cast({cast} as {source}) = {value}"
    # Spark casts the float 2^63 to the largest bigint, which is one less, and back again.
    if source == "bigint" and target in _FLOATS:
        fits += f" and {cast} < {_BIGINT_END}"
    if source in _FLOATS and target == "bigint":
        fits += f" and {value} < {_BIGINT_END}"
    return f"case when {fits} then {cast} end"


def _double_as_decimal(value: str, target: str) -> str:
    """A double counts at 15 significant digits. From 1e13 up that would cut into the cents, so all count."""
    scale = int(target.removesuffix(")").split(",")[1])
    cast = f"try_cast({value} as {target})"
    exact = f"abs({value}) < 1e{15 - scale} and cast({cast} as double) = {value}"
    text = f"if(abs({value}) < 1e13, {_rounded(value, 15)}, {_shortest_digits(value, 'double')})"
    rounded = f"try_cast({text} as {target})"
    return f"""case
        when {value} is null then null
        when {exact} then {cast}
        when cast({rounded} as double) = try_cast({text} as double) then {rounded} end"""


def _naive_in_utc(instant: str) -> str:
    return f"timestampadd(microsecond, unix_micros({instant}), timestamp_ntz '1970-01-01 00:00:00')"


def _read_as_utc(text: str) -> str:
    """The instant at which clocks in UTC show a date, or a date and a time."""
    # Spark reads a zone only after the seconds.
    ending = f"case length({text}) when 10 then ' 00:00:00Z' when 15 then ':00Z' when 16 then ':00Z' else 'Z' end"
    return f"try_cast({text} || {ending} as timestamp)"


def _minus_micros(instant: str, micros: str) -> str:
    return f"timestamp_micros(unix_micros({instant}) - ({micros}))"


@cache
def _zone_name(given: str) -> str:
    """DuckDB takes a zone's name in any case, and Java only in its own."""
    names = {name.lower(): name for name in zoneinfo.available_timezones()}
    return names.get(given.lower(), given)


def _in_zone(clock: str, conversion: Conversion) -> str:
    """The instant at which the column's zone shows `clock`, a time from `_read_as_utc`.

    A time that the clocks skipped, or showed twice, names no one instant, and gives null.
    """
    if not conversion.shifts_times:
        return clock
    zone = SPARK.literal(_zone_name(str(conversion.timezone)))
    # Of two instants Spark takes the first. The second would have the offset that holds a day later.
    first = f"to_utc_timestamp(_dq_clock, {zone})"
    next_day = _minus_micros(first, f"-{_MICROS_IN_A_DAY}")
    later_offset = f"unix_micros(from_utc_timestamp({next_day}, {zone})) - unix_micros({next_day})"
    second = _minus_micros("_dq_clock", later_offset)
    shown = f"from_utc_timestamp({first}, {zone}) = _dq_clock"
    shown_again = f"{second} != {first} and from_utc_timestamp({second}, {zone}) = _dq_clock"
    return _let("_dq_clock", clock, f"case when {shown} and not ({shown_again}) then {first} end")


def _instant_as(instant: str, target: str) -> str:
    if target == _INSTANT:
        return instant
    if target == "timestamp_ntz":
        return _naive_in_utc(instant)
    midnight = f"unix_micros(_dq_instant) % {_MICROS_IN_A_DAY} = 0"
    return _let("_dq_instant", instant, f"case when {midnight} then cast({_naive_in_utc('_dq_instant')} as date) end")


def _time_as_time(value: str, conversion: Conversion) -> str:
    if conversion.source == _INSTANT:
        return _instant_as(value, conversion.target)
    clock = _read_as_utc(f"cast({value} as string)")
    return _instant_as(_in_zone(clock, conversion), conversion.target)


def _offset_in_micros(offset: str) -> str:
    """An offset such as -05:30, +02 or UTC. Spark's own parser stops at 18 hours."""
    digits = f"rpad({_without(offset, '[^0-9]')}, 4, '0')"
    minutes = f"try_cast(left({digits}, 2) as bigint) * 60 + try_cast(right({digits}, 2) as bigint)"
    sign = f"if(contains({offset}, '-'), -1, 1)"
    return f"{sign} * ({minutes}) * {_MICROS_IN_A_MINUTE}"


def _text_as_time(text: str, conversion: Conversion) -> str:
    # In a valid text, whatever follows the date and the time of day is the offset.
    local = f"regexp_extract(_dq_text, {SPARK.literal('^.{10}(.[0-9:.]+)?')}, 0)"
    offset = "substr(_dq_text, length(_dq_local) + 1)"
    clock = _read_as_utc("_dq_local")
    # A date is the day that was written.
    with_offset = clock if conversion.target == "date" else _minus_micros(clock, _offset_in_micros(offset))
    instant = _let("_dq_local", local, f"if(_dq_local = _dq_text, {_in_zone(clock, conversion)}, {with_offset})")
    valid = _matches("_dq_text", spellings.iso(6))
    return _instant_as(_let("_dq_text", text, f"case when {valid} then {instant} end"), conversion.target)
