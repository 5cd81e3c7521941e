"""What happens around every request: checking the caller and the method, and turning errors into responses."""

import asyncio
import enum
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from segue.client import Client
from segue.core.errors import Error
from segue.core.records import Attempt
from segue.gateway.access.authentication import ANONYMOUS, Authenticator
from segue.gateway.call_headers import build_final_headers
from segue.gateway.errors import HttpError
from segue.gateway.exchange import CallerDisconnected, HttpExchange
from segue.gateway.formats.inbound import CHAT, GEMINI, InboundFormat
from segue.gateway.keys import Key

log = logging.getLogger("segue.gateway")

StarletteHandler = Callable[[Request], Awaitable[Response]]

_KEY_IN_SCOPE = "segue.key"


class Access(enum.Enum):
    """Who may call an endpoint."""

    ANYONE = enum.auto()
    KEY = enum.auto()
    """The holder of any key. While the gateway has no keys, any program on this machine."""
    ADMIN = enum.auto()
    """The holder of an admin key. While the gateway has no keys, any program on this machine."""


class Endpoint(ABC):
    """The ASGI app behind one route.

    Who may call is a part of the endpoint, and not a rule about paths. So routing and access can never disagree about
    what a path means.
    """

    def __init__(
        self, authenticator: Authenticator, method: str | None, access: Access, api_format: InboundFormat = CHAT
    ) -> None:
        self._authenticator = authenticator
        self._method = method
        """The one method that is allowed, or None for any. GET also allows HEAD."""
        self._access = access
        self._format = api_format

    @abstractmethod
    async def serve(self, exchange: HttpExchange, key: Key) -> None:
        """Answer a request whose caller and method have been checked."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = HttpExchange(scope, receive, send)
        try:
            key = await self._authorize(exchange)
            self._check_method(scope["method"])
            await self.serve(exchange, key)
        except CallerDisconnected:
            pass
        except asyncio.CancelledError:
            # Left to itself, the server would answer 500, or would cut a stream without any error.
            message = "The gateway is stopping. Send the request again."
            await self._send_error(exchange, HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "server", message))
            raise
        except HttpError as error:
            await self._send_error(exchange, error)
        except Error as error:
            await self._send_error(exchange, HttpError.from_error(error), error.attempts)
        except Exception:
            log.exception("The gateway failed on a request.")
            message = "The gateway failed. Its log has the cause."
            await self._send_error(exchange, HttpError(HTTPStatus.INTERNAL_SERVER_ERROR, "server", message))

    async def _authorize(self, exchange: HttpExchange) -> Key:
        """Return the caller's key, or raise an `HttpError` if the caller may not use this endpoint."""
        if self._access is Access.ANYONE:
            return ANONYMOUS
        key = await self._authenticator.identify(exchange, accepts_key_in_query=self._format is GEMINI)
        if self._access is Access.ADMIN and not key.admin:
            raise HttpError(HTTPStatus.FORBIDDEN, "admin", "This needs an admin key: `segue keys create NAME --admin`.")
        return key

    def _check_method(self, method: str) -> None:
        if method == "HEAD":
            method = "GET"
        if self._method not in (method, None):
            raise HttpError(HTTPStatus.METHOD_NOT_ALLOWED, "method", f"This endpoint takes {self._method}.")

    async def _send_error(self, exchange: HttpExchange, error: HttpError, attempts: Sequence[Attempt] = ()) -> None:
        """Send an error as the response, or as the last event of a stream that has already started."""
        if exchange.has_started:
            if exchange.end_stream_with_error:
                await exchange.end_stream_with_error(error)
            return

        headers = []
        if attempts:
            headers += build_final_headers(attempts[-1].model, attempts, attempts[-1].changes)
            # The SDKs of OpenAI and Anthropic obey this. Their retries would multiply the gateway's own.
            headers.append((b"x-should-retry", b"false"))
        if error.retry_after is not None:
            headers.append((b"retry-after", b"%d" % math.ceil(error.retry_after)))
        if error.status == HTTPStatus.UNAUTHORIZED and self._access is Access.ADMIN:
            headers.append((b"www-authenticate", b'Basic realm="Segue: an admin key is the password"'))
        await exchange.send_json(self._format.writer.build_error_body(error), headers, error.status)


class StarletteEndpoint(Endpoint):
    """An endpoint that is served by an ordinary Starlette function, from a request to a response.

    The function gets the client from `get_client` and the caller's key from `get_key`. To refuse a request, it raises
    an `HttpError` or a `segue.Error`.
    """

    def __init__(
        self,
        authenticator: Authenticator,
        method: str,
        access: Access,
        handler: StarletteHandler,
        api_format: InboundFormat = CHAT,
    ) -> None:
        super().__init__(authenticator, method, access, api_format)
        self._handler = handler

    async def serve(self, exchange: HttpExchange, key: Key) -> None:
        exchange.scope[_KEY_IN_SCOPE] = key
        response = await self._handler(Request(exchange.scope, exchange.receive))
        exchange.has_started = True
        await response(exchange.scope, exchange.receive, exchange.send)


class NotFoundEndpoint(Endpoint):
    """The endpoint for a path that the gateway does not have."""

    async def serve(self, exchange: HttpExchange, key: Key) -> None:
        message = "The gateway has no such endpoint. A base URL for OpenAI's SDK ends with /v1."
        raise HttpError(HTTPStatus.NOT_FOUND, "not_found", message)


def get_client(request: Request) -> Client:
    """Return the client that the gateway serves."""
    client: Client = request.app.state.client
    return client


def get_key(request: Request) -> Key:
    """Return the key of the caller, which the endpoint has already checked."""
    key: Key = request.scope[_KEY_IN_SCOPE]
    return key
