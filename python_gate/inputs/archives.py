"""Zip files: telling an archive from a workbook, and copying its members out under limits."""

from __future__ import annotations

import gzip
import stat
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from python_gate.inputs.source import MAX_MEMBERS, MAX_UNPACKED, Unreadable

MARKS = (b"PK\x03\x04", b"PK\x05\x06")  # an empty zip starts with the second
_DATA_SUFFIXES = ("", ".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks the others with no bound on memory
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)
_ENCRYPTED = 0x1
_UNPACK = "Unpack it, and give the paths of its data files."


def suffix(name: str) -> str:
    """What a file's name says about its format."""
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def is_workbook(path: Path, name: str) -> bool:
    """Tells an xlsx file from an archive, and refuses the other documents that are zip files inside."""
    with _open(path, name) as archive:
        names = set(archive.namelist())
    if "xl/workbook.xml" in names:
        return True
    if "[Content_Types].xml" in names:
        raise Unreadable(f"{name} is an Office file other than xlsx. Save it as xlsx or CSV.")
    if {"mimetype", "content.xml"} <= names:
        raise Unreadable(f"{name} is an OpenDocument file, such as .ods. Save it as xlsx or CSV.")
    return False


class Archive:
    """`spool` makes each copy's path, so that a member's name is only ever a label."""

    def __init__(self, path: Path, name: str, spool: Callable[[], Path]):
        self._path = path
        self._name = name
        self._spool = spool
        self._unpacked = 0

    def unpack(self) -> list[tuple[Path, str]]:
        """The uncompressed copy and the name of each file, in the archive's order."""
        with _open(self._path, self._name) as archive:
            members = [member for member in archive.infolist() if not _is_clutter(member)]
            if not members:
                raise Unreadable(f"{self._name} holds no files. Export it again.")
            if len(members) > MAX_MEMBERS:
                raise Unreadable(
                    f"{self._name} holds {len(members):,} files, and the limit is {MAX_MEMBERS:,}. {_UNPACK}"
                )
            self._limit(sum(member.file_size for member in members))
            for member in members:
                self._check(member)
            return [(self._copy(archive, member), self._label(member)) for member in members]

    def _label(self, member: zipfile.ZipInfo) -> str:
        printable = "".join(letter if letter.isprintable() else "?" for letter in member.filename)
        return f"{self._name}/{printable}"

    def _limit(self, size: int) -> None:
        if size > MAX_UNPACKED:
            limit = f"{MAX_UNPACKED >> 30} GiB"
            raise Unreadable(f"{self._name} unpacks to more than the limit of {limit}. {_UNPACK}")

    def _count(self, size: int) -> None:
        self._unpacked += size
        self._limit(self._unpacked)

    def _check(self, member: zipfile.ZipInfo) -> None:
        if member.flag_bits & _ENCRYPTED:
            problem = "is encrypted"
        elif member.compress_type not in _METHODS:
            problem = "is compressed in a way other than deflate"
        elif suffix(member.filename) not in _DATA_SUFFIXES or stat.S_ISLNK(member.external_attr >> 16):
            problem = "is not a data file that the gate reads"
        else:
            return
        raise Unreadable(f"{self._label(member)} {problem}. Unpack the zip, and give the paths of its data files.")

    def _copy(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Path:
        path = self._spool()
        label = self._label(member)
        try:
            with archive.open(member) as packed, path.open("wb") as copy:
                is_gzip = packed.peek(2).startswith(b"\x1f\x8b")  # type: ignore[attr-defined]
                stream = gzip.GzipFile(fileobj=packed) if is_gzip else packed
                while block := stream.read(2**20):
                    self._count(len(block))
                    copy.write(block)
        except (*_DAMAGE, gzip.BadGzipFile):
            raise _damaged(label) from None
        with path.open("rb") as file:
            start = file.read(4)
        if start.startswith(b"\x1f\x8b"):
            raise Unreadable(f"{label} is a gzip file inside a gzip file. {_UNPACK}")
        if start in MARKS:
            if not is_workbook(path, label):
                raise Unreadable(f"{label} is a zip inside a zip. {_UNPACK}")
            with _open(path, label) as workbook:
                self._count(sum(part.file_size for part in workbook.infolist()))
        return path


def _open(path: Path, name: str) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except _DAMAGE:
        raise _damaged(name) from None


def _damaged(name: str) -> Unreadable:
    return Unreadable(f"{name} is a damaged or unfinished zip file. Fetch it again.")


def _is_clutter(member: zipfile.ZipInfo) -> bool:
    """A folder, or what macOS adds to an archive. Some Windows programs separate folders with a backslash."""
    parts = member.filename.replace("\\", "/").split("/")
    return parts[-1] in ("", ".DS_Store") or "__MACOSX" in parts
