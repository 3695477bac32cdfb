"""Seeded random tests whose SQL has comments, and strings that look like SQL. Neither may change a verdict."""

from random_contracts import OURS, config, rate

REMARKS = [
    "no refunds",
    "refunds don't count",
    "it's the shop's rule",
    'the 5" disks',
    'called "order" elsewhere',
    "carried over, select few",
    "per day (see share",
]
SQL_ARGUMENTS = {
    *("expression", "to_expression", "min_value", "max_value", "total"),
    *("column", "columns", "group_by", "partition_by", "order_by"),
}
# A window must see only the rows that `where` leaves. Each stands between marks that could be taken for a pair.
WINDOWS = [
    "n >= avg(n) {comment} over (partition by day) {comment}",
    "{comment} count(*) over (partition by day) = 1 or état = 'done'",
    "-- refunds don't count\n count(*) over () < 5 or état = 'done'",
    "/* it's the rank */ rank() over (order by n) <= 3 /* that's all */",
    '-- the 5" disks\n count(*) over () < 5 or "order" = 0',
    "état <> '--' and n >= avg(n) over () and état <> '/*'",
]
SUBQUERIES = [
    "{comment} n in (select id from other.parents) {comment}",
    "n {comment} <= (select max(id) from other.parents) or état = 'done'",
]
LOOKALIKES = [
    "état not in ('over', 'select', 'open') {comment}",
    "état <> 'Men''s' {comment} and état <> '-- over'",
    "état <> '/*' and n > 0 {comment} and état <> '*/'",
    'état <> \'"\' and {comment} "order" > 3',
]
FILTERS = ["n > 0", '"order" < 8', "état <> 'open' or share is null"]


def comment(rng):
    """A comment that more SQL may follow."""
    return rng.choice(["-- {}\n", "/* {} */"]).format(rng.choice(REMARKS))


def commented(rng, sql):
    """The SQL, or each of a list, with a comment after it and at times one before."""
    if isinstance(sql, list):
        return [commented(rng, item) for item in sql]
    before = rng.choice(["", comment(rng)])
    after = rng.choice([f"-- {rng.choice(REMARKS)}", comment(rng)])
    return f"{before} {sql} {after}"


def with_comments(draw):
    def draw_commented(rng):
        column, arguments = draw(rng)
        for name in sorted(SQL_ARGUMENTS & arguments.keys()):
            arguments[name] = commented(rng, arguments[name])
        return column, arguments

    return draw_commented


def expression_from(templates):
    def draw(rng):
        first, *rest = rng.choice(templates).split("{comment}")
        expression = first + "".join(comment(rng) + part for part in rest)
        return None, {"expression": expression} | rate(rng)

    return draw


def unquoted_values(rng):
    """dbt writes the values on one line, so only the last can end in a line comment."""
    values = [f"{comment(rng)} 0", 1, 2, 3, commented(rng, 7)]
    return "n", {"values": values, "quote": False}


def commented_config(rng, test):
    """Mostly with a `where`. It can't end in a line comment, which would swallow dbt's closing bracket."""
    chosen = config(rng, test)
    if rng.random() < 0.7:
        chosen["where"] = f"{comment(rng)} {rng.choice(FILTERS)} /* {rng.choice(REMARKS)} */"
    return chosen


EVERY_TEST = {test: with_comments(draw) for test, draw in OURS.items()} | {"accepted_values": unquoted_values}
# Name: the tests that each of its tables has.
COMMENTED = {
    "arguments": EVERY_TEST,
    "windows": {"dq.expression": expression_from(WINDOWS)},
    "subqueries": {"dq.expression": expression_from(SUBQUERIES)},
    "lookalikes": {"dq.expression": expression_from(LOOKALIKES)},
}
