"""docs/tutorial.md, followed as a reader would: save each file, type each command, compare what it prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

from projects import ROOT, query, write

# A block is a file to save if the line above it is only the file's name.
BLOCK = re.compile(r"^(?:`(?P<file>[^`\n]+)`:\n\n)?```(?P<kind>\w+)\n(?P<text>.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
BATCH_ID = re.compile(r"\d{8}T\d{6}-[0-9a-f]{10}")
TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d")


class Terminal:
    def __init__(self, folder):
        self.folder = folder
        self.exit_code = 0
        self.real_ids = {}  # for each id on the page, the one that this run printed in its place

    def type(self, command, shown):
        if command == "echo $?":
            assert shown == f"{self.exit_code}\n"
            self.exit_code = 0
            return
        assert self.exit_code == 0, "the page doesn't show that the previous command fails"
        printed = self._run(BATCH_ID.sub(lambda match: self.real_ids[match[0]], command))
        assert without_ids_and_times(printed) == without_ids_and_times(shown), command
        for on_page, real in zip(BATCH_ID.findall(shown), BATCH_ID.findall(printed), strict=True):
            assert self.real_ids.setdefault(on_page, real) == real, command

    def _run(self, command):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env={**os.environ, "PATH": path, "DO_NOT_TRACK": "1"},
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.exit_code = done.returncode
        return done.stdout


def without_ids_and_times(text):
    return TIME.sub("TIME", BATCH_ID.sub("ID", text))


def test_the_tutorial_prints_what_it_shows(tmp_path):
    terminal = Terminal(tmp_path)
    for block in BLOCK.finditer((ROOT / "docs/tutorial.md").read_text()):
        if block["file"]:
            write(tmp_path, {block["file"]: block["text"]})
            continue
        assert block["kind"] == "console", "a block must be a named file or commands, or nothing tests it"
        for command, shown in COMMAND.findall(block["text"]):
            terminal.type(command, shown)

    assert terminal.exit_code == 0
    orders = query(tmp_path, "select id, status from shop.orders order by id")
    assert orders == [(1, "Paid"), (2, "Refunded"), (3, "Paid"), (4, "Paid"), (5, "Paid")]
    assert "wednesday.csv" in (tmp_path / "dq-report.html").read_text()
