"""Find a dbt project, and keep its parsed form, so that a warm call imports neither dbt nor Jinja."""

from __future__ import annotations

import hashlib
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from python_gate.contract import Project
from python_gate.errors import ContractError
from python_gate.project import macros

_OWN_CODE = Path(__file__).resolve().parents[1]
_KEPT = 8  # parsed projects in one folder, for calls with different `vars`
# dbt's variables for where and how it reports. It looks up those with ENV_ like any other.
_IDLE_VARIABLE = re.compile("DBT_(ENGINE_)?(ENV_|LOG_|TARGET_PATH|USE_COLORS|PROJECT_DIR|PROFILES_DIR)")
Stamp = list[Any]


def dbt_variable(name: str) -> str | None:
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}")


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


def _minute() -> int:
    return int(time.time() // 60)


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


def _installed() -> Stamp:
    """An upgrade of the gate, dbt or sqlglot outdates the cache too. A new hard link moves the change time only."""
    values = [_OWN_CODE / "contract.py", _OWN_CODE / "rules.py"]
    own = sorted(map(str, (*values, *_OWN_CODE.glob("project/*.py"), *macros.FOLDER.rglob("*.sql"))))
    folders = [folder for folder in sys.path[1:] if os.path.isdir(folder)]  # the first is the script's
    names = {name for folder in folders for name in os.listdir(folder) if name.endswith(".dist-info")}
    releases = sorted(name for name in names if name.startswith(("dbt", "sqlglot")))
    return [*(stamp and stamp[1:] for stamp in _stamp(own)), *releases]


class Parsed(NamedTuple):
    """A project, and what its parse depended on."""

    project: Project
    paths: list[str]
    variables: list[str]
    reads_clock: bool

    def surroundings(self) -> str:
        """A digest, as a variable may be a secret. Where a name has the date, it differs each minute."""
        dbts_own = [name for name in os.environ if name.startswith("DBT_") and not _IDLE_VARIABLE.match(name)]
        values = [(name, os.environ.get(name)) for name in (*self.variables, *sorted(dbts_own))]
        return _digest([values, self.reads_clock and (_minute(), os.environ.get("TZ"))])


class _Entry(NamedTuple):
    parsed: Parsed
    stamp: Stamp
    surroundings: str
    selections: Mapping[Any, frozenset[str]] = {}

    def holds(self) -> bool:
        return self.parsed.surroundings() == self.surroundings and _stamp(self.parsed.paths) == self.stamp


class ProjectCache:
    def __init__(
        self,
        project_dir: str | Path | None,
        profiles_dir: str | Path | None,
        target: str | None,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(variables, Mapping | None):
            raise ContractError("--vars and `vars=` take a mapping, such as {region: north}. Give one.")
        project_dir = project_dir or dbt_variable("PROJECT_DIR")
        profiles_dir = profiles_dir or dbt_variable("PROFILES_DIR")
        self.folder = find_project(project_dir)
        self.profiles_dir = _find_profiles(profiles_dir, self.folder)
        if project_dir and not profiles_dir:
            _refuse_rival_profiles(self.profiles_dir, self.folder)
        self._target = target or dbt_variable("TARGET")
        self._vars = dict(variables or {})
        self.home = Path(os.environ.get("DQ_CACHE_DIR") or self.folder / ".dq").resolve()
        place = [self.folder, self.profiles_dir, self._target, dbt_variable("PROFILE"), _OWN_CODE, sys.prefix]
        self.work = self.home / _digest(place)
        self._file = self.work / f"project-{_digest(self._vars)}.pickle"
        self._entry: _Entry | None = None
        self._own_stamp: Stamp | None = None

    @property
    def options(self) -> list[str]:
        from python_gate.project.commands import options_for

        return options_for(self.folder, self.profiles_dir, self._target, self._vars)

    def project(self, volatile: Callable[[Project], bool] = lambda project: False) -> Project:
        """The project as its files are now. `volatile` says that a cached one won't do for this call."""
        entry = self._entry if self._entry and self._entry.holds() else self._stored()
        if entry is None or volatile(entry.parsed.project):
            from filelock import FileLock

            self._make_folder()
            with FileLock(self.work / "lock"):  # of many calls on a cold cache, one parses
                entry = (None if entry else self._stored()) or self._parse()
        self._entry = entry
        return entry.parsed.project._replace(vars=self._vars, home=self.home, named_target=self._target)

    def selection(self, project: Project, select: Sequence[str], exclude: Sequence[str]) -> frozenset[str] | None:
        """The unique ids of the tests that dbt selects, or None for all. `project` is what that method just gave."""
        if not (select or exclude or project.default_selector):
            return None
        entry = self._entry
        key = (tuple(select), tuple(exclude))
        if entry and key in entry.selections:
            return entry.selections[key]
        from python_gate.project.commands import selected

        chosen = selected(project, select, exclude)
        goes_by_earlier_runs = re.search(r"\b(state|result|source_status)\b", f"{key} {project.default_selector}")
        if entry and not goes_by_earlier_runs:
            self._entry = entry._replace(selections={**entry.selections, key: chosen})
            self._store(self._entry)
        return chosen

    def _own(self) -> Stamp:
        self._own_stamp = self._own_stamp or _installed()
        return self._own_stamp

    def _stored(self) -> _Entry | None:
        try:
            with self._file.open("rb") as file:
                entry: _Entry | None = pickle.load(file) if pickle.load(file) == self._own() else None
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return entry if entry and entry.holds() else None

    def _store(self, entry: _Entry) -> None:
        import tempfile

        with tempfile.NamedTemporaryFile(dir=self.work, delete=False) as file:
            file.write(pickle.dumps(self._own()) + pickle.dumps(entry))
        os.replace(file.name, self._file)

    def _make_folder(self) -> None:
        try:
            self.work.mkdir(parents=True, exist_ok=True)
            (self.work / ".gitignore").write_text("*\n")
        except OSError as error:
            raise ContractError(f"Can't keep a cache in {self.home}: {error.strerror}. Set DQ_CACHE_DIR.") from None

    def _parse(self) -> _Entry:
        from python_gate.project.commands import call

        started = time.time_ns()
        minute = _minute()
        parsed = call("python_gate.project.parse:parse", [self.profiles_dir], self.options, self.folder, self.work)
        if isinstance(parsed, str):
            raise ContractError(
                f"dbt can't parse {self.folder}:\n{parsed}\nFix that; `dbt parse` shows when it is done."
            )
        if parsed.reads_clock:  # dbt would not render an unchanged file again
            (self.work / "target/partial_parse.msgpack").unlink(missing_ok=True)
        stamp = _stamp(parsed.paths)
        was_edited = any(entry and started <= entry[0] <= time.time_ns() for entry in stamp)
        if was_edited or (parsed.reads_clock and minute != _minute()):
            stamp = []  # good for this call alone
        identity = _digest([stamp or started, parsed.surroundings(), self._vars, self._own()])
        parsed = parsed._replace(project=parsed.project._replace(cache=self.work / identity))
        entry = _Entry(parsed, stamp, parsed.surroundings())
        self._store(entry)
        for old in sorted(self.work.glob("*.pickle"), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()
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


def _refuse_rival_profiles(ours: Path, project: Path) -> None:
    """dbt looks in the current folder, not the project's. That matters if the file there has the project's profile."""
    dbts = Path.cwd() if Path("profiles.yml").exists() else Path.home() / ".dbt"
    rival = dbts / "profiles.yml"
    if not rival.is_file() or rival.read_bytes() == (ours / "profiles.yml").read_bytes():
        return
    import yaml

    try:
        wanted = dbt_variable("PROFILE") or yaml.safe_load((project / "dbt_project.yml").read_bytes())["profile"]
        has_it = "{" in wanted or wanted in yaml.safe_load(rival.read_bytes())
    except (yaml.YAMLError, KeyError, TypeError):  # then dbt can't use it either
        return
    if has_it:
        raise ContractError(
            f"From here dbt would read {rival}, and the gate {ours / 'profiles.yml'}. "
            "Name the folder that you mean with --profiles-dir, `profiles_dir=` or DBT_PROFILES_DIR."
        )
