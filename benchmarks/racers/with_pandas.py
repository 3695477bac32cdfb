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


def typed(frame, written="ISO8601"):
    dtypes = {name: DTYPES[kind] for name, kind in work.TYPES.items() if kind in DTYPES}
    return frame.astype(dtypes).assign(updated_at=pd.to_datetime(frame["updated_at"], format=written, utc=True))


def check_records(records):
    return check(typed(pd.DataFrame(records)))


def read(form, path, malformed):
    if form == "parquet":
        return typed(pd.read_parquet(path))
    if form == "xlsx":
        return typed(pd.read_excel(path, engine="calamine"))
    if form in ("jsonl", "nested"):
        frame = pd.read_json(path, lines=True, engine="pyarrow", dtype_backend="pyarrow")
        paths = work.NESTED if form == "nested" else {}
        return typed(frame.assign(**{name: frame[holder].struct.field(key) for name, (holder, key) in paths.items()}))
    dtypes = {name: DTYPES[kind] for name, kind in work.types(form).items() if kind in DTYPES}
    if form == "european":
        return typed(pd.read_csv(path, engine="pyarrow", dtype=dtypes, sep=";", decimal=","), work.DAY_FIRST)
    return pd.read_csv(path, engine="pyarrow", dtype=dtypes, on_bad_lines=lambda line: malformed.append(line) or "skip")


def check_file(form, paths, _):
    malformed = []
    answer = check(pd.concat([read(form, path, malformed) for path in paths], ignore_index=True))
    return answer | {"types": answer["types"] + len(malformed)}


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
