"""Running the gateway: workers, a config that reloads, and a shutdown that drains."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path

from segue.client import Client
from segue.config import Config
from segue.config.validation import as_route, instances_of
from segue.core import bridge
from segue.core.errors import ConfigError, Error
from segue.core.extras import require
from segue.gateway.access import is_loopback
from segue.gateway.app import Gateway
from segue.gateway.http import Receive, Scope, Send
from segue.gateway.keys import Key, Keys
from segue.routing.limits import RateLimits

log = logging.getLogger("segue.gateway")

_POLL = 0.25


class Served:
    """What one worker runs: a gateway that follows its config file, and closes its client at the end."""

    def __init__(self, read: Callable[[], Config], path: Path | None, workers: int) -> None:
        self._read, self._path, self._workers = read, path, workers
        self._loaded = self._stamp()
        self._gateway = Gateway(Client(read()), workers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            return await self._gateway(scope, receive, send)
        await receive()
        following = asyncio.create_task(self._follow())
        if hasattr(signal, "SIGHUP"):
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._reload)
        # Requests make many small objects and next to no cycles, so the collector need seldom look.
        gc.freeze()
        gc.set_threshold(20_000)
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await bridge.cancel_and_wait(following)
        await self._gateway.client.aclose()
        return await send({"type": "lifespan.shutdown.complete"})

    def _stamp(self) -> object:
        try:
            return self._path and ((found := self._path.stat()).st_mtime_ns, found.st_size, found.st_ino)
        except OSError:
            return None

    async def _follow(self) -> None:
        seen = self._loaded
        while True:
            await asyncio.sleep(_POLL)
            before, seen = seen, self._stamp()
            if seen == before != self._loaded:  # Not before it has stopped changing: half a file may be valid too.
                self._loaded = seen
                self._reload()

    def _reload(self) -> None:
        try:
            config = self._read()
            if not (config.providers or config.routes):
                raise ConfigError("It names no provider and no route.")
            _check_sharing(config, [], self._workers)
            self._gateway.client.runtime.reload(config)
            log.info("The config has been reloaded.")
        except Error as problem:
            log.error("The new config is refused, and the old one stays in force. %s", problem)


def _check_sharing(config: Config, keys: list[Key], workers: int) -> None:
    """Each worker would otherwise grant the whole of a limit or a budget."""
    pools = {name: instances_of(as_route(route, config)) for name, route in config.routes.items()}
    limited = [f"routes.{name}" for name, pool in pools.items() if any(i.rpm or i.tpm or i.concurrency for i in pool)]
    limited += [f"the key {key.name}" for key in keys if key.caps != RateLimits() and not key.revoked]
    if workers > 1 and str(config.store).startswith("memory:"):
        raise ConfigError("Several workers cannot share budgets or sessions in memory. Set `store`, or use one worker.")
    if limited and not config.redis:
        if workers > 1:
            raise ConfigError(
                f"Each worker would grant the limits of {limited[0]} anew. Set `redis`, or use one worker."
            )
        if not str(config.store).startswith(("sqlite:", "memory:")):
            log.warning("Without `redis`, the limits of %s hold for each replica on its own.", limited[0])


class _Worker:
    """Makes the app inside a worker's process, to which it is sent pickled."""

    def __init__(
        self, read: Callable[[], Config], path: Path | None, workers: int, prepare: Callable[[], None]
    ) -> None:
        self._arguments, self._prepare = (read, path, workers), prepare

    def __call__(self) -> Served:
        self._prepare()
        return Served(*self._arguments)


def serve(
    read: Callable[[], Config], path: Path | None, host: str, port: int, workers: int, prepare: Callable[[], None]
) -> None:
    """Serve until told to stop. `read` gives the config that is kept at `path`; `prepare` sets up each process."""
    uvicorn, config = require("uvicorn", "gateway"), read()
    if not (config.providers or config.routes):
        raise ConfigError("The gateway serves only what its config names. Give --config FILE with providers or routes.")
    with Client(config) as client:
        keys = bridge.run(Keys(client.runtime.storage).all())
    _check_sharing(config, keys, workers)
    if not (keys or is_loopback(host)):
        raise ConfigError(f"Serving on {host} needs keys. Run `segue keys create NAME` with the same config first.")
    settings = uvicorn.Config(
        _Worker(read, path, workers, prepare),
        factory=True,
        interface="asgi3",
        workers=workers,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,  # Gemini's clients may put their key in the URL.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than a load balancer's usual minute, so that it is the one to close.
        timeout_graceful_shutdown=config.gateway.drain,
    )
    listener = _listen(host, port)
    log.info(
        "Serving on http://%s:%d, with a page at /ui.", f"[{host}]" if ":" in host else host, listener.getsockname()[1]
    )
    if workers == 1:
        return uvicorn.Server(settings).run([listener])  # type: ignore[no-any-return]
    with tempfile.TemporaryDirectory(prefix="segue-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        return require("uvicorn.supervisors", "gateway").Multiprocess(settings, sockets=[listener]).run()  # type: ignore[no-any-return]


def _listen(host: str, port: int) -> socket.socket:
    """The listening socket. Each stream takes two descriptors, and the usual soft limit is 1,024."""
    with contextlib.suppress(ImportError, ValueError):
        import resource

        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except (OSError, OverflowError) as problem:
        raise ConfigError(
            f"Cannot listen on {host}, port {port}: {problem}. Choose another --host or --port."
        ) from None
