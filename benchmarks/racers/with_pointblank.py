"""pointblank on Polars, collecting no extracts."""

import pointblank as pb
import polars as pl
import work
from racers.on_polars import CUSTOMERS, EMAIL, SCHEMA, oldest_fresh, read

TYPES = pb.Schema(columns=[(name, str(kind)) for name, kind in SCHEMA.items()])


def judge(frame):
    plan = pb.Validate(frame).col_schema_match(TYPES, brief="types").rows_distinct("order_id", brief="unique")
    plan = plan.specially(lambda data: work.MIN_ROWS <= data.height <= work.MAX_ROWS, brief="volume")
    plan = plan.specially(lambda data: data["updated_at"].max() >= oldest_fresh(), brief="freshness")
    for name in work.REQUIRED:
        plan = plan.col_vals_not_null(name, brief=f"null_{name}")
    for name, bounds in work.RANGES.items():
        plan = plan.col_vals_between(name, *bounds, na_pass=True, brief=f"range_{name}")
    for name, values in work.SETS.items():
        plan = plan.col_vals_in_set(name, [*values, None], brief=f"set_{name}")
    plan = plan.col_vals_regex("email", EMAIL, na_pass=True, brief="email")
    plan = plan.col_vals_le("discount", pb.col("amount"), na_pass=True, brief="discount")
    plan = plan.col_vals_expr(pl.col("customer_id").is_in(CUSTOMERS.implode()).fill_null(True), brief="customer")
    done = plan.interrogate(collect_extracts=False, collect_tbl_checked=False)
    return {step.brief: step.n_failed for step in done.validation_info}


def check(frame):
    return judge(pl.from_pandas(frame))


def check_file(form, paths, _):
    return judge(read(form, paths))
