"""The endpoints that load balancers and orchestrators probe."""

import asyncio
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response

from segue.core.errors import StoreError
from segue.gateway.endpoint import get_client
from segue.gateway.errors import HttpError
from segue.gateway.responses import JsonResponse

_STORE_TIMEOUT = 5


async def report_alive(request: Request) -> Response:
    """Report that the process answers."""
    return JsonResponse({"status": "ok"})


async def report_ready(request: Request) -> Response:
    """Report whether the store answers. Providers are not checked: their outage is no reason to remove a replica."""
    try:
        async with asyncio.timeout(_STORE_TIMEOUT):
            await get_client(request).repository.store.read("gateway:ready")
    except (StoreError, TimeoutError):
        raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "store", "The store does not answer.") from None
    return JsonResponse({"status": "ok"})
