"""A config and a SQLite store in one folder, which both a client and a gateway can run on."""

import contextlib
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.gateways import (
    Address,
    GatewayProcess,
    Launch,
    create_segue_key,
    find_free_port,
    write_segue_config,
)

PLAIN_ROUTE = "plain"
FITTING_ROUTE = "fitting"
EMBEDDING_ROUTE = "embedding"

_FIT_TOKENS = 8000


class TickingGateway(NamedTuple):
    """A running gateway that has a ticker on its loop."""

    address: Address
    report_port: int

    def take_longest_stall(self) -> float:
        """Return the longest stall, in seconds, since the last call of this method."""
        with socket.create_connection(("127.0.0.1", self.report_port)) as connection:
            return float(connection.makefile().readline())


class Deployment:
    """The files of one installation of Segue, whose chat routes lead to `model`. It has one admin key."""

    def __init__(self, upstream_url: str, model: str, folder: Path, key_header: dict[str, str] | None = None) -> None:
        routes = {
            PLAIN_ROUTE: model,
            FITTING_ROUTE: {"model": model, "fit": True, "params": {"fit_tokens": _FIT_TOKENS}},
            EMBEDDING_ROUTE: "openai/text-embedding-3-small",
        }
        self.upstream_url = upstream_url
        self.config_path = write_segue_config(upstream_url, folder, routes)
        self.database_path = folder / "segue.db"
        self._model = model
        self._folder = folder
        self._key_header = key_header or create_segue_key(self.config_path, "--admin")

    @contextlib.contextmanager
    def copy(self) -> Iterator["Deployment"]:
        """Make a temporary copy, so that what one run stores cannot help the next."""
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(self._folder, folder, dirs_exist_ok=True)
            yield Deployment(self.upstream_url, self._model, Path(folder), self._key_header)

    @contextlib.contextmanager
    def start_gateway(self) -> Iterator[TickingGateway]:
        address = Address(find_free_port(), self._key_header)
        report_port = find_free_port()
        command = [sys.executable, "-m", "benchmarks.stalls.ticking_gateway", str(report_port)]
        command += ["--config", self.config_path, "serve", "--port", str(address.port)]
        with GatewayProcess(Launch(command, address), self.upstream_url, self._folder / "log"):
            yield TickingGateway(address, report_port)
