"""Which lines of a CSV file are records, and the settings that say how it is laid out."""

import pytest
from batches import MISFIT, read, write

from python_gate.inputs import delimited

TREES = {"id": "integer", "name": "varchar", "note": {"data_type": "varchar", "optional": True}}
WORDS = {"code": "varchar", "name": "varchar"}
BANK = {"date": "date", "account": "varchar", "text": "varchar", "amount": "double"}
STATEMENT = "date,account,text,amount\n2026-03-01,NO1,tea,2.5\n2026-03-02,NO1,jam,3\n"
ALBUMS = {"id": "integer", "title": "varchar", "qty": "integer"}


@pytest.fixture
def csv(tmp_path):
    return lambda text, columns=None, **settings: read(write(tmp_path, "a.csv", text), columns, **settings)


def hints(found):
    return [tuple(hint) for hint in found.batch.faults[0].hints]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("id,name\n1,secret\nid,name,note\n3,oak,x\n", TREES),
        ("id,name\n1,secret\n\nid,name,note\n3,oak,x\n", TREES),
        ("id,tree\n1,secret\nid,name\n3,oak\n", TREES),
        ("1,secret\n2,elm\nid,name\n3,oak\n", TREES),
        ("1,secret\n\nid,name\n3,oak\n", TREES),
        ("1,secret\n2,elm\nid,name,note\n3,oak,x\n", TREES),
        ("id;name\n1;secret\nid,name,note\n3,oak,x\n", TREES),
        ("A,secret\nB,elm\n\ncode,name\nC,oak\n", WORDS),
        ("A,secret,1\nB,elm,2\ncode,name\nC,oak\n", WORDS),
        ("A,secret\ncode,name\nB,elm\n", WORDS),
        ("1\n2\nid\n3\n", {"id": "integer"}),
        ("ash\nelm\nname\noak\n", {"name": "varchar"}),
        ("date,text,amount\n2026-02-01,secret,1\n\n" + STATEMENT, BANK),
    ],
)
def test_rows_above_the_header_block(csv, text, columns):
    said = csv(text, columns).fault("format")
    assert ", above it" in said and "`skip_lines`" in said and "secret" not in said


@pytest.mark.parametrize("columns", [BANK, {}])
@pytest.mark.parametrize(
    ("above", "skipped"),
    [
        ("Statement\n\n", 1),
        ("Statement,,,\nPrinted,2026-03-03,,\n,,,\n", 2),
        ("Account,NO1\nFrom,2026-03-01\nTo,2026-03-31\nOpening,100\nClosing,105.5\n\n", 5),
        ("Account,Currency,Balance\nNO1,EUR,100\n\n", 2),
        ("Account,Currency,Balance,\nNO1,EUR,100,\n,,,\n", 2),
        ("sep=,\n", 1),
    ],
)
def test_titles_and_summaries_are_skipped_and_counted(csv, above, skipped, columns):
    found = csv(above + STATEMENT, columns)
    assert (found.batch.faults, found.columns["text"], found.batch.skipped) == ((), ["tea", "jam"], skipped)


def test_labels_above_a_table_of_words_are_titles(csv):
    assert csv("Report,Stock,\nBy,Ann,\n,,\ncode,name,town\nA,ash,x\n", WORDS).batch.rows == 1


def test_inches_in_a_file_of_one_column(csv):
    assert "`quote: none`" in csv('v\n"Blue\nPlain\n12"\n').fault("format")
    assert csv('v\n"two\nlines"\n').batch.rows == 1


def test_a_label_with_a_colon_is_a_title(csv):
    assert csv("Balance:,100\nitem,amount\ntea,2\n", {"item": "varchar", "amount": "integer"}).rows == [("tea", "2")]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("before", [1, 150, 200_000])
@pytest.mark.parametrize("again", ["code,name", '\ufeff"Code","NAME"'])
def test_a_header_that_comes_again_is_skipped(csv, again, before, ending):
    found = csv(ending.join(["code,name", *["A,ash"] * before, again, "B,name", ""]), WORDS)
    assert (found.batch.rows, found.batch.skipped, found.malformed) == (before + 1, 1, [])
    assert found.places[-1] == f"a.csv line {before + 3}"


def test_a_header_across_two_blocks_is_found(csv):
    text = "code,name\n" + ("A," + "x" * 1021 + "\n") * 1023
    text += "A," + "x" * (2**20 - len(text) - 7) + "\ncode,name\nB,elm\n"
    assert csv(text, WORDS).batch.skipped == 1


