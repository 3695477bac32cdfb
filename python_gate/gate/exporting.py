"""Finish the files under `quarantine_uri`, without holding the warehouse while they are written."""

from __future__ import annotations

import logging

from python_gate.errors import GateError
from python_gate.store import exports
from python_gate.store.history import History
from python_gate.store.warehouse import Warehouse

log = logging.getLogger("dq")


def finish_exports(warehouse: Warehouse) -> None:
    """A failure loses nothing: the rows are in the warehouse, and the next run tries again."""
    done, down = [], set()
    try:
        with warehouse.session() as con:
            with warehouse.attached(con):
                unfinished = exports.unfinished(History(con, warehouse.target.database))
            for run_id, uri, rows in unfinished:
                place = "/".join(uri.split("/")[:3]) if uri.startswith("s3://") else uri
                try:
                    if place not in down:  # a bucket that is down costs one wait, not one for each file
                        exports.publish(uri, rows)
                        done.append((run_id, len(rows)))
                except (OSError, ValueError) as error:
                    down.add(place)
                    log.warning("could not write %s; the next run tries again: %s", uri, error)
            if done:
                with warehouse.attached(con, write=True):
                    history = History(con, warehouse.target.database)
                    for run_id, count in done:
                        exports.mark(history, run_id, count)
    except GateError as error:
        log.warning("the next run finishes the files under quarantine_uri: %s", error)
