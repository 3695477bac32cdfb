"""What a stored result found, as far as it may be shown: its words and its failing records."""

from __future__ import annotations

from python_gate.contract import Project
from python_gate.outputs.samples import shown_sample
from python_gate.outputs.timeline import Row, shown_check
from python_gate.outputs.wording import finding


def evidence(project: Project, row: Row) -> Row:
    table = project.tables[row["table_name"]]
    sample = shown_sample(project, table, row["check_id"], row["sample"])
    columns = list(dict.fromkeys(name for record in sample for name in record))
    return {
        "status": row["status"],
        "text": finding(shown_check(project, row)),
        "columns": columns,
        "records": [[record.get(name) for name in columns] for record in sample],
    }
