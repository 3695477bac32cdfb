"""Real dbt can't see temporary tables, so it tests a copy of the table as it will be, in the schema where it builds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from python_gate import sql
from python_gate.contract import Contract, Place, Project, Test
from python_gate.database import Db
from python_gate.errors import SqlError
from python_gate.project import commands
from python_gate.result import Verdict
from python_gate.sql import Relation

# Those of this session, and of sessions that have died.
_LEFT = """
    select cast(cast(oid as regclass) as text) from pg_class
    where relname ~ '^_dq_batch_[0-9]+_[0-9]+$' and relkind = 'r' and split_part(relname, '_', 4) not in (
        select cast(pid as text) from pg_stat_activity where pid <> pg_backend_pid()
    )
"""


def verdicts(
    db: Db, project: Project, contract: Contract, tables: Mapping[Place, Relation], tests: Sequence[Test]
) -> dict[str, Verdict]:
    schema = project.target.schema
    [(session,)] = db.rows("select pg_backend_pid()")
    names = {place: f"_dq_batch_{session}_{at}" for at, place in enumerate(tables)}
    try:
        db.create_schema(sql.name(schema))
        for place, rows in tables.items():
            db.rows(f"create unlogged table {sql.name(schema, names[place])} as select * from {rows}")
        return commands.verdicts(project, tests, f"{__name__}:run_tests", contract.unique_id, schema, names)
    finally:
        for (table,) in db.rows(_LEFT):
            with suppress(SqlError):  # another role's
                db.rows(f"drop table if exists {table}")


def run_tests(
    options: list[str], unique_ids: Sequence[str], source_id: str, schema: str, names: Mapping[Place, str]
) -> dict[str, Verdict] | str:
    """Runs in dbt's process."""
    from python_gate.project import dbt_tests

    def redirect(manifest: Any) -> None:
        for node in (*manifest.sources.values(), *manifest.nodes.values()):
            if name := names.get((node.database, node.schema, node.identifier)):
                node.schema = schema
                setattr(node, "identifier" if node.resource_type == "source" else "alias", name)

    return dbt_tests.run(options, unique_ids, batch_for=source_id, redirect=redirect)
