"""Run a call of the gate many times, and break in at another statement each time.

    python statements.py HOW FOLDER CODE

For n from 1, the project's warehouse is put back as it was, and a child runs CODE until its nth statement to DuckDB.
With `kill` it dies after that statement. With `interrupt` it gets Ctrl-C there, as DuckDB reports one, and lives on.
What each child left is copied to FOLDER/n.
"""

import gc
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import duckdb

FINISHED = 7
IS_FREE = "import fcntl; fcntl.lockf(open('warehouse.duckdb', 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


class Watched:
    """A DuckDB connection that reports each statement."""

    def __init__(self, con, after):
        self._con = con
        self._after = after

    def __getattr__(self, name):
        return getattr(self._con, name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._con.close()

    def cursor(self):
        return Watched(self._con.cursor(), self._after)

    def execute(self, query, *parameters):
        self._after(query, ran=False)
        self._con.execute(query, *parameters)
        self._after(query, ran=True)
        return self._con


def child(how, gate, code, nth):
    counter = itertools.count(1)
    is_counting = how == "interrupt"

    def after(query, ran):
        nonlocal is_counting
        is_counting |= "(type duckdb)" in query  # a kill matters once the file is attached for writing
        if not is_counting or not (ran or how == "interrupt") or next(counter) != nth:
            return
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise RuntimeError("Query interrupted")

    connect = duckdb.connect
    duckdb.connect = lambda *args, **options: Watched(connect(*args, **options), after)
    try:
        exec(code, {"gate": gate})
    except KeyboardInterrupt:
        subprocess.run([sys.executable, "-S", "-c", IS_FREE], check=True)
        exec(code, {"gate": gate})
        return 0
    return FINISHED


def main(how, folder, code):
    # Imported once, before the children are forked.
    import filelock  # noqa: F401
    import pandas  # noqa: F401

    from python_gate import Gate
    from python_gate.project.macros import macros

    gate = Gate()
    assert gate.project.tables and macros().history_ddl("dq")
    gc.freeze()  # or each child would copy all of its memory
    before = Path("warehouse.duckdb").read_bytes()
    for nth in itertools.count(1):
        Path("warehouse.duckdb.wal").unlink(missing_ok=True)
        Path("warehouse.duckdb").write_bytes(before)
        if not (pid := os.fork()):
            try:
                os._exit(child(how, gate, code, nth))
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL, FINISHED), f"at statement {nth}"
        (left := Path(folder, f"{nth:03}")).mkdir()
        for file in (*Path().glob("warehouse.duckdb"), *Path().glob("warehouse.duckdb.wal")):
            shutil.copy(file, left)
        if status == FINISHED:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
