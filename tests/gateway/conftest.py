"""Gateways on real sockets: in this process on a thread, or as the command in a process of its own."""

import contextlib
import re
import socket
import subprocess
import sys
import threading
import time

import httpx
import pytest
import uvicorn
import yaml

from segue.core import bridge
from segue.gateway import Gateway
from segue.gateway.keys import Key
from tests.servers import launch

HELLO = [{"role": "user", "content": "Hello"}]
FORMATS = ("chat", "responses", "messages", "gemini")


def asking(format, model, stream=False, text="Hello", **fields):
    """The path and the body of a small request."""
    if format == "gemini":
        action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/{model}:{action}", {"contents": [{"role": "user", "parts": [{"text": text}]}], **fields}
    said = {"input": text} if format == "responses" else {"messages": [{"role": "user", "content": text}]}
    path = {"chat": "/v1/chat/completions"}.get(format, f"/v1/{format}")
    return path, {"model": model, "stream": stream, **said, **fields}


def until(holds, seconds=10):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "It never came about."
        time.sleep(0.02)


class Caller(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=30, verify=False)
        self.url = url

    def ask(self, format="chat", model="chat/m", stream=False, key=None, headers=None, **fields):
        path, body = asking(format, model, stream, **fields)
        return self.post(path, json=body, headers=({"authorization": f"Bearer {key}"} if key else {}) | (headers or {}))


@contextlib.contextmanager
def running(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=1))
    listener = socket.create_server(("127.0.0.1", 0))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        with Caller(f"http://127.0.0.1:{listener.getsockname()[1]}") as caller:
            yield caller
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture
def serve(connect, monkeypatch):
    """Makes a gateway for a config, and gives an HTTP client for it that also has `segue` and `new_key`."""
    for module in ("keys", "access.key_cache"):
        monkeypatch.setattr(f"segue.gateway.{module}.KEY_CACHE_SECONDS", 0.01)
    with contextlib.ExitStack() as stack:

        def make(config, workers=1):
            gateway = Gateway(connect(config), workers)
            caller = stack.enter_context(running(gateway))
            caller.segue, caller.keys = gateway.client, gateway.keys
            caller.new_key = lambda name, **fields: bridge.run(gateway.keys.create(Key(name=name, **fields)))
            return caller

        yield make


@pytest.fixture
def gateway(serve, upstream, sqlite_url):
    """A gateway before the upstream, with one attempt a call."""
    return serve(upstream.config(retry={"attempts": 1}, store=sqlite_url))


@pytest.fixture
def launched(tmp_path):
    """Runs `segue serve`, and gives an HTTP client for it that also has `process`, `log` and `configure`."""
    callers = []

    def start(config, *arguments):
        path, log = tmp_path / f"{len(callers)}.yaml", tmp_path / f"{len(callers)}.log"
        path.write_text(yaml.safe_dump(config))
        command = [sys.executable, "-m", "segue", "serve", "--config", path, "--port", "0", *arguments]
        process = launch(command, "Serving on", log)
        callers.append(caller := Caller(re.search(r"http://[\d.:]+\d", log.read_text())[0]))
        caller.process, caller.log, caller.path = process, log, path
        assert caller.get("/ready").status_code == 200
        return caller

    yield start
    for caller in callers:
        caller.close()
        caller.process.terminate()
    for caller in callers:
        try:
            caller.process.wait(20)
        except subprocess.TimeoutExpired:
            caller.process.kill()
            raise
