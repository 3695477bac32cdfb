"""The gate before a real dlt pipeline."""

import shutil

import dlt
import pandas as pd
import pytest
from dlt.pipeline.exceptions import PipelineStepFailed
from dlt.pipeline.helpers import retry_load
from projects import ROOT, query, run

from python_gate import DataQualityError, Gate
from python_gate.integrations.dlt import screened


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    ignored = shutil.ignore_patterns(".dq", ".dlt", "*.duckdb*")
    return shutil.copytree(ROOT / "examples/dlt", tmp_path_factory.mktemp("dlt") / "example", ignore=ignored)


@pytest.fixture
def pipeline(example, tmp_path):
    (example / "warehouse.duckdb").unlink(missing_ok=True)
    destination = dlt.destinations.duckdb(str(example / "warehouse.duckdb"))
    return dlt.pipeline("test", str(tmp_path), destination=destination, dataset_name="raw")


def test_the_example_prints_what_its_page_shows(example):
    done = run(example, "python", "pipeline.py")
    assert done.returncode == 0, done.stderr
    assert f"```text\n{done.stdout}```" in (example / "README.md").read_text()


def test_a_blocked_batch_is_not_retried_and_moves_no_cursor(example, pipeline):
    asked = []

    @dlt.resource(name="orders", write_disposition="append")
    def orders(amount, cursor=dlt.sources.incremental("id", initial_value=0)):  # noqa: B008
        asked.append(cursor.last_value)
        yield [{"id": number, "amount": amount, "lines": [{"sku": "a"}]} for number in range(1, len(asked) + 1)]

    gate = Gate(example)
    pipeline.run(screened(orders(1), "shop.orders", gate))
    with pytest.raises(PipelineStepFailed) as raised:
        pipeline.run(screened(orders(-777), "shop.orders", gate))
    assert not retry_load(("extract", "load"))(raised.value) and "777" not in str(raised.value)
    assert isinstance(raised.value.exception, DataQualityError)
    pipeline.run(screened(orders(1), "shop.orders", gate))
    assert asked == [0, 1, 1]
    assert query(example, "select id, (select count(*) from raw.orders__lines) from raw.orders order by 1") == [
        (1, 3),
        (2, 3),
        (3, 3),
    ]


def test_frames_are_one_batch(example, pipeline):
    pages = [pd.DataFrame({"id": [1, 2], "amount": [1.0, 2.0]}), pd.DataFrame({"id": [3, 4], "amount": [-1.0, 2.0]})]
    pipeline.run(screened(dlt.resource(pages, name="orders"), "shop.orders", Gate(example)))
    assert query(example, "select id from raw.orders order by 1") == [(1,), (2,), (4,)]
    assert len(Gate(example).batches("shop.orders")) == 1
