"""Run a staging model's own SQL over the batch, and its plain tests on what comes out. Rows keep their numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from python_gate import sql
from python_gate.batch import ROW
from python_gate.contract import StagingModel
from python_gate.database import LocalDb
from python_gate.engine import dbts_view
from python_gate.engine.loading import Loading
from python_gate.engine.marks import Rows
from python_gate.engine.outcome import EXAMPLES, OLD_FAULT, Found, Outcome, Raised, can_plan, errored
from python_gate.engine.plan import PlannedTest
from python_gate.engine.row_tests import Marked, mark
from python_gate.engine.searches import Search, Taken, searches_of
from python_gate.engine.table_after import TableAfter, can_clash
from python_gate.errors import SqlError
from python_gate.rules import MODEL, UniqueRule
from python_gate.sql import Relation

_SURVIVES_ARROW = re.compile(
    r"BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DECIMAL[(\d,)]*|VARCHAR|DATE|TIMESTAMP[A-Z ]*"
)


class Built(NamedTuple):
    """A model's rows of the batch."""

    rows: Rows
    left_out: tuple[str, ...] = ()  # a flag, if the rows that the model filters out are still among them


def build(model: StagingModel, tests: Sequence[PlannedTest], load: Loading, batch: Rows) -> Built | Found:
    """What is found instead says why the model can't run."""
    rows = dbts_view.typed_rows(load, batch.relation)
    if whole_rows := sorted(model.ambiguous - load.columns.keys()):
        cause = f"the source has no column {whole_rows[0]}, so that name means the whole row"
        return Found(Outcome("skipped", found=f"its tests are left to dbt: {cause}"))
    if gone := _needed_and_gone(model, load, rows):
        advice = "if a batch may lack it, declare it `optional` in the source"
        return Found(Outcome("fail", 1, found=f"it needs {', '.join(gone)}, which the batch lacks; {advice}"))
    try:
        columns = load.db.as_dbt.describe(_output(model, load, rows))
    except SqlError as error:
        return _unplannable(model, load, rows, error)
    try:
        return _built(model, tests, load, batch, columns)
    except SqlError as error:
        raised = Raised(str(error))
    # DuckDB may run the model's SQL before the filter that picks these rows, so they get a table of their own.
    apart = load.db.keep(f"select * from {rows}")
    try:
        return _built(model, tests, load, batch._replace(relation=apart.relation, arrow=None), columns)
    except SqlError:
        numbers = list(_raising_rows(model, load, apart.relation, load.dialect.names(columns)))
    outcome = Outcome("fail", 1, len(numbers), found="it raised an error on this data")
    if not load.contract.sensitive:
        outcome = outcome._replace(examples=(raised.text.partition("\n")[0],))
    return Found(outcome, load.db.row_numbers(numbers) if numbers else None)


def find(
    model: StagingModel, built: Built, tests: Sequence[PlannedTest], after: TableAfter
) -> dict[PlannedTest, Found]:
    db = after.load.db.as_dbt
    inside = {test: replace(test, misfits=built.left_out, quarantines=False, is_indirect=False) for test in tests}
    searches = {test: _searches(model, test, after) for test in inside.values()}
    marked = Marked(db, built.rows, mark(db, built.rows, searches))
    found = {}
    for test, twin in inside.items():
        outcome = marked.outcomes[twin]
        if (
            outcome.raised
            and not outcome.raised.on_any_data
            and any(isinstance(each, Taken) for each in searches[twin])
        ):
            found[test] = _without_stored_rows(built, twin, searches[twin], after.load)
        else:
            found[test] = Found(outcome, marked.marks.numbers([twin]), marked.marks.positions([twin]))
    return found


def _searches(model: StagingModel, test: PlannedTest, after: TableAfter) -> list[Search]:
    load = after.load
    tables = load.tables
    if load.contract.relation in test.rule.reads.tables:
        tables = dbts_view.stand_ins(load, dbts_view.of_table(after))
    rivals = None
    if isinstance(test.rule, UniqueRule) and can_clash(load, test.rule):
        staying = dbts_view.of_stored(load, after.leaving())
        rivals = sql.subquery(model.query.bind({MODEL: staying}) + "\n") if staying else None
    return searches_of(test, tables, rivals)


def _without_stored_rows(built: Built, test: PlannedTest, searches: list[Search], load: Loading) -> Found:
    """For a test that raised, perhaps only on the rows that were there."""
    db = load.db.as_dbt
    marked = Marked(
        db, built.rows, mark(db, built.rows, {test: [each for each in searches if not isinstance(each, Taken)]})
    )
    outcome = marked.outcomes[test]
    if outcome.status == "pass":
        return Found(Outcome("warn", found=f"it raised an error; {OLD_FAULT}"))
    return Found(outcome, marked.marks.numbers([test]))


