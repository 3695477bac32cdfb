"""Evaluate simple shapes of a predicate, as DuckDB parsed it, on Arrow's kernels.

No check's meaning is written here. Anything whose result could differ from DuckDB's raises `Unsupported`, and is left
to DuckDB. A property test holds the two equal.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from python_gate import sql
from python_gate.database import Db

Node = dict[str, Any]
Columns = Mapping[str, Any]  # by lower-case name
Kernel = Callable[[Columns], Any]

_COMPARISONS = {
    "COMPARE_EQUAL": pc.equal,
    "COMPARE_NOTEQUAL": pc.not_equal,
    "COMPARE_LESSTHAN": pc.less,
    "COMPARE_LESSTHANOREQUALTO": pc.less_equal,
    "COMPARE_GREATERTHAN": pc.greater,
    "COMPARE_GREATERTHANOREQUALTO": pc.greater_equal,
}
_FLOATS = {pa.float32(): "FLOAT", pa.float64(): "DOUBLE"}
_PARSED: dict[str, Node] = {}
_NAMED: dict[str, tuple[str, ...]] = {}
_COMPILED: dict[tuple[str, Any], Compiled] = {}


class Unsupported(Exception):
    pass


def _require(supported: object) -> None:
    if not supported:
        raise Unsupported


class Compiled(NamedTuple):
    kernel: Kernel | bool  # a boolean if the predicate has that value for all rows
    columns: tuple[str, ...] = ()  # that it reads
    is_slow: bool = False  # it matches a pattern


class Table:
    """A pyarrow table, as the kernels read it."""

    def __init__(self, db: Db, table: Any) -> None:
        self._db = db
        self.arrays: dict[str, Any] = dict(zip(table.column_names, table.columns, strict=True))
        self.types = {name.lower(): array.type for name, array in self.arrays.items()}
        self.columns: Columns = {name.lower(): computable(array) for name, array in self.arrays.items()}

    def compile(self, predicate: str) -> Compiled:
        if predicate == sql.TRUE:
            return Compiled(True)
        tree = parse(self._db, predicate)
        if predicate not in _NAMED:
            _NAMED[predicate] = tuple({str(node["column_names"][0]).lower() for node in _having(tree, "column_names")})
        names = _NAMED[predicate]
        types = tuple(self.types.get(name) for name in names)
        _require(not any(kind is None or isinstance(kind, pa.BaseExtensionType) for kind in types))
        if (predicate, types) not in _COMPILED:
            try:
                kernel = compiled(tree, self.types)
            except KeyError:  # another version of DuckDB shapes this node differently
                raise Unsupported from None
            is_slow = any(node["function_name"] == "regexp_full_match" for node in _having(tree, "function_name"))
            _COMPILED[predicate, types] = Compiled(kernel, names, is_slow)
        return _COMPILED[predicate, types]

    def exact_columns(self, expressions: Sequence[str]) -> list[str]:
        """The expressions must be bare columns, of types whose values compare here as they do in DuckDB."""
        names = [column(parse(self._db, text), self.types) for text in expressions]
        _require(all(family(self.types[name]) for name in names))
        return names


def parse(db: Db, expression: str) -> Node:
    if expression not in _PARSED:
        [(tree,)] = db.rows(f"select json_serialize_sql({sql.literal(f'select ({expression})')})")
        statements = json.loads(tree).get("statements") or [{"node": {}}]
        _PARSED[expression] = next(iter(statements[0]["node"].get("select_list", ())), {"type": "ERROR"})
    return _PARSED[expression]


def _having(tree: Any, key: str) -> Iterator[Node]:
    """The nodes of a tree that have a value under this key."""
    if isinstance(tree, dict):
        if tree.get(key):
            yield tree
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        yield from _having(child, key)


def column(node: Node, types: Mapping[str, Any]) -> str:
    _require(node["type"] == "COLUMN_REF" and len(node["column_names"]) == 1)
    name: str = node["column_names"][0].lower()
    _require(name in types and not isinstance(types[name], pa.BaseExtensionType))
    return name


def family(kind: Any) -> str | None:
    """Of the types whose values are equal in Arrow just when they are in DuckDB. Not floats: 0.0 is -0.0."""
    if kind in (pa.string(), pa.large_string()):
        return "text"
    if pa.types.is_signed_integer(kind):
        return "integer"
    exact = (
        pa.types.is_date32(kind)
        or pa.types.is_timestamp(kind)
        or pa.types.is_decimal128(kind)
        or pa.types.is_decimal64(kind)
    )
    return str(kind) if exact else None


def computable(array: Any) -> Any:
    """Arrow has few kernels for 64-bit decimals, whose digits compare as integers do."""
    if not pa.types.is_decimal64(array.type):
        return array
    return pa.chunked_array([chunk.view(pa.int64()) for chunk in array.chunks], pa.int64())


def _constant(node: Node, kind: Any) -> Any:
    """A literal as a scalar of a column's type, if that leaves it as it is."""
    literal = node.get("literal") or {}
    text = literal.get("text", "")
    is_number = literal.get("kind") in ("INTEGER", "NUMERIC")
    if family(kind) == "text" and literal.get("kind") == "STRING":
        return pa.scalar(text, kind)
    _require(is_number and len(text) <= 15 and not text.strip("-.0123456789"))
    _require(kind == pa.float64() or pa.types.is_decimal(kind) or (family(kind) == "integer" and "." not in text))
    try:
        exact = Decimal(text) if "." in text else int(text)
        value = float(text) if kind == pa.float64() else exact
        return computable(pa.chunked_array([[value]], kind))[0]
    except (pa.ArrowException, OverflowError):
        raise Unsupported from None