def test_each_page_has_its_title(csv):
    found = csv("Trees,\ncode,name\nA,ash\nTrees,\ncode,name\nB,elm\n", WORDS)
    assert (found.columns["code"], found.batch.skipped) == (["A", "B"], 3)


@pytest.mark.parametrize("before", [1, 500])
def test_a_second_header_in_another_order_blocks(csv, before):
    said = csv("code,name\n" + "A,ash\n" * before + "name,code\nelm,B\n", WORDS).fault("format")
    assert f"second header at line {before + 2}" in said


def test_headings_among_the_values_leave_a_file_on_the_fast_path(csv, monkeypatch):
    monkeypatch.delattr(delimited, "_sorted")
    assert csv("code,name\n" + "code 1,a name\ncode,x\n" * 99, WORDS).batch.rows == 198


TIERS = "shop,plan,,actual,\n,units,value,units,value\na,1,10,2,20\n"


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (TIERS, {"shop": "varchar"}),
        (TIERS, {"plan_units": "integer"}),
        (TIERS, {}),
        ("shop,plan,\n,2025,2026\na,1,10\n", {"shop": "varchar"}),
        (",plan,plan\nshop,units,value\na,1,10\n", {"shop": "varchar", "plan_units": "integer"}),
        (",plan,,actual,\nshop,units,value,units,value\na,1,10,2,20\nb,1,10,2,20\n", {}),
        ("shop,area\n,m2\na,10\n", {"shop": "varchar"}),
        ("shop,area\nname,(m2)\na,10\n", {"shop": "varchar"}),
        ("Datum,Betrag\nDate,Amount\n2026-03-01,10\n", {}),
    ],
)
def test_a_second_header_row_blocks_until_the_setting_says(csv, text, columns):
    found = csv(text, columns)
    assert "`header_rows: 2`" in found.fault("format")
    assert hints(found) == [("header_rows", 2), ("header_rows", 1)]
    assert csv(text, header_rows=2).batch.rows == text.count("\n") - 2
    assert csv(text, header_rows=1).batch.relation


@pytest.mark.parametrize("first", ["x,ash,1", "1,ash,many", "n/a,ash,n/a", ",ash,", "bad,ash,bad"])
def test_a_bad_first_row_is_no_header(csv, first):
    found = csv(f"id,title,qty\n{first}\n2,elm,3\n3,oak,4\n", ALBUMS)
    assert (found.batch.faults, found.batch.rows) == ((), 3)


@pytest.mark.parametrize("title", ["", "Plan\n", "Plan,,,,\n,,,,\n", "Plan,,,,\n"])
@pytest.mark.parametrize("columns", [{}, {"shop": "varchar"}, {"actual_value": "integer"}])
def test_two_header_rows_are_joined(csv, title, columns):
    found = csv(title + TIERS + TIERS, columns, header_rows=2)
    assert list(found.columns) == ["shop", "plan_units", "plan_value", "actual_units", "actual_value"]
    assert (found.batch.rows, found.batch.skipped) == (2, 3 if title else 2)


@pytest.mark.parametrize("text", ["1,ash\n2,elm\n", "1;ash\r\n2;elm", "\n1\tash\n2\telm\n", "id,name\n1,ash\n2,elm\n"])
def test_no_header(csv, text):
    assert csv(text, TREES, header_rows=0).columns == {"id": ["1", "2"], "name": ["ash", "elm"]}


def test_no_header_and_other_columns(csv):
    assert csv("1,ash\n", header_rows=0).columns == {"column_1": ["1"], "column_2": ["ash"]}
    assert csv("1,ash\n", TREES, header_rows=0).places == ["a.csv line 1"]
    assert "has 4 columns, and the contract has 3" in csv("1,a,b,c\n", TREES, header_rows=0).fault("format")


@pytest.mark.parametrize(
    "text",
    ["1,ash\n2,elm\n", "ash,2026-03-01\nelm,2026-03-02\n", "ash,open\nelm,open\n", "A001,ash\nA002,elm\n", "1,ash\n"],
)
def test_without_a_contract_a_record_is_no_header(csv, text):
    found = csv(text)
    assert "`header_rows: 0`" in found.fault("format") and "ash" not in repr(found.batch.faults)
    assert hints(found) == [("header_rows", 0), ("header_rows", 1)]
    assert csv(text, header_rows=1).batch.rows == text.count("\n") - 1


