"""How a format asks for pictures, and OpenAI's way of doing so, which most providers share."""

import base64
from collections.abc import Callable

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Image
from segue.core.records import Usage
from segue.wire.reply_builder import ReplyBuilder

_REFUSAL_CODES = ("moderation_blocked", "content_policy_violation", "content_filter", "contentFilter")
_MEDIA_TYPES_BY_FIRST_BYTES = {
    b"\xff\xd8": "image/jpeg",
    b"RIFF": "image/webp",
    b"GIF8": "image/gif",
    b"<": "image/svg+xml",
}


class ImageBatch(Struct, frozen=True):
    """The pictures to make in one request."""

    prompt: str
    n: int = 1
    """How many pictures to make."""
    size: tuple[int, int] | None = None
    """The width and the height in pixels. None leaves them to the model."""


class ImageCodec(Struct, frozen=True, kw_only=True):
    """How one format writes a request for pictures, and reads the response."""

    request: Callable[[str, str, ImageBatch], tuple[str, Json]]
    """`request(base_url, model_id, batch)` returns the URL and the JSON body."""
    read: Callable[[bytes, ReplyBuilder], None]
    """`read(response_body, builder)` adds the pictures to the builder, and finishes it.

    It also gets the body of a 400 response, which may be a refusal. For any other error it does not call `finish`.
    """
    max_per_request: int
    """The most pictures that one request can ask for."""
    has_exact_size: bool = True
    """Whether a picture has exactly the size that was asked for."""


class _Picture(Struct):
    b64_json: str | None = None
    url: str | None = None


class _Response(Struct):
    data: list[_Picture] | None = None
    usage: Json | None = None
    error: Json | str | None = None


def _build_openai_request(base_url: str, model_id: str, batch: ImageBatch) -> tuple[str, Json]:
    body: Json = {"model": model_id, "prompt": batch.prompt, "n": batch.n}
    if batch.size:
        width, height = batch.size
        body["size"] = f"{width}x{height}"
    return f"{base_url}/images/generations", body


def _read_openai_response(data: bytes, builder: ReplyBuilder) -> None:
    """Read the pictures and the usage, or a refusal, into the builder."""
    response = msgspec.json.decode(data, type=_Response)
    usage = response.usage
    if usage and "output_tokens" in usage:
        builder.usage = Usage(input=usage.get("input_tokens") or 0, output=usage["output_tokens"] or 0)

    error = response.error
    if isinstance(error, dict) and error.get("code") in _REFUSAL_CODES:
        builder.add_text(error.get("message") or "")
        builder.finish(error["code"], {error["code"]: "content_filter"})

    for picture in response.data or ():
        if picture.b64_json:
            content = base64.b64decode(picture.b64_json)
            builder.add_part(Image(content, _detect_media_type(content)))
        elif picture.url:
            builder.add_part(Image(url=picture.url))
        else:
            continue
        builder.finish(None, {})


def _detect_media_type(content: bytes) -> str:
    """Tell a picture's media type from its first bytes. Only OpenAI itself names the type in its response."""
    for first_bytes, media_type in _MEDIA_TYPES_BY_FIRST_BYTES.items():
        if content.startswith(first_bytes):
            return media_type
    return "image/png"


OPENAI_IMAGES = ImageCodec(request=_build_openai_request, read=_read_openai_response, max_per_request=10)
