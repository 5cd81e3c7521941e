"""The endpoint that Prometheus scrapes."""

from starlette.requests import Request
from starlette.responses import Response

from segue.core.offload import offload
from segue.gateway.endpoint import get_client


async def report_metrics(request: Request) -> Response:
    """Report the client's metrics in Prometheus's text format."""
    text = await offload(get_client(request).metrics.render)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
