"""The response class and the headers that the gateway's Starlette endpoints share."""

from starlette.responses import Response

from segue.core.json import dumps

BROWSER_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
"""Headers for what a browser loads: it may use nothing from other sites, be framed by none, and keep no copy."""


class JsonResponse(Response):
    """A JSON response. Unlike Starlette's own, it can encode Segue's structs."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return dumps(content)
