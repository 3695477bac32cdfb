import csv
import datetime as dt
import json
import random
import re

import duckdb
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import dbt_results, make_project, run

from python_gate import ContractError, Gate, draft
from python_gate.cli import main
from python_gate.suggest import suggest

NOW = dt.datetime.now(dt.timezone.utc)
NAMES = ["order", "Unit Price", 'say "hi"', '"quoted"', "{{ 1 / 0 }}", "a: b #c", "2026", "on", "größe", "left", "a.b"]
VALUES = ["it's", "{{ x }}", "{% if", "{#", "var('x')", "yes", "null", "007", 'a "b"', "\\d", "é: #1", " x "]


def write_csv(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def orders(day, size=400):
    rng = random.Random(day)
    return [
        {
            "order_id": day * 10_000 + n,
            "customer_id": rng.randrange(10**6),
            "status": rng.choice(["paid", "placed", "shipped"]),
            "amount": round(rng.uniform(1, 300), 2),
            "coupon": rng.choice(["", "", "", f"C{n}"]),
            "email": rng.choice(["ada@example.com", "bo@example.com"]),
            "updated_at": (NOW - dt.timedelta(minutes=rng.randrange(600))).isoformat(),
        }
        for n in range(size)
    ]


def table_of(*files, **options):
    table = yaml.safe_load(suggest(files, **options))["sources"][0]["tables"][0]
    return table, {column["name"]: column for column in table["columns"]}


def arguments_by_test(column):
    named = [test if isinstance(test, dict) else {test: {}} for test in column.get("data_tests", [])]
    return {name: body.get("arguments") for test in named for name, body in test.items()}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """One project with a contract suggested for each group of files."""
    folder = tmp_path_factory.mktemp("suggested")
    odd = [{name: VALUES[(n + i) % len(VALUES)] for i, name in enumerate(NAMES)} for n in range(48)]
    european = [{"Tag": f"{n + 1:02}/03/2020 10:00", "Preis": "1.200,50" if n % 2 else "7", "Nr": n} for n in range(28)]
    files = {
        "orders": [write_csv(folder / "orders_1.csv", orders(1))],
        "odd": [write_csv(folder / "odd.csv", odd)],
        "european": [write_csv(folder / "european.csv", european, delimiter=";")],
        "drifting": [
            write_csv(folder / "a.csv", [{"n": n, "ref": n, "at": "2020-01-01", "note": ""} for n in range(30)]),
            write_csv(folder / "b.csv", [{"N": n / 2, "ref": f"C{n}", "at": "2020-01-02 10:00"} for n in range(9)]),
        ],
        "typed": [folder / "typed.parquet"],
        "nested": [folder / "nested.jsonl"],
    }
    duckdb.execute(
        "copy (select uuid() as id, range::decimal(9,2) as d, [range] as l, {'A b': range} as s, 'nan'::float as f,"
        " range > 1 as b, 1e-7 * range as tiny, 9e18::bigint + range as big, time '10:00' as t from range(30)) to ?",
        [str(files["typed"][0])],
    )
    files["nested"][0].write_text("".join(json.dumps({"a": {"b": n}, "c": None, "x": n}) + "\n" for n in range(30)))
    make_project(folder, files={f"models/{name}.yml": suggest(paths, f"raw.{name}") for name, paths in files.items()})
    return folder, Gate(folder), files


def test_the_given_batches_pass_the_gate_and_then_dbt(shop):
    folder, gate, files = shop
    for name, paths in files.items():
        for path in paths:
            result = gate.load(f"raw.{name}", path)
            assert result.status == "passed", str(result)
    tested = run(folder, "dbt", "test")
    assert tested.returncode == 0, tested.stdout
    statuses = [status for status, _ in dbt_results(folder).values()]
    assert len(statuses) > 2 * len(NAMES) and set(statuses) == {"pass"}


def test_odd_names_and_values_stay_text(shop):
    folder, gate, _ = shop
    result = gate.check("raw.odd", write_csv(folder / "new.csv", [dict.fromkeys(NAMES, "new")] * 20))
    assert [check.failing_rows for check in result.checks if check.test == "accepted_values"] == [20] * len(NAMES)


def test_the_next_batch_passes_a_guess_warns_and_a_repeated_key_blocks(shop):
    _, gate, _ = shop

    def status(rows):
        return gate.check("raw.orders", [{**row, "coupon": row["coupon"] or None} for row in rows]).status

    batch = orders(2, 700)
    assert status(batch) == "passed"
    for fault in [{"status": "lost"}, {"amount": -5}, {"amount": 1e6}, {"customer_id": None}]:
        assert status([batch[0] | fault, *batch[1:]]) == "warned"
    assert status([row | {"updated_at": "2020-01-01T00:00:00Z"} for row in batch]) == "warned"
    assert status([batch[0], *batch]) == status(batch[:5]) == "blocked"


def test_a_spelling_is_written_down_so_that_an_ambiguous_batch_is_read(shop):
    folder, _, files = shop
    _, columns = table_of(*files["european"])
    assert columns["Tag"]["config"]["meta"]["dq"] == {"format": "%d/%m/%Y %H:%M"}
    assert columns["Preis"]["config"]["meta"]["dq"] == {"decimal_mark": ","}
    ambiguous = write_csv(folder / "early.csv", [{"Tag": "01/02/2020 10:00", "Preis": "7", "Nr": 1}], delimiter=";")
    assert table_of(ambiguous, *files["european"])[1]["Tag"]["data_type"] == "timestamp"
    assert table_of(ambiguous)[1]["Tag"]["data_type"] == "varchar"
    assert "%d/%m/%Y" in suggest([ambiguous])


def test_types_hold_every_file_and_likely_next_values(shop, tmp_path):
    _, columns = table_of(*shop[2]["drifting"])
    assert [column["data_type"] for column in columns.values()] == ["double", "varchar", "timestamp", "varchar"]
    assert columns["note"]["config"]["meta"]["dq"] == {"optional": True}
    _, columns = table_of(write_csv(tmp_path / "t.csv", [{"InvoiceNo": 5, "price": 5, "CustomerID": "5.0", "n": 5}]))
    assert [column["data_type"] for column in columns.values()] == ["varchar", "double", "bigint", "bigint"]


def test_only_a_key_named_for_its_table_blocks(tmp_path):
    first, again = (write_csv(tmp_path / f"orders_2026-03-0{day}.csv", orders(1)) for day in (1, 2))
    table, _ = table_of(first)
    assert (table["name"], table["config"]["meta"]["dq"]["key"]) == ("orders", ["order_id"])
    assert table_of(first, again)[0]["config"]["meta"]["dq"]["load"] == "merge"
    table, columns = table_of(first, table="shop.payments")
    assert "key" not in table["config"]["meta"]["dq"]
    assert {"unique": {"config": {"severity": "warn"}}} in columns["order_id"]["data_tests"]
    pairs = [{"country": country, "year": year} for country in "ABCD" for year in range(2000, 2010)]
    table, _ = table_of(write_csv(tmp_path / "energy.csv", pairs))
    assert arguments_by_test(table)["dq.grain"] == {"columns": ["country", "year"]}


def test_private_values_are_not_printed(shop):
    assert "example.com" not in suggest(shop[2]["orders"])
    assert table_of(*shop[2]["orders"])[1]["email"]["config"]["meta"]["dq"] == {"sensitive": True}


def test_reading_options_reach_the_contract(tmp_path, capsys):
    (tmp_path / "t.csv").write_bytes("name\nJosé\n".encode("latin-1"))
    assert main(["suggest", str(tmp_path / "t.csv"), "--encoding", "latin-1"]) == 0
    assert "encoding: latin-1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "options", "says"),
    [
        (None, [], "Can't learn from"),
        ("a,b\n", [], "no rows"),
        ("a,b\n1,2\n1,2\n1,2,3\n", [], "can't be split"),
        ("a,A\n1,2\n", [], "one name"),
        ("a\n1\n", ["--table", "a.b.c"], "not a table's name"),
    ],
)
def test_bad_input_is_refused(tmp_path, capsys, text, options, says):
    if text:
        (tmp_path / "t.csv").write_text(text)
    assert main(["suggest", str(tmp_path / "t.csv"), *options]) == 2
    printed = capsys.readouterr()
    assert says in printed.err and not printed.out


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(st.sampled_from("{}%#'\"\\: ,[]-~é1\t\u2028"), min_size=1))
def test_any_text_survives_yaml_and_jinja(text):
    import jinja2

    table = draft.Table("s", "t", tests=[draft.Test("x", {"values": [text]}, why=text)])
    [test] = yaml.safe_load(draft.document([table], text))["sources"][0]["tables"][0]["data_tests"]
    assert jinja2.Template(test["x"]["arguments"]["values"][0]).render() == text


