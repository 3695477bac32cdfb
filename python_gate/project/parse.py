"""Have dbt parse a project, and pickle the outcome. It runs as a process of its own, as dbt has global state."""

from __future__ import annotations

import os
import pickle
import re
import sys
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter_by_type
from dbt.cli.main import dbtRunner
from dbt_common.context import set_invocation_context
from dbt_common.exceptions import env_secrets, scrub_secrets

from python_gate.contract import Project, Target
from python_gate.project.manifest import Reader

_VARIABLE = re.compile(rb"""env_var\s*\(\s*\\?['"]+(\w+)""")
_ROOT_FILES = ("dbt_project.yml", "packages.yml", "dependencies.yml", "selectors.yml", "vars.yml", ".dbtignore")


def target(config: Any) -> Target:
    credentials, folder = config.credentials, Path(config.project_root)

    def local(path: str) -> Path | None:
        remote = re.match(r":memory:|\w\w+:", path)
        return None if remote else (folder / Path(path).expanduser()).resolve()

    others = [(other, local(other.path)) for other in getattr(credentials, "attach", None) or () if not other.type]
    return Target(
        adapter=credentials.type,
        path=local(credentials.path) if credentials.type == "duckdb" else None,
        database=credentials.database or "",
        schema=credentials.schema,
        profile=config.profile_name,
        name=config.target_name,
        attach=tuple((other.alias or path.stem, str(path)) for other, path in others if path),
    )


def watched(config: Any, profiles_dir: Path) -> list[Path]:
    """Every file that dbt reads, and every folder or missing path where one more could appear."""
    paths = [profiles_dir / "profiles.yml", Path(config.project_root, config.packages_install_path)]
    for project in config.load_dependencies().values():
        root = Path(project.project_root)
        if "site-packages" in root.parts and "include" in root.parts:  # dbt's own macros
            continue
        paths += [root / name for name in _ROOT_FILES]
        for top in {*project.all_source_paths, *project.test_paths}:
            paths.append(root / top)
            for folder, folders, files in os.walk(root / top):
                folders[:] = [name for name in folders if not name.startswith((".", "__"))]
                read = [name for name in files if name.endswith((".yml", ".yaml", ".sql", ".py", ".md", ".jinja"))]
                paths += [Path(folder, name) for name in (*folders, *read)]
    return list(dict.fromkeys(paths))


def parse(profiles_dir: Path, options: list[str]) -> str | tuple[Project, list[str], list[str]]:
    """dbt's complaint, or the project with the paths and the environment variables that it depends on."""
    outcome = dbtRunner().invoke(["parse", "--no-write-json", "--log-level", "none", *options])
    if not outcome.success:
        return str(scrub_secrets(str(outcome.exception), env_secrets()))
    manifest: Any = outcome.result
    set_invocation_context(os.environ)
    config: Any = get_adapter_by_type(manifest.metadata.adapter_type).config
    tables = Reader(config, manifest).contracts()
    project = Project(str(config.project_name), Path(config.project_root), profiles_dir, target(config), tables)
    paths = watched(config, profiles_dir)
    named = {name.decode() for path in paths if path.is_file() for name in _VARIABLE.findall(path.read_bytes())}
    return project, list(map(str, paths)), sorted({*named, *manifest.env_vars})


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(parse(Path(sys.argv[2]), sys.argv[3:])))
