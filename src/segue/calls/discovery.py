"""What a server says of its own models: their names, windows and capabilities."""

import asyncio
import logging
import math
import re
import time
from concurrent.futures import Future
from typing import TYPE_CHECKING

from segue.calls.exchange import MALFORMED
from segue.calls.health_checks import fetch
from segue.config.settings import Instance
from segue.core import bridge
from segue.core.errors import ConfigError, Error, NetworkError
from segue.core.json import Json, dumps
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools
from segue.wire.listing import read_listing

if TYPE_CHECKING:
    from segue.routing.router import Router

log = logging.getLogger("segue")

EXPIRY = 300.0
_PATIENCE = 0.5
"""Seconds that a target's first call waits for a list. Without one, a window is learnt from the first refusal."""
_PAGES = 50


class ModelDiscovery:
    """Keeps one target's facts in step with its server. Only the first look is waited for, and none fails a call."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._found: Json | None = None
        self._look: Future[None] | None = None
        self._expires = self._wait_until = -math.inf

    async def refresh(self) -> None:
        now, target = time.monotonic(), self._target
        if now >= self._expires:
            self._expires = now + EXPIRY
            # On the background loop, where calls from any loop can share it and none of them can cancel it.
            self._look = asyncio.run_coroutine_threadsafe(self._ask(), bridge.background_loop())
            if self._found is None:  # A format that describes its models needs their facts to call them rightly.
                self._wait_until = now + (target.timeouts.connect if target.format.describe else _PATIENCE)
        if self._look and not self._look.done() and now < self._wait_until:
            await asyncio.wait([asyncio.wrap_future(self._look)], timeout=self._wait_until - now)

    async def _ask(self) -> None:
        target, pools = self._target, ConnectionPools()
        try:
            if target.format.describe:
                found = await _described(pools, target, target.model.id)
            else:
                listed = await _listed(pools, target)
                # llama.cpp answers to any name with the one model that it has.
                only = next(iter(listed.values())) if len(listed) == 1 and target.provider.any_model else {}
                found = listed.get(target.model.id, only)
            if found != (self._found or {}):
                target.learn(found)
            self._found = found
        except Error as problem:
            log.debug("%s told nothing of itself: %s", target.name, problem.kind)
            down = isinstance(problem, NetworkError) and problem.unreachable
            if down or (target.format.describe and self._found is None):
                self._expires = -math.inf  # The server, or the model, may be there by the next call.
            else:
                self._found = self._found or {}
        finally:
            await pools.close()


async def _described(pools: ConnectionPools, target: Target, model: str) -> Json:
    assert target.format.describe
    url, body, read = target.format.describe(target.base_url, model)
    try:
        return read(await fetch(pools, target, url, dumps(body)))
    except MALFORMED:
        raise ConfigError(f"{target.model.provider} did not describe {model}. Check its base_url.") from None


async def _listed(pools: ConnectionPools, target: Target) -> dict[str, Json]:
    name, path, models = target.model.provider, target.provider.models_path, dict[str, Json]()
    if target.format.models_url is None:
        raise ConfigError(f"{name} has no list of models to ask for.")
    url = re.sub("/v1$", "", target.base_url) + path if path else target.format.models_url(target.base_url)
    query = ""
    for _ in range(_PAGES):
        try:
            page, query = read_listing(await fetch(pools, target, f"{url}?{query}" if query else url))
        except MALFORMED:
            raise ConfigError(f"{name} did not answer with a list of models. Check its base_url.") from None
        models |= page
        if not query:
            break
    return models


async def live_models(router: "Router", provider: str) -> dict[str, Json]:
    """The models that a provider serves now, each with the facts that it tells."""
    any_model = next(iter(router.providers.models(provider)), "-")
    pools, target = router.pools, router.routes.target(Instance(model=f"{provider}/{any_model}"))
    if target.format.models_url:
        target.connect()
    models = await _listed(pools, target)
    if target.format.describe:
        for id in models:
            models[id] = await _described(pools, target, id)
    return models