def learned(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    table, columns = table_of(tmp_path / name)
    return table["config"]["meta"]["dq"], columns


def settings_of(column):
    return column.get("config", {}).get("meta", {}).get("dq", {})


@pytest.mark.parametrize(
    "text",
    [
        "6/12/15,tea,2.50\n6/12/15,jam,3.00\n",
        ",311,2002-09-10T23:00:04,paid\n,,,a note\n",
    ],
)
def test_a_first_row_of_data_is_no_header(tmp_path, text):
    table, columns = learned(tmp_path, "bank.csv", text)
    assert table["header_rows"] == 0
    assert all(name.startswith("column_") for name in columns)


def test_a_summary_block_and_a_total_are_no_records(tmp_path):
    text = "Account,NO12\nBalance,5.50\n\nday,text,amount\n2026-03-01,tea,2.50\n2026-03-02,jam,3.00\nTotal,,5.50\n"
    table, columns = learned(tmp_path, "bank.csv", text)
    assert [(name, column["data_type"]) for name, column in columns.items()] == [
        ("day", "date"),
        ("text", "varchar"),
        ("amount", "double"),
    ]
    assert "Total" in table["skip_lines"]


def test_a_sparse_last_record_is_no_footer(tmp_path):
    table, _ = learned(tmp_path, "people.csv", "name,age,town\nAda,36,Oslo\nBo,41,Rome\nCy Young,,\n")
    assert "skip_lines" not in table


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["$1,200.50", "($3.00)"], {"unit": "$", "decimal_mark": ".", "negative": "parentheses"}),
        (["1.200,50 €", "3,00- €"], {"unit": "€", "decimal_mark": ",", "negative": "trailing"}),
        (["$1.50", "€2.50"], None),
        (["$1,500", "$2,250"], None),
    ],
)
def test_money_is_a_number_where_it_has_one_reading(tmp_path, values, expected):
    path = write_csv(tmp_path / "bank.csv", [{"text": "tea", "amount": value} for value in values])
    amount = table_of(path)[1]["amount"]
    assert amount["data_type"] == ("double" if expected else "varchar")
    assert settings_of(amount) == (expected or {})


