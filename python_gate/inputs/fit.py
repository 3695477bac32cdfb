"""The one rule for all sources, as SQL: a value becomes its column's type unchanged, or not at all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from python_gate.inputs import nested, spellings
from python_gate.inputs.kinds import DOUBLE, TEXT, TIMESTAMP, Type
from python_gate.inputs.spellings import PLAIN, has_own_digits, matches, significant_digits
from python_gate.sql import literal

NULLS = ("", "NA", "N/A", "NULL", "NaN", "\\N")
_SECOND_DIGITS = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3}
# What was seen in a row, as bits.
MISFIT = 1
FILLED = 2
DOT = 4
THREE_DECIMALS = 8


class Reading(NamedTuple):
    """How one column is read."""

    source: Type
    target: Type
    cells: bool = False  # the raw values are JSON of any type
    stored: Type | None = None  # the table's column, if it differs from `target`
    spelling: str = PLAIN
    formats: tuple[str, ...] = ()  # declared, and so taken to the letter
    zone: str | None = None
    nulls: tuple[str, ...] = ()
    declared: bool = True  # if not, 007 is a code and no number
    shape: str | None = None  # a pattern that text must match as well, where the type was only guessed
    typed_cells: bool = False  # a date among the values was written as ISO text, whatever `format` says
    cuts: bool = False  # digits of a second that are finer than the target are dropped
    unit: str | None = None
    negative: str = "minus"

    @property
    def textual(self) -> bool:
        return self.cells or self.source.kind == "text"

    @property
    def idle(self) -> bool:
        """Whether the values are right as they are."""
        shifts = self.zone and self.source.kind == "timestamp" and not self.source.aware
        has_nulls = (self.nulls and self.textual) or self.null_numbers
        return self.source == self.target and not (self.cells or self.stored or shifts or has_nulls)

    @property
    def null_numbers(self) -> list[str]:
        """The texts for null that are numbers, if the column has numbers: -999 is null as -999.0 too."""
        return spellings.plain_numbers(self.nulls) if self.source.number or self.target.number else []

    def bare(self, text: str) -> str:
        """SQL for a number's text without its unit, and with any minus in front."""
        return spellings.bare_number(text, self.unit, self.negative) if self.target.number else text


