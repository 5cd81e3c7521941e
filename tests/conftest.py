"""Fixtures for every test, and the guard that keeps the suite on loopback."""

import ipaddress
import json
import os
import signal
import socket
import sys
from pathlib import Path

import pytest
import uvloop

import segue
from tests.referee import serve as serve_referee
from tests.upstream import Upstream

pytest_plugins = ["tests.servers"]

RECORDINGS = Path(__file__).resolve().parents[2] / "shared" / "recordings"
HUB = ("huggingface.co", ".huggingface.co", ".hf.co")
_hub_addresses = set()
strays = []


def _local(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", None, "")


def _is_hub(host):
    return host == HUB[0] or str(host).endswith(HUB[1:])


def _guard(event, args):
    if event == "socket.getaddrinfo":
        host = args[0].decode() if isinstance(args[0], bytes) else args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if not (_local(host) or _is_hub(host) or host in _hub_addresses):
        strays.append(host)
        raise ConnectionRefusedError(f"The tests may not reach {host}")


def _getaddrinfo(host, *args, _real=socket.getaddrinfo, **kwargs):
    found = _real(host, *args, **kwargs)
    if _is_hub(host):
        _hub_addresses.update(entry[4][0] for entry in found)
    return found


def _guard_uvloop(name, host_position):
    """uvloop looks names up and connects in C, where no audit hook sees it."""
    real = getattr(uvloop.Loop, name)

    def guarded(loop, *args, **kwargs):
        host = args[host_position] if len(args) > host_position else kwargs.get("host")
        _guard("socket.getaddrinfo", (host,))
        return real(loop, *args, **kwargs)

    setattr(uvloop.Loop, name, guarded)


socket.getaddrinfo = _getaddrinfo
_guard_uvloop("getaddrinfo", 0)
_guard_uvloop("create_connection", 1)
sys.addaudithook(_guard)
# A shell starts a background job with Ctrl-C ignored, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["OMP_THREAD_LIMIT"] = "1"  # Beside other tests, a tiny model runs fastest on one thread.


@pytest.fixture(autouse=True)
def sealed(monkeypatch, tmp_path_factory):
    """No real key, config or proxy reaches a test, and one that leaves loopback fails even if it hides the error."""
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_TOKEN", "_PROXY")) or name.startswith("AWS_"):
            monkeypatch.delenv(name)
    empty = tmp_path_factory.getbasetemp() / "empty.yaml"
    empty.touch()
    monkeypatch.setenv("SEGUE_CONFIG", str(empty))
    yield
    reached, strays[:] = list(strays), []
    assert not reached, f"The test tried to reach {reached}"


@pytest.fixture
def upstream():
    """A scripted provider on a real socket."""
    with Upstream() as server:
        yield server


@pytest.fixture
def connected():
    """The clients that `connect` has made."""
    return []


@pytest.fixture
def connect(connected):
    """Makes clients, and closes them afterwards."""

    def make(config=None, **settings):
        connected.append(segue.Client({**(config or {}), **settings}))
        return connected[-1]

    yield make
    for client in connected:
        client.close()


@pytest.fixture
def client(upstream, connect):
    """A client whose providers `chat`, `responses`, `claude` and `gemini` are the upstream, with one attempt a call."""
    return connect(upstream.config(retry={"attempts": 1}))


@pytest.fixture(scope="session")
def referee_server():
    with serve_referee() as server:
        yield server


@pytest.fixture
def referee(referee_server):
    """The strict stand-in for eight endpoints. `tests.endpoints` has the config for it."""
    referee_server.log.clear()
    referee_server.windows.clear()
    return referee_server


def recordings(name):
    """The recorded exchanges of one file; the test is skipped where they are absent."""
    path = RECORDINGS / f"{name}.jsonl"
    if not path.exists():
        pytest.skip("It replays recorded provider traffic, which is not part of the project: ../shared/recordings")
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]
