"""The llama.cpp child processes of this process."""

import atexit
import contextlib
import importlib.util
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from segue.core.errors import ConfigError
from segue.core.extras import require
from segue.core.secret import Secret
from segue.local.hub import locate

WINDOW = 8192
"""The most that a model gets unless more is asked for. llama.cpp allocates it all at the start: 1.2 GB for Qwen3-4B."""

_ILLEGAL_INSTRUCTION = (-signal.SIGILL, 0xC000001D)  # The second is the status on Windows.

_servers: dict[tuple[Path, int], "Server"] = {}
_starting: dict[tuple[Path, int], threading.Lock] = {}
_children: set["subprocess.Popen[bytes]"] = set()


class Server:
    """A running model, which answers at `url` + `/v1` to the bearer of `key`.

    `window` is its real context size. `tools` says whether its chat template shows tools to the model: where it does
    not, llama.cpp ignores them without a word.
    """

    def __init__(self, process: "subprocess.Popen[bytes]", key: Secret, url: str, window: int, tools: bool) -> None:
        self._process = process
        self.key, self.url, self.window, self.tools = key, url, window, tools

    @property
    def alive(self) -> bool:
        """Whether it still runs. If not, `serve` starts another, at a new address."""
        return self._process.poll() is None


def serve(name: str, window: int | None = None) -> Server:
    """The server for `owner/repo`, `owner/repo:QUANT`, `owner/repo/file.gguf` or the path of a GGUF file.

    The first call blocks while the model is fetched and loaded. llama.cpp rounds `window` up to a multiple of 256, and
    caps it at the size that the model was trained for.
    """
    if window is not None and not 0 < window < 2**31:
        raise ConfigError(f"The window of local/{name} must be a positive number of tokens, not {window}.")
    if importlib.util.find_spec("xllamacpp") is None:  # Only the child imports it, as that can crash a process.
        require("xllamacpp", "local")
    model = (locate(name), window or WINDOW)
    with _starting.setdefault(model, threading.Lock()):
        server = _servers.get(model)
        if server is None or not server.alive:
            if server is not None:
                _end(server._process)
            server = _servers[model] = _start(*model)
        return server


@atexit.register
def stop() -> None:
    """End every server that this process started."""
    for process in list(_children):
        _end(process)


def _start(path: Path, window: int) -> Server:
    key = Secret(secrets.token_urlsafe(32))
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("child.py")],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            # Ctrl-C at a terminal is meant for the reply, and must not reach the server.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        _children.add(process)
        assert process.stdin and process.stdout
        try:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(json.dumps({"path": str(path), "window": window, "key": key}).encode() + b"\n")
            with process.stdout:
                if answer := process.stdout.readline():
                    return Server(process, key, **json.loads(answer))
            status = process.wait()
            log.seek(0)
            raise ConfigError(_failure(path, status, log.read().decode(errors="replace")))
        except BaseException:
            _end(process)
            raise


def _failure(path: Path, status: int, log: str) -> str:
    if status in _ILLEGAL_INSTRUCTION:
        return (
            "The embedded model needs a processor with AVX2, and this one lacks an instruction that it uses. "
            "Build xllamacpp from source, or use another provider."
        )
    if "libgomp" in log:
        return "The embedded model needs libgomp.so.1. Install it: `apt install libgomp1` or `dnf install libgomp`."
    lines = log.partition("Traceback (most")[0].strip().splitlines()[:3] or log.strip().splitlines()[-1:]
    advice = "Check that it is a whole GGUF file, and that it and its window fit in memory."
    return "\n  ".join([f"llama.cpp could not load {path} (exit status {status}). {advice}", *lines])


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
    _let_go(process)


def _let_go(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    process.stdin.close()
    _children.discard(process)


def _after_fork() -> None:
    # A fork's copy of the pipe would keep the server running after its parent has gone.
    for process in list(_children):
        _let_go(process)
        process.returncode = 0
    _servers.clear()
    _starting.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
