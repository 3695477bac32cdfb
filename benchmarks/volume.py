"""Score the learned volume band on daily counts.

    python benchmarks/volume.py FOLDER [LABELS]

FOLDER holds one `date,count` file a series. LABELS (by default FOLDER/labels.csv, if there is one) lists under
`series,date` the days that aren't normal, such as holidays. They stay in the history, and aren't scored.
Each normal day is judged by the days before it alone: as it was, doubled, halved, and with 30% lost.
"""

from __future__ import annotations

import argparse
import csv
from collections import Counter
from datetime import datetime, timezone
from pathlib import Path

from python_gate.engine.learned import WINDOW, Band, learn

FACTORS = {"False alarms": 1.0, "Doubled": 2.0, "Halved": 0.5, "30% drop": 0.7}


def read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def score(counts: dict[str, int], unusual: set[str]) -> Counter[str]:
    """How many days were judged, and how many were flagged under each factor. A day with no rows has no batch."""
    batches = [(datetime.fromisoformat(day).replace(tzinfo=timezone.utc), n) for day, n in sorted(counts.items()) if n]
    flagged: Counter[str] = Counter()
    for now, rows in batches:
        band = learn([batch for batch in batches if now - WINDOW <= batch[0] < now], now)
        if isinstance(band, Band) and f"{now:%Y-%m-%d}" not in unusual:
            flagged["Days"] += 1
            flagged.update(name for name, by in FACTORS.items() if not band.low <= round(rows * by) <= band.high)
    return flagged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("labels", type=Path, nargs="?")
    args = parser.parse_args()
    labels_file = args.labels or args.folder / "labels.csv"
    labels = read(labels_file) if args.labels or labels_file.exists() else []
    files = [path for path in sorted(args.folder.glob("*.csv")) if path.resolve() != labels_file.resolve()]
    if not files:
        parser.error(f"{args.folder} has no CSV file of counts")
    print(f"| Series | Days | {' | '.join(FACTORS)} |\n|---|{'--:|' * (len(FACTORS) + 1)}")
    for path in files:
        counts = {row["date"]: round(float(row["count"])) for row in read(path)}
        flagged = score(counts, {label["date"] for label in labels if label["series"] == path.stem})
        rates = [f"{flagged[name] / flagged['Days']:.1%}" if flagged["Days"] else "-" for name in FACTORS]
        print(f"| {path.stem} | {flagged['Days']} | {' | '.join(rates)} |")


if __name__ == "__main__":
    main()
