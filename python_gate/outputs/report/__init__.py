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
from python_gate.outputs.timeline import has_runs

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# They become one script, in this order.
_SCRIPTS = ("words", "elements", "view", "days", "charts", "overview", "batches", "checks", "tables", "page")


def report(project: Project, con: DuckDBPyConnection, now: dt.datetime) -> str:
    found = problems(project, con, now)
    script = "\n".join(['"use strict";', *(_read(f"scripts/{name}.js") for name in _SCRIPTS)])
    return Template(_read("page.html")).substitute(
        title=html.escape(project.name),
        target=html.escape(project.target.name),
        style=_read("page.css") + _read("print.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no value can end its script element.
        facts=json.dumps(facts(project, con, found, now), separators=(",", ":")).replace("<", "\\u003c"),
        status=html.escape(status(found, now, has_runs(con))),
    )


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")
