"""Runs the command as a user does: in a process of its own, through pipes or on a terminal."""

import json
import os
import re
import select
import subprocess
import sys
import time

import pytest


class Terminal:
    """A process on a pseudo-terminal of 24 rows and 80 columns."""

    def __init__(self, argv):
        pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
        self._fd, child = pty.openpty()
        termios.tcsetwinsize(child, (24, 80))
        # Only a controlling terminal turns Ctrl-C into a signal.
        login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self.process = subprocess.Popen([sys.executable, "-S", "-c", login, *argv], stdin=child)
        os.close(child)
        self.raw, self._from = b"", 0

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[ -/]*[@-~]|\r", "", self.raw.decode(errors="replace"))

    def expect(self, text):
        """Read until `text` has appeared after the last expected one."""
        deadline = time.monotonic() + 30
        while (at := self.text.find(text, self._from)) < 0:
            assert self._read(deadline), f"{text!r} did not appear in:\n{self.text[-2000:]}"
        self._from = at + len(text)

    def type(self, keys):
        """Press keys at the next prompt."""
        self.expect("\n>")
        self.press(keys)

    def press(self, keys):
        os.write(self._fd, keys.encode())

    def leave(self):
        self.type("\x04")
        while self._read(time.monotonic() + 30):
            pass
        return self.process.wait(30)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._fd)

    def _read(self, deadline):
        try:
            ready = select.select([self._fd], [], [], max(deadline - time.monotonic(), 0))[0]
            data = os.read(self._fd, 65536) if ready else b""
        except OSError:  # Linux reports the end of a terminal so.
            data = b""
        self.raw += data
        return bool(data)


class Command:
    def __init__(self, config):
        self.config, self.terminals = config, []

    def configure(self, settings):
        self.config.write_text(json.dumps(settings))

    def argv(self, *arguments):
        return [sys.executable, "-m", "segue", *map(str, arguments)]

    def __call__(self, *arguments, input="", status=0):
        done = subprocess.run(self.argv(*arguments), input=input, capture_output=True, encoding="utf-8", timeout=60)
        assert "Traceback" not in done.stderr and "Unexpected" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def on_terminal(self, *arguments):
        self.terminals.append(Terminal(self.argv(*arguments)))
        return self.terminals[-1]


@pytest.fixture
def command(sealed, upstream, tmp_path, monkeypatch):
    """The command, in an empty folder, with `chat/m` on the upstream as its main model and no way to the hub."""
    command = Command(tmp_path / "segue.yaml")
    command.configure(upstream.config(purposes={"main": "chat/m"}))
    monkeypatch.chdir(tmp_path)
    environment = {"SEGUE_CONFIG": command.config, "XDG_DATA_HOME": tmp_path / "data", "HF_ENDPOINT": upstream.url}
    for name, value in (environment | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": 1}).items():
        monkeypatch.setenv(name, str(value))
    for name in ("COLUMNS", "LINES", "NO_COLOR", "SEGUE_DEBUG"):
        monkeypatch.delenv(name, raising=False)
    yield command
    for terminal in command.terminals:
        terminal.close()
