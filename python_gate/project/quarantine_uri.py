"""Read the setting `quarantine_uri`: a folder, a `file:` URI (RFC 8089) or a prefix on S3."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import unquote

# The options of pyarrow's S3FileSystem that may follow a `?`, each with the pattern of its value.
S3_OPTIONS = {"endpoint_override": r"[^#@]+", "region": r"[\w-]+", "scheme": r"https?"}
# One letter before the colon is a drive. Without a slash after it, only `s3:` and `file:` are taken for schemes.
_SCHEME = re.compile(r"(s3|file|[a-z][a-z0-9+.-]+(?=:/)):(.*)", re.IGNORECASE)
_CREDENTIALS = "Credentials go in the AWS_* variables, as the URI is stored in the history."


class BadUri(ValueError):
    """Ends a sentence that starts with the setting's name. It never quotes the URI, which may hold a secret."""


class Folder(NamedTuple):
    path: str


class S3Prefix(NamedTuple):
    path: str  # the bucket, then the prefix
    options: str  # empty, or starting with `?`


def parse(setting: str) -> Folder | S3Prefix:
    if setting != setting.strip() or re.search(r"[\x00-\x1f]", setting):
        raise BadUri("starts or ends with a space, or has a control character such as a line break. Remove it.")
    found = _SCHEME.fullmatch(setting)
    if not found:
        return Folder(setting)
    scheme = found[1].lower()
    if scheme == "file":
        return _folder(found[2])
    if scheme == "s3":
        return _s3_prefix(found[2])
    raise BadUri(f"has the scheme `{scheme}:`, which the gate can't write to. Give a folder or s3://bucket/prefix.")


def _folder(after_scheme: str) -> Folder:
    from urllib.request import url2pathname  # slow to import

    path = re.sub(r"^//(localhost)?(?=/|$)", "", after_scheme, flags=re.IGNORECASE)
    if path.startswith("//"):
        raise BadUri("names a host after `file://`. Give a folder's path, or file:///absolute/path.")
    if not path.startswith("/"):
        raise BadUri("has no absolute path after `file:`. Give a folder's path, or file:///absolute/path.")
    if "?" in path or "#" in path:
        raise BadUri("is a `file:` URI with a `?` or `#`. Write them as %3F and %23, or give the folder's path.")
    if re.search("[\0\N{REPLACEMENT CHARACTER}]", unquote(path)):
        raise BadUri("has a percent escape that is no character of a path. Write a percent sign as %25.")
    return Folder(url2pathname(path))


def _s3_prefix(after_scheme: str) -> S3Prefix:
    """A prefix is taken letter for letter, so `#` and `%` are part of it."""
    if re.match(r"//[^/?]*[:@]", after_scheme):
        raise BadUri(f"must be a folder or s3://bucket/prefix. {_CREDENTIALS}")
    if not re.match(r"//[\w.{}-]+([/?]|$)", after_scheme):
        raise BadUri("has no bucket's name after `s3://`. Write it as s3://bucket/prefix.")
    path, mark, query = after_scheme.removeprefix("//").partition("?")
    path = path.rstrip("/")
    if {"", ".", ".."} & set(path.split("/")):
        raise BadUri("has a part between slashes that is empty, `.` or `..`. Remove it.")
    if mark and not all(map(_is_option, query.split("&"))):
        raise BadUri(
            "may have only `region=NAME`, `endpoint_override=HOST` and `scheme=http` or `https` after its `?`. "
            f"Remove the rest. {_CREDENTIALS}"
        )
    return S3Prefix(path, mark + query)


def _is_option(pair: str) -> bool:
    name, _, value = pair.partition("=")
    return name in S3_OPTIONS and bool(re.fullmatch(S3_OPTIONS[name], unquote(value)))
