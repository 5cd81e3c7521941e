"""What a wire format consists of, and how a format is found by its name."""

import importlib
from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from segue.catalog.facts import Model
from segue.core.errors import ConfigError, suggest
from segue.core.json import Json, merge
from segue.core.views import View
from segue.wire.embeddings import EmbeddingCodec
from segue.wire.images import ImageCodec
from segue.wire.reply_builder import ReplyBuilder
from segue.wire.sse import SseFramer

_EXTENDED_LISTS = ("tools", "include")
"""Lists in a request body that raw fields add to, and do not replace. So a provider's own tools join the caller's."""


class Framer(Protocol):
    r"""Splits the body of a streamed response into events, for a `Decoder` to read.

    Segue makes a new framer for each response. The default one reads server-sent events, so a format needs its own
    only if it streams in another way. `segue.wire.ollama` has one for JSON lines.

    Example:
        ```python
        class LineFramer:
            def __init__(self):
                self.unfinished_line = b""

            def feed(self, data):
                text = self.unfinished_line + (data or b"\n")
                *lines, self.unfinished_line = text.split(b"\n")
                return [line for line in lines if line]
        ```
    """

    def feed(self, data: bytes) -> list[bytes]:
        """Take the next bytes of the body, and return the events that are now complete.

        Args:
            data: The bytes of one read from the network. They may end anywhere, even inside a character, so keep what
                is unfinished for the next call. Empty bytes mean that the body has ended.

        Raises:
            ValueError: The stream is damaged. Segue reports this as a `ServerError`.
        """


class Decoder(Protocol):
    """Reads one response, and writes what it holds into a `ReplyBuilder`.

    Segue makes a new decoder for each response, by calling `Format.decoder` with the builder. It then calls `event`
    for each event of a stream, or `whole` once. Write both: a server may answer a request for a stream with one body,
    and the other way round.

    A decoder sees only responses with a successful status. It must call `ReplyBuilder.finish` when the provider says
    that the reply is over; a stream that ends before that counts as broken. It need not check the shape of the data:
    Segue turns a `LookupError`, `TypeError`, `ValueError` or `AttributeError` into a `ServerError`.

    Example:
        ```python
        class CorpDecoder:
            def __init__(self, builder):
                self.builder = builder

            def event(self, data):
                body = json.loads(data)
                if "error" in body:
                    raise self.builder.make_error(body)
                self.builder.add_text(body["text"])
                if "reason" in body:
                    self.builder.usage = segue.Usage(input=body["tokens_in"], output=body["tokens_out"])
                    self.builder.finish(body["reason"], {"done": "stop", "limit": "length"})

            def whole(self, data):
                self.event(data)
        ```
    """

    def event(self, data: bytes) -> None:
        """Read one event of a stream, as the format's `Framer` returned it.

        Raises:
            ProviderError: The event reports a failure. `ReplyBuilder.make_error` makes the right error.
        """

    def whole(self, data: bytes) -> None:
        """Read the complete body of a response that was not streamed.

        Raises:
            ProviderError: The body reports a failure. `ReplyBuilder.make_error` makes the right error.
        """


class DescribeRequest(NamedTuple):
    """A request that asks a server about one of its models."""

    url: str
    body: Json
    read_facts: Callable[[bytes], Json]
    """Reads the response's body, and returns the model's facts, such as `{"window": 8192}`."""


class CountRequest(NamedTuple):
    """A request that asks a provider how many tokens a prompt has."""

    url: str
    body: Json
    result_field: str
    """The field of the JSON response that holds the count."""


def build_bearer_header(key: str) -> dict[str, str]:
    """Build the header that carries an API key in most formats."""
    return {"Authorization": f"Bearer {key}"}


