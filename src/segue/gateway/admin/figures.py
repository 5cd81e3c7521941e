"""The endpoint that gives the operator's page its data."""

from starlette.requests import Request
from starlette.responses import Response

from segue.core.offload import MANY_ITEMS, offload_if
from segue.gateway.access.served_models import list_served_models
from segue.gateway.endpoint import get_client, get_key
from segue.gateway.responses import BROWSER_HEADERS, JsonResponse

_RECENT_CALLS = 100


async def report_figures(request: Request) -> Response:
    """Report usage, health and recent calls.

    The query may give `by` (the field to group usage by), `since` (how far to look back) and `period` (the length of
    one step in the series).
    """
    client = get_client(request)
    group_by = request.query_params.get("by") or "purpose"
    since = request.query_params.get("since") or "24h"
    period = request.query_params.get("period") or "hour"

    total = await client.ausage(since=since)
    groups = await client.ausage([group_by], since)
    series = await client.ausage([period, group_by], since)
    figures = {
        "total": total,
        "groups": groups,
        "series": series,
        "health": await client.ahealth(),
        "calls": await client.arecords(_RECENT_CALLS, since),
        "models": list_served_models(client.runtime.snapshot, get_key(request)),
    }
    return await offload_if(len(series) > MANY_ITEMS, JsonResponse, figures, headers=BROWSER_HEADERS)
