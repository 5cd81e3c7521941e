"""How the formats turn a prompt into pictures."""

import base64
from collections.abc import Callable

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Image
from segue.core.replies import Usage
from segue.wire.reply_builder import ReplyBuilder

_REFUSALS = ("moderation_blocked", "content_policy_violation", "content_filter", "contentFilter")
_MAGIC = {b"\xff\xd8": "image/jpeg", b"RIFF": "image/webp", b"GIF8": "image/gif", b"<": "image/svg+xml"}


class ImageBatch(Struct, frozen=True):
    """The pictures of one request. `size` is a width and a height."""

    prompt: str
    n: int = 1
    size: tuple[int, int] | None = None


class ImageCodec(Struct, frozen=True, kw_only=True):
    """A format's way to make pictures."""

    request: Callable[[str, str, ImageBatch], tuple[str, Json]]
    """The URL and the body, from the base URL, the model's id and the order."""
    read: Callable[[bytes, ReplyBuilder], None]
    """Reads a response, also one of status 400. It leaves `stop` unset for an error that is not a refusal."""
    most: int
    """Pictures in one request."""
    exact: bool = True
    """A size is met to the pixel."""


class _Picture(Struct):
    b64_json: str | None = None
    url: str | None = None


class _Body(Struct):
    data: list[_Picture] | None = None
    usage: Json | None = None
    error: Json | str | None = None


def _request(base: str, model: str, order: ImageBatch) -> tuple[str, Json]:
    body: Json = {"model": model, "prompt": order.prompt, "n": order.n}
    return f"{base}/images/generations", body | ({"size": "{}x{}".format(*order.size)} if order.size else {})


def _read(data: bytes, draft: ReplyBuilder) -> None:
    body = msgspec.json.decode(data, type=_Body)
    if body.usage and "output_tokens" in body.usage:
        draft.usage = Usage(body.usage.get("input_tokens") or 0, body.usage["output_tokens"] or 0)
    if isinstance(body.error, dict) and (code := body.error.get("code")) in _REFUSALS:
        draft.text(body.error.get("message") or "")
        draft.finish(code, {code: "content_filter"})
    for picture in body.data or ():
        if picture.b64_json or picture.url:
            draft.add(_image(picture))
            draft.finish(None, {})


def _image(picture: _Picture) -> Image:
    if not picture.b64_json:
        return Image(url=picture.url or "")
    # Only OpenAI itself names the format.
    data = base64.b64decode(picture.b64_json)
    return Image(data, next((kind for magic, kind in _MAGIC.items() if data.startswith(magic)), "image/png"))


OPENAI_IMAGES = ImageCodec(request=_request, read=_read, most=10)
