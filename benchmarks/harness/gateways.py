"""Runs each gateway as one worker in a process of its own, in front of a given upstream."""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from benchmarks.contenders.segue import CHAT_MODEL, MODELS, build_config
from benchmarks.harness.environments import find_portkey_script, find_python
from benchmarks.harness.probes import read_resident_mb
from benchmarks.harness.processes import PROJECT_ROOT, build_environment
from benchmarks.workloads import API_KEY, MODEL, Json

GATEWAY_PEERS = ("portkey", "litellm-proxy")

_POLL_SECONDS = 0.1

_LISTEN_ON_LOOPBACK = (
    "import net from 'net'; const listen = net.Server.prototype.listen; "
    "net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', rest.pop()) }"
)
"""JavaScript that runs before Portkey, which has no option for its address and would listen on all of them."""


class Address(NamedTuple):
    """Where a server listens on loopback, and the headers that a caller must send."""

    port: int
    headers: dict[str, str]


class Launch(NamedTuple):
    """The command that starts a gateway, and the address that it will have."""

    command: list[str]
    address: Address


class GatewayProcess:
    """A running gateway. The constructor returns once it accepts connections."""

    def __init__(self, launch: Launch, upstream_url: str, log_path: Path) -> None:
        self.address = launch.address
        environment = build_environment(upstream_url) | {"UPSTREAM": upstream_url}
        with log_path.open("wb") as log:
            self._process = subprocess.Popen(launch.command, cwd=PROJECT_ROOT, env=environment, stdout=log, stderr=log)
        while not _is_listening(self.address.port):
            if self._process.poll() is not None:
                raise SystemExit(f"{launch.command} did not start:\n{log_path.read_text()}")
            time.sleep(_POLL_SECONDS)

    def read_cpu_seconds(self) -> float:
        """Return the CPU time of all its threads so far."""
        # Linux keeps a CPU clock for each process. This is its id, as clock_getcpuclockid(3) computes it.
        clock_id = (~self._process.pid << 3) | 2
        return time.clock_gettime(clock_id)

    def read_resident_mb(self) -> float:
        return read_resident_mb(self._process.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()


@contextlib.contextmanager
def start_gateway(name: str, upstream_url: str) -> Iterator[GatewayProcess]:
    """Run the gateway of this name, with its files in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        launch = _PREPARERS[name](upstream_url, Path(folder))
        with GatewayProcess(launch, upstream_url, Path(folder, "log")) as gateway:
            yield gateway


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def write_segue_config(upstream_url: str, folder: Path, routes: Json) -> str:
    """Write a config whose store is the SQLite file `segue.db` in `folder`, and return the config's path."""
    path = folder / "config.yaml"
    config = build_config(upstream_url, routes=routes, store=f"sqlite:///{folder}/segue.db")
    path.write_text(json.dumps(config))
    return str(path)


def create_segue_key(config_path: str, *options: str) -> dict[str, str]:
    """Create a key for Segue's gateway, and return the header that carries it."""
    command = [sys.executable, "-m", "segue", "--config", config_path, "keys", "create", "bench", *options]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return _build_key_header(result.stdout.strip())


def _build_key_header(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _prepare_floor(upstream_url: str, folder: Path) -> Launch:
    port = find_free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.contenders.floor_gateway:app", "--port", str(port)]
    command += ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--lifespan", "off"]
    return Launch(command, Address(port, _build_key_header(API_KEY)))


def _prepare_segue(upstream_url: str, folder: Path) -> Launch:
    """Prepare Segue with a key, a SQLite ledger and metrics. Each format's name is a route to a model of it."""
    config_path = write_segue_config(upstream_url, folder, routes=MODELS | {MODEL: CHAT_MODEL})
    headers = create_segue_key(config_path)
    port = find_free_port()
    command = [sys.executable, "-m", "segue", "--config", config_path, "serve", "--port", str(port)]
    return Launch(command, Address(port, headers))


def _prepare_portkey(upstream_url: str, folder: Path) -> Launch:
    script = find_portkey_script()
    port = find_free_port()
    preload = f"data:text/javascript,{_LISTEN_ON_LOOPBACK}"
    command = ["node", "--import", preload, script, f"--port={port}", "--headless"]
    headers = _build_key_header(API_KEY) | {"x-portkey-provider": "openai", "x-portkey-custom-host": upstream_url}
    return Launch(command, Address(port, headers))


def _prepare_litellm(upstream_url: str, folder: Path) -> Launch:
    deployment = {"model": f"openai/{MODEL}", "api_base": upstream_url, "api_key": API_KEY}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": deployment}],
        "general_settings": {"master_key": API_KEY},
    }
    config_path = folder / "config.yaml"
    config_path.write_text(json.dumps(config))
    program = Path(find_python("litellm-proxy")).with_name("litellm")
    port = find_free_port()
    command = [str(program), "--config", str(config_path), "--host", "127.0.0.1", "--port", str(port)]
    return Launch(command, Address(port, _build_key_header(API_KEY)))


_PREPARERS = {
    "floor": _prepare_floor,
    "segue": _prepare_segue,
    "portkey": _prepare_portkey,
    "litellm-proxy": _prepare_litellm,
}
