"""Each gateway as one worker in a process of its own, before a given upstream."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

from benchmarks.contenders.segue import MODELS, config
from benchmarks.environments import portkey, python_of
from benchmarks.probes import resident
from benchmarks.runner import ROOT, environment
from benchmarks.workload import KEY, MODEL

NAMES = ("floor", "segue", "portkey", "litellm-proxy")
_LOOPBACK = (
    "import net from 'net'; const listen = net.Server.prototype.listen; "
    "net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, '127.0.0.1', rest.pop()) }"
)
"""Portkey has no option for its address, and would listen on all."""


class Running:
    """`headers` are what a caller must send. Segue runs with a key, a SQLite ledger and metrics."""

    def __init__(self, name: str, upstream: str) -> None:
        self._folder = tempfile.TemporaryDirectory()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.headers = {"authorization": f"Bearer {KEY}"}
        self._variables = environment(upstream) | {"UPSTREAM": upstream}
        command, log = self._command(name, upstream, Path(self._folder.name)), Path(self._folder.name, "log")
        with log.open("wb") as output:
            self._process = subprocess.Popen(command, cwd=ROOT, env=self._variables, stdout=output, stderr=output)
        while self._process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return
            time.sleep(0.1)
        raise SystemExit(f"{name} did not start:\n{log.read_text()}")

    def _command(self, name: str, upstream: str, folder: Path) -> list[str]:
        file, port = folder / "config.yaml", ["--port", str(self.port)]
        if name == "floor":
            quiet = ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--lifespan", "off"]
            return [sys.executable, "-m", "uvicorn", "benchmarks.contenders.floor_gateway:app", *port, *quiet]
        if name == "portkey":
            self.headers |= {"x-portkey-provider": "openai", "x-portkey-custom-host": upstream}
            return [
                "node",
                "--import",
                f"data:text/javascript,{_LOOPBACK}",
                portkey(),
                f"--port={self.port}",
                "--headless",
            ]
        if name == "litellm-proxy":
            model = {"model": f"openai/{MODEL}", "api_base": upstream, "api_key": KEY}
            settings = {"model_list": [{"model_name": MODEL, "litellm_params": model}]}
            file.write_text(json.dumps(settings | {"general_settings": {"master_key": KEY}}))
            return [
                str(Path(python_of(name)).with_name("litellm")),
                "--config",
                str(file),
                "--host",
                "127.0.0.1",
                *port,
            ]
        routes = MODELS | {MODEL: MODELS["openai-chat"]}
        file.write_text(json.dumps(config(upstream, routes=routes, store=f"sqlite:///{folder}/segue.db")))
        segue = [sys.executable, "-m", "segue", "--config", str(file)]
        made = subprocess.run([*segue, "keys", "create", "bench"], capture_output=True, text=True, check=True)
        self.headers = {"authorization": f"Bearer {made.stdout.strip()}"}
        return [*segue, "serve", *port]

    def cpu(self) -> float:
        """The CPU seconds of all its threads so far, from the clock that Linux keeps for each process."""
        return time.clock_gettime((~self._process.pid << 3) | 2)

    def resident(self) -> float:
        return resident(self._process.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()
