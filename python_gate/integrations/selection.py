"""A task's `select` and `exclude` as dbt's options, such that a table that is built keeps its tests.

dbt's own `--exclude` also drops each test that merely reads an excluded table, whichever table the test is about.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from python_gate.contract import Project
from python_gate.project.commands import listed, options_of
from python_gate.project.graph import Graph
from python_gate.temporary import TemporaryFolder


def as_given(select: Sequence[str], exclude: Sequence[str], indirect: str = "eager") -> list[str]:
    options = ["--indirect-selection", indirect]
    if select:
        options += ["--select", *select]
    if exclude:
        options += ["--exclude", *exclude]
    return options


def with_own_tests(select: Sequence[str], exclude: Sequence[str], picked: set[str], work: Path) -> list[str]:
    """`picked` is what `dbt ls` gave for the selection as given, and `work` has the manifest that it wrote."""
    graph = Graph(work / "target/manifest.json")
    lost = [test for test in graph.tests if test not in picked and graph.held_back_by(test) & picked]
    # In cautious mode a test follows its tables only if they all go the same way, so the others are named.
    # A test that `exclude` itself names stays out, as an exclusion wins.
    shared = [test for test in graph.tests if len(graph.parents(test)) > 1 and test not in lost]
    wanted = lost + [test for test in shared if test in picked]
    unwanted = [test for test in shared if test not in picked]
    if select:  # else everything is selected already
        select = [*select, *_selectors(graph, wanted)]
    return as_given(select, [*exclude, *_selectors(graph, unwanted)], "cautious")


def _selectors(graph: Graph, tests: list[str]) -> list[str]:
    """A space or a comma in a folder's name would end the selector, so a wildcard stands for it."""
    names = [".".join(graph.nodes[test]["fqn"]) for test in tests]
    return ["resource_type:test,fqn:" + re.sub(r"[^\w.]", "?", name) for name in names]


def tests_of(project: Project, select: Sequence[str], exclude: Sequence[str]) -> list[str]:
    """A selector for each data test of the selection."""
    options = options_of(project)
    keys = ["--write-json", "--output-keys", "unique_id"]
    with TemporaryFolder() as work:
        nodes, _ = listed(keys, options + as_given(select, exclude), project.folder, work)
        if not nodes:
            return []
        options += with_own_tests(select, exclude, {node["unique_id"] for node in nodes}, work)
        nodes, _ = listed([*keys, "--resource-type", "test"], options, project.folder, work)
        return _selectors(Graph(work / "target/manifest.json"), [node["unique_id"] for node in nodes])