class Format(Struct, frozen=True, kw_only=True):
    """One kind of API: where a request goes, how it is written, and how the response is read.

    A format does no I/O. Segue sends the request, and takes care of timeouts, retries and errors. A provider chooses
    its format with the setting `api`. Only `name`, `url`, `encode` and `decoder` are required.
    `segue.wire.ollama` is a short, complete format to copy.

    Example:
        ```python
        def encode(view, model, stream):
            turns = [{"role": message.role, "text": message.text} for message in view.messages]
            return {"model": model.id, "turns": turns, "stream": stream}


        corp_format = segue.Format(
            name="corp",
            url=lambda base_url, model_id, stream: f"{base_url}/generate",
            encode=encode,
            decoder=CorpDecoder,  # See `Decoder`.
        )
        segue.register_format(corp_format)
        client = segue.Client({"providers": {"corp": {"api": "corp", "base_url": "https://llm.corp.example"}}})
        ```
    """

    name: str
    """The name that a provider gives in its setting `api`."""
    url: Callable[[str, str, bool], str]
    """`url(base_url, model_id, stream)` returns the URL to which a chat request is posted."""
    encode: Callable[[View, Model, bool], Json]
    """`encode(view, model, stream)` returns the JSON body of a chat request, as a dict.

    The view holds the `messages`, `tools`, `options` and `schema` to send, already repaired to suit the model.
    """
    finish: Callable[[Json], Json] = lambda body: body
    """`finish(body)` returns the body to send. It runs last, after raw fields such as `extra` have been merged in."""
    decoder: Callable[[ReplyBuilder], Decoder]
    """`decoder(builder)` returns the `Decoder` for one response. It is usually a class."""
    framer: Callable[[], Framer] = SseFramer
    """`framer()` returns the `Framer` for one streamed response. The default reads server-sent events."""
    auth: Callable[[str], dict[str, str]] = build_bearer_header
    """`auth(api_key)` returns the headers that carry the key."""
    cloud: Literal["aws", "google"] | None = None
    """The cloud whose credentials the API takes, and whose regions appear in its URLs."""
    headers: dict[str, str] = {}
    """Headers to send with every request."""
    tool_calls_may_be_text: bool = False
    """Whether to look for tool calls in the text of a reply.

    Set it for an API that serves open models. Their own syntax for calls reaches the text if the server fails to
    parse it.
    """
    models_url: Callable[[str], str] | None = None
    """`models_url(base_url)` returns the URL that lists the server's models. Health checks also use it."""
    describe: Callable[[str, str], DescribeRequest] | None = None
    """`describe(base_url, model_id)` returns the request that asks for a model's facts, if the API has one."""
    count: Callable[[str, str, Json], CountRequest] | None = None
    """`count(base_url, model_id, chat_body)` returns the request that counts a prompt's tokens, if the API has one."""
    embeddings: EmbeddingCodec | None = None
    """How to ask for embeddings, if the API makes them."""
    images: ImageCodec | None = None
    """How to ask for pictures, if the API makes them."""

    def body(self, view: View, model: Model, stream: bool) -> Json:
        """Build the complete body of a chat request: encode the view, merge its raw fields in, and apply `finish`."""
        body = self.encode(view, model, stream)
        if view.fields:
            body = _merge_raw_fields(body, view.fields)
        return self.finish(body)


def _merge_raw_fields(body: Json, raw_fields: Json) -> Json:
    """Return a copy of a request body with raw fields merged in. A raw field wins, except in `_EXTENDED_LISTS`."""
    overrides = dict(raw_fields)
    for name in _EXTENDED_LISTS:
        if name in body and name in raw_fields:
            new_items = [item for item in raw_fields[name] if item not in body[name]]
            overrides[name] = [*body[name], *new_items]
    return merge(body, overrides)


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
"""The formats that have been registered or loaded, by name."""


def register_format(format: Format) -> None:
    """Make a format available to every client in this process.

    A package can instead offer its format under the entry point group `segue.formats`.

    Args:
        format: The format. It replaces any other of the same name.

    Example:
        ```python
        chat_format = segue.wire.get_format("openai-chat")
        segue.register_format(msgspec.structs.replace(chat_format, name="corp", auth=lambda key: {"X-Key": key}))
        ```
    """
    _formats[format.name] = format


def get_format(name: str) -> Format:
    """Return the format that has a name. It is imported when it is first asked for.

    Args:
        name: The name of a format that is built in, registered, or offered by an installed package.

    Raises:
        ConfigError: No format has that name.

    Example:
        ```python
        get_format("openai-chat").url("https://llm.corp.example/v1", "qwen-72b", False)
        ```
    """
    if name not in _formats:
        _formats[name] = _load_format(name)
    return _formats[name]


def check_format(name: str) -> None:
    """Raise a `ConfigError` if no format has the name. A built-in format is not imported for this."""
    if name not in _BUILT_IN:
        get_format(name)


def _load_format(name: str) -> Format:
    """Import a built-in format, or one that an installed package offers."""
    if name in _BUILT_IN:
        package = name.replace("-", "_")
        built_in_format: Format = importlib.import_module(f"segue.wire.{package}").FORMAT
        return built_in_format

    from importlib.metadata import entry_points  # It is slow to import, and seldom needed.

    installed = entry_points(group="segue.formats")
    if name not in installed.names:
        known_names = {*_BUILT_IN, *_formats, *installed.names}
        raise ConfigError(f"Unknown api {name}.{suggest(name, known_names)}")
    installed_format: Format = installed[name].load()
    return installed_format
