"""Where things stand in a YAML file. dbt's manifest has the meaning, but no line numbers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml


@dataclass(frozen=True)
class Spot:
    """A node of the file. Asking for what isn't there gives an empty spot at the same line."""

    file: str
    node: Any = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def pairs(self) -> Iterator[tuple[str, Spot]]:
        for key, value in self.node.value if isinstance(self.node, yaml.MappingNode) else ():
            yield key.value, Spot(self.file, value, key.start_mark.line + 1)

    def __getitem__(self, key: str) -> Spot:
        return next((spot for name, spot in self.pairs() if name == key), Spot(self.file, None, self.line))

    def items(self) -> list[Spot]:
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else ()
        return [Spot(self.file, node, node.start_mark.line + 1) for node in nodes]

    def named(self, name: str) -> Spot:
        return _by_name(self).get(name) or Spot(self.file, None, self.line)

    def setting(self, name: str) -> Spot | None:
        """A key of this node's `meta.dq`, under `config` or not."""
        spots = (meta["dq"] if name == "dq" else meta["dq"][name] for meta in (self["config"]["meta"], self["meta"]))
        return next((spot for spot in spots if spot.node), None)

    def texts(self) -> set[str]:
        """Every scalar at or below this node."""
        below = [*self.items(), *(spot for _, spot in self.pairs())]
        return {self.node.value} if isinstance(self.node, yaml.ScalarNode) else set().union(*map(Spot.texts, below))

    def test(self, name: str, values: set[str]) -> Spot:
        """This column's or table's test of that name. Of several, the one that shares most with these values."""
        entries = [*self["data_tests"].items(), *self["tests"].items()]
        alike = [entry for entry in entries if name in (entry.node.value, entry["test_name"].value) or entry[name].node]
        return max(alike, key=lambda entry: len(entry.texts() & values) - len(entry.texts()) / 1000, default=self)

    @property
    def value(self) -> Any:
        return self.node.value if self.node else None


@cache
def _by_name(spot: Spot) -> dict[str, Spot]:
    return {item["name"].value: item for item in spot.items()}


def read(path: Path, shown: str) -> Spot:
    if path.suffix in (".sql", ".py", ".csv"):
        return Spot(shown)
    return Spot(shown, yaml.compose(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
