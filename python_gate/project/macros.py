"""Call the package's macros without dbt, in the small part of dbt's context that they use."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from python_gate import sql
from python_gate.errors import ContractError
from python_gate.rules import CLOCK, MODEL

_PACKAGE = Path(__file__).resolve().parents[1]
# The wheel carries a copy of the macros; a checkout has them at its root.
FOLDER = _PACKAGE / "dbt_package/macros" if (_PACKAGE / "dbt_package").is_dir() else _PACKAGE.parent / "macros"
_MACRO = re.compile(r"\{%-?\s*macro\s+(\w+)\(.*?\{%-?\s*endmacro\s*-?%\}", re.DOTALL)
_REQUIRED = re.compile(r"[(,]\s*(\w+)\s*(?=,|$)")  # an argument with no default


class _Return(Exception):
    """Ends a macro with a value, as dbt's `return` does."""


def _return(value: object) -> NoReturn:
    raise _Return(value)


def _refuse(message: str) -> NoReturn:
    raise ContractError(message)


@cache
def _sources() -> dict[str, str]:
    return {found[1]: found[0] for path in FOLDER.rglob("*.sql") for found in _MACRO.finditer(path.read_text("utf-8"))}


def quote_mark(adapter: str) -> str:
    return "`" if adapter == "spark" else '"'


class Macros:
    """The namespace `dq`, for one dbt adapter. A macro is compiled when it is first used."""

    def __init__(self, adapter: str, graph: Any = None, project_name: str = "") -> None:
        import jinja2

        def dispatch(name: str, package: str) -> Any:
            return getattr(self, f"{adapter if f'{adapter}__{name}' in _sources() else 'default'}__{name}")

        self.clock = lambda: CLOCK
        self.quote = partial(sql.name, mark=quote_mark(adapter))
        self._jinja = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
        self._jinja.globals |= {
            "dq": self,
            "graph": graph,
            "project_name": project_name,
            "return": _return,
            "exceptions": SimpleNamespace(raise_compiler_error=_refuse),
            "adapter": SimpleNamespace(dispatch=dispatch, quote=self.quote),
            "modules": SimpleNamespace(re=re),
            "local_md5": lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
            "target": SimpleNamespace(type=adapter),
        }

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _sources():
            raise AttributeError(name)
        self.__dict__[name] = macro = partial(_run, getattr(self._jinja.from_string(_sources()[name]).module, name))
        return macro


def _run(macro: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return macro(*args, **kwargs)
    except _Return as returned:
        return returned.args[0]


@cache
def macros(adapter: str = "duckdb") -> Macros:
    return Macros(adapter)


def call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(macros(), name)(*args, **kwargs)


def has_rule(name: str) -> bool:
    return f"rule_{name}" in _sources()


def rule_fields(name: str, arguments: dict[str, Any], adapter: str = "duckdb") -> dict[str, Any]:
    """What the macro `rule_<name>` returns."""
    import jinja2

    needs = _REQUIRED.findall(_sources()[f"rule_{name}"].partition(")")[0])
    if missing := [argument for argument in needs if argument not in (*arguments, "model")]:
        hint = "; put the test under a column" if missing[0] == "column_name" else ""
        raise ContractError(f"`{missing[0]}` is required{hint}.")
    try:
        return dict(getattr(macros(adapter), f"rule_{name}")(MODEL, **arguments))
    except TypeError as error:
        raise ContractError(re.sub(r"macro 'rule_\w+' takes no keyword", "the test takes no", f"{error}.")) from None
    except jinja2.UndefinedError as error:
        raise ContractError(f"{error}.") from None
