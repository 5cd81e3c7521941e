"""The endpoints that serve the files of the operator's page."""

import functools
from importlib import resources

from starlette.requests import Request
from starlette.responses import Response

from segue.gateway.responses import BROWSER_HEADERS


async def serve_index(request: Request) -> Response:
    """Serve the page at `/ui`. Its links are relative, so that it works wherever the gateway is mounted."""
    return _make_response(_read_file("index.html"), "text/html")


async def serve_index_with_slash(request: Request) -> Response:
    """Serve the page at `/ui/`, where its relative links must not repeat `ui/`."""
    return _make_response(_read_file("index.html").replace(b'"ui/', b'"'), "text/html")


async def serve_script(request: Request) -> Response:
    """Serve the JavaScript that draws the page."""
    return _make_response(_read_file("app.js"), "text/javascript")


async def serve_styles(request: Request) -> Response:
    """Serve the page's style sheet."""
    return _make_response(_read_file("style.css"), "text/css")


def _make_response(content: bytes, media_type: str) -> Response:
    return Response(content, headers=BROWSER_HEADERS, media_type=media_type)


@functools.cache
def _read_file(name: str) -> bytes:
    return resources.files("segue.gateway.ui").joinpath(name).read_bytes()
