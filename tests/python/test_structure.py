"""The layout that docs/developing.md describes."""

import ast

from projects import ROOT

# Each may import only from the levels before it, and from itself.
LEVELS = [
    {"errors", "contract", "result", "sql", "batch", "landing"},
    {"project", "inputs", "engine", "store", "outputs"},
    {"gate", "spark"},
]


def test_imports_point_one_way():
    level = {name: number for number, names in enumerate(LEVELS) for name in names}
    for path in ROOT.glob("python_gate/**/*.py"):
        own = path.relative_to(ROOT / "python_gate").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if own in level and isinstance(node, ast.ImportFrom) and node.module.startswith("python_gate"):
                for other in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    apart = level[own] == level.get(other) == 1 and own != other
                    assert level.get(other, len(LEVELS)) <= level[own] and not apart, f"{path} imports {other}"
