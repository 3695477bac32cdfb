"""dbt's credentials -> a Target. What may be a secret stays behind."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from python_gate.contract import Database, Lake, Project, Target
from python_gate.errors import ContractError
from python_gate.project import credentials as secrets

# DuckDB's settings that can change the result of a query. The rest are about speed, storage and remote access.
MEANINGFUL = frozenset(
    {
        *("timezone", "calendar", "disable_timestamptz_casts"),
        *("default_collation", "default_order", "default_null_order", "null_order", "order_by_non_integer_literal"),
        *("integer_division", "ieee_floating_point_ops", "old_implicit_casting", "binary_as_string"),
        *("scalar_subquery_error_on_multiple_rows", "preserve_identifier_case", "pivot_limit", "max_expression_depth"),
        *("lambda_syntax", "deprecated_using_key_syntax", "dialect_compatibility_mode", "current_dialect"),
        *("schema", "search_path", "file_search_path", "home_directory"),
    }
)
_SCHEME = re.compile(r":memory:|\w\w+:")  # one letter is a drive
_LAKE = re.compile("(?i)^ducklake:")
_MAGIC = slice(8, 12)  # where a DuckDB file says "DUCK"


def target(config: Any) -> Target:
    credentials = config.credentials
    found = Target(
        credentials.type, credentials.database or "", credentials.schema, config.profile_name, config.target_name
    )
    if credentials.type == "postgres":
        return found._replace(login=_login(credentials, Path(config.project_root)))
    if credentials.type != "duckdb":
        return found
    folder = Path(config.project_root)
    given = {**(credentials.config_options or {}), **(credentials.settings or {})}
    lower = {name.lower(): value for name, value in given.items()}
    settings = {name: str(value) for name, value in given.items() if name.lower() in MEANINGFUL}
    version = lower.get("storage_compatibility_version")
    read_only = str(lower.get("access_mode")).lower() == "read_only"
    options = {"type": "duckdb", "storage_version": version, "read_only": read_only}
    main = _database(folder, credentials.path, None, options)
    if _LAKE.match(credentials.path):
        main = _lake(folder, credentials.path, credentials.path_derived_database_name(credentials.path), 0, read_only)
    attached = [_attached(folder, each, at, version) for at, each in enumerate(credentials.attach or (), 1)]
    if main.unserved and credentials.path != ":memory:":  # it is dbt's default catalog, whatever a source names
        attached = [Database(each.name, unserved=f"attached to {main.unserved}") for each in attached]
    if main.unserved and credentials.database not in (each.name for each in attached):
        main = main._replace(name=credentials.database)
    return found._replace(
        databases=(main, *attached),
        settings=tuple(settings.items()),
        unloaded=tuple(key for key in ("plugins", "filesystems") if getattr(credentials, key, None)),
        has_extras=bool(credentials.extensions or credentials.secrets or any(each.lake for each in (main, *attached))),
    )


def _login(credentials: Any, folder: Path) -> tuple[tuple[str, Any], ...]:
    """What dbt-postgres connects with, by libpq's names, and its `role` and `retries`. Never the password."""
    same = ("host", "port", "user", "connect_timeout", "keepalives_idle", "sslmode", "sslcert", "sslkey", "sslrootcert")
    login = {key: getattr(credentials, key) for key in (*same, "role", "retries")}
    login |= {"dbname": credentials.database, "application_name": "dq", "client_encoding": "utf8"}
    for key in ("sslcert", "sslkey", "sslrootcert"):  # dbt runs in the project's folder
        if login[key] and login[key] != "system":
            login[key] = str(folder / login[key])
    if credentials.search_path:
        login["options"] = "-c search_path=" + credentials.search_path.replace(" ", "\\ ")
    return tuple((key, value) for key, value in login.items() if value)


