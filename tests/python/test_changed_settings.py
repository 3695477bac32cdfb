"""What has landed stays right when the settings that read it are edited."""

import pytest
from projects import make_project, query

from python_gate import DataQualityError, Gate

QUARANTINE = {"row_failures": "quarantine", "max_quarantine_rate": 1}
MERGE = {"load": "merge", "key": "id", **QUARANTINE}


def column(name, data_type, **settings):
    return {"name": name, "data_type": data_type, "config": {"meta": {"dq": settings}}}


def source(name, *columns, **settings):
    return {"name": name, "columns": list(columns), "config": {"meta": {"dq": settings}}}


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    key = column("id", "integer")
    before = [
        source("total", key, **QUARANTINE),
        source("heading", key),
        source("money", key, column("amount", "decimal(9,2)"), **QUARANTINE),
        source("text", key, column("amount", "varchar")),
        source("net", key, column("amount", "double", **{"from": "Gross"}), **QUARANTINE),
        source("stored", key),
        source("partial", key, column("size", "integer"), **MERGE),
    ]
    gate = Gate(make_project(folder, before))
    (folder / "total.csv").write_text("id,amount\n1,2\n2,3\nTotal,5\n")
    gate.load("s.total", folder / "total.csv")
    gate.load("s.heading", [{"id": 1, "Betrag": 2.5, "shop": {"town": "Oslo"}}])
    gate.load("s.money", [{"id": 1, "amount": "2.00"}, {"id": 2, "amount": "$1,200.50"}])
    gate.load("s.text", [{"id": 1, "amount": "1.500"}])
    gate.load("s.net", [{"id": 1, "Gross": 10, "Net": 8}, {"id": "x", "Gross": 20, "Net": 16}])
    gate.load("s.stored", [{"id": 1, "Order Date": "2026-03-01"}])
    gate.load("s.partial", [{"id": 1, "size": 1, "name": "ash"}])
    gate.load("s.partial", [{"id": 1, "size": 1.5}, {"id": 2, "size": 2, "name": "elm"}])
    renamed = [column("amount", "double", **{"from": "Betrag"}), column("town", "varchar", **{"from": "shop.town"})]
    after = [
        source("total", key, skip_lines="Total,.*", **QUARANTINE),
        source("heading", key, *renamed),
        source("money", key, column("amount", "decimal(9,2)", unit="$"), **QUARANTINE),
        source("text", key, column("amount", "decimal(9,3)", decimal_mark=",")),
        source("net", key, column("amount", "double", **{"from": "Net"}), null_values=["x"], **QUARANTINE),
        source("stored", key, column("order_date", "date")),
        source("partial", key, column("size", "double"), **MERGE),
    ]
    return folder, Gate(make_project(folder, after, package=False))


def test_a_file_that_is_read_in_another_way_does_not_land_twice(edited):
    folder, gate = edited
    for call in (gate.check, gate.load):
        try:
            result = call("s.total", folder / "total.csv")
        except DataQualityError as error:
            result = error.result
        assert (result.status, "the same file" in str(result)) == ("blocked", True)
    query(folder, "delete from raw.total")
    assert gate.load("s.total", folder / "total.csv").loaded == 2


def test_a_batch_is_known_by_its_own_headings(edited):
    _, gate = edited
    assert gate.load("s.heading", [{"id": 1, "Betrag": 2.5, "shop": {"town": "Oslo"}}]).status == "already_loaded"


def test_a_replay_reads_the_digits_behind_a_new_unit(edited):
    folder, gate = edited
    assert gate.quarantine.replay("s.money").loaded == 1
    assert query(folder, "select amount::double from raw.money order by id") == [(2.0,), (1200.5,)]


def test_stored_text_is_not_read_against_the_columns_settings(edited):
    folder, gate = edited
    gate.load("s.text", [{"id": 2, "amount": "2,5"}])
    assert query(folder, "select amount from raw.text where id = 1") == [("1.500",)]


def test_a_replay_does_not_land_the_value_of_the_heading_that_was_meant_before(edited):
    folder, gate = edited
    with pytest.raises(DataQualityError, match="'Net'"):
        gate.quarantine.replay("s.net")
    assert query(folder, "select amount from raw.net") == [(10.0,)]


def test_a_heading_that_the_table_has_as_a_column_is_named(edited):
    _, gate = edited
    assert "rename that column in the table" in str(gate.check("s.stored", [{"id": 2, "Order Date": "2026-03-02"}]))


def test_a_replayed_record_keeps_the_stored_value_of_a_key_that_it_lacked(edited):
    folder, gate = edited
    assert gate.quarantine.replay("s.partial").loaded == 1
    assert query(folder, "select size, name from raw.partial order by id") == [(1.5, "ash"), (2, "elm")]
