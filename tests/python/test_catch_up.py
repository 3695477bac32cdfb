"""Under `append`, a list of files lands each file once."""

import datetime as dt
from pathlib import Path

import pytest
from projects import make_project, query, table, write

from python_gate import DataQualityError, Gate

MONDAY = dt.datetime(2026, 3, 2, 8, tzinfo=dt.timezone.utc)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tables = [table(name, {"id": "integer"}) for name in ("drop", "copies")]
    return make_project(tmp_path_factory.mktemp("catch_up"), tables, package=False)


def test_a_folder_is_caught_up(folder, tmp_path):
    gate = Gate(folder)
    write(tmp_path, {f"{n}.csv": f"id\n{n}\n" for n in range(1, 6)})
    one, two, three, four, five = sorted(tmp_path.iterdir())
    gate.load("s.drop", [one, two], as_of=MONDAY)
    assert gate.load("s.drop", [one, two]).status == gate.load("s.drop", two).status == "already_loaded"
    result = gate.load("s.drop", iter([one, two.rename(tmp_path / "renamed.csv"), three]), as_of=MONDAY)
    assert (result.loaded, result.left_out) == (1, ("1.csv", "renamed.csv")) and "renamed.csv" in str(result)
    with pytest.raises(DataQualityError, match="an old file"):
        gate.load("s.drop", three)
    write(tmp_path, {"saved again.csv": 'ID\r\n"3"\r\n', "6.csv": "id\n6\n"})
    assert gate.check("s.drop", [tmp_path / "saved again.csv", tmp_path / "6.csv"]).left_out == ("saved again.csv",)
    gate.load("s.drop", [{"id": 4}])  # no file was noted, as in history format 1
    assert gate.load("s.drop", [one, four, five]).left_out == ("1.csv", "4.csv")
    assert query(folder, "select id from raw.drop order by 1") == [(n,) for n in range(1, 6)]
    gate.undo("s.drop", result.batch_id, "the wrong day")
    assert gate.load("s.drop", [one, three]).loaded == 1


def test_of_equal_files_in_a_list_one_lands(folder, tmp_path):
    gate = Gate(folder)
    write(tmp_path, {"a.csv": "id\n1\n", "b.csv": "id\n2\n", "a (1).csv": "id\n1\n"})
    files = [tmp_path / name for name in ("a.csv", "b.csv", "a (1).csv", "b.csv")]
    assert gate.check("s.copies", files, batch_id="all of them").loaded == 4
    assert [Path(name).name for name in gate.load("s.copies", files).left_out] == ["a (1).csv", "b.csv"]
    assert gate.load("s.copies", files).status == "already_loaded"
    assert query(folder, "select id from raw.copies order by 1") == [(1,), (2,)]
