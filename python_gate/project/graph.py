"""Which table reads which, and which tables a test holds back, by the rules of `macros/audit/selection.sql`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

Node = dict[str, Any]


class Graph:
    """The models, seeds, snapshots and data tests of a `manifest.json`, by unique id."""

    def __init__(self, manifest: Path) -> None:
        document = json.loads(manifest.read_bytes())
        self.project: str = document["metadata"]["project_name"]
        self.nodes: dict[str, Node] = document["nodes"]
        self.tests = sorted(key for key, node in self.nodes.items() if node["resource_type"] == "test")
        self._children: dict[str, list[str]] = document["child_map"]
        self._parents = {key: set(parents) for key, parents in document["parent_map"].items()}

    def parents(self, node: str) -> set[str]:
        return self._parents[node]

    def add_parent(self, node: str, parent: str) -> None:
        self._parents[node].add(parent)

    def lineage(self, node: str) -> set[str]:
        """The node, and all that it is built from."""
        found = {node}
        waiting = [node]
        while waiting:
            new = self.parents(waiting.pop()) - found
            found |= new
            waiting += new
        return found

    def tables_read(self, node: str) -> set[str]:
        """The models, seeds and snapshots that a node's compiled SQL names. An ephemeral model is not among them."""
        tables = set()
        for parent in self.parents(node) & self.nodes.keys():
            if self._is_ephemeral(parent):
                tables |= self.tables_read(parent)
            else:
                tables.add(parent)
        return tables

    def held_back_by(self, test: str) -> set[str]:
        """The tables whose audit runs this test. The test of an ephemeral model falls to the tables built from it."""
        tables = set()
        for subject in self._subjects(test):
            package = self.nodes[subject]["package_name"]
            tables |= {table for table in self._compiled_into(subject) if self.nodes[table]["package_name"] == package}
        return tables

    def _subjects(self, test: str) -> set[str]:
        """A generic test is about the model that it is written on; a singular one, about the last models it reads."""
        node = self.nodes[test]
        read = self.parents(test) & self.nodes.keys()
        if node.get("test_metadata"):
            return read & {node.get("attached_node")}
        earlier = set()
        for table in read:
            if not self._is_ephemeral(table):
                earlier |= self.lineage(table) - {table}
        return read - earlier

    def _compiled_into(self, node: str) -> set[str]:
        if not self._is_ephemeral(node):
            return {node}
        tables = set()
        for child in self._children[node]:
            if child.startswith(("model.", "snapshot.")):
                tables |= self._compiled_into(child)
        return tables

    def _is_ephemeral(self, node: str) -> bool:
        return bool(self.nodes[node]["config"].get("materialized") == "ephemeral")


def is_audited(node: Node) -> bool:
    config = node["config"]
    has_hook = any("dq.audit" in hook["sql"] for hook in config.get("post-hook", ()))
    return has_hook and config["meta"].get("dq_audit") is not False