class Fit:
    """One column's conversion in named steps. Each may use those before it, so that nothing is computed twice.

    With `usual_only` it knows just the commonest spellings, and is far quicker to plan. Its misfits need a full fit.
    """

    def __init__(self, raw: str, reading: Reading, usual_only: bool = False) -> None:
        self._usual_only = usual_only
        self.partial = False
        self.raw = raw
        self.steps: list[tuple[str, str]] = []
        self.odd = raw  # the raw text where printing the value doesn't give it back
        self.value, filled = self._with_null_numbers(raw, reading)
        if reading.stored:
            again = Reading(reading.target, reading.stored, declared=False)
            narrow, _ = self._convert(self.value, again)
            # The engine inserts with a plain cast, which must give just what the rule gives.
            same = f"try_cast({self.value} as {reading.stored.sql}) = {narrow}"
            if (reading.target.kind, reading.stored.kind) == ("float", "text"):
                same = f"{narrow} is not null"  # a declared float keeps its point
            self.value = self._let(f"case when {same} then {self.value} end")
            self.odd = raw
        seen = [f"case when not ({filled}) then 0 when {self.value} is null then {MISFIT + FILLED} else {FILLED} end"]
        if reading.textual and reading.target.number:
            text = f"cast({raw} as varchar)"
            written = f"contains({text}, '.')" + (f" and starts_with({text}, '\"')" if reading.cells else "")
            dots = f"case when {text} like '%.___%' then {DOT + THREE_DECIMALS} else {DOT} end"
            seen.append(f"case when {written} then {dots} else 0 end")
        self.seen = f"cast({' + '.join(seen)} as utinyint)"

    def _let(self, expression: str) -> str:
        self.steps.append((f"{self.raw}_{len(self.steps)}", expression))
        return self.steps[-1][0]

    def _with_null_numbers(self, raw: str, reading: Reading) -> tuple[str, str]:
        if not reading.null_numbers:
            return self._convert(raw, reading)
        if reading.source.number:
            return self._convert(self._let(_unless_among(raw, reading.null_numbers)), reading)
        value, filled = self._convert(raw, reading)
        self.odd = raw
        kept = self._let(_unless_among(value, reading.null_numbers))
        return kept, f"({filled}) and ({value} is null or {kept} is not null)"

    def _convert(self, raw: str, reading: Reading) -> tuple[str, str]:
        """The typed value, and whether there was a value at all."""
        source = reading.source
        target = reading.target
        if source.kind == "null":
            return self._let(f"cast(null as {target.sql})"), "false"
        if reading.cells or (source.kind == "json" and target.kind not in ("json", "text")):
            return self._from_cell(raw, reading)
        if source.kind == "text":
            return self._from_text(raw, reading)
        if direct := self._from_typed(raw, reading):
            return self._let(direct), f"{raw} is not null"
        text = f"try(decode({raw}))" if source.kind == "blob" else f"cast({raw} as varchar)"
        text = f"cast(to_json({raw}) as varchar)" if source.kind == "nested" else text
        if source.kind == "float" and (target.kind == "text" or target.temporal):
            text = _without_point(text)
        if source == DOUBLE and target.kind == "text":  # a long id that pandas has rounded
            text = f"case when not abs({raw}) between {whole_below(source)} and 1e21 then {text} end"
        formats = reading.formats if source.number else ()  # 20260213, or seconds since 1970
        odd = self.odd
        as_text = Reading(TEXT, target, formats=formats, zone=reading.zone, cuts=reading.cuts)
        value, _ = self._from_text(self._let(text), as_text)
        self.odd = odd
        return value, f"{raw} is not null"

    def _from_typed(self, raw: str, reading: Reading) -> str | None:
        """Short cuts for common pairs of types. The others go by way of their text."""
        source = reading.source
        target = reading.target
        cast = f"try_cast({raw} as {target.sql})"
        if target.kind == "json":
            return f"to_json({raw})"
        if source.kind in ("date", "timestamp") and target.kind in ("date", "timestamp") and not target.nanos:
            if source.nanos or reading.cuts:
                return None
            naive = f"try(make_timestamp(epoch_us({raw})))" if source.aware else f"try_cast({raw} as timestamp)"
            return self._moment(self._let(naive), "0" if source.aware else None, reading)
        if (source == target and not reading.zone) or (source.kind, target.kind) == ("boolean", "integer"):
            return cast
        if source.kind == "float" and target.kind in ("integer", "decimal") and not target.scale:
            return f"case when {raw} = trunc({raw}) and abs({raw}) < {whole_below(source)} then {cast} end"
        if source.sql == "DOUBLE" and target.kind == "decimal":
            return self._float_as_decimal(raw, target)
        return self._between_numbers(raw, source, target)

    def _between_numbers(self, raw: str, source: Type, target: Type) -> str | None:
        cast = f"try_cast({raw} as {target.sql})"
        if source.sql == "FLOAT" and target == DOUBLE:
            return cast
        if source.kind == "integer" and target.kind in ("integer", "decimal"):
            return cast
        if source.number and target.kind == "integer":
            return f"case when {raw} = trunc({raw}) then {cast} end"
        if source.kind == target.kind == "decimal":
            return (
                cast
                if target.scale >= source.scale
                else f"case when {raw} = trunc({raw}, {target.scale}) then {cast} end"
            )
        if target == DOUBLE and source.kind == "decimal" and source.precision <= 15:
            return cast
        if target.kind == "float" and source.kind == "integer":
            return f"case when try_cast({cast} as {source.sql}) = {raw} then {cast} end"
        if target.sql == "FLOAT" and source == DOUBLE:
            return f"case when {cast} = {raw} or cast(cast({cast} as varchar) as double) = {raw} then {cast} end"
        return None

    def _float_as_decimal(self, raw: str, target: Type) -> str:
        near = self._let(f"try_cast({raw} as {target.sql})")
        exact = f"abs({raw}) < 1e{15 - target.scale} and cast({near} as double) = {raw}"
        if self._usual_only:
            self.partial = True
            return f"case when {exact} then {near} end"
        # Past 1e13, 15 digits would cut into the cents and then the units, which the float still holds.
        text = f"case when abs({raw}) < 1e13 then printf('%.15g', {raw}) else cast({raw} as varchar) end"
        digits = self._let(f"case when not ({exact}) then {text} end")
        value = self._let(f"try_cast({digits} as {target.sql})")
        same = f"cast(cast({value} as varchar) as double) = cast({digits} as double)"
        return f"case when {digits} is null then {near} when {same} then {value} end"

    def _from_cell(self, raw: str, reading: Reading) -> tuple[str, str]:
        target = reading.target
        json = f"cast({raw} as varchar)"
        string = f"starts_with({json}, '\"')"
        other = _without_point(json) if target.kind == "text" else json
        text = self._let(f"case when {string} then {raw} ->> '$' else nullif({other}, 'null') end")
        if target.kind == "json":
            value, filled = self._from_text(text, reading._replace(source=TEXT, cells=False))
            return self._let(f"case when {string} then {value} else {raw} end"), filled
        odd = self.odd
        value, filled = self._from_text(text, reading, string)
        self.odd = odd
        if target.kind == "decimal" and target.scale and not self.partial:  # a number that is a float in all but name
            keeps_digits = f"{significant_digits(text)} = {significant_digits(f'try_cast({text} as double)')}"
            as_float = f"not {string} and {value} is null and {keeps_digits}"
            number = self._let(f"case when {as_float} then try_cast({text} as double) end")
            value = self._let(f"coalesce({value}, {self._float_as_decimal(number, target)})")
        return value, filled

    def _from_text(self, raw: str, reading: Reading, string: str = "true") -> tuple[str, str]:
        target = reading.target
        text = self._let(f"case when not {among(raw, reading.nulls)} then {raw} end") if reading.nulls else raw
        as_json = target.kind == "json" and reading.typed_cells and reading.spelling == PLAIN
        if target.kind in ("text", "blob", "enum") or as_json:
            value = f"try_cast({text} as {target.sql})"
            if as_json:
                document = f"regexp_matches({text}, '^\\s*[\\[{{]') and json_valid({text})"
                value = f"case when {document} then {value} else to_json({text}) end"
            elif target.kind == "blob":
                value = f"coalesce({value}, encode({text}))"
            elif target.length is not None:
                value = f"case when length({text}) <= {target.length} then {text} end"
            return self._let(value), f"{text} is not null"
        as_written = text
        if reading.bare(text) != text:
            text = self._let(reading.bare(text))
        if reading.cuts and target.kind in ("timestamp", "time"):
            text = self._let(spellings.cut(text, _SECOND_DIGITS.get(target.sql, 9 if target.nanos else 6)))
        quick, echoes = self._quick(text, reading)
        if echoes and text == as_written:
            self.odd = f"case when {quick} is null or not ({echoes}) then {raw} end"
        if quick and self._usual_only:
            self.partial = True
            return quick, f"{text} is not null"
        rest = self._let(f"case when {quick} is null then {text} end") if quick else text
        nulls = (*NULLS, *reading.nulls, *(["nan"] if target.kind == "float" else []))
        trimmed = self._let(f"trim({rest})")
        bare = self._let(f"case when {trimmed} is not null and not {among(trimmed, nulls)} then {trimmed} end")
        shaped = matches(bare, reading.shape) if reading.shape else f"{bare} is not null"
        value = self._let(f"case when {shaped} then {self._parse(bare, reading, string)} end")
        if not quick:
            return value, f"{bare} is not null"
        return self._let(f"coalesce({quick}, {value})"), f"{quick} is not null or {bare} is not null"

    def _quick(self, text: str, reading: Reading) -> tuple[str | None, str | None]:
        """The value of the most usual texts, at the least cost, and when such a value prints as its text."""
        target = reading.target
        cast = f"try_cast({text} as {target.sql})"
        if reading.spelling != PLAIN or reading.formats:
            return None, None
        if target.kind in ("integer", "boolean", "date"):
            value = self._let(cast)
            iso = f" and strlen({text}) = 10" if target.kind == "date" else ""
            return self._let(f"case when cast({value} as varchar) = {text}{iso} then {value} end"), "true"
        if target.kind == "decimal":
            fraction = rf"(\.\d{{1,{target.scale}}})?" if target.scale else ""
            short = matches(text, r"-?(0|[1-9]\d*)" + fraction)
            value = self._let(f"case when {short} then {cast} end")
            return value, f"cast({value} as varchar) = {text}"
        if target == DOUBLE:
            short = matches(text, r"-?(0|[1-9]\d*)(\.\d+)?")
            return self._let(f"case when strlen({text}) <= 15 and {short} then {cast} end"), None
        if target.kind == "timestamp" and not reading.zone and not target.nanos:
            usual = matches(text, r"\d{4}-\d\d-\d\d[T ]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?(Z|\+00(:00)?)?")
            moment = self._let(f"case when {usual} then try_cast({text} as timestamp) end")
            is_printed = f"strlen({text}) = 19 and contains({text}, ' ') and {text} >= '0001'"  # the year 0 is 1 BC
            echoes = is_printed if target == TIMESTAMP else None
            return moment if echoes else self._let(self._moment(moment, None, reading)), echoes
        return None, None

    def _parse(self, text: str, reading: Reading, string: str) -> str:
        target = reading.target
        cast = f"try_cast({text} as {target.sql})"
        if target.number:
            return self._number(text, reading, string)
        if target.temporal:
            return self._time(text, reading)
        if target.kind == "boolean":
            yes = matches(text, r"(?i)true|t|yes|y|1(\.0+)?")
            no = matches(text, r"(?i)false|f|no|n|0(\.0+)?")
            return f"case when {yes} then true when {no} then false end"
        if target.kind == "nested":
            return nested.parsed(text, target, self._let)
        if target.kind == "uuid":
            return (
                f"case when {matches(text, '(?i)[{]?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}[}]?')} then {cast} end"
            )
        if target.kind == "json":
            return cast
        finer = matches(text, r".*\.\d{6}0*[1-9].*")
        return f"case when not {finer} then {cast} end"

    def _number(self, text: str, reading: Reading, string: str) -> str:
        target = reading.target
        plain = spellings.plain_number(text, PLAIN)
        if reading.spelling != PLAIN:
            plain = f"case when {string} then {spellings.plain_number(text, reading.spelling)} else {plain} end"
        if not reading.declared:
            plain = f"case when not regexp_matches({text}, '^[+-]?0\\d') then {plain} end"
        number = self._let(plain)
        value = self._let(f"try_cast({number} as {target.sql})")
        same = f"{significant_digits(value)} = {significant_digits(number)}"
        if target.kind == "float":
            endless = f"when {matches(text, '[+-]?(inf|Inf|Infinity)')} then try_cast({text} as {target.sql})"
            fits = f"when {same} then {value} when {has_own_digits(number, value)} then {value}"
            return f"case {endless} when not isfinite({value}) then null {fits} end"
        short = matches(number, rf"[+-]?\d*(\.\d{{0,{target.scale}}}0*)?")
        size = f"cast(cast({value} as varchar) as double) = try_cast({number} as double)"
        fits = f"when {short} then {value} when {same} and {size} then {value}"
        return f"case when {_lost_digits(number, value, target)} then null {fits} end"

    def _time(self, text: str, reading: Reading) -> str:
        if not reading.formats and reading.spelling == PLAIN:
            return self._iso(text, reading)
        if not reading.formats:
            value = self._written(text, spellings.formats(reading.spelling), reading)
        else:
            readings = [self._let(self._in_format(text, each, reading)) for each in reading.formats]
            first = self._let(f"coalesce({', '.join(readings)})")
            # A value that two formats read differently fits neither.
            value = f"case {' '.join(f'when {each} != {first} then null' for each in readings)} else {first} end"
        return f"coalesce({value}, {self._iso(text, reading)})" if reading.typed_cells else value

    def _in_format(self, text: str, format_: str, reading: Reading) -> str:
        if format_ == spellings.ISO:
            return self._iso(text, reading)
        if format_ in spellings.SINCE_1970:
            moment = self._let(spellings.since_1970(text, format_, reading.cuts))
            return self._moment(moment, "0", reading)
        if "%Z" in format_:  # DuckDB would take BST for Bangladesh's
            text = self._let(f"case when regexp_matches({text}, {literal(spellings.CLEAR_ZONE)}) then {text} end")
        if reading.target.kind == "date" and format_.endswith("%z"):
            text = self._let(f"regexp_replace({text}, {literal(spellings.OFFSET + '$')}, '')")
            format_ = format_.removesuffix("%z").rstrip()
        return self._written(text, [format_], reading)

    def _written(self, text: str, formats: Sequence[str], reading: Reading) -> str:
        parsed = self._let(spellings.parse_time(text, formats))
        if reading.target.kind == "time":
            dateless = f"cast({parsed} as date) = date '1900-01-01'"
            return f"case when {dateless} then cast(cast({parsed} as time) as {reading.target.sql}) end"
        return self._moment(parsed, "0" if "%z" in formats[0].lower() else None, reading)

    def _iso(self, text: str, reading: Reading) -> str:
        target = reading.target
        digits = 9 if target.nanos else 6
        if target.kind == "time":
            return f"case when {matches(text, spellings.clock(digits))} then try_cast({text} as {target.sql}) end"
        valid = self._let(f"case when {matches(text, spellings.iso(digits))} then {text} end")
        offset = self._let(f"ltrim(substr({valid}, 12), '0123456789:. ')")
        local = f"rtrim(left({valid}, strlen({valid}) - strlen({offset})))"
        minutes = (
            f"cast(substr({offset}, 2, 2) as int) * 60 + if(strlen({offset}) > 3, cast(right({offset}, 2) as int), 0)"
        )
        ahead = self._let(
            f"case when {offset} = '' then null when {offset} >= 'A' then 0 "
            f"else ({minutes}) * if(starts_with({offset}, '-'), -1, 1) end"
        )
        moment = self._moment(self._let(f"try_cast({local} as timestamp)"), ahead, reading)
        if not target.nanos:
            return moment
        beyond = f"cast(rpad(regexp_extract({valid}, '\\.\\d{{6}}(\\d*)', 1), 3, '0') as int)"
        return f"try(cast(make_timestamp_ns(epoch_ns({moment}) + {beyond}) as {target.sql}))"

    def _moment(self, local: str, ahead: str | None, reading: Reading) -> str:
        """A wall-clock timestamp as the target. `ahead` is its offset in minutes, and null where it has none."""
        target = reading.target
        utc = local
        if reading.zone and target.kind == "timestamp" and ahead != "0":
            zone = literal(reading.zone)
            instant = self._let(f"timezone({zone}, {local})")
            # A time that the clocks skipped, or showed twice, names no one instant.
            # Of two instants DuckDB gives the later, so the earlier is as far back as the clocks lately went.
            went_back = self._let(f"try(timezone({zone}, {instant} - interval 24 hours) + interval 24 hours - {local})")
            is_first = f"timezone({zone}, {instant} - {went_back}) != {local}"
            once = f"timezone({zone}, {instant}) = {local} and if({went_back} > interval 0 hours, {is_first}, true)"
            utc = f"case when {once} then make_timestamp(epoch_us({instant})) end"
        if ahead not in (None, "0") and target.kind != "date":  # a date is the day that was written
            utc = f"case when {ahead} is null then {utc} else {local} - to_minutes({ahead}) end"
        utc = utc if utc == local else self._let(utc)
        if target.aware and not target.nanos:
            return f"make_timestamptz(epoch_us({utc}))"
        cast = f"try_cast({utc} as {'timestamp_ns' if target.nanos else target.sql})"
        return utc if target == TIMESTAMP else f"case when cast({cast} as timestamp) = {utc} then {cast} end"


