"""JSON that holds something other than records: pages of an API, and tables kept by column."""

import json

import pandas as pd
import pytest
from batches import read, write

TREES = {"code": "varchar", "name": "varchar"}
FRAME = pd.DataFrame({"code": ["A", "B"], "name": ["ash", "elm"]})
PAGE = '{"data": [{"code": "A", "name": "ash"}]}'


def pages_file(folder, form, pages):
    if form == "line":
        return write(folder, "a.jsonl", "\n".join(pages))
    return write(folder, "a.json", f"[{', '.join(pages)}]")


@pytest.mark.parametrize("form", ["line", "page"])
def test_pages_are_one_batch(tmp_path, form):
    file = pages_file(tmp_path, form, [PAGE, '{"data": [], "error": null}', PAGE])
    assert read(file, TREES, records_at="data").rows == [("A", "ash")] * 2


@pytest.mark.parametrize("form", ["line", "page"])
@pytest.mark.parametrize("at", [0, 1, 2])
@pytest.mark.parametrize(
    "error",
    ['{"code": "secret"}', '{"data": null}', '{"data": {"a": 1}}', '"secret"', '{"data": [], "errors": ["secret"]}'],
)
def test_an_error_page_blocks(tmp_path, form, at, error):
    pages = [PAGE, PAGE]
    pages.insert(at, error)
    said = read(pages_file(tmp_path, form, pages), TREES, records_at="data").fault("format")
    assert f"{form} {at + 1} " in said and "again" in said and "secret" not in said


def test_a_page_that_was_cut_off_blocks(tmp_path):
    file = pages_file(tmp_path, "line", [PAGE, PAGE[:20]])
    assert "line 2" in read(file, TREES, records_at="data").fault("format")


@pytest.mark.parametrize("form", ["line", "page"])
def test_pages_without_the_setting_name_it(tmp_path, form):
    assert "`records_at`" in read(pages_file(tmp_path, form, [PAGE, PAGE]), TREES).fault("format")


@pytest.mark.parametrize("columns", [TREES, {}])
def test_a_deep_envelope_names_its_path(tmp_path, columns):
    said = read(write(tmp_path, "a.json", f'{{"ok": true, "body": {PAGE}}}'), columns).fault("format")
    assert "`records_at`" in said and "body.data" in said


def test_a_deep_envelope_may_share_a_name_with_its_rows(tmp_path):
    file = write(tmp_path, "a.json", f'{{"code": 200, "body": {PAGE}}}')
    assert "`records_at`" in read(file, TREES).fault("format")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("columns", [TREES, dict.fromkeys(TREES), {"code": "varchar", "name": "json"}, {}])
@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_json(),
        FRAME[:1].to_json(),
        FRAME[:0].to_json(),
        FRAME.set_axis(["x", "y"]).to_json(),
        FRAME.to_json(orient="index"),
        FRAME.to_json(orient="split"),
        FRAME[:1].to_json(orient="split"),
        FRAME.to_json(orient="split", index=False),
        json.dumps(FRAME.to_dict("list")),
        '{"code": {"0": "A", "1": "B"}, "name": {"1": "elm"}}',
    ],
)
def test_a_table_that_is_not_records_blocks(tmp_path, name, columns, text):
    said = read(write(tmp_path, name, text), columns).fault("format")
    assert 'orient="records"' in said and "elm" not in said


@pytest.mark.parametrize(
    "text",
    [
        '{"count": 2, "Code": ["A", "B"], "Name": ["ash", "elm"]}',
        '{"k1": {"code": "A", "name": "ash"}, "k2": {"code": "B"}}',
    ],
)
def test_the_contract_shows_a_table(tmp_path, text):
    assert 'orient="records"' in read(write(tmp_path, "a.json", text), TREES).fault("format")


@pytest.mark.parametrize(
    ("record", "columns"),
    [
        ({"id": 1, "tags": ["a", "b"], "sizes": [1, 2]}, {"id": "integer", "tags": None, "sizes": None}),
        ({"id": 1, "tags": ["a", "b"]}, {"tags": None}),
        ({"id": 1, "home": {"city": "x"}, "work": {"city": "y"}}, {}),
        ({"id": 1, "lines": [{"sku": "A"}]}, {"id": "integer"}),
        ({"id": 1, "owner": {"pets": [{"id": 2}]}}, {"id": "integer"}),
        ({"user": {"id": 1}, "device": {"os": "x"}}, {}),
        ({"tags": ["a", "b"], "sizes": [1]}, {}),
        ({"tags": ["a", "b"], "sizes": [1, 2]}, {"tags": "varchar[]", "sizes": "json"}),
        ({"home": {"city": "x"}, "work": {"city": "y"}}, {"home": "struct(city varchar)", "work": None}),
        ({"home": {"city": "x"}, "work": {"city": "y"}}, {"city": {"from_": "home.city", "optional": True}}),
        ([{"code": ["A", "B"], "name": ["ash", "elm"]}], {}),
    ],
)
def test_one_record_with_nested_values_loads(tmp_path, record, columns):
    assert read(write(tmp_path, "a.json", json.dumps(record)), columns).batch.rows == 1