def _output(model: StagingModel, load: Loading, rows: Relation) -> Relation:
    return sql.subquery(model.numbered.bind({MODEL: dbts_view.of_batch(load, rows, ROW)}) + "\n")


def _built(
    model: StagingModel, tests: Sequence[PlannedTest], load: Loading, batch: Rows, columns: Mapping[str, str]
) -> Built:
    """Every column that the model computes is computed, as one that no test reads may raise too."""
    db = load.db.as_dbt
    name = load.dialect.name
    by_lower = {column.lower(): column for column in columns if column != ROW}
    tested = {by_lower[lower] for test in tests for lower in test.rule.reads.among(by_lower)}
    copies = {column: original for lower, column in by_lower.items() if (original := _original(model, load, lower))}
    untested = [column for column in by_lower.values() if column not in tested and column not in copies]
    rest = [f"{load.dialect.hashed(load.dialect.names(untested))} as _dq_rest"] if untested else []
    output = _output(model, load, dbts_view.typed_rows(load, batch.relation))
    alias = name(model.place[2])

    def query(wanted: Sequence[str]) -> str:
        return f"select {', '.join([ROW, *map(name, wanted), *rest])} from {output}"

    computed = sorted(tested - copies.keys())
    if (
        batch.arrow is not None
        and not load.batch.malformed
        and not model.collates
        and all(_SURVIVES_ARROW.fullmatch(columns[each]) for each in computed)
    ):
        from python_gate.engine import arrow_staging

        local = cast(LocalDb, db)
        originals = {column: copies[column] for column in tested if column in copies}
        only_renames = len(copies) == len(by_lower) and not model.filters and not load.misfits
        table = batch.arrow.select([ROW]) if only_renames else local.arrow(query(computed))
        return Built(*arrow_staging.beside_batch(local, batch, alias, table, originals))
    kept = db.keep(query(sorted(tested)))
    return Built(Rows(kept.relation, kept.size, alias))


def _original(model: StagingModel, load: Loading, lower: str) -> str | None:
    """The batch's column, if one of the model's is just that."""
    field = load.fields.get(model.lineage.copy_of(lower) or "")
    is_stored_as_it_is = field and load.stored_types.get(field.name.lower(), field.type) == field.type
    return field.name if field and is_stored_as_it_is else None


def _needed_and_gone(model: StagingModel, load: Loading, rows: Relation) -> list[str]:
    """The stored columns that the model needs, and that every row would land without."""
    if load.mode == "merge" or load.job.is_replay or not load.batch.rows:
        return []
    optional = {column.name.lower() for column in load.contract.columns if column.optional}
    filled = {*load.fields, *load.stamps, *optional, *load.definition.defaults, *load.definition.generated}
    gone = []
    for lower in sorted((load.stored_types.keys() & model.names) - filled):
        name = load.columns[lower].name
        table = dbts_view.of_batch(load, rows)
        others = (column.name for other, column in dbts_view.columns(load).items() if other != lower)
        without_it = sql.subquery(f"select {load.dialect.names(others)} from {table}")
        works = [can_plan(load.db.as_dbt, model.query.bind({MODEL: each}) + "\n") for each in (table, without_it)]
        if works == [True, False]:
            gone.append(name)
    return gone


def _unplannable(model: StagingModel, load: Loading, rows: Relation, error: SqlError) -> Found:
    """Only a model that dbt could not build either is held against the batch."""
    plain = model.query.bind({MODEL: dbts_view.of_batch(load, rows)}) + "\n"
    cause = str(error).partition("\n")[0]
    if error.is_foreign or can_plan(load.db.as_dbt, plain):
        return Found(Outcome("skipped", found=f"the gate can't run its SQL, so its tests are left to dbt: {cause}"))
    found = "it can't run on the batch's columns; one that has no `data_type` in the source is typed by its values"
    return Found(errored(Raised(cause, on_any_data=True))._replace(found=found))


def _raising_rows(model: StagingModel, load: Loading, rows: Relation, names: str) -> Iterator[int]:
    """The first few, by halving. `names` are those of the model's columns."""
    db = load.db.as_dbt
    [(low, high)] = db.rows(f"select min({ROW}), max({ROW}) from {rows}")
    waiting = [(low, high)] if low is not None else []
    count = 0
    while waiting and count < EXAMPLES:
        low, high = waiting.pop()
        part = db.keep(f"select * from {rows} where {ROW} between {low} and {high}").relation
        try:
            db.rows(f"select max({db.dialect.hashed(names)}) from {_output(model, load, part)}")
        except SqlError:
            if low == high:
                count += 1
                yield low
            else:
                middle = (low + high) // 2
                waiting += [(middle + 1, high), (low, middle)]
