"""The data health report: one HTML file, with its facts as JSON and a script that draws them as text and SVG."""

from __future__ import annotations

import base64
import datetime as dt
import hashlib
import html
import json
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING

from python_gate.contract import Project
from python_gate.outputs.problems import problems
from python_gate.outputs.report.facts import facts
from python_gate.outputs.status import status

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def report(project: Project, con: DuckDBPyConnection, now: dt.datetime) -> str:
    found = problems(project, con, now)
    page, style, script = (
        files(__name__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    return Template(page).substitute(
        title=html.escape(project.name),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no value can end its script element.
        facts=json.dumps(facts(project, con, found, now), separators=(",", ":")).replace("<", "\\u003c"),
        status=html.escape(status(found, now)),
    )
