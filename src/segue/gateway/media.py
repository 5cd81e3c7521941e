"""The endpoints for embeddings and for pictures, as OpenAI has them."""

import struct
import time

from msgspec.structs import replace

from segue.calls.operations.embed import build_embed_request
from segue.calls.operations.image import build_image_request
from segue.core.errors import InputError
from segue.core.json import Json
from segue.core.passthrough import Passthrough
from segue.core.requests import Options
from segue.gateway.calls import GatewayCall, reported_all
from segue.gateway.errors import HttpError
from segue.gateway.field_guards import check_fields
from segue.gateway.formats.body import decode_body
from segue.gateway.formats.fields import require_string
from segue.wire.encoding import data_url

_MOST_TEXTS = 2048
"""As at OpenAI."""


def _read(data: bytes, default: str | None, *own: str) -> tuple[str, Json, Json]:
    """The model, the fields named in `own`, and the others."""
    body = decode_body(data)
    model = require_string(body.pop("model") if default is None else body.pop("model", default))
    return model, {name: body.pop(name) for name in own if name in body}, body


def _options(call: GatewayCall, model: str, fields: Json) -> Options:
    check_fields(fields, call.client.config.gateway.allow)
    return call.options(model, {"user": fields.get("user")})


async def embeddings(call: GatewayCall) -> None:
    default = call.client.config.purposes.get("embed")
    model, given, fields = call.parsed(_read, default, "input", "dimensions", "encoding_format")
    texts = given.get("input", [])
    if not (isinstance(texts, str) or (isinstance(texts, list) and 0 < len(texts) <= _MOST_TEXTS)):
        raise InputError(f"`input` takes a text, or 1 to {_MOST_TEXTS:,} of them. Token numbers are not served.")
    if (encoding := given.get("encoding_format", "float")) not in ("float", "base64"):
        raise InputError("`encoding_format` is float or base64.")
    request = build_embed_request(texts, given.get("dimensions"), _options(call, model, fields))
    work = call.execute(replace(request, passthrough=Passthrough(api="openai", fields=fields)))
    made = await call.exchange.attend(work)
    vectors = [struct.pack(f"<{len(v)}f", *v) for v in made.vectors] if encoding == "base64" else made.vectors
    body = {
        "object": "list",
        "model": made.model,
        "data": [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)],
        "usage": {"prompt_tokens": made.usage.input, "total_tokens": made.usage.input},
    }
    await call.exchange.json(body, reported_all(made.model, made.attempts, made.changes))


async def images(call: GatewayCall) -> None:
    default = call.client.config.purposes.get("image")
    model, given, fields = call.parsed(_read, default, "prompt", "n", "size", "response_format", "stream")
    if given.get("stream"):
        raise InputError("Pictures are not streamed. Leave `stream` out.")
    options = _options(call, model, fields)
    request = build_image_request(given.get("prompt", ""), given.get("n", 1), given.get("size"), options)
    work = call.execute(replace(request, passthrough=Passthrough(api="openai", fields=fields)))
    reply = await call.exchange.attend(work)
    usage = reply.usage
    if not reply.images:
        raise HttpError(400, "moderation_blocked", reply.text or f"The model made no picture ({reply.raw_stop}).")
    linked = given.get("response_format") == "url"
    body = {
        "created": int(time.time()),
        "data": [{"url": data_url(made)} if linked or made.url else {"b64_json": made.data} for made in reply.images],
        "usage": {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
        },
    }
    await call.exchange.json(body, reported_all(reply.model, reply.attempts, reply.changes))
