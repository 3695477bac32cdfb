"""Which setting would read the values that don't fit. The words hold none of the values."""

from __future__ import annotations

import re
from collections.abc import Sequence

from python_gate.inputs.fit import Reading

_DIGITS = r"\d[\d.,' \u00a0\u202f]*"
_SYMBOL = r"[^\d\s.,()+\u2212-]{1,4}"
_OF_NUMBERS = {
    rf"[-+(]?{_SYMBOL}\s*[-(]?{_DIGITS}[-)]?|[-+(]?{_DIGITS}[-)]?\s*{_SYMBOL}\)?": "for a symbol, set `unit`",
    rf"\D{{0,5}}\(\D{{0,5}}{_DIGITS}\D{{0,5}}\)\D{{0,5}}": "for a negative in brackets, set `negative: parentheses`",
    rf"\D{{0,5}}{_DIGITS}-\D{{0,5}}": "for a minus at the end, set `negative: trailing`",
    r"-?\d(\.\d+)?[eE]\+?\d\d|-?\d{16,}\.0+": "a long number lost digits before it came: export it as text",
}
_OF_TIMES = {
    r"[2-5]\d{4}(\.\d+)?": "for a spreadsheet's day number, format its cells as dates and export it again",
    r"\d{9,10}(\.\d+)?": "for seconds since 1970, set `format: unix_seconds`",
    r"\d{12,13}(\.\d+)?": "for milliseconds since 1970, set `format: unix_milliseconds`",
    r".*:\d\d\.\d{7}.*": "to drop digits that are finer than the type, set `finer_digits: cut`",
    r".*\d:\d\d.* (?![AP]M|UTC|GMT)[A-Z]{3,5}\b.*": "a zone's abbreviation has several meanings: write it into "
    "`format` as plain text, and set `timezone`",
    r"\d\d?[-/.]\d\d?[-/.]\d\d.*": "for another way of writing it, set `format`, which may be a list",
}
_OF_ANY = {
    r"(?i)n[./]?a\.?|none|null|nil|unknown|missing|[-.?]+|#\D+|#DIV/0!": "for a word for null, set `null_values`",
    r"(?i)(grand |sub)?totals?\b.*": "for a line of totals, set `skip_lines`",
}


def for_misfits(values: Sequence[str], reading: Reading) -> list[str]:
    known = _OF_TIMES if reading.target.temporal else {}
    if reading.target.number:
        known = _OF_NUMBERS
    texts = {value.strip('" ') for value in values}
    found = [
        words for pattern, words in (known | _OF_ANY).items() if any(re.fullmatch(pattern, text) for text in texts)
    ]
    is_set = [f"`negative: {reading.negative}`", *(f"`format: {each}`" for each in reading.formats)]
    if reading.unit:
        is_set.append("`unit`")
    return [words for words in found if not any(setting in words for setting in is_set)]
