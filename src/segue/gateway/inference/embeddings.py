"""The endpoint for embeddings, in OpenAI's format."""

import struct

from msgspec.structs import replace

from segue.calls.operations.embed import Embeddings, build_embed_request
from segue.core.errors import InputError
from segue.core.json import dumps
from segue.core.offload import offload_if
from segue.gateway.call_headers import build_final_headers
from segue.gateway.inference.call import InferenceCall
from segue.gateway.inference.media_request import build_media_options, read_media_body

_MAX_TEXTS = 2048
"""The most texts in one request. OpenAI has the same limit."""
_MANY_NUMBERS = 100_000
"""Encoding more numbers than this takes several milliseconds."""


async def create_embeddings(call: InferenceCall) -> None:
    """Embed the texts of a request."""
    body = await read_media_body(call, "embed", ("input", "dimensions", "encoding_format"))
    texts = body.fields.get("input", [])
    is_valid_list = isinstance(texts, list) and 0 < len(texts) <= _MAX_TEXTS
    if not (isinstance(texts, str) or is_valid_list):
        raise InputError(f"`input` takes a text, or 1 to {_MAX_TEXTS:,} of them. Token numbers are not served.")
    encoding = body.fields.get("encoding_format", "float")
    if encoding not in ("float", "base64"):
        raise InputError("`encoding_format` is float or base64.")

    options = await build_media_options(call, body)
    request = build_embed_request(texts, body.fields.get("dimensions"), options)
    result = await call.exchange.run_while_connected(call.execute(replace(request, passthrough=body.passthrough)))

    is_slow = sum(map(len, result.vectors)) > _MANY_NUMBERS
    response = await offload_if(is_slow, _encode_response, result, as_base64=encoding == "base64")
    await call.exchange.send_json(response, build_final_headers(result.model, result.attempts, result.changes))


def _encode_response(result: Embeddings, as_base64: bool) -> bytes:
    """Encode the response one vector at a time. A single call would hold Python's global lock for too long."""
    chunks = [b'{"object":"list","model":%b,"data":[' % dumps(result.model)]
    for index, vector in enumerate(result.vectors):
        if index > 0:
            chunks.append(b",")
        # OpenAI's base64 holds little-endian floats of 32 bits. The encoder writes bytes as base64.
        embedding = struct.pack(f"<{len(vector)}f", *vector) if as_base64 else vector
        chunks.append(dumps({"object": "embedding", "index": index, "embedding": embedding}))
    usage = {"prompt_tokens": result.usage.input, "total_tokens": result.usage.input}
    chunks.append(b'],"usage":%b}' % dumps(usage))
    return b"".join(chunks)
