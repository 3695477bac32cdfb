"""The settings that some files need before their rows can be read."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from python_gate.batch import MALFORMED, ROW, Batch, Hint
from python_gate.contract import Column, Contract, Settings
from python_gate.inputs import stage
from python_gate.sql import literal, name

if TYPE_CHECKING:
    from python_gate.inputs.workbench import Connection

_WIDEST = 300  # columns of a file that has no header
_LAST = 12  # rows among which a footer is sought
_TOTAL = re.compile(r"(?i)\b(grand |sub)?(totals?|sum|summe|gesamt\w*|totaal|totale|somme)\b:?")
# A label, a sentence or a mark, unlike the first value of a sparse record.
_NOTE = re.compile(r":|(\S+\s+){3}|^\W|(?i:^end\b)")
_WHY = {
    ("header_rows", 0): "The first line looks like a record. Rename the columns, and keep their order.",
    ("header_rows", 2): "The header seems to have two rows. If the second is a record, set 1.",
}
_WHY_ANY = {
    "sheet": "These sheets have the same columns.",
    "quote": "A quote mark is never closed, so they are taken for text.",
    "escape": "Quote marks follow a backslash.",
    "records_at": "The one list of records.",
    "skip_lines": "The last lines look like totals or notes. Check that this matches no record.",
}


class Layout(NamedTuple):
    settings: dict[str, Any]
    reasons: dict[str, str]

    def contract(self, columns: Sequence[Column] = ()) -> Contract:
        if not columns and self.settings.get("header_rows") == 0:
            columns = [Column(f"column_{number}", optional=number > 1) for number in range(1, _WIDEST + 1)]
        return Contract("x", columns=tuple(columns), settings=Settings(**self.settings))

    def having(self, setting: str, value: Any) -> Layout:
        why = _WHY.get((setting, value)) or _WHY_ANY[setting]
        return Layout({**self.settings, setting: value}, {**self.reasons, setting: why})


def find(con: Connection, files: Sequence[Path], given: dict[str, Any]) -> Layout:
    """It stops at what only the user can decide, and the reading that follows reports that."""
    layout = Layout(given, {})
    for file in files:
        while (hint := _next_hint(con, file, layout)) and hint.setting not in layout.settings:
            layout = layout.having(*hint)
    if "skip_lines" not in given:
        patterns = dict.fromkeys(pattern for file in files for pattern in _footers(con, file, layout))
        layout = layout.having("skip_lines", "|".join(patterns)) if patterns else layout
    return layout


def _next_hint(con: Connection, file: Path, layout: Layout) -> Hint | None:
    with closing(stage(file, layout.contract(), con)) as staged:
        hints = [hint for fault in staged.typed({}, {}).faults for hint in fault.hints]
    if not hints:
        return None
    setting, value = hints[0]
    is_one_of_several = setting == "sheet" and isinstance(value, tuple) and len(value) == 1
    is_a_toss_up = setting in ("quote", "records_at") and len(hints) > 1
    return None if is_one_of_several or is_a_toss_up else hints[0]


def _footers(con: Connection, file: Path, layout: Layout) -> list[str]:
    """A pattern for each line at the end that is no record, if together they skip those lines and no others."""
    with closing(stage(file, layout.contract(), con)) as staged:
        batch = staged.typed({}, {})
        if batch.relation is None or batch.has_keys:
            return []
        starts = list(_footer_patterns(con, batch))
    patterns = [rf'[\s",;|]*{start}' for start in dict.fromkeys(starts)]
    if not patterns or len(starts) == batch.rows:
        return []
    with closing(stage(file, layout.having("skip_lines", "|".join(patterns)).contract(), con)) as staged:
        return patterns if staged.typed({}, {}).rows == batch.rows - len(starts) else []


def _footer_patterns(con: Connection, batch: Batch) -> Iterator[str]:
    """From the last row upwards, a pattern for each total or note, from its first words on."""
    cells = ", ".join(f"to_json({name(field.raw)}) ->> '$'" for field in batch.fields)
    line = MALFORMED if batch.malformed else "null"
    query = f"select {line}, to_json([{cells}]) from {batch.relation} order by {ROW} desc limit {literal(_LAST)}"
    for malformed, values in con.execute(query).fetchall():
        filled = [value.strip() for value in json.loads(values) if value and value.strip()]
        first = malformed.strip(' \t",;|') if malformed else next(iter(filled), "")
        is_note = len(filled) == 1 and len(batch.fields) > 2 and bool(_NOTE.search(first))
        start = re.match(r'[^\d",;|\t\r\n]{0,30}', first)
        is_sparse = len(filled) < len(batch.fields) and len(filled) <= max(2, len(batch.fields) // 2)
        is_total = _TOTAL.fullmatch(first) or (is_sparse and _TOTAL.search(first))
        if not (start and re.search(r"[^\W\d_]{2}", start[0]) and (malformed or is_note or is_total)):
            return
        is_whole_cell = start[0].rstrip() == first
        rest = r'[ "]*([,;|\t].*)?' if is_whole_cell else ".*"  # Total, and not TotalEnergies
        yield re.escape(start[0].rstrip()).replace("\\ ", " ") + rest
