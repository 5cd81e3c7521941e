"""What the requests for embeddings and for images share. Both are in OpenAI's format."""

import functools

from msgspec import Struct

from segue.core.json import Json
from segue.core.offload import offload_if
from segue.core.options import Options
from segue.core.passthrough import Passthrough
from segue.gateway.access.field_guards import check_fields
from segue.gateway.formats.body import decode_body
from segue.gateway.formats.fields import pop_fields, require_string
from segue.gateway.inference.call import InferenceCall


class MediaBody(Struct, frozen=True):
    """The body of a request for embeddings or for images."""

    model: str
    fields: Json
    """The fields that the endpoint knows."""
    passthrough: Passthrough
    """All other fields."""


async def read_media_body(call: InferenceCall, purpose: str, known_names: tuple[str, ...]) -> MediaBody:
    """Parse the body. If it names no model, the config's model for `purpose` is used.

    Raises:
        InputError: The body is malformed, or there is no model.
    """
    default_model = call.client.config.purposes.get(purpose)
    return await call.parse_body(functools.partial(_parse_body, default_model, known_names))


async def build_media_options(call: InferenceCall, body: MediaBody) -> Options:
    """Check that the caller may make this request, and build its options.

    Raises:
        HttpError: The request asks for something that its caller may not have.
    """
    unknown_fields = body.passthrough.fields
    await offload_if(call.is_large, check_fields, unknown_fields, call.client.config.gateway.allow)
    return call.build_options(body.model, {"user": unknown_fields.get("user")})


def _parse_body(default_model: str | None, known_names: tuple[str, ...], data: bytes) -> MediaBody:
    body = decode_body(data)
    if default_model is not None:
        body.setdefault("model", default_model)
    model = require_string(body.pop("model"))
    known_fields = pop_fields(body, known_names)
    return MediaBody(model, known_fields, Passthrough(api="openai", fields=body))
