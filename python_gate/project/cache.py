"""Find a dbt project, and keep its parsed form, so that a warm call imports neither dbt nor Jinja."""

from __future__ import annotations

import hashlib
import os
import pickle
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from python_gate.contract import Project
from python_gate.errors import ContractError
from python_gate.project import macros

_OWN_CODE = Path(__file__).resolve().parents[1]
Stamp = list[Any]


def dbt_variable(name: str) -> str | None:
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


def _stamp(paths: list[str]) -> Stamp:
    """The change time moves with any edit, even one that restores the modification time."""
    stamps: Stamp = []
    for path in paths:
        try:
            status = os.stat(path)
            stamps.append((status.st_ctime_ns, status.st_mtime_ns, status.st_size))
        except OSError:
            stamps.append(None)
    return stamps


def _own_paths() -> list[str]:
    """An upgrade of the gate outdates the cache too."""
    values = [_OWN_CODE / "contract.py", _OWN_CODE / "rules.py"]
    return [str(path) for path in (*values, *_OWN_CODE.glob("project/*.py"), *macros.FOLDER.rglob("*"))]


class _Entry(NamedTuple):
    project: Project
    paths: list[str]
    stamp: Stamp
    variables: list[str]
    values: str  # a digest, as a variable may be a secret
    selections: Mapping[Any, frozenset[str]] = {}

    def holds(self) -> bool:
        return (
            _digest([os.environ.get(name) for name in self.variables]) == self.values
            and _stamp(self.paths) == self.stamp
        )


class ProjectCache:
    def __init__(self, project_dir: str | Path | None, profiles_dir: str | Path | None, target: str | None) -> None:
        self.folder = find_project(project_dir or dbt_variable("PROJECT_DIR"))
        self.profiles_dir = _find_profiles(profiles_dir or dbt_variable("PROFILES_DIR"), self.folder)
        chosen = {"--target": target or dbt_variable("TARGET"), "--profile": dbt_variable("PROFILE")}
        self.options = ["--project-dir", str(self.folder), "--profiles-dir", str(self.profiles_dir)]
        self.options += [word for option, value in chosen.items() if value for word in (option, value)]
        self.home = Path(os.environ.get("DQ_CACHE_DIR") or self.folder / ".dq").resolve()
        self.work = self.home / _digest([self.options, _OWN_CODE])
        self._entry: _Entry | None = None
        self._own_stamp: Stamp | None = None

    def project(self, volatile: Callable[[Project], bool] = lambda project: False) -> Project:
        """The project as its files are now. `volatile` says that a cached one won't do for this call."""
        entry = self._entry if self._entry and self._entry.holds() else self._stored()
        if entry is None or volatile(entry.project):
            from filelock import FileLock

            self._make_folder()
            with FileLock(self.work / "lock"):  # of a crowd on a cold cache, one parses
                entry = (None if entry else self._stored()) or self._parse()
        self._entry = entry
        return entry.project

    def selection(self, select: Sequence[str], exclude: Sequence[str]) -> frozenset[str]:
        """The unique ids of the tests that dbt selects. Call `project` first."""
        entry, key = self._entry, (tuple(select), tuple(exclude))
        if entry and key in entry.selections:
            return entry.selections[key]
        from python_gate.project.commands import selected

        chosen = selected(self.options, self.folder, select, exclude)
        if entry and not re.search("state:|result:|source_status:", str(key)):  # these depend on earlier runs
            self._entry = entry._replace(selections={**entry.selections, key: chosen})
            self._store(self._entry)
        return chosen

    def _own(self) -> Stamp:
        self._own_stamp = self._own_stamp or _stamp(sorted(_own_paths()))
        return self._own_stamp

    def _stored(self) -> _Entry | None:
        try:
            with (self.work / "project.pickle").open("rb") as file:
                entry: _Entry | None = pickle.load(file) if pickle.load(file) == self._own() else None
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return entry if entry and entry.holds() else None

    def _store(self, entry: _Entry) -> None:
        import tempfile

        with tempfile.NamedTemporaryFile(dir=self.work, delete=False) as file:
            file.write(pickle.dumps(self._own()) + pickle.dumps(entry))
        os.replace(file.name, self.work / "project.pickle")

    def _make_folder(self) -> None:
        try:
            self.work.mkdir(parents=True, exist_ok=True)
            (self.work / ".gitignore").write_text("*\n")
        except OSError as error:
            raise ContractError(f"Can't keep a cache in {self.home}: {error.strerror}. Set DQ_CACHE_DIR.") from None

    def _parse(self) -> _Entry:
        from python_gate.project.commands import run_dbt

        started, answer = time.time_ns(), self.work / "answer.pickle"
        answer.unlink(missing_ok=True)
        program = ["python_gate.project.parse", str(answer), str(self.profiles_dir)]
        output = run_dbt(program, self.options, self.folder, self.work)
        parsed = pickle.loads(answer.read_bytes()) if answer.exists() else output
        answer.unlink(missing_ok=True)
        if isinstance(parsed, str):
            raise ContractError(
                f"dbt can't parse {self.folder}:\n{parsed}\nFix that; `dbt parse` shows when it is done."
            )
        project, paths, variables = parsed
        stamp = _stamp(paths)
        if any(entry and started <= entry[0] <= time.time_ns() for entry in stamp):
            stamp = []  # edited while dbt read it: good for this call alone
        entry = _Entry(project, paths, stamp, variables, _digest([os.environ.get(name) for name in variables]))
        self._store(entry)
        return entry


def find_project(given: str | Path | None) -> Path:
    start = Path(given or ".").expanduser().resolve()
    for folder in [start] if given else [start, *start.parents]:
        if (folder / "dbt_project.yml").is_file():
            return folder
    place = str(start) if given else f"{start} or above it"
    raise ContractError(
        f"There is no dbt_project.yml in {place}. Name the project with --project-dir, or Gate(folder)."
    )


def _find_profiles(given: str | Path | None, project: Path) -> Path:
    folders = [Path(given).expanduser().resolve()] if given else [project, Path.home() / ".dbt"]
    for folder in folders:
        if (folder / "profiles.yml").is_file():
            return folder
    places = " or ".join(map(str, folders))
    raise ContractError(
        f"There is no profiles.yml in {places}. Name its folder with --profiles-dir or DBT_PROFILES_DIR."
    )
