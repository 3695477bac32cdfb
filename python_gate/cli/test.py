"""`dq test`."""

from __future__ import annotations

import argparse
from collections import Counter

from python_gate import cli
from python_gate.result import plural


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--select", "-s", nargs="+", action="extend", default=[], help="the tests to run, as in dbt")
    parser.add_argument("--exclude", nargs="+", action="extend", default=[], help="the tests to leave out, as in dbt")
    cli.command(parser, run, "dq test --select source:shop tag:hourly", as_json=True)


def run(args: argparse.Namespace) -> int:
    results = cli.open_gate(args).test(args.select, args.exclude)
    checks = [{"table": result.table, **check.to_dict()} for result in results for check in result.checks]
    status = next(
        (word for word in ("blocked", "warned") if any(result.status == word for result in results)), "passed"
    )
    counts = Counter(check["status"] for check in checks)
    tally = ", ".join(f"{counts[word]:,} {word}" for word in ("pass", "warn", "fail", "error"))
    lines = [str(result) for result in results if result.status != "passed"]
    lines.append(f"{plural(len(checks), 'test')} on {plural(len(results), 'table')}: {tally}")
    cli.show(args, "\n\n".join(lines), {"status": status, "checks": checks})
    return int(status == "blocked")
