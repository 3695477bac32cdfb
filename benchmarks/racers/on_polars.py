"""What the peers that run on Polars share."""

from datetime import datetime, timedelta, timezone

import polars as pl
import work

CUSTOMERS = pl.read_parquet("customers.parquet")["id"]
_TYPES = {"varchar": pl.String, "bigint": pl.Int64, "double": pl.Float64, "integer": pl.Int32}
SCHEMA = {name: _TYPES.get(kind, pl.Datetime("us", "UTC")) for name, kind in work.TYPES.items()}
EMAIL = f"^{work.EMAIL}$"


def read(path):
    return pl.read_csv(path, schema=SCHEMA)


def oldest_fresh():
    return datetime.now(timezone.utc) - timedelta(hours=work.MAX_LAG_HOURS)
