"""Who is calling, and whether they may."""

import asyncio
import base64
import contextlib
import functools
import ipaddress
import math
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any

from segue.calls.runtime import Runtime
from segue.core.errors import StoreError
from segue.gateway.calls import GatewayCall
from segue.gateway.errors import HttpError
from segue.gateway.http import Exchange
from segue.gateway.keys import FRESH, Key, Keys, digest
from segue.routing.limits import Permit, RateLimiter, RateLimits
from segue.routing.meters import metered

ANYONE = Key(name="", admin=True)
"""The caller of a gateway that has no keys."""
UNLIMITED = RateLimits()
_ALL = ""
_PATIENCE = 2.0
"""Seconds to wait for the store before going by what it last said, and then until it is asked again."""
_BASE64 = re.compile(rb"(?<![\w+/-])[\w+/-]{1000,}")
"""Media and signatures, whose length says nothing about their tokens."""
_PORT = re.compile(r":\d+$")


@functools.lru_cache(maxsize=64)
def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    """`alone` says that no other worker serves the same keys."""

    def __init__(self, runtime: Runtime, alone: bool) -> None:
        self._runtime, self._alone = runtime, alone
        self.keys = Keys(runtime.storage)
        self._locked = False
        """A key exists. None is ever deleted, so this never goes back."""
        self._known: dict[str, tuple[float, Any]] = {}
        self._asking: dict[str, asyncio.Task[Any]] = {}
        self._gates: dict[str, RateLimiter] = {}

    async def caller(self, exchange: Exchange, in_query: bool = False) -> Key:
        """The caller's key. Gemini's clients may give it `in_query`."""
        if not self._locked:
            self._locked = await self._read(_ALL)
        if not self._locked:
            _require_local(exchange)
            return ANYONE
        secret = _secret(exchange) or (in_query and exchange.query.get("key"))
        key: Key | None = await self._read(digest(secret)) if secret else None
        if key is None or key.revoked:
            what = "has been revoked" if key else "is not known" if secret else "is missing"
            raise HttpError(401, "key", f"The gateway's key {what}. Its operator makes keys with `segue keys create`.")
        return key

    async def _read(self, what: str) -> Any:
        """What the store says of a digest, or whether it has any key. While it is away, its last word stands."""
        known = self._known.get(what)
        if known and known[0] > time.monotonic():
            return known[1]
        if (asking := self._asking.get(what)) is None:
            asking = self._asking[what] = asyncio.create_task(self._ask(what))
            asking.add_done_callback(lambda task: (self._asking.pop(what), task.cancelled() or task.exception()))
        try:
            async with asyncio.timeout(_PATIENCE if known else None):
                return await asyncio.shield(asking)
        except (StoreError, TimeoutError):
            if known is None:  # The cause names the store's address, which is not for a stranger.
                raise HttpError(503, "store", "The gateway cannot reach its store to check the key.") from None
            self._known[what] = (time.monotonic() + _PATIENCE, known[1])
            return known[1]

    async def _ask(self, what: str) -> Any:
        until = time.monotonic() + FRESH
        found = bool(await self.keys.all()) if what == _ALL else await self.keys.find(what)
        if found is not None:
            self._known[what] = (until, found)
        return found

    async def limited(self, call: GatewayCall, handle: Callable[[GatewayCall], Awaitable[None]]) -> None:
        """Have a call handled within its key's limits. All of its attempts count, also those that were cancelled."""
        key = call.key
        if not (self._alone or self._runtime.coordinator):
            raise HttpError(
                503, "config", f"The key {key.name} has limits, which several workers keep only with `redis`."
            )
        if (gate := self._gates.get(key.name)) is None:
            gate = self._gates[key.name] = RateLimiter(
                f"gateway key {key.name}", key.caps, 0, self._runtime.coordinator
            )
        ticket = Permit(len(_BASE64.sub(b"", call.body)) // 4 if key.caps.tpm else 0)
        if wait := await gate.take(ticket):
            raise HttpError(429, "rate_limit", f"The key {key.name} is at its limit.", 1 if wait == math.inf else wait)
        with metered() as meter:
            try:
                await handle(call)
            finally:
                await gate.release(
                    ticket, sum([attempt.usage.input + attempt.usage.output for attempt in meter.attempts])
                )


def _secret(exchange: Exchange) -> str:
    scheme, _, given = exchange.header(b"authorization").partition(" ")
    if scheme.lower() == "basic":
        _require_own_page(exchange)  # A browser adds this header to any site's requests.
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(given).decode().partition(":")
            return password or user
    return given.strip() or exchange.header(b"x-api-key") or exchange.header(b"x-goog-api-key")


def _require_local(exchange: Exchange) -> None:
    """A web page can reach loopback too, under its own name if it rebinds that in the DNS."""
    peer, host = exchange.scope.get("client"), _PORT.sub("", exchange.header(b"host").lower()).strip("[]")
    if not (is_loopback(host) and (not peer or is_loopback(peer[0]))):
        raise HttpError(403, "host", "Without keys, the gateway serves only localhost. Run `segue keys create NAME`.")
    _require_own_page(exchange)


def _require_own_page(exchange: Exchange) -> None:
    if (origin := exchange.header(b"origin")) and origin.partition("://")[2] != exchange.header(b"host"):
        raise HttpError(403, "origin", "The gateway refuses requests that another site's page has made.")
