"""A source becomes a `Batch`: each column is read the likeliest way, and again if its values say otherwise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from python_gate import sql
from python_gate.batch import ROW, Batch, Fault, Field
from python_gate.contract import Column, Contract
from python_gate.inputs import advice, inference, kinds, layout, matching, presence, spellings, survey
from python_gate.inputs.fit import DOT, FILLED, MISFIT, THREE_DECIMALS, Reading
from python_gate.inputs.kinds import JSON, TEXT, Type
from python_gate.inputs.source import FILE, Source, fold, place, slot
from python_gate.inputs.spellings import COMMA_MARK, DOT_MARK, JSON_TEXT, NUMBERS, PLAIN, UNPROVEN, matches
from python_gate.sql import Relation

_SAMPLE = 200
_TOP = 2_000  # rows of a large batch that are looked at first


@dataclass
class _Column:
    match: matching.Match
    settings: Column
    reading: Reading
    remembered: str | None
    guessed: bool  # nothing says its type, so a value that doesn't fit means that the guess was wrong
    fixed: bool  # its spelling is not in question
    finding: survey.Finding | None = None
    samples: list[str] = field(default_factory=list)
    tried: set[Type] = field(default_factory=set)

    @property
    def index(self) -> int:
        return self.match.index


class Typer:
    def __init__(self, source: Source, contract: Contract, con: DuckDBPyConnection, replay: bool) -> None:
        """The source's columns have the contract's names already: see `matching.prepared`."""
        self.source = source
        self.contract = contract
        self.con = con
        self.replay = replay
        self.rows = layout.Layout(con, source)
        self.whole = self.rows  # the rows that a survey counts, if `rows` are only the first of them

    def batch(self, stored: Mapping[str, str], remembered: Mapping[str, str]) -> Batch:
        found, faults = matching.match(self.source, self.contract, stored, self.con)
        known = {
            fold(name): spelling.removeprefix(UNPROVEN)
            for name, spelling in remembered.items()
            if self.replay or not spelling.startswith(UNPROVEN)
        }
        columns = [self._column(match, known.get(fold(match.name))) for match in found]
        self._sample([column for column in columns if column.guessed], anywhere=False)
        self._look_ahead([column for column in columns if not column.guessed and not column.fixed])
        self.rows.convert({column.index: column.reading for column in columns})
        where = place(self.source, self.rows.counts)
        unseen = [c for c in columns if c.guessed and not inference.has_values(c.samples, c.reading.nulls)]
        again = sum(self.rows.counts) > _SAMPLE and self._sample(unseen, anywhere=True)
        while again or self._revise(columns):
            self.rows.convert({column.index: column.reading for column in columns})
            again = False
        columns = [column for column in columns if not column.match.arrived.unnamed or self._filled(column)]
        faults += [self._doubt(column, where) for column in columns if column.finding and column.finding.doubt]
        faults += [fault for column in columns if (fault := self._contradiction(column))]
        extra = [column.match.name for column in columns if column.match.extra]
        if len(extra) < len(columns) or not any(fault.test == "schema" for fault in faults):  # else they may be values
            faults += matching.extra_columns(extra, self.contract, bool(stored))
        return self._publish(columns, faults, where)

    def _column(self, match: matching.Match, remembered: str | None) -> _Column:
        arrived = match.arrived
        settings = match.column or Column(match.name)
        ignored = match.extra and self.contract.settings.extra_columns == "ignore"
        target = match.declared or match.stored
        textual = arrived.cells or arrived.type == TEXT
        guessed = not target and textual and not ignored and (arrived.cells or self.source.infers != "nothing")
        if not target and settings.format and (textual or arrived.type.number):
            target = _type_of(settings)
            guessed = False
        elif not target and textual and (settings.decimal_mark or settings.unit or settings.negative != "minus"):
            target = kinds.DOUBLE
            guessed = False
        target = target or arrived.own or _own(arrived.type)
        spelling = {".": DOT_MARK, ",": COMMA_MARK}.get(settings.decimal_mark or "") if target.number else None
        if self.replay and remembered and not spelling:
            spelling = remembered if _suits(remembered, target) else None
        reading = Reading(
            arrived.type,
            target,
            arrived.cells,
            match.stored if match.stored and match.stored.sql != target.sql else None,
            spelling or PLAIN,
            settings.format if target.temporal else (),
            settings.timezone if settings.timezone != "UTC" else None,
            tuple(map(str, self.contract.settings.null_values)),
            bool(match.declared),
            typed_cells=self.source.typed_cells,
            cuts=settings.finer_digits == "cut",
            unit=settings.unit,
            negative=settings.negative,
        )
        fixed = bool(spelling or reading.formats or (self.replay and not guessed))
        if (settings.unit or settings.negative != "minus") and target.number and reading.spelling == PLAIN:
            fixed = False  # when a replayed row first came, its unit may have hidden how its digits are written
        return _Column(match, settings, reading, remembered, guessed, fixed)

    def _sample(self, columns: list[_Column], anywhere: bool) -> bool:
        """Guesses these columns' types from the first rows, or any, and says whether one is more than text."""
        if not columns:
            return False
        texts = [f"cast({slot(column.index)} as varchar)" for column in columns]
        lists = ", ".join(f"max({text}, 20)" if anywhere else f"list({text})" for text in texts)
        rows = self.rows.raw if anywhere else f"(from {self.rows.raw} limit {_SAMPLE})"
        for column, values in zip(columns, self.con.execute(f"select {lists} from {rows}").fetchall()[0], strict=True):
            column.samples = [value for value in values or () if value is not None]
            self._guess(column)
        return any(column.reading.target != TEXT for column in columns)

    def _guess(self, column: _Column) -> None:
        reading = column.reading
        types = inference.proposals(
            column.samples, reading.cells, self.source.infers, reading.nulls, bool(reading.zone)
        )
        target = next(each for each in types if each not in column.tried or each == TEXT)
        column.reading = reading._replace(target=target, spelling=PLAIN, shape=inference.SHAPES.get(target.kind))
        column.finding = None

    def _look_ahead(self, columns: list[_Column]) -> None:
        """Spares a large column a reading as plain, where its top already calls for the survey that would follow."""
        source = self.source
        if source.arrow is None or source.small:
            return
        # Without semicolons, how a number is read depends on what the other columns turn out to be.
        targets = [(column, column.reading.target) for column in columns if column.reading.textual]
        columns = [column for column, target in targets if target.temporal or (target.number and source.semicolons)]
        rows = source.arrow.slice(0, _TOP)
        top = Typer(source._replace(arrow=rows, rows=len(rows), small=True), self.contract, self.con, self.replay)
        top.whole = self.rows
        top.rows.convert({column.index: column.reading for column in columns})
        self.rows.convert({})
        for column in columns:
            column.finding = top._survey(column, commas=False)
            if column.finding:
                column.reading = column.reading._replace(spelling=column.finding.spelling)

    def _revise(self, columns: list[_Column]) -> bool:
        """Learns from what didn't fit, and says whether any column must be read again."""
        before = [column.reading for column in columns]
        commas = any(each.spelling == COMMA_MARK for each in before)
        # What didn't fit comes first: decimal commas in one column cast doubt on 1.500 in the others.
        for column in sorted(columns, key=lambda column: not self._seen(column, MISFIT)):
            reading = column.reading
            if reading.textual and not column.fixed and not column.finding:
                column.finding = self._survey(column, commas)
                column.reading = reading._replace(spelling=column.finding.spelling if column.finding else PLAIN)
                commas = commas or column.reading.spelling == COMMA_MARK
            if not column.guessed or column.reading != reading:
                continue
            if column.finding and column.finding.doubt:
                column.reading = reading._replace(target=TEXT)
            elif self._seen(column, MISFIT):
                column.tried.add(reading.target)
                column.samples += self._values(
                    column, f"cast({slot(column.index)} as varchar)", layout.misfit(column.index)
                )
                self._guess(column)
            elif zoned := self._zoned_among_naive(column):
                column.tried.add(reading.target)
                column.samples += zoned
                self._guess(column)
            elif reading.cells and reading.target == TEXT and JSON not in column.tried:
                column.tried.add(JSON)
                if self._values(
                    column, "'nested'", f"regexp_matches(cast({slot(column.index)} as varchar), '^[\\[{{]')"
                ):
                    column.reading = reading._replace(target=JSON)
        return before != [column.reading for column in columns]

    def _zoned_among_naive(self, column: _Column) -> list[str]:
        """A time with a zone fits a plain timestamp too, so no misfit shows that the first rows had too few."""
        target = column.reading.target
        if target.kind != "timestamp" or target.aware or sum(self.rows.counts) <= _SAMPLE:
            return []
        has_zone = f"regexp_matches({_text(column)}, {sql.literal(inference.ZONED)})"
        return self._values(column, f"cast({slot(column.index)} as varchar)", has_zone)

    def _survey(self, column: _Column, commas: bool) -> survey.Finding | None:
        target = column.reading.target
        text = _text(column)
        if not self._seen(column, MISFIT | THREE_DECIMALS):
            return None
        texts = self.whole.texts(column.index, text)
        misfit = layout.misfit(column.index)
        if target.number:
            wary = target.kind == "integer" or self.source.semicolons or commas or column.remembered == COMMA_MARK
            other = (
                matches(text, f"{NUMBERS[DOT_MARK]}|{NUMBERS[COMMA_MARK]}")
                + f" and not {matches(text, NUMBERS[PLAIN])}"
            )
            if (wary and self._seen(column, THREE_DECIMALS)) or (
                self._seen(column, MISFIT) and self._values(column, text, f"{misfit} and {other}")
            ):
                return self._doubt_of_one_dialect(column) or survey.numbers(self.con, texts, column.remembered, wary)
        elif target.temporal and self._seen(column, MISFIT):
            samples = self._values(column, text, f"{misfit} and regexp_matches({text}, '\\d')")
            if self.whole is not self.rows and len(samples) < _SAMPLE:
                return None  # those further down count too
            return survey.times(self.con, texts, samples, target, column.remembered)
        return None

    def _doubt_of_one_dialect(self, column: _Column) -> survey.Finding | None:
        """Files with semicolons and files without may come from two countries, so neither speaks for the other."""
        with_semicolons = [str(number) for number, part in enumerate(self.source.parts, 1) if part.semicolons]
        if not 0 < len(with_semicolons) < len(self.source.parts):
            return None
        files = (f"{FILE} {among} ({', '.join(with_semicolons)})" for among in ("in", "not in"))
        groups = (self.whole.texts(column.index, _text(column), where) for where in files)
        findings = (survey.numbers(self.con, texts, None, wary=True) for texts in groups)
        return next((finding for finding in findings if finding.doubt), None)

    def _seen(self, column: _Column, bits: int) -> bool:
        return bool(self.rows.seen.get(column.index, 0) & bits)

    def _values(self, column: _Column, value: str, condition: str) -> list[str]:
        """Of the first rows for which the condition holds. If those are many, the top of the column has enough."""

        def first(rows: int | None) -> list[str]:
            column_rows = self.rows.column(column.index, rows)
            query = f"select {value} from {column_rows} where {condition} order by {ROW} limit {_SAMPLE}"
            return [row[0] for row in self.con.execute(query).fetchall()]

        at_top = [] if self.source.small else first(_TOP)
        return at_top if len(at_top) == _SAMPLE else first(None)

    def _filled(self, column: _Column) -> bool:
        return bool(self._values(column, "1", f"trim(cast({slot(column.index)} as varchar)) != ''"))

    def _doubt(self, column: _Column, where: str) -> Fault:
        assert column.finding
        name = column.match.name
        examples = []
        if not column.settings.sensitive:
            texts = f"(select {_text(column)} as text, {where} as place, {ROW} from {self.rows.column(column.index)})"
            query = (
                f"select text, place from {texts} where text != '' and {column.finding.doubtful} order by {ROW} limit 3"
            )
            examples = [f"{text[:60]!r} ({at})" for text, at in self.con.execute(query).fetchall()]
        # A column that nobody declared can land as text, which bends nothing.
        blocks = not (column.guessed and column.match.extra)
        found = f"{name} can be read in more than one way{'' if blocks else ', and stays text'}. "
        found += f"Set {column.finding.doubt} in its meta.dq" + (
            ", or `data_type: varchar`." if column.guessed else "."
        )
        return Fault("type", "values with one reading", found, (name,), tuple(examples), blocks)

    def _contradiction(self, column: _Column) -> Fault | None:
        """Under the wrong `decimal_mark`, 1.659 lands a thousand times too large, and only 1.66 fails."""
        mark = column.settings.decimal_mark
        reading = column.reading
        if self.replay or not (mark and reading.textual and reading.target.number and self._seen(column, MISFIT)):
            return None
        texts = self.rows.texts(column.index, _text(column))
        if not survey.contradicts(self.con, texts, reading.spelling):
            return None
        name = column.match.name
        found = (
            f'{name} is written with the other mark, so its values may be misread. Correct `decimal_mark: "{mark}"`.'
        )
        return Fault("type", "numbers that agree with `decimal_mark`", found, (name,))

    def _expects(self, column: _Column) -> str:
        """What fits and, if some values don't, the settings that would read them."""
        words = [_expects(column.reading)]
        if self._seen(column, MISFIT):
            misfits = self._values(column, f"cast({slot(column.index)} as varchar)", layout.misfit(column.index))
            words += advice.for_misfits(misfits, column.reading)
            if column.match.stored and not column.match.declared:
                words.append("to change the stored column's type, set its `data_type`")
            elif column.reading.stored:
                words.append("the stored column can't take its `data_type` by itself, so alter or drop it")
        return f"{words[0]} ({'; '.join(words[1:])})" if words[1:] else words[0]

    def _publish(self, columns: list[_Column], faults: list[Fault], where: str) -> Batch:
        fields = []
        remembered = {}
        sources: dict[str, str] = {}
        misfits: dict[str, int] = {}
        for column in columns:
            name = column.match.name
            index = column.index
            reading = column.reading
            raw = name if reading.idle else slot(index)
            sources |= {raw: slot(index), name: slot(index) if reading.idle else layout.value(index)}
            doubted = bool(column.finding and column.finding.doubt)
            misfit = f"_dq_misfit_{index}" if self._seen(column, MISFIT) else None
            if misfit:
                misfits[misfit] = index
            lands = not (column.match.extra and self.contract.settings.extra_columns == "ignore")
            fields.append(
                Field(
                    name,
                    reading.target.sql,
                    raw,
                    reading.source.sql,
                    misfit,
                    self._expects(column),
                    lands,
                    _settings(reading),
                    column.match.arrived.heading,
                )
            )
            if not doubted and (spelling := self._spelling(column)):
                remembered[name] = spelling
        relation, arrow = self.rows.publish(sources, misfits)
        fields = presence.with_absences(
            fields, self.source, matching.declared_columns(self.contract), relation, self.con
        )
        rows = sum(self.rows.counts) - self.rows.empty
        batch = Batch(Relation(relation), rows, tuple(fields), tuple(faults), self.rows.malformed, remembered, where)
        has_keys = self.source.typed_cells and self.source.infers != "anything"
        return batch._replace(arrow=arrow, has_keys=has_keys, skipped=self.source.skipped)

    def _spelling(self, column: _Column) -> str | None:
        """What the history should remember, and a replay of this batch's rows go by."""
        reading = column.reading
        finding = column.finding
        if not reading.textual or column.fixed or not self._seen(column, FILLED):
            return None
        if reading.target.kind == "json":
            return None if reading.typed_cells else JSON_TEXT
        if finding and finding.shown:
            return finding.spelling
        if finding:
            return None if finding.spelling == PLAIN else UNPROVEN + finding.spelling
        return PLAIN if reading.target.temporal or (reading.target.number and self._seen(column, DOT)) else None


