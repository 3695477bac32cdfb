"""Debian's Firefox, driven by its own protocol, Marionette. Playwright drives only a build of its own."""

import base64
import json
import socket
import subprocess
import time
from contextlib import contextmanager

KEYS = {"Tab": "\ue004", "Enter": "\ue007", "Home": "\ue011", "ArrowLeft": "\ue012", "ArrowRight": "\ue014"}


class Firefox:
    """Has the few calls of Playwright's page that the tests of both browsers use."""

    def __init__(self, stream):
        self.stream = stream
        self._receive()  # its greeting
        self._call("NewSession")

    def goto(self, url):
        self._call("Navigate", url="about:blank")
        self._call("Navigate", url=url)

    def evaluate(self, expression):
        return self._call("ExecuteScript", script=f"return {expression}", args=[])

    def press(self, key):
        strokes = [{"type": kind, "value": KEYS.get(key, key)} for kind in ("keyDown", "keyUp")]
        self._call("PerformActions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    def pdf(self):
        return base64.b64decode(self._call("Print"))

    def _call(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        *_, error, result = self._receive()
        assert not error, error
        return result.get("value")

    def _receive(self):
        length = b""
        while (digit := self.stream.read(1)).isdigit():
            length += digit
        return json.loads(self.stream.read(int(length)))


@contextmanager
def firefox(profile):
    (profile / "user.js").write_text('user_pref("marionette.port", 0);\n')  # any free one
    command = ["firefox-esr", "--headless", "--marionette", "--offline", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            address = ("127.0.0.1", _port(profile / "MarionetteActivePort"))
            with socket.create_connection(address, timeout=60) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()


def _port(file):
    deadline = time.monotonic() + 60
    while not (file.exists() and file.read_text().strip()):
        assert time.monotonic() < deadline, "Firefox did not start"
        time.sleep(0.05)
    return int(file.read_text())