def test_years_and_days_may_be_headings(csv):
    assert list(csv("land,2019,2020\nNO,1,2\n").columns) == ["land", "2019", "2020"]
    assert list(csv("land,2026-03-01\nNO,1\n").columns) == ["land", "2026-03-01"]


@pytest.mark.parametrize(
    "other", ["from,to,opening,closing\n2026-03-01,2026-03-31,1,2\n", "a,b,c\n" + "1,2,3\n" * 4], ids=["wide", "long"]
)
def test_without_a_contract_two_tables_block(csv, other):
    assert "`skip_lines`" in csv(other + "\n" + STATEMENT).fault("format")
    assert csv(other + "\n" + STATEMENT, BANK).batch.rows == 2


def test_skip_lines(csv):
    text = '# made "today\nid,name\n# note\n1,"a\nTotal,1"\n' + "2,b\n" * 200 + "Total,3\n\nEnd,,\nTotally,4\n"
    found = csv(text, TREES, skip_lines=r"#.*|Total,\d|End")
    assert (found.batch.rows, found.batch.skipped, found.malformed) == (202, 4, [])
    assert (found.rows[0], found.rows[-1]) == (("1", "a\nTotal,1"), (MISFIT, "4"))
    assert csv("code,name\n" + "A,b\n" * 200 + "Total,x\n", WORDS, skip_lines="Total.*").batch.rows == 200
    assert csv("1,ash\nid,name\n3,oak\n", TREES, skip_lines="1,ash").rows == [("3", "oak")]


@pytest.mark.parametrize(
    ("rows", "count"),
    [('1,"Blue,3\n2,Plain,4\n3,Single 12",5\n', 3), ('1,"Blue,3\n3,12",5\n', 2), ('1,"Blue,3\nx,a,\n3,12",5\n', 3)],
)
def test_quote_marks_that_may_be_inches(csv, rows, count):
    text = "id,title,qty\n" + rows
    found = csv(text, ALBUMS)
    assert "quote on line 2" in found.fault("format") and hints(found) == [("quote", "none"), ("quote", "double")]
    assert csv(text, ALBUMS, quote="double").batch.rows == 1
    titles = csv(text, ALBUMS, quote="none").columns["title"]
    assert (len(titles), titles[0]) == (count, '"Blue')


@pytest.mark.parametrize("cell", ["a\nb", "12 Main St\nSpringfield, IL", "a\n\nb, c\nd"])
def test_line_breaks_in_cells_need_no_setting(csv, cell):
    assert csv(f'id,name\n1,"{cell}"\n2,x\n', TREES).columns["name"] == [cell, "x"]


def test_a_file_that_quotes_its_header_means_its_quotes(csv):
    assert csv('"code","name"\n"A","12 Main St\nSpringfield, IL"\n', WORDS).batch.rows == 1


@pytest.mark.parametrize("bad", ["", '"x\n'])
def test_quote_none(csv, bad):
    found = csv(f'id;name\n1;""\n2;"a,b"\n3;\n{bad}', TREES, quote="none")
    assert (found.columns["name"][:3], found.malformed) == (['""', '"a,b"', None], bad.split())


def test_backslashes(csv):
    text = 'id,name\n1,"a \\"b\\", c"\n2,"C:\\\\"\n3,a\\,b\n4,C:\\tmp\n5,"x\ny"\n6,"a\\""\n'
    assert csv(text, TREES, escape="backslash").columns["name"] == ['a "b", c', "C:\\", "a,b", "C:\\tmp", "x\ny", 'a"']
    assert hints(csv('id,name\n1,"a\\""\n', TREES))[0] == ("escape", "backslash")


@pytest.mark.parametrize("separator", [" ", "~", "^", "\x01", "¦", ":", "]"])
@pytest.mark.parametrize("bad", ["", "x\n"])
def test_separator(csv, separator, bad):
    text = f'id,name,note\n1,"a,b",\n2,,"c"\n{bad}'.replace(",", separator)
    found = csv(text, TREES, separator=separator)
    assert found.rows[:2] == [("1", f"a{separator}b", None), ("2", None, "c")]
    assert csv(f"sep={separator}\n{text}", TREES).rows == found.rows


@pytest.mark.parametrize("after", ["", "B,elm\n", "B,elm\n" * 200])
def test_a_record_that_is_spelled_as_the_title_stays(csv, after):
    found = csv("Trees\ncode,name\nA,ash\nTrees,\n" + after, WORDS)
    assert (found.columns["code"][:2], found.batch.skipped) == (["A", "Trees"], 1)
