"""Starts and stops the child processes in which llama.cpp serves the embedded models.

All clients in a process share these servers, because each one holds a whole model in memory.
"""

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
from typing import IO

from segue.core.errors import ConfigError
from segue.core.extras import require
from segue.core.secret import Secret
from segue.local.hub import locate

DEFAULT_WINDOW = 8192
"""A model's window, unless another is asked for. llama.cpp allocates all of it at the start: 1.2 GB for Qwen3-4B."""

_MAX_WINDOW = 2**31 - 1
_KEY_BYTES = 32
_LOG_LINES_SHOWN = 3

_WINDOWS_ILLEGAL_INSTRUCTION = 0xC000001D
_ILLEGAL_INSTRUCTION_STATUSES = (-signal.SIGILL, _WINDOWS_ILLEGAL_INSTRUCTION)

_Process = subprocess.Popen[bytes]

_FileAndWindow = tuple[Path, int]
"""Each model file has one server for each window that was asked for."""

_servers: dict[_FileAndWindow, "Server"] = {}
_starting_locks: dict[_FileAndWindow, threading.Lock] = {}
_child_processes: set[_Process] = set()


class Server:
    """A running model, which speaks Chat Completions at `url` + `/v1`.

    Attributes:
        key: The bearer token that the server requires.
        url: The server's address, on loopback.
        window: The real size of its context, in tokens.
        tools: Whether its chat template shows tools to the model. If not, llama.cpp silently ignores them.
    """

    def __init__(self, process: _Process, key: Secret, url: str, window: int, tools: bool) -> None:
        self._process = process
        self.key = key
        self.url = url
        self.window = window
        self.tools = tools

    @property
    def alive(self) -> bool:
        """Whether the server still runs. If it does not, `serve` starts another one, at a new address."""
        return self._process.poll() is None


def serve(name: str, window: int | None = None) -> Server:
    """Return the server for a model, and start it if it is not running.

    The first call blocks while the model is downloaded and loaded.

    Args:
        name: `owner/repo`, `owner/repo:QUANT`, `owner/repo/file.gguf`, or the path of a GGUF file.
        window: The context size in tokens. llama.cpp rounds it up to a multiple of 256, and lowers it to the size
            that the model was trained for.

    Raises:
        Unavailable: The hub refuses the model, or cannot be reached.
        ConfigError: The name or the window is wrong, the `local` extra is missing, or the model cannot be loaded.

    Example:
        ```python
        server = serve("HuggingFaceTB/SmolLM2-135M-Instruct", window=2048)
        print(server.url, server.window)
        ```
    """
    if window is not None and not 0 < window <= _MAX_WINDOW:
        raise ConfigError(f"The window of local/{name} must be a positive number of tokens, not {window}.")
    # Only the child imports xllamacpp, because the import can crash a process. Here, `require` just raises its error.
    if importlib.util.find_spec("xllamacpp") is None:
        require("xllamacpp", "local")

    path = locate(name)
    window = window or DEFAULT_WINDOW
    with _starting_locks.setdefault((path, window), threading.Lock()):
        server = _servers.get((path, window))
        if server is not None:
            if server.alive:
                return server
            _kill(server._process)
        server = _start_server(path, window)
        _servers[path, window] = server
        return server


@atexit.register
def stop() -> None:
    """Stop every server that this process has started. This also happens when the process exits."""
    for process in list(_child_processes):
        _kill(process)


def _start_server(path: Path, window: int) -> Server:
    """Start a child process with a new key, and wait until it has loaded the model."""
    key = Secret(secrets.token_urlsafe(_KEY_BYTES))
    with tempfile.TemporaryFile() as log:
        process = _spawn_child(log)
        try:
            report = _ask_child_to_load(process, path, window, key)
            if report:
                return Server(process, key, **json.loads(report))
            status = process.wait()
            log.seek(0)
            raise ConfigError(_explain_failure(path, status, log.read().decode(errors="replace")))
        except BaseException:
            _kill(process)
            raise


def _spawn_child(log: IO[bytes]) -> _Process:
    """Run `child.py`, with its stderr going to `log`."""
    process = subprocess.Popen(
        # `-P` keeps the script's folder off the import path.
        [sys.executable, "-P", Path(__file__).with_name("child.py")],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        # Ctrl-C at a terminal is meant to stop the reply, and must not reach the server.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    _child_processes.add(process)
    return process


def _ask_child_to_load(process: _Process, path: Path, window: int, key: Secret) -> bytes:
    """Tell the child what to serve, and return its line of JSON. That is empty if the child has died."""
    assert process.stdin and process.stdout
    request = json.dumps({"path": str(path), "window": window, "key": key})
    with contextlib.suppress(BrokenPipeError):
        process.stdin.write(request.encode() + b"\n")
    with process.stdout:
        return process.stdout.readline()


def _explain_failure(path: Path, status: int, log: str) -> str:
    """Write the message for a child that died before it could serve, from its exit status and its log."""
    if status in _ILLEGAL_INSTRUCTION_STATUSES:
        return (
            "The embedded model needs a processor with AVX2, and this one lacks an instruction that it uses. "
            "Build xllamacpp from source, or use another provider."
        )
    if "libgomp" in log:
        return "The embedded model needs libgomp.so.1. Install it: `apt install libgomp1` or `dnf install libgomp`."

    # llama.cpp's own errors come before Python's traceback. If there are none, the traceback's last line is shown.
    llama_log, _, _ = log.partition("Traceback (most")
    lines = llama_log.strip().splitlines()[:_LOG_LINES_SHOWN]
    if not lines:
        lines = log.strip().splitlines()[-1:]
    advice = "Check that it is a whole GGUF file, and that it and its window fit in memory."
    return "\n  ".join([f"llama.cpp could not load {path} (exit status {status}). {advice}", *lines])


def _kill(process: _Process) -> None:
    process.kill()
    process.wait()
    _release(process)


def _release(process: _Process) -> None:
    """Close this process's end of a child's stdin, and forget the child."""
    assert process.stdin
    process.stdin.close()
    _child_processes.discard(process)


def _reset_after_fork() -> None:
    """Make a forked process forget its parent's servers.

    A server exits when its stdin closes. The fork's copy of that pipe would keep it running after the parent has gone.
    """
    for process in list(_child_processes):
        _release(process)
        process.returncode = 0  # The server is not the fork's child, so `Popen` must not wait for it or signal it.
    _servers.clear()
    _starting_locks.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
