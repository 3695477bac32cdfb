"""Which of a file's first rows is its header."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from python_gate.inputs.source import loose

HEAD = 100  # rows that are searched


def find(rows: Sequence[Sequence[str]], wanted: set[str]) -> tuple[tuple[int, bool, float], int] | None:
    """How well the best row does as a header, and its index; None if all are empty.

    The best row has most of the wanted names. Where none has any, it is the first that is as wide as the table.
    """
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count)
    if not widths:
        return None
    usual = max(widths, key=lambda width: (widths[width], width))
    typical = sorted(count for count in filled if count)[widths.total() // 2]
    best, fullest = None, 0
    for index, (row, count) in enumerate(zip(rows, filled, strict=True)):
        matches = len(wanted.intersection(map(loose, row)))
        # A title has fewer cells than the header. A row below a full one is data, even if it holds a column's name.
        if count > fullest or matches > 1:
            title = count < typical and (count == 1 or len(row) < usual or 2 * count <= typical)
            indexed = count == len(row) - 1 == usual - 1 and not row[0].strip()  # pandas leaves its index unnamed
            rank = (matches, indexed or not title)
            best = (rank, index) if best is None or rank > best[0] else best
        fullest = max(fullest, count)
    assert best
    (matches, _), index = best
    below = [len(row) for row, count in zip(rows[index:], filled[index:], strict=True) if count]
    return (matches, len(rows[index]) > 1, below.count(len(rows[index])) / len(below)), index


def names(row: Sequence[str]) -> list[str]:
    return [cell.strip() or f"column_{number}" for number, cell in enumerate(row, 1)]
