"""Seeded files for the fast readers: mostly usual values, among which are those that a fast reader could bend."""

import json

NUMBERS = ["0", "7", "-12", "2147483647", "1.5", "-0.25", "10.0", "1234.56", "0.125"]
ODD_NUMBERS = [
    *["-0", "-0.0", "007", "-01", "00.5", "+5", "0x1F", "1_0", "1e3", "1e-400", "1E400", "inf", "nan", "NA", "-", "."],
    *["1.", ".5", "-.5", "1.2.3", "1/2", "1-2", " 4", "4 ", "1,5", "1,500", "1.500", "1.500,5", "1.239", "1.200", "٣"],
    *["2147483648", "9007199254740993", "9007199254740992.0", "0.30000000000000004", "0.12345678901234567891", "-999"],
    *["9223372036854775808", "99999999.99", "123456789012345", "5.01235E+12", "1" * 45, ""],
]
DAYS = ["2026-03-01", "2024-02-29", "1969-12-31", "0001-01-01", "9999-12-31"]
ODD_DAYS = [
    "2026-02-30",
    "0000-01-01",
    "2026-3-1",
    "20260301",
    "2026/03/01",
    "epoch",
    "2026-03-01 00:00:00",
    "NULL",
    "",
]
CLOCKS = [" 10:00:00", "T23:59:59", " 00:00:00.5", "T01:02:03.123456"]
ODD_CLOCKS = [
    *["", " 10", " 10:00", " 24:00:00", " 10:00:60", " 10:00:00.", " 10:00:00.1234567", " 10:00:00,5", "t10:00:00"],
    *[" 10+01:00", " 10:00+01", " 10:00:00+24:00", " 10:00:00+01:60", " 10:00:00 +01", " 10:00:00z", " 10:00:00+1"],
    *[" 10:00:00.Z", " 10:00:00 EST", " 10:00:00-00:30", " 10:00:00Z", " 10:00:00", " 10:00 PM"],
]
DAY_FIRST = ["13.02.2026", "31.12.1999", "01.02.2026"]
ODD_DAY_FIRST = ["30.02.2026", "02.13.2026", "13/02/2026", "13-02.2026", "1.2.2026", "13.02.26", "13.02.0000", DAYS[0]]
WORDS = ["a", "tea", "é😀", "b c"]
ODD_WORDS = ["", " ", "NA", "n/a", "true", "7", "abcd", "ééé", 'say "x"', "a\\b", '":', ":", "a, ", "[1]", "\0"]


def _timed(days, clocks, offset=""):
    return [day + clock + offset for day in days for clock in clocks]


# The usual texts of a column, its odd ones, and the ways in which it may be declared.
_NUMBER_TYPES = ["double", "decimal(9,2)", "decimal(38,30)", "decimal(20,0)", None]
_MOMENT_TYPES = ["timestamp", "timestamptz", None, {"data_type": "timestamptz", "timezone": "Europe/Oslo"}]
_ODD_MOMENTS = _timed(DAYS[:1], ODD_CLOCKS) + _timed(ODD_DAYS[:3], CLOCKS[:1])
_COMMAS = [{"data_type": kind, "decimal_mark": ","} for kind in ("double", "decimal(9,3)", "integer")]
COLUMNS = [
    (NUMBERS[:4], ODD_NUMBERS, ["integer", "bigint", "utinyint", *_NUMBER_TYPES]),
    (NUMBERS, ODD_NUMBERS, [*_NUMBER_TYPES, {"data_type": "double", "unit": "0"}]),
    ([text.replace(".", ",") for text in NUMBERS], ODD_NUMBERS, ["double", None, *_COMMAS]),
    (DAYS, ODD_DAYS, ["date", None, "timestamp", {"data_type": "date", "format": "%Y-%d-%m"}]),
    (_timed(DAYS, CLOCKS), _ODD_MOMENTS, _MOMENT_TYPES),
    (_timed(DAYS, CLOCKS, "+0530") + _timed(DAYS, CLOCKS, "Z"), _ODD_MOMENTS, _MOMENT_TYPES),
    (DAY_FIRST, ODD_DAY_FIRST, ["date", None, {"data_type": "date", "format": "%m.%d.%Y"}]),
    (
        _timed(DAY_FIRST, CLOCKS[:1]),
        _timed(DAY_FIRST[:1], [*CLOCKS, *ODD_CLOCKS]) + _timed(ODD_DAY_FIRST, CLOCKS[:1]),
        [*_MOMENT_TYPES, {"data_type": "timestamp", "format": "%d.%m.%Y %H:%M:%S"}],
    ),
    (WORDS, ODD_WORDS, ["varchar", "varchar(3)", None, "boolean", "json"]),
]
NULL_VALUES = [(), (), ("n/a", "tea", DAYS[1]), ("-999", "1,5")]

