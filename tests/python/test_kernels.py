"""Arrow's kernels and DuckDB blame the same rows."""

from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from python_gate.batch import MALFORMED, ROW
from python_gate.contract import Test
from python_gate.destinations.duckdb import db as duckdb_db
from python_gate.destinations.duckdb.warehouse import no_warehouse
from python_gate.engine import arrow_marks, arrow_searches, kernels, sql_marks
from python_gate.engine.marks import Rows
from python_gate.engine.plan import PlannedTest, flag
from python_gate.engine.row_tests import Marked
from python_gate.engine.searches import searches_of
from python_gate.project import macros, sql_reader
from python_gate.rules import ReferenceRule, RowRule, Template, UniqueRule

DECIMALS = [Decimal(text) for text in ("0", "0.10", "-1.50", "2", "9999999.99")]
COLUMNS = {
    "i": (pa.int32(), [0, 1, -1, 2, 2**31 - 1]),
    "j": (pa.int32(), [0, 1, 2]),
    "big": (pa.int64(), [0, 2, 2**53 + 1, -(2**63)]),
    "x": (pa.float64(), [0.0, -0.0, 0.1, 0.1 + 0.2, 0.3, -1.5, 2.0, float("inf")]),
    "y": (pa.float64(), [0.0, 0.3]),
    "f": (pa.float32(), [0.1, 2.0]),
    "d": (pa.decimal128(9, 2), DECIMALS),
    "e": (pa.decimal64(9, 2), DECIMALS),
    "s": (pa.large_string(), ["", "a", "A", "a\n", "\na", "ab", "é", "it's", "0", "2", "a\0b"]),
    "t": (pa.string(), ["a", "b", "é"]),
    "b": (pa.bool_(), [True, False]),
}
name = st.sampled_from([*COLUMNS, '"S"'])
constant = st.sampled_from(
    [
        "0",
        "2",
        "-1",
        "0.1",
        "0.3",
        "-1.5",
        "0.105",
        "2.0",
        "1e0",
        "9007199254740992",
        "3000000000",
        "'a'",
        "'é'",
        "'2'",
        "'it''s'",
        "null",
    ]
)
pattern = st.sampled_from(["a", "a|ab", ".", r"\w+", "(?i)a", "(?s).*", "(?m)^a$", "", "[^a]*", "a)(b", r"\Qa"])
atom = st.one_of(
    st.builds("{} {}".format, name, st.sampled_from(["is null", "is not null"])),
    st.builds("{} {} {}".format, name, st.sampled_from(["=", "<>", "<", "<=", ">", ">="]), constant | constant | name),
    st.builds(
        "{} {} ({})".format,
        name,
        st.sampled_from(["in", "not in"]),
        st.lists(constant, min_size=1, max_size=3).map(", ".join),
    ),
    st.builds(lambda column, text: macros.call("full_match", column, text), st.sampled_from(["s", "t", "i"]), pattern),
    st.builds(lambda column: macros.call("is_nan", column), name),
    st.just("b"),
)
predicate = st.recursive(
    atom,
    lambda inner: (
        st.builds("not ({})".format, inner)
        | st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=3,
)
key = st.lists(st.sampled_from([*COLUMNS]), min_size=1, max_size=2, unique=True).map(tuple)
rule = st.one_of(
    st.builds(lambda fails, per: RowRule("", Template((fails,)), per=per), predicate, st.just(()) | key),
    st.builds(
        lambda columns, among: UniqueRule("", columns, per=columns, among=among),
        key,
        st.none() | st.just(Template(("j > 0",))),
    ),
    st.builds(
        lambda child, parent: ReferenceRule(
            "",
            child,
            parent,
            parents=Template((f"select {parent} as dq_parent from parents",)),
            among=Template((f"{child} is not null",)),
        ),
        st.sampled_from(["i", "big", "s", "d", "x"]),
        st.sampled_from(["n", "word", "n::decimal(9, 2)"]),
    ),
)


@st.composite
def tables(draw):
    rng, size = draw(st.randoms(use_true_random=True)), draw(st.sampled_from([0, 1, 30]))
    arrays = {name: pa.array(rng.choices([None, *values], k=size), kind) for name, (kind, values) in COLUMNS.items()}
    return pa.Table.from_batches(
        (whole := pa.table({ROW: pa.array(range(1, size + 1), pa.int64()), **arrays})).to_batches(7), whole.schema
    )


def outcomes(marker, table, rules, where=None):
    with no_warehouse(0).connect() as db:
        db.con.register("rows", table)
        db.rows("create temp table parents as select nullif(n, 1) n, ['a', 'é'][n] word from range(200) t(n)")
        rules = [rule._replace(where=where and Template((where,))) for rule in rules]
        planned = [PlannedTest(Test("", "", ""), rule, flag(at)) for at, rule in enumerate(rules)]
        rows = Rows("rows", len(table), "rows", arrow=table)
        if MALFORMED in table.column_names:
            sound = table[MALFORMED].null_count
            rows = rows._replace(relation=f"(from rows where {MALFORMED} is null)", size=sound)
        marks = marker.mark(db, rows, {each: searches_of(each, {}) for each in planned})
        return [
            (outcome.status, outcome.failures, db.rows(f"select {ROW} from {marks.rest([each])} order by 1"))
            for each, outcome in Marked(db, rows, marks).outcomes.items()
        ]


@settings(max_examples=120)
@given(
    tables(),
    st.lists(rule, min_size=3, max_size=5),
    st.sampled_from([None, None, "j <> 1", "j + 0 > 0"]),
    st.booleans(),
)
def test_the_kernels_blame_what_duckdb_blames(table, rules, where, as_if_large):
    with pytest.MonkeyPatch.context() as patch:
        if as_if_large:  # threads, slices, and sorted hashes in parts
            for module, limit in [
                (arrow_searches, "_HASHES_FROM"),
                (arrow_searches, "_SLICE"),
                (duckdb_db, "_HASHES_FROM"),
                (arrow_searches, "_THREADS_FROM"),
                (duckdb_db, "_NUMPY_FROM"),
                (duckdb_db, "_SORT_AT_ONCE"),
            ]:
                patch.setattr(module, limit, 11)
        by_arrow, by_duckdb = (outcomes(kind, table, rules, where) for kind in (arrow_marks, sql_marks))
    # In DuckDB 1.5, whether a constant of the wrong type raises depends on the shape of the query around it.
    assume(duckdb.__version__ >= "2" or all(status != "error" for status, *_ in by_arrow + by_duckdb))
    assert by_arrow == by_duckdb


def test_the_kernels_pass_over_malformed_lines():
    table = pa.table({ROW: [1, 2, 3], "i": pa.array([None, None, 1], pa.int32()), MALFORMED: ["bad", None, None]})
    rules = [RowRule("", Template(("i is null",))), UniqueRule("", ("i",), per=("i",))]
    assert outcomes(arrow_marks, table, rules) == [("fail", 1, [(3,)]), ("pass", 0, [(2,), (3,)])]


@pytest.mark.parametrize("parents", [[1, 3, None], [3, 2**62], [-(2**63), 3, 2**63 - 1], [None], list(range(3, 99))])
def test_integers_are_found_however_far_apart(parents):
    children = [3, 2, -(2**63), 2**63 - 1]
    found = kernels.is_in(pa.chunked_array([children]), pa.chunked_array([parents], pa.int64()))
    assert found.to_pylist() == [child in parents for child in children]


@pytest.mark.skipif(duckdb.__version__ < "2", reason="the kernels know the syntax trees of DuckDB 2")
@pytest.mark.parametrize(
    ("test", "arguments"),
    [
        ("dbt_not_null", {"column_name": "s"}),
        ("dbt_accepted_values", {"column_name": "s", "values": ["a", "b"]}),
        ("matches", {"column_name": "s", "pattern": "a+"}),
        ("expression", {"expression": "x <= y"}),
        *(("accepted_range", {"column_name": column, "min_value": -1, "max_value": 2}) for column in "ixde"),
    ],
)
def test_the_common_checks_run_on_the_kernels(test, arguments):
    with no_warehouse(0).connect() as db:
        tree = kernels.parse(db, sql_reader.rule(test, arguments, sql_reader.Context()).fails.bind({}))
    assert callable(kernels.compiled(tree, {column: kind for column, (kind, _) in COLUMNS.items()}))
