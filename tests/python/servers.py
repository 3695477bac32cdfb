"""Warehouses that are shared. DQ_TEST_DESTINATION names the one that scratch projects use instead of a DuckDB file."""

import atexit
import hashlib
import importlib.util
import os
import shutil
import socket
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import duckdb

KINDS = ("postgres", "ducklake-sqlite", "ducklake-postgres")
DESTINATION = os.environ.get("DQ_TEST_DESTINATION", "duckdb")
EXTENSIONS = ("ducklake", "sqlite_scanner", "postgres_scanner")


class Postgres:
    """A server on loopback. It refuses to run as root, and pytest's own folder is closed to other users."""

    def __init__(self, *settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.login = {"host": "127.0.0.1", "port": port, "user": "dq", "password": f"pw{os.urandom(12).hex()}"}
        self.folder = Path(tempfile.mkdtemp())
        self._user = "nobody" if os.geteuid() == 0 else None
        self._settings = " ".join(f"-c {each}" for each in settings)
        self.give("password", self.login["password"])
        self._run(
            "initdb", "-U", "dq", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--locale=C.UTF-8", "-N"
        )

    def give(self, name, text):
        """A file that only the server may read."""
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o600)
        for path in (self.folder, self.folder / name) if self._user else ():
            shutil.chown(path, self._user)

    def start(self):
        self._run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {self.login['port']} -k '' {self._settings}", "start")
        return self

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "-m", "immediate", "stop")

    def remove(self):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def rows(self, query, dbname="postgres"):
        import psycopg

        with psycopg.connect(**self.login, dbname=dbname, autocommit=True) as con:
            cursor = con.execute(query.encode())
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []

    def _run(self, program, *args):
        on_path = shutil.which("initdb")
        found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        assert found, "These tests start a Postgres server: install one, so that `initdb` is on PATH."
        command = [found[-1].resolve().parent / program, "-D", "data", *args]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, timeout=120, stdout=subprocess.DEVNULL)


@cache
def postgres():
    """One for the process."""
    server = Postgres("fsync=off").start()
    atexit.register(server.remove)
    return server


@cache
def extension_directory():
    """DuckDB's own signed builds, from the wheels that hold them."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    with duckdb.connect(config={"extension_directory": folder}) as con:
        for name in EXTENSIONS:
            [file] = Path(importlib.util.find_spec(f"duckdb_extension_{name}").origin).parent.rglob(
                "*.duckdb_extension"
            )
            con.install_extension(str(file))
    return folder


def output(kind, folder):
    """A dbt profile's, for a new warehouse."""
    name = f"db_{hashlib.md5(str(folder).encode()).hexdigest()}"
    if "postgres" in kind:
        postgres().rows(f"create database {name}")
    if kind == "postgres":
        return {"type": "postgres", **postgres().login, "dbname": name, "schema": "main", "threads": 2}
    Path(folder).mkdir(exist_ok=True)
    catalog = (
        "sqlite:catalog.sqlite"
        if kind == "ducklake-sqlite"
        else f"postgres:{_words({**postgres().login, 'dbname': name})}"
    )
    lake = {"path": f"ducklake:{catalog}", "alias": "warehouse", "options": {"data_path": f"{folder}/lake/"}}
    settings = {"extension_directory": extension_directory()}
    return {
        "type": "duckdb",
        "database": "warehouse",
        "attach": [lake],
        "extensions": ["ducklake"],
        "config_options": settings,
    }


def connect(output, folder):
    """Through DuckDB, so that one query serves for every warehouse."""
    con = duckdb.connect(config={"extension_directory": extension_directory()})
    if output["type"] == "postgres":
        login = {key: output[key] for key in ("host", "port", "user", "password", "dbname")}
        con.execute(f"attach '{_words(login)}' as warehouse (type postgres); use warehouse")
    else:
        [lake] = output["attach"]
        path = lake["path"].replace("sqlite:", f"sqlite:{folder}/")
        con.execute(f"attach '{path}' as warehouse (data_path '{lake['options']['data_path']}'); use warehouse")
    return con


def empty(output, folder):
    text = output.get("dbname") or output["attach"][0]["path"]
    if "sqlite:" in text:
        Path(folder, "catalog.sqlite").unlink(missing_ok=True)
    else:
        postgres().rows(
            "drop schema if exists raw, dq, main, other, public cascade; create schema public", text.split("=")[-1]
        )


def _words(login):
    return " ".join(f"{key}={value}" for key, value in login.items())