_PIECES = ["a", "1", ",", ",", '"', '""', '"q"', '"a,b"', " ", "\u00a0", "\n", "\r\n", "\r", "\ufeff", "\\", "\0", "é"]
_ODD_LINES = [",", "", " , ", '"",""', "\u00a0,", "id,name", "ID , Name", "Title,x", "1", "1,a,", "1,a,b", '1,""']
_ODD_LINES += ['1,"a\nb"', '1, "a"', '1,"a" ', '1,"a"b', '1,12"', '1,"a', "\ufeff1,a", "name,id", '1,  "a"']


def lines(random):
    """The text of a CSV file of two columns."""
    head = random.choice(["id,name", "id,name", '"id","name"', "\ufeffid,name", "Title,x\n\nid,name", "é\nid,name"])
    rows = [f"{number},{random.choice(['a', 'b c', '', 'é', json.dumps('x,y')])}" for number in range(12)]
    for _ in range(random.choice([0, 1, 1, 2])):
        odd = random.choice([random.choice(_ODD_LINES), "".join(random.choices(_PIECES, k=random.randint(1, 5)))])
        rows.insert(random.randint(1, len(rows)), odd)
    ending = random.choice(["\n", "\n", "\r\n", "\r"])
    return ending.join([head, *rows]) + random.choice(["", ending, ending * 2])


_JSON_NUMBERS = ["0", "-0", "7", "-12", "1.5", "10.0", "-0.0", "0.0001"]
ODD_JSON = [
    *[
        "null",
        "true",
        '"a"',
        '""',
        '":"',
        '"\\":"',
        '"\\u00e9\\n"',
        '"\\/"',
        '"\\ud800"',
        '"\\x"',
        '"\t"',
        '"a, "',
        "NaN",
    ],
    *[
        "1.50",
        "0.00001",
        "1.5e3",
        "1.5E-400",
        "01",
        "1.",
        "9007199254740993",
        "0.30000000000000004",
        "1" * 20,
        "-0",
        "7",
    ],
    *["0.12345678901234567891", "1" * 5000, "[]", "[1,2.50]", '["a b", null]', "[[1]]", "{}", '{"k":1,"k":2}', "1.5"],
    *['{"k":1,"k":"\\u0022\\u0022"}', '1}{"a":1', '1,"a":2', '1,"z":2', " 1", "1e99999999999999999999"],
]
JSON_COLUMNS = [
    (_JSON_NUMBERS[:4], ["bigint", "varchar", None]),
    (_JSON_NUMBERS[4:], ["double", "decimal(9,2)", None]),
    (_JSON_NUMBERS[2:], ["double", "decimal(9,2)", "varchar", None]),
    (["true", "false", "null"], ["boolean", None]),
    ([json.dumps(word, ensure_ascii=False) for word in WORDS], ["varchar", "varchar(3)", "json", None]),
    ([json.dumps(moment) for moment in _timed(DAYS[:2], CLOCKS, "Z")], ["timestamptz", None]),
]


def json_lines(random, odd):
    """The text of a file with a key `a`, and a key `b` that holds `k`; and the columns to declare."""
    colon, comma = random.choice([(":", ","), (": ", ", ")])
    (outer, outer_types), (inner, inner_types) = random.choices(JSON_COLUMNS, k=2)
    values = [[random.choice(outer), random.choice(inner)] for _ in range(6)]
    random.choice(values)[random.randrange(2)] = odd
    rows = [f'{{"a"{colon}{a}{comma}"b"{colon}{{"k"{colon}{k}{comma}"é"{colon}1}}}}' for a, k in values]
    if random.random() < 0.2:
        rows.insert(random.randint(1, 6), random.choice(["", "[1]", '{"b":null}', '{"b":{"k":1},"a":1}', "{"]))
    ending = random.choice(["\n", "\n", "\r\n"])
    columns = {"a": random.choice(outer_types), "k": {"data_type": random.choice(inner_types), "from_": "b.k"}}
    return ending.join(rows) + random.choice([ending, ending, ""]), columns
