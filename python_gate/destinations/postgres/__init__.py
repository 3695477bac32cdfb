"""A Postgres server. A batch is read and typed in this process, and judged there."""

from importlib.util import find_spec

from python_gate.errors import ContractError

if find_spec("psycopg") is None:
    raise ContractError(
        'The dbt target is Postgres, and psycopg is missing. In a clone of dq-gate, `pip install ".[postgres]"`.'
    )
