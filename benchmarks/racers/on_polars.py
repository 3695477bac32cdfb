"""What the peers that run on Polars share."""

from datetime import datetime, timedelta, timezone

import polars as pl
import work

CUSTOMERS = pl.read_parquet("customers.parquet")["id"]
_TYPES = {"varchar": pl.String, "bigint": pl.Int64, "double": pl.Float64, "integer": pl.Int32}


def schema(types):
    return {name: _TYPES.get(kind, pl.Datetime("us", "UTC")) for name, kind in types.items()}


SCHEMA = schema(work.TYPES)
TIMES_AS_TEXT = SCHEMA | {"updated_at": pl.String}
EMAIL = f"^{work.EMAIL}$"


def read(form, paths):
    if form == "parquet":
        return pl.read_parquet(paths)
    if form == "xlsx":
        frame = pl.read_excel(paths[0], schema_overrides=SCHEMA | {"updated_at": pl.Datetime("us")})
        return frame.with_columns(pl.col("updated_at").dt.replace_time_zone("UTC"))
    if form == "european":
        frame = pl.read_csv(paths[0], schema=TIMES_AS_TEXT, separator=";", decimal_comma=True)
        return with_times(frame, work.DAY_FIRST)
    if form == "jsonl":
        return with_times(pl.read_ndjson(paths[0], schema=TIMES_AS_TEXT))
    if form == "nested":
        return with_times(_nested(paths[0]))
    return pl.scan_csv(paths, schema=schema(work.types(form))).collect()


def _nested(path):
    holders = {}
    for name, (holder, key) in work.NESTED.items():
        holders.setdefault(holder, {})[key] = SCHEMA[name]
    outer = {name: kind for name, kind in TIMES_AS_TEXT.items() if name not in work.NESTED}
    frame = pl.read_ndjson(path, schema=outer | {holder: pl.Struct(keys) for holder, keys in holders.items()})
    inner = {name: pl.col(holder).struct.field(key) for name, (holder, key) in work.NESTED.items()}
    return frame.with_columns(**inner).select(*SCHEMA)


def from_records(records):
    return with_times(pl.from_dicts(records, schema=TIMES_AS_TEXT))


def with_times(frame, written=None):
    return frame.with_columns(pl.col("updated_at").str.to_datetime(written, time_unit="us", time_zone="UTC"))


def oldest_fresh():
    return datetime.now(timezone.utc) - timedelta(hours=work.MAX_LAG_HOURS)
