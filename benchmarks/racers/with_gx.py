"""Great Expectations on pandas: one suite, an ephemeral context, and no progress bars."""

from datetime import datetime, timedelta, timezone

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
import work
from great_expectations.data_context.types.base import ProgressBarsConfig

DTYPES = {"varchar": "str", "bigint": "Int64", "double": "float64", "integer": "int32"}
TYPES = {"varchar": "str", "bigint": "int64", "double": "float64", "integer": "int32", "timestamptz": "Timestamp"}
CUSTOMERS = pd.read_parquet("customers.parquet")["id"]
OLDEST_FRESH = datetime.now(timezone.utc) - timedelta(hours=work.MAX_LAG_HOURS)


def expectations():
    for name, kind in work.TYPES.items():
        yield "types", gxe.ExpectColumnValuesToBeOfType(column=name, type_=TYPES[kind])
    yield "volume", gxe.ExpectTableRowCountToBeBetween(min_value=work.MIN_ROWS, max_value=work.MAX_ROWS)
    yield "freshness", gxe.ExpectColumnMaxToBeBetween(column="updated_at", min_value=OLDEST_FRESH)
    yield "unique", gxe.ExpectColumnValuesToBeUnique(column="order_id")
    for name in work.REQUIRED:
        yield f"null_{name}", gxe.ExpectColumnValuesToNotBeNull(column=name)
    for name, (low, high) in work.RANGES.items():
        yield f"range_{name}", gxe.ExpectColumnValuesToBeBetween(column=name, min_value=low, max_value=high)
    for name, values in work.SETS.items():
        yield f"set_{name}", gxe.ExpectColumnValuesToBeInSet(column=name, value_set=values)
    yield "email", gxe.ExpectColumnValuesToMatchRegex(column="email", regex=f"^{work.EMAIL}$")
    yield "customer", gxe.ExpectColumnValuesToBeInSet(column="known_customer", value_set=[True])
    pair = {"column_A": "amount", "column_B": "discount", "or_equal": True, "ignore_row_if": "either_value_is_missing"}
    yield "discount", gxe.ExpectColumnPairValuesAToBeGreaterThanB(**pair)


CONTEXT = gx.get_context(mode="ephemeral")
CONTEXT.variables.progress_bars = ProgressBarsConfig(globally=False)
BATCHES = (
    CONTEXT.data_sources.add_pandas("shop").add_dataframe_asset("orders").add_batch_definition_whole_dataframe("all")
)
SUITE = gx.ExpectationSuite("orders")
for check_name, expectation in expectations():
    expectation.meta = {"check": check_name}
    SUITE.add_expectation(expectation)


def check(frame):
    # As a value set, the customers would cost it seconds a run, so pandas looks them up.
    frame = frame.assign(known_customer=frame["customer_id"].isin(CUSTOMERS) | frame["customer_id"].isna())
    answer = dict.fromkeys(work.SOUND + work.FAULTS, 0)
    for found in BATCHES.get_batch({"dataframe": frame}).validate(SUITE, result_format="BASIC").results:
        answer[found.expectation_config.meta["check"]] += found.result.get("unexpected_count", not found.success)
    return answer


def check_file(form, paths, _):
    dtypes = {name: DTYPES[kind] for name, kind in work.TYPES.items() if kind in DTYPES}
    return check(pd.read_csv(paths[0], engine="pyarrow", dtype=dtypes))
