"""What one worker of `segue serve` runs: a gateway that reloads its config, and closes its client at the end."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from starlette.types import Receive, Scope, Send

from segue.client import Client
from segue.config import Config
from segue.core import bridge
from segue.core.errors import ConfigError, Error
from segue.gateway.app import Gateway
from segue.gateway.config_checks import check_shared_state

log = logging.getLogger("segue.gateway")

_POLL_INTERVAL = 0.25
"""The seconds between two looks at the config file."""
_GC_THRESHOLD = 20_000
"""Requests make many small objects and almost no cycles, so the garbage collector can run far less often than usual."""


class _FileVersion(Struct, frozen=True):
    """What changes when a file is edited or replaced."""

    modified_at: int
    size: int
    inode: int


class WorkerApp:
    """The ASGI app of one worker. It handles the server's start and stop, and hands requests to a `Gateway`."""

    def __init__(self, read_config: Callable[[], Config], config_path: Path | None, workers: int) -> None:
        self._read_config = read_config
        self._config_path = config_path
        self._workers = workers
        self._loaded_version = self._read_file_version()
        self._gateway = Gateway(Client(read_config()), workers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_lifespan(receive, send)
        else:
            await self._gateway(scope, receive, send)

    async def _run_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()  # The server is starting.
        watcher = asyncio.create_task(self._watch_config_file())
        if hasattr(signal, "SIGHUP"):
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._reload_config)
        gc.freeze()
        gc.set_threshold(_GC_THRESHOLD)
        await send({"type": "lifespan.startup.complete"})

        await receive()  # The server is stopping.
        await bridge.cancel_and_wait(watcher)
        await self._gateway.client.aclose()
        await send({"type": "lifespan.shutdown.complete"})

    async def _watch_config_file(self) -> None:
        """Reload the config whenever its file has changed."""
        previous_version = self._loaded_version
        while True:
            await asyncio.sleep(_POLL_INTERVAL)
            version = self._read_file_version()
            # Wait until the file has stopped changing, because half of a file may be a valid config too.
            if version == previous_version and version != self._loaded_version:
                self._loaded_version = version
                self._reload_config()
            previous_version = version

    def _read_file_version(self) -> _FileVersion | None:
        if self._config_path is None:
            return None
        try:
            status = self._config_path.stat()
        except OSError:
            return None
        return _FileVersion(status.st_mtime_ns, status.st_size, status.st_ino)

    def _reload_config(self) -> None:
        try:
            config = self._read_config()
            if not (config.providers or config.routes):
                raise ConfigError("It names no provider and no route.")
            check_shared_state(config, [], self._workers)
            self._gateway.client.runtime.reload(config)
        except Error as problem:
            log.error("The new config is refused, and the old one stays in force. %s", problem)
        else:
            log.info("The config has been reloaded.")


def create_worker_app(
    read_config: Callable[[], Config], config_path: Path | None, workers: int, prepare_process: Callable[[], None]
) -> WorkerApp:
    """Set up a worker's process, and create its app. The arguments are pickled on their way to that process."""
    prepare_process()
    return WorkerApp(read_config, config_path, workers)
