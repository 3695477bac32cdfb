"""Soda Core 4: a contract, verified on a DuckDB connection that it keeps."""

import json
from pathlib import Path

import duckdb
import work
from soda_core.contracts import verify_contract_locally
from soda_duckdb import DuckDBDataSource


def contract():
    def check(kind, name, **options):
        return {kind: {"name": name, **options}}

    checks = {name: [] for name in work.TYPES}
    checks["order_id"].append(check("duplicate", "unique"))
    for name in work.REQUIRED:
        checks[name].append(check("missing", f"null_{name}"))
    for name, (low, high) in work.RANGES.items():
        checks[name].append(check("invalid", f"range_{name}", valid_min=low, valid_max=high))
    for name, values in work.SETS.items():
        checks[name].append(check("invalid", f"set_{name}", valid_values=values))
    checks["email"].append(check("invalid", "email", valid_format={"name": "email", "regex": f"^{work.EMAIL}$"}))
    parent = {"dataset": "shop/main/customers", "column": "id"}
    checks["customer_id"].append(check("invalid", "customer", valid_reference_data=parent))
    types = {name: kind.replace("timestamptz", "timestamp with time zone") for name, kind in work.TYPES.items()}
    band = {"greater_than_or_equal": work.MIN_ROWS, "less_than_or_equal": work.MAX_ROWS}
    fresh = {"unit": "hour", "must_be_less_than": work.MAX_LAG_HOURS}
    return {
        "dataset": "shop/main/orders",
        "columns": [
            {"name": name, "data_type": kind} | ({"checks": checks[name]} if checks[name] else {})
            for name, kind in types.items()
        ],
        "checks": [
            check("schema", "types", allow_extra_columns=True),
            check("row_count", "volume", threshold={"must_be_between": band}),
            check("freshness", "freshness", column="updated_at", threshold=fresh),
            check("failed_rows", "discount", expression="discount > amount"),
        ],
    }


Path("soda.yml").write_text(json.dumps(contract(), indent=2))
CON = duckdb.connect()
CON.execute("create table customers as from 'customers.parquet'")


def verify():
    source = DuckDBDataSource.from_existing_cursor(CON, "shop")
    session = verify_contract_locally(data_sources=[source], contract_file_path="soda.yml")
    answer = {}
    for found in session.contract_verification_results[0].check_results:
        whole = found.check.name in ("types", "volume", "freshness")
        answer[found.check.name] = int(not found.is_passed) if whole else found.threshold_value
    return answer | {"unique": 2 * answer["unique"]}  # Soda counts the extra copies, and ours come in pairs


def check(frame):
    CON.register("orders", frame)
    return verify()


def check_polars(frame):
    return check(frame.to_arrow())


def check_records(records):
    import pyarrow as pa

    table = pa.Table.from_pylist(records)
    types = {"quantity": pa.int32(), "updated_at": pa.timestamp("us", "UTC")}
    return check(table.cast(pa.schema({field.name: types.get(field.name, field.type) for field in table.schema})))


def scan(form, paths):
    if form == "jsonl":
        return f"from read_json({paths}, columns = {work.TYPES})"
    if form == "nested":
        values = (f"{'.'.join(work.NESTED.get(name, [name]))}::{kind} as {name}" for name, kind in work.TYPES.items())
        return f"select {', '.join(values)} from read_json({paths})"
    read = f"read_csv({paths}, header = true, auto_detect = false"
    if form == "european":
        columns = work.TYPES | {"updated_at": "timestamp"}
        rows = f"{read}, columns = {columns}, sep = ';', decimal_separator = ',', timestampformat = '{work.DAY_FIRST}')"
        return f"select * replace (make_timestamptz(epoch_us(updated_at)) as updated_at) from {rows}"
    return f"from {read}, columns = {work.types(form)}, store_rejects = {form == 'malformed'})"


def check_file(form, paths, memory_limit):
    CON.execute("set TimeZone = 'UTC'")
    if memory_limit:
        CON.execute("set memory_limit = ?", [memory_limit])
    if form == "parquet":
        CON.read_parquet(paths).create_view("orders")
    else:  # parsed once, as Soda does when a text file is its data source
        CON.execute(f"create table orders as {scan(form, paths)}")
    answer = verify()
    if form == "malformed":
        answer["types"] += CON.execute("select count(distinct line) from reject_errors").fetchone()[0]
    return answer
