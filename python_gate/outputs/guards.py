"""What guards a table: each test, where it comes from, and what its failure does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from python_gate.contract import Contract, Project, Test
from python_gate.result import plural
from python_gate.rules import MeasureRule, QueryRule, RowRule

Effect = Literal["quarantines", "blocks", "warns", "needs real dbt", "left to dbt"]
_COUNTED: dict[Effect, str] = {
    "quarantines": "quarantining",
    "blocks": "blocking",
    "warns": "warning",
    "needs real dbt": "needing real dbt",
    "left to dbt": "left to dbt",
}


class Guard(NamedTuple):
    test: Test
    effect: Effect
    reason: str

    def to_dict(self) -> dict[str, Any]:
        about = {key: getattr(self.test, key) for key in ("name", "test", "columns", "via", "location", "owner")}
        return about | {"effect": self.effect, "reason": self.reason}

    def __str__(self) -> str:
        test = self.test
        title = test.name if test.test == "singular" else test.test
        if test.columns:
            title += f" ({', '.join(test.columns)})"
        if test.via:
            title += f" via {test.via}"
        return f"  {self.effect.upper()} {title}\n    {self.reason}\n    {test.location}"


def guards(contract: Contract) -> list[Guard]:
    """None for a faulty contract, as it stops every call."""
    if contract.fault:
        return []
    judge = _of_source if contract.kind == "source" else _of_model
    return [Guard(test, *judge(contract, test)) for test in (*contract.key_tests, *contract.tests)]


def _of_source(contract: Contract, test: Test) -> tuple[Effect, str]:
    if test.skip:
        return "left to dbt", test.skip
    if not test.rule and not test.asks_columns:
        effect = "warns" if test.only_warns else "blocks"
        return "needs real dbt", f"{test.needs_dbt}, which adds seconds to each call; it {effect}"
    if test.only_warns:
        return "warns", "its severity is warn"
    if test.may_wait_for_other_tables({contract.relation}):
        return "warns", "it reads another table, which may be loaded later"
    first = "dbt compiles it once for each set of columns, and " if test.asks_columns else ""
    if _judges_batch(test):
        return "blocks", "it judges the rows together"
    if contract.is_external:
        return "blocks", "a file for an external source is judged whole"
    if (test.row_failures or contract.settings.row_failures) == "fail":
        return "blocks", f"{first}`row_failures` is `fail`"
    if not test.rule or (isinstance(test.rule, QueryRule) and not test.rule.row_by_row):
        return "quarantines", f"{first}the table must pass without the rows that it blames, or it blocks"
    return "quarantines", "`row_failures` is `quarantine`"


def _judges_batch(test: Test) -> bool:
    rule = test.rule
    if isinstance(rule, QueryRule):
        return rule.trace is None or test.kind == "freshness"
    return isinstance(rule, MeasureRule) or (isinstance(rule, RowRule) and rule.counts_when is not None)


def _of_model(contract: Contract, test: Test) -> tuple[Effect, str]:
    if test.only_warns:
        return "warns", "its severity is warn"
    if contract.audited and contract.materialized != "view":
        return "blocks", "the audit runs it before the table is published"
    return "left to dbt", "`dbt test` runs it on what is published"


def tally(found: Sequence[Guard]) -> str:
    counts = Counter(guard.effect for guard in found)
    words = ", ".join(f"{counts[effect]:,} {words}" for effect, words in _COUNTED.items() if counts[effect])
    inherited = sum(guard.test.via is not None for guard in found)
    return f"{plural(len(found), 'test')}, {inherited:,} inherited: {words}" if found else "no test"


def summary(project: Project) -> str:
    """How many tests run before data lands, and on how many sources."""
    sources = [table for table in project.tables.values() if table.kind == "source"]
    counts = [sum(guard.effect != "left to dbt" for guard in guards(table)) for table in sources if not table.unserved]
    verb = "guards" if sum(counts) == 1 else "guard"
    return f"{plural(sum(counts), 'test')} now {verb} {sum(map(bool, counts)):,} of {plural(len(sources), 'source')}"


def lending(project: Project, contract: Contract) -> list[str]:
    """Sentences on the models whose tests a source inherits or doesn't, and on the sources that a model lends to."""
    lines = []
    if contract.models:
        lines.append(f"The SQL of {' and '.join(model.name for model in contract.models)} must run on each batch.")
    lines += [f"{name} lends nothing: {reason}." for name, reason in contract.other_models]
    for source in project.tables.values():
        if any(model.name == contract.name for model in source.models):
            lines.append(f"It lends its tests to {source.name}.")
        lines += [
            f"It lends nothing to {source.name}: {why}." for name, why in source.other_models if name == contract.name
        ]
    return [*lines, contract.unserved] if contract.unserved else lines
