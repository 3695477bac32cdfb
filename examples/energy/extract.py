"""Gate the four energy files into the warehouse: python extract.py [DIR]"""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from python_gate import Gate, GateError

PROJECT = Path(__file__).resolve().parent
SAMPLE = PROJECT / "sample"
# In the order of loading: the mapping's codes are looked up in the consumption.
FILES = {
    "energy.population": "population-with-un-projections.csv",
    "energy.consumption": "primary-energy-cons.csv",
    "energy.renewable_share": "renewable-share-energy.csv",
    "energy.region_mapping": "regional-grouping.csv",
}


def install_packages() -> None:
    """dbt reads no project until its packages are installed. Ours is local, so this needs no network."""
    if not (PROJECT / "dbt_packages/dq").exists():
        subprocess.run([sys.executable, "-W", "ignore", "-m", "dbt.cli.main", "deps", "-q"], cwd=PROJECT, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description="Gate the four energy files into the warehouse.")
    parser.add_argument("folder", nargs="?", type=Path, default=SAMPLE, help="default: the invented sample")
    folder = parser.parse_args().folder
    install_packages()
    gate = Gate(PROJECT)
    try:
        for table, name in FILES.items():
            print(gate.load(table, folder / name))
    except GateError as error:
        print(error, file=sys.stderr)
        return error.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main())
