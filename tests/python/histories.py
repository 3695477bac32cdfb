"""Projects and histories made by hand, and a Slack on loopback, for the tests of the outputs."""

import datetime as dt
import json
import os
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import duckdb

from python_gate import cli
from python_gate.contract import Contract, Project, Target, Test
from python_gate.outputs import outbox
from python_gate.project import macros
from python_gate.rules import RowRule, Template

SECRET = "T000/B000/s3cr3t-t0ken"


def a_rule(expects):
    return RowRule(expects, Template(("false",)))


def a_test(check_id, **fields):
    test, *columns = check_id.split(".")
    defaults = {"rule": a_rule(f"{check_id} to hold"), "kind": "freshness" if "freshness" in test else "data"}
    return Test(check_id, test, check_id, tuple(columns), **defaults | fields)


def a_table(name, *tests, owner="payments", **fields):
    tests = tuple(a_test(test) if isinstance(test, str) else test for test in tests)
    return Contract(name, "source" if "." in name else "model", tests=tests, owner=owner, **fields)


class History:
    """Stands where the commands expect a Gate."""

    def __init__(self, folder, *tables):
        self.project = Project("shop", Path(folder), Path(folder), Target(), {table.name: table for table in tables})
        self.state_dir = Path(folder, "state")
        self.con = duckdb.connect()
        for statement in macros.call("history_ddl", "main"):
            self.con.execute(statement)

    @contextmanager
    def history(self):
        yield self.con

    def insert(self, into, **row):
        self.con.execute(f"insert into {into} ({', '.join(row)}) values ({', '.join('?' * len(row))})", [*row.values()])

    def run(self, table, command, status, checks=None, hours_ago=0, **fields):
        """`checks` maps a check's id to its status, or to columns of its row."""
        now = dt.datetime.now(dt.timezone.utc)
        layer = "gate" if command in ("load", "replay") else "warehouse"
        shared = {"run_id": uuid.uuid4().hex, "table_name": table, "layer": layer}
        shared["run_at"] = now - dt.timedelta(hours=hours_ago)
        landed = (
            {"arrived": 10, "loaded": 10 * (status in ("passed", "warned", "quarantined"))} if layer == "gate" else {}
        )
        self.insert("runs", **shared, command=command, status=status, recorded_at=now, **landed | fields)
        for check_id, outcome in (checks or {}).items():
            test, *columns = check_id.split(".")
            row = {"check_id": check_id, "check_name": check_id, "test": test, "column_names": ", ".join(columns)}
            row |= {"status": outcome} if isinstance(outcome, str) else outcome
            self.insert("check_results", **shared, **{"failing_rows": 3 * (row["status"] != "pass"), **row})

    def reject(self, table, count, reason="not_null(email)", hours_ago=1, status="open", owner=None):
        self.con.execute(
            "insert into rejected_rows (table_name, reject_reason, status, owner, raw_values, rejected_at)"
            ' select ?, ?, ?, ?, \'{"card": "raw-value"}\', now() - to_hours(?) from range(?)',
            [table, reason, status, owner, hours_ago, count],
        )

    def dq(self, monkeypatch, capsys, *words):
        monkeypatch.setattr(cli, "open_gate", lambda args: self)
        code = cli.main([str(word) for word in words])
        return code, "".join(capsys.readouterr())


@contextmanager
def slack_on_loopback(monkeypatch):
    """The default channel. `answers` holds the next replies as (status, headers, body); `posts` what it accepted."""
    slack = SimpleNamespace(posts=[], answers=[], times=[], hang=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            slack.times.append(time.monotonic())
            if slack.hang:
                slack.hang.wait()
                return
            status, headers, text = slack.answers.pop(0) if slack.answers else (200, {}, "ok")
            if status == 200:
                slack.posts.append({**body, "path": self.path})
            self.send_response(status)
            for header in {**headers, "Content-Length": len(text)}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        slack.root = f"http://127.0.0.1:{server.server_port}"
        slack.texts = lambda: [post["text"] for post in slack.posts]
        for name in [name for name in os.environ if name.startswith("DQ_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("DQ_SLACK_WEBHOOK", f"{slack.root}/{SECRET}")
        monkeypatch.setattr(outbox, "PACE", 0)
        try:
            yield slack
        finally:
            server.shutdown()
