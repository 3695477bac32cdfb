"""Find the tests that `env_var` fills in. Its values may be secrets, so no message may quote them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from python_gate.contract import Test
from python_gate.project.compiler import Watch
from python_gate.project.lines import Spot

_SHORTEST = 4  # a shorter value is no secret, and may be in any text by chance


def is_read(watch: Watch) -> bool:
    """Whether some rendering may have called `env_var`: itself, or through a variable or a macro."""
    return any("env_var" in text for text in (*watch.texts, *(macro.macro_sql for macro in watch.macros)))


def unsaid(fault: str, variables: Mapping[str, str]) -> str:
    """What is wrong with a contract, with a variable's name in place of its value."""
    for name, value in sorted(variables.items(), key=lambda variable: -len(variable[1])):
        if len(value) >= _SHORTEST:
            fault = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", f"${name}".replace("\\", r"\\"), fault)
    return fault


def with_settings_unsaid(test: Test, spot: Spot, values: Iterable[str]) -> Test:
    """dbt keeps `where`, the thresholds and the description only as rendered. `values` are all that it has read."""
    said = [test.where or "", test.description]
    said += [condition for condition in (test.warn_if, test.error_if) if condition != "!= 0"]
    text = "\n".join(said).strip()
    if not text:
        return test
    entries = [spot, *(inner for _, inner in spot.pairs())]  # its keys are under its name, or beside `test_name`
    settings = [entry[key] for entry in entries for key in ("config", "description", "where", "warn_if", "error_if")]
    is_written_here = any("env_var" in scalar for setting in settings for scalar in setting.texts())
    if not is_written_here and not any(value and value in text for value in values):
        return test
    words = test.as_written or (test.rule.expects if test.rule else f"{test.name} to pass")
    return replace(test, as_written=words, hides_settings=True, description="")