def _suits(spelling: str, target: Type) -> bool:
    if spelling in NUMBERS:
        return target.number
    return target.kind == "json" if spelling == JSON_TEXT else target.temporal


def _own(found: Type) -> Type:
    """The type in which values of this one land when nothing else is asked for."""
    return {"null": TEXT, "enum": TEXT, "nested": JSON}.get(found.kind, found)


def _type_of(column: Column) -> Type:
    """The type that a `format` implies."""
    if any(each in spellings.SINCE_1970 for each in column.format):
        return kinds.TIMESTAMPTZ
    format_ = " ".join("%Y %H" if each == spellings.ISO else each for each in column.format)
    if not any(part in format_ for part in ("%H", "%I", "%-H", "%-I", "%T", "%X", "%c")):
        return kinds.named("DATE")
    if "%y" not in format_.lower() and "%c" not in format_:
        return kinds.named("TIME")
    return kinds.TIMESTAMPTZ if column.timezone or "%z" in format_.lower() else kinds.TIMESTAMP


def _text(column: _Column) -> str:
    """SQL for the values that arrived as text."""
    text = slot(column.index)
    if column.reading.cells:
        text = f"case when starts_with(cast({text} as varchar), '\"') then {text} ->> '$' end"
    return column.reading.bare(f"trim({text})")


def _settings(reading: Reading) -> str:
    """How a column is read, if that can make two values of 10:00 and 10:00Z, of 1.500 and 1.5, or of "1" and 1."""
    if not reading.zone and reading.spelling != COMMA_MARK and reading.target != JSON:
        return ""
    return repr((reading.target.sql, reading.zone, reading.spelling, " ".join(reading.formats) or None, reading.nulls))


def _expects(reading: Reading) -> str:
    words = reading.target.words
    written = " or ".join(reading.formats) or (reading.spelling if reading.spelling not in (PLAIN, JSON_TEXT) else None)
    if written:
        words += f" written as {written}"
    if reading.zone and reading.target.kind == "timestamp":
        words += f" that occurs once in {reading.zone}"
    if reading.target.number and reading.textual and not reading.declared:
        words += " without leading zeros"
    return words + (f" that also fits the table's column, {reading.stored.words}" if reading.stored else "")
