"""Edit a project's models so that the audit can run their tests, and opt out those that it can't protect."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from python_gate.errors import ContractError
from python_gate.project import model_edit
from python_gate.project.cache import ProjectCache
from python_gate.project.commands import executed
from python_gate.project.graph import Graph, is_audited
from python_gate.temporary import TemporaryFolder

_REFUSAL = "dq.refusal "


class DbtOptions(NamedTuple):
    """As the user gave them."""

    profiles_dir: str | None = None
    target: str | None = None
    vars: Mapping[str, Any] | None = None


class Outcome(NamedTuple):
    changes: list[str]
    notes: list[str]  # what the audit does not cover


class Files:
    """Writes files, and can put them back as they were."""

    def __init__(self) -> None:
        self._before: dict[Path, bytes | None] = {}

    def write(self, file: Path, content: bytes) -> None:
        before = file.read_bytes() if file.exists() else None
        file.write_bytes(content)
        self._before.setdefault(file, before)

    def restore(self) -> None:
        for file, content in self._before.items():
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content)


def prepare(folder: Path, given: DbtOptions, files: Files) -> Outcome:
    """Call it once the hooks are in place. Raises if they, or its own edits, stop dbt from parsing the project."""
    try:
        options = ProjectCache(folder, given.profiles_dir, given.target, given.vars).options
        listing = ProjectCache(
            folder, given.profiles_dir, given.target, {**(given.vars or {}), "dq_list_refusals": True}
        )
        graph, output = _parse(folder, [*listing.options, "--print"])
    except ContractError as error:
        note = f"The models were not looked at, so a test may not hold its model back. {error}"
        return Outcome([], [f"{note}\nThen run `dq init` again."])
    refusals = [json.loads(line.removeprefix(_REFUSAL)) for line in output.splitlines() if line.startswith(_REFUSAL)]
    models = _Models(folder, graph, files)
    models.opt_out(refusals)
    models.put_parents_upstream()
    if refusals or models.changes:
        try:
            _parse(folder, options)
        except ContractError as error:
            raise ContractError(f"`dq init` took its edits back, as with them {error}") from None
    return Outcome(models.changes, models.notes)


def _parse(folder: Path, options: list[str]) -> tuple[Graph, str]:
    with TemporaryFolder() as work:
        _, output = executed(["parse", "--quiet"], options, folder, work)
        manifest = work / "target/manifest.json"
        if not manifest.exists():
            raise ContractError(f"dbt can't parse the project:\n{output}\nFix that.")
        return Graph(manifest), output


class _Models:
    def __init__(self, folder: Path, graph: Graph, files: Files) -> None:
        self.folder = folder
        self.graph = graph
        self.files = files
        self.audited = {key for key, node in graph.nodes.items() if is_audited(node)}
        self.changes: list[str] = []
        self.notes: list[str] = []

    def opt_out(self, refusals: list[dict[str, Any]]) -> None:
        causes = {refusal["id"]: refusal["cause"] for refusal in refusals if refusal["can_opt_out"]}
        for table, cause in sorted(causes.items()):
            if self._add(table, model_edit.OPT_OUT):
                self.audited.discard(table)
                self.notes.append(f"{self._name(table)} is published unaudited: {cause}.")

    def put_parents_upstream(self) -> None:
        """dbt orders a model after the tables that it reads, but not after those that only its tests read."""
        obstacles = {}
        for test, table, parent in self._unordered():
            obstacle = self._obstacle(table, parent)
            if obstacle:
                obstacles[test, table, parent] = obstacle
            elif self._add(table, model_edit.depends_on(self.graph.nodes[parent], self.graph.project)):
                self.graph.add_parent(table, parent)
            else:
                obstacles[test, table, parent] = "has no place for a `depends_on` line"
        # A later line may have removed an earlier obstacle.
        for test, table, parent in self._unordered():
            self.notes.append(
                f"{self._name(test)} may run only after {self._name(table)} is published:"
                f" it reads {self._name(parent)}, and {self._name(table)} {obstacles[test, table, parent]}."
            )

    def _unordered(self) -> Iterator[tuple[str, str, str]]:
        """Each blocking test, a table that it holds back, and a table that it reads and that isn't upstream yet."""
        graph = self.graph
        for test in graph.tests:
            if graph.nodes[test]["config"]["severity"].lower() != "error":
                continue
            for table in sorted(graph.held_back_by(test) & self.audited):
                for parent in sorted(graph.tables_read(test) - {table}):
                    # Each line that the caller adds changes both answers.
                    if parent not in graph.lineage(table) and table in graph.held_back_by(test):
                        yield test, table, parent

    def _obstacle(self, table: str, parent: str) -> str | None:
        """Why the table must not depend on the parent."""
        node = self.graph.nodes[parent]
        if table in self.graph.lineage(parent):
            return "is built before that"
        # dbt drops a test that reads a disabled model, but stops at a model that does.
        if "enabled" in node["unrendered_config"]:
            return "can't depend on a table that its `enabled` setting may switch off"
        if node.get("access") == "private" and node.get("group") != self.graph.nodes[table].get("group"):
            return "can't depend on a private model of another group"
        return None

    def _add(self, table: str, line: model_edit.Line) -> bool:
        node = self.graph.nodes[table]
        if node["package_name"] != self.graph.project:  # `dbt deps` would overwrite the file
            return False
        file = self.folder / node["original_file_path"]
        edited = model_edit.add(file.read_bytes(), node, line)
        if edited is None:
            return False
        self.files.write(file, edited)
        text = line.python if file.suffix == ".py" else line.sql
        self.changes.append(f"{node['original_file_path']}: added `{text}`")
        return True

    def _name(self, key: str) -> str:
        node = self.graph.nodes[key]
        return str(node["name"]) if node.get("version") is None else f"{node['name']}.v{node['version']}"
