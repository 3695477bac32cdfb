"""Careful hand-written pandas: one vectorised mask a rule."""

import numpy as np
import pandas as pd
import work

CUSTOMERS = pd.read_parquet("customers.parquet")["id"]
DTYPES = {"varchar": "str", "bigint": "Int64", "double": "float64", "integer": "int32"}


def masks(frame):
    def outside(name, inside):
        return frame[name].notna() & ~inside

    found = {
        "unique": outside("order_id", ~frame["order_id"].duplicated(keep=False)),
        **{f"null_{name}": frame[name].isna() for name in work.REQUIRED},
        **{f"range_{name}": outside(name, frame[name].between(*bounds)) for name, bounds in work.RANGES.items()},
        **{f"set_{name}": outside(name, frame[name].isin(values)) for name, values in work.SETS.items()},
        "email": outside("email", frame["email"].str.fullmatch(work.EMAIL)),
        "discount": frame["discount"] > frame["amount"],
        "customer": outside("customer_id", frame["customer_id"].isin(CUSTOMERS)),
    }
    return {name: mask.to_numpy(bool) for name, mask in found.items()}


def batch_faults(frame):
    age = pd.Timestamp.now("UTC") - frame["updated_at"].max()
    return {
        "types": sum(frame[name].dtype != DTYPES[kind] for name, kind in work.TYPES.items() if kind in DTYPES),
        "volume": int(not work.MIN_ROWS <= len(frame) <= work.MAX_ROWS),
        "freshness": int(age > pd.Timedelta(hours=work.MAX_LAG_HOURS)),
    }


def check(frame):
    return batch_faults(frame) | {name: np.count_nonzero(mask) for name, mask in masks(frame).items()}


def check_file(path, _):
    dtypes = {name: DTYPES[kind] for name, kind in work.TYPES.items() if kind in DTYPES}
    return check(pd.read_csv(path, engine="pyarrow", dtype=dtypes))


def load(frame):
    import pyarrow as pa
    from racers.bare import insert

    if any(batch_faults(frame).values()):
        raise ValueError("The batch is blocked.")
    found = masks(frame)
    bad = np.logical_or.reduce(list(found.values()))
    rejected = frame[bad].assign(**{f"fails_{name}": mask[bad] for name, mask in found.items()})
    good = pa.Table.from_pandas(frame[~bad], preserve_index=False)
    insert(orders=good, rejected=pa.Table.from_pandas(rejected, preserve_index=False))
    return len(rejected)
