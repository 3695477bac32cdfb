"""All that a parse depends on: the files that dbt reads, the variables that it looks up, and the clock."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2.meta
from dbt.config.renderer import BaseRenderer
from dbt_common.clients.jinja import get_environment
from dbt_common.context import InvocationContext

_ROOT_FILES = "dbt_project.yml packages.yml dependencies.yml selectors.yml vars.yml catalogs.yml .dbtignore .env"
_SUFFIXES = (".yml", ".yaml", ".sql", ".py", ".md", ".jinja", ".jinja2", ".j2")


class Observed:
    """Watches dbt from its creation on. Make one in a process."""

    def __init__(self) -> None:
        self.variables: set[str] = set()
        self.reads_clock = False  # in YAML, where it decides a name or a setting
        environment: Any = InvocationContext.env
        render = BaseRenderer.render_value

        def render_value(renderer: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
            rendered = render(renderer, value, *args, **kwargs)
            if isinstance(value, str) and "datetime" in value:
                self.reads_clock |= "modules" in jinja2.meta.find_undeclared_variables(get_environment().parse(value))
            return rendered

        watched = property(lambda context: _Noting(environment.fget(context), self.variables))
        InvocationContext.env = watched  # type: ignore[method-assign,assignment]
        BaseRenderer.render_value = render_value  # type: ignore[method-assign,assignment]


class _Noting(Mapping[str, str]):
    """The environment, which notes each name that is asked for."""

    def __init__(self, values: Mapping[str, str], asked: set[str]) -> None:
        self._values = values
        self._asked = asked

    def __getitem__(self, name: str) -> str:
        self._asked.add(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def items(self) -> Any:
        """dbt goes through them all for its own prefixes, which makes none of them the project's."""
        return self._values.items()


def files(config: Any, profiles_dir: Path) -> list[Path]:
    """Every file that dbt reads, and every folder or missing path where one more could appear."""
    paths = [profiles_dir / "profiles.yml", Path(config.project_root, config.packages_install_path)]
    for project in config.load_dependencies().values():
        root = Path(project.project_root)
        if "site-packages" in root.parts and "include" in root.parts:  # dbt's own macros
            continue
        paths += [root / name for name in _ROOT_FILES.split()]
        for top in {*project.all_source_paths, *project.test_paths}:
            paths.append(root / top)
            for folder, folders, names in os.walk(root / top, followlinks=True):
                folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
                read = [name for name in names if name.lower().endswith(_SUFFIXES)]
                paths += [Path(folder, name) for name in (*folders, *read)]
    return list(dict.fromkeys(paths))
