"""The table of all paths, each with who may call it and the function that serves it."""

from functools import partial

from starlette.convertors import PathConvertor, StringConvertor, register_url_convertor
from starlette.routing import Route
from starlette.types import ASGIApp

from segue.gateway.access.authentication import Authenticator
from segue.gateway.admin import figures, metrics
from segue.gateway.endpoint import Access, NotFoundEndpoint, StarletteEndpoint
from segue.gateway.formats.inbound import CHAT, GEMINI, MESSAGES, RESPONSES
from segue.gateway.inference import chat, embeddings, images
from segue.gateway.inference.endpoint import InferenceEndpoint, InferenceService
from segue.gateway.info import health, models
from segue.gateway.ui import page


class _VersionConvertor(StringConvertor):
    """The versions of Google's API. The first is also OpenAI's and Anthropic's."""

    regex = "v1|v1beta|v1alpha"


class _ModelConvertor(PathConvertor):
    """The name of a model or a route. It may hold slashes, and may not be empty."""

    regex = ".+"


register_url_convertor("segue_version", _VersionConvertor())
register_url_convertor("segue_model", _ModelConvertor())

_MODELS = "/{api_version:segue_version}/models"
_MODEL = _MODELS + "/{model_name:segue_model}"


def build_routes(authenticator: Authenticator, inference: InferenceService) -> list[Route]:
    """Build the routes. Starlette tries them in order, so those that call a model come first.

    The format that an endpoint is given also decides how its errors are written. The default is OpenAI's.
    """
    post = partial(InferenceEndpoint, authenticator, inference)
    get = partial(StarletteEndpoint, authenticator, "GET")
    list_models = models.ModelsDispatcher(
        openai=get(Access.KEY, models.list_openai_models),
        gemini=get(Access.KEY, models.list_gemini_models, GEMINI),
        not_found=build_not_found_endpoint(authenticator),
    )
    endpoints: dict[str, ASGIApp] = {
        "/v1/chat/completions": post(Access.KEY, chat.answer, CHAT),
        "/v1/messages": post(Access.KEY, chat.answer, MESSAGES),
        "/v1/responses": post(Access.KEY, chat.answer, RESPONSES),
        _MODEL + ":generateContent": post(Access.KEY, chat.answer_gemini, GEMINI),
        _MODEL + ":streamGenerateContent": post(Access.KEY, chat.stream_gemini, GEMINI),
        "/v1/embeddings": post(Access.KEY, embeddings.create_embeddings),
        "/v1/images/generations": post(Access.KEY, images.create_images),
        "/v1/messages/count_tokens": post(Access.KEY, chat.count_tokens, MESSAGES),
        "/v1/responses/input_tokens": post(Access.KEY, chat.count_tokens, RESPONSES),
        _MODEL + ":countTokens": post(Access.KEY, chat.count_gemini_tokens, GEMINI),
        # About the gateway
        _MODELS: list_models,
        _MODEL: list_models,
        "/health": get(Access.ANYONE, health.report_alive),
        "/ready": get(Access.ANYONE, health.report_ready),
        # For the operator
        "/metrics": get(Access.ADMIN, metrics.report_metrics),
        "/ui": get(Access.ADMIN, page.serve_index),
        "/ui/": get(Access.ADMIN, page.serve_index_with_slash),
        "/ui/app.js": get(Access.ADMIN, page.serve_script),
        "/ui/style.css": get(Access.ADMIN, page.serve_styles),
        "/ui/figures": get(Access.ADMIN, figures.report_figures),
    }
    # Starlette is not told the methods. An endpoint checks the method itself, after it has checked the key.
    return [Route(path, endpoint) for path, endpoint in endpoints.items()]


def build_not_found_endpoint(authenticator: Authenticator) -> ASGIApp:
    """Build the endpoint for all other paths. It asks for a key first, so a stranger cannot tell which paths exist."""
    return NotFoundEndpoint(authenticator, None, Access.KEY)
