"""The endpoints that only tell: models, health, metrics, and the page with its figures."""

import asyncio
import functools
from importlib import resources

from segue.core.errors import StoreError
from segue.gateway.calls import GatewayCall
from segue.gateway.errors import HttpError
from segue.gateway.guards import model_for, served

PAGE = {"/ui": "index.html", "/ui/": "index.html", "/ui/app.js": "app.js", "/ui/style.css": "style.css"}
_TYPES = {"html": b"text/html", "js": b"text/javascript", "css": b"text/css"}
_SEALED = [
    (b"content-security-policy", b"default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def _names(call: GatewayCall, only: str | None) -> list[str]:
    return (
        [model_for(call.client.runtime.snapshot, call.key, only)]
        if only
        else served(call.client.runtime.snapshot, call.key)
    )


async def models(call: GatewayCall, only: str | None) -> None:
    """The list, or one model of it, with the fields of both OpenAI's and Anthropic's."""
    fixed = {
        "object": "model",
        "type": "model",
        "created": 0,
        "created_at": "1970-01-01T00:00:00Z",
        "owned_by": "segue",
    }
    data = [{"id": name, "display_name": name} | fixed for name in _names(call, only)]
    await call.exchange.json(data[0] if only else {"object": "list", "data": data, "has_more": False})


async def gemini_models(call: GatewayCall, only: str | None) -> None:
    fixed = {"supportedGenerationMethods": ["generateContent", "countTokens"]}  # Clients filter the list by this.
    data = [{"name": f"models/{name}", "displayName": name} | fixed for name in _names(call, only)]
    await call.exchange.json(data[0] if only else {"models": data})


async def alive(call: GatewayCall) -> None:
    await call.exchange.json({"status": "ok"})


async def ready(call: GatewayCall) -> None:
    """Ready while the store answers. Providers that are down are no reason to take a replica away."""
    try:
        async with asyncio.timeout(5):
            await call.client.repository.store.read("gateway:ready")
    except (StoreError, TimeoutError):
        raise HttpError(503, "store", "The store does not answer.") from None
    await alive(call)


async def metrics(call: GatewayCall) -> None:
    text = await asyncio.to_thread(call.client.metrics.render)
    await call.exchange.respond(text, b"text/plain; version=0.0.4; charset=utf-8")


@functools.cache
def _asset(name: str) -> bytes:
    return resources.files("segue.gateway").joinpath("ui", name).read_bytes()


async def page(call: GatewayCall, path: str) -> None:
    name, body = PAGE[path], _asset(PAGE[path])
    if path.endswith("/"):  # The page's addresses are relative, so that it works wherever it is mounted.
        body = body.replace(b'"ui/', b'"')
    await call.exchange.respond(body, _TYPES[name.rpartition(".")[2]] + b"; charset=utf-8", _SEALED)


async def figures(call: GatewayCall) -> None:
    """All that the page shows."""
    client, query = call.client, call.exchange.query
    by, since, period = query.get("by", "purpose"), query.get("since", "24h"), query.get("period", "hour")
    shown = {
        "total": await client.ausage(since=since),
        "groups": await client.ausage([by], since),
        "series": await client.ausage([period, by], since),
        "health": await client.ahealth(),
        "calls": await client.arecords(100, since),
        "models": served(client.runtime.snapshot, call.key),
    }
    await call.exchange.json(shown, _SEALED)
