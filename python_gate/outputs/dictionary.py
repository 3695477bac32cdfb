"""A Markdown page for each table, from its contract alone, so that equal contracts give equal bytes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from python_gate.contract import Column, Contract, Project
from python_gate.errors import GateError
from python_gate.outputs.wording import threshold

MARK = "<!-- Written by `dq dictionary`. Edit the table's YAML, then run it again. -->"


def outdated(project: Project, folder: Path) -> dict[Path, str | None]:
    """The pages to write, and with None those to delete. A file without the mark is someone's own."""
    tables = sorted((table for table in project.tables.values() if table.kind != "project"), key=lambda t: t.name)
    wanted: dict[Path, str | None] = {folder / _file(table): _page(table, project) for table in tables}
    wanted[folder / "README.md"] = _index(tables)
    present = {path: path.read_text("utf-8", errors="replace") for path in folder.glob("*.md")}
    if foreign := [path for path in wanted if path in present and not present[path].startswith(MARK)]:
        raise GateError(f"{foreign[0]} was not written by `dq dictionary`. Move it, or choose a folder with --output.")
    gone = {path: None for path, text in present.items() if text.startswith(MARK) and path not in wanted}
    faulty = {folder / _file(table) for table in tables if table.fault}  # their last page is better than half a one
    return gone | {path: text for path, text in wanted.items() if present.get(path) != text and path not in faulty}


def _file(table: Contract) -> str:
    """Characters that a path can't hold are percent-encoded, so two tables never share a file."""
    name = re.sub(
        r"[^\w.-]|^\.|^r(?=eadme$)",
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()),
        table.name,
        flags=re.I,
    )
    return f"{name}.md"


def _index(tables: list[Contract]) -> str:
    rows = [
        [f"[{_text(table.name)}]({quote(_file(table))})", table.kind, _text(table.owner), _text(table.description)]
        for table in tables
    ]
    return f"{MARK}\n\n# Data dictionary\n\n{_grid(['Table', 'Kind', 'Owner', 'Description'], rows)}\n"


def _page(table: Contract, project: Project) -> str:
    facts = {"Kind": table.kind, "Owner": table.owner or "none"}
    if table.kind == "source":
        facts |= _loading(table)
    columns = [[column.name, column.data_type, _notes(column), column.description] for column in table.columns]
    checks = [
        [
            (test.name if test.test == "singular" else test.test) + (f" via {test.via}" if test.via else ""),
            ", ".join(test.columns),
            threshold(test, project),
            test.severity,
            test.description,
        ]
        for test in (*table.key_tests, *table.tests)
    ]
    parts = [
        MARK,
        f"# {_text(table.name)}",
        *map(_paragraph, re.split(r"\n\s*\n", table.description)),
        "\n".join(f"- **{name}:** {_text(value)}" for name, value in facts.items()),
        "## Columns",
        _declared(["Column", "Type", "Notes", "Description"], columns),
        "## Quality checks",
        _declared(["Check", "Column", "Threshold", "Severity", "Why"], checks),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _declared(header: list[str], rows: Sequence[Iterable[str | None]]) -> str:
    if not rows:
        return "None is declared."
    return _grid(header, (map(_text, row) for row in rows))


def _notes(column: Column) -> str:
    notes = {"optional": column.optional, "sensitive": column.sensitive}
    return ", ".join(note for note, applies in notes.items() if applies)


def _loading(table: Contract) -> dict[str, str]:
    settings = table.settings
    facts: dict[str, str] = {"Load": settings.load}
    if settings.newer_by:
        facts["Load"] += f", keeping the newest by {settings.newer_by}"
    if settings.key:
        facts["Key"] = ", ".join(settings.key)
    least = 1 if settings.min_rows is None else settings.min_rows
    band = f"at least {least:,}"
    if settings.max_rows is not None:
        band += f" and at most {settings.max_rows:,}"
    if settings.learn_volume:
        band += "; warns outside the learned band"
    facts["Rows in a batch"] = band
    aside = f"are quarantined; over {settings.max_quarantine_rate * 100:g}% of them block the batch"
    facts["Failing rows"] = aside if settings.row_failures == "quarantine" else "block the batch"
    return facts


def _grid(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def _text(text: str | None) -> str:
    """One line that Markdown shows as it is. An underscore inside a word is never markup."""
    return re.sub(r"[\\`*\[\]<|~&$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join((text or "").split()))


def _paragraph(text: str) -> str:
    return re.sub(r"^(\d*)([>+.)-])", r"\1\\\2", _text(text))
