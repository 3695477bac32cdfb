"""The profile's `extensions` and `secrets`, and its settings for those, loaded as dbt loads them."""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import duckdb

from python_gate import sql
from python_gate.contract import Project
from python_gate.errors import ContractError
from python_gate.inputs.workbench import Connection
from python_gate.project import credentials

_OF_INSTALLING = re.compile(r"(custom_)?extension_|auto(install|load)_|secret_directory")
_OF_EXTENSIONS = re.compile(r"(s3|azure|http|ducklake|pg|sqlite)_|ca_cert_file")
_BARE = ("type", "provider")  # a secret's keys whose values are names, not texts


class Extras:
    """What has been loaded into one in-memory database."""

    def __init__(self) -> None:
        self.missing: dict[str, str] = {}  # the extensions that could not be loaded, each with DuckDB's reason
        self._loading = threading.Lock()
        self._digest: bytes | None = None

    def load(self, con: Connection, project: Project) -> None:
        """A missing extension stops only the tests that need it."""
        given = credentials.of(
            project, "extensions", "secrets", "settings", "config_options", "use_credential_provider"
        )
        digest = hashlib.sha256(repr(given).encode()).digest()
        with self._loading:
            if digest == self._digest:
                return
            settings = {**(given.get("config_options") or {}), **(given.get("settings") or {})}
            _set(con, project, settings, _OF_INSTALLING)
            self.missing = {}
            for extension in given.get("extensions") or ():
                named = {"name": extension} if isinstance(extension, str) else extension
                if reason := unavailable(con, named["name"], named.get("repo")):
                    self.missing[named["name"]] = reason
            if not self.missing:
                _set(con, project, settings, _OF_EXTENSIONS)
                for name, statement in _secrets(given):
                    _run(con, statement, f"the secret {name}")
            self._digest = digest


def unavailable(con: Connection, name: str, repository: str | None = None) -> str | None:
    """Install and load an extension. Gives the reason if that fails."""
    try:
        con.install_extension(name, **({"repository": repository} if repository else {}))  # type: ignore[arg-type]
        con.load_extension(name)
    except duckdb.Error as error:
        return str(error).partition("\n")[0]
    return None


def _set(con: Connection, project: Project, settings: Mapping[str, Any], names: re.Pattern[str]) -> None:
    for name, value in settings.items():
        if names.match(name.lower()):
            text = str(project.folder / value) if name.endswith("_directory") and value[0] != "~" else str(value)
            _run(con, f"set global {name} = {sql.literal(text)}", f"the setting `{name}`")


def _secrets(given: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    secrets = list(given.get("secrets") or ())
    if given.get("use_credential_provider") == "aws":
        secrets.append({"type": "s3", "provider": "credential_chain"})
    for number, secret in enumerate(secrets, 1):
        name = secret.get("name") or f"_dbt_secret_{number}"
        options = {
            key: value for key, value in secret.items() if key not in ("name", "persistent") and value is not None
        }
        listed = ", ".join(f"{key} {value if key in _BARE else _value(value)}" for key, value in options.items())
        yield name, f"create or replace secret {name} ({listed})"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"map {{{', '.join(f'{_value(key)}: {_value(item)}' for key, item in value.items())}}}"
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, list) else sql.literal(str(value))


def _run(con: Connection, statement: str, what: str) -> None:
    try:
        con.execute(statement)
    except duckdb.Error as error:  # its text may quote a secret
        raise ContractError(
            f"DuckDB refused {what} of the profile ({type(error).__name__}). `dbt debug` shows why; correct it."
        ) from None
