"""`dq import soda FILE`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from python_gate import cli
from python_gate.result import plural


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tool", choices=["soda"], help="soda: SodaCL, as Soda Core 3 reads it")
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--source", default="raw", help="the source's name, which is its schema too (default: raw)")
    cli.command(parser, run, "dq import soda checks.yml > models/sources.yml", project=False)


def run(args: argparse.Namespace) -> int:
    from python_gate.soda import translate

    text, left_out = translate(args.file, args.source)
    sys.stdout.buffer.write(text.encode())  # dbt reads UTF-8, whatever the terminal's encoding
    if left_out:
        print(f"{plural(len(left_out), 'check')} not translated:", *left_out, sep="\n  ", file=sys.stderr)
    return 2 if left_out else 0
