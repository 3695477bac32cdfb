"""Read the payment system's export with pandas, and load it through the gate: python extract_orders.py FILE"""

from __future__ import annotations

import sys
from pathlib import Path

import pandas as pd

from python_gate import Gate, GateError


def orders(file: str | Path) -> pd.DataFrame:
    # As text: the contract has the types, and a value that doesn't fit is quarantined as it was written.
    frame = pd.read_csv(file, dtype=str)
    return frame.assign(status=frame["status"].str.lower())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        print(Gate(Path(__file__).resolve().parents[2]).load("shop.orders", orders(sys.argv[1])))
    except GateError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
