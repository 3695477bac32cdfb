"""Page through the CRM's API, and load its records through the gate: python extract_customers.py URL"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import requests

from python_gate import Gate, GateError


def customers(url: str | None) -> Iterator[dict[str, Any]]:
    while url:
        response = requests.get(url, timeout=30)
        response.raise_for_status()
        page = response.json()
        yield from page["data"]
        url = page["next"]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        print(Gate(Path(__file__).resolve().parents[2]).load("shop.customers", customers(sys.argv[1])))
    except GateError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
