"""Zip files."""

import gzip
import io
import os
import stat
import tempfile
import zipfile

import pandas as pd
import pytest
from batches import read, write

from python_gate.inputs import archives

IDS = {"id": "integer"}
CSV = b"id\n1\n"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook():
    buffer = io.BytesIO()
    pd.DataFrame({"id": [5]}).to_excel(buffer, index=False, engine="openpyxl")
    return buffer.getvalue()


def with_field(archive, offset, value):
    """The archive with other bytes in its first member's entry in the directory."""
    at = archive.index(b"PK\x01\x02") + offset
    return archive[:at] + value + archive[at + len(value) :]


def link():
    member = zipfile.ZipInfo("b.csv")
    member.external_attr = stat.S_IFLNK << 16
    return member


def test_a_zip_is_one_batch(tmp_path):
    members = {
        "in/": b"",
        "in/a.csv": CSV,
        "b.JSONL": b'{"id": 2}\n',
        "c.csv.gz": gzip.compress(b"id\n3\n"),
        "d.parquet": pd.DataFrame({"id": [4]}).to_parquet(),
        "e.xlsx": workbook(),
        "__MACOSX/in/._a.csv": b"\0\5",
        "in/.DS_Store": b"\0\0",
    }
    found = read([write(tmp_path, "a.zip", zipped(members)), write(tmp_path, "z.csv", "id\n6\n")], IDS)
    assert found.columns == {"id": list("123456")}
    assert found.places[:2] == ["a.zip/in/a.csv line 2", "a.zip/b.JSONL line 1"]


def test_members_are_read_as_files_are(tmp_path):
    file = write(tmp_path, "download", zipped({"a.csv": "id,name\n1,café\nbad\n".encode("cp1252")}))
    found = read(file, IDS, encoding="cp1252")
    assert (found.columns["name"][0], found.malformed) == ("café", ["bad"])


def test_a_workbook_under_any_name_is_no_archive(tmp_path):
    assert read(write(tmp_path, "a.zip", workbook()), IDS).columns == {"id": ["5"]}


def test_names_are_not_paths(tmp_path, monkeypatch):
    spool = write(tmp_path, "spool/keep", "").parent
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    file = write(tmp_path, "a.zip", zipped({"../../up.csv": CSV, f"{tmp_path}/abs.csv": CSV, "it's\n[1].csv": CSV}))
    found = read(file, IDS)
    assert found.batch.rows == 3 and "\n" not in found.places[2]
    assert (sorted(os.listdir(tmp_path)), os.listdir(spool)) == (["a.zip", "spool"], ["keep"])


REFUSED = {
    "a.zip holds no files": zipped({}),
    "a.zip/b.json is not valid JSON": zipped({"a.csv": CSV, "b.json": b"[{"}),
    "a.zip/b.html is not a data file": zipped({"a.csv": CSV, "b.html": CSV}),
    "a.zip/b.csv is not a data file": zipped({link(): b"id"}),
    "a.zip/b.csv is a zip inside a zip": zipped({"b.csv": zipped({"a.csv": CSV})}),
    "gzip file inside a gzip": zipped({"b.csv.gz": gzip.compress(gzip.compress(CSV))}),
    "a.zip/a.csv is encrypted": with_field(zipped({"a.csv": CSV}), 8, b"\1"),
    "a.zip/a.csv is compressed in a way": zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2),
    "a.zip is a damaged": zipped({"a.csv": CSV})[:-9],
    "is a damaged": b"id\n1\n",
    "damaged or unfinished zip": with_field(zipped({"a.csv": CSV * 9999}), 24, b"\5\0\0\0"),  # it understates its size
    "OpenDocument": zipped({"mimetype": b"x", "content.xml": b"", "META-INF/manifest.xml": b""}),
    "Office file other than xlsx": zipped({"[Content_Types].xml": b"", "xl/workbook.bin": b""}),
    "limit is 1,000": zipped({f"{number}.csv": CSV for number in range(1001)}),
    "limit of 2 GiB": with_field(zipped({"a.csv": CSV}), 24, b"\0\0\0\xf0"),
}


@pytest.mark.parametrize("says", REFUSED)
def test_refused(tmp_path, says):
    assert says in read(write(tmp_path, "a.zip", REFUSED[says]), IDS).fault("format")


@pytest.mark.parametrize(
    "members",
    [
        {"a.csv": CSV * 1200, "b.csv": CSV * 1200},
        {"a.csv.gz": gzip.compress(CSV * 1200), "b.csv": gzip.compress(CSV * 1200)},
        {"a.xlsx": zipped({"xl/workbook.xml": b" " * 12_000})},
    ],
)
def test_the_limit_counts_all_that_is_unpacked(tmp_path, monkeypatch, members):
    monkeypatch.setattr(archives, "MAX_UNPACKED", 10_000)
    assert "unpacks to more than" in read(write(tmp_path, "a.zip", zipped(members)), IDS).fault("format")
