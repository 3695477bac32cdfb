"""Paths: which reader a file gets, and the plain UTF-8 copy that a reader may need."""

from __future__ import annotations

import codecs
import gzip
import hashlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import duckdb

from python_gate.batch import File
from python_gate.contract import Contract
from python_gate.errors import ContractError
from python_gate.inputs import archives, attempts, delimited, parquet
from python_gate.inputs.attempts import Attempt
from python_gate.inputs.memory import Allowance
from python_gate.inputs.source import Source, Unreadable, fold
from python_gate.inputs.stacking import stack
from python_gate.temporary import TemporaryFolder

_JSON_LINES = (".jsonl", ".ndjson")
_REFUSED = {b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file", b"%PDF": "a PDF", b"\x28\xb5\x2f\xfd": "zstd"}
_REFUSED |= {b"\xfd7zX": "xz", b"BZh9": "bzip2", b"ARRO": "an Arrow file"}


class Files:
    def __init__(self, paths: Sequence[str | os.PathLike[str]], contract: Contract, con: duckdb.DuckDBPyConnection):
        self._contract = contract
        self._con = con
        self._paths = list(map(_absolute, paths))
        self._names = _names(paths)
        self.identities = identities(paths)
        self._stamps = list(map(_stamp, self._paths))
        self._plain: dict[Path, Path] = {}
        self._members: dict[Path, list[tuple[Path, str]]] = {}
        self._folder: TemporaryFolder | None = None
        try:
            "".encode(contract.settings.encoding)
        except LookupError:
            problem = f"{contract.settings.encoding!r} is no encoding. Name one such as cp1252 or utf-16."
            raise ContractError(f"{contract.location or contract.name}: {problem}") from None

    def attempt(self, in_arrow: bool = False, careful: bool = False) -> Attempt:
        sizes = [stamp[1] if stamp else 0 for stamp in self._stamps]
        weight = attempts.weight(self._paths, sizes) if in_arrow else None
        return Attempt(self._con, self._spool, Allowance(self._con), weight, careful)

    def read(self, wanted: set[str], prepared: Callable[[Source], Source], attempt: Attempt) -> Source:
        files = zip(self._paths, self._names, strict=True)
        parts = [prepared(part) for path, name in files for part in self._parts(path, name, path.name, wanted, attempt)]
        return parts[0] if len(parts) == 1 else stack(parts, fold, self._con)

    def __str__(self) -> str:
        return self._names[0] if len(self._names) == 1 else "One of the files"

    def changed(self) -> str | None:
        files = zip(self._names, self._paths, self._stamps, strict=True)
        return next((name for name, path, stamp in files if _stamp(path) != stamp), None)

    def close(self) -> None:
        if self._folder:
            self._folder.close()

    def _spool(self) -> Path:
        self._folder = self._folder or TemporaryFolder()
        handle, path = tempfile.mkstemp(dir=self._folder.path)
        os.close(handle)
        return Path(path)

    def _parts(self, path: Path, name: str, file_name: str, wanted: set[str], attempt: Attempt) -> list[Source]:
        """`name` is for messages, and `file_name` says what the format may be."""
        settings = self._contract.settings
        try:
            suffix = archives.suffix(file_name)
            if path not in self._plain:  # a pipe can be read only once
                self._plain[path] = self._unpack(path, name)
            plain = self._plain[path]
            start = _start(plain)
            if start.startswith(b"PAR1") or suffix == ".parquet":
                source = parquet.read(plain, name, self._con)
                return [parquet.in_arrow(source, self._con, attempt.allowance) if attempt.repays_arrow() else source]
            is_zip = start.startswith(archives.MARKS) or suffix == ".zip"
            if is_zip and suffix != ".xlsx" and not archives.is_workbook(plain, name):
                return self._zipped_parts(plain, name, wanted, attempt)
            if is_zip or suffix == ".xlsx":
                from python_gate.inputs import sheets

                return sheets.read(plain, name, self._contract, wanted, self._con)
            opens = start.removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"{", b"[")
            if suffix in (".json", *_JSON_LINES) or (opens and suffix not in (".csv", ".tsv")):
                from python_gate.inputs import documents

                return [documents.read(plain, name, suffix in _JSON_LINES, self._contract, wanted, attempt)]
            return [delimited.read(plain, name, suffix, self._contract, wanted, attempt)]
        except UnicodeError:
            raise Unreadable(
                f"{name} is not {settings.encoding} text. Set `encoding` in the table's meta.dq: "
                "Excel writes cp1252 for CSV, and utf-16 for Unicode Text."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise Unreadable(f"{name} is a damaged or unfinished gzip file. Fetch it again.") from None
        except OSError as error:
            raise Unreadable(
                f"{name} can't be read ({error.strerror}: {error.filename or path}). Check the path."
            ) from None

    def _zipped_parts(self, path: Path, name: str, wanted: set[str], attempt: Attempt) -> list[Source]:
        if path not in self._members:
            self._members[path] = archives.Archive(path, name, self._spool).unpack()
        members = self._members[path]
        return [part for copy, label in members for part in self._parts(copy, label, label, wanted, attempt)]

    def _unpack(self, path: Path, name: str) -> Path:
        """A regular, uncompressed file, in UTF-8 if it is text, with a name that DuckDB takes literally."""
        if not path.is_file() or not str(path).isprintable() or (os.sep == "/" and "\\" in str(path)):
            with path.open("rb") as file, (path := self._spool()).open("wb") as copy:
                shutil.copyfileobj(file, copy)
        if _start(path).startswith(b"\x1f\x8b"):
            with gzip.open(path) as packed, (path := self._spool()).open("wb") as copy:
                shutil.copyfileobj(packed, copy, 2**20)
        start = _start(path)[:4]
        encoding = self._contract.settings.encoding
        if start in _REFUSED and (start != b"ARRO" or _start(path).startswith(b"ARROW1\0")):
            raise Unreadable(f"{name} is {_REFUSED[start]}. Save it as CSV, JSON, Parquet or xlsx, plain, gzip or zip.")
        # A UTF-8 mark outranks the setting: read as anything else, the file would be garbled without an error.
        if codecs.lookup(encoding).name != "utf-8" and not start.startswith(
            (b"PAR1", *archives.MARKS, codecs.BOM_UTF8)
        ):
            with path.open(encoding=encoding, newline="") as text, (path := self._spool()).open("wb") as copy:
                while block := text.read(2**20):
                    copy.write(block.encode())
        return path


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def identities(paths: Sequence[str | os.PathLike[str]]) -> tuple[File, ...]:
    """One for each path, or none at all if one is no regular file: a pipe can't be read again."""
    found = []
    for path, name in zip(map(_absolute, paths), _names(paths), strict=True):
        stamp = _stamp(path)
        if stamp is None:
            return ()
        found.append(File(name, stamp[1], cache(partial(_digest, path))))
    return tuple(found)


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path)).absolute()


def _names(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    """For messages: without their folders, unless those tell them apart."""
    names = [_absolute(path).name for path in paths]
    if len(set(names)) < len(names):
        names = [os.fspath(path) for path in paths]
    return [name.encode(errors="replace").decode() for name in names]


def _digest(path: Path) -> str:
    """A file that is gone by now counts as empty."""
    digest = hashlib.sha256()
    with suppress(OSError), path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()[:32]


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return (found.st_ino, found.st_size, found.st_mtime_ns) if path.is_file() else None
