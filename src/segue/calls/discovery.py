"""Getting a target ready: its credentials, its embedded server, and what its server says of its own models."""

import asyncio
import logging
import math
import re
import time
import weakref
from concurrent.futures import Future
from typing import TYPE_CHECKING

from segue.calls.exchange import MALFORMED_DATA_ERRORS, fetch
from segue.calls.snapshot import ConfigSnapshot
from segue.config.settings import Instance
from segue.core import bridge
from segue.core.errors import ConfigError, Error, NetworkError
from segue.core.json import Json, dumps
from segue.core.offload import offload
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools
from segue.wire.listing import read_listing

if TYPE_CHECKING:
    from segue.local import Server

log = logging.getLogger("segue")

EXPIRY = 300.0
"""Seconds after which a server is asked again about a model."""
_FIRST_WAIT = 0.5
"""Seconds that a target's first call waits for a list. Without one, the window is learnt from the first refusal."""
_MAX_PAGES = 50


class TargetPreparer:
    """Does the I/O that some targets need before they can be called. For most there is none."""

    def __init__(self) -> None:
        self._discoveries: weakref.WeakKeyDictionary[Target, ModelDiscovery] = weakref.WeakKeyDictionary()
        self._servers: weakref.WeakKeyDictionary[Target, Server] = weakref.WeakKeyDictionary()

    async def make_ready(self, target: Target) -> None:
        """Get a target ready to be called.

        Raises:
            ConfigError: It lacks a key or an address, or its embedded model cannot be started.
        """
        if not target.endpoint.base_url and not target.provider.embedded:
            await target.endpoint.load_credentials()
            target.resolve_endpoint()
        await self.load_facts(target)

    async def load_facts(self, target: Target) -> None:
        """Learn the facts of a target's model that only a running server can tell, such as its window."""
        if _is_discoverable(target) and target.endpoint.base_url:
            await self._discoveries.setdefault(target, ModelDiscovery()).refresh(target)
        if target.provider.embedded and target.model.facts.kind == "chat":
            server = self._servers.get(target)
            if not (server and server.alive):
                await self._start_server(target)

    async def _start_server(self, target: Target) -> None:
        from segue import local

        server = await offload(local.serve, target.model.id, target.configured_window)
        self._servers[target] = server
        target.use_embedded_server(f"{server.url}/v1", server.key)
        target.learn_facts({"window": server.window, "tools": "native" if server.tools else "emulated"})


class ModelDiscovery:
    """Keeps one target's facts in step with its server. Only the first lookup is waited for, and none fails a call."""

    def __init__(self) -> None:
        self._facts: Json | None = None
        """What the server last told, or None if it has not answered yet."""
        self._lookup: Future[None] | None = None
        self._expires_at = -math.inf
        self._wait_until = -math.inf

    async def refresh(self, target: Target) -> None:
        """Begin a lookup if the last has expired, and wait for it briefly if it is the first."""
        now = time.monotonic()
        if now >= self._expires_at:
            self._expires_at = now + EXPIRY
            if self._facts is None:
                # A format that describes its models needs their facts to call them rightly, so it waits longer.
                self._wait_until = now + (target.timeouts.connect if target.format.describe else _FIRST_WAIT)
            # On the background loop, calls from any loop can share the lookup, and none of them can cancel it.
            self._lookup = asyncio.run_coroutine_threadsafe(self._look_up(target), bridge.background_loop())
        if self._lookup and not self._lookup.done() and now < self._wait_until:
            await asyncio.wait([asyncio.wrap_future(self._lookup)], timeout=self._wait_until - now)

    async def _look_up(self, target: Target) -> None:
        pools = ConnectionPools()
        try:
            facts = await _fetch_facts(pools, target)
            if facts != (self._facts or {}):
                target.learn_facts(facts)
            self._facts = facts
        except Error as problem:
            log.debug("%s told nothing of itself: %s", target.name, problem.kind)
            is_down = isinstance(problem, NetworkError) and problem.unreachable
            if is_down or (target.format.describe and self._facts is None):
                self._expires_at = -math.inf  # The server, or the model, may be there by the next call.
            elif self._facts is None:
                self._facts = {}
        finally:
            await pools.close()


async def fetch_live_models(pools: ConnectionPools, snapshot: ConfigSnapshot, provider: str) -> dict[str, Json]:
    """Ask a provider which models it serves now. Each comes with the facts that the provider tells."""
    any_model = next(iter(snapshot.providers.models(provider)), "-")
    target = snapshot.router.routes.get_target(Instance(model=f"{provider}/{any_model}"))
    if target.format.models_url:
        target.resolve_endpoint()
    models = await _fetch_listing(pools, target)
    if target.format.describe:
        for model_id in models:
            models[model_id] = await _fetch_description(pools, target, model_id)
    return models


def _is_discoverable(target: Target) -> bool:
    if target.provider.discover is None:
        return target.format.describe is not None
    return target.provider.discover


async def _fetch_facts(pools: ConnectionPools, target: Target) -> Json:
    if target.format.describe:
        return await _fetch_description(pools, target, target.model.id)
    models = await _fetch_listing(pools, target)
    if len(models) == 1 and target.provider.any_model:  # llama.cpp answers to any name with the one model that it has.
        return next(iter(models.values()))
    return models.get(target.model.id, {})


async def _fetch_description(pools: ConnectionPools, target: Target, model_id: str) -> Json:
    assert target.format.describe
    url, body, read = target.format.describe(target.endpoint.base_url, model_id)
    try:
        return read(await fetch(pools, target, url, dumps(body)))
    except MALFORMED_DATA_ERRORS:
        raise ConfigError(f"{target.model.provider} did not describe {model_id}. Check its base_url.") from None


async def _fetch_listing(pools: ConnectionPools, target: Target) -> dict[str, Json]:
    provider = target.model.provider
    if target.format.models_url is None:
        raise ConfigError(f"{provider} has no list of models to ask for.")
    if path := target.provider.models_path:
        url = re.sub("/v1$", "", target.endpoint.base_url) + path
    else:
        url = target.format.models_url(target.endpoint.base_url)
    models: dict[str, Json] = {}
    next_query = ""
    for _ in range(_MAX_PAGES):
        try:
            page, next_query = read_listing(await fetch(pools, target, f"{url}?{next_query}" if next_query else url))
        except MALFORMED_DATA_ERRORS:
            raise ConfigError(f"{provider} did not answer with a list of models. Check its base_url.") from None
        models |= page
        if not next_query:
            break
    return models