def layered(relation: str, fits: Sequence[Fit]) -> str:
    """The relation with every step of every fit as one more column."""
    for depth in range(max((len(fit.steps) for fit in fits), default=0)):
        steps = (fit.steps[depth] for fit in fits if depth < len(fit.steps))
        relation = f"(select *, {', '.join(f'{expression} as {name}' for name, expression in steps)} from {relation})"
    return relation


def among(value: str, values: Sequence[object]) -> str:
    """Not `in`, nor `list_contains`: DuckDB plans those as a join, which loses the order of the rows."""
    return f"(case {' '.join(f'when {value} = {literal(each)} then true' for each in values)} else false end)"


def _unless_among(value: str, numbers: Sequence[str]) -> str:
    return f"case {' '.join(f'when {value} = {number} then null' for number in numbers)} else {value} end"


def whole_below(source: Type) -> int:
    """From here up, a float stands for several whole numbers."""
    return 2**24 if source.sql == "FLOAT" else 2**53


def _lost_digits(number: str, value: str, target: Type) -> str:
    """Holds if a long whole number has been through a spreadsheet, as 5.01235E+12, or through a float."""
    size = f"abs(cast({value} as double))"
    written = f"length(regexp_replace({number}, '[eE].*|\\D', '', 'g'))"
    is_shortened = f"regexp_matches({number}, '[eE]') and {size} >= greatest(1e11, pow(10, {written}))"
    is_a_float = f"try_cast(cast({value} as double) as {target.sql}) = {value}"
    was_a_float = f"ends_with({number}, '.0') and {size} >= {2**53} and {is_a_float}"
    return f"({is_shortened})" if target.scale else f"(({is_shortened}) or ({was_a_float}))"


def _without_point(number: str) -> str:
    """7.0 as 7: one gap makes floats of a pandas column of ids, and as text they must still match their keys."""
    return f"regexp_replace({number}, '\\.0$', '')"
