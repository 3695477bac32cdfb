"""The start of a process in which a function of the gate calls dbt: see `commands.call`."""

from __future__ import annotations

import pickle
import pkgutil
import sys
from pathlib import Path

if __name__ == "__main__":
    function, exchange, *options = sys.argv[1:]
    arguments = pickle.loads(Path(exchange, "arguments").read_bytes())
    answer = pkgutil.resolve_name(function)(options, *arguments)
    Path(exchange, "answer").write_bytes(pickle.dumps(answer))
