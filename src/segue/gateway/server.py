"""Running the gateway on uvicorn, in one process or in several."""

import contextlib
import functools
import logging
import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path

from segue.client import Client
from segue.config import Config
from segue.core import bridge
from segue.core.errors import ConfigError
from segue.core.extras import require
from segue.gateway.access.loopback import is_loopback
from segue.gateway.config_checks import check_shared_state
from segue.gateway.keys import Keys

log = logging.getLogger("segue.gateway")

_KEEP_ALIVE_SECONDS = 75
"""This is longer than a load balancer's usual minute, so that the load balancer closes an idle connection first."""
_LISTEN_BACKLOG = 4096


def serve(
    read_config: Callable[[], Config],
    config_path: Path | None,
    host: str,
    port: int,
    workers: int,
    prepare_process: Callable[[], None],
) -> None:
    """Serve until a signal says to stop. Requests that are under way then get `gateway.drain` seconds to finish.

    Args:
        read_config: Reads the config. It is called again for each reload.
        config_path: The file whose changes cause a reload, if there is one.
        host: The address to listen on. Any other than loopback needs keys.
        port: The port to listen on, or 0 for a free one.
        workers: The number of processes.
        prepare_process: Is called first in each process, for example to set up logging.

    Raises:
        ConfigError: The config cannot be served in this way, or the port cannot be opened.
    """
    uvicorn = require("uvicorn", "gateway")
    require("starlette", "gateway")
    from segue.gateway.worker import create_worker_app  # It needs Starlette, which the base install does not have.

    config = read_config()
    _check_before_start(config, host, workers)
    settings = uvicorn.Config(
        functools.partial(create_worker_app, read_config, config_path, workers, prepare_process),
        factory=True,
        interface="asgi3",
        workers=workers,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,  # Gemini's callers may put their key in the URL.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=config.gateway.drain,
    )

    _raise_open_file_limit()
    listener = _open_listener(host, port)
    host_in_url = f"[{host}]" if _is_ipv6(host) else host
    log.info("Serving on http://%s:%d, with a page at /ui.", host_in_url, listener.getsockname()[1])
    if workers == 1:
        uvicorn.Server(settings).run([listener])
        return
    with tempfile.TemporaryDirectory(prefix="segue-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # The workers add up their metrics through files in it.
        require("uvicorn.supervisors", "gateway").Multiprocess(settings, sockets=[listener]).run()


def _check_before_start(config: Config, host: str, workers: int) -> None:
    if not (config.providers or config.routes):
        raise ConfigError("The gateway serves only what its config names. Give --config FILE with providers or routes.")
    with Client(config) as client:
        keys = bridge.run(Keys(client.runtime.storage).all())
    check_shared_state(config, keys, workers)
    if not (keys or is_loopback(host)):
        raise ConfigError(f"Serving on {host} needs keys. Run `segue keys create NAME` with the same config first.")


def _raise_open_file_limit() -> None:
    """Allow as many open files as the system does. Each stream takes two, and the usual soft limit is 1,024."""
    with contextlib.suppress(ImportError, ValueError):
        import resource  # Windows does not have this module.

        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def _open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if _is_ipv6(host) else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_LISTEN_BACKLOG)
    except (OSError, OverflowError) as problem:
        message = f"Cannot listen on {host}, port {port}: {problem}. Choose another --host or --port."
        raise ConfigError(message) from None


def _is_ipv6(host: str) -> bool:
    return ":" in host