def check_secrets(config: Any, project: Project) -> None:
    """The gate reads them itself at each call. It must not reach another server than dbt, or log in as another user."""
    credentials = config.credentials
    project = project._replace(vars=config.cli_vars)
    lakes = [each.lake for each in project.target.databases if each.lake]
    if credentials.type == "postgres":
        is_same = secrets.password(project) == credentials.password
    elif lakes:
        given = secrets.of(project, "path", "attach")
        ours = [given.get("path"), *(each["path"] for each in given.get("attach") or ())]
        dbts = [credentials.path, *(each.path for each in credentials.attach or ())]
        is_same = all(ours[lake.position] == dbts[lake.position] for lake in lakes)
    else:
        return
    if not is_same:
        raise ContractError(
            f"The gate reads the password or the path of the target {project.target.name} in another way than dbt. "
            "Write it as plain text in quotes, or as one `env_var`."
        )


def reading_files(target: Target, folder: Path) -> Target:
    """dbt runs in the project's folder, and finds relative paths there."""
    if any(name.lower() == "file_search_path" for name, _ in target.settings):
        return target
    return target._replace(settings=(*target.settings, ("file_search_path", str(folder))))


def _attached(folder: Path, attachment: Any, position: int, storage_version: str | None) -> Database:
    options = {name.lower(): value for name, value in (attachment.options or {}).items()}
    options["type"] = attachment.type or options.get("type")
    options["read_only"] = attachment.read_only or options.get("read_only")
    options.setdefault("storage_version", storage_version)
    alias = attachment.alias and re.sub(r'^"(.*)"$', r"\1", attachment.alias).replace('""', '"')
    if _LAKE.match(attachment.path) or str(options["type"]).lower() == "ducklake":
        name = alias or _name(attachment.path.rpartition(":")[2])
        return _lake(folder, attachment.path, name, position, bool(options["read_only"]))
    return _database(folder, attachment.path, alias, options)


def _lake(folder: Path, path: str, name: str, position: int, read_only: bool) -> Database:
    """A catalog in a file has a path. One without an ending names a secret, as an empty one does."""
    catalog = re.sub("^(sqlite|duckdb):", "", _LAKE.sub("", path))
    if catalog.startswith("md:"):
        return Database(_name(catalog[3:].partition("?")[0]), unserved="a DuckLake in MotherDuck")
    if "=" in name or "@" in name:  # it is made of a connection string
        return Database("ducklake", unserved="a DuckLake without an `alias`")
    is_file = not _SCHEME.match(catalog) and (
        path.lower().startswith("ducklake:sqlite:") or not re.fullmatch(r"\w*", catalog)
    )
    file = (folder / Path(catalog).expanduser()).resolve() if is_file else None
    return Database(name, read_only=read_only, lake=Lake(position, file))


def _database(folder: Path, path: str, alias: str | None, options: dict[str, Any]) -> Database:
    """A remote database's path may hold a password, so only its scheme is kept."""
    path = re.sub("(?i)^duckdb:", "", path)
    scheme = _SCHEME.match(path)
    if scheme and scheme[0] == ":memory:":
        return Database(alias or "memory", unserved="`:memory:`")
    if scheme or str(options.get("type") or "duckdb").lower() != "duckdb":
        kind = f"at a `{scheme[0]}` path" if scheme else f"of the type `{options['type']}`"
        return Database(alias or _name(re.split("[:?]", path)[1 if scheme else 0]), unserved=kind)
    name = alias or _name(path)
    file = (folder / Path(path).expanduser()).resolve()
    if options.get("encryption_key"):
        return Database(name, unserved="a file with an `encryption_key`")
    if name.lower() in ("memory", "system", "temp"):
        return Database(name, unserved="a file under a name that DuckDB keeps for itself")
    if not options.get("type") and _is_another_format(file):
        return Database(name, unserved="a file that is not DuckDB's")
    version = options.get("storage_version")
    return Database(name, file, bool(options.get("read_only")), version and str(version).strip("'\""))


def _name(path: str) -> str:
    """As DuckDB names a file that has no alias."""
    return Path(path).name.lstrip(".").split(".")[0].split("=")[0]


def _is_another_format(file: Path) -> bool:
    """With no `type`, DuckDB goes by a file's first bytes, and so takes SQLite's or Parquet too."""
    try:
        with file.open("rb") as opened:
            return opened.read(_MAGIC.stop)[_MAGIC] not in (b"DUCK", b"")
    except OSError:
        return False
