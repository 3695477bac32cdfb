"""Three days of the shop's DAG, then its test DAG, in a scratch Airflow with a scratch copy of the project."""

from __future__ import annotations

import datetime as dt
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(ROOT / "examples/shop"))

import sample_data  # noqa: E402


def set_up(folder: Path) -> None:
    """Airflow reads its settings once, so this comes before its import."""
    # The user's settings could point at real alert channels, a real warehouse or a real Airflow.
    for name in [name for name in os.environ if name.startswith(("DQ_", "DBT_", "AIRFLOW"))]:
        del os.environ[name]
    for name in ("macros", "models", "seeds", "tests/dbt"):
        shutil.copytree(ROOT / name, folder / "shop" / name)
    for name in ("dbt_project.yml", "profiles.yml"):
        shutil.copy(ROOT / name, folder / "shop")
    shutil.copytree(HERE / "dags", folder / "airflow/dags")
    os.environ.update(
        AIRFLOW_HOME=str(folder / "airflow"),
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
        AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY="1",
        DBT_PROJECT_DIR=str(folder / "shop"),
        SHOP_EXPORTS=str(folder / "exports"),
    )
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True, stdout=subprocess.DEVNULL)


def run(dag_id: str, day: dt.datetime | None) -> dict[str, Any]:
    """The state of the run and of each task."""
    from airflow.dag_processing.dagbag import DagBag

    done = DagBag().dags[dag_id].test(logical_date=day)
    tasks = sorted(done.get_task_instances(), key=lambda task: task.end_date)
    return {"run": done.state, **{task.task_id: task.state for task in tasks}}


def days() -> Iterator[tuple[str, dict[str, Any]]]:
    today = dt.datetime.now(dt.timezone.utc).replace(hour=6, minute=0, second=0, microsecond=0)
    dates = [today - dt.timedelta(days=ago) for ago in (5, 4, 3)]
    _, new_market, cut_short = exports = [sample_data.day(number, date) for number, date in enumerate(dates)]
    new_market.customers[0]["country_code"] = "NZ"
    cut_short.orders = sample_data.broken(cut_short.orders)
    titles = [
        "A good day, loaded days late: its freshness is judged as of its own date.",
        "A customer from a new market fails a soft check, which stops nothing.",
        "The orders are cut short and in cents: blocked, with no retry.",
    ]
    for title, date, day in zip(titles, dates, exports, strict=True):
        folder = Path(os.environ["SHOP_EXPORTS"], f"{date:%Y-%m-%d}")
        folder.mkdir(parents=True)
        for name, rows in {"customers": day.customers, "orders": day.orders, "order_items": day.items}.items():
            pd.DataFrame(rows).to_csv(folder / f"{name}.csv", index=False)
        yield title, run("shop", date)
    yield "No orders have landed since, so the hourly tests find them stale.", run("shop_tests", None)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        set_up(Path(folder))
        story = list(days())  # told after Airflow's log
    for title, states in story:
        print(
            f"\n{title}", *(f"  {name}: {getattr(state, 'value', state)}" for name, state in states.items()), sep="\n"
        )


if __name__ == "__main__":
    main()
