"""Refusing requests from other machines, and from the pages of other sites."""

import re
from http import HTTPStatus

from segue.gateway.access.loopback import is_loopback
from segue.gateway.errors import HttpError
from segue.gateway.exchange import HttpExchange

_PORT = re.compile(r":\d+$")


def require_local_caller(exchange: HttpExchange) -> None:
    """Raise an `HttpError` unless the request comes from a program on this machine.

    The peer's address is not enough. A web page in a local browser can reach loopback too, even under its own name if
    it points that name at loopback in the DNS.
    """
    host = _PORT.sub("", exchange.get_header(b"host").lower()).strip("[]")
    peer = exchange.scope.get("client")
    is_local_peer = not peer or is_loopback(peer[0])
    if not (is_loopback(host) and is_local_peer):
        message = "Without keys, the gateway serves only localhost. Run `segue keys create NAME`."
        raise HttpError(HTTPStatus.FORBIDDEN, "host", message)
    require_same_origin(exchange)


def require_same_origin(exchange: HttpExchange) -> None:
    """Raise an `HttpError` if a browser says that the page of another site made the request."""
    origin = exchange.get_header(b"origin")
    if not origin:
        return
    _, _, origin_host = origin.partition("://")
    if origin_host != exchange.get_header(b"host"):
        message = "The gateway refuses requests that another site's page has made."
        raise HttpError(HTTPStatus.FORBIDDEN, "origin", message)
