"""Spark's catalog, for a batch that is a Spark DataFrame.

Nothing here is imported unless the dbt target is Spark.
"""

from importlib.util import find_spec

from python_gate.errors import ContractError

if find_spec("pyspark") is None:
    raise ContractError(
        'The dbt target is Spark, and pyspark is missing. In a clone of dq-gate, `pip install ".[spark]"`.'
    )
