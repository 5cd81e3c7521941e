"""The ASGI application: which endpoint a request is for, who may use it, and how a failure is told."""

import asyncio
import functools
import logging
import math
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from msgspec import Struct

from segue.client import Client
from segue.core.errors import Error, StoreError
from segue.core.replies import Attempt
from segue.gateway import media, reports, stored
from segue.gateway.access import ANYONE, UNLIMITED, Access
from segue.gateway.calls import GatewayCall, reported_all
from segue.gateway.chat import Chat
from segue.gateway.errors import HttpError
from segue.gateway.formats.inbound import CHAT, GEMINI, MESSAGES, RESPONSES
from segue.gateway.formats.response_writer import ResponseWriter
from segue.gateway.http import Exchange, Left, Receive, Scope, Send

log = logging.getLogger("segue.gateway")

_GEMINI = re.compile(r"/v1(?:beta|alpha)?/models/(.+):(generateContent|streamGenerateContent|countTokens)")
_MODELS = re.compile(r"/v1(beta|alpha)?/models(?:/(.+))?")
_BODIES = 16
"""The requests that are under way may together hold as many bytes as so many of the largest."""
_SWEEP = 3600


class Endpoint(Struct, frozen=True):
    """Who may call belongs to the endpoint itself, so that routing and access cannot disagree about a path."""

    method: Literal["GET", "POST"]
    handle: Callable[[GatewayCall], Awaitable[None]]
    who: Literal["anyone", "key", "admin"] = "key"
    errors: type[ResponseWriter] = CHAT.writer


async def _unknown(call: GatewayCall) -> None:
    raise HttpError(404, "not_found", "The gateway has no such endpoint. A base URL for OpenAI's SDK ends with /v1.")


