"""Three weeks of a small shop, through the gate and dbt. It rebuilds warehouse.duckdb at the project's root."""

from __future__ import annotations

import argparse
import datetime as dt
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import crm_api
import extract_customers
import extract_orders
import fresh_start
import pandas as pd
import sample_data

from python_gate import DataQualityError, Gate, GateError, Result

ROOT = Path(__file__).resolve().parents[2]
WAREHOUSE = ROOT / "warehouse.duckdb"
TODAY = 21  # days are numbered from 0; `learn_volume` needs two weeks before it has a band


class Morning:
    """One day's exports, and the three extracts that load them."""

    def __init__(self, gate: Gate, folder: Path, number: int, today: int = TODAY) -> None:
        self.gate, self.folder, self.number = gate, folder, number
        self.clock = dt.datetime.now(dt.timezone.utc) - dt.timedelta(days=today - number)
        self.exports = sample_data.day(number, self.clock)

    def customers(self, rows: sample_data.Rows | None = None) -> Result:
        with crm_api.serving(rows or self.exports.customers) as url:
            return self._load("shop.customers", extract_customers.customers(url))

    def orders(self, rows: sample_data.Rows | None = None) -> Result:
        return self._load("shop.orders", extract_orders.orders(self._file("orders.csv", rows or self.exports.orders)))

    def items(self) -> Result:
        return self._load("shop.order_items", self._file("order_items.csv", self.exports.items))

    def everything(self) -> list[Result]:
        return [self.customers(), self.orders(), self.items()]

    def _file(self, name: str, rows: sample_data.Rows) -> Path:
        pd.DataFrame(rows).to_csv(self.folder / name, index=False)
        return self.folder / name

    def _load(self, table: str, data: Any) -> Result:
        return self.gate.load(table, data, as_of=self.clock, batch_id=f"{fresh_start.BATCH_PREFIX}{self.number}")


def story(gate: Gate, folder: Path) -> None:
    step("1. Good batches land: customers from an API, orders through pandas, their items from a CSV file.")
    show(*Morning(gate, folder, 0).everything())
    later = [result for number in range(1, TODAY - 2) for result in Morning(gate, folder, number).everything()]
    show(f"... and {len(later)} more batches, with {sum(result.loaded for result in later):,} rows.")

    step("2. A messy export: the bad orders go to quarantine, and their items follow. The rest lands.")
    morning = Morning(gate, folder, TODAY - 2)
    morning.customers()
    show(morning.orders(sample_data.messy(morning.exports.orders)), "", morning.items())

    step("3. A test of the shop's own, written on a staging model, stops a customer before the row lands.")
    morning = Morning(gate, folder, TODAY - 1)
    show(morning.customers(sample_data.with_country_spelled_out(morning.exports.customers)))

    step("4. A broken export, cut short and in cents, is blocked whole.")
    try:
        morning.orders(sample_data.broken(morning.exports.orders))
    except DataQualityError as error:
        show(error, "", "Payments sends it again:", morning.orders(), morning.items())
    else:
        sys.exit("The broken export was loaded. Has the contract of shop.orders changed?")

    step("5. dbt builds the marts, and holds the warehouse to the same tests.")
    dbt_build()

    step("6. Today's orders are in, but their items are late. The mart is held back, and readers keep yesterday's.")
    morning = Morning(gate, folder, TODAY)
    morning.customers()
    show(morning.orders())
    dbt_build(exit_code=1)
    show(count_orders(gate))

    step("7. The items arrive, and all is green again.")
    show(morning.items())
    dbt_build()
    show(count_orders(gate))

    step("8. The gate and dbt have written one history.")
    show("$ dq report", command("dq", "report"))
    print("\nTry next, after `. .venv/bin/activate`: dq explain, dq status, dq quarantine list shop.orders, dbt test")


def step(title: str) -> None:
    print(f"\n{title}\n", flush=True)


def show(*parts: object) -> None:
    print(textwrap.indent("\n".join(map(str, parts)), "   "), flush=True)


def count_orders(gate: Gate) -> str:
    with gate.history() as con:
        [(count,)] = con.execute("select count(*) from warehouse.analytics.orders").fetchall()
    return f"Readers of analytics.orders see {count:,} orders."


def command(program: str, *arguments: str, exit_code: int = 0) -> str:
    words = [str(Path(sys.executable).with_name(program)), *arguments]
    done = subprocess.run(words, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode != exit_code:
        sys.exit(f"{done.stdout}\n`{program} {arguments[0]}` ended with {done.returncode}, not {exit_code}.")
    return done.stdout.strip()


def dbt_build(exit_code: int = 0) -> None:
    """Of dbt's long output, show the audit's message and the last line."""
    show("$ dbt build")
    output = command("dbt", "build", "--no-use-colors", exit_code=exit_code)
    held = re.search(r"^ *HELD BACK.*?Next: .*?$", output, re.DOTALL | re.MULTILINE)
    show(*([textwrap.dedent(held[0])] if held else []), *re.findall(r"Done\. .*", output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load-only", action="store_true", help="quietly load three days of good batches, and stop")
    load_only = parser.parse_args().load_only
    # The user's settings could point at real alert channels, or at a real warehouse.
    for name in [name for name in os.environ if name.startswith(("DQ_", "DBT_"))]:
        del os.environ[name]
    os.environ["no_proxy"] = "127.0.0.1"

    gate = Gate(ROOT)
    if gate.project.target.path != WAREHOUSE.resolve() or WAREHOUSE.is_symlink():
        sys.exit(f"The demo writes only to the file {WAREHOUSE}, and profiles.yml leads elsewhere. Restore that.")
    if kept := fresh_start.clear(gate.project, WAREHOUSE):
        print(f"{WAREHOUSE.name} held data that is not the demo's. It is now {kept.name}.")
    with tempfile.TemporaryDirectory() as folder:
        if load_only:
            for number in range(3):
                Morning(gate, Path(folder), number, today=2).everything()
        else:
            story(gate, Path(folder))


if __name__ == "__main__":
    try:
        main()
    except GateError as error:
        sys.exit(str(error))
