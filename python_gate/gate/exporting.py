"""Finish the files under `quarantine_uri`, without holding the warehouse while they are written."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import partial

from python_gate.database import Destination
from python_gate.errors import GateError, SqlError
from python_gate.inputs import export_writer
from python_gate.store import exports
from python_gate.store.exports import Export
from python_gate.store.history import History
from python_gate.temporary import TemporaryFolder

log = logging.getLogger("dq")


def finish_exports(destination: Destination) -> None:
    """A failure loses nothing: the rows are in the warehouse, and the next run tries again."""
    try:
        with TemporaryFolder() as folder, destination.connect() as db:
            with db.hold(write=False):
                unfinished = exports.unfinished(History.of(db), folder)
            if written := _write(unfinished):
                with db.hold(write=True):
                    history = History.of(db)
                    for export in written:
                        exports.mark_finished(history, export)
    except (GateError, SqlError, OSError) as error:
        log.warning("the next run finishes the files under quarantine_uri: %s", error)


def _write(unfinished: Sequence[Export]) -> list[Export]:
    written = []
    down = set()  # a bucket that is down costs one wait, not one for each file
    for export in unfinished:
        place = "/".join(export.uri.split("/")[:3]) if export.uri.startswith("s3://") else export.uri
        if place in down:
            continue
        try:
            exports.publish(export, partial(export_writer.write, [export.download]))
            written.append(export)
        except (OSError, ValueError) as error:
            down.add(place)
            log.warning("could not write %s; the next run tries again: %s", export.uri, error)
    return written
