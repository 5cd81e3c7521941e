"""The endpoint for making images, in OpenAI's format."""

import time
from http import HTTPStatus

from msgspec.structs import replace

from segue.calls.operations.image import build_image_request
from segue.core.errors import InputError
from segue.core.json import Json, dumps
from segue.core.messages import Image
from segue.core.offload import MANY_BYTES, offload_if
from segue.core.replies import Reply
from segue.gateway.call_headers import build_final_headers
from segue.gateway.errors import HttpError
from segue.gateway.inference.call import InferenceCall
from segue.gateway.inference.media_request import build_media_options, read_media_body
from segue.wire.encoding import encode_data_url


async def create_images(call: InferenceCall) -> None:
    """Make the images that a request describes."""
    body = await read_media_body(call, "image", ("prompt", "n", "size", "response_format", "stream"))
    fields = body.fields
    if fields.get("stream"):
        raise InputError("Pictures are not streamed. Leave `stream` out.")

    options = await build_media_options(call, body)
    request = build_image_request(fields.get("prompt", ""), fields.get("n", 1), fields.get("size"), options)
    reply = await call.exchange.run_while_connected(call.execute(replace(request, passthrough=body.passthrough)))
    if not reply.images:
        message = reply.text or f"The model made no picture ({reply.raw_stop})."
        raise HttpError(HTTPStatus.BAD_REQUEST, "moderation_blocked", message)

    is_slow = sum(len(image.data) for image in reply.images) > MANY_BYTES
    response = await offload_if(is_slow, _encode_response, reply, as_urls=fields.get("response_format") == "url")
    await call.exchange.send_json(response, build_final_headers(reply.model, reply.attempts, reply.changes))


def _encode_response(reply: Reply, as_urls: bool) -> bytes:
    usage = {
        "input_tokens": reply.usage.input,
        "output_tokens": reply.usage.output,
        "total_tokens": reply.usage.input + reply.usage.output,
    }
    images = [_build_image(image, as_urls) for image in reply.images]
    return dumps({"created": int(time.time()), "data": images, "usage": usage})


def _build_image(image: Image, as_url: bool) -> Json:
    """Describe one image. The gateway hosts no files, so bytes that are wanted as a URL become a `data:` URL."""
    if as_url or image.url:
        return {"url": encode_data_url(image)}
    return {"b64_json": image.data}