def test_a_key_that_some_records_lack_is_optional(tmp_path):
    _, columns = learned(tmp_path, "a.jsonl", '{"id": 1, "note": "x"}\n{"id": 2}\n')
    assert settings_of(columns["note"]) == {"optional": True}
    assert settings_of(columns["id"]) == {}


def test_pages_are_unwrapped_and_records_are_not(tmp_path):
    page = json.dumps({"data": [{"id": 1}], "errors": [{"code": 5}], "meta": {"count": 1}})
    table, columns = learned(tmp_path, "a.jsonl", f"{page}\n{page}\n")
    assert (table["records_at"], list(columns)) == ("data", ["id"])
    record = json.dumps({"order_id": 1, "rows": [{"sku": "a"}]})
    assert list(learned(tmp_path, "b.jsonl", f"{record}\n{record}\n")[1]) == ["order_id", "rows"]
    with pytest.raises(ContractError, match="put it in a list"):
        learned(tmp_path, "c.json", record)


def test_a_name_that_comes_twice_is_left_out(tmp_path):
    table, columns = learned(tmp_path, "a.csv", "id,currency,fee,currency\n1,EUR,2,USD\n")
    assert (table["extra_columns"], list(columns)) == ("ignore", ["id", "fee"])


def test_hashes_get_no_bounds_that_stop_dbt(tmp_path):
    rows = [{"hash": 2**63 - 1 - n if n % 2 else n - 2**63 + 1} for n in range(40)]
    path = write_csv(tmp_path / "a.csv", rows)
    project = make_project(tmp_path / "project", files={"models/a.yml": suggest([path], "raw.a")})
    assert Gate(project).load("raw.a", path).status == "passed"


def test_the_pattern_for_a_total_takes_no_record(tmp_path):
    top = "item,qty,price,note\ntea,2,1.50,a\njam,3,2.00,b\n"
    assert "skip_lines" not in learned(tmp_path, "a.csv", top + "Total Recall DVD,1,9.00,c\n")[0]
    assert "skip_lines" in learned(tmp_path, "a.csv", top + "Transactions Total,,3.50,\n")[0]
    pattern = learned(tmp_path, "a.csv", top + "Total,5,3.50,\n")[0]["skip_lines"]
    assert re.fullmatch(pattern, '"Total",7,1,')
    assert not re.fullmatch(pattern, "TotalEnergies,3,1,b")
