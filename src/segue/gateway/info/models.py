"""The endpoints that list the models and routes which a key may use, or describe one of them."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from segue.gateway.access.served_models import list_served_models, resolve_model
from segue.gateway.endpoint import get_client, get_key
from segue.gateway.responses import JsonResponse

_OPENAI_FIELDS = {
    "object": "model",
    "type": "model",
    "created": 0,
    "created_at": "1970-01-01T00:00:00Z",
    "owned_by": "segue",
}
"""The fields that are the same for every model. Anthropic's SDK asks at the same path, so its fields are here too."""
_GEMINI_FIELDS = {"supportedGenerationMethods": ["generateContent", "countTokens"]}
"""Gemini's callers filter the list by this field."""


class ModelsDispatcher:
    """An ASGI app that chooses the endpoint for a path of models. OpenAI's and Google's SDKs both ask under `/v1`."""

    def __init__(self, openai: ASGIApp, gemini: ASGIApp, not_found: ASGIApp) -> None:
        self._openai = openai
        self._gemini = gemini
        self._not_found = not_found

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if request.method == "POST":  # This is an action that the gateway does not serve, such as `:embedContent`.
            endpoint = self._not_found
        elif _is_from_google_sdk(request):
            endpoint = self._gemini
        else:
            endpoint = self._openai
        await endpoint(scope, receive, send)


async def list_openai_models(request: Request) -> Response:
    """List the models, or the one that the path names, in the format of OpenAI and Anthropic."""
    models = [{"id": name, "display_name": name, **_OPENAI_FIELDS} for name in _list_names(request)]
    if "model_name" in request.path_params:
        return JsonResponse(models[0])
    return JsonResponse({"object": "list", "data": models, "has_more": False})


async def list_gemini_models(request: Request) -> Response:
    """List the models, or the one that the path names, in Google's format."""
    models = [{"name": f"models/{name}", "displayName": name, **_GEMINI_FIELDS} for name in _list_names(request)]
    if "model_name" in request.path_params:
        return JsonResponse(models[0])
    return JsonResponse({"models": models})


def _is_from_google_sdk(request: Request) -> bool:
    has_google_key = "x-goog-api-key" in request.headers or bool(request.query_params.get("key"))
    return has_google_key or request.path_params["api_version"] != "v1"


def _list_names(request: Request) -> list[str]:
    snapshot = get_client(request).runtime.snapshot
    if "model_name" in request.path_params:
        return [resolve_model(snapshot, get_key(request), request.path_params["model_name"])]
    return list_served_models(snapshot, get_key(request))
