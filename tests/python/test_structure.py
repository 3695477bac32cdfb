"""The layout that docs/developing.md describes."""

import ast

import pytest
from projects import ROOT

VALUES = {"errors", "result", "sql", "rules", "contract", "batch", "job", "change", "database", "backtest"}
SHARED = {*VALUES, "temporary"}
# What each part may import, beside itself. The entrances may import anything.
MAY_IMPORT = {
    **dict.fromkeys(SHARED, VALUES),
    "project": SHARED,
    "inputs": SHARED,
    "engine": VALUES,
    "outputs": SHARED,
    "store": {*SHARED, "project"},
    "destinations": {*SHARED, "project", "inputs"},
    "gate": {*SHARED, "project", "inputs", "engine", "outputs", "store", "destinations"},
}
DRIVERS = {"duckdb", "pyspark", "py4j", "psycopg", "psycopg2"}


def imports(part):
    """Each file of a part, with each module that it imports anywhere, as a list of names."""
    package = ROOT / "python_gate"
    paths = [*package.glob(f"{part}.py"), *package.glob(f"{part}/**/*.py")]
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name.split(".")) for alias in node.names)
            if isinstance(node, ast.ImportFrom):
                yield from ((path.name, [*node.module.split("."), alias.name]) for alias in node.names)


@pytest.mark.parametrize("part", sorted(MAY_IMPORT))
def test_imports_point_one_way(part):
    own = [(file, module[1]) for file, module in imports(part) if module[0] == "python_gate"]
    assert [(file, other) for file, other in own if other not in {part, *MAY_IMPORT[part]}] == []


@pytest.mark.parametrize("part", ["engine", "store", "gate", *sorted(VALUES)])
def test_the_core_imports_no_driver(part):
    assert [(file, module) for file, module in imports(part) if DRIVERS & {*module}] == []
