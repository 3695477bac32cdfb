"""Getting at a Postgres server, as the dbt profile says. The password is read for each call, and kept nowhere."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg

from python_gate.contract import Project
from python_gate.destinations.duckdb.db import local_db
from python_gate.destinations.postgres.db import PostgresDb, worded
from python_gate.errors import ContractError, SqlError, WarehouseError
from python_gate.inputs.workbench import scratch
from python_gate.job import TableShape
from python_gate.project import credentials
from python_gate.sql import Relation

_OLDEST = 150000  # as Postgres numbers its versions; 15 brought `merge`


class Server:
    exists = True

    def __init__(self, project: Project) -> None:
        self._project = project
        self._login = dict(project.target.login)
        place = repr([self._login.get(key) for key in ("host", "port", "dbname")])
        self.state_dir = project.state_dir(place)
        self.crash_dir = self.state_dir / "running"
        self.known_shapes: dict[Relation, TableShape] = {}

    @contextmanager
    def connect(self, reads_other_tables: bool = False) -> Iterator[PostgresDb]:
        """Temporary tables and locks go with the connection, however the call ends."""
        with closing(self._connection()) as con, scratch() as workbench:
            if con.info.server_version < _OLDEST:
                raise ContractError(f"The gate needs Postgres 15 or newer, and {self._address} is older. Upgrade it.")
            if role := self._login.get("role"):
                try:
                    with worded(con):
                        con.execute(f"set role {role}".encode())
                except SqlError as error:
                    raise ContractError(
                        f"Postgres refused the profile's `role`: {error}\nGrant it, or remove it."
                    ) from None
            yield PostgresDb(con, local_db(workbench))

    @property
    def _address(self) -> str:
        return f"{self._login['host']}:{self._login['port']}"

    def _connection(self) -> psycopg.Connection[Any]:
        options: dict[str, Any] = {key: value for key, value in self._login.items() if key not in ("role", "retries")}
        password = credentials.password(self._project)
        attempt = 0
        while True:
            try:
                return psycopg.connect(**options, password=password, autocommit=True, prepare_threshold=None)
            except psycopg.Error as error:
                cause = str(error).strip().splitlines()[0]
            if attempt >= int(self._login.get("retries", 0)):
                raise WarehouseError(
                    f"Can't connect to Postgres at {self._address}: {cause}\n"
                    "Nothing was written. Check the server and the profile, then run this again."
                )
            time.sleep(attempt**2)
            attempt += 1
