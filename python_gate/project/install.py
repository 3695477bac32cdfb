"""Add the package and its hooks to a dbt project, with no network."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from python_gate.errors import ContractError
from python_gate.project import macros, yaml_edit
from python_gate.project.prepare import DbtOptions, Files, Outcome, prepare

# The copy lives in the user's repository, so that a clone needs nothing of this machine.
COPY = "dq_package"
AUDIT = "{{ dq.audit() }}"
BEGIN = "{{ dq.begin() }}"
RECORD = "{{ dq.record(results) }}"
_SNAPSHOTS = re.compile(rb"^snapshots:", re.MULTILINE)
_MARK = "# Written by `dq init`, which replaces this folder when it is run again."
_PROJECT = f'{_MARK}\nname: dq\nrequire-dbt-version: ">=1.10.8"\n'


def install(folder: Path, given: DbtOptions | None = None) -> Outcome:
    """If an edit can't be made, or stops dbt from parsing the project, none is kept."""
    try:
        return _install(folder, given or DbtOptions())
    except OSError as error:
        raise ContractError(
            f"Can't use {error.filename}: {error.strerror}. Fix that and run `dq init` again."
        ) from None


def _install(folder: Path, given: DbtOptions) -> Outcome:
    project_file = folder / "dbt_project.yml"
    dependencies = folder / "dependencies.yml"
    project = _document(project_file)
    if not isinstance(project.get("name"), str) or project["name"] == "dq":
        raise ContractError(f"{project_file} needs a `name` other than dq. Run `dq init` in your own dbt project.")
    # dbt refuses packages in both files.
    packages_file = dependencies if "packages" in _document(dependencies) else folder / "packages.yml"
    packages = [
        entry for entry in yaml_edit.as_list(_document(packages_file).get("packages")) if isinstance(entry, dict)
    ]
    installed = folder / _rendered(project.get("packages-install-path") or "dbt_packages") / "dq"
    listed = any(Path(str(entry.get("local"))) == Path(COPY) for entry in packages)
    ours = listed or not _has_package(folder, packages, installed)

    edits: list[tuple[Path, list[str], Any]] = [(project_file, *hook) for hook in _missing_hooks(folder, project)]
    if ours and not listed:
        edits.append((packages_file, ["packages"], {"local": COPY}))
    texts: dict[Path, str] = {}
    for file, path, item in edits:
        edited = yaml_edit.append(texts.get(file) or _text(file), path, item)
        if edited is None:
            wanted = yaml_edit.block(path, item)
            raise ContractError(
                f"Can't edit {file} safely, so nothing was changed. Add this, then run again:\n{wanted}"
            )
        texts[file] = edited

    is_new = ours and not (folder / COPY).exists()
    changes = [*_copy(folder / COPY), *_link(installed, folder / COPY)] if ours else []
    for file, path, item in edits:
        added = item if isinstance(item, str) else f"local: {COPY}"
        changes.append(f"{file.name}: added `{added}` to {' > '.join(path)}")
    files = Files()
    try:
        for file, text in texts.items():
            files.write(file, text.encode())
        models = prepare(folder, given, files)
    except BaseException:
        files.restore()
        if is_new:
            _remove(installed)
            _remove(folder / COPY)
        raise
    return Outcome(changes + models.changes, models.notes)


def _text(file: Path) -> str:
    return file.read_bytes().decode() if file.exists() else ""


def _document(file: Path) -> dict[str, Any]:
    try:
        document = yaml.safe_load(_text(file)) or {}
    except (yaml.YAMLError, UnicodeError) as error:
        raise ContractError(f"{file} is not valid YAML in UTF-8: {error}\nFix it and run `dq init` again.") from None
    if not isinstance(document, dict):
        raise ContractError(f"{file} is not a YAML mapping. Fix it and run `dq init` again.")
    return document


def _rendered(setting: str) -> str:
    import jinja2

    try:
        return jinja2.Template(setting).render(env_var=os.environ.get)
    except jinja2.TemplateError:
        raise ContractError(f"Can't tell which folder {setting} is. Write it out while you run `dq init`.") from None