class Gateway:
    """An ASGI app that serves a client. Run it with `segue serve`, or mount it in an app of your own.

    `workers` is the number of processes that serve it. With more than one, a key's limits need Redis.
    """

    def __init__(self, client: Client, workers: int = 1) -> None:
        self.client = client
        self._access = Access(client.runtime, alone=workers == 1)
        self.keys = self._access.keys
        self._requests = self._bytes = 0
        self._swept = -math.inf
        self._sweeper: asyncio.Task[None] | None = None
        assert client.metrics  # They count from the first time that they are asked for.
        chat, responses, messages, self._gemini = map(Chat, (CHAT, RESPONSES, MESSAGES, GEMINI))
        self._endpoints = {
            "/v1/chat/completions": Endpoint("POST", chat.answer),
            "/v1/responses": Endpoint("POST", responses.answer),
            "/v1/responses/input_tokens": Endpoint("POST", responses.count),
            "/v1/messages": Endpoint("POST", messages.answer, errors=MESSAGES.writer),
            "/v1/messages/count_tokens": Endpoint("POST", messages.count, errors=MESSAGES.writer),
            "/v1/embeddings": Endpoint("POST", media.embeddings),
            "/v1/images/generations": Endpoint("POST", media.images),
            "/health": Endpoint("GET", reports.alive, "anyone"),
            "/ready": Endpoint("GET", reports.ready, "anyone"),
            "/metrics": Endpoint("GET", reports.metrics, "admin"),
            "/ui/figures": Endpoint("GET", reports.figures, "admin"),
        } | {path: Endpoint("GET", functools.partial(reports.page, path=path), "admin") for path in reports.PAGE}

    def _endpoint(self, exchange: Exchange) -> Endpoint:
        path = exchange.scope["path"].removeprefix(exchange.scope.get("root_path", ""))
        if endpoint := self._endpoints.get(path):
            return endpoint
        if not (found := _GEMINI.fullmatch(path)):
            if (found := _MODELS.fullmatch(path)) and exchange.scope["method"] != "POST":
                # Google's SDK asks under /v1 too.
                google = found[1] or b"x-goog-api-key" in exchange.headers or "key" in exchange.query
                listing = functools.partial(reports.gemini_models if google else reports.models, only=found[2])
                return Endpoint("GET", listing, errors=GEMINI.writer if google else CHAT.writer)
            return Endpoint(exchange.scope["method"], _unknown)
        streams, events = found[2] == "streamGenerateContent", exchange.query.get("alt") == "sse"
        answer = functools.partial(self._gemini.answer, stream=streams and events, listed=streams)
        handle = functools.partial(self._gemini.count if found[2] == "countTokens" else answer, model=found[1])
        return Endpoint("POST", handle, errors=GEMINI.writer)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return None
        exchange = Exchange(scope, receive, send)
        endpoint, call = self._endpoint(exchange), GatewayCall(self.client, exchange, ANYONE, b"")
        try:
            if endpoint.who != "anyone":
                call.key = await self._access.caller(exchange, in_query=endpoint.errors is GEMINI.writer)
            if endpoint.who == "admin" and not call.key.admin:
                raise HttpError(403, "admin", "This needs an admin key: `segue keys create NAME --admin`.")
            if scope["method"].replace("HEAD", "GET") != endpoint.method and endpoint.handle is not _unknown:
                raise HttpError(405, "method", f"This endpoint takes {endpoint.method}.")
            await (self._post(call, endpoint) if endpoint.method == "POST" else endpoint.handle(call))
            return None
        except Left:
            return None
        except asyncio.CancelledError:  # The server would answer 500, or cut the stream without a word.
            await _tell(call, endpoint, HttpError(503, "server", "The gateway is stopping. Send the request again."))
            raise
        except HttpError as refusal:
            failure = refusal
        except Error as error:
            return await _tell(call, endpoint, HttpError.from_error(error), error.attempts)
        except Exception:
            log.exception("The gateway failed on a request.")
            failure = HttpError(500, "server", "The gateway failed. Its log has the cause.")
        return await _tell(call, endpoint, failure)

    async def _post(self, call: GatewayCall, endpoint: Endpoint) -> None:
        """Read a body and have it handled, within the gateway's limits and the key's."""
        settings = self.client.config.gateway
        if self._requests >= settings.max_requests:
            raise HttpError(429, "rate_limit", "The gateway has too many requests under way (gateway.max_requests).", 1)
        self._requests += 1
        try:
            call.body = await call.exchange.body(settings.max_body << 20, self._hold)
            if time.monotonic() > self._swept + _SWEEP:
                self._swept, self._sweeper = time.monotonic(), asyncio.create_task(self._sweep())
            await (endpoint.handle(call) if call.key.caps == UNLIMITED else self._access.limited(call, endpoint.handle))
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - call.exchange.size

    def _hold(self, size: int) -> None:
        self._bytes += size
        if self._bytes > _BODIES * self.client.config.gateway.max_body << 20:
            raise HttpError(
                429, "rate_limit", "The gateway has too many large requests under way (gateway.max_body).", 1
            )

    async def _sweep(self) -> None:
        try:
            await stored.forget_old(self.client.repository, self.client.config.gateway.keep_responses)
        except StoreError as problem:
            log.warning("Old responses could not be deleted. %s", problem)


async def _tell(call: GatewayCall, endpoint: Endpoint, failure: HttpError, attempts: Sequence[Attempt] = ()) -> None:
    if call.exchange.started:
        return await call.fail(failure) if call.fail else None
    last = attempts[-1] if attempts else None
    headers = reported_all(last.model, attempts, last.changes) if last else []
    if failure.retry_after is not None:
        headers.append((b"retry-after", b"%d" % math.ceil(failure.retry_after)))
    if failure.status == 401 and endpoint.who == "admin":
        headers.append((b"www-authenticate", b'Basic realm="Segue: an admin key is the password"'))
    if last:  # The SDKs of OpenAI and Anthropic obey this. Their retries would multiply the gateway's.
        headers.append((b"x-should-retry", b"false"))
    return await call.exchange.json(endpoint.errors.build_error_body(failure), headers, failure.status)
