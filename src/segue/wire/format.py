"""What a wire format is, and where formats are found."""

import importlib
from collections.abc import Callable
from typing import Literal, Protocol

from msgspec import Struct

from segue.catalog.facts import Model
from segue.core.errors import ConfigError, suggest
from segue.core.json import Json, merge
from segue.core.views import View
from segue.wire.embeddings import EmbeddingCodec
from segue.wire.images import ImageCodec
from segue.wire.reply_builder import ReplyBuilder
from segue.wire.sse import EventStream


class Framer(Protocol):
    """Cuts a streamed body into events."""

    def feed(self, data: bytes) -> list[bytes]:
        """The events that `data` completes. Empty `data` is the end of the body."""


class Decoder(Protocol):
    """Reads one response into a `ReplyBuilder`. It raises a `ProviderError` for a failure inside a 200."""

    def event(self, data: bytes) -> None:
        """Read one event of a stream."""

    def whole(self, data: bytes) -> None:
        """Read a body that was not streamed."""


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


class Format(Struct, frozen=True, kw_only=True):
    """A way to talk to models. Providers name theirs in `api`."""

    name: str
    url: Callable[[str, str, bool], str]
    """From the base URL, the model's id and whether to stream."""
    encode: Callable[[View, Model, bool], Json]
    """The request body, from the view, the model and whether to stream."""
    finish: Callable[[Json], Json] = lambda body: body
    """A last change to the body, once the raw fields are in it."""
    decoder: Callable[[ReplyBuilder], Decoder]
    framer: Callable[[], Framer] = EventStream
    auth: Callable[[str], dict[str, str]] = bearer
    """The headers that carry a key."""
    cloud: Literal["aws", "google"] | None = None
    """Whose sign-in it takes, and whose regions its addresses name."""
    headers: dict[str, str] = {}
    leaks_calls: bool = False
    """It serves open models, whose own call syntax reaches the text where a server fails to parse it."""
    models_url: Callable[[str], str] | None = None
    """Where models are listed, from the base URL. Health checks ask there."""
    describe: Callable[[str, str], tuple[str, Json, Callable[[bytes], Json]]] | None = None
    """From the base URL and a model's id: the URL and body that ask about it, and what reads facts from the answer."""
    count: Callable[[str, str, Json], tuple[str, Json, str]] | None = None
    """From the base URL, the model's id and a request body: the URL and body that count its tokens, and the field
    of the answer that holds the count."""
    embeddings: EmbeddingCodec | None = None
    images: ImageCodec | None = None

    def body(self, view: View, model: Model, stream: bool) -> Json:
        """The request body with the view's raw fields laid over it. A provider's own tools join the caller's."""
        body = self.encode(view, model, stream)
        if not view.fields:
            return self.finish(body)
        joined = {
            key: [*body[key], *(item for item in view.fields[key] if item not in body[key])]
            for key in ("tools", "include")
            if key in body and key in view.fields
        }
        return self.finish(merge(body, view.fields | joined))


_BUILT_IN = (
    "openai-chat",
    "openai-responses",
    "anthropic-messages",
    "gemini",
    "vertex-gemini",
    "vertex-anthropic",
    "bedrock-converse",
    "ollama",
)
_formats: dict[str, Format] = {}


def register_format(format: Format) -> None:
    """Add a format. A package can instead offer one under the entry point group `segue.formats`."""
    _formats[format.name] = format


def get_format(name: str) -> Format:
    """The format of that name, imported on first use."""
    if name not in _formats:
        if name in _BUILT_IN:
            _formats[name] = importlib.import_module(f"segue.wire.{name.replace('-', '_')}").FORMAT
        else:
            from importlib.metadata import entry_points

            offered = entry_points(group="segue.formats")
            if name not in offered.names:
                raise ConfigError(f"Unknown api {name}.{suggest(name, {*_BUILT_IN, *_formats, *offered.names})}")
            _formats[name] = offered[name].load()
    return _formats[name]


def check_format(name: str) -> None:
    """Fail unless a format exists, without importing a built-in one."""
    if name not in _BUILT_IN:
        get_format(name)