def _has_package(folder: Path, packages: list[dict[str, Any]], installed: Path) -> bool:
    """Whether the project already gets `dq` in some other way, which is then left alone."""
    named = [_document(folder / str(entry["local"]) / "dbt_project.yml") for entry in packages if "local" in entry]
    if packages:
        named += yaml_edit.as_list(_document(folder / "package-lock.yml").get("packages"))
    fetched = [str(entry.get("git") or entry.get("tarball") or "") for entry in packages if "local" not in entry]
    return (
        any(package.get("name") == "dq" and package.get("local") != COPY for package in named)
        or any(re.search("dq[-_]gate", address) for address in fetched)
        or (any(fetched) and installed.exists() and _MARK not in _text(installed / "dbt_project.yml"))
    )


def _missing_hooks(folder: Path, project: dict[str, Any]) -> list[tuple[list[str], str]]:
    hooks = [] if "dq.record" in str(project.get("on-run-end")) else [(["on-run-end"], RECORD)]
    # dbt warns about settings for a kind of node that the project doesn't have.
    has = {
        "models": True,
        "snapshots": project.get("snapshots")
        or _paths(folder, project, "snapshot", ".sql", ".yml", ".yaml")
        or any(_SNAPSHOTS.search(file.read_bytes()) for file in _paths(folder, project, "model", ".yml", ".yaml")),
        "seeds": _paths(folder, project, "seed", ".csv"),
    }
    for kind in filter(has.get, has):
        if "dq.audit" not in str(project.get(kind)):
            hooks.insert(0, (_hook_path(project, kind, "post"), AUDIT))
    if has["seeds"] and "dq.begin" not in str(project.get("seeds")):
        hooks.insert(0, (_hook_path(project, "seeds", "pre"), BEGIN))
    return hooks


def _hook_path(project: dict[str, Any], kind: str, when: str) -> list[str]:
    """dbt has four spellings of a hook's key, and takes only one of them in a place."""
    settings = project.get(kind)
    own = settings.get(project["name"]) if isinstance(settings, dict) else None
    for key in (f"+{when}_hook", f"{when}-hook", f"{when}_hook"):
        if isinstance(own, dict) and key in own:
            return [kind, project["name"], key]
    return [kind, project["name"], f"+{when}-hook"]


def _paths(folder: Path, project: dict[str, Any], kind: str, *suffixes: str) -> list[Path]:
    folders = yaml_edit.as_list(project.get(f"{kind}-paths") or f"{kind}s")
    return [file for path in folders for file in (folder / path).rglob("*") if file.suffix in suffixes]


def _files(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.sql")}


def _copy(copy: Path) -> list[str]:
    existed = copy.exists()
    if existed and _MARK not in _text(copy / "dbt_project.yml"):
        raise ContractError(f"{copy} was not written by `dq init`, so nothing was changed. Move it and run again.")
    if _files(copy / "macros") == _files(macros.FOLDER):
        return []
    copy.mkdir(exist_ok=True)
    (copy / "dbt_project.yml").write_text(_PROJECT)
    shutil.rmtree(copy / "macros", ignore_errors=True)
    shutil.copytree(macros.FOLDER, copy / "macros", copy_function=shutil.copyfile)
    return [f"{COPY}/: {'updated' if existed else 'wrote'} a copy of the package's macros"]


def _link(installed: Path, copy: Path) -> list[str]:
    """What `dbt deps` does for a local package. Calling it would fetch the project's other packages too."""
    if installed.exists() and _files(installed) == _files(copy):
        return []
    installed.parent.mkdir(parents=True, exist_ok=True)
    _remove(installed)
    try:
        installed.symlink_to(os.path.relpath(copy.resolve(), installed.parent.resolve()), target_is_directory=True)
    except OSError:  # Windows gives links only to some users
        shutil.copytree(copy, installed)
    return [f"{installed.parent.name}/dq: installed it"]


def _remove(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    shutil.rmtree(folder, ignore_errors=True)