def _arguments(node: Node, function: str) -> list[Node]:
    _require(node.get("function_name") == function and not node.get("filter"))
    return [argument["expression"] for argument in node["arguments"]]


def _cast(node: Node, to: str, types: Mapping[str, Any]) -> str:
    """The column under a cast to the type that it has already."""
    is_cast = node["type"] == "OPERATOR_CAST" and node["type_expr"]["type_name"].lower() == to
    name = column(node["child"] if is_cast else node, types)
    _require(family(types[name]) == "text" if to == "varchar" else types[name] in _FLOATS)
    return name


def compiled(node: Node, types: Mapping[str, Any]) -> Kernel | bool:
    """A function of the columns, or the predicate's value if that is the same for all rows."""
    shape = node["type"]
    if shape in ("CONJUNCTION_OR", "CONJUNCTION_AND"):
        return _conjunction(node["children"], types, is_or=shape == "CONJUNCTION_OR")
    if shape == "OPERATOR_NOT":
        inner = compiled(node["children"][0], types)
        return (not inner) if isinstance(inner, bool) else lambda columns: pc.invert(inner(columns))
    if shape in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
        name = column(node["children"][0], types)
        test = pc.is_null if shape == "OPERATOR_IS_NULL" else pc.is_valid
        _require(family(types[name]) or types[name] in (*_FLOATS, pa.bool_()))
        return lambda columns: test(columns[name])
    if shape in _COMPARISONS:
        return _comparison(node, types)
    if shape == "COMPARE_IN":
        return _membership(node["children"][0], node["children"][1:], types)
    if shape == "COLUMN_REF":
        _require(types[name := column(node, types)] == pa.bool_())
        return lambda columns: columns[name]
    if node.get("function_name") == "isnan":
        name = _cast(_arguments(node, "isnan")[0], "double", types)
        return lambda columns: pc.is_nan(columns[name])
    return _match(_arguments(node, "regexp_full_match"), types)


def _conjunction(children: list[Node], types: Mapping[str, Any], is_or: bool) -> Kernel | bool:
    """One true part decides an `or`, and one false part an `and`."""
    is_decided = False
    kernels = []
    for child in children:
        part = compiled(child, types)
        if part is is_or and child["type"] == "COMPARE_IN":
            return is_or  # a test of the type guards what follows
        if isinstance(part, bool):
            is_decided |= part is is_or
        else:
            kernels.append(part)
    if is_decided:
        return is_or
    if not kernels:
        return not is_or
    combine = pc.or_kleene if is_or else pc.and_kleene
    return lambda columns: reduce(combine, (kernel(columns) for kernel in kernels))


def _comparison(node: Node, types: Mapping[str, Any]) -> Kernel:
    """NaN would compare differently, but a typed batch has none."""
    compare = _COMPARISONS[node["type"]]
    left = column(node["left"], types)
    if node["right"]["type"] != "COLUMN_REF":
        constant = _constant(node["right"], types[left])
        return lambda columns: compare(columns[left], constant)
    right = column(node["right"], types)
    _require(types[left] == types[right] and (family(types[left]) or types[left] in _FLOATS))
    return lambda columns: compare(columns[left], columns[right])


def _membership(value: Node, listed: list[Node], types: Mapping[str, Any]) -> Kernel | bool:
    if value.get("function_name") == "typeof":
        names = {_constant(item, pa.string()).as_py() for item in listed}
        _require(names <= set(_FLOATS.values()))
        kind = types[column(_arguments(value, "typeof")[0], types)]
        _require(kind in _FLOATS or family(kind))
        return _FLOATS.get(kind) in names
    _require(family(types[name := column(value, types)]))
    values = pa.array([_constant(item, types[name]) for item in listed])
    return lambda columns: _null_like(pc.is_in(columns[name], values), columns[name])


def _null_like(result: Any, source: Any) -> Any:
    """`is_in` is false for a null, where SQL says null."""
    return pc.if_else(pc.is_valid(source), result, None) if source.null_count else result


def _match(arguments: list[Node], types: Mapping[str, Any]) -> Kernel:
    """Both use RE2."""
    _require(len(arguments) == 2)
    name = _cast(arguments[0], "varchar", types)
    pattern = _constant(arguments[1], pa.string()).as_py()
    whole = rf"\A(?:{pattern})\z"
    try:
        for each in (pattern, whole):
            pc.match_substring_regex(pa.array([""]), each)
    except pa.ArrowInvalid:
        raise Unsupported from None
    return lambda columns: pc.match_substring_regex(columns[name], whole)


def is_in(array: Any, values: Any) -> Any:
    """Its value for a null is of no meaning. NumPy looks integers up in a plain table, if they lie close together."""
    if family(array.type) == "integer" and values.null_count < len(values):
        listed = values.drop_null().to_numpy()
        is_dense = int(listed.max()) - int(listed.min()) < 8 * (len(array) + len(values))
        if is_dense or len(array) * 4 < len(values):
            filled = array.fill_null(0).to_numpy().astype("int64", copy=False)
            return pa.array(np.isin(filled, listed.astype("int64", copy=False), kind="table" if is_dense else None))
    return pc.is_in(array, values)


def groups(arrays: list[Any]) -> Any:
    """A number for each row, equal just where all the arrays' values are. Null equals null."""
    numbers = None
    for array in arrays:
        encoded = pc.dictionary_encode(array.combine_chunks(), null_encoding="encode")
        own = encoded.indices.to_numpy()
        numbers = own if numbers is None else np.unique(numbers * np.int64(len(own)) + own, return_inverse=True)[1]
    return numbers
