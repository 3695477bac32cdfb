"""The cases in cases/*.yml, through the public interface, in one project that installs ours as a package.

A case is a source table `s.<name>`: `dq` (its meta.dq), `config`, `columns`, `data_tests`, `macro`, and `steps`.
`other.parents` (ids 1 to 3) and `other.absent` (never made) can be referred to.
A step runs `before` (SQL; `{t}` is the table), then checks and loads `csv` or `python`, with `as_of` and `batch_id`.
It may state `expect` (fields of the result), `failing_rows`, `failures` and `statuses` (by test), `says` and `hides`
(words), `raises`, `opens` (rows that the quarantine gains), `reasons` (all open ones), and a `query` with
what it `gives`. A case that is about DuckDB's own SQL or types names the destinations that it is `not_on`.
"""

import datetime as dt
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from projects import make_project, query, table
from servers import DESTINATION
from workbooks import workbook

from python_gate import ContractError, DataQualityError, Gate

FILES = sorted(Path(__file__).with_name("cases").glob("*.yml"))
CASES = {name: case for path in FILES for name, case in yaml.safe_load(path.read_text("utf-8")).items()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    keys = ("columns", "dq", "data_tests", "config")
    tables = [table(name, **{key: case[key] for key in keys if key in case}) for name, case in CASES.items()]
    files = {
        "macros/own.sql": "\n".join(case.get("macro", "") for case in CASES.values()),
        "models/other.yml": {"sources": [{"name": "other", "tables": [{"name": "parents"}, {"name": "absent"}]}]},
    }
    folder = make_project(tmp_path_factory.mktemp("cases"), tables, files)
    query(folder, "create schema raw; create schema other; create table other.parents as from range(1, 4) t(id)")
    return folder


def data_of(step, folder):
    def file(name, text, encoding="utf-8"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(encoding))
        return folder / name

    book = partial(workbook, folder / "batch.xlsx")
    if "csv" in step:
        return file("batch.csv", step["csv"])
    names = {"pd": pd, "np": np, "pa": pa, "dt": dt, "Decimal": Decimal, "file": file, "book": book}
    return eval(step["python"], names)


def take(gate, name, step, folder):
    options = {
        "as_of": step.get("as_of") and dt.datetime.fromisoformat(step["as_of"]),
        "batch_id": step.get("batch_id"),
    }
    if "raises" in step:
        with pytest.raises(ContractError) as raised:
            gate.load(name, data_of(step, folder), **options)
        return str(raised.value)
    waiting = len(gate.quarantined(name))
    dry = gate.check(name, data_of(step, folder), **options)
    try:
        result = gate.load(name, data_of(step, folder), **options)
        assert result.status != "blocked"
    except DataQualityError as error:
        result = error.result
        assert result.status == "blocked"
    counts = ("status", "rows", "loaded", "quarantined")
    assert [getattr(dry, key) for key in counts] == [getattr(result, key) for key in counts]
    assert {key: getattr(result, key) for key in step.get("expect", {})} == step.get("expect", {}), result
    assert len(gate.quarantined(name)) - waiting == step.get("opens", result.quarantined)
    for field in ("failing_rows", "failures"):
        for test, count in step.get(field, {}).items():
            found = [getattr(check, field) for check in result.checks if check.test == test]
            assert found and sum(found) == count, result
    for test, status in step.get("statuses", {}).items():
        assert status in {check.status for check in result.checks if check.test == test}, result
    if "reasons" in step:
        assert list(gate.quarantined(name)["reject_reason"]) == step["reasons"]
    assert not [word for word in step.get("hides", []) if word in repr(result)]
    return str(result)


def marked(name):
    marks = [pytest.mark.runs_dbt] if "macro" in CASES[name] else []
    if DESTINATION.split("-")[0] in CASES[name].get("not_on", ()):
        marks.append(pytest.mark.skip(f"it is not for {DESTINATION}"))
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", [*map(marked, CASES)])
def test_case(project, name, tmp_path):
    gate, relation = Gate(project), f'raw."{name}"'
    for step in CASES[name]["steps"]:
        if "before" in step:
            query(project, step["before"].replace("{t}", relation))
        text = take(gate, f"s.{name}", step, tmp_path)
        assert not [word for word in step.get("says", []) if word not in text], text
        if "query" in step:
            assert [list(row) for row in query(project, step["query"].replace("{t}", relation))] == step["gives"]
